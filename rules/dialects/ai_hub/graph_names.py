"""A part's name against its tensors."""

from collections import Counter
from collections.abc import Iterator

from qlint.analysis.shapes import place_of_difference
from qlint.api import Context, Problem, Related, Stage, dims, quote, rule
from qlint.rules.dialects.ai_hub.llm import Decoder, read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub, Port


@rule("graph-name-mismatch", "error", topic="graphs", on=AiHub, stage=Stage.RELATIONS)
def graph_name_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """`ar` or `cl` in a graph's name disagrees with its tensors, or cos and sin differ in shape.

    The runtime picks a graph by these numbers, and sizes its buffers from them. `ar` is the token
    axis of the ids, mask, rope tables and hidden state, and `cl` is the width of the mask.

    Example metadata.yaml:
        model_files:
          ar4_cl16_1_of_1:
            inputs:
              input_ids: {shape: [1, 4], dtype: int32}
      -       attention_mask: {shape: [1, 1, 4, 32], dtype: float16}
      +       attention_mask: {shape: [1, 1, 4, 16], dtype: float16}
            outputs: {}
    """
    rope_widths = Counter(
        (name.startswith("swa_"), port.shape[:-2], port.shape[-1:])
        for graph, _ in model.parts
        for name, port in graph.inputs.items()
        if "position_ids_" in name
    )
    for decoder in context.derive(read_decoders, model):
        graph, part = decoder.graph, decoder.part
        is_misnamed = (part.tokens, part.context) != (decoder.tokens, decoder.context)
        if part.tokens is not None and is_misnamed:
            message = f"{quote(graph.name)} has the tensors of an {decoder.variant} graph"
            yield Problem(graph.at, message, help="rename the graph", on_key=True)
        blamed = set()
        for port, axis, expected, what in _sized_axes(decoder):
            if port.shape[axis] != expected and not context.reported(port.tensor.shape_at):
                blamed.add(port.tensor.name)
                yield Problem(
                    port.tensor.dimension_at(axis),
                    f"{quote(port.tensor.name)} has {port.shape[axis]} in {dims(port.shape)}, "
                    f"but the {what} of {quote(graph.name)} is {expected}",
                )
        for prefix in ("", "swa_"):
            cos, sin = (graph.inputs.get(f"{prefix}position_ids_{f}") for f in ("cos", "sin"))
            if cos and sin and cos.shape != sin.shape:
                usual, odd = sorted(
                    (cos, sin),
                    key=lambda port: -rope_widths[bool(prefix), port.shape[:-2], port.shape[-1:]],
                )
                tensors = cos.tensor, sin.tensor
                if not any(t.name in blamed or context.reported(t.shape_at) for t in tensors):
                    yield _rope_problem(odd, usual)


def _sized_axes(decoder: Decoder) -> Iterator[tuple[Port, int, int, str]]:
    graph = decoder.graph
    if decoder.tokens:
        for port, axis in decoder.token_axes:
            yield port, axis, decoder.tokens, "token count"
        logits = graph.outputs.get("logits")
        # A single row is fine: some exports keep the last token only.
        if logits and len(logits.shape) == 3 and logits.shape[1] != 1 and not decoder.part.merged:
            yield logits, 1, decoder.tokens, "token count"
    mask = graph.inputs.get("attention_mask")
    if decoder.context and mask and mask.shape:
        yield mask, -1, decoder.context, "context length"


def _rope_problem(odd: Port, usual: Port) -> Problem:
    return Problem(
        place_of_difference(odd.tensor, usual.shape),
        f"{quote(odd.tensor.name)} has shape {dims(odd.shape)}, "
        f"but {quote(usual.tensor.name)} has {dims(usual.shape)}",
        related=(Related(place_of_difference(usual.tensor, odd.shape), "the other rope table"),),
    )
