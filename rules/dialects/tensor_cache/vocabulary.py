"""The `vocab_size` that MLC's engine samples by, against the rows of the embedding."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Related, quote
from qlint.rules.checks.settings.configs import setting
from qlint.rules.checks.settings.rules import vocab_size_mismatch
from qlint.rules.checks.tensors.text_models import find_embedding
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.chat_config import size_differences
from qlint.rules.dialects.tensor_cache.model import TensorCache
from qlint.rules.dialects.tensor_cache.settings import MODEL_CONFIG, model_settings


@vocab_size_mismatch.also(on=TensorCache)
def vocabulary_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """A table sees only the `vocab_size` in `model_config`, and the engine reads the outer one."""
    embedding = find_embedding(cache.tensors)
    if embedding is None or embedding.shape is None or len(embedding.shape) != 2:
        return
    declared = setting(cache.config, ("vocab_size",), (*MODEL_CONFIG, "vocab_size"))
    rows = embedding.shape[0]
    if declared is None or declared.value == rows:
        return
    is_another_models = any(context.derive(size_differences, cache))
    causes = Cause.setting("vocab_size"), Cause.ARCHITECTURE, embedding.shape_at
    if is_another_models or context.reported(*causes):
        return
    # The engine checks the logits, and an unknown model may pad its embedding beyond those.
    inner = model_settings(cache.config).get("vocab_size")
    is_certain = declared.value > rows or inner == rows
    yield Problem(
        declared.at,
        f"vocab_size is {declared.value}, but {quote(embedding.name)} has {rows} rows",
        help=f"if the tensors are the right ones, set vocab_size to {rows}",
        related=(Related(embedding.dimension_at(0), "the embedding"),),
        severity=None if is_certain else "warning",
        file=CONFIG_NAME,
        subject="vocab_size",
        covers=(Cause.setting("vocab_size"),),
    )
