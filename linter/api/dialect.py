"""Declaring a dialect."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from qlint.api.documents import Document, JsonHeader
from qlint.api.files import Companion, PayloadMode
from qlint.api.model import Context, Model, Neighbours

Reader = Callable[[str, Neighbours, PayloadMode], Document | JsonHeader | None]


class Dialect(NamedTuple):
    """A manifest format. Pass every field by keyword."""

    name: str
    description: str
    #: Builds the model. A "module:function" string is imported only when a file needs it.
    build: Callable[[Context], Model] | str
    #: A JSON Schema, or the path of one. Built-in dialects find theirs by name.
    schema: Mapping[str, Any] | str | None = None
    #: Whether parsed data is in this dialect. It should still say yes with one key missing.
    detect: Callable[[Any], bool] | None = None
    #: Groups of keys. A file is parsed only if it holds every key of some group, and a file
    #: that does not parse is reported only then. Put the rarest key first.
    markers: tuple[tuple[str, ...], ...] = ()
    #: A regular expression for file names that are in this dialect whatever they hold.
    names: str | None = None
    #: Suffixes that a folder walk examines, besides those of JSON, YAML and text.
    suffixes: tuple[str, ...] = ()
    #: The files beside a manifest that belong to its model.
    companions: tuple[Companion, ...] = ()
    #: The views that its models set as they are built, by which its rules are listed. What their
    #: class overrides counts without being named.
    views: tuple[str, ...] = ()
    #: True if the format's loaders refuse `16.0` where they expect an integer.
    strict_integers: bool = False
    #: Reads a binary file, given its name, its neighbours and the payload mode. It returns None
    #: to have the file read as text, and may raise `Unreadable` or `Skipped`. A "module:function"
    #: string is imported only when a file needs it.
    reader: Reader | str | None = None
    #: A regular expression for the first bytes of a binary file. It is tried on named files.
    magic: bytes | None = None
    #: A regular expression for the names under which a store keeps files of any kind. A walk
    #: tries `magic` on those too.
    blob_names: str | None = None
    #: A suffix that unrelated files have too. Only the head of such a file is read, as text, and
    #: it is a manifest only if `magic` or `remains` says so.
    shared_suffix: str | None = None
    #: The suffix of the payload that has a manifest's stem, and a regular expression for the head
    #: of a ruined manifest. Beside such a payload, that or a pointer counts as `magic` does.
    remains: tuple[str, bytes] | None = None
    #: Regular expressions for a name that other formats use too, and for a telltale file beside
    #: it. With both, a file that was emptied is still known to be a manifest.
    usual_name: tuple[str, str] | None = None
