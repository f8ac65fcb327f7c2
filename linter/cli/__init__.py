"""The `qlint` command."""

#: The exit status after Ctrl-C.
INTERRUPTED = 130
