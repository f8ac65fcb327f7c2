"""A checkpoint's weights as numbers."""

#: They import numpy, and so are imported only where they are needed.
HEAVY = ("bitsandbytes", "checkpoints", "codings")
