"""Plain data from YAML events, within the limits. No tag ever constructs an object."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from qlint.api.paths import Path
from qlint.api.problems import Problem, Raised, Unreadable
from qlint.api.wording import show
from qlint.syntax import limits, lines
from qlint.syntax.decoding import Decoded
from qlint.syntax.syntax_errors import merge_marker
from qlint.syntax.text import TextDocument, duplicate_key
from qlint.syntax.yaml import scalars
from qlint.syntax.yaml.events import event_span, events, is_merge_key
from qlint.syntax.yaml.spaces import NO_BREAK_SPACE, refuse_no_break_spaces

_COLLECTION_TAGS = (None, "!", scalars.CORE_TAG + "map", scalars.CORE_TAG + "seq")


class _Anchored(NamedTuple):
    value: Any
    nodes: int
    height: int


def parse_yaml(decoded: Decoded) -> list[TextDocument]:
    # Some conflicts are valid YAML: the markers are read as parts of plain scalars.
    if "<<<<<<<" in decoded.text and (conflict := merge_marker(decoded.text)):
        raise conflict
    if not decoded.text.isascii() and NO_BREAK_SPACE.search(decoded.text):
        refuse_no_break_spaces(decoded.text)
    stream = events(decoded.text)
    documents: list[TextDocument] = []
    ends = []
    for event in stream:
        if isinstance(event, yaml.DocumentStartEvent):
            builder = _Builder(stream, len(decoded.text))
            data = builder.document()
            documents.append(TextDocument(decoded, "yaml", data, builder.faults))
        elif isinstance(event, yaml.DocumentEndEvent):
            ends.append(event_span(event)[1])
    if not documents:
        raise Unreadable("the file is empty")
    # With its extent, finding a place in one document does not mean reading all those before it.
    edges = [0, *ends[:-1], len(decoded.text)]
    positions = lines.positions(decoded.text, edges[:-1])
    for document, (start, end) in zip(documents, pairwise(edges), strict=True):
        document.extent = lines.Extent(start, end, positions[start])
    return documents


class _Builder:
    def __init__(self, stream: Iterator[Any], text_length: int) -> None:
        self.faults: list[Raised] = []
        self._stream = stream
        self._text_length = text_length
        self._anchors: dict[str, _Anchored | None] = {}  # None while the node is still open
        self._written_nodes = 0
        self._expanded_nodes = 0
        self._deepest = 0
        self._last_alias = 0
        self._ambiguous: list[tuple[Path, str]] = []

    def document(self) -> Any:
        data = self._node(next(self._stream), ())
        self._limit_growth(self._written_nodes)
        if self._ambiguous:
            self.faults.append(_ambiguous_number(*self._ambiguous[0], len(self._ambiguous)))
        return data

    def _limit_growth(self, own_nodes: int) -> None:
        if self._expanded_nodes > limits.MAX_ALIAS_GROWTH * own_nodes:
            message = f"aliases expand to more than {limits.MAX_ALIAS_GROWTH} times the file's size"
            raise limits.too_large(message, self._last_alias)

    def _node(self, event: Any, at: Path) -> Any:
        self._written_nodes += 1
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, at)
        if event.anchor is None:
            return self._content(event, at)
        self._anchors[event.anchor] = None
        nodes_before, deepest_before, self._deepest = self._expanded_nodes, self._deepest, len(at)
        value = self._content(event, at)
        nodes, height = self._expanded_nodes - nodes_before, self._deepest - len(at)
        self._anchors[event.anchor] = _Anchored(value, nodes, height)
        self._deepest = max(self._deepest, deepest_before)
        return value

    def _alias(self, event: Any, at: Path) -> Any:
        self._last_alias = event.start_mark.index
        if event.anchor not in self._anchors:
            raise Unreadable(f"alias *{event.anchor} has no anchor", span=event_span(event))
        anchored = self._anchors[event.anchor]
        if anchored is None:
            message = f"alias *{event.anchor} is recursive, so it expands without end"
            raise limits.too_large(message, self._last_alias)
        self._expanded_nodes += anchored.nodes
        self._limit_growth(self._text_length)  # early, as a file has fewer nodes than characters
        self._reach(len(at) + anchored.height, event)
        return anchored.value

    def _reach(self, depth: int, event: Any) -> None:
        if depth > limits.MAX_NESTING:
            raise limits.too_deep(event.start_mark.index)
        self._deepest = max(self._deepest, depth)

    def _content(self, event: Any, at: Path) -> Any:
        self._expanded_nodes += 1
        if type(event) is yaml.ScalarEvent:
            value = _scalar(event)
            if type(value) is float and not event.tag:
                self._note_if_ambiguous(event.value, at)
            return value
        if event.tag not in _COLLECTION_TAGS:
            raise scalars.unsupported_tag(event.tag, event.start_mark.index)
        self._reach(len(at) + 1, event)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(at)
        items: list[Any] = []
        while not isinstance(event := next(self._stream), yaml.SequenceEndEvent):
            items.append(self._node(event, (*at, len(items))))
        return items

    def _note_if_ambiguous(self, number: str, at: Path) -> None:
        if scalars.is_string_in_yaml_1_1(number):
            self._ambiguous.append((at, number))

    def _mapping(self, at: Path) -> dict[str, Any]:
        members: dict[str, Any] = {}
        first_uses: dict[str, Any] = {}
        unquoted: list[Raised] = []
        while not isinstance(event := next(self._stream), yaml.MappingEndEvent):
            if isinstance(event, yaml.ScalarEvent) and is_merge_key(event):
                _merge(members, self._node(next(self._stream), (*at, "<<")), event)
                continue
            key = self._key(event, at, unquoted)
            first = first_uses.setdefault(key, event)
            if first is not event:
                self.faults.append(duplicate_key((*at, key), event_span(event), event_span(first)))
            members[key] = self._node(next(self._stream), (*at, key))
        # A table of positions has integers for all its keys, which JSON writes as these strings.
        if len(unquoted) < len(members) or not all(key.isdecimal() for key in members):
            self.faults += unquoted
        return members

    def _key(self, event: Any, at: Path, unquoted: list[Raised]) -> str:
        key = self._node(event, (*at, ""))
        if isinstance(key, str):
            return key
        if type(event) is not yaml.ScalarEvent:
            raise Unreadable("this key is not a string", span=event_span(event))
        problem = Problem(
            (*at, event.value),
            f"a key must be a string, but YAML reads this one as {show(key)}",
            help="put the key in quotes",
            span=event_span(event),
        )
        unquoted.append(Raised("schema-violation", problem))
        return str(event.value)


def _scalar(event: Any) -> Any:
    if event.tag:
        return scalars.resolve_tagged(event.value, event.tag, event.start_mark.index)
    if event.style:
        return event.value
    return scalars.resolve_plain(event.value, event.start_mark.index)


def _merge(members: dict[str, Any], merged: Any, event: Any) -> None:
    for source in merged if isinstance(merged, list) else [merged]:
        if not isinstance(source, dict):
            raise Unreadable("a merge key takes mappings only", span=event_span(event))
        for key, value in source.items():
            members.setdefault(key, value)


def _ambiguous_number(at: Path, number: str, count: int) -> Raised:
    mantissa, _, exponent = number.lower().partition("e")
    mantissa += "" if "." in mantissa else ".0"
    exponent = exponent if exponent[0] in "+-" else f"+{exponent}"
    others = f" (and {count - 1} more like it)" if count > 1 else ""
    problem = Problem(
        at,
        f"{number[:40]} is a number in YAML 1.2, but a string to YAML 1.1 readers{others}",
        help=f"write {mantissa}e{exponent}, which PyYAML also reads as a number",
        subject="numbers",
    )
    return Raised("yaml-ambiguous-number", problem)
