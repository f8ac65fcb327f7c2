"""A graph against its variants, which run the same weights at other sizes."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from qlint.analysis.names import is_slip, is_typo
from qlint.api import (
    Cause,
    Context,
    Item,
    Model,
    Problem,
    Related,
    Role,
    Stage,
    Variant,
    listing,
    quote,
    rule,
)
from qlint.rules.checks.siblings.deviations import trait_deviations

_WITNESSES = 2

Key = tuple[Role, str]
Entries = dict[Key, Item]


@rule("variant-outlier", "warning", topic="siblings", views=("variants",), stage=Stage.HINTS)
def variant_outlier(model: Model, context: Context) -> Iterator[Problem]:
    """A graph lacks an input or an output that its variants have, or gives it other axes.

    The runtime switches between the variants of a graph, and finds their tensors by name. A
    variant that only fills the cache may go without logits, and without the cache as an input.

    Example metadata.yaml:
        model_files:
          ar4_cl16_1_of_1: {inputs: {input_ids: {shape: [1, 4], dtype: int32}}, outputs: {}}
      -   ar1_cl16_1_of_1: {inputs: {input_id: {shape: [1, 1], dtype: int32}}, outputs: {}}
      +   ar1_cl16_1_of_1: {inputs: {input_ids: {shape: [1, 1], dtype: int32}}, outputs: {}}
    """
    groups = model.variants(context)
    if not groups:
        return
    graphs: dict[str, Entries] = {variant.graph: {} for group in groups for variant in group}
    uses: dict[str, list[Item]] = defaultdict(list)
    for item in context.derive(type(model).siblings, model).items:
        if item.graph in graphs:
            graphs[item.graph][item.role, item.name] = item
            uses[item.name].append(item)
    for items in uses.values():
        traits = [model.traits(item, context) for item in items]
        sizes = list(map(model.magnitude, items))
        deviation = next(trait_deviations(items, traits, sizes, _WITNESSES), None)
        if deviation and not deviation.is_explained(context):
            yield deviation.problem("graph")
    if not context.reported(Cause.NAMES):
        for group in groups:
            # An earlier finding in one of the graphs most likely is about the same entry.
            if not context.reported(*(variant.at for variant in group)):
                yield from _absences(group, graphs, uses)


def _absences(
    group: list[Variant], graphs: dict[str, Entries], uses: dict[str, list[Item]]
) -> Iterator[Problem]:
    counts = Counter(key for variant in group for key in graphs[variant.graph])
    examples = {key: item for variant in group for key, item in graphs[variant.graph].items()}
    usual = [key for key, count in counts.items() if count >= len(group) - 1]
    for variant in group:
        entries = graphs[variant.graph]
        lost = [examples[key] for key in usual if key not in entries]
        own = [item for key, item in entries.items() if counts[key] == 1]
        if len(lost) == len(own) == 1 and lost[0].role == own[0].role:
            # Of two variants, each sees the other as renamed, and only one may speak.
            standing = [_standing(item, variant, uses) for item in (own[0], lost[0])]
            is_odd = len(group) > 2 or standing[0] < standing[1]
            is_needed = lost[0].name not in variant.may_lack
            is_like = is_slip if lost[0].name in variant.known_names else is_typo
            if is_odd and (is_needed or is_like(own[0].name, lost[0].name)):
                yield _renamed(own[0], lost[0])
        elif required := [item for item in lost if item.name not in variant.may_lack]:
            yield _lacks(variant, required)


def _standing(
    item: Item, variant: Variant, uses: dict[str, list[Item]]
) -> tuple[bool, int, int, str]:
    """Of two names for one tensor, the greater is more likely right."""
    return item.name in variant.known_names, len(uses[item.name]), len(item.name), item.name


def _renamed(odd: Item, usual: Item) -> Problem:
    return Problem(
        odd.written.name_at,
        f"{quote(odd.graph)} has the {odd.role} {quote(odd.name)}, "
        f"where {quote(usual.graph)} has {quote(usual.name)}",
        help=f"did you mean {quote(usual.name)}?" if is_typo(odd.name, usual.name) else None,
        related=(Related(usual.written.name_at, "in another variant"),),
        on_key=not odd.written.fields.name,
        subject=f"{odd.graph} {usual.name}",
    )


def _lacks(variant: Variant, lost: list[Item]) -> Problem:
    return Problem(
        variant.at,
        f"{quote(variant.graph)} lacks {listing([quote(item.name) for item in lost], 2)}, "
        f"which {quote(lost[0].graph)} has",
        related=(Related(lost[0].written.name_at, "in another variant"),),
        on_key=True,
        subject=f"{variant.graph} {lost[0].name}",
    )
