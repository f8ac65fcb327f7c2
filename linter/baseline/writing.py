"""Rewriting a baseline line by line, so that people's comments and layout stay."""

import json
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from qlint.api.wording import printable
from qlint.baseline.keys import Key, anchored
from qlint.baseline.layout import in_block_style, read_layout
from qlint.baseline.reading import VERSION, parse_baseline, read_baseline_text
from qlint.errors import UsageError, reason
from qlint.syntax.decoding import Decoded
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
    layout = read_layout(text)
    if layout.is_flow_style:
        text = in_block_style(text)
        layout = read_layout(text)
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
