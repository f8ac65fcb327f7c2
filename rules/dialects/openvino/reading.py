"""The XML of a model: its parsed form, or the one reason why it has none."""

import json
import re
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from qlint.api import Document, Neighbours, Path, Region, Unreadable, declare_rule, plural
from qlint.rules.readers.file_kinds import (
    COPY_AGAIN,
    describe_other_kind,
    unfetched,
    whole_manifest,
)

Entry = dict[str, Any]

_VERSIONS = (10, 11)
_DEEPEST_BODY = 32
_NUMBERS = {"id", "offset", "size", "from-layer", "from-port", "to-layer", "to-port"}
#: What qlint uses of the attributes of operators.
_DATA = {"element_type", "shape", "offset", "size", "auto_broadcast", "transpose_a", "transpose_b"}
#: The tag of the elements that each list holds.
_ITEMS = {"layers": "layer", "edges": "edge", "input": "port", "output": "port"}
#: OpenVINO reads these in any form and at any place, and writes control characters itself.
#: Each starts with a literal, which is found several times faster than one of a choice.
_TOLERATED = (
    r"(?s)<!--.*?(?:-->|\Z)",
    r"<\?xml\s[^<>]*>",
    r"&(?:#(?:0?[0-8]|1[124-9]|2\d|3[01]);|(?!(?:lt|gt|amp|quot|apos|#\d+|#x\w+);))",
)
_INTEGER = re.compile(r"\s*[+-]?[0-9]{1,20}\s*")
_ATTRIBUTE = re.compile(r"""\s+([^\s=<>]+)\s*=\s*("[^"]*"|'[^']*')""")
_TAG = re.compile(r"<[^\s/>]*")
_ENDS_EARLY = (
    expat.errors.XML_ERROR_NO_ELEMENTS,
    expat.errors.XML_ERROR_UNCLOSED_TOKEN,
    expat.errors.XML_ERROR_UNCLOSED_CDATA_SECTION,
)

version_unsupported = declare_rule(
    "version-unsupported",
    "warning",
    """An OpenVINO model has another IR version than 10 or 11.

    OpenVINO refuses it. Older files have another layout, so nothing else is checked.

    Example model.xml:
      - <net name="old" version="7">
      + <net name="old" version="11">
          <layers/>
        </net>
    """,
    topic="syntax",
)._replace(on="openvino")


class _XmlDocument(Document):
    may_have_floats = False
    text: str

    def __init__(self, text: str) -> None:
        super().__init__(None)
        self.text = text

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        if not self.parsed or not paths:
            return super().locate(paths)
        root, starts = _parse_with_starts(self.text)
        children = lru_cache(maxsize=None)(Element.findall)
        regions = {}
        for path in paths:
            element, attribute, item = root, None, ""
            for step in path:
                if isinstance(step, int):
                    element = children(element, item)[step]
                elif step in element.attrib:
                    attribute = step
                    break
                elif step == "dim":
                    item = step
                elif found := children(element, step):
                    element, item = found[0], _ITEMS.get(step, "")
                else:
                    break
            regions[path] = _region(self.text, starts[element], attribute)
        return regions


def _region(text: str, start: int, attribute: str | None) -> Region:
    """The value of an attribute with its quotes, or else the name of the element."""
    tag = _TAG.match(text, start)
    position = end = tag.end() if tag else start
    while attribute and (match := _ATTRIBUTE.match(text, position)):
        if match[1] == attribute:
            return Region(*match.span(2), key=match.span(1))
        position = match.end()
    return Region(start, end)


def read_net(name: str, neighbours: Neighbours, payloads: str) -> Document:
    state = neighbours.state(name)
    if state.kind == "pointer":
        return unfetched(state, payloads, "qlint.rules.dialects.openvino.translation:UnfetchedNet")
    head = neighbours.read(name, 0, 64)
    raw = whole_manifest(name, neighbours, "size")
    is_xml = re.match(rb"\s*<(?:\?xml|!DOCTYPE\s+net)", head)
    if not is_xml and (other_kind := describe_other_kind(head)):
        raise Unreadable(f"the file is {other_kind}, not an OpenVINO model", help=COPY_AGAIN)
    document = _XmlDocument(raw.decode(json.detect_encoding(raw), "replace"))
    try:
        document.data = _net(document.text)
    except Unreadable as failure:
        if not re.match(rb"\s*<(?:!DOCTYPE\s+)?net\b", _markup(document.text)):
            raise  # no line is shown of what may be another file, behind a link
        document.parsed = False
        document.faults = [failure.raised]
    return document


def _markup(text: str) -> bytes:
    """What expat is given. Each character keeps its place."""
    for pattern in _TOLERATED:
        text = re.sub(pattern, lambda match: " " * len(match[0]), text)
    return text.encode()


def _parse(text: str, markup: bytes, parser: expat.XMLParserType, builder: TreeBuilder) -> Element:
    parser.buffer_text = True
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(markup, True)
    except expat.ExpatError as error:
        offset = len(markup[: max(parser.ErrorByteIndex, 0)].decode(errors="ignore"))
        raise _damage(text, offset, expat.errors.messages[error.code]) from None
    return builder.close()


def _parse_with_starts(text: str) -> tuple[Element, dict[Element, int]]:
    """With the offset of each element in the text."""
    markup, parser, builder = _markup(text), expat.ParserCreate("utf-8"), TreeBuilder()
    starts: dict[Element, int] = {}
    done = offset = 0

    def start(tag: str, attributes: dict[str, str]) -> None:
        nonlocal done, offset
        offset += len(markup[done : parser.CurrentByteIndex].decode())
        done = parser.CurrentByteIndex
        starts[builder.start(tag, attributes)] = offset

    parser.StartElementHandler = start
    return _parse(text, markup, parser, builder), starts


def _damage(text: str, offset: int, cause: str) -> Unreadable:
    span = offset, min(offset + 1, len(text))
    content = text.rstrip("\0")
    if not text.strip():
        return Unreadable("the file is empty", help=COPY_AGAIN)
    if content.rstrip().endswith("</net>") and offset == len(content) < len(text):
        message = f"the model is followed by {plural(len(text) - offset, 'byte')} of zeros"
        return Unreadable(message, help="cut them off", span=span, severity="warning")
    if len(content) <= offset < len(text):
        advice = f"its room was reserved and never filled: {COPY_AGAIN}"
        return Unreadable("the file ends in zeros", help=advice, span=span)
    if cause in _ENDS_EARLY:
        end = len(text.rstrip())
        return Unreadable("the file is truncated", help=COPY_AGAIN, span=(end - 1, end))
    if marker := re.search(r"(?m)^<{7}(?= )", text):
        advice = "resolve the conflict, and delete the marker lines"
        return Unreadable("the file holds a merge conflict marker", help=advice, span=marker.span())
    is_after_the_model = "</net>" in text[:offset]
    is_loaded = is_after_the_model or cause == expat.errors.XML_ERROR_DUPLICATE_ATTRIBUTE
    message = f"the XML does not parse: {cause}"
    return Unreadable(message, span=span, severity="warning" if is_loaded else None)


def _net(text: str) -> Entry:
    markup, parser, builder = _markup(text), expat.ParserCreate("utf-8"), TreeBuilder()

    def refuse_doctype(*_: object) -> None:
        start = len(markup[: markup.find(b"<!DOCTYPE")].decode())
        raise Unreadable(
            "the file has a DOCTYPE, which qlint does not read",
            help="OpenVINO writes none: remove it",
            span=(start, start + len("<!DOCTYPE")),
        )

    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = builder.start
    root = _parse(text, markup, parser, builder)
    start = len(markup) - len(markup.lstrip())
    if root.tag != "net":
        message = "the file is no OpenVINO model: its root element is not `net`"
        raise Unreadable(message, span=(start, start + 1))
    net = _graph(root, depth=0)
    if "version" in root.attrib:
        version = net["version"] = _number(root.attrib["version"])
        if isinstance(version, int) and version not in _VERSIONS:
            raise Unreadable(
                f"the IR version is {version}, but OpenVINO reads only 10 and 11",
                rule=version_unsupported.id,
                help="convert the model again",
                span=_region(text, start, "version")[:2],
            )
    compression = root.iterfind("rt_info/nncf/weight_compression/*")
    if settings := {each.tag: {"value": each.get("value", "")} for each in compression}:
        net["rt_info"] = {"nncf": {"weight_compression": settings}}
    return net


def _graph(element: Element, depth: int) -> Entry:
    if depth > _DEEPEST_BODY:
        message = f"graphs are nested more than {_DEEPEST_BODY} levels deep"
        raise Unreadable(message, rule="input-too-large")
    graph: Entry = {}
    if (layers := element.find("layers")) is not None:
        graph["layers"] = [_layer(each, depth) for each in layers.findall("layer")]
    if (edges := element.find("edges")) is not None:
        graph["edges"] = [_attributes(each.attrib) for each in edges.findall("edge")]
    return graph


def _layer(element: Element, depth: int) -> Entry:
    layer = _attributes(element.attrib)
    for child in element:
        if child.tag in layer:
            continue  # OpenVINO takes the first
        if child.tag == "data":
            layer["data"] = _data(child)
        elif child.tag in ("input", "output"):
            layer[child.tag] = [_port(each) for each in child.findall("port")]
        elif child.tag.isidentifier() and child.find("layers") is not None:
            layer[child.tag] = _graph(child, depth + 1)
    return layer


def _data(element: Element) -> Entry:
    data = _attributes({key: value for key, value in element.items() if key in _DATA})
    if "shape" in data:
        axes = data["shape"].strip("[] ")
        data["shape"] = [_number(axis) for axis in axes.split(",")] if axes else []
    return data


def _port(element: Element) -> Entry:
    port = _attributes(element.attrib)
    port["dim"] = [_number(each.text or "") for each in element.findall("dim")]
    return port


def _attributes(written: Mapping[str, str]) -> Entry:
    entry: Entry = dict(written)
    for key in _NUMBERS.intersection(written):
        entry[key] = _number(written[key])
    return entry


@lru_cache(maxsize=1024)  # the ports of a model repeat a few sizes
def _number(text: str) -> int | str:
    """What is no integer stays text, for the schema to judge."""
    return int(text) if _INTEGER.fullmatch(text) else text.strip()
