"""Tiny MLC models, with the tensors that MLC's own classes have. No two sizes are equal."""

from math import ceil

from tests.builders import cache_of

VOCAB, HIDDEN, INNER, LAYERS = 100, 128, 384, 2
HEADS, KV_HEADS, HEAD = 8, 4, 32
EXPERTS, EXPERT, SHARED = 3, 96, 224
QUERY, KEY = HEADS * HEAD, KV_HEADS * HEAD
QKV = QUERY + 2 * KEY
SIZES = {
    "vocab_size": VOCAB,
    "hidden_size": HIDDEN,
    "intermediate_size": INNER,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
}


def linear(name, *shape, bias=False):
    return {f"{name}.weight": shape} | ({f"{name}.bias": shape[:1]} if bias else {})


def norms(*names, bias=False, width=HIDDEN):
    tensors = {}
    for name in names:
        tensors |= linear(name, width, bias=bias)
    return tensors


def under(prefix, tensors):
    return {f"{prefix}.{name}": shape for name, shape in tensors.items()}


def stack(prefix, layer, count=LAYERS):
    return {f"{prefix}.{n}.{name}": shape for n in range(count) for name, shape in layer.items()}


def gated(prefix, inner, down="down_proj"):
    up = linear(f"{prefix}.gate_up_proj", 2 * inner, HIDDEN)
    return up | linear(f"{prefix}.{down}", HIDDEN, inner)


def experts(prefix, up, down, inner):
    return (
        linear(f"{prefix}.gate", EXPERTS, HIDDEN)
        | linear(f"{prefix}.{up}", EXPERTS, 2 * inner, HIDDEN)
        | linear(f"{prefix}.{down}", EXPERTS, HIDDEN, inner)
    )


def decoder(layer, *, head=True, bias=False, root="model"):
    layer = layer | linear("self_attn.o_proj", HIDDEN, QUERY)
    layer |= norms("input_layernorm", "post_attention_layernorm", bias=bias)
    tensors = linear(f"{root}.embed_tokens", VOCAB, HIDDEN) | stack(f"{root}.layers", layer)
    tensors |= norms(f"{root}.norm", bias=bias)
    return tensors | (linear("lm_head", VOCAB, HIDDEN) if head else {})


MLP = gated("mlp", INNER)
FUSED = linear("self_attn.qkv_proj", QKV, HIDDEN)
HEAD_NORMS = norms("self_attn.q_norm", "self_attn.k_norm", width=HEAD)
QWEN2 = linear("self_attn.c_attn", QKV, HIDDEN, bias=True)
QWEN3 = linear("self_attn.c_attn", QKV, HIDDEN) | HEAD_NORMS
QWEN_EXPERTS = experts("mlp", "moe_gate_up_proj", "moe_down_proj", EXPERT)
SHARED_EXPERT = gated("mlp.shared_expert", SHARED) | linear("mlp.shared_expert_gate", 1, HIDDEN)
QWEN_MOE = {**SIZES, "num_experts": EXPERTS, "moe_intermediate_size": EXPERT}
GEMMA2 = MLP | norms("pre_feedforward_layernorm", "post_feedforward_layernorm")
GEMMA3 = decoder(
    GEMMA2
    | HEAD_NORMS
    | linear("self_attn.q_proj", QUERY, HIDDEN)
    | linear("self_attn.k_proj", KEY, HIDDEN)
    | linear("self_attn.v_proj", KEY, HIDDEN),
    head=False,
    root="language_model.model",
)
GEMMA3_SIZES = {
    "vocab_size": VOCAB,
    "text_config": {key: value for key, value in SIZES.items() if key != "vocab_size"},
}
PHI_LAYER = (
    norms("ln", bias=True)
    | linear("mixer.Wqkv", QKV, HIDDEN, bias=True)
    | linear("mixer.out_proj", HIDDEN, QUERY, bias=True)
    | linear("mlp.fc1", INNER, HIDDEN, bias=True)
    | linear("mlp.fc2", HIDDEN, INNER, bias=True)
)
PHI = (
    linear("transformer.embd", VOCAB, HIDDEN)
    | stack("transformer.h", PHI_LAYER)
    | norms("lm_head.ln", bias=True)
    | linear("lm_head.linear", VOCAB, HIDDEN, bias=True)
)
PHI_SIZES = {"n_embd": HIDDEN, "n_inner": INNER, "n_layer": LAYERS, "n_head": HEADS}
PHI3_LAYER = (
    norms("ln", "post_attention_layernorm")
    | linear("mixer.qkv_proj", QKV, HIDDEN)
    | linear("mixer.out_proj", HIDDEN, QUERY)
    | MLP
)
NEOX_LAYER = (
    norms("input_layernorm", "post_attention_layernorm", bias=True)
    | linear("attention.query_key_value", 3 * QUERY, HIDDEN, bias=True)
    | linear("attention.dense", HIDDEN, QUERY, bias=True)
    | linear("mlp.dense_h_to_4h", INNER, HIDDEN, bias=True)
    | linear("mlp.dense_4h_to_h", HIDDEN, INNER, bias=True)
)
INTERNLM_LAYER = (
    norms("attention_norm", "ffn_norm")
    | linear("attention.wqkv", QKV, HIDDEN)
    | linear("attention.wo", HIDDEN, QUERY)
    | gated("feed_forward", INNER, down="w2")
)
OLMO2_LAYER = (
    FUSED
    | MLP
    | linear("self_attn.o_proj", HIDDEN, QUERY)
    | norms("self_attn.q_norm", width=QUERY)
    | norms("self_attn.k_norm", width=KEY)
    | norms("post_attention_layernorm", "post_feedforward_layernorm")
)

QWEN35_SIZES = SIZES | {
    "full_attention_interval": 2,
    "linear_num_key_heads": 3,
    "linear_key_head_dim": 16,
    "linear_num_value_heads": 6,
    "linear_value_head_dim": 48,
    "linear_conv_kernel_dim": 5,
}
LINEAR_ATTENTION = (
    linear("in_proj_qkv", 384, HIDDEN)
    | linear("in_proj_z", 288, HIDDEN)
    | linear("in_proj_a", 6, HIDDEN)
    | linear("in_proj_b", 6, HIDDEN)
    | linear("out_proj", HIDDEN, 288)
    | norms("norm", width=48)
    | {"conv1d_weight": (384, 1, 5), "A_log": (6,), "dt_bias": (6,)}
)
GATED_ATTENTION = linear("self_attn.c_attn", QUERY + QKV, HIDDEN) | HEAD_NORMS
QWEN35 = {
    name: shape
    for name, shape in decoder(GATED_ATTENTION | MLP).items()
    if not name.startswith("model.layers.0.self_attn")
} | under("model.layers.0.linear_attn", LINEAR_ATTENTION)

CLIP_SIZES = {
    "hidden_size": 64,
    "intermediate_size": 160,
    "num_hidden_layers": 3,
    "image_size": 28,
    "patch_size": 7,
}
CLIP_LAYER = (
    norms("layer_norm1", "layer_norm2", bias=True, width=64)
    | linear("self_attn.q_proj", 64, 64, bias=True)
    | linear("self_attn.k_proj", 64, 64, bias=True)
    | linear("self_attn.v_proj", 64, 64, bias=True)
    | linear("self_attn.out_proj", 64, 64, bias=True)
    | linear("mlp.fc1", 160, 64, bias=True)
    | linear("mlp.fc2", 64, 160, bias=True)
)
CLIP = (
    {"embeddings.class_embedding": (64,)}
    | linear("embeddings.patch_embedding", 64, 3, 7, 7)
    | linear("embeddings.position_embedding", 17, 64)
    | norms("pre_layrnorm", "post_layernorm", bias=True, width=64)
    | stack("encoder.layers", CLIP_LAYER, 3)
)
PHI3_IMAGES = (
    under("img_processor.vision_model", CLIP)
    | {"glb_GN": (1, 1, 256), "sub_GN": (1, 1, 1, 256)}
    | linear("img_projection.linear_1", HIDDEN, 256, bias=True)
    | linear("img_projection.linear_2", HIDDEN, HIDDEN, bias=True)
)

BERT_SIZES = SIZES | {"num_key_value_heads": HEADS, "head_dim": 16, "context_window_size": 512}
BERT_LAYER = (
    linear("attention.self.qkv", 3 * HIDDEN, HIDDEN, bias=True)
    | linear("attention.output.dense", HIDDEN, HIDDEN, bias=True)
    | linear("intermediate.dense", INNER, HIDDEN, bias=True)
    | linear("output.dense", HIDDEN, INNER, bias=True)
    | norms("attention.output.LayerNorm", "output.LayerNorm", bias=True)
)
BERT = (
    linear("embeddings.word_embeddings", VOCAB, HIDDEN)
    | linear("embeddings.position_embeddings", 512, HIDDEN)
    | linear("embeddings.token_type_embeddings", 2, HIDDEN)
    | norms("embeddings.LayerNorm", bias=True)
    | stack("encoder.layer", BERT_LAYER)
)

#: By model_type: the model_config, and each tensor's shape before it is quantized.
MODELS = {
    "llama": (SIZES, decoder(FUSED | MLP)),
    "mistral": (SIZES, decoder(FUSED | MLP)),
    "mixtral": (
        {**SIZES, "num_local_experts": EXPERTS},
        decoder(FUSED | experts("moe", "e1_e3", "e2", INNER)),
    ),
    "qwen2": ({**SIZES, "tie_word_embeddings": True}, decoder(QWEN2 | MLP, head=False)),
    "qwen3": (SIZES, decoder(QWEN3 | MLP)),
    "qwen2_moe": (
        {**QWEN_MOE, "shared_expert_intermediate_size": SHARED},
        decoder(QWEN2 | QWEN_EXPERTS | SHARED_EXPERT),
    ),
    "qwen3_moe": (QWEN_MOE, decoder(QWEN3 | QWEN_EXPERTS)),
    "gemma": (SIZES, decoder(FUSED | MLP, head=False)),
    "gemma2": (SIZES, decoder(FUSED | GEMMA2, head=False)),
    "gemma3": (GEMMA3_SIZES, GEMMA3),
    "gemma3_text": (GEMMA3_SIZES, GEMMA3),
    "stablelm": (
        {**SIZES, "use_qkv_bias": True},
        decoder(linear("self_attn.qkv_proj", QKV, HIDDEN, bias=True) | MLP, bias=True),
    ),
    "phi": (SIZES, PHI),
    "phi-msft": ({**PHI_SIZES, "vocab_size": VOCAB, "n_head_kv": KV_HEADS, "head_dim": HEAD}, PHI),
    "phi3": (
        SIZES,
        linear("transformer.embd", VOCAB, HIDDEN)
        | stack("transformer.h", PHI3_LAYER)
        | norms("transformer.norm")
        | linear("lm_head", VOCAB, HIDDEN),
    ),
    "phi3_v": (
        {**SIZES, "vision_config": CLIP_SIZES, "img_processor": {"image_dim_out": 64}},
        linear("model.embd", VOCAB, HIDDEN)
        | stack("model.h", PHI3_LAYER)
        | norms("model.norm")
        | linear("lm_head", VOCAB, HIDDEN)
        | under("vision_embed_tokens", PHI3_IMAGES),
    ),
    "ministral3": ({**SIZES, "tie_word_embeddings": True}, decoder(FUSED | MLP, head=False)),
    "olmo2": (
        SIZES,
        linear("model.embed_tokens", VOCAB, HIDDEN)
        | stack("model.layers", OLMO2_LAYER)
        | norms("model.norm")
        | linear("lm_head", VOCAB, HIDDEN),
    ),
    "qwen3_5": (QWEN35_SIZES, QWEN35),
    "qwen3_5_text": (QWEN35_SIZES, QWEN35),
    "bert": (BERT_SIZES, BERT),
    "bert-bge": (BERT_SIZES, BERT),
    "gpt_neox": (
        SIZES,
        linear("gpt_neox.embed_in", VOCAB, HIDDEN)
        | stack("gpt_neox.layers", NEOX_LAYER)
        | norms("gpt_neox.final_layer_norm", bias=True)
        | linear("embed_out", VOCAB, HIDDEN),
    ),
    "internlm2": (
        SIZES,
        linear("model.tok_embeddings", VOCAB, HIDDEN)
        | stack("model.layers", INTERNLM_LAYER)
        | norms("model.norm")
        | linear("output", VOCAB, HIDDEN),
    ),
}


def stored(name, shape, preset):
    """What a preset makes of one tensor: a (name, shape, dtype) for each part."""
    layer = name.removesuffix(".weight")
    is_inner = ".layers." in name or ".h." in name
    keeps_ends = preset.startswith(("e", "fp8")) or preset in ("q4f16_2", "q4f16_autoawq")
    is_gate = layer.endswith(".gate")
    is_plain = len(shape) == 1 or layer == name or ".img_processor." in name
    if preset == "q0f16" or is_plain or is_gate or (keeps_ends and not is_inner):
        return [(name, shape, "float16")]
    parts = _parts(shape, preset, is_embedding="emb" in layer and "out" not in layer)
    return [(f"{layer}.{part}", *rest) for part, *rest in parts]


def _parts(shape, preset, is_embedding):
    *experts, outputs, inputs = shape
    if preset == "q4f16_autoawq":
        return [
            ("qweight", [inputs, outputs // 8], "uint32"),
            ("qzeros", [inputs // 128, outputs // 8], "uint32"),
            ("scales", [inputs // 128, outputs], "float16"),
        ]
    if preset == "e5m2_e5m2_f16":
        return [("q_weight", shape, "float8_e5m2")]
    if preset.startswith("e4m3"):
        parts = [("q_weight", shape, "float8_e4m3fn"), ("q_scale", [1], "float32")]
        return parts + [("q_calibration_scale", [1], "float32")] * ("max" not in preset)
    if preset.startswith("fp8"):
        blocks = [*experts, ceil(outputs / 96), ceil(inputs / 64)]
        parts = [("weight", shape, "float8_e4m3fn"), ("weight_scale_inv", blocks, "float32")]
        is_static = "static" in preset and not experts
        return parts + [("activation_scale", blocks[-1:], "float32")] * is_static
    if preset == "q4f16_ft" and not is_embedding:
        return [("q_weight", [inputs, outputs // 2], "int8"), ("q_scale", [1, outputs], "float16")]
    groups = ceil(inputs / (40 if preset.startswith("q3") else 32))
    order = -1 if preset.endswith("_0") and not is_embedding else 1
    return [
        ("q_weight", [*experts, outputs, 4 * groups][::order], "uint32"),
        ("q_scale", [*experts, outputs, groups][::order], "float16"),
    ]


def records(model_type="llama", preset="q4f16_1"):
    """By name, the shape and the dtype of each stored tensor."""
    tensors = MODELS[model_type][1].items()
    return {part[0]: part[1:] for name, shape in tensors for part in stored(name, shape, preset)}


def manifest(tensors):
    return cache_of([(name, *rest) for name, rest in tensors.items()])


def chat_config(model_type="llama", preset="q4f16_1"):
    blocks = {"weight_block_size": [96, 64]} if preset.startswith("fp8") else {}
    return {
        "version": "0.1.0",
        "model_type": model_type,
        "quantization": preset,
        "model_config": MODELS[model_type][0] | blocks,
        "vocab_size": VOCAB,
        "context_window_size": 512,
        "sliding_window_size": -1,
        "tokenizer_files": ["tokenizer.model", "added_tokens.json"],
        "conv_template": {
            "roles": {"user": "Q", "assistant": "A"},
            "system_template": "{system_message}",
            "seps": [" "],
            "stop_token_ids": [2],
        },
    }
