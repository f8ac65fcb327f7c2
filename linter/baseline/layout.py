"""On which lines a baseline keeps its entries."""

import io
from typing import NamedTuple

import yaml

from qlint.errors import UsageError
from qlint.syntax import lines
from qlint.syntax.yaml.events import event_span, events


class Layout(NamedTuple):
    """Lines count from 0."""

    #: The line of the key `findings`, and of the key after it.
    heading: int
    next_key: int | None
    entries: list[int]
    is_flow_style: bool


def read_layout(text: str) -> Layout:
    """For a text that is known to be a baseline."""
    keys: dict[str, int] = {}
    entries: list[int] = []
    is_flow_style = is_list_in_flow_style = False
    depth = members = 0
    key = ""
    for event in events(text):
        if isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if not isinstance(event, yaml.NodeEvent):
            continue
        is_flow = bool(getattr(event, "flow_style", False))
        if depth == 0:
            is_flow_style = is_flow
        elif depth == 1:
            members += 1
            if members % 2:
                key = getattr(event, "value", "")
                keys[key] = event_span(event)[0]
            elif key == "findings":
                is_list_in_flow_style = is_flow
        elif depth == 2 and key == "findings":
            entries.append(event_span(event)[0])
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
    if "findings" not in keys:
        raise UsageError("write `findings` as a key of its own")
    positions = lines.positions(text, [*keys.values(), *entries])
    line_of = {offset: position.line - 1 for offset, position in positions.items()}
    later = [line_of[offset] for offset in keys.values() if offset > keys["findings"]]
    return Layout(
        heading=line_of[keys["findings"]],
        next_key=min(later, default=None),
        entries=[line_of[offset] for offset in entries],
        is_flow_style=is_flow_style or (is_list_in_flow_style and bool(entries)),
    )


def in_block_style(text: str) -> str:
    """ruamel.yaml keeps the comments. It is slow, so it serves only for this."""
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    round_trip, output = YAML(), io.StringIO()
    try:
        root = round_trip.load(text)
        root.fa.set_block_style()
        if root["findings"]:
            root["findings"].fa.set_block_style()
        round_trip.dump(root, output)
    except YAMLError as error:
        raise UsageError(str(error)) from None
    return output.getvalue()
