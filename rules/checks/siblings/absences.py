"""An entry that one layer lacks, and the name that it may have been given by mistake."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from typing import NamedTuple

from qlint.analysis.names import is_slip, is_typo, name_pattern
from qlint.api import (
    Cause,
    Context,
    Former,
    Item,
    Model,
    Problem,
    Related,
    Stage,
    listing,
    quote,
    rule,
)
from qlint.rules.checks.siblings.deviations import form_of
from qlint.rules.checks.siblings.families import Stack, find_stacks, is_set_apart

#: Among more candidates than this, a similar name is chance.
_MOST_CANDIDATES = 8
#: Of those with one form and one length of name. The limit keeps the work linear.
_MOST_LONERS = 32


class Gap(NamedTuple):
    name: str
    suffix: str
    #: The same entry in the layer before, or else in the next.
    witness: Item
    #: False if the family merely starts after this layer, or ends before it.
    is_inner: bool


@rule("layer-tensor-missing", "warning", topic="siblings", stage=Stage.HINTS)
def layer_tensor_missing(model: Model, context: Context) -> Iterator[Problem]:
    """One layer lacks an entry that every other layer has.

    It was probably lost in an edit or a merge. Six or more other layers must have it. If it is
    there under a misspelled name or a stray layer number, the finding points at that name.

    The first and the last layer may lack weights, but not a single activation. In a format that
    holds arbitrary graphs, only wrong names are reported. In `ai-hub`, one gap in the numbers of
    the caches is a lost layer.

    Example model.espresso.shape:
        {"layer_shapes": {
          "layer_0/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_1/out": {"n": 1, "k": 64, "h": 1, "w": 1},
      +   "layer_2/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_3/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_4/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_5/out": {"n": 1, "k": 64, "h": 1, "w": 1},
          "layer_6/out": {"n": 1, "k": 64, "h": 1, "w": 1}}}
    """
    siblings = context.derive(type(model).siblings, model)
    if not siblings.complete or context.reported(Cause.NAMES, Cause.ARCHITECTURE):
        return

    def is_unexplained(gap: Gap) -> bool:
        is_reported = context.reported(Cause.absent(gap.name))
        return not is_reported and not is_set_apart(model, gap.name, context)

    for stack in context.derive(find_stacks, model):
        strays = list(_stray_numbers(stack))
        misnamed = [(item, gap) for item, gap in strays if is_unexplained(gap)]
        for layer, gaps in _gaps(stack, {gap.suffix for _, gap in strays}).items():
            own = stack.own_entries(layer)
            if len(gaps) > 1 and len(own) > _MOST_CANDIDATES:
                continue
            lost = []
            for gap in filter(is_unexplained, gaps):
                if item := _misspelling(gap, own, model, context):
                    misnamed.append((item, gap))
                elif context.reported(Cause.hole(gap.witness.written.nbytes)):
                    continue  # the hole is where the entry was
                elif gap.is_inner or (len(gaps) == 1 and not own):
                    lost.append(gap)
            if lost and model.has_uniform_layers:
                yield from _losses(lost, layer, stack, model, context)
        for item, gap in misnamed:
            # An earlier finding in that entry is most likely about its name.
            if item.file or not context.reported(item.written.at):
                yield _misnamed(item, gap)


def _stray_numbers(stack: Stack) -> Iterator[tuple[Item, Gap]]:
    """An entry that is alone in a layer past the others, and fits its family's only gap."""
    numbers = sorted(stack.layers)
    for stray, others in ((numbers[-1], numbers[:-1]), (numbers[0], numbers[1:])):
        (suffix, item), *rest = stack.layers[stray].items()
        if rest or not suffix or suffix not in stack.large_families():
            continue
        family, span = stack.families[suffix], range(others[0], others[-1] + 1)
        if len(family) != len(span):
            continue
        layer = next(number for number in span if number not in family)
        is_adjacent = stray in (span.start - 1, span.stop)
        is_real_layer = layer in stack.layers and len(stack.large_families()) > 1
        if is_real_layer or (stack.is_named_for_layers and not is_adjacent):
            gap = _gap(stack, layer, suffix, is_inner=True)
            if form_of(item) == form_of(gap.witness):
                yield item, gap


def _gaps(stack: Stack, settled: set[str]) -> dict[int, list[Gap]]:
    gaps = defaultdict(list)
    for suffix, family in stack.large_families().items():
        # Without a suffix the number is a counter, and compilers skip some.
        if not suffix or suffix in settled:
            continue
        first, last = min(family), max(family)
        if last - first == len(family):
            layer = next(number for number in range(first, last) if number not in family)
            if layer in stack.layers or stack.is_named_for_layers:
                gaps[layer].append(_gap(stack, layer, suffix, is_inner=True))
        elif last - first < len(family):
            for layer in (first - 1, last + 1):
                if layer in stack.layers:
                    gaps[layer].append(_gap(stack, layer, suffix, is_inner=False))
    return gaps


def _gap(stack: Stack, layer: int, suffix: str, *, is_inner: bool) -> Gap:
    family = stack.families[suffix]
    witness = family.get(layer - 1) or family[layer + 1]
    return Gap(stack.name(layer, suffix), suffix, witness, is_inner)


def _loners(model: Model, context: Context) -> dict[Hashable, list[Item]]:
    """The entries with no counterpart, as after a typo before or at the layer number."""
    stacked: dict[str, set[str]] = defaultdict(set)
    for stack in context.derive(find_stacks, model):
        if len(stack.layers) > 1 or len(stack.families) > 1:
            for entries in stack.layers.values():
                for item in entries.values():
                    stacked[item.graph].add(item.name)
    items = context.derive(type(model).siblings, model).items
    unstacked = [item for item in items if item.name not in stacked[item.graph]]
    # A slip at the number moves an entry to another layer, as with "1.2norm" for "12.norm".
    unmatched = [
        item
        for stack in context.derive(find_stacks, model)
        for layer in stack.layers
        for item in stack.own_entries(layer)
        if item.name in stacked[item.graph]
    ]
    loners: dict[Hashable, list[Item]] = defaultdict(list)
    for item in unstacked + unmatched:
        loners[item.graph, form_of(item), len(item.name)].append(item)
    return loners


def _misspelling(gap: Gap, own: list[Item], model: Model, context: Context) -> Item | None:
    witness, loners = gap.witness, context.derive(_loners, model)
    candidates = [item for item in own if form_of(item) == form_of(witness)]
    for length in range(len(gap.name) - 1, len(gap.name) + 2):
        candidates += loners.get((witness.graph, form_of(witness), length), [])[:_MOST_LONERS]
    # Where the gap is suspect by itself, a looser likeness is enough.
    is_suspect = model.has_uniform_layers and (gap.is_inner or witness.role == "activation")
    for item in candidates:
        if is_typo(item.name, gap.name):
            return item
        if is_suspect and is_slip(item.name, gap.name):
            is_renumbered = name_pattern(item.name) == name_pattern(gap.name)
            if not is_renumbered:
                return item
    return None


def _losses(
    lost: list[Gap], layer: int, stack: Stack, model: Model, context: Context
) -> Iterator[Problem]:
    own = stack.own_entries(layer)
    inner = sorted(gap for gap in lost if gap.is_inner)
    if len(inner) == len(own) == 1 and form_of(own[0]) == form_of(inner[0].witness):
        yield _misnamed(own[0], inner[0])
    elif inner:
        # A layer with several entries of its own in place of the usual ones is of another kind.
        if len(inner) == 1 or len(own) <= 1:
            yield _lacks(layer, inner)
    elif _is_lost_at_an_end(lost[0], layer, stack, model, context):
        yield _lacks(layer, lost)


def _is_lost_at_an_end(gap: Gap, layer: int, stack: Stack, model: Model, context: Context) -> bool:
    """A first layer may go without a norm, and either end may be left unquantized."""
    witness = gap.witness
    family = stack.families[gap.suffix]
    is_universal = len(family) == len(stack.layers) - 1
    if witness.role != "activation" or witness.encoding:
        return False
    if not is_universal and not _is_otherwise_like_its_neighbour(gap, layer, stack):
        return False
    # What leaves a stack often has a name of its own. That is never a step within another entry.
    scope = gap.suffix.rpartition("/")[0]
    is_step = bool(scope) and scope in stack.layers[layer]
    may_leave = layer - 1 in family and not is_step
    if may_leave and witness.written.shape in context.derive(_shapes_outside_stacks, model):
        return False
    return len(stack.layers[layer]) > 1


def _is_otherwise_like_its_neighbour(gap: Gap, layer: int, stack: Stack) -> bool:
    """As the last MoE layer is, in a stack that starts with dense ones."""
    neighbour = layer - 1 if layer - 1 in stack.families[gap.suffix] else layer + 1
    entries = stack.layers[layer].keys()
    if entries ^ stack.layers[neighbour].keys() != {gap.suffix}:
        return False
    # The entry must come and go with another, or else it is itself what sets two kinds apart.
    span = {layer, *stack.families[gap.suffix]}
    return any(stack.families[suffix].keys() == span for suffix in entries)


def _shapes_outside_stacks(model: Model, context: Context) -> set[tuple[int, ...] | None]:
    shapes = Counter(
        item.written.shape for item in context.derive(type(model).siblings, model).items
    )
    for stack in context.derive(find_stacks, model):
        for family in stack.large_families().values():
            shapes.subtract(item.written.shape for item in family.values())
    return {shape for shape, count in shapes.items() if count and shape is not None}


def _lacks(layer: int, gaps: list[Gap]) -> Problem:
    witness = gaps[0].witness
    return Problem(
        witness.written.name_at,
        f"layer {layer} lacks {listing([quote(gap.name) for gap in gaps], 2)}, "
        "which every other layer has",
        help="this is the same tensor in a layer next to it",
        on_key=not witness.written.fields.name,
        file=witness.file,
        subject=gaps[0].name,
        covers=tuple(Cause.absent(gap.name) for gap in gaps),
    )


def _misnamed(item: Item, gap: Gap) -> Problem:
    witness = gap.witness
    former = Former(layer_tensor_missing.id, gap.name, (witness.file,))
    return Problem(
        item.written.name_at,
        f"{quote(item.name)} fits no other layer, and {quote(gap.name)} is missing",
        help=f"did you mean {quote(gap.name)}?",
        related=(Related(witness.written.name_at, "in another layer", witness.file),),
        on_key=not item.written.fields.name,
        file=item.file,
        subject=gap.name,
        covers=(Cause.absent(gap.name),),
        formerly=(former,) if witness.file != item.file else (),
    )
