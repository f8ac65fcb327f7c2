"""Telling which of two maxima that contradict each other is the wrong one."""

from collections import defaultdict
from math import frexp, inf, log
from statistics import median

from qlint.analysis.names import name_pattern
from qlint.api import Context
from qlint.rules.dialects.inc_fp8.model import Calibration
from qlint.rules.dialects.inc_fp8.nodes import Slot

#: A slot of a module, in whichever layer.
Place = tuple[str, str]


def place_of(slot: Slot) -> Place:
    return name_pattern(slot.node), slot.label


def is_bfloat16(number: float) -> bool:
    """It has eight significant bits."""
    return (frexp(number)[0] * 2**8).is_integer()


def is_maximum(slot: Slot) -> bool:
    """Whether it holds one positive number, of a size that a tensor can have."""
    return type(slot.value) in (int, float) and is_in_range(slot.value)


def is_in_range(number: float) -> bool:
    return 0 < number < 2.0**128


def typical_maxima(model: Calibration, context: Context) -> dict[Place, float]:
    """The median of each place that at least three layers have."""
    values = defaultdict(list)
    for slot in filter(is_maximum, model.live_slots()):
        values[place_of(slot)].append(slot.value)
    return {place: median(each) for place, each in values.items() if len(each) >= 3}


def oddness(slot: Slot, typical: dict[Place, float]) -> tuple[bool, float]:
    """A key that sorts the likelier mistake last."""
    if not is_maximum(slot):
        return True, inf
    usual = typical.get(place_of(slot), slot.value)
    return not is_bfloat16(slot.value), abs(log(slot.value) - log(usual))
