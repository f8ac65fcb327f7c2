"""The totals that MLC writes into `metadata`, and what they show of a cache's list of tensors."""

from collections import Counter
from collections.abc import Iterator
from itertools import count

from qlint.analysis.byte_layout import analyse_layout
from qlint.api import (
    Cause,
    Context,
    Problem,
    Related,
    Stage,
    Tally,
    Tensor,
    Total,
    plural,
    quote,
    rule,
    show,
)
from qlint.rules.checks.bytes.fixes import offer_fix
from qlint.rules.dialects.tensor_cache.model import TensorCache, shard_file, shard_number

_LOST = "both totals count more than is listed, so tensors were probably lost"
_ENOUGH_TO_STAND_OUT = 10
_STALE = "TVM's update mode keeps old totals; the records are what loaders read"

_COUNT = "ParamSize"


def _is_countable(cache: TensorCache, context: Context) -> bool:
    """A hole that the totals also see is one lost tensor, which is reported as the hole."""
    lost = _seems_to_lack_tensors(cache) and context.derive(analyse_layout, cache).has_holes
    return cache.complete and not lost


def _seems_to_lack_tensors(cache: TensorCache) -> bool:
    declared_bytes = cache.metadata.get("ParamBytes", 0)
    more_tensors = cache.metadata.get("ParamSize", 0) > len(cache.tensors)
    return bool(more_tensors and declared_bytes > (cache.decoded_bytes or declared_bytes))


def _wrong_total(
    key: str, message: str, listed: int, cache: TensorCache, context: Context
) -> Problem:
    if _seems_to_lack_tensors(cache):
        advice = _LOST
    elif cache.metadata[key] > listed:
        advice = "either the total is wrong, or a tensor or a shard was lost"
    else:
        advice = _STALE
    problem = Problem(("metadata", key), message, help=advice)
    return offer_fix(problem, listed, _STALE, cache, context)


@rule("param-count-mismatch", "warning", topic="bytes", on=TensorCache, stage=Stage.CONSEQUENCES)
def param_count_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """ParamSize is not the number of tensors, or positional names have a gap.

    Loaders fetch `param_0` up to ParamSize, so this is an error when a declared name is absent.
    `--fix` corrects ParamSize if the rest of the manifest shows that no tensor is lost, and lowers
    it only if the payloads do too.

    Example ndarray-cache.json:
      - {"metadata": {"ParamSize": 2},
      + {"metadata": {"ParamSize": 1},
         "records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "w", "shape": [4], "dtype": "int8", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    """
    if not _is_countable(cache, context) or context.reported(Cause.NAMES):
        return
    gaps = [
        problem
        for prefix, tensors in cache.positional.items()
        if (problem := _positional_problem(cache, prefix, tensors, context))
    ]
    yield from gaps
    declared, actual = cache.metadata.get("ParamSize"), len(cache.tensors)
    if not gaps and declared not in (None, actual):
        message = f"ParamSize is {declared}, but the manifest lists {plural(actual, 'tensor')}"
        yield _wrong_total("ParamSize", message, actual, cache, context)


def _positional_problem(
    cache: TensorCache, prefix: str, tensors: dict[int, Tensor], context: Context
) -> Problem | None:
    key = _count_key(cache, prefix)
    declared = cache.metadata.get(key)
    first_absent = next(index for index in count() if index not in tensors)
    absent = quote(f"{prefix}_{first_absent}")
    if declared is not None and first_absent < declared:
        message = f"{key} is {declared}, but there is no {absent}"
        problem = Problem(("metadata", key), message, help="loading fails there", severity="error")
        advice = "loading fails there, and no tensor is lost, so the total is the wrong value"
        return offer_fix(problem, len(tensors), advice, cache, context)
    if first_absent < len(tensors) and (declared is not None or len(cache.positional) == 1):
        after = tensors[min(index for index in tensors if index > first_absent)]
        message = f"there is a {quote(after.name)}, but no {absent}"
        return Problem(after.name_at, message, help="loaders stop at the first gap")
    if declared not in (None, len(tensors)) and key != "ParamSize":
        message = f"{key} is {declared}, but {len(tensors)} tensors are named {prefix}_<k>"
        return _wrong_total(key, message, len(tensors), cache, context)
    return None


@rule("param-bytes-mismatch", "warning", topic="bytes", on=TensorCache, stage=Stage.LAST)
def param_bytes_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """ParamBytes is not the sum of the tensors' decoded sizes.

    No loader reads it, but it shows that the records changed after they were written. A float32
    tensor counts in full even when it is stored as bfloat16. `--fix` corrects the total if the
    rest of the manifest shows that no tensor is lost, and lowers it only if the payloads do too.

    Example ndarray-cache.json:
      - {"metadata": {"ParamBytes": 8.0},
      + {"metadata": {"ParamBytes": 16.0},
         "records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 8, "records": [
          {"name": "w", "shape": [4], "dtype": "float32", "format": "f32-to-bf16",
           "nbytes": 8, "byteOffset": 0}]}]}
    """
    declared, actual = cache.metadata.get("ParamBytes"), cache.decoded_bytes
    if actual is None or declared in (None, actual) or context.reported(Cause.SIZES, Cause.NAMES):
        return
    if "-b16" in context.name:
        return  # the twin keeps the float32 total, and no longer says which tensors were float32
    message = f"ParamBytes is {show(declared)}, but the tensors decode to {show(actual)} bytes"
    at = ("metadata", "ParamBytes")
    if not _is_countable(cache, context):
        return
    suspects = _likely_relabelled(cache, actual - declared)
    if context.reported(*(tensor.dtype_at for tensor in suspects)):
        return
    dtypes = Counter(tensor.dtype for tensor in cache.tensors)
    if odd := next((tensor for tensor in suspects if dtypes[tensor.dtype] == 1), None):
        advice = f"{quote(odd.name)}, the only {odd.dtype} tensor, accounts for the difference"
        yield Problem(odd.dtype_at, message, help=advice, related=(Related(at, "the total"),))
    elif suspects:
        yield Problem(at, message, help="some tensor's dtype may be wrong: float16 or float32")
    else:
        yield _wrong_total("ParamBytes", message, actual, cache, context)


def _likely_relabelled(cache: TensorCache, excess: float) -> list[Tensor]:
    """In a small cache, or one that halves no tensor, a match in size is too weak to report."""
    halves = any(tensor.stored_as == "bfloat16" for tensor in cache.tensors)
    if not halves or len(cache.tensors) < _ENOUGH_TO_STAND_OUT:
        return []
    return _relabelled_tensors(cache, excess)


@rule("bits-per-param-mismatch", "note", topic="bytes", on=TensorCache, stage=Stage.CONSEQUENCES)
def bits_per_param_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """All tensors have one float dtype, and BitsPerParam is more than 1% from its width.

    The metadata may come from a quantized export. Tied weights can also explain it, since the
    figure is based on the source checkpoint.

    Example ndarray-cache.json:
      - {"metadata": {"BitsPerParam": 4.5},
      + {"metadata": {"BitsPerParam": 16.0},
         "records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 8, "records": [
          {"name": "w", "shape": [4], "dtype": "float16", "format": "raw",
           "nbytes": 8, "byteOffset": 0}]}]}
    """
    declared = cache.metadata.get("BitsPerParam")
    spellings = {tensor.dtype or "" for tensor in cache.tensors}
    # The -b16 twin keeps the metadata of the float32 manifest.
    if declared is None or len(spellings) != 1 or not cache.complete or "-b16" in context.name:
        return
    dtype = cache.dtypes.spellings.get(spellings.pop())
    fits = dtype is None or dtype.kind != "float" or abs(declared - dtype.bits) <= dtype.bits / 100
    if dtype and not fits and not context.reported(Cause.SIZES):
        message = f"BitsPerParam is {show(declared)}, but every tensor is {dtype.name}"
        yield Problem(("metadata", "BitsPerParam"), message)


def tally_of(cache: TensorCache, context: Context) -> Tally:
    if not cache.complete:
        return Tally()
    totals = [*_count(cache), *_counts_by_prefix(cache), *_byte_count(cache, context)]
    return Tally(totals, _skips_a_position(cache) or _lacks_a_shard(cache, context))


def _count_key(cache: TensorCache, prefix: str) -> str:
    """The metadata key that counts the tensors named `<prefix>_<k>`."""
    key = prefix + _COUNT
    return _COUNT if prefix == "param" and key not in cache.metadata else key


def _relabelled_tensors(cache: TensorCache, excess: float) -> list[Tensor]:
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
        for tensor in _relabelled_tensors(cache, listed - declared)
    )
    return [Total(("metadata", "ParamBytes"), declared, listed, is_ambiguous)]


def _skips_a_position(cache: TensorCache) -> bool:
    for prefix, tensors in cache.positional.items():
        is_counted = _count_key(cache, prefix) in cache.metadata or len(cache.positional) == 1
        if is_counted and max(tensors) >= len(tensors):
            return True
    return False


def _lacks_a_shard(cache: TensorCache, context: Context) -> bool:
    """Whether the shards' numbers have a gap, or the folder has a shard file with the next one."""
    numbers = {shard_number(shard.name) for shard in cache.shards} - {None}
    if numbers != set(range(len(numbers))):
        return True
    return shard_file(len(numbers)) in context.neighbours.names()
