"""The tensors outside the layers, which have no siblings, against the rest of a cache."""

from collections import Counter
from collections.abc import Iterator

from qlint.analysis.names import is_typo
from qlint.api import Cause, Context, Problem, Stage, dims, quote, rule
from qlint.rules.checks.siblings.absences import layer_tensor_missing
from qlint.rules.checks.siblings.families import SMALLEST_FAMILY
from qlint.rules.checks.tensors.parts import find_embedding, modules_of
from qlint.rules.dialects.tensor_cache.model import TensorCache


@rule("weight-transposed", "warning", topic="tensors", on=TensorCache, stage=Stage.HINTS)
def weight_transposed(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """An unquantized embedding or head has the model's width as its first axis.

    MLC stores both with a row for each token. The byte count is the same either way, but the norms
    show the width. With a config of a known architecture, `tensor-shape-mismatch` reports this.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 20, "records": [
      -   {"name": "model.embed_tokens.weight", "shape": [2, 4], "dtype": "float16",
      +   {"name": "model.embed_tokens.weight", "shape": [4, 2], "dtype": "float16",
           "format": "raw", "nbytes": 16, "byteOffset": 0},
          {"name": "model.norm.weight", "shape": [2], "dtype": "float16",
           "format": "raw", "nbytes": 4, "byteOffset": 16}]}]}
    """
    norms = [each.shape for each in cache.tensors if each.name.endswith("norm.weight")]
    widths = [shape[0] for shape in norms if shape and len(shape) == 1]
    embedding = find_embedding(cache.tensors)
    if not widths or not embedding or context.reported(Cause.ARCHITECTURE, Cause.CONFIG):
        return
    # The norms of single heads are narrower.
    width = max(widths)
    # "output" is a head only at the top, as in InternLM.
    head_names = {f"{module}.weight" for module in (*modules_of("head"), "output")}
    for tensor in (embedding, *(each for each in cache.tensors if each.name in head_names)):
        shape = tensor.shape or ()
        is_plain = tensor.name.endswith(".weight") and len(shape) == 2
        if not is_plain or context.reported(tensor.shape_at, Cause.misshapen(tensor.name)):
            continue
        if shape[0] == width < shape[1]:
            yield Problem(
                tensor.shape_at,
                f"{quote(tensor.name)} has shape {dims(shape)}, but the norms are {width} wide",
                help=f"did you mean {dims(shape[::-1])}?",
            )


@layer_tensor_missing.also(on=TensorCache, stage=Stage.LAST)
def last_word_misspelled(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """Such as the only "wieght" among many a "weight"."""
    words = Counter(tensor.name.rpartition(".")[2] for tensor in cache.tensors)
    if not words or context.reported(Cause.NAMES, Cause.ARCHITECTURE):
        return
    usual, count = words.most_common(1)[0]
    if count < SMALLEST_FAMILY:
        return
    names = {tensor.name for tensor in cache.tensors}
    for tensor in cache.tensors:
        module, _, word = tensor.name.rpartition(".")
        if not module or words[word] > 1 or word == f"{usual}s" or not is_typo(word, usual):
            continue
        meant = f"{module}.{usual}"
        if meant not in names and not context.reported(tensor.at, Cause.absent(meant)):
            yield Problem(
                tensor.name_at,
                f"{quote(tensor.name)} ends in {quote(word)}, "
                f"but {count} other tensors end in {quote(usual)}",
                help=f"did you mean {quote(meant)}?",
                subject=meant,
            )
