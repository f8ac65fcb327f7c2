"""Finding values in YAML text that is known to parse."""

from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import yaml

from qlint.api import Region
from qlint.api.paths import Path
from qlint.syntax.lines import Extent
from qlint.syntax.yaml.events import event_span, events, is_merge_key


class _Node(NamedTuple):
    """An alias shares its anchor's node, so a finding lands where the value is written."""

    span: Region
    children: dict[str | int, Any]
    scalar: str = ""


def find_yaml_regions(
    text: str, extent: Extent | None, paths: Collection[Path]
) -> dict[Path, Region]:
    start, end = (extent.start, extent.end) if extent else (0, len(text))
    stream = events(text[start:end])
    next(event for event in stream if isinstance(event, yaml.DocumentStartEvent))
    root = _read_node(next(stream), stream, {})
    regions = {}
    for path in paths:
        node = root
        for step in path:
            if step not in node.children:
                break
            node = node.children[step]
        regions[path] = _shifted(node.span, start)
    return regions


def _shifted(region: Region, by: int) -> Region:
    key = (region.key[0] + by, region.key[1] + by) if region.key else None
    return Region(region.start + by, region.end + by, key)


def _read_node(event: Any, stream: Iterator[Any], anchors: dict[str, _Node]) -> _Node:
    if isinstance(event, yaml.AliasEvent):
        return anchors[str(event.anchor)]
    start, end = event_span(event)
    children: dict[str | int, _Node] = {}
    if not isinstance(event, yaml.ScalarEvent):
        while not isinstance(inner := next(stream), yaml.CollectionEndEvent):
            node = _read_node(inner, stream, anchors)
            if isinstance(event, yaml.SequenceStartEvent):
                children[len(children)] = node
            else:
                _add_member(children, inner, node, _read_node(next(stream), stream, anchors))
        end = event_span(inner)[1]
    node = _Node(Region(start, end), children, getattr(event, "value", ""))
    if event.anchor:
        anchors[event.anchor] = node
    return node


def _add_member(members: dict[str | int, _Node], event: Any, key: _Node, value: _Node) -> None:
    if isinstance(event, yaml.ScalarEvent) and is_merge_key(event):
        for source in value.children.values() if 0 in value.children else [value]:
            for name, node in source.children.items():
                members.setdefault(name, node)
    else:
        span = Region(value.span.start, value.span.end, event_span(event))
        members[key.scalar] = _Node(span, value.children)
