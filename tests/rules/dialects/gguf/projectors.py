"""Tiny projectors for the tiny Llama, written out by hand so that they owe the table nothing."""

from tests.rules.dialects.gguf.builder import Weight, gguf_file

_WIDTH = 16
_POSITIONS = {"v.position_embd.weight": (16, _WIDTH)}
_CLASS = {"v.class_embd": (_WIDTH,), "v.position_embd.weight": (17, _WIDTH)}
_SECOND_FRAME = {"v.patch_embd.weight.1": (_WIDTH, 3, 8, 8)}
_SCALE = {"clip.vision.projector.scale_factor": 2}
_OWN_KEYS = {
    "mlp": {"clip.has_llava_projector": True},
    "gemma3": _SCALE,
    "idefics3": _SCALE | {"clip.vision.preproc_image_size": 32},
    "pixtral": {},
    "internvl": _SCALE,
    "qwen2vl_merger": {},
    "qwen2.5vl_merger": {"clip.vision.n_wa_pattern": 2},
    "qwen3vl_merger": {},
}
TYPES = list(_OWN_KEYS)


def linear(name, outputs, inputs):
    return {f"{name}.weight": (outputs, inputs), f"{name}.bias": (outputs,)}


def _own_shapes(kind, output):
    merged = 4 * _WIDTH
    merger = _SECOND_FRAME | linear("mm.0", merged, merged) | linear("mm.2", output, merged)
    return {
        "mlp": _CLASS | linear("mm.0", 32, _WIDTH) | linear("mm.2", output, 32),
        "gemma3": _POSITIONS
        | {"mm.input_projection.weight": (_WIDTH, output), "mm.soft_emb_norm.weight": (_WIDTH,)},
        "idefics3": _POSITIONS | {"mm.model.fc.weight": (output, merged)},
        "pixtral": {"v.token_embd.img_break": (output,)}
        | linear("mm.1", 32, _WIDTH)
        | linear("mm.2", output, 32),
        "internvl": _CLASS
        | {"mm.model.mlp.0.weight": (merged,), "mm.model.mlp.0.bias": (merged,)}
        | linear("mm.model.mlp.1", 32, merged)
        | linear("mm.model.mlp.3", output, 32),
        "qwen2vl_merger": merger,
        "qwen2.5vl_merger": merger,
        "qwen3vl_merger": merger | _POSITIONS | {"v.patch_embd.bias": (_WIDTH,)},
    }[kind]


def projector_keys(kind="mlp"):
    return {
        "general.architecture": "clip",
        "general.type": "mmproj",
        "clip.has_vision_encoder": True,
        "clip.projector_type": kind,
        "clip.vision.image_size": 32,
        "clip.vision.patch_size": 8,
        "clip.vision.embedding_length": _WIDTH,
        "clip.vision.feed_forward_length": 24,
        "clip.vision.projection_dim": 32,
        "clip.vision.block_count": 2,
        "clip.vision.attention.head_count": 2,
        "clip.vision.attention.layer_norm_epsilon": 1e-5,
        "clip.vision.image_mean": [0.5] * 3,
        "clip.vision.image_std": [0.5] * 3,
        **_OWN_KEYS[kind],
    }


def projector_tensors(kind="mlp", output=32):
    shapes = {"v.patch_embd.weight": (_WIDTH, 3, 8, 8), **_own_shapes(kind, output)}
    attention = {"qkv": 3} if kind == "qwen3vl_merger" else dict.fromkeys("qkv", 1)
    for block in ("v.blk.0", "v.blk.1"):
        for name, count in (attention | {"out": 1}).items():
            shapes |= linear(f"{block}.attn_{name}", count * _WIDTH, _WIDTH)
        shapes |= linear(f"{block}.ffn_up", 24, _WIDTH) | linear(f"{block}.ffn_down", _WIDTH, 24)
        shapes |= {f"{block}.ln1.weight": (_WIDTH,), f"{block}.ln2.weight": (_WIDTH,)}
    return {name: Weight(shape) for name, shape in shapes.items()}


def projector(keys=None, tensors=None, kind="mlp", output=32):
    """With some keys and tensors replaced, added, or set to `DELETE`."""
    own_tensors = projector_tensors(kind, output) | (tensors or {})
    return gguf_file(projector_keys(kind) | (keys or {}), own_tensors)
