"""The files of one distributed run against each other."""

from collections.abc import Hashable, Iterator
from itertools import accumulate
from typing import NamedTuple

from qlint.analysis.names import is_slip, is_typo, layer_of
from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Item, Model, Problem, Related, Stage, plural, quote, rule
from qlint.rules.checks.siblings.deviations import Traits, trait_deviation, trait_deviations

_WITNESSES = 2


class Rank(NamedTuple):
    file: str
    model: Model
    #: Both are by the name of the entry.
    items: dict[str, Item]
    traits: dict[str, Traits]

    def item(self, name: str) -> Item:
        return self.items[name]._replace(file=self.file)

    def outline(self) -> frozenset[tuple[str, Hashable]]:
        """What ranks have in common: each entry's name, with the values of its traits."""
        return frozenset((name, _values(traits)) for name, traits in self.traits.items())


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
    agreeing = _agreeing(ranks)
    usual_files = {rank.file for rank in agreeing}
    for rank in ranks:
        if rank.file not in usual_files and not _is_explained(rank, agreeing[0], context):
            yield _difference(rank, agreeing)
    yield from _stray_magnitudes(agreeing)


def _agreeing(ranks: list[Rank]) -> list[Rank]:
    if all(rank.traits == ranks[0].traits for rank in ranks):
        return ranks
    outlines = [rank.outline() for rank in ranks]
    # Of two ranks that disagree, the one with fewer entries has more likely lost some.
    usual = majority(outlines, {outline: len(outline) for outline in outlines})
    return [rank for rank, outline in zip(ranks, outlines, strict=True) if outline == usual]


def _read_rank(model: Model, context: Context) -> Rank:
    items = {item.name: item for item in context.derive(type(model).siblings, model).items}
    traits = {name: model.traits(item, context) for name, item in items.items()}
    return Rank(context.name, model, items, traits)


def _values(traits: Traits) -> frozenset[tuple[str, Hashable]]:
    return frozenset((key, trait.value) for key, trait in traits.items())


def _differing_names(odd: Rank, usual: Rank) -> list[str]:
    return sorted({name for name, _ in odd.outline() ^ usual.outline()})


def _is_explained(odd: Rank, usual: Rank, context: Context) -> bool:
    """Whether each entry that differs has an error in one of the ranks, or its module has."""
    problems = context.neighbours.unshared_problems(odd.file, usual.file, Stage.RELATIONS)
    errors = [each.at for each in problems if each.severity == "error" and not each.file]
    places = {at[:length] for at in errors for length in range(len(at) + 1)}
    items = usual.items | odd.items
    faulty = {name for name, item in items.items() if item.written.at in places}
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
    if first in odd.items and first in usual.items:
        problem = _other_traits(first, odd, usual, len(agreeing))
    elif len(rest) == 1 and (renamed := _renamed({first, *rest}, odd, usual)):
        return renamed._replace(subject=first)
    elif first in odd.items:
        item = odd.item(first)
        message = f"{quote(first)} is here, but not in {usual.file}"
        other = Related(item.written.at[:-1], "in another rank", usual.file)
        problem = Problem(item.written.name_at, message, related=(other,), on_key=True)
    else:
        item = usual.item(first)
        message = f"{quote(first)} is absent here, but is in {usual.file}"
        other = Related(item.written.name_at, "in another rank", usual.file)
        problem = Problem(item.written.at[:-1], message, related=(other,), on_key=True)
    more = f"the ranks differ in {plural(len(rest), 'more node')}" if rest else None
    return problem._replace(help=more, file=odd.file, subject=first)


def _other_traits(name: str, odd: Rank, usual: Rank, agreeing: int) -> Problem:
    ours, theirs = odd.traits[name], usual.traits[name]
    differing = {key for key, _ in _values(ours) ^ _values(theirs)}
    key = next(key for key in (*theirs, *ours) if key in differing)
    deviation = trait_deviation(key, odd.item(name), ours, usual.item(name), theirs, agreeing)
    return deviation.problem("rank")


def _renamed(names: set[str], odd: Rank, usual: Rank) -> Problem | None:
    own, lost = names - usual.items.keys(), names - odd.items.keys()
    if not len(own) == len(lost) == 1:
        return None
    item, witness = odd.item(own.pop()), usual.item(lost.pop())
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
    for name in ranks[0].items:
        if layer_of(name) is None:
            items = [rank.item(name) for rank in ranks]
            traits = [rank.traits[name] for rank in ranks]
            sizes = [rank.model.magnitude(rank.items[name]) for rank in ranks]
            for deviation in trait_deviations(items, traits, sizes, _WITNESSES):
                yield deviation.problem("rank")
