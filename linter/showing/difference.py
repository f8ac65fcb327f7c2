"""What has changed in one model, on one screen."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence

from qlint.analysis.names import fold, name_pattern
from qlint.analysis.sizes import as_float
from qlint.api import AspectChange, Inventory, Item, plural
from qlint.compare.changes import Changes, Pair, batches
from qlint.compare.properties import (
    PORTS,
    encoding_text,
    full_name,
    number_text,
    type_and_shape,
    type_of,
)
from qlint.compare.removed import Removed
from qlint.showing.page import Page, PageTable, bytes_text, count_text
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
    tables = [aspect_table(difference.aspects, is_verbose)]
    for title in (*PORTS, "tensor"):
        rows = list(_rows(_part(changes, title), difference.inventory, shown.inventory, is_verbose))
        tables.append(cut_table(("change", title, "count", "detail"), rows, _MOST_ROWS, is_verbose))
    header = "ratio", "largest moves", "graph", "detail"
    tables.append(cut_table(header, _ratios(changes), _MOST_RATIOS, is_verbose))
    tally = [*_tally(changes), *aspect_tally(difference.aspects)]
    facts = [[*identity(shown), f"against {difference.path}"], tally or ["no changes"]]
    facts.append(list(growths(shown, difference)))
    return Page(shown.path, facts, shown.notes, [], [table for table in tables if table.rows])


def describe_removal(model: Removed) -> Page:
    return Page(model.path, [[model.dialect, f"against {model.old_path}", "removed"]], [], [], [])


def cut_table(header: _Row, rows: Sequence[_Row], most: int, is_verbose: bool) -> PageTable:
    kept = list(rows if is_verbose else rows[:most])
    return PageTable(header, kept, 1, len(rows) - len(kept)).without_empty_columns()


def _tally(changes: Changes) -> list[str]:
    counts = {
        "removed": len(changes.removed),
        "added": len(changes.added),
        "renamed": sum(len(rename.pairs) for rename in changes.renames),
        "changed": len(changes.changed),
    }
    return [f"{plural(count, 'tensor')} {verb}" for verb, count in counts.items() if count]


def aspect_tally(changes: Sequence[AspectChange]) -> Iterator[str]:
    counts = Counter(change.after.kind for change in changes)
    if counts["setting"]:
        yield f"{plural(counts['setting'], 'setting')} changed"
    if counts["tokenizer"]:
        yield "tokenizer changed"
    if counts["template"]:
        yield "chat template changed"


def aspect_table(changes: Sequence[AspectChange], is_verbose: bool) -> PageTable:
    """Tensors whose block size changed alike share a row."""
    groups: dict[Hashable, list[AspectChange]] = defaultdict(list)
    for index, change in enumerate(changes):
        before, after, _ = change
        alike = after.name, str(before.setting.value), str(after.setting.value)
        groups[index if is_verbose or after.tensor is None else alike].append(change)
    rows = [(each[0].after.kind, each[0].message, _count(each)) for each in groups.values()]
    return cut_table(("change", "detail", "count"), rows, _MOST_ROWS, is_verbose)


def growths(shown: Shown, difference: Difference) -> Iterator[str]:
    old, new = difference.totals, shown.totals
    yield from _growth("size", old.nbytes, new.nbytes, bytes_text)
    yield from _growth("parameters", old.parameters, new.parameters, count_text)
    # Each format has its own names for architectures.
    for name in () if difference.measured else ("architecture", "quantization"):
        before, after = (getattr(each.inventory, name) for each in (difference, shown))
        if before != after:
            yield f"{name} {before or 'none'} -> {after or 'none'}"


def _growth(
    name: str, before: int | None, after: int | None, text: Callable[[int], str]
) -> Iterator[str]:
    if before is not None and after is not None and before != after:
        percent = f" ({100 * as_float(after - before) / as_float(before):+.3g}%)" if before else ""
        yield f"{name} {text(before)} -> {text(after)}{percent}"


def _part(changes: Changes, title: str) -> Changes:
    """Those to the inputs, to the outputs, or to any other tensor."""

    def belongs(item: Item) -> bool:
        return title == (item.role if item.role in PORTS else "tensor")

    renames = [
        rename._replace(pairs=[pair for pair in rename.pairs if belongs(pair[1])])
        for rename in changes.renames
    ]
    changed = [pair for pair in changes.changed if belongs(pair.after)]
    removed, added = (list(filter(belongs, items)) for items in (changes.removed, changes.added))
    return Changes(changed, renames, removed, added)


def _rows(changes: Changes, old: Inventory, new: Inventory, is_verbose: bool) -> Iterator[_Row]:
    yield from _one_sided("removed", changes.removed, new, is_verbose)
    yield from _one_sided("added", changes.added, old, is_verbose)
    for rename in changes.renames:
        if is_verbose:
            for before, after in rename.pairs:
                yield "renamed", full_name(before), "", f"to {after.name}"
        elif rename.pairs:
            yield "renamed", rename.old, _count(rename.pairs), f"to {rename.new}"
    yield from _changed(changes.changed, is_verbose)


def _one_sided(verb: str, items: list[Item], other: Inventory, is_verbose: bool) -> Iterator[_Row]:
    if is_verbose:
        yield from ((verb, full_name(item), "", type_and_shape(item)) for item in items)
        return
    for batch in batches(items, other.items):
        kinds = set(map(type_and_shape, batch.items))
        shared = kinds.pop() if len(kinds) == 1 else ""
        yield verb, batch.label, _count(batch.items), "a whole graph" if batch.is_graph else shared


def _changed(changed: list[Pair], is_verbose: bool) -> Iterator[_Row]:
    groups: dict[tuple[str, str, Hashable], list[Pair]] = defaultdict(list)
    for index, pair in enumerate(changed):
        before, after = pair
        name = index if is_verbose else name_pattern(after.name)
        if pair.is_reshaped:
            groups["reshaped", " -> ".join(map(type_and_shape, pair)), name].append(pair)
        elif pair.is_retyped:
            groups["retyped", f"{type_of(before)} -> {type_of(after)}", name].append(pair)
        elif pair.is_reencoded and (after.role in PORTS or pair.move is None):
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
