"""Two inventories compared. A finding points into the new one, and states the old value."""

from collections import defaultdict
from collections.abc import Iterator

from qlint.analysis.names import fold, name_pattern, shared_length
from qlint.api import (
    Context,
    Inventory,
    Item,
    Model,
    Path,
    Problem,
    plural,
    quote,
    value_at,
)
from qlint.compare.changes import Batch, Changes, Pair, Rename, batches, compare
from qlint.compare.properties import (
    PORTS,
    encoding_text,
    full_name,
    scales_of,
    shape_text,
    type_and_shape,
    type_of,
)
from qlint.rules.checks.architecture.whole_models import at_name

_UPDATE_CALLERS = "whatever runs the model must change with it"


class Compared:
    def __init__(self, model: Model, context: Context) -> None:
        self._context = context
        self._old: Inventory = context.earlier or Inventory(())
        self._new = context.inventory(model)
        self._changes: Changes = compare(self._old, self._new)
        self._by_graph: dict[str, list[Item]] = defaultdict(list)
        for item in self._new.items:
            self._by_graph[item.graph].append(item)
        self._lists: dict[tuple[str, str], tuple[Path, str | None]] = {}

    def of_ports(self) -> Iterator[Problem]:
        changes = self._changes
        for rename in changes.renames:
            yield from _renamed(rename, is_port=True)
        for role in PORTS:
            gone = [item for item in changes.removed if item.role == role]
            for batch in batches(gone, self._new.items):
                if not batch.is_graph:
                    yield self._gone(batch, role)._replace(help=_UPDATE_CALLERS)
        ports = [item for item in changes.removed if item.role in PORTS]
        for batch in batches(ports, self._new.items):
            if batch.is_graph:
                yield self._gone(batch, "port")._replace(help=_UPDATE_CALLERS)
        # Nothing feeds a new graph yet. And a version that names no input has not shown its own.
        fed = {item.graph for item in self._old.items if item.role in PORTS}
        for item in changes.added:
            if item.role == "input" and item.graph in fed:
                problem = at_name(item, f"{_named(item)} is new, and was not needed before")
                yield _about(item, "new", problem)._replace(help=_UPDATE_CALLERS)
        for pair in changes.changed:
            if pair.after.role in PORTS and (problem_of_port := _changed_port(pair)):
                yield problem_of_port

    def of_tensors(self) -> Iterator[Problem]:
        changes = self._changes
        for rename in changes.renames:
            yield from _renamed(rename, is_port=False)
        gone = [item for item in changes.removed if item.role not in PORTS]
        for batch in batches(gone, self._new.items):
            yield self._gone(batch, "tensor")
        reshaped: dict[str, list[Pair]] = defaultdict(list)
        # Another block size is reported as a setting, and reshapes the parts of its weight.
        reblocked = {each.after.tensor for each in self._context.changed_aspects}
        for pair in changes.changed:
            old, new = pair.before.packing, pair.after.packing
            if old and new and new.weight in reblocked and old.shape == new.shape:
                continue
            if pair.after.role not in PORTS and pair.is_reshaped:
                reshaped[name_pattern(pair.after.name)].append(pair)
        for pattern, pairs in reshaped.items():
            before, after = pairs[0]
            message = f"{_named(after)} {_reshaping(before, after)}"
            if len(pairs) > 1:
                names = quote(fold(pair.after.name for pair in pairs))
                message += f" ({len(pairs)} tensors {names} are reshaped)"
            yield Problem(after.written.shape_at, message, file=after.file, subject=pattern)

    def of_ranges(self, factor: float) -> Iterator[Problem]:
        for pair in self._changes.changed:
            move, item = pair.move, pair.after
            if move is None or move.factor <= factor:
                continue
            at = item.written.at
            if item.encoding and move.what != "maximum":
                at = item.encoding.at + item.encoding.fields.scale
                # The inventory may have gathered the list from several places.
                if not item.file and value_at(self._context.data, at) == item.encoding.scale:
                    at += move.inside
            index = "".join(f"[{step}]" for step in move.inside) * (len(scales_of(item)) > 1)
            message = (
                f"{move.what}{index} of {_named(item)} is {move.after:g}, but was {move.before:g}"
            )
            if move.after:
                way = "larger" if abs(move.after) > abs(move.before) else "smaller"
                message += f": {move.factor:.4g} times {way}"
            yield Problem(at, message, file=item.file, subject=full_name(item))

    def _gone(self, batch: Batch, noun: str) -> Problem:
        first, count = batch.items[0], len(batch.items)
        if batch.is_graph:
            what = f"{count} inputs and outputs" if noun == "port" else plural(count, noun)
            message = f"graph {quote(batch.label)} is gone, and with it {what}"
        elif count > 1:
            message = f"{count} {noun}s {quote(batch.label)} are gone"
        else:
            message = f"{_named(first)} is gone"
            if kind := type_and_shape(first):
                message += f": it was {kind}"
            elif encoding := encoding_text([first]):
                message += f": it had {encoding}"
        at, file = self._list_of(first)
        return Problem(at, message, file=file, on_key=bool(at), subject=batch.pattern)

    def _list_of(self, lost: Item) -> tuple[Path, str | None]:
        """The innermost place of the new version that holds all tensors of the lost one's kind."""
        key = lost.graph, lost.role if lost.role in PORTS else ""
        if key not in self._lists:
            graph = self._by_graph.get(lost.graph, [])
            peers = [each for each in graph if each.role == key[1]] or graph
            files = {each.file for each in peers}
            if len(files) == 1:
                self._lists[key] = _common([each.written.at[:-1] for each in peers]), files.pop()
            else:
                self._lists[key] = (), None
        return self._lists[key]


def _common(paths: list[Path]) -> Path:
    return paths[0][: shared_length(paths)]


def _named(item: Item) -> str:
    role = f"{item.role} " if item.role in PORTS else ""
    return role + quote(item.name) + (f" of {quote(item.graph)}" if item.graph else "")


def _about(item: Item, aspect: str, problem: Problem) -> Problem:
    group = aspect, item.role, name_pattern(item.name)
    return problem._replace(file=item.file, subject=full_name(item), group=group)


def _reshaping(before: Item, after: Item) -> str:
    return f"has the shape {shape_text(after.shape)}, but had {shape_text(before.shape)}"


def _renamed(rename: Rename, *, is_port: bool) -> Iterator[Problem]:
    pairs = [pair for pair in rename.pairs if (pair[1].role in PORTS) == is_port]
    if pairs:
        before, after = pairs[0]
        message = f"{_named(after)} was named {quote(before.name)}"
        if len(pairs) > 1:
            message += (
                f" ({len(pairs)} are renamed from {quote(rename.old)} to {quote(rename.new)})"
            )
        advice = _UPDATE_CALLERS if is_port else None
        yield at_name(after, message)._replace(subject=rename.old, help=advice)


def _changed_port(pair: Pair) -> Problem | None:
    before, after = pair
    written, encoding = after.written, after.encoding
    retyping = f"is {type_of(after)}, but was {type_of(before)}"
    if pair.is_reshaped:
        message = f"{_named(after)} {_reshaping(before, after)}"
        if pair.is_retyped:
            message += f", and {retyping}"
        return _about(after, "shape", Problem(written.shape_at, message, _UPDATE_CALLERS))
    if pair.is_retyped:
        message = f"{_named(after)} {retyping}"
        return _about(after, "dtype", Problem(written.dtype_at, message, _UPDATE_CALLERS))
    if not pair.is_reencoded:
        return None
    now, was = (encoding_text([each], digits=7) or "no encoding" for each in (after, before))
    at = written.at
    if encoding:
        has_same_scale = scales_of(before) == scales_of(after) and encoding.zero_point is not None
        at = encoding.at + (encoding.fields.zero_point if has_same_scale else encoding.fields.scale)
    message = f"{_named(after)} has {now}, but had {was}"
    advice = "whatever quantizes or reads it must use the new encoding"
    return _about(after, "encoding", Problem(at, message, advice, severity="warning"))
