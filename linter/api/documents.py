"""Parsed data that can say where each of its values is written."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from qlint.api.paths import Path
from qlint.api.problems import Raised


class Region(NamedTuple):
    """Offsets into a document's text, or into the file if it is binary. The end is exclusive."""

    start: int
    end: int
    key: tuple[int, int] | None = None
    #: The first use of the key, if its object repeats it.
    first_key: tuple[int, int] | None = None


class Document:
    """The reader of a binary format returns a subclass that overrides `locate`."""

    #: None if the file is binary. It then has no lines, fixes or inline ignores.
    text: str | None = None
    #: The entry of the schema's `$defs` that describes the data, if not the schema as a whole.
    definition: str | None = None
    #: False if the file could not be read. `faults` then says why.
    parsed = True
    #: False if the data is known to hold no float, which spares a search for `16.0`.
    may_have_floats = True
    faults: Sequence[Raised] = ()
    #: For a file that has not been fetched, a "module:function" that builds what is known of its
    #: model even so, such as its size.
    stand_in: str | None = None

    def __init__(self, data: Any) -> None:
        #: Plain values, as JSON has them, so that paths, ignores and baselines work on any format.
        self.data = data

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        """The region of each path, or of its deepest ancestor that exists.

        It is called only for findings, so a reader need not record offsets as it parses.
        """
        return dict.fromkeys(paths, Region(0, 0))


class JsonHeader(NamedTuple):
    """JSON inside a binary file, which a reader hands to qlint to parse."""

    raw: bytes
    #: Where it starts in the file.
    start: int
    #: The entry of the schema's `$defs` that describes it.
    definition: str | None = None
