"""What the axes of a decoder's well-known tensors count, and the size that most of them give."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.names import Layer, layer_of
from qlint.analysis.voting import majority
from qlint.api import Context, Tensor
from qlint.rules.dialects.mx_dump.model import MxDump

Layout = tuple[str, ...]

BATCH, TOKENS, KEYS, WIDTH = "batch size", "token count", "key count", "model width"
HEADS, KEY_HEADS, FOLDED = "head count", "count of key heads", "batch size times heads"
HEAD, ROTARY, INNER, VOCABULARY = "head size", "rotary size", "MLP width", "vocabulary size"
#: An axis that no other operation shares.
OWN = ""

_ROTATION = (BATCH, TOKENS, ROTARY)
_POSITIONS = (BATCH, TOKENS)
_ROTATED_KEYS = (BATCH, KEY_HEADS, TOKENS, HEAD)
_SCORES = (
    "self_attn.attn_weights.output",
    "self_attn.attn_weights_masked",
    "self_attn.attn_weights_softmaxed",
)
_IN_A_LAYER: dict[Layout, tuple[str, ...]] = {
    (BATCH, TOKENS, WIDTH): (
        *("input_layernorm.input", "input_layernorm.output"),
        *("self_attn.q_proj.input", "self_attn.k_proj.input", "self_attn.v_proj.input"),
        *("self_attn.o_proj.output", "self_attn.output"),
        *("add1.input", "add1.other", "add1.output", "add2.input", "add2.other", "add2.output"),
        *("post_attention_layernorm.input", "post_attention_layernorm.output"),
        *("mlp.gate_proj.input", "mlp.up_proj.input", "mlp.down_proj.output"),
    ),
    (BATCH, TOKENS, INNER): (
        *("mlp.gate_proj.output", "mlp.up_proj.output", "mlp.act.input", "mlp.act.output"),
        *("mlp.mult.input", "mlp.mult.other", "mlp.mult.output", "mlp.down_proj.input"),
    ),
    (BATCH, TOKENS, OWN): (
        *("self_attn.q_proj.output", "self_attn.k_proj.output", "self_attn.v_proj.output"),
        "self_attn.o_proj.input",
    ),
    _ROTATION: ("self_attn.rope.cos", "self_attn.rope.sin"),
    (BATCH, HEADS, TOKENS, HEAD): ("self_attn.rope.query_states",),
    _ROTATED_KEYS: ("self_attn.rope.key_states",),
    (FOLDED, TOKENS, HEAD): ("self_attn.attn_weights.input",),
    (FOLDED, HEAD, KEYS): ("self_attn.attn_weights.other",),
    (FOLDED, TOKENS, KEYS): ("self_attn.attn_weights.output", "self_attn.attn_output.input"),
    (BATCH, HEADS, TOKENS, KEYS): (
        "self_attn.attn_weights_masked",
        "self_attn.attn_weights_softmaxed",
    ),
    (FOLDED, KEYS, OWN): ("self_attn.attn_output.other",),
    (FOLDED, TOKENS, OWN): ("self_attn.attn_output.output",),
}
_AROUND_THE_LAYERS: dict[str, Layout] = {
    "input_ids": _POSITIONS,
    "position_ids": _POSITIONS,
    "embed_tokens.weight": (VOCABULARY, OWN),
    "embed_tokens.output": (BATCH, TOKENS, OWN),
    "lm_head.weight": (VOCABULARY, OWN),
    # The head may be run on the last token alone.
    "lm_head.output": (BATCH, OWN, VOCABULARY),
}
_LAYOUTS = _AROUND_THE_LAYERS | {
    part: layout for layout, parts in _IN_A_LAYER.items() for part in parts
}
KNOWN_WORDS = {word for part in _LAYOUTS for word in part.split(".")}
#: Writers fold or drop axes in many ways, but treat the two of a pair alike.
_PAIRS = (
    ("self_attn.rope.cos", "self_attn.rope.sin"),
    ("self_attn.rope.query_states", "self_attn.rope.key_states"),
    ("self_attn.attn_weights_masked", "self_attn.attn_weights_softmaxed"),
    ("self_attn.o_proj.output", "self_attn.output"),
    *((f"add{n}.{role}", f"add{n}.output") for n in (1, 2) for role in ("input", "other")),
    *((f"mlp.mult.{role}", "mlp.mult.output") for role in ("input", "other")),
    *(
        (f"self_attn.{product}.{role}", f"self_attn.{product}.output")
        for product in ("attn_weights", "attn_output")
        for role in ("input", "other")
    ),
    ("input_ids", "position_ids"),
    ("embed_tokens.output", "input_ids"),
)


class Claim(NamedTuple):
    """What the rest of a layer says about one axis of a tensor, or about its rank."""

    tensor: Tensor
    #: None for the rank.
    axis: int | None
    meaning: str
    expected: int
    witness: Tensor
    #: False if as many tensors say otherwise.
    is_clear: bool = True

    @property
    def actual(self) -> int:
        shape = self.tensor.shape or ()
        return len(shape) if self.axis is None else shape[self.axis]


def read_claims(dump: MxDump, context: Context) -> dict[str, list[Claim]]:
    """By the name of the tensor."""
    claims = defaultdict(list)
    for parts in _layers(dump):
        for claim in (*_ranks(parts), *_sizes(parts, dump.size_counts), *_key_heads(parts)):
            claims[claim.tensor.name].append(claim)
    return dict(claims)


def _layers(dump: MxDump) -> list[dict[str, Tensor]]:
    """The known parts of each layer. Those around the layers go with the first one."""
    layers: dict[Layer, dict[str, Tensor]] = defaultdict(dict)
    around: dict[str, list[Tensor]] = defaultdict(list)
    for tensor in dump.tensors:
        ending = ".".join(tensor.name.split(".")[-2:])
        if ending in _AROUND_THE_LAYERS:
            around[ending].append(tensor)
        elif layer := layer_of(tensor.name):
            part = tensor.name.removeprefix(f"{layer.stack}{layer.number}.")
            if part in _LAYOUTS:
                layers[layer][part] = tensor
    # With several models in a dump, nothing says whose tokens these are.
    if len({layer.stack for layer in layers}) > 1 or any(len(each) > 1 for each in around.values()):
        return list(layers.values())
    first, *others = [layers[layer] for layer in sorted(layers)] or [{}]
    return [first | {part: tensors[0] for part, tensors in around.items()}, *others]


def _shape(parts: dict[str, Tensor], part: str) -> tuple[int, ...]:
    """Empty unless the part is there, and has the axes of its layout."""
    shape = (parts[part].shape or ()) if part in parts else ()
    return shape if len(shape) == len(_LAYOUTS[part]) else ()


def _ranks(parts: dict[str, Tensor]) -> Iterator[Claim]:
    for pair in _PAIRS:
        for part, partner in (pair, pair[::-1]):
            # Positions may lack the batch, or have an axis for each dimension of an image.
            if part in parts and part != "position_ids" and _shape(parts, partner):
                yield Claim(parts[part], None, "rank", len(_LAYOUTS[part]), parts[partner])


def _sizes(parts: dict[str, Tensor], elsewhere: Counter[int]) -> Iterator[Claim]:
    axes: dict[str, list[tuple[Tensor, int, int]]] = defaultdict(list)
    for part, tensor in parts.items():
        for axis, size in enumerate(_shape(parts, part)):
            if meaning := _meaning(part, axis, parts):
                axes[meaning].append((tensor, axis, size))
    for meaning, members in axes.items():
        sizes = [size for _, _, size in members]
        expected = majority(sizes, elsewhere)
        witness = members[sizes.index(expected)][0]
        is_clear = sizes.count(expected) > max(1, len(sizes) / 2)
        for tensor, axis, _ in members:
            yield Claim(tensor, axis, meaning, expected, witness, is_clear)


def _meaning(part: str, axis: int, parts: dict[str, Tensor]) -> str:
    layout, size = _LAYOUTS[part], _shape(parts, part)[axis]
    meaning = layout[axis]
    is_shared_by_batch = layout == _ROTATION or part == "position_ids"
    if size == 1 and (meaning == FOLDED or (meaning == BATCH and is_shared_by_batch)):
        return OWN  # it is broadcast
    if meaning == HEAD and "self_attn.k_proj.output" not in parts:
        return OWN  # latent attention rotates only a part of each head
    if layout == _ROTATED_KEYS and meaning == TOKENS:
        key_counts = [_shape(parts, scores)[-1:] for scores in _SCORES]
        return OWN if (size,) in key_counts else TOKENS  # they may include the cache
    return meaning


def _key_heads(parts: dict[str, Tensor]) -> Iterator[Claim]:
    """The keys are their projection split into heads, unless repeated for each query head."""
    keys = _shape(parts, "self_attn.rope.key_states")
    queries = _shape(parts, "self_attn.rope.query_states")
    projected = _shape(parts, "self_attn.k_proj.output")
    source = parts.get("self_attn.k_proj.output")
    if not (keys and queries and projected and source) or keys[1] == queries[1]:
        return
    if keys[3] == queries[3] > 0 and projected[2] % keys[3] == 0:
        yield Claim(
            parts["self_attn.rope.key_states"], 1, KEY_HEADS, projected[2] // keys[3], source
        )
