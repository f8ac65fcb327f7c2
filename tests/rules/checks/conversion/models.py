"""A small checkpoint with seeded weights, and converters that owe nothing to the tables."""

import os
import re
from pathlib import Path

import gguf
import numpy as np
from safetensors.numpy import save_file

from tests.builders import cache_of
from tests.support import lint, write

VOCAB, WIDTH, INNER, LAYERS, HEADS, KV_HEADS, EXPERTS = 40, 64, 96, 3, 4, 2, 4
KEYS = WIDTH // HEADS * KV_HEADS
RULE = "weight-differs-from-source"
_GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "lm_head": "output",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    r"self_attn.(.)_proj": r"attn_\1",
    r"mlp.(\w+)_proj": r"ffn_\1",
    "block_sparse_moe.gate": "ffn_gate_inp",
}


def config(model_type="llama", layers=LAYERS):
    return {
        "model_type": model_type,
        "vocab_size": VOCAB,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": layers,
        "num_attention_heads": HEADS,
        "num_key_value_heads": KV_HEADS,
        "head_dim": WIDTH // HEADS,
        "max_position_embeddings": 64,
        "rms_norm_eps": 1e-5,
        "rope_theta": 10000.0,
        "tie_word_embeddings": False,
    }


def checkpoint(seed=0, layers=LAYERS, experts=0):
    layer = {
        "input_layernorm": (WIDTH,),
        "post_attention_layernorm": (WIDTH,),
        "self_attn.q_proj": (WIDTH, WIDTH),
        "self_attn.k_proj": (KEYS, WIDTH),
        "self_attn.v_proj": (KEYS, WIDTH),
        "self_attn.o_proj": (WIDTH, WIDTH),
    }
    mlp = [(INNER, WIDTH), (WIDTH, INNER), (INNER, WIDTH)]
    if experts:
        layer["block_sparse_moe.gate"] = (experts, WIDTH)
        for expert in range(experts):
            layer |= {f"block_sparse_moe.experts.{expert}.w{n + 1}": mlp[n] for n in range(3)}
    else:
        layer |= zip(("mlp.gate_proj", "mlp.down_proj", "mlp.up_proj"), mlp, strict=True)
    shapes = {"model.embed_tokens": (VOCAB, WIDTH), "model.norm": (WIDTH,)}
    shapes |= {f"model.layers.{n}.{name}": layer[name] for n in range(layers) for name in layer}
    shapes["lm_head"] = (VOCAB, WIDTH)
    random = np.random.default_rng(seed)
    return {
        f"{name}.weight": random.normal(len(shape) == 1, 0.1, shape).astype("float16").astype("f4")
        for name, shape in shapes.items()
    }


def save(folder, tensors, settings):
    write({"config.json": settings}, folder)
    contiguous = {name: np.ascontiguousarray(values) for name, values in tensors.items()}
    save_file(contiguous, f"{folder}/model.safetensors", {"format": "pt"})


def interleave(values, heads):
    return values.reshape(heads, 2, -1, *values.shape[1:]).swapaxes(1, 2).reshape(values.shape)


def gguf_tensors(tensors, *, permutes=True):
    converted, stacks = {}, {}
    for name, values in tensors.items():
        for old, new in _GGUF_NAMES.items():
            name = re.sub(old, new, name)
        heads = {"attn_q": HEADS, "attn_k": KV_HEADS}.get(name.split(".")[-2])
        if match := re.fullmatch(r"(blk.\d+).*experts.\d+.w(.).weight", name):
            part = {"1": "gate", "2": "down", "3": "up"}[match[2]]
            stacks.setdefault(f"{match[1]}.ffn_{part}_exps.weight", []).append(values)
        else:
            converted[name] = interleave(values, heads) if heads and permutes else values
    return converted | {name: np.stack(parts) for name, parts in stacks.items()}


def save_gguf(tensors, kind="Q8_0", architecture="llama", layers=LAYERS, **options):
    os.makedirs("dist", exist_ok=True)
    writer = gguf.GGUFWriter(Path("dist/m.gguf"), architecture, **options)
    writer.add_context_length(64)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(layers)
    writer.add_feed_forward_length(INNER)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("llama")
    writer.add_token_list([f"t{number}" for number in range(VOCAB)])
    if "blk.0.ffn_gate_inp.weight" in tensors:
        writer.add_expert_count(EXPERTS)
        writer.add_expert_used_count(2)
    for name, values in tensors.items():
        stored = gguf.GGMLQuantizationType[kind if values.ndim > 1 else "F32"]
        data = gguf.quantize(np.ascontiguousarray(values, "float32"), stored)
        writer.add_tensor(name, data, raw_dtype=stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def joined(tensors, target, *parts):
    """In each layer, the rows of some modules become those of one."""
    tensors = dict(tensors)
    for name in [name for name in tensors if parts[0] in name]:
        rows = [tensors.pop(name.replace(parts[0], part)) for part in parts]
        tensors[name.replace(parts[0], target)] = np.concatenate(rows)
    return tensors


def mlc_tensors(tensors):
    fused = joined(tensors, "qkv_proj", "q_proj", "k_proj", "v_proj")
    return joined(fused, "gate_up_proj", "gate_proj", "up_proj")


def _grouped(values, bits):
    size, per_word, middle = (32, 8, 7) if bits == 4 else (40, 10, 3)
    groups = np.pad(values, [(0, 0), (0, -values.shape[1] % size)]).reshape(len(values), -1, size)
    scales = (np.abs(groups).max(-1) / middle).astype("float16")
    codes = np.round(groups / scales[..., None] + middle).astype("uint32")
    shifted = codes.reshape(len(values), -1, per_word) << np.arange(per_word, dtype="u4") * bits
    return shifted.sum(-1, dtype="uint32"), scales


def save_mlc(tensors, preset="q4f16_1", model_type="llama"):
    stored = {}
    for name, values in tensors.items():
        if values.ndim == 1 or preset.startswith("q0"):
            stored[name] = values.astype("float16")
            continue
        is_transposed = preset.endswith("_0") and "embed" not in name
        for part, data in zip(
            ("q_weight", "q_scale"), _grouped(values, int(preset[1])), strict=True
        ):
            stored[name.replace("weight", part)] = data.T if is_transposed else data
    records = [(name, data.shape, data.dtype.name) for name, data in stored.items()]
    sizes = config(model_type) | {"position_embedding_base": 10000.0}
    files = {
        "tensor-cache.json": cache_of(records),
        "params_shard_0.bin": b"".join(data.tobytes() for data in stored.values()),
        "mlc-chat-config.json": {
            "model_type": model_type,
            "quantization": preset,
            "model_config": sizes,
        },
    }
    write(files, "dist")


def save_int8(tensors, edit=None, **settings):
    """As compressed-tensors stores it, with a scale for each row. `edit` changes what is stored."""
    stored = dict(tensors)
    for name, values in tensors.items():
        if "_proj.weight" in name:
            stored[f"{name}_scale"] = scales = np.abs(values).max(1, keepdims=True) / 127
            stored[name] = np.round(values / scales).astype("int8")
    weights = {"num_bits": 8, "type": "int", "strategy": "channel", "symmetric": True}
    quantization = {
        "quant_method": "compressed-tensors",
        "format": "int-quantized",
        "quantization_status": "compressed",
        "config_groups": {"all": {"targets": ["Linear"], "weights": weights}},
        "ignore": ["lm_head"],
        **settings,
    }
    stored |= edit(stored) if edit else {}
    save("dist", stored, config() | {"quantization_config": quantization})


def report(**options):
    return lint("dist", against="source", **options)


def said(**options):
    """Every finding of the conversion: its pointer and its message, or else its rule."""
    return [
        f"{each.pointer}: {each.message}" if each.rule == RULE else each.rule
        for each in report(**options).findings
    ]


def skip_causes(**options):
    files = report(**options).files
    return [skip.cause for file in files for skip in file.skips if skip.check == "weights"]


def assert_faithful(weights):
    """Silence counts only if that many weights were compared."""
    result = report()
    verified = [each for file in result.files for each in file.verified]
    assert result.findings == []
    assert f"a sample of {weights} weights against source/model.safetensors" in verified
