"""Whether a cache as a whole is stored in another way than its preset says."""

from collections.abc import Sequence
from typing import NamedTuple

from qlint.analysis.voting import majority
from qlint.api import Path, Tensor
from qlint.rules.checks.tensors.parts import find_embedding
from qlint.rules.dialects.tensor_cache.chat_config import Preset
from qlint.rules.dialects.tensor_cache.quantization import (
    INPUT_SCALES,
    find_pairs,
    find_parts,
    fp8_dtype,
    grouped_axis,
)


class Misfit(NamedTuple):
    """What a cache has, where its preset needs something else of all its weights."""

    has: str
    at: Path


def first_grouped_weight(tensors: Sequence[Tensor]) -> Tensor | None:
    for weight, scale in find_pairs(tensors):
        if weight.dtype == "uint32" and grouped_axis(weight, scale):
            return weight
    return None


def find_misfit(tensors: Sequence[Tensor], preset: Preset | None) -> Misfit | None:
    if not tensors or preset is None or preset.layout == "plain":
        return None
    if preset.layout == "grouped":
        return _grouped_misfit(tensors, preset)
    if preset.layout == "awq" and _named(tensors, "qweight"):
        return None
    if grouped := first_grouped_weight(tensors):
        return Misfit("weights quantized in groups", grouped.dtype_at)
    if preset.layout == "awq":
        return Misfit("no tensor named qweight", ("records",))
    return _fp8_misfit(tensors, preset)


def _named(tensors: Sequence[Tensor], name: str) -> list[Tensor]:
    return [parts.tensors[name] for parts in find_parts(tensors, [name])]


def _grouped_misfit(tensors: Sequence[Tensor], preset: Preset) -> Misfit | None:
    values = _named(tensors, "q_weight")
    if not values:
        return None
    dtypes = [each.dtype for each in values]
    usual = majority(dtypes)
    # Under `_ft`, any number of layers may fall back to uint32.
    is_stored_so = "int8" in dtypes if preset.variant == "ft" else usual == "uint32"
    if not is_stored_so:
        return Misfit(f"{usual} weights", values[dtypes.index(usual)].dtype_at)
    embedding = find_embedding(values)
    if preset.variant == "2" and embedding:
        return Misfit("a quantized embedding", embedding.name_at)
    return None


def _fp8_misfit(tensors: Sequence[Tensor], preset: Preset) -> Misfit | None:
    name = "q_weight" if preset.layout == "per-tensor" else "weight"
    values = _named(tensors, name)
    if preset.layout == "per-tensor" and any(each.dtype == "uint32" for each in values):
        return None  # as the first fp8 releases stored them
    values = [each for each in values if fp8_dtype(each)]
    if not values:
        return Misfit(f"no fp8 tensor named {name}", ("records",))
    dtype = majority(fp8_dtype(each) for each in values)
    example = next(each for each in values if fp8_dtype(each) == dtype)
    if dtype != preset.dtype:
        return Misfit(f"{dtype} weights", example.dtype_at)
    input_scale = INPUT_SCALES[preset.layout]
    if preset.is_calibrated and not _named(tensors, input_scale):
        return Misfit(f"no {input_scale}, as if it had not been calibrated", example.name_at)
    return None
