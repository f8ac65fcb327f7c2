"""An index against the headers of its shards."""

from collections.abc import Iterator

from qlint.analysis.names import is_typo
from qlint.analysis.payloads import locate_payloads
from qlint.api import Cause, Context, Problem, Stage, quote, rule
from qlint.rules.dialects.checkpoints import SUFFIX
from qlint.rules.dialects.checkpoints.model import WEIGHT_MAP, Index, read_headers
from qlint.rules.dialects.checkpoints.roles import is_mlx

# What a file may hold besides tensor data. Real headers take 110 to 392 bytes for a tensor.
_OVERHEAD_PER_TENSOR, _OVERHEAD_PER_SHARD = 1 << 10, 1 << 16
_MOST_TYPOS = 8


@rule(
    "index-header-mismatch",
    "error",
    topic="payloads",
    on=Index,
    stage=Stage.LATE_VALUES,
    needs="payloads",
)
def index_header_mismatch(index: Index, context: Context) -> Iterator[Problem]:
    """The index maps a tensor to a shard that does not hold it.

    Loading fails, or the tensor keeps its random initial values. It is a warning when a shard
    holds a tensor that the index does not map to it, and when an MLX model, whose loader reads no
    index, has the tensor in another shard.

    Example model.safetensors.index.json:
      - {"metadata": {}, "weight_map": {"w": "part.safetensors", "b": "part.safetensors"}}
      + {"metadata": {}, "weight_map": {"w": "part.safetensors"}}
    Example part.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    """
    headers = context.derive(read_headers, index)
    lost = {n: s for n, s in index.shard_of.items() if s in headers and n not in headers[s].names}
    strays = {
        shard: {name for name in header.names if index.shard_of.get(name) != shard}
        for shard, header in headers.items()
    }
    holder = {name: shard for shard, names in strays.items() for name in names}
    misplaced = set(lost)
    # Looking for typos is quadratic, and many unmapped names are no slip.
    unmapped = sorted(holder.keys() - index.shard_of.keys())[:_MOST_TYPOS]
    for name, shard in lost.items():
        advice = "no shard holds it"
        if name in holder:
            advice = f"it is in {quote(holder[name])}"
        elif typos := [each for each in unmapped if holder[each] == shard and is_typo(each, name)]:
            misplaced.add(typos[0])
            advice = f"it holds {quote(typos[0])}, so one of the two names is misspelled"
        is_harmless = name in holder and context.derive(is_mlx, index)
        yield Problem(
            (*WEIGHT_MAP, name),
            f"{quote(name)} is mapped to {quote(shard)}, which does not hold it",
            help=advice,
            severity="warning" if is_harmless else None,
            group=(shard, is_harmless),
            covers=(Cause.NAMES,),
        )
    if not index.complete:
        return
    found = context.derive(locate_payloads, index).found
    for shard, names in strays.items():
        for name in sorted(names - misplaced):
            mapped = index.shard_of.get(name)
            # A tensor mapped to a file that is absent is reported as that missing file.
            if mapped is None or mapped in found:
                where = f"maps it to {quote(mapped)}" if mapped else "does not map it"
                yield Problem(
                    (*WEIGHT_MAP, name) if mapped else WEIGHT_MAP,
                    f"{quote(shard)} holds {quote(name)}, but the index {where}",
                    severity="warning",
                    subject=name,
                    group=shard,
                    covers=(Cause.NAMES,),
                )


@rule(
    "total-size-mismatch",
    "warning",
    topic="bytes",
    on=Index,
    stage=Stage.CONSEQUENCES,
    needs="payloads",
)
def total_size_mismatch(index: Index, context: Context) -> Iterator[Problem]:
    """`total_size` fits neither the shards' headers, nor the sizes of their files or pointers.

    No loader reads it, but it shows that the index was written for other files, or that a shard
    is cut short. Without headers, the files may exceed it by 1 KiB a tensor and 64 KiB a shard.
    Pickles may exceed it by any amount, since they store the whole of a tensor that is only viewed.

    Example model.safetensors.index.json:
      - {"metadata": {"total_size": 4096}, "weight_map": {"w": "part.safetensors"}}
      + {"metadata": {"total_size": 8}, "weight_map": {"w": "part.safetensors"}}
    Example part.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    """
    at = ("metadata", "total_size")
    declared = context.get(at)
    found = context.derive(locate_payloads, index).found.values()
    headers = context.derive(read_headers, index)
    sizes = [each.state.size for each in found if each.state.kind != "unreadable"]
    if type(declared) not in (int, float) or declared == 0:
        return  # home-made writers put anything here
    if not sizes or len(sizes) < len(index.payloads) or not index.complete:
        return
    tensors = [tensor for header in headers.values() for tensor in header.tensors]
    is_sound = all(
        header.complete and len(header.sound_tensors) == len(header.tensors)
        for header in headers.values()
    )
    if len(headers) < len(index.members) or not is_sound or context.reported(Cause.NAMES):
        return  # a shard has a sharper finding
    actual = sum(tensor.nbytes or 0 for tensor in tensors)
    has_pickles = any(not each.name.endswith(SUFFIX) for each in found)
    if has_pickles:
        # Writers count tied weights once or twice, and a mask by its bits or its bytes.
        fits, has = 0 < declared <= max(actual, sum(sizes)), f"files have {sum(sizes)}"
    elif len(headers) == len(sizes):
        fits, has = declared in (actual, sum(sizes)), f"tensors take {actual}"
    else:
        overhead = _OVERHEAD_PER_TENSOR * len(index.tensors) + _OVERHEAD_PER_SHARD * len(sizes)
        fits, has = 0 <= sum(sizes) - declared <= overhead, f"files have {sum(sizes)}"
    if not fits:
        yield Problem(at, f"total_size is {declared}, but the shards' {has} bytes")
