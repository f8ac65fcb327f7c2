"""Documents of binary files, whose regions are byte ranges."""

from collections.abc import Collection, Iterable, Mapping

from qlint.api import Document, JsonHeader, Path, Region, Unreadable
from qlint.api.problems import Raised
from qlint.syntax.decoding import decode
from qlint.syntax.json.parser import parse_json
from qlint.syntax.parsing import unparsed
from qlint.syntax.text import TextDocument

_Span = tuple[int, int]
# What stands before a value becomes "[", and what shows a float becomes ".".
_TO_MARKS = bytes.maketrans(b",:eENI", b"[[....")
_INTEGERS_AND_SPACE = b"-0123456789 \t\r\n"


def unread_binary(why: Raised) -> Document:
    document = Document(None)
    document.parsed = False
    document.faults = [why]
    return document


def _parse_header(raw: bytes) -> TextDocument:
    decoded = decode(raw, "utf-8")
    if decoded.failure:
        return unparsed(decoded.failure, decoded)
    try:
        return parse_json(decoded)
    except Unreadable as failure:
        return unparsed(failure, decoded)


def _may_have_floats(raw: bytes) -> bool:
    """Without its first digits, a float begins with a point, an exponent, `NaN` or `Infinity`."""
    marks = raw.translate(_TO_MARKS, _INTEGERS_AND_SPACE)
    return marks.startswith(b".") or b"[." in marks


class HeaderDocument(Document):
    """The JSON header of a binary file."""

    def __init__(self, header: JsonHeader) -> None:
        self._json = _parse_header(header.raw)
        self._start = header.start
        super().__init__(self._json.data)
        self.parsed = self._json.parsed
        self.may_have_floats = _may_have_floats(header.raw)
        self.definition = header.definition
        self.length = len(header.raw)
        self.faults = self._faults_in_file()

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        regions = self._json.locate(paths)
        values = [(region.start, region.end) for region in regions.values()]
        in_file = self._in_file([*values, *(region.key for region in regions.values())])
        return {
            path: Region(*in_file[start, end], in_file[key] if key else None)
            for path, (start, end, key, _) in regions.items()
        }

    def _faults_in_file(self) -> list[Raised]:
        problems = [fault.problem for fault in self._json.faults]
        related = [place for problem in problems for place in problem.related]
        in_file = self._in_file([each.span for each in problems] + [each.span for each in related])
        faults = []
        for rule, problem in self._json.faults:
            places = tuple(
                place._replace(span=place.span and in_file[place.span]) for place in problem.related
            )
            moved = problem._replace(span=problem.span and in_file[problem.span], related=places)
            faults.append(Raised(rule, moved))
        return faults

    def _in_file(self, spans: Iterable[_Span | None]) -> dict[_Span, _Span]:
        """From offsets in characters to offsets in the file, in one pass over the text."""
        known = [span for span in spans if span]
        position, done = self._start, 0
        positions = {}
        for offset in sorted({offset for span in known for offset in span}):
            position += len(self._json.text[done:offset].encode())
            positions[offset], done = position, offset
        return {(start, end): (positions[start], positions[end]) for start, end in known}
