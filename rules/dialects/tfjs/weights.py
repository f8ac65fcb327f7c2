"""Rules about quantized weights, and about the files of a group."""

from collections.abc import Iterator
from math import isfinite

from qlint.analysis.numbering import parse_numbered
from qlint.analysis.payloads import locate_payloads, size_advice
from qlint.api import Cause, Context, Problem, Stage, listing, plural, quote, rule, show
from qlint.rules.checks.encodings.scales import scale_invalid
from qlint.rules.checks.payloads.files import payload_size_mismatch, shard_sequence_gap
from qlint.rules.dialects.tfjs.model import DECODES_TO, QUANTIZATION, Tfjs


@rule("quant-dtype-mismatch", "error", topic="encodings", on=Tfjs, stage=Stage.RELATIONS)
def quant_dtype_mismatch(model: Tfjs, context: Context) -> Iterator[Problem]:
    """The stored type of a quantized weight cannot decode to its declared dtype.

    TensorFlow.js throws on loading. float16 decodes to float32, and uint8 and uint16 to float32
    or int32. There are no other stored types.

    Example model.json:
        [{"paths": ["weights.bin"], "weights": [
      -   {"name": "w", "shape": [4], "dtype": "int32", "quantization": {"dtype": "float16"}}]}]
      +   {"name": "w", "shape": [4], "dtype": "float32", "quantization": {"dtype": "float16"}}]}]
    """
    for tensor, stored in model.undecodable.values():
        name = quote(tensor.name)
        if stored not in DECODES_TO:
            message = f"{name} is stored as {quote(stored)}, which TensorFlow.js cannot decode"
            advice = f"it reads {listing(list(DECODES_TO))}"
            yield Problem((*tensor.at, QUANTIZATION, "dtype"), message, help=advice)
        elif not context.reported(tensor.dtype_at):
            message = f"{name} is stored as {stored}, which cannot decode to {tensor.dtype}"
            advice = f"{stored} decodes to {' or '.join(DECODES_TO[stored])}"
            yield Problem(tensor.dtype_at, message, help=advice)


@scale_invalid.also(on=Tfjs)
def minimum_not_finite(model: Tfjs, context: Context) -> Iterator[Problem]:
    for tensor, quantization in model.quantized:
        is_affine = tensor.stored_as in ("uint8", "uint16") and isfinite(quantization["scale"])
        if is_affine and not isfinite(quantization["min"]):
            message = f"{quote(tensor.name)} has the min {show(quantization['min'])}"
            yield Problem((*tensor.at, QUANTIZATION, "min"), f"{message}, but it must be finite")


@payload_size_mismatch.also(on=Tfjs)
def group_size_mismatch(model: Tfjs, context: Context) -> Iterator[Problem]:
    """A group of one file with a known size is left to the shared check."""
    found = context.derive(locate_payloads, model).found
    for at, paths, size, exact in model.groups:
        states = [found[path].state for path in paths if path in found]
        if size is None or (exact and len(paths) == 1) or len(states) < len(paths):
            continue
        if any(state.kind == "unreadable" for state in states):
            continue
        actual = sum(state.size for state in states)
        if not exact:
            context.skip("sizes", "String weights have no fixed size", "checks for surplus bytes")
        if actual < size or (exact and actual > size):
            yield Problem(
                (*at, "paths"),
                f"the {plural(len(paths), 'file')} of this group hold {plural(actual, 'byte')}, "
                f"but its weights need {'' if exact else 'at least '}{show(size)}",
                help=size_advice(actual, size),
                subject=paths[0] if paths else None,
                covers=tuple(Cause.truncated(path) for path in paths),
            )


@shard_sequence_gap.also(on=Tfjs, stage=Stage.RELATIONS)
def shards_out_of_order(model: Tfjs, context: Context) -> Iterator[Problem]:
    for at, paths, _, _ in model.groups:
        numbered = [each for path in paths if "shard" in path and (each := parse_numbered(path))]
        if len(numbered) < len(paths) or context.reported((*at, "paths")):
            continue
        for position, (_, number, of) in enumerate(numbered, start=1):
            if (number, of) != (position, len(paths)):
                yield Problem(
                    (*at, "paths", position - 1),
                    f"{quote(paths[position - 1])} is listed as file {position} of {len(paths)}",
                    help="the files are joined in the order of this list",
                )
                break
