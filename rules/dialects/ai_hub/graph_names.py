"""The tensors of a part against its name, its rope tables and the listed context lengths."""

import re
from collections import Counter
from collections.abc import Iterator

from qlint.analysis.shapes import place_of_difference
from qlint.api import Context, Path, Problem, Related, Stage, dims, listing, quote, rule
from qlint.api.wording import closest
from qlint.rules.dialects.ai_hub.llm import CONTEXT_LENGTHS, Decoder, read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub, Graph, Port

_ROPE_TABLE = re.compile(r"((?:swa_)?position_ids_)(cos|sin)")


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
            yield Problem(graph.name_at, message, help="rename the graph", on_key=True)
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


@rule("rope-pair-missing", "warning", topic="graphs", on=AiHub, stage=Stage.RELATIONS)
def rope_pair_missing(model: AiHub, context: Context) -> Iterator[Problem]:
    """A part of an LLM reads the cosines of the positions without their sines, or the reverse.

    A rotation needs both, and the runtime finds them by name. If another input is plainly the lost
    one misspelled, the finding points at that.

    Example metadata.yaml:
        model_files:
          ar1_cl16_1_of_1:
            inputs:
              position_ids_cos: {shape: [1, 1, 1, 4], dtype: float16}
      +       position_ids_sin: {shape: [1, 1, 1, 4], dtype: float16}
            outputs: {}
    """
    for graph, _ in model.parts:
        for name, port in graph.inputs.items():
            if graph.complete and (match := _ROPE_TABLE.fullmatch(name)):
                other = match[1] + ("sin" if match[2] == "cos" else "cos")
                if other not in graph.inputs:
                    yield _lone_table(graph, port, other)


def _lone_table(graph: Graph, port: Port, absent: str) -> Problem:
    strangers = [name for name in graph.inputs if not _ROPE_TABLE.fullmatch(name)]
    typo = closest(absent, strangers, cutoff=0.9)
    return Problem(
        (graph.inputs[typo] if typo else port).tensor.name_at,
        f"{quote(port.tensor.name)} has no {quote(absent)} in {quote(graph.name)}",
        help=f"rename {quote(typo)} to {quote(absent)}" if typo else None,
        on_key=True,
        group=absent,
    )


@rule("context-lengths-mismatch", "warning", topic="settings", on=AiHub, stage=Stage.HINTS)
def context_lengths_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """`genie.context_lengths` does not list the context lengths of the graphs.

    An app takes the longest prompt from this list. A merged binary shows only one of the lengths
    that it holds, so for those the list may be longer.

    Example metadata.yaml:
      - genie: {chat_template: {}, context_lengths: [32]}
      + genie: {chat_template: {}, context_lengths: [16]}
        model_files:
          part1_of_1.bin:
            inputs: {attention_mask: {shape: [1, 1, 1, 16], dtype: float16}}
            outputs: {}
    """
    listed = context.get(CONTEXT_LENGTHS)
    decoders = [each for each in context.derive(read_decoders, model) if each.context]
    if not listed or not decoders or context.reported(*(each.graph.at for each in decoders)):
        return
    lengths = {each.context for each in decoders if each.context}
    is_merged = any(each.part.merged for each in decoders)
    unlisted, spare = lengths.difference(listed), set(listed) - lengths
    if not unlisted and (is_merged or not spare):
        return
    at: Path = CONTEXT_LENGTHS
    if is_merged and unlisted != lengths and not spare:
        # The other parts bear the list out.
        odd = next(each.graph for each in decoders if each.context in unlisted)
        at = odd.inputs["attention_mask"].tensor.dimension_at(-1)
    elif len(spare) == 1:
        at = (*at, listed.index(*spare))
    says, have = (listing([str(n) for n in sorted(each)], 8) for each in (set(listed), lengths))
    message = f"context_lengths lists {says}, but the graphs have {have}"
    yield Problem(at, message, subject="context_lengths")
