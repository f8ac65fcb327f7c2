"""Rules about the values that a tensor holds. Raw bytes are measured by the shared rule."""

from collections.abc import Iterator

from qlint.api import DTYPES, Context, Problem, Related, Stage, dims, plural, quote, rule
from qlint.rules.checks.bytes.ranges import nbytes_mismatch
from qlint.rules.dialects.onnx.contents import Contents, entry_outside
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.specification import BY_NAME, TYPED_FIELDS
from qlint.rules.dialects.onnx.stored import EXTERNAL, StoredTensor


@nbytes_mismatch.also(on=Onnx)
def typed_data_has_the_wrong_size(model: Onnx, context: Context) -> Iterator[Problem]:
    for stored in model.stored:
        if stored.needed_entries is not None and (fault := _size_fault(stored, model, context)):
            is_unmarked = EXTERNAL in stored.entry and not stored.sources
            yield Problem(
                stored.values_at,
                f"{quote(stored.name)} {fault}",
                help="it names an external file, but its data_location is not EXTERNAL"
                if is_unmarked
                else "check the shape and the dtype",
                subject=stored.name,
                covers=(stored.shape_at, stored.dtype_at),
            )


def _size_fault(stored: StoredTensor, model: Onnx, context: Context) -> str | None:
    own_field, needed = BY_NAME[stored.dtype].field, stored.needed_entries
    described = f"{dims(stored.shape)} {stored.dtype}"
    if stored.source is None:
        return f"holds no data, but is {described}" if needed else None
    is_typed = stored.source in TYPED_FIELDS
    if stored.source != own_field and (is_typed or stored.dtype == "string"):
        return f"has its values in {stored.source}, but {stored.dtype} belongs in {own_field}"
    if is_typed and (count := context.derive(Contents, model).count(stored)) != needed:
        return f"has {plural(count, 'entry')} in {own_field}, but {described} takes {needed}"
    return None


@rule("data-stored-twice", "warning", topic="bytes", on=Onnx)
def data_stored_twice(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX tensor holds its values in two places.

    onnxruntime takes external data before raw bytes, and those before a typed field, so an edit
    to the other copy is lost. `onnx.checker` refuses the model. ONNX's text syntax cannot say
    this, so the example joins the two with `and`.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net () => (int8[2] w)
      - <int8[2] w = ["location": "w.bin"] and {1, 2}> {}
      + <int8[2] w = ["location": "w.bin"]> {}
    Example w.bin:
        <2 bytes>
    """
    for stored in model.stored:
        if len(stored.sources) > 1:
            used, ignored = stored.sources[:2]
            yield Problem(
                (*stored.at, ignored),
                f"{quote(stored.name)} has values in both {used} and {ignored}",
                help=f"onnxruntime reads {used}: clear the other",
                related=(Related(stored.values_at, "the values that are used"),),
                subject=stored.name,
                group=(used, ignored),
            )


@rule("value-out-of-range", "error", topic="tensors", on=Onnx, stage=Stage.LATE_VALUES)
def value_out_of_range(model: Onnx, context: Context) -> Iterator[Problem]:
    """An ONNX tensor has an entry that its type cannot hold.

    Narrow types are kept in a field of wider numbers, and loaders cut them down without a word:
    an int8 zero point of 128 becomes -128. The usual cause is a change of type alone.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
      - net () => (int8 zero) <int8 zero = {128}> {}
      + net () => (uint8 zero) <uint8 zero = {128}> {}
    """
    for stored in model.stored:
        limits = _limits(stored)
        if limits is None or context.reported(stored.dtype_at):
            continue
        if (entry := entry_outside(stored, *limits, context)) is not None:
            yield Problem(
                stored.values_at,
                f"{quote(stored.name)} holds {entry} in {stored.source}, "
                f"but {stored.dtype} allows {limits[0]} to {limits[1]} there",
                related=(Related(stored.dtype_at, "the type"),),
                subject=stored.name,
                covers=(stored.garbled, stored.dtype_at),
            )


def _limits(stored: StoredTensor) -> tuple[int, int] | None:
    """None if the field is no wider than the type."""
    dtype = DTYPES.get(stored.dtype)
    if dtype is None or stored.source not in ("int32_data", "uint64_data"):
        return None
    if dtype.name in ("int32", "uint64"):
        return None
    if dtype.limits and dtype.bits >= 8:
        return dtype.limits
    # The rest are patterns of bits, and a writer may take a whole byte of them as signed.
    return (0, 2**dtype.bits - 1) if dtype.bits in (6, 16) else (-128, 255)
