"""Reading the parts of an LLM: their caches, and the sizes that their tensors agree on."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.voting import majority
from qlint.api import Context
from qlint.rules.dialects.ai_hub.model import AiHub, Graph, Part, Port

CONTEXT_LENGTHS = ("genie", "context_lengths")
_CACHE_NAME = re.compile(r"(past|swa)_((?:nativekvcache__)?)(key|value)(_\d+(?:_h\d+)?)_(in|out)")
_TOKEN_AXES = {
    "input_ids": -1,
    "inputs_embeds": -2,
    **{
        prefix + name: -2
        for prefix in ("", "swa_")
        for name in ("attention_mask", "position_ids_cos", "position_ids_sin")
    },
}


class Cache(NamedTuple):
    """One key or value tensor. Values are [heads, 1, length, head size], and keys transposed."""

    port: Port
    group: str
    layer: str
    role: str
    side: str

    @property
    def length_axis(self) -> int:
        return 3 if self.role == "key" else 2

    @property
    def head_axis(self) -> int:
        return 2 if self.role == "key" else 3


class Decoder(NamedTuple):
    """A part, with the tokens per step and the context that most of its evidence supports."""

    graph: Graph
    part: Part
    caches: list[Cache]
    token_axes: list[tuple[Port, int]]
    tokens: int | None
    context: int | None

    @property
    def variant(self) -> str:
        if self.part.tokens is None:
            return self.part.series.rstrip("_") or "the model"
        return f"ar{self.tokens}_cl{self.context}"


def read_decoders(model: AiHub, context: Context) -> list[Decoder]:
    produced = {name for graph, _ in model.parts for name in graph.outputs}
    passed_on = produced & {name for graph, _ in model.parts for name in graph.inputs}
    decoders = [_decoder(graph, part, passed_on) for graph, part in model.parts]
    parts: dict[tuple[int | None, int | None], set[int]] = defaultdict(set)
    for each in decoders:
        parts[each.tokens, each.context].add(each.part.number)
    return [each._replace(context=_context_length(each, parts)) for each in decoders]


def _context_length(
    decoder: Decoder, parts: dict[tuple[int | None, int | None], set[int]]
) -> int | None:
    """An embedding part has no mask, so only its name gives its context length.

    If no other part shares that length, it is taken from the variant that lacks an embedding.
    """
    if decoder.part.context is None or "attention_mask" in decoder.graph.inputs:
        return decoder.context
    needs_other_parts = decoder.part.of > 1
    has_other_parts = len(parts[decoder.tokens, decoder.context]) > 1
    if has_other_parts or not needs_other_parts:
        return decoder.context
    lacking = [
        context
        for (tokens, context), numbers in parts.items()
        if tokens == decoder.tokens and decoder.part.number not in numbers
    ]
    return lacking[0] if len(lacking) == 1 else decoder.context


def _decoder(graph: Graph, part: Part, passed_on: set[str]) -> Decoder:
    caches = [
        Cache(port, match[1], match[4], match[3], match[5])
        for port in graph.ports
        if (match := _CACHE_NAME.fullmatch(port.tensor.name))
    ]
    token_axes = list(_token_axes(graph, passed_on))
    new, past = (_usual_length(caches, side) for side in ("out", "in"))
    tokens = _vote([part.tokens, *(port.shape[axis] for port, axis in token_axes), new])
    mask = graph.inputs.get("attention_mask")
    widths = [part.context, mask.shape[-1] if mask and mask.shape else None]
    # The past length votes for a width that it fits, whether the cache grows or is scattered.
    fitting = [width for width in widths if past and width in (past, past + (tokens or 0))]
    return Decoder(graph, part, caches, token_axes, tokens, _vote(widths + fitting))


def _token_axes(graph: Graph, passed_on: set[str]) -> Iterator[tuple[Port, int]]:
    for port in graph.ports:
        is_hidden_state = port.tensor.name in passed_on and len(port.shape) == 3
        axis = -2 if is_hidden_state else _TOKEN_AXES.get(port.tensor.name)
        if axis and len(port.shape) >= -axis:
            yield port, axis


def _usual_length(caches: list[Cache], side: str) -> int | None:
    return _vote(
        [
            cache.port.shape[cache.length_axis]
            for cache in caches
            if (cache.group, cache.side, len(cache.port.shape)) == ("past", side, 4)
        ]
    )


def _vote(values: list[int | None]) -> int | None:
    known = [value for value in values if value is not None and value > 0]
    return majority(known) if known else None
