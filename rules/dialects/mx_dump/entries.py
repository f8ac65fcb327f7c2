"""Rules about the fields of one entry."""

from collections.abc import Iterator

from qlint.analysis.voting import lone_dissenter
from qlint.api import Context, Problem, Related, Stage, listing, quote, rule, show
from qlint.rules.dialects.mx_dump.model import META, PAYLOAD_KEYS, Entry, MxDump

_BLOCK_FIELDS = ("block_size", "block_axis")
_KEY_FOR_DTYPE = {"torch.bfloat16": "hex", "torch.int64": "int"}
_FEWEST_SIBLINGS = 4


@rule("emulation-mismatch", "error", topic="encodings", on=MxDump, stage=Stage.LATE_VALUES)
def emulation_mismatch(dump: MxDump, context: Context) -> Iterator[Problem]:
    """`is_emulated`, the dtype and the block fields disagree.

    An emulated tensor has an `emulated_` dtype, a block size and a block axis, and a plain one
    has none of them. A reader cannot tell how to decode anything in between.

    Example tensors.json:
        {"fc.weight": {"exp_mantissa": "fc.weight.npy", "tensor_meta": {
      -   "is_emulated": false, "dtype": "emulated_mxint8", "shape": [8, 64],
      +   "is_emulated": true, "dtype": "emulated_mxint8", "shape": [8, 64],
          "block_size": 32, "block_axis": -1}}}
    """
    for entry in dump.entries:
        tensor = entry.tensor
        places = [(*tensor.at, META, key) for key in _BLOCK_FIELDS]
        problem = _disagreement(entry)
        if problem is None or context.reported(*places):
            continue
        is_misspelled = problem.at == tensor.dtype_at and context.reported(tensor.dtype_at)
        if not is_misspelled:
            yield problem._replace(covers=(tensor.dtype_at, *places))


def _disagreement(entry: Entry) -> Problem | None:
    tensor, flag = entry.tensor, entry.meta["is_emulated"]
    name, at = quote(tensor.name), (*tensor.at, META)
    present = [key for key in _BLOCK_FIELDS if entry.meta.get(key) is not None]
    if flag != (tensor.dtype or "").startswith("emulated_"):
        # The block fields side with one of the two.
        places = [(*at, "is_emulated"), tensor.dtype_at]
        blamed, other = reversed(places) if flag == bool(present) else places
        message = f"{name} has is_emulated {show(flag)}, but the dtype {show(tensor.dtype)}"
        return Problem(blamed, message, related=(Related(other, "this says otherwise"),))
    if flag and len(present) < len(_BLOCK_FIELDS):
        absent = listing([key for key in _BLOCK_FIELDS if key not in present])
        return Problem(at, f"{name} is emulated, but has no {absent}", on_key=True)
    if not flag and present:
        return Problem((*at, present[0]), f"{name} is not emulated, but has {listing(present)}")
    return None


@rule("payload-key-mismatch", "warning", topic="payloads", on=MxDump, stage=Stage.RELATIONS)
def payload_key_mismatch(dump: MxDump, context: Context) -> Iterator[Problem]:
    """The key that names the payload does not suit the dtype.

    The key tells a reader how the file is encoded: `exp_mantissa` for emulated tensors, `hex` for
    bfloat16 and `int` for int64. Other dtypes may have any key, except a float under `int`.
    One that is alone among the usual dtype of its key is reported too.

    Example tensors.json:
      - {"ids": {"hex": "ids.npy",
      + {"ids": {"int": "ids.npy",
                 "tensor_meta": {"is_emulated": false, "dtype": "torch.int64", "shape": [2]}}}
    """
    for entry in dump.entries:
        tensor = entry.tensor
        is_emulated = entry.meta["is_emulated"]
        suited = "exp_mantissa" if is_emulated else _KEY_FOR_DTYPE.get(tensor.dtype or "")
        if context.reported(tensor.dtype_at, *((*tensor.at, key) for key in PAYLOAD_KEYS)):
            continue
        if suited is None and entry.payload_keys == ["int"] and "float" in (tensor.dtype or ""):
            message = f"{quote(tensor.name)} is {tensor.dtype}, but is saved as integers"
            yield Problem(
                tensor.dtype_at, message, related=(Related((*tensor.at, "int"), "the payload"),)
            )
        if suited is None or suited in entry.payload_keys:
            continue
        written = entry.payload_keys[:1]
        has = f"its payload is under {quote(written[0])}" if written else "it names no payload"
        yield Problem(
            (*tensor.at, *written),
            f"{quote(tensor.name)} is {tensor.dtype}, but {has}",
            help=f"that dtype is saved under {quote(suited)}",
            related=(Related(tensor.dtype_at, "the dtype"),),
            on_key=True,
        )


@payload_key_mismatch.also(on=MxDump, stage=Stage.HINTS)
def lone_dtype_under_key(dump: MxDump, context: Context) -> Iterator[Problem]:
    for usual, key in _KEY_FOR_DTYPE.items():
        tensors = [entry.tensor for entry in dump.entries if key in entry.payload_keys]
        index = lone_dissenter([tensor.dtype for tensor in tensors])
        if index is None or len(tensors) < _FEWEST_SIBLINGS or tensors[index - 1].dtype != usual:
            continue
        odd = tensors[index]
        if not context.reported(odd.at):
            yield Problem(
                odd.dtype_at,
                f"{quote(odd.name)} is {odd.dtype}, "
                f"but the {len(tensors) - 1} other tensors under {quote(key)} are {usual}",
                related=(Related((*odd.at, key), "the key"),),
            )
