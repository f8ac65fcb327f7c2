"""Plain data from YAML events, within the limits. No tag ever constructs an object."""

import math
import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import yaml

from qlint.api.paths import Path
from qlint.api.problems import Problem, Raised, Unreadable
from qlint.api.wording import show
from qlint.syntax import limits, lines
from qlint.syntax.decoding import Decoded, merge_marker
from qlint.syntax.text import TextDocument, duplicate_key
from qlint.syntax.yaml.events import event_span, events, is_merge_key

_CORE_TAG = "tag:yaml.org,2002:"
_COLLECTION_TAGS = (None, "!", _CORE_TAG + "map", _CORE_TAG + "seq")

_CONSTANTS: dict[str, Any] = {
    spelling: value
    for word, value in [
        ("", None),
        ("~", None),
        ("null", None),
        ("true", True),
        ("false", False),
        (".inf", math.inf),
        ("+.inf", math.inf),
        ("-.inf", -math.inf),
    ]
    for spelling in (word, word.title(), word.upper())
} | dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
# Underscores and 0b are not in the 1.2 core schema, but the Python readers all take them.
_NUMBER = re.compile(
    r"[-+]?(?:([0-9][0-9_]*)|(0x[0-9a-fA-F]+|0o[0-7]+|0b[01]+)"
    r"|(?:[0-9][0-9_]*(?:\.[0-9_]*)?|\.[0-9][0-9_]*)(?:[eE][-+]?[0-9]+)?)"
)
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}

_NO_BREAK_SPACE = re.compile("[\u00a0\u2007\u202f]")


class _Anchored(NamedTuple):
    value: Any
    nodes: int
    height: int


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
            if type(value) is float and not event.tag and _is_string_in_yaml_1_1(event.value):
                self._ambiguous.append((at, event.value))
            return value
        if event.tag not in _COLLECTION_TAGS:
            raise _unsupported_tag(event.tag, event.start_mark.index)
        self._reach(len(at) + 1, event)
        if isinstance(event, yaml.MappingStartEvent):
            return self._mapping(at)
        items: list[Any] = []
        while not isinstance(event := next(self._stream), yaml.SequenceEndEvent):
            items.append(self._node(event, (*at, len(items))))
        return items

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


def parse_yaml(decoded: Decoded) -> list[TextDocument]:
    # Some conflicts are valid YAML: the markers are read as parts of plain scalars.
    if "<<<<<<<" in decoded.text and (conflict := merge_marker(decoded.text)):
        raise conflict
    if _NO_BREAK_SPACE.search(decoded.text):
        _refuse_no_break_spaces(decoded.text)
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


def _scalar(event: Any) -> Any:
    if event.tag:
        return _resolve_tagged(event.value, event.tag, event.start_mark.index)
    if event.style:
        return event.value
    return _resolve_plain(event.value, event.start_mark.index)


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


def _resolve_plain(text: str, offset: int) -> Any:
    """By YAML 1.2. PyYAML alone follows 1.1, where `1e-05` is a string and `no` is false."""
    if text in _CONSTANTS:
        return _CONSTANTS[text]
    number = _NUMBER.fullmatch(text)
    if number is None:
        return text
    digits = text.replace("_", "")
    if number.lastindex is None:
        return float(digits)
    value = int(digits[: limits.MAX_INTEGER_DIGITS + 1], 10 if number[1] else 0)
    if len(digits) > limits.MAX_INTEGER_DIGITS or value.bit_length() > 1000:
        raise limits.too_many_digits(offset)
    return value


def _resolve_tagged(text: str, tag: str, offset: int) -> Any:
    kind = tag.removeprefix(_CORE_TAG)
    if tag == "!" or kind in ("str", "timestamp"):
        return text
    if kind not in _TAGGED_TYPES:
        raise _unsupported_tag(tag, offset)
    value = _resolve_plain(text, offset)
    if type(value) not in _TAGGED_TYPES[kind]:
        raise Unreadable(f"this value is not a valid !!{kind}", span=(offset, offset + 1))
    return float(value) if kind == "float" else value


def _unsupported_tag(tag: str, offset: int) -> Unreadable:
    written = tag.replace(_CORE_TAG, "!!")
    return Unreadable(
        f"the YAML tag {written[:80]} is not plain data, and safe loaders refuse it",
        help="write plain lists and numbers, as yaml.safe_dump does",
        span=(offset, offset + len(written)),
    )


def _is_string_in_yaml_1_1(number: str) -> bool:
    """YAML 1.1 wants a dot before an exponent, and a sign in it."""
    mantissa, mark, exponent = number.lower().partition("e")
    return bool(mark) and ("." not in mantissa or exponent[0] not in "+-")


def _refuse_no_break_spaces(text: str) -> None:
    """They come with pasted text, and may stand only inside a string or a comment.

    YAML takes one for a letter. As indentation it breaks the file, or quietly renames a key.
    """
    try:
        stream = events(_NO_BREAK_SPACE.sub(" ", text))
        scalars = [event for event in stream if isinstance(event, yaml.ScalarEvent)]
    except Unreadable:
        return  # the file has another fault, which its own parse will name
    starts = [event_span(scalar)[0] for scalar in scalars]
    for space in _NO_BREAK_SPACE.finditer(text):
        offset = space.start()
        index = bisect_right(starts, offset) - 1
        end = event_span(scalars[index])[1] if index >= 0 else 0
        if offset < end:
            continue
        before = text[max(end, text.rfind("\n", end, offset)) : offset]
        ends_prose = index >= 0 and " " in scalars[index].value and not before.strip(" \u00a0")
        if "#" not in before and not ends_prose:
            raise Unreadable(
                f"this is a no-break space (U+{ord(space[0]):04X}), which YAML takes for a letter",
                help="replace it with a plain space",
                span=space.span(),
            )
