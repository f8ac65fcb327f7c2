"""What a cache's totals, names and files say about whether its list of tensors is whole."""

import re

from qlint.api import Context, Tally, Tensor, Total
from qlint.rules.dialects.tensor_cache.model import TensorCache

_COUNT = "ParamSize"
_SHARD_NAME = r"params_shard_([0-9]{1,9})\.bin"


def tally_of(cache: TensorCache, context: Context) -> Tally:
    if not cache.complete:
        return Tally()
    totals = [*_count(cache), *_counts_by_prefix(cache), *_byte_count(cache, context)]
    return Tally(totals, _skips_a_position(cache) or _lacks_a_shard(cache, context))


def count_key(cache: TensorCache, prefix: str) -> str:
    """The metadata key that counts the tensors named `<prefix>_<k>`."""
    key = prefix + _COUNT
    return _COUNT if prefix == "param" and key not in cache.metadata else key


def relabelled_tensors(cache: TensorCache, excess: float) -> list[Tensor]:
    """A change between float16 and halved float32 keeps nbytes, and shows only in the total."""
    sized = [tensor for tensor in cache.tensors if tensor.nbytes == abs(excess)]
    if excess > 0:
        return [tensor for tensor in sized if tensor.stored_as == "bfloat16"]
    return [tensor for tensor in sized if tensor.dtype in ("float16", "bfloat16")]


def _count(cache: TensorCache) -> list[Total]:
    if _COUNT not in cache.metadata:
        return []
    # Beside other prefixes, it may be meant for the `param_<k>` alone.
    is_ambiguous = "param" in cache.positional and len(cache.positional) > 1
    return [Total(("metadata", _COUNT), cache.metadata[_COUNT], len(cache.tensors), is_ambiguous)]


def _counts_by_prefix(cache: TensorCache) -> list[Total]:
    if not cache.positional:
        return []
    totals = []
    for key, declared in cache.metadata.items():
        if key.endswith(_COUNT) and key != _COUNT:
            tensors = cache.positional.get(key.removesuffix(_COUNT), {})
            totals.append(Total(("metadata", key), declared, len(tensors)))
    wrong = [total for total in totals if total.declared != total.listed]
    if sum(total.listed for total in totals) != len(cache.tensors):
        # A tensor that no total counts may be a misnamed one.
        return [total._replace(is_ambiguous=True) for total in wrong]
    # One prefix that adds up says nothing about another.
    return wrong or totals


def _byte_count(cache: TensorCache, context: Context) -> list[Total]:
    declared, listed = cache.metadata.get("ParamBytes"), cache.decoded_bytes
    # The -b16 twin keeps the total of the float32 manifest.
    if declared is None or listed is None or "-b16" in context.name:
        return []
    is_ambiguous = any(
        context.get((*tensor.at, "format")) == "f32-to-bf16"
        for tensor in relabelled_tensors(cache, listed - declared)
    )
    return [Total(("metadata", "ParamBytes"), declared, listed, is_ambiguous)]


def _skips_a_position(cache: TensorCache) -> bool:
    for prefix, tensors in cache.positional.items():
        is_counted = count_key(cache, prefix) in cache.metadata or len(cache.positional) == 1
        if is_counted and max(tensors) >= len(tensors):
            return True
    return False


def _lacks_a_shard(cache: TensorCache, context: Context) -> bool:
    """Whether the shards' numbers have a gap, or the folder has a shard file with the next one."""
    matches = (re.search(_SHARD_NAME, shard.name) for shard in cache.shards)
    numbers = {int(match[1]) for match in matches if match}
    if numbers != set(range(len(numbers))):
        return True
    return f"params_shard_{len(numbers)}.bin" in context.neighbours.names()
