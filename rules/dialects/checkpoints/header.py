"""What a `.safetensors` file demands beyond the shared rules on byte ranges."""

from collections.abc import Iterator
from math import prod

from qlint.analysis.byte_layout import analyse_layout
from qlint.analysis.payloads import size_advice
from qlint.api import Cause, Context, Problem, dims, plural, quote
from qlint.rules.checks.bytes.ranges import nbytes_mismatch
from qlint.rules.checks.payloads.files import payload_size_mismatch
from qlint.rules.dialects.checkpoints.model import Header


@nbytes_mismatch.also(on=Header)
def partial_bytes(header: Header, context: Context) -> Iterator[Problem]:
    for tensor in header.tensors:
        dtype, shape = header.dtypes.get(tensor.dtype or ""), tensor.shape or ()
        if dtype is None or (dtype.bits >= 8 and 0 not in shape):
            continue
        elements = prod(shape)
        if dtype.nbytes(elements) != tensor.nbytes:
            continue
        name = quote(tensor.name)
        if elements * dtype.bits % 8:
            message = f"{name} is {dims(shape)} of {tensor.dtype}, which does not fill whole bytes"
            yield Problem(tensor.shape_at, message, help="the format does not pad the last byte")
        elif elements == 0 and prod(shape[: shape.index(0)]) >= 2**64:
            yield Problem(tensor.shape_at, f"the shape of {name} overflows a 64-bit count")


@payload_size_mismatch.also(on=Header)
def file_length(header: Header, context: Context) -> Iterator[Problem]:
    for shard, _, last, end in context.derive(analyse_layout, header).shards:
        if shard.size is not None and end is not None and end != shard.size:
            actual, needed = shard.start + shard.size, shard.start + end
            yield Problem(
                last.at + last.fields.nbytes if last else (),
                f"the file has {plural(actual, 'byte')}, but its header needs {needed}",
                help=size_advice(actual, needed),
                subject="the file",
                covers=(Cause.truncated(context.name),),
            )
