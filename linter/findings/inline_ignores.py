"""`# qlint: ignore[rule-id]` comments in YAML.

One covers its own line, or the next one if it stands alone, and all that is nested below.
"""

import re
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qlint.api.problems import Problem, Raised
from qlint.api.wording import did_you_mean, quote
from qlint.config.settings import Config
from qlint.plugins.registry import Registry
from qlint.syntax.text import TextDocument
from qlint.syntax.yaml.events import scalar_spans

_COMMENT = re.compile(r"#[ \t]*qlint:[ \t]*ignore(?:\[([^\]\r\n]*)\])?")
_CONTENT_LINE = re.compile(r"(?m)^([ \t]*)([^#\s].*)")


class _Ignore(NamedTuple):
    rule: str
    comment: tuple[int, int]
    covered: range


def apply_inline_ignores(
    document: TextDocument, raised: list[Raised], config: Config, registry: Registry
) -> list[Raised]:
    ignores = list(_ignores(document))
    offsets = _offsets_by_rule(document, raised)
    silenced: set[int] = set()
    unused = []
    for ignore in ignores:
        places = offsets.get(ignore.rule, [])
        first = bisect_left(places, (ignore.covered.start, 0))
        last = bisect_left(places, (ignore.covered.stop, 0))
        silenced.update(index for _, index in places[first:last])
        if first == last and (problem := _unused(ignore, config, registry)):
            unused.append(Raised("unused-ignore", problem))
    return [each for index, each in enumerate(raised) if index not in silenced] + unused


def _offsets_by_rule(
    document: TextDocument, raised: list[Raised]
) -> dict[str, list[tuple[int, int]]]:
    """In order, where each problem's value and key start, with its index in `raised`."""
    regions = document.locate([each.problem.at for each in raised if each.problem.file is None])
    offsets: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for index, (rule, problem) in enumerate(raised):
        if problem.file is None:
            region = regions[problem.at]
            offsets[rule].append((problem.span[0] if problem.span else region.start, index))
            if region.key:
                offsets[rule].append((region.key[0], index))
    return {rule: sorted(places) for rule, places in offsets.items()}


def _unused(ignore: _Ignore, config: Config, registry: Registry) -> Problem | None:
    known = [*registry.catalogue(), *config.policies]
    if not ignore.rule:
        message, advice = "this ignore names no rule", "write `# qlint: ignore[rule-id]`"
    elif ignore.rule not in known:
        message = f"this ignore names the unknown rule {quote(ignore.rule)}"
        advice = did_you_mean(ignore.rule, known) or "delete it"
    elif config.is_enabled(ignore.rule):
        message, advice = f"there is no {ignore.rule} finding here to ignore", "delete the comment"
    else:
        return None
    return Problem((), message, help=advice, span=ignore.comment, subject=ignore.rule)


def _ignores(document: TextDocument) -> Iterator[_Ignore]:
    text = document.text
    first, last, _ = document.extent or (0, len(text), None)
    scalars = scalar_spans(text[first:last])
    for comment in _COMMENT.finditer(text, first, last):
        offset = comment.start() - first
        before = bisect_right(scalars, (offset, offset)) - 1
        if before >= 0 and offset < scalars[before][1]:
            continue  # it is part of a string
        covered = _block_at(text, text.rfind("\n", 0, comment.start()) + 1)
        for rule in (comment[1] or "").split(","):
            yield _Ignore(rule.strip(), comment.span(), covered)


def _block_at(text: str, line_start: int) -> range:
    lines = _CONTENT_LINE.finditer(text, line_start)
    first = next(lines, None)
    if first is None:
        return range(0)
    indent, is_item = len(first[1]), first[2].startswith("- ")
    for line in lines:
        # The items of a key's list may stand at the key's own indentation.
        continues = not is_item and len(line[1]) == indent and line[2].startswith("- ")
        if len(line[1]) <= indent and not continues:
            return range(first.start(), line.start())
    return range(first.start(), len(text))
