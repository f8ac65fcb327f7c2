"""Rules about the key and value caches of an LLM's parts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from qlint.analysis.shapes import Shape, differing_axes, place_of_difference
from qlint.analysis.voting import majority
from qlint.api import Context, Problem, dims, listing, quote
from qlint.rules.checks.graphs.rules import kv_pair_missing, kv_shape_mismatch
from qlint.rules.dialects.ai_hub.llm import Cache, Decoder, read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub


@kv_pair_missing.also(on=AiHub)
def cache_half_absent(model: AiHub, context: Context) -> Iterator[Problem]:
    decoders = context.derive(read_decoders, model)
    reading = {each.variant for each in decoders for cache in each.caches if cache.side == "in"}
    written: set[tuple[str, str, str]] = set()
    for decoder in sorted(decoders, key=lambda each: each.part.number):
        layers: dict[tuple[str, str, str], list[Cache]] = defaultdict(list)
        for cache in decoder.caches:
            layers[decoder.variant, cache.group, cache.layer].append(cache)
        needed = ("in", "out") if decoder.variant in reading else ("out",)
        for key, caches in layers.items():
            # A layer that shares the cache of an earlier part only reads it.
            sides = ("in",) if key in written else needed
            present = {(cache.role, cache.side) for cache in caches}
            absent = [(r, s) for r in ("key", "value") for s in sides if (r, s) not in present]
            if absent and decoder.graph.complete:
                yield _missing(caches, absent)._replace(group=(decoder.graph.at, *absent))
        written.update(layers)


def _missing(caches: list[Cache], absent: list[tuple[str, str]]) -> Problem:
    nearest = max(caches, key=lambda cache: cache.role == absent[0][0])
    tensor = nearest.port.tensor
    head = tensor.name[: -len(f"{nearest.role}{nearest.layer}_{nearest.side}")]
    names = [quote(f"{head}{role}{nearest.layer}_{side}") for role, side in absent]
    message = f"{quote(tensor.name)} has no {listing(names)} in {quote(nearest.port.graph)}"
    return Problem(tensor.name_at, message, on_key=True)


@kv_shape_mismatch.also(on=AiHub)
def cache_shapes_differ(model: AiHub, context: Context) -> Iterator[Problem]:
    decoders = context.derive(read_decoders, model)
    geometry = _geometry([cache for decoder in decoders for cache in decoder.caches])
    for decoder in decoders:
        lengths = {
            key: _length(decoder, *key) for key in {(c.group, c.side) for c in decoder.caches}
        }
        for cache in decoder.caches:
            tensor, shape = cache.port.tensor, cache.port.shape
            known = geometry.get((cache.group, cache.layer))
            length = lengths[cache.group, cache.side]
            if context.reported(tensor.shape_at):
                continue
            if known is None or length is None:
                message = f"{quote(tensor.name)} has shape {dims(shape)}, but a cache has 4 axes"
                yield Problem(tensor.shape_at, message)
                continue
            heads, batch, head_size = known
            last_two = (head_size, length) if cache.role == "key" else (length, head_size)
            if shape != (expected := (heads, batch, *last_two)):
                advice = _explain(cache, expected)
                yield Problem(
                    place_of_difference(tensor, expected),
                    f"{quote(tensor.name)} has shape {dims(shape)}, but needs {dims(expected)}",
                    help=advice,
                    group=(decoder.graph.at, advice),
                )


def _geometry(caches: list[Cache]) -> dict[tuple[str, str], Shape]:
    """Heads, batch and head size of each layer, by a vote over all its tensors in all graphs."""
    votes: dict[tuple[str, str], list[Shape]] = defaultdict(list)
    # Values first, so that they win a tie against keys that were not transposed.
    for cache in sorted(caches, key=lambda cache: cache.role == "key"):
        if len(shape := cache.port.shape) == 4:
            votes[cache.group, cache.layer].append((*shape[:2], shape[cache.head_axis]))
    overall = Counter(vote for layer in votes.values() for vote in layer)
    return {key: majority(layer, overall) for key, layer in votes.items()}


def _length(decoder: Decoder, group: str, side: str) -> int | None:
    seen = [
        cache.port.shape[cache.length_axis]
        for cache in sorted(decoder.caches, key=lambda cache: cache.role == "key")
        if (cache.group, cache.side, len(cache.port.shape)) == (group, side, 4)
    ]
    width = _mask_width(decoder, group)
    if side == "out":
        return decoder.tokens or (majority(seen) if seen else None)
    if width and decoder.tokens and not decoder.part.merged:
        allowed = (width - decoder.tokens, width)
        return majority([*allowed, *(length for length in seen if length in allowed)])
    return majority(seen) if seen else None


def _mask_width(decoder: Decoder, group: str) -> int | None:
    if group == "past":
        return decoder.context
    mask = decoder.graph.inputs.get("swa_attention_mask")
    return mask.shape[-1] if mask and mask.shape else None


def _explain(cache: Cache, expected: Shape) -> str:
    shape = cache.port.shape
    if shape == (*expected[:2], expected[3], expected[2]):
        return "keys are transposed, and values are not"
    if len(shape) != 4 or differing_axes(shape, expected) != [cache.length_axis]:
        return f"the other tensors of layer {cache.layer[1:]} agree on the heads and the head size"
    if cache.side == "out":
        return "an output holds the new tokens only"
    return "the past length is the width of the mask, less the new tokens unless updated in place"
