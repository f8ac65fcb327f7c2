"""`q4f16_autoawq`: `qweight` of [inputs, outputs / 8], with `scales` and `qzeros` by group."""

from collections.abc import Iterator, Sequence

from qlint.api import Expected, PackedWeight, Tensor
from qlint.rules.dialects.tensor_cache.layouts.parts import find_parts
from qlint.rules.dialects.tensor_cache.presets import Preset

_GROUP_SIZE = 128
_VALUES_PER_WORD = 8
_COMPANIONS = ("scales", "qzeros")


def awq_weights(tensors: Sequence[Tensor], preset: Preset) -> Iterator[PackedWeight]:
    for parts in find_parts(tensors, ("qweight", *_COMPANIONS)):
        weight = parts.tensors.get("qweight")
        expected, shape, bits = [], None, None
        if weight and weight.shape and len(weight.shape) == 2:
            inputs, words = weight.shape
            groups, outputs = inputs // _GROUP_SIZE, words * _VALUES_PER_WORD
            shape, bits = (outputs, inputs), preset.bits
            expected.append(Expected(weight, dtype="uint32"))
            if scales := parts.tensors.get("scales"):
                expected.append(Expected(scales, (groups, outputs), preset.dtype))
            if zeros := parts.tensors.get("qzeros"):
                expected.append(Expected(zeros, (groups, words), "uint32"))
        elif weight:
            expected.append(Expected(weight, objection="a weight has two axes"))
        yield parts.weight(
            preset.name, "qweight", needed=_COMPANIONS, expected=expected, shape=shape, bits=bits
        )
