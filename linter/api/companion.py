"""Declaring a file that belongs to a model, and is neither its manifest nor a named payload."""

from typing import Literal, NamedTuple


class Companion(NamedTuple):
    """Naming the file checks the manifests beside it whose dialect lists it.

    Give a `name` or a `pattern`, and pass every other field by keyword.
    """

    name: str = ""
    #: A regular expression. If it captures a `stem`, only manifests named `<stem>.*` own the file.
    pattern: str | None = None
    #: The name of one of qlint's own schemas, which `Neighbours.validate` holds the file to.
    schema: str | None = None
    #: True if its loader refuses a byte-order mark and UTF-16. `validate` makes those an error.
    needs_utf8: bool = False
    #: Whether a whole model cannot load without it, which `--strict` and the hooks then report.
    #: A "module:function" is given the model and its context, and decides. It needs a `name`.
    required: bool | str = False
    #: When the file is checked as an `Orphan` if its folder has no manifest. "if-strict" means
    #: under `--strict` or `--for-commit`. It needs a `name`.
    implies_manifest: Literal["never", "if-strict", "always"] = "never"
