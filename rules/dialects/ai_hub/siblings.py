"""What the graphs of an LLM prove about each other."""

from collections.abc import Iterator

from qlint.analysis.names import split_name
from qlint.api import Context, Problem
from qlint.rules.checks.siblings.absences import layer_tensor_missing
from qlint.rules.dialects.ai_hub.llm import read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub

_FEWEST_LAYERS = 3


@layer_tensor_missing.also(on=AiHub)
def cache_layer_lost(model: AiHub, context: Context) -> Iterator[Problem]:
    """The layers are spread over the parts. Several gaps are those of a hybrid stack."""
    caches = {
        int(number): cache.port.tensor
        for decoder in context.derive(read_decoders, model)
        for cache in decoder.caches
        for number in split_name(cache.layer)[1:2]
    }
    if len(caches) < _FEWEST_LAYERS or max(caches) != len(caches):
        return
    layer = next(number for number in range(len(caches)) if number not in caches)
    # A layer of another kind has a state under another name.
    has_state = any(f"_{layer}_" in name for graph, _ in model.parts for name in graph.inputs)
    if not has_state and not context.reported(*(graph.at for graph, _ in model.parts)):
        yield Problem(
            caches[layer + 1].name_at,
            f"no graph has a cache for layer {layer}, but the {len(caches)} other layers have one",
            help="this is a cache of the next layer",
            on_key=not caches[layer + 1].fields.name,
            subject=f"cache of layer {layer}",
        )
