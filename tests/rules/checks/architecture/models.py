"""Small checkpoints, written out by hand so that they owe nothing to the tables."""

from tests.builders import header_of, safetensors_file
from tests.support import write

INDEX = "model.safetensors.index.json"


def llama_config(**changes):
    return {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": 50,
        "hidden_size": 32,
        "intermediate_size": 56,
        "num_hidden_layers": 3,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "head_dim": 12,
        **changes,
    }


def _layer():
    return {
        "input_layernorm.weight": (32,),
        "self_attn.q_proj.weight": (48, 32),
        "self_attn.k_proj.weight": (24, 32),
        "self_attn.v_proj.weight": (24, 32),
        "self_attn.o_proj.weight": (32, 48),
        "post_attention_layernorm.weight": (32,),
    }


def _mlp(prefix, size):
    shapes = {"gate_proj": (size, 32), "up_proj": (size, 32), "down_proj": (32, size)}
    return {f"{prefix}.{name}.weight": shape for name, shape in shapes.items()}


def _decoder(layers):
    shapes = {"model.embed_tokens.weight": (50, 32)}
    for number, layer in enumerate(layers):
        shapes |= {f"model.layers.{number}.{name}": shape for name, shape in layer.items()}
    return shapes | {"model.norm.weight": (32,), "lm_head.weight": (50, 32)}


def llama_shapes(layers=3):
    return _decoder([_layer() | _mlp("mlp", 56)] * layers)


def moe_config(**changes):
    own = {"n_routed_experts": 5, "n_shared_experts": 2, "moe_intermediate_size": 8}
    own |= {"model_type": "glm4_moe", "architectures": ["Glm4MoeForCausalLM"]}
    return llama_config(**{**own, "num_experts_per_tok": 2, "first_k_dense_replace": 1, **changes})


def moe_shapes(layers=3):
    sparse = _layer() | _mlp("mlp.shared_experts", 16)
    sparse |= {"mlp.gate.weight": (5, 32), "mlp.gate.e_score_correction_bias": (5,)}
    for expert in range(5):
        sparse |= _mlp(f"mlp.experts.{expert}", 8)
    return _decoder([_layer() | _mlp("mlp", 56), *[sparse] * (layers - 1)])


def without(shapes, *parts):
    return {name: shape for name, shape in shapes.items() if not any(p in name for p in parts)}


def _file(shapes, dtypes):
    tensors = {name: (dtypes.get(name, "BF16"), shape) for name, shape in shapes.items()}
    return safetensors_file(header_of(tensors))


def save(config, shapes, dtypes=None):
    write({"config.json": config, "model.safetensors": _file(shapes, dtypes or {})})


def save_sharded(config, shapes, *, with_shards=True):
    names = list(shapes)
    halves = [names[: len(names) // 2], names[len(names) // 2 :]]
    shards = {f"model-0000{n}-of-00002.safetensors": half for n, half in enumerate(halves, 1)}
    weight_map = {name: shard for shard, half in shards.items() for name in half}
    write({"config.json": config, INDEX: {"metadata": {}, "weight_map": weight_map}})
    if with_shards:
        write({s: _file({name: shapes[name] for name in half}, {}) for s, half in shards.items()})
