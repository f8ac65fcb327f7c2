"""Rules about single values. Dead slots are exempt from all of them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from math import frexp, inf

from qlint.analysis.encodings import failing_numbers
from qlint.analysis.names import name_pattern
from qlint.api import Context, Problem, Related, Stage, listing, quote, rule, show
from qlint.rules.dialects.inc_fp8.model import Calibration
from qlint.rules.dialects.inc_fp8.modules import sound_input
from qlint.rules.dialects.inc_fp8.nodes import (
    ATTENTION,
    BLOCK_MAPPINGS,
    MOE_KINDS,
    Node,
    Slot,
    misnamed_node,
    wrong_arity,
)
from qlint.rules.dialects.inc_fp8.suspects import (
    is_bfloat16,
    is_in_range,
    is_maximum,
    oddness,
    place_of,
    typical_maxima,
)

# bfloat16 rounding can lift a probability a little above 1.
_MOST_PROBABLE = 1.01
#: Fewer values do not show in which type a model ran.
_FEWEST_WITNESSES = 16
#: Post-processing may put in a result that was measured on other steps than the values.
_ATTENTION_SLACK = 2
_HARDWARE_SCALES = (2.0**-55, 2.0**7)


def _first_failing(slot: Slot, passes: Callable[[float], bool]) -> Slot | None:
    failing = (Slot(slot.node, slot.at + at, n) for at, n in failing_numbers(slot.value, passes))
    return next(failing, None)


def _has(slot: Slot) -> str:
    return f"{slot.label} of {quote(slot.node)} is {show(slot.value)}"


@rule("measurement-invalid", "error", topic="encodings", on=Calibration)
def measurement_invalid(model: Calibration, context: Context) -> Iterator[Problem]:
    """A measured maximum is negative, infinite or NaN.

    It is a maximum of absolute values, and a scale is made from it without any check.

    Example fp8_hooks_maxabs.json:
      - {"Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[NaN]]]}}}
      + {"Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[2.5]]]}}}
    """
    for slot in model.unusual_slots if model.is_measurement else ():
        if bad := _first_failing(slot, lambda number: 0 <= number < inf):
            message = f"{_has(bad)}, but a maximum must be finite and not negative"
            yield Problem(bad.at, message, help="measure again")


@rule("zero-range", "warning", topic="encodings", on=Calibration, stage=Stage.LATE_VALUES)
def zero_range(model: Calibration, context: Context) -> Iterator[Problem]:
    """A measured maximum is 0, so the module was never calibrated.

    It gets the smallest scale, or a scale of 0, and real data saturates if that path ever runs.
    Modules whose names differ only in their numbers are reported together.

    Example fp8_hooks_maxabs.json:
      - {"Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[0.0]]]}}}
      + {"Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[2.5]]]}}}
    """
    by_node: dict[str, list[Slot]] = {}
    for slot in model.unusual_slots if model.is_measurement else ():
        is_moe_output = model.nodes[slot.node].kind in MOE_KINDS and str(slot.at[2])[:3] == "out"
        # One idle channel is normal, so a vector counts only if it is 0 throughout.
        is_zero = _first_failing(slot, lambda number: number == 0) is None
        # An expert of its own module is 0 on every rank but the one that hosts it.
        is_idle_expert = ".experts.*." in name_pattern(slot.node) and slot.at[2] != "params"
        if is_zero and not is_moe_output and not is_idle_expert:
            by_node.setdefault(slot.node, []).append(slot)
    for name, slots in by_node.items():
        if context.reported(misnamed_node(name)):
            continue
        yield Problem(
            slots[0].at,
            f"{quote(name)} has a maximum of 0 for {listing([slot.label for slot in slots])}",
            help="calibrate with data that runs this module, or leave it unquantized",
            subject=name,
            group=name_pattern(name),
            covers=tuple(slot.at for slot in slots),
        )


@rule("probability-range", "warning", topic="encodings", on=Calibration, stage=Stage.RELATIONS)
def probability_range(model: Calibration, context: Context) -> Iterator[Problem]:
    """A softmax result, or a matrix of zeros and ones, was measured above 1.

    That cannot happen, and neither can a fraction in such a matrix. So the slot holds another
    tensor's maximum, and its scale is wrong.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange",
      -  "Nodes": {"attn.matmul_av": {"inputs": [[[33.75]], [[2.5]]]}}}
      +  "Nodes": {"attn.matmul_av": {"inputs": [[[1.0]], [[2.5]]]}}}
    """
    if not model.is_measurement:
        return
    probabilities = [
        *(node.input(0) for node in model.of_kind("matmul_av")),
        *(slot for node in model.of_kind("softmax") for slot in node.output_slots(False)[:1]),
        *(slot for node in model.of_kind(ATTENTION) for slot in node.output_slots(False)[1:2]),
    ]
    mappings = [node.input(0) for node in model.of_kind(*BLOCK_MAPPINGS)]
    for slots, what in ((probabilities, "a softmax result"), (mappings, "a matrix of 0 and 1")):
        for slot in filter(None, slots):
            bad = _first_failing(slot, lambda number: number <= _MOST_PROBABLE)
            if bad and not context.reported(slot.at, wrong_arity(slot.node)):
                message = f"{_has(bad)}, but {what} cannot exceed 1"
                yield Problem(bad.at, message, group=name_pattern(slot.node))
    for slot in filter(None, mappings):
        is_fraction = is_maximum(slot) and slot.value < 1
        if is_fraction and not context.reported(slot.at, wrong_arity(slot.node)):
            message = f"{_has(slot)}, but a matrix of 0 and 1 holds no fraction"
            yield Problem(slot.at, message, group=name_pattern(slot.node))


@rule("attention-range", "warning", topic="encodings", on=Calibration, stage=Stage.CONSEQUENCES)
def attention_range(model: Calibration, context: Context) -> Iterator[Problem]:
    """The result of fused attention was measured at over twice the maximum of its values.

    The result is a weighted mean of the values, so one of the two maxima is wrong. The input of
    `o_proj` bounds the result too, if it does so in the other layers.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {"attn.fused_scaled_dot_product_attention": {
          "inputs": [[[8.0]], [[8.0]], [[2.0]]],
      -   "outputs": [[[15.0]], [[1.0]]]}}}
      +   "outputs": [[[1.5]], [[1.0]]]}}}
    """
    if not model.is_measurement:
        return
    nodes = [n for n in model.of_kind(ATTENTION) if not context.reported(wrong_arity(n.name))]
    to_values = _results_with(nodes, lambda node: node.input(2))
    to_projection = _results_with(nodes, lambda node: _projected(node, model, context))
    # A gate may stand between attention and its projection, and then the bound fails throughout.
    exceeding = sum(result.value > bound.value for result, bound in to_projection)
    is_direct = len(to_projection) >= 3 and exceeding <= max(1, len(to_projection) // 10)
    judged = set()
    for result, bound in to_values + (to_projection if is_direct else []):
        if result.value <= _ATTENTION_SLACK * bound.value or result.node in judged:
            continue
        judged.add(result.node)
        typical = context.derive(typical_maxima, model)
        usual, odd = sorted((bound, result), key=lambda slot: oddness(slot, typical))
        source = "averages values" if bound.node == result.node else "hands `o_proj` an input"
        yield Problem(
            odd.at,
            f"{quote(result.node)} has a result of up to {show(result.value)}, "
            f"but {source} of at most {show(bound.value)}",
            related=(Related(usual.at, "the other measurement"),),
            group=name_pattern(result.node),
        )


def _results_with(
    nodes: list[Node], bound_of: Callable[[Node], Slot | None]
) -> list[tuple[Slot, Slot]]:
    return [
        (result, bound)
        for node in nodes
        for result in node.output_slots(False)[:1]
        if (bound := bound_of(node)) and is_maximum(result) and is_maximum(bound)
    ]


def _projected(attention: Node, model: Calibration, context: Context) -> Slot | None:
    """The input of the `o_proj` in the same module, or in one of the two around it."""
    modules = (attention.name.rsplit(".", depth)[0] for depth in (1, 2, 3))
    projections = (model.nodes.get(f"{module}.o_proj") for module in modules)
    return sound_input(next(filter(None, projections), None), 0, context)


@rule("measurement-not-bfloat16", "warning", topic="encodings", on=Calibration, stage=Stage.LAST)
def measurement_not_bfloat16(model: Calibration, context: Context) -> Iterator[Problem]:
    """A maximum is not a bfloat16 number, though the rest of the file's are.

    A maximum is one of the tensor's own values, so this one was typed or damaged. A model or a
    module that runs in another type passes.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {"moe_op": {
      -   "inputs": [[[0.29875]]],
      +   "inputs": [[[0.296875]]],
          "outputs": [[[1.5]], [[2.5]], [[3.5]], [[4.5]], [[1.5]], [[2.5]], [[3.5]], [[4.5]],
                      [[1.5]], [[2.5]], [[3.5]], [[4.5]], [[1.5]], [[2.5]], [[3.5]], [[4.5]]]}}}
    """
    numbers = {each for values in model.values for each in values if type(each) in (int, float)}
    if not model.is_measurement or all(map(is_bfloat16, filter(is_in_range, numbers))):
        return
    slots = list(filter(is_maximum, model.live_slots()))
    strays = [slot for slot in slots if not is_bfloat16(slot.value)]
    witnesses = len(slots) - len(strays)
    if not strays or witnesses < max(_FEWEST_WITNESSES, len(strays)):
        return
    # Several in one module, or at one place of several layers, show a wider type at work.
    in_module = Counter(slot.node for slot in strays)
    at_place = Counter(map(place_of, strays))
    lone = [slot for slot in strays if in_module[slot.node] == at_place[place_of(slot)] == 1]
    for slot in lone if len(lone) <= max(1, witnesses // 100) else ():
        if not context.reported(slot.at, wrong_arity(slot.node)):
            yield Problem(
                slot.at,
                f"{_has(slot)}, which is no bfloat16 number, though {witnesses} other maxima are",
                help="restore the measured value, or measure again",
            )


@rule("scale-not-power-of-two", "warning", topic="encodings", on=Calibration, stage=Stage.RELATIONS)
def scale_not_power_of_two(model: Calibration, context: Context) -> Iterator[Problem]:
    """Under an HW or POW2 method, a scale is not a power of two.

    These methods write nothing else, so the file was edited or misnamed, unless the node has a
    method of its own. MAXABS_HW also keeps input and weight scales between 2^-55 and 2^7.

    Example fp8_hooks_maxabs_MAXABS_HW.json:
      - {"Mode": "Scale", "Nodes": {"fc": {"inputs": [0.3]}}}
      + {"Mode": "Scale", "Nodes": {"fc": {"inputs": [0.25]}}}
    """
    method = model.file_name.method if model.file_name and model.is_scale else None
    if not method or not re.search("HW|POW2", method) or "ARBITRARY" in method:
        return
    low, high = _HARDWARE_SCALES
    for slot in model.live_slots():
        is_bounded = method == "MAXABS_HW" and not str(slot.at[2]).startswith("output")
        value = slot.value
        if (
            type(value) is float
            and frexp(value)[0] == 0.5
            and (low <= value <= high or not is_bounded)
        ):
            continue
        bad = _first_failing(slot, lambda number: frexp(number)[0] == 0.5)
        need = "powers of two"
        if not bad and is_bounded:
            bad = _first_failing(slot, lambda number: low <= number <= high)
            need = "powers of two from 2^-55 to 2^7"
        if bad and not context.reported(slot.at):
            message = f"{_has(bad)}, but {method} writes only {need}"
            yield Problem(bad.at, message, group=name_pattern(slot.node))
