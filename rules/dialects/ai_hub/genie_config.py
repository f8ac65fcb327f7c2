"""An LLM export against `genie_config.json`."""

from collections.abc import Iterator
from typing import Any

from qlint.api import Cause, Context, Problem, Setting, Shown, plural, quote, value_at
from qlint.rules.checks.settings.rules import (
    Difference,
    config_mismatch,
    disagreement,
    size_difference,
)
from qlint.rules.dialects.ai_hub import GENIE_CONFIG
from qlint.rules.dialects.ai_hub.bundle import CTX_BINS, ENGINE
from qlint.rules.dialects.ai_hub.llm import CONTEXT_LENGTHS, Decoder, read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub, Port

CONTEXT = ("dialog", "context")
BACKEND = (*ENGINE, "backend", "QnnHtp")
POSITIONS = (*ENGINE, "model", "positional-encoding")


@config_mismatch.also(on=AiHub)
def genie_config_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    decoders = context.derive(read_decoders, model)
    config, settings = model.genie_config, context.model_settings(model)
    if config is None or not decoders:
        return
    if settings is None or not isinstance(value_at(config, ("dialog",)), dict):
        context.skip("config", f"{GENIE_CONFIG} has no dialog", "config checks")
        return
    context.verified(f"{plural(len(decoders), 'graph')} against {GENIE_CONFIG}")
    heads = [(cache.port, cache.head_axis) for each in decoders for cache in each.caches]
    logits = [(port, -1) for port in model.uses.get("logits", ())]
    ropes = [(port, -1) for port in model.uses.get("position_ids_cos", ())]
    differences = [
        _context_difference(config, settings.context_length, decoders, context),
        size_difference("vocabulary", settings.vocabulary, _shown(logits)),
        size_difference("head_size", settings.head_size, _shown(heads)),
        size_difference("rope_size", settings.rope_size, _shown(ropes)),
        _parts_difference(config, decoders),
    ]
    blamed = tuple(Cause.setting(str(each.config_at[-1])) for each in differences if each)
    for problem in disagreement(GENIE_CONFIG, differences):
        yield problem._replace(covers=blamed)


def _shown(axes: list[tuple[Port, int]]) -> list[Shown]:
    return [
        Shown(port.shape[axis], quote(port.tensor.name), port.tensor.dimension_at(axis))
        for port, axis in axes
        if len(port.shape) > max(axis, 0)
    ]


def _context_difference(
    config: Any, declared: Setting | None, decoders: list[Decoder], context: Context
) -> Difference | None:
    longest = max(decoders, key=lambda each: each.context or 0)
    length, at = longest.context or 0, longest.graph.at
    if longest.part.merged:
        # A merged binary shows only one of the context lengths that it holds.
        listed = context.get(CONTEXT_LENGTHS)
        length, at = max(length, *listed) if listed else 0, CONTEXT_LENGTHS
    if value_at(config, (*ENGINE, "longcontext")) is not None:
        return None
    if not declared or not length or declared.value <= length:
        return None
    says, has = f"context size {declared.value}", f"contexts of at most {length}"
    return Difference(says, has, at, declared.at)


def _parts_difference(config: Any, decoders: list[Decoder]) -> Difference | None:
    binaries = value_at(config, CTX_BINS)
    # The schema reports an entry that is no name, and that may be the one too many.
    if not isinstance(binaries, list) or not all(isinstance(each, str) for each in binaries):
        return None
    if any(each.part.of == len(binaries) for each in decoders):
        return None
    first = decoders[0]
    says, has = plural(len(binaries), "context binary"), plural(first.part.of, "part")
    return Difference(says, has, first.graph.at, CTX_BINS)
