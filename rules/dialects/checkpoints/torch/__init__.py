"""What `torch.save` writes: a zip archive or the legacy stream, around a pickle."""

#: A run without such a file does not need them.
HEAVY = ("listing", "opcodes", "reading")
