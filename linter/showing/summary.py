"""One model on one screen."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from qlint.analysis.names import first_layer_aliases, fold, name_pattern
from qlint.analysis.subjects import bits_per_weight, stored_weights
from qlint.api import Item, plural
from qlint.compare.properties import PORTS, encoding_text, shape_text
from qlint.showing.drawing import accessories, draw, type_label
from qlint.showing.page import Page, PageTable, Share, bytes_text, count_text
from qlint.showing.survey import Shown

_PORT_ROWS, _TENSOR_ROWS = 8, 12


def summarize(shown: Shown, *, is_verbose: bool, picture_rows: int) -> Page:
    items = shown.inventory.items
    tables = [
        _table(role, [item for item in items if item.role == role], _PORT_ROWS, is_verbose)
        for role in PORTS
    ]
    others = [item for item in items if item.role not in PORTS]
    tables.append(_table("tensor", others, _TENSOR_ROWS, is_verbose))
    shares = _shares(items)
    picture = draw(items, [share.label for share in shares], None if is_verbose else picture_rows)
    facts = [identity(shown), _sizes(shown)]
    return Page(shown.path, facts, shown.notes, shares, [t for t in tables if t.rows], picture)


def identity(shown: Shown) -> list[str]:
    words = shown.dialect, shown.inventory.architecture, shown.inventory.quantization
    return [word for word in words if word]


def _sizes(shown: Shown) -> list[str]:
    (parameters, nbytes), items = shown.totals, shown.inventory.items
    facts = [] if parameters is None else [f"{count_text(parameters)} parameters"]
    if nbytes is not None:
        facts.append(bytes_text(nbytes))
    if (bits := bits_per_weight(nbytes, parameters)) is not None:
        facts.append(f"{bits:.2f} bits per weight")
    if items:
        facts.append(plural(len(items), "tensor"))
    if len(graphs := {item.graph for item in items}) > 1:
        facts.append(plural(len(graphs), "graph"))
    return facts


def _shares(items: Sequence[Item]) -> list[Share]:
    """Of the weights' bytes, or where those are unknown, of the number of tensors."""
    weights = stored_weights(items)
    sizes = [item.nbytes for item in weights]
    has_bytes = any(sizes) and all(size is not None and size >= 0 for size in sizes)
    amounts: Counter[str] = Counter()
    for item in weights if has_bytes else items:
        if label := type_label(item):
            amounts[label] += (item.nbytes or 0) if has_bytes else 1
    total = amounts.total()
    return [
        Share(label, amount / total, bytes_text(amount) if has_bytes else plural(amount, "tensor"))
        for label, amount in sorted(amounts.items(), key=lambda each: (-each[1], each[0]))
        if amount
    ]


def _table(title: str, items: list[Item], most_rows: int, is_verbose: bool) -> PageTable:
    groups: dict[Hashable, list[Item]] = defaultdict(list)
    aliases = {} if is_verbose else first_layer_aliases(item.name for item in items)
    for index, item in enumerate(items):
        name = aliases.get(item.name, item.name)
        key = index if is_verbose else (name_pattern(name), type_label(item), item.shape)
        groups[key].append(item)
    listed = list(groups.values())
    last_rows = []
    if not is_verbose and len(listed) > most_rows and (minor := accessories(items)):
        listed = [group for group in listed if not minor.issuperset(map(id, group))]
        kept = {id(item) for group in listed for item in group}
        if rest := [item for item in items if id(item) not in kept]:
            last_rows.append(_accessory_row(rest))
    group_count = len(listed)
    if not is_verbose and len(listed) > most_rows:
        is_port = title in PORTS  # an app needs the first ones as much as the large ones
        chosen = set(map(id, (listed if is_port else sorted(listed, key=_bulk))[:most_rows]))
        listed = [group for group in listed if id(group) in chosen]
    has_graphs = is_verbose and len({item.graph for item in items}) > 1
    header = title, "graph", "count", "dtype", "shape", "size", "encoding"
    rows = [_row(group, aliases, has_graphs) for group in listed]
    hidden = group_count - len(rows)
    return PageTable(header, rows + last_rows, hidden=hidden).without_empty_columns()


def _accessory_row(items: list[Item]) -> tuple[str, ...]:
    """They share one row, where they would take the place of weights."""
    size = _size_text(items)
    return "(scales and the like)", "", str(len(items)), "", "", size, ""


def _size_text(items: list[Item]) -> str:
    is_known = all(item.nbytes is not None for item in items)
    return bytes_text(sum(item.nbytes or 0 for item in items)) if is_known else ""


def _bulk(group: list[Item]) -> tuple[int, int]:
    return -sum(item.nbytes or item.elements or 0 for item in group), -len(group)


def _row(group: list[Item], aliases: dict[str, str], has_graphs: bool) -> tuple[str, ...]:
    first = group[0]
    return (
        fold(aliases.get(item.name, item.name) for item in group) if group[1:] else first.name,
        first.graph if has_graphs else "",
        str(len(group)) if len(group) > 1 else "",
        type_label(first) or "",
        shape_text(first.shape),
        "" if first.role in PORTS else _size_text(group),
        encoding_text(group),
    )
