"""What has changed in one model, on one screen."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from qlint.analysis.names import fold, name_pattern
from qlint.analysis.sizes import as_float
from qlint.api import Item, plural
from qlint.compare.changes import Changes, Pair, batches
from qlint.compare.properties import (
    PORTS,
    encoding_text,
    full_name,
    number_text,
    shape_text,
    type_of,
)
from qlint.showing.page import Page, Table, bytes_text, count_text
from qlint.showing.summary import identity
from qlint.showing.survey import Difference, Shown

_Row = tuple[str, ...]
_MOST_ROWS, _MOST_RATIOS = 16, 5


def describe_difference(shown: Shown, difference: Difference, *, is_verbose: bool) -> Page:
    changes = difference.changes
    if changes is None:
        verdict = (
            "not compared" if difference.path or shown.notes else "new, with nothing to compare"
        )
        return Page(shown.path, [[*identity(shown), verdict]], shown.notes, [], [])
    tables = []
    for title, roles in (("input", PORTS[:1]), ("output", PORTS[1:]), ("tensor", None)):
        rows = list(_Rows(shown, difference, changes, roles, is_verbose))
        tables.append(_table(("change", title, "count", "detail"), rows, _MOST_ROWS, is_verbose))
    header = "ratio", "largest moves", "graph", "detail"
    tables.append(_table(header, _ratios(changes), _MOST_RATIOS, is_verbose))
    facts = [[*identity(shown), f"against {difference.path}"], _tally(changes)]
    facts.append(list(_totals(shown, difference)))
    return Page(shown.path, facts, shown.notes, [], [table for table in tables if table.rows])


def _table(header: _Row, rows: list[_Row], most: int, is_verbose: bool) -> Table:
    kept = rows if is_verbose else rows[:most]
    return Table(header, kept, 1, len(rows) - len(kept)).without_empty_columns()


def _tally(changes: Changes) -> list[str]:
    counts = {
        "removed": len(changes.removed),
        "added": len(changes.added),
        "renamed": sum(len(rename.pairs) for rename in changes.renames),
        "changed": len(changes.changed),
    }
    phrases = [f"{plural(count, 'tensor')} {verb}" for verb, count in counts.items() if count]
    return phrases or ["no changes"]


def _totals(shown: Shown, difference: Difference) -> Iterator[str]:
    old, new = difference.totals, shown.totals
    yield from _growth("size", old.nbytes, new.nbytes, bytes_text)
    yield from _growth("parameters", old.parameters, new.parameters, count_text)
    for name in ("architecture", "quantization"):
        before, after = (getattr(each.inventory, name) for each in (difference, shown))
        if before != after:
            yield f"{name} {before or 'none'} -> {after or 'none'}"


def _growth(
    name: str, before: int | None, after: int | None, text: Callable[[int], str]
) -> Iterator[str]:
    if before is not None and after is not None and before != after:
        percent = f" ({100 * as_float(after - before) / as_float(before):+.3g}%)" if before else ""
        yield f"{name} {text(before)} -> {text(after)}{percent}"


class _Rows:
    """The changes to the tensors of some roles. None stands for all but inputs and outputs."""

    def __init__(
        self,
        shown: Shown,
        difference: Difference,
        changes: Changes,
        roles: Sequence[str] | None,
        is_verbose: bool,
    ) -> None:
        self._old, self._new = difference.inventory.items, shown.inventory.items
        self._changes = changes
        self._roles = roles
        self._is_verbose = is_verbose

    def _wants(self, item: Item) -> bool:
        return item.role not in PORTS if self._roles is None else item.role in self._roles

    def __iter__(self) -> Iterator[_Row]:
        yield from self._one_sided("removed", self._changes.removed, self._new)
        yield from self._one_sided("added", self._changes.added, self._old)
        for rename in self._changes.renames:
            pairs = [pair for pair in rename.pairs if self._wants(pair[1])]
            if self._is_verbose:
                yield from (("renamed", full_name(old), "", f"to {new.name}") for old, new in pairs)
            elif pairs:
                yield "renamed", rename.old, _count(pairs), f"to {rename.new}"
        yield from self._changed()

    def _one_sided(self, verb: str, items: list[Item], other: Sequence[Item]) -> Iterator[_Row]:
        items = list(filter(self._wants, items))
        if self._is_verbose:
            yield from ((verb, full_name(item), "", _kind(item)) for item in items)
            return
        for batch in batches(items, other):
            kinds = set(map(_kind, batch.items))
            detail = "a whole graph" if batch.is_graph else kinds.pop() if len(kinds) == 1 else ""
            yield verb, batch.label, _count(batch.items), detail

    def _changed(self) -> Iterator[_Row]:
        groups: dict[tuple[str, str, Hashable], list[Pair]] = defaultdict(list)
        for index, pair in enumerate(self._changes.changed):
            before, after = pair
            if not self._wants(after):
                continue
            name = index if self._is_verbose else name_pattern(after.name)
            if pair.is_reshaped:
                groups["reshaped", f"{_kind(before)} -> {_kind(after)}", name].append(pair)
            elif pair.is_retyped:
                groups["retyped", f"{type_of(before)} -> {type_of(after)}", name].append(pair)
            elif pair.is_reencoded and (self._roles or pair.move is None):
                groups["encoded", "", name].append(pair)
        for (verb, detail, _), pairs in groups.items():
            befores, afters = ([pair[side] for pair in pairs] for side in (0, 1))
            digits = 3 if len(pairs) > 1 else 7
            encodings = (encoding_text(side, digits) or "none" for side in (befores, afters))
            label = fold(item.name for item in afters) if len(pairs) > 1 else full_name(afters[0])
            yield verb, label, _count(pairs), detail or " -> ".join(encodings)


def _ratios(changes: Changes) -> list[_Row]:
    moves = [(move, pair.after) for pair in changes.changed if (move := pair.move)]
    moves.sort(key=lambda each: -each[0].factor)
    rows: list[_Row] = []
    for move, item in moves:
        sign = "x" if abs(move.after) > abs(move.before) else "/"
        ratio = f"{sign}{move.factor:.4g}" if move.after else "to 0"
        detail = f"{move.what} {number_text(move.before, 4)} -> {number_text(move.after, 4)}"
        rows.append((ratio, item.name, item.graph, detail))
    return rows


def _count(members: Sequence[object]) -> str:
    return str(len(members)) if len(members) > 1 else ""


def _kind(item: Item) -> str:
    return " ".join(filter(None, [type_of(item), shape_text(item.shape)]))
