"""Model folders as transformers saves them. Shards are sparse files, unless they are hashed."""

import hashlib
import json
import os
import random
import string
from collections.abc import Iterator

from tests import builders
from tests.support import write

Tensors = dict[str, tuple[str, list[int]]]

_SHARDS, _BLOCK = 163, 128
_DEEPSEEK = {
    "architectures": ["DeepseekV3ForCausalLM"],
    "model_type": "deepseek_v3",
    "vocab_size": 129280,
    "hidden_size": 7168,
    "intermediate_size": 18432,
    "moe_intermediate_size": 2048,
    "num_hidden_layers": 61,
    "first_k_dense_replace": 3,
    "n_routed_experts": 256,
    "n_shared_experts": 1,
    "num_experts_per_tok": 8,
    "num_attention_heads": 128,
    "num_key_value_heads": 128,
    "q_lora_rank": 1536,
    "kv_lora_rank": 512,
    "qk_nope_head_dim": 128,
    "qk_rope_head_dim": 64,
    "v_head_dim": 128,
    "tie_word_embeddings": False,
    "quantization_config": {
        "quant_method": "fp8",
        "activation_scheme": "dynamic",
        "weight_block_size": [_BLOCK, _BLOCK],
    },
}


def _linear(name: str, outputs: int, inputs: int) -> Tensors:
    blocks = [-(-outputs // _BLOCK), -(-inputs // _BLOCK)]
    return {
        f"{name}.weight": ("F8_E4M3", [outputs, inputs]),
        f"{name}.weight_scale_inv": ("F32", blocks),
    }


def _mlp(name: str, width: int) -> Tensors:
    widening = _linear(f"{name}.gate_proj", width, 7168) | _linear(f"{name}.up_proj", width, 7168)
    return widening | _linear(f"{name}.down_proj", 7168, width)


def _deepseek_layer(number: int) -> Iterator[Tensors]:
    layer = f"model.layers.{number}"
    norms = {"input_layernorm": 7168, "post_attention_layernorm": 7168}
    norms |= {"self_attn.q_a_layernorm": 1536, "self_attn.kv_a_layernorm": 512}
    yield {f"{layer}.{name}.weight": ("BF16", [size]) for name, size in norms.items()}
    yield _linear(f"{layer}.self_attn.q_a_proj", 1536, 7168)
    yield _linear(f"{layer}.self_attn.q_b_proj", 24576, 1536)
    yield _linear(f"{layer}.self_attn.kv_a_proj_with_mqa", 576, 7168)
    yield _linear(f"{layer}.self_attn.kv_b_proj", 32768, 512)
    yield _linear(f"{layer}.self_attn.o_proj", 7168, 16384)
    if number < 3:
        yield _mlp(f"{layer}.mlp", 18432)
        return
    yield {f"{layer}.mlp.gate.weight": ("BF16", [256, 7168])}
    yield {f"{layer}.mlp.gate.e_score_correction_bias": ("F32", [256])}
    yield _mlp(f"{layer}.mlp.shared_experts", 2048)
    for expert in range(256):
        yield _mlp(f"{layer}.mlp.experts.{expert}", 2048)


def _write_sparse(name: str, tensors: Tensors) -> int:
    header = builders.header_of(tensors)
    size = max(entry["data_offsets"][1] for entry in header.values())
    write({name: builders.safetensors_file(header, data_bytes=0)})
    os.truncate(name, os.path.getsize(name) + size)
    return size


def large_checkpoint(layers: str = "61") -> None:
    tensors: Tensors = {"model.embed_tokens.weight": ("BF16", [129280, 7168])}
    for number in range(int(layers)):
        for part in _deepseek_layer(number):
            tensors |= part
    tensors |= {"model.norm.weight": ("BF16", [7168]), "lm_head.weight": ("BF16", [129280, 7168])}
    names, weight_map, total = list(tensors), {}, 0
    for number in range(_SHARDS):
        shard = f"model-{number + 1:05}-of-{_SHARDS:06}.safetensors"
        held = names[number * len(names) // _SHARDS : (number + 1) * len(names) // _SHARDS]
        total += _write_sparse(shard, {name: tensors[name] for name in held})
        weight_map |= dict.fromkeys(held, shard)
    index = {"metadata": {"total_size": total}, "weight_map": weight_map}
    config = {**_DEEPSEEK, "num_hidden_layers": int(layers)}
    write({"model.safetensors.index.json": index, "config.json": config})


def chat_template(roles: int) -> str:
    """30 roles make one as long as those of models that call tools."""
    turns = (
        f"{{%- if message.role == 'role{number}' and message.content is string %}}\n"
        f"    {{{{- 'role{number}: ' + message.content | trim + '<|end|>' }}}}\n"
        "{%- endif %}\n"
        for number in range(roles)
    )
    return f"{{%- for message in messages %}}\n{''.join(turns)}{{%- endfor %}}\n"


def long_template(roles: str) -> None:
    index = {"metadata": {}, "weight_map": {"wte.weight": "a.safetensors"}}
    write({"model.safetensors.index.json": index, "chat_template.jinja": chat_template(int(roles))})


def large_tokenizer() -> None:
    """A byte-pair tokenizer of 151,000 tokens, laid out as the tokenizers library saves it."""
    rng = random.Random(0)
    words, merges = ["\u0120", *string.ascii_lowercase], []
    vocab = {word: number for number, word in enumerate(words)}
    while len(words) < 151_000:
        first, second = rng.choice(words), rng.choice(words[:300])
        if len(first + second) <= 8 and first + second not in vocab:
            vocab[first + second] = len(words)
            words.append(first + second)
            merges.append([first, second])
    end = {"id": len(words), "content": "<|end|>", "special": True}
    model = {"type": "BPE", "vocab": vocab, "merges": merges}
    tokenizer = {"version": "1.0", "truncation": None, "added_tokens": [end], "model": model}
    sizes = {"vocab_size": 151_936, "n_embd": 8, "n_head": 2, "n_layer": 0, "n_positions": 16}
    config = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], **sizes}
    write({"tokenizer.json": json.dumps(tokenizer, indent=2, ensure_ascii=False)})
    write({"chat_template.jinja": chat_template(roles=30)})
    write({"tokenizer_config.json": {"eos_token": end["content"]}})
    write({"config.json": {**config, "eos_token_id": end["id"]}})
    shapes = {
        "wte.weight": [151_936, 8],
        "wpe.weight": [16, 8],
        "ln_f.weight": [8],
        "ln_f.bias": [8],
    }
    _write_sparse("model.safetensors", {f"transformer.{n}": ("F16", s) for n, s in shapes.items()})


def summed_checkpoint(megabytes: str, shards: str) -> None:
    count, size = int(shards), int(megabytes) * 10**6 // int(shards)
    homes = {f"w{n}": f"model-{n:05}-of-{count:05}.safetensors" for n in range(1, count + 1)}
    lines = []
    for name, shard in homes.items():
        header = builders.header_of({name: ("F16", [size // 2])})
        content = builders.safetensors_file(header, data_bytes=0) + b"\x01\x3c" * (size // 2)
        write({shard: content})
        lines.append(f"{hashlib.sha256(content).hexdigest()}  {shard}\n")
    index = {"metadata": {}, "weight_map": homes}
    write({"model.safetensors.index.json": index, "SHA256SUMS": "".join(lines)})
