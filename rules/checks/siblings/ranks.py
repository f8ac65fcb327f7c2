"""The files of one distributed run against each other."""

from collections.abc import Hashable, Iterator
from itertools import accumulate
from typing import NamedTuple

from qlint.analysis.names import is_slip, is_typo, layer_of
from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Item, Model, Problem, Related, Stage, plural, quote, rule
from qlint.rules.checks.siblings.deviations import Traits, trait_deviation, trait_deviations

_WITNESSES = 2


class Entry(NamedTuple):
    item: Item
    traits: Traits


class Rank(NamedTuple):
    file: str
    entries: dict[str, Entry]
    #: What ranks have in common: each entry's name, with the values of its traits.
    outline: frozenset[tuple[str, Hashable]]


@rule(
    "rank-mismatch",
    "warning",
    topic="siblings",
    views=("rank_files",),
    stage=Stage.RELATIONS,
    needs="ranks",
)
def rank_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """The ranks of a run differ in their nodes, or in the slots of a node.

    They come from different runs, and cannot be unified. Under pipeline parallelism, ranks differ
    by design. Outside the layers, a weight's maximum must also not be 50 times beyond that of two
    or more other ranks.

    Example fp8_hooks_maxabs_0_2.json:
        {"LocalRank": 0, "Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[2.5]]]}}}
    Example fp8_hooks_maxabs_1_2.json:
      - {"LocalRank": 1, "Mode": "DynamicRange", "Nodes": {"head": {"inputs": [[[1.5]]]}}}
      + {"LocalRank": 1, "Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[1.5]]]}}}
    """
    files = model.rank_files(context)
    if len(files) < 2:
        return
    key = "ranks", files[0]
    for problem in context.neighbours.remember(key, lambda: list(_compare(files, model, context))):
        # The rank at fault has no need to hear of it from the layer rules too.
        is_own = problem.file == context.name
        yield problem._replace(covers=(Cause.NAMES, problem.at) if is_own else ())


def _compare(files: list[str], model: Model, context: Context) -> Iterator[Problem]:
    ranks = []
    for file in files:
        other = model if file == context.name else context.neighbours.model(file, "rank")
        if other and other.complete:
            ranks.append(context.derive(_read_rank, other))
    if len(ranks) < 2:
        return
    # Of two ranks that disagree, the one with fewer entries has more likely lost some.
    sizes = {rank.outline: len(rank.entries) for rank in ranks}
    outline = majority((rank.outline for rank in ranks), sizes)
    agreeing = [rank for rank in ranks if rank.outline == outline]
    for rank in ranks:
        if rank.outline != outline and not _is_explained(rank, agreeing[0], context):
            yield _difference(rank, agreeing)
    yield from _stray_magnitudes(agreeing)


def _read_rank(model: Model, context: Context) -> Rank:
    entries = {
        item.name: Entry(item._replace(file=context.name), model.traits(item, context))
        for item in context.derive(type(model).siblings, model).items
    }
    outline = frozenset((name, _values(entry.traits)) for name, entry in entries.items())
    return Rank(context.name, entries, outline)


def _values(traits: Traits) -> frozenset[tuple[str, Hashable]]:
    return frozenset((key, trait.value) for key, trait in traits.items())


def _differing_names(odd: Rank, usual: Rank) -> list[str]:
    return sorted({name for name, _ in odd.outline ^ usual.outline})


def _is_explained(odd: Rank, usual: Rank, context: Context) -> bool:
    """Whether each entry that differs has an error in one of the ranks, or its module has."""
    problems = context.neighbours.unshared_problems(odd.file, usual.file, Stage.RELATIONS)
    errors = [each.at for each in problems if each.severity == "error" and not each.file]
    places = {at[:length] for at in errors for length in range(len(at) + 1)}
    entries = usual.entries | odd.entries
    faulty = {name for name, entry in entries.items() if entry.item.written.at in places}
    names = _differing_names(odd, usual)
    explained = [not faulty.isdisjoint(_with_modules(name)) for name in names]
    is_one_entry = len(names) == 2 and is_slip(*names)
    return any(explained) if is_one_entry else all(explained)


def _with_modules(name: str) -> Iterator[str]:
    return accumulate(name.split("."), lambda module, part: f"{module}.{part}")


def _difference(odd: Rank, agreeing: list[Rank]) -> Problem:
    """The first difference speaks for all, as a file of another run has hundreds."""
    usual = agreeing[0]
    first, *rest = _differing_names(odd, usual)
    if first in odd.entries and first in usual.entries:
        problem = _other_traits(odd.entries[first], usual.entries[first], len(agreeing))
    elif len(rest) == 1 and (renamed := _renamed({first, *rest}, odd, usual)):
        return renamed._replace(subject=first)
    elif first in odd.entries:
        item = odd.entries[first].item
        message = f"{quote(first)} is here, but not in {usual.file}"
        other = Related(item.written.at[:-1], "in another rank", usual.file)
        problem = Problem(item.written.name_at, message, related=(other,), on_key=True)
    else:
        item = usual.entries[first].item
        message = f"{quote(first)} is absent here, but is in {usual.file}"
        other = Related(item.written.name_at, "in another rank", usual.file)
        problem = Problem(item.written.at[:-1], message, related=(other,), on_key=True)
    more = f"the ranks differ in {plural(len(rest), 'more node')}" if rest else None
    return problem._replace(help=more, file=odd.file, subject=first)


def _other_traits(odd: Entry, usual: Entry, agreeing: int) -> Problem:
    differing = {key for key, _ in _values(odd.traits) ^ _values(usual.traits)}
    key = next(key for key in (*usual.traits, *odd.traits) if key in differing)
    deviation = trait_deviation(key, odd.item, odd.traits, usual.item, usual.traits, agreeing)
    return deviation.problem("rank")


def _renamed(names: set[str], odd: Rank, usual: Rank) -> Problem | None:
    own, lost = names - usual.entries.keys(), names - odd.entries.keys()
    if not len(own) == len(lost) == 1:
        return None
    item, witness = odd.entries[own.pop()].item, usual.entries[lost.pop()].item
    return Problem(
        item.written.name_at,
        f"{quote(item.name)} is here, where {usual.file} has {quote(witness.name)}",
        help=f"did you mean {quote(witness.name)}?" if is_typo(item.name, witness.name) else None,
        related=(Related(witness.written.name_at, "in another rank", usual.file),),
        file=odd.file,
        on_key=True,
    )


def _stray_magnitudes(ranks: list[Rank]) -> Iterator[Problem]:
    """A layer's weight is left to the other layers: its outliers often lie in one rank's slice."""
    for name in ranks[0].entries:
        if layer_of(name) is None:
            items = [rank.entries[name].item for rank in ranks]
            traits = [rank.entries[name].traits for rank in ranks]
            for deviation in trait_deviations(items, traits, _WITNESSES):
                yield deviation.problem("rank")
