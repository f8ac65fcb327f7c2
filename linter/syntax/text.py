"""A JSON or YAML document, and the text that it came from."""

from collections.abc import Collection, Mapping
from typing import Any, Literal

from qlint.api import Document, Path, Problem, Region, Related, quote
from qlint.api.problems import Raised
from qlint.syntax.decoding import Decoded
from qlint.syntax.json.regions import find_regions
from qlint.syntax.lines import Extent


class TextDocument(Document):
    text: str
    faults: list[Raised]

    def __init__(
        self,
        decoded: Decoded,
        syntax: Literal["json", "yaml"],
        data: Any = None,
        faults: Collection[Raised] = (),
        *,
        parsed: bool = True,
    ) -> None:
        super().__init__(data)
        self.text = decoded.text
        self.codec = decoded.codec
        self.syntax = syntax
        self.faults = list(faults)
        #: Its part of the text. None for all of it.
        self.extent: Extent | None = None
        self.parsed = parsed

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        if not paths or not self.parsed:
            return super().locate(paths)
        if self.syntax == "json":
            return find_regions(self.text, paths)
        from qlint.syntax.yaml.regions import find_yaml_regions

        return find_yaml_regions(self.text, self.extent, paths)


def duplicate_key(at: Path, key: tuple[int, int] | None, first: tuple[int, int] | None) -> Raised:
    problem = Problem(
        at,
        f"key {quote(str(at[-1]))} appears more than once in this object",
        help="most readers keep the last value and drop the others without a word",
        related=(Related(at, "first used here", span=first),),
        span=key,
    )
    return Raised("duplicate-key", problem)
