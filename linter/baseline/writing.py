"""Rewriting a baseline line by line, so that people's comments and layout stay."""

import io
import json
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import yaml

from qlint.api.wording import printable
from qlint.baseline.reading import VERSION, Key, anchored, parse_baseline, read_baseline_text
from qlint.errors import UsageError, reason
from qlint.syntax import lines
from qlint.syntax.decoding import Decoded
from qlint.syntax.yaml.events import event_span, events
from qlint.writing import stream_behind, write_named_file

_NEW_BASELINE = f"""\
# Findings that qlint accepts. Update it with --write-baseline, which keeps your comments.
version: {VERSION}
findings:
"""


class BaselineChange(NamedTuple):
    total: int
    added: int
    dropped: int


class _EntryLines(NamedTuple):
    """Lines count from 0."""

    #: The line of the key `findings`, and of the key after it.
    heading: int
    next_key: int | None
    entries: list[int]
    is_flow_style: bool


def write_baseline(
    path: str, current: Counter[Key], is_settled: Callable[[Key], bool]
) -> BaselineChange:
    """An entry that this run did not find is dropped only if `is_settled` says that it may be."""
    is_stream = stream_behind(path) is not None
    is_new = is_stream or not os.path.exists(path) or os.path.getsize(path) == 0
    decoded = Decoded(_NEW_BASELINE) if is_new else read_baseline_text(path)
    entries = parse_baseline(decoded, path)
    unlisted = Counter(current)
    mended = set()
    for index, key in enumerate(entries):
        if unlisted[key] > 0:
            unlisted[key] -= 1
        elif is_settled(key):
            mended.add(index)
    added = sorted(unlisted.elements())
    if not is_new and not added and not mended:
        return BaselineChange(len(entries), 0, 0)
    folder = os.path.dirname(anchored(path))
    try:
        text = _edit(decoded.text.replace("\r\n", "\n"), mended, added, folder)
    except UsageError as error:
        raise UsageError(f"cannot update the baseline {path}: {error}") from None
    kept = [key for index, key in enumerate(entries) if index not in mended]
    if parse_baseline(Decoded(text), path) != kept + added:
        raise UsageError(f"cannot update {path} safely: write each entry on lines of its own")
    if "\r\n" in decoded.text:
        text = text.replace("\n", "\r\n")
    try:
        write_named_file(path, text.encode(decoded.codec))
    except OSError as error:
        raise UsageError(f"cannot write the baseline {path}: {reason(error)}") from None
    return BaselineChange(len(kept) + len(added), len(added), len(mended))


def _edit(text: str, mended: set[int], added: list[Key], folder: str) -> str:
    layout = _read_layout(text)
    if layout.is_flow_style:
        text = _in_block_style(text)
        layout = _read_layout(text)
    lines = [f"{line}\n" for line in text.removesuffix("\n").split("\n")]
    heading = layout.heading
    end = len(lines) if layout.next_key is None else layout.next_key
    while end - 1 > heading and re.match(r"\s*(#|$)|\.\.\.", lines[end - 1]):
        end -= 1
    starts = [_dash_line(lines, line) for line in layout.entries]
    indent = lines[starts[0]].partition("-")[0] if starts else "  "
    if not starts:
        lines[heading] = re.sub(r":\s*(\[\s*\]|null|~)", ":", lines[heading], count=1)
    for index, (start, stop) in enumerate(zip(starts, [*starts[1:], end], strict=False)):
        if index in mended:  # a comment on a line of its own may be about more than this entry
            lines[start:stop] = [re.sub(r"(?s)^\s*[^#\s].*", "", old) for old in lines[start:stop]]
    lines[end:end] = [_entry_text(key, folder, indent) for key in added]
    return "".join(lines)


def _dash_line(lines: list[str], line: int) -> int:
    while not lines[line].lstrip().startswith("-"):
        line -= 1
    return line


def _entry_text(key: Key, folder: str, indent: str) -> str:
    file = os.path.relpath(key.file, folder).replace(os.sep, "/")
    # JSON strings and Python's escapes are both valid in YAML's double quotes.
    file, subject = (
        printable(json.dumps(text, ensure_ascii=False)) for text in (file, key.subject)
    )
    return f"{indent}- rule: {key.rule}\n{indent}  file: {file}\n{indent}  subject: {subject}\n"


def _read_layout(text: str) -> _EntryLines:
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
    return _EntryLines(
        heading=line_of[keys["findings"]],
        next_key=min(later, default=None),
        entries=[line_of[offset] for offset in entries],
        is_flow_style=is_flow_style or (is_list_in_flow_style and bool(entries)),
    )


def _in_block_style(text: str) -> str:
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
