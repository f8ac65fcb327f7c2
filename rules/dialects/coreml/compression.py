"""The operations that expand a compressed weight, and the shapes that their operands need."""

from collections.abc import Callable, Iterator
from math import prod

from qlint.api import Expected, PackedWeight, Packing, Path, dims
from qlint.rules.dialects.coreml.program import Function, Operation, Value
from qlint.rules.dialects.coreml.specification import COMPRESSIONS, ELEMENT_TYPES

#: The bits of an index, by the length of a flat table.
_FLAT_TABLE_BITS = {2: 1, 4: 2, 16: 4, 64: 6, 256: 8}
Operand = Callable[[str], Value | None]


def packings(function: Function) -> dict[Path, Packing]:
    """For each operand of a compression, by its place, the weight that it is a part of."""
    found: dict[Path, Packing] = {}
    weights: dict[str, Packing] = {}
    # Backwards, since what one compression gives may be the operand of a later one.
    for operation in reversed(function.operations):
        if operation.type not in COMPRESSIONS:
            continue
        results = [function.values[name] for name in operation.entry.get("outputs", ())]
        shape = results[-1].shape if results else None
        whole = weights.get(results[-1].name) if results else None
        whole = whole or Packing(operation.name, is_values=True, shape=shape)
        keys = COMPRESSIONS[operation.type]
        for key in (*keys["others"], keys["values"]):
            if value := function.operand(operation, key):
                part = Packing(whole.weight)
                if key == keys["values"] and whole.is_values:
                    part = whole._replace(bits=_bits(value, function.operand(operation, "lut")))
                found[value.at] = weights[value.name] = part
    return found


def _bits(values: Value, table: Value | None) -> int | None:
    if table and table.shape and len(table.shape) == 1:
        return _FLAT_TABLE_BITS.get(table.shape[0])
    dtype = ELEMENT_TYPES.get(values.dtype or "")
    return dtype.bits if dtype else None


def packed_weight(function: Function, operation: Operation) -> PackedWeight | None:
    if operation.type not in _NEEDS:
        return None
    values = function.operand(operation, COMPRESSIONS[operation.type]["values"])
    if values is None or values.shape is None:
        return None

    def operand(key: str) -> Value | None:
        value = function.operand(operation, key)
        return value if value and value.shape is not None else None

    expected = _NEEDS[operation.type](values, values.shape, operand)
    return PackedWeight(operation.type, values.as_tensor(), expected=tuple(expected))


def _integers(value: Value | None) -> list[int]:
    return value.entry.get("integers", []) if value else []


def _per_channel(values: Value, shape: tuple[int, ...], operand: Operand) -> Iterator[Expected]:
    axes = _integers(operand("axis"))
    if len(axes) != 1:
        return
    if not -len(shape) <= axes[0] < len(shape):
        yield Expected(values.as_tensor(), objection=f"the axis is {axes[0]}")
        return
    for part in (operand("scale"), operand("zero_point")):
        if part and part.shape:
            yield Expected(part.as_tensor(), (shape[axes[0]],))


def _divides(counts: tuple[int, ...], shape: tuple[int, ...]) -> bool:
    return len(counts) == len(shape) and all(
        count > 0 and size % count == 0 for count, size in zip(counts, shape, strict=True)
    )


def _per_block(values: Value, shape: tuple[int, ...], operand: Operand) -> Iterator[Expected]:
    scale, offset = operand("scale"), operand("offset")
    if scale and not _divides(scale.shape or (), shape):
        objection = f"each axis must divide that of the data, which is {dims(shape)}"
        yield Expected(scale.as_tensor(), objection=objection)
    elif scale and offset:
        yield Expected(offset.as_tensor(), scale.shape)


def _palette(values: Value, shape: tuple[int, ...], operand: Operand) -> Iterator[Expected]:
    table = operand("lut")
    if table is None:
        return
    sizes, tensor = table.shape or (), table.as_tensor()
    if dense := operand("shape"):  # the form of iOS 16, whose indices are plain bytes
        if len(sizes) != 1 or sizes[0] not in _FLAT_TABLE_BITS:
            yield Expected(tensor, objection="a table is a list of 2, 4, 16, 64 or 256 values")
        elif _integers(dense):
            bits = prod(_integers(dense)) * _FLAT_TABLE_BITS[sizes[0]]
            if shape != (needed := ((bits + 7) // 8,)):
                objection = f"a table of {sizes[0]} and {dims(_integers(dense))} values need"
                yield Expected(values.as_tensor(), objection=f"{objection} {dims(needed)}")
    elif len(sizes) < 2 or not _divides(sizes[:-2], shape):
        objection = f"all axes but the last two must divide the indices, which are {dims(shape)}"
        yield Expected(tensor, objection=objection)
    elif dtype := ELEMENT_TYPES.get(values.dtype or ""):
        yield Expected(tensor, (*sizes[:-2], 2**dtype.bits, sizes[-1]))


_NEEDS = {
    "constexpr_affine_dequantize": _per_channel,
    "constexpr_blockwise_shift_scale": _per_block,
    "constexpr_lut_to_dense": _palette,
}
