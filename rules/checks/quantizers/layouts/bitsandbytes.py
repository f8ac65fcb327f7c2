"""The layouts of bitsandbytes."""

from collections.abc import Iterator
from math import prod

from qlint.analysis.shapes import ceil_div
from qlint.api import Expected, PackedWeight
from qlint.rules.checks.quantizers.layouts.regular import regular_weight
from qlint.rules.checks.quantizers.modules import Module, Quantized, Settings, Stored, find_modules
from qlint.rules.checks.quantizers.table import schemes

#: The one coding that no table can describe.
FOUR_BITS = "bitsandbytes-4bit"
_BLOCK_SIZES = (64, 32, 128, 256, 512, 1024, 2048, 4096)


def bitsandbytes(stored: Stored, settings: Settings) -> Iterator[Quantized]:
    companions = schemes()["bitsandbytes"].companions
    for module in find_modules(stored, *companions, or_weight_of=["int8"]):
        yield Quantized(module, settings, _weight)


def _weight(module: Module, settings: Settings) -> PackedWeight:
    if settings.get("load_in_8bit"):
        return regular_weight(schemes()["bitsandbytes"], module, settings)
    state = f".weight.quant_state.bitsandbytes__{settings.get('bnb_4bit_quant_type', 'fp4')}"
    required = [".weight", ".weight.absmax", ".weight.quant_map", state]
    if settings.get("bnb_4bit_use_double_quant") or module.dtype(".weight.absmax") == "uint8":
        required += [".weight.nested_absmax", ".weight.nested_quant_map"]
    expected = [_block_count(module)]
    return module.packed("4-bit bitsandbytes", required, expected, bits=4, coding=FOUR_BITS)


def _block_count(module: Module) -> Expected | None:
    """The block size is in the payload, so any that bitsandbytes offers will do."""
    weight = module.get(".weight")
    if weight is None or weight.nbytes is None:
        return None
    counts = [ceil_div(2 * weight.nbytes, block) for block in _BLOCK_SIZES]
    if prod(module.shape(".weight.absmax")) in counts:
        return None
    return module.expect(".weight.absmax", (counts[0],))
