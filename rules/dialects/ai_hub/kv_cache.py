"""Rules about the key and value caches of an LLM's parts."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from qlint.analysis.names import is_slip
from qlint.analysis.shapes import Shape, differing_axes, place_of_difference
from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Path, Problem, dims, listing, quote, to_pointer
from qlint.rules.checks.graphs.rules import kv_pair_missing, kv_shape_mismatch
from qlint.rules.dialects.ai_hub.llm import Cache, Decoder, read_decoders
from qlint.rules.dialects.ai_hub.model import AiHub, Graph, Port

#: Among more strangers than this, a similar name is chance.
_MOST_STRANGERS = 16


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
        strangers = _strangers(decoder.graph, list(layers.values()))
        problems: dict[Path, Problem] = {}
        # The fullest first: a slip in the number makes a layer of its own, which lacks the rest.
        for key, caches in sorted(layers.items(), key=lambda layer: -len(layer[1])):
            # A layer that shares the cache of an earlier part only reads it.
            sides = ("in",) if key in written else needed
            present = {(cache.role, cache.side) for cache in caches}
            absent = [(r, s) for r in ("key", "value") for s in sides if (r, s) not in present]
            if absent and decoder.graph.complete:
                problem = _missing(caches, absent, strangers)
                problems.setdefault(problem.at, problem._replace(group=(decoder.graph.at, *absent)))
        yield from problems.values()
        written.update(layers)


def _strangers(graph: Graph, layers: list[list[Cache]]) -> list[Port]:
    """The inputs and outputs that share a layer with no other."""
    paired = {cache.port.tensor.at for caches in layers if len(caches) > 1 for cache in caches}
    strangers = [port for port in graph.ports if port.tensor.at not in paired]
    return strangers if len(strangers) <= _MOST_STRANGERS else []


def _missing(caches: list[Cache], absent: list[tuple[str, str]], strangers: list[Port]) -> Problem:
    nearest = max(caches, key=lambda cache: cache.role == absent[0][0])
    tensor = nearest.port.tensor
    head = tensor.name[: -len(f"{nearest.role}{nearest.layer}_{nearest.side}")]
    names = [f"{head}{role}{nearest.layer}_{side}" for role, side in absent]
    lost = listing([quote(name) for name in names])
    message = f"{quote(tensor.name)} has no {lost} in {quote(nearest.port.graph)}"
    problem = Problem(tensor.name_at, message, on_key=True)
    typo = next((each.tensor for each in strangers if _is_like(each.tensor.name, names[0])), None)
    if typo is None or len(names) > 1:
        return problem
    return problem._replace(
        at=typo.name_at,
        help=f"rename {quote(typo.name)} to {quote(names[0])}",
        subject=tensor.name if tensor.fields.name else to_pointer(tensor.at),
        # Under its wrong name it may be taken for a cache of another layer.
        covers=(Cause.absent(names[0]), typo.shape_at, typo.at + typo.fields.scale),
    )


def _is_like(written: str, meant: str) -> bool:
    """Swapped digits count too, since they leave the cache alone in its layer."""
    return is_slip(written, meant) or (written != meant and sorted(written) == sorted(meant))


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
