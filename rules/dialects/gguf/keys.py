"""The keys that llama.cpp reads, and the value types that it accepts for each."""

ALIGNMENT = "general.alignment"
ARCHITECTURE = "general.architecture"
SPLIT_NUMBER = "split.no"
SPLIT_COUNT = "split.count"
SPLIT_TENSORS = "split.tensors.count"
TOKENIZER = "tokenizer.ggml.model"
PRE_TOKENIZER = "tokenizer.ggml.pre"
TOKENS = "tokenizer.ggml.tokens"
SCORES = "tokenizer.ggml.scores"
TOKEN_TYPES = "tokenizer.ggml.token_type"
MERGES = "tokenizer.ggml.merges"
TOKEN_TYPE_COUNT = "tokenizer.ggml.token_type_count"

_COUNT = ("u32",)
_REAL = ("f32",)
_TEXT = ("string",)
_FLAG = ("bool",)
_COUNTS = ("u32", "u32[]", "i32[]")

#: The special tokens whose ids llama.cpp reads. "seperator" is its spelling.
BOS, EOS = "tokenizer.ggml.bos_token_id", "tokenizer.ggml.eos_token_id"
ADD_BOS = "tokenizer.ggml.add_bos_token"
TOKEN_IDS = tuple(
    f"tokenizer.ggml.{role}_token_id"
    for role in (
        *("bos", "eos", "eot", "eom", "unknown", "seperator", "padding", "mask"),
        *("fim_pre", "fim_suf", "fim_mid", "fim_pad", "fim_rep", "fim_sep"),
        *("prefix", "suffix", "middle"),
    )
)

GENERAL_TYPES = {
    "general.name": _TEXT,
    SPLIT_COUNT: ("u16",),
    TOKENIZER: _TEXT,
    PRE_TOKENIZER: _TEXT,
    TOKENS: ("string[]",),
    SCORES: ("f32[]", "i32[]"),
    TOKEN_TYPES: ("i32[]",),
    MERGES: ("string[]",),
    TOKEN_TYPE_COUNT: _COUNT,
    "tokenizer.ggml.add_bos_token": _FLAG,
    "tokenizer.ggml.add_eos_token": _FLAG,
    "tokenizer.ggml.add_space_prefix": _FLAG,
    **dict.fromkeys(TOKEN_IDS, _COUNT),
}
#: These are read only if the model is split.
SPLIT_TYPES = {SPLIT_NUMBER: ("u16",), SPLIT_TENSORS: ("i32",)}

#: Keys that follow the architecture's name and a dot, and are read for every architecture.
COMMON_SETTING_TYPES = {
    "context_length": _COUNT,
    "embedding_length": _COUNT,
    "block_count": _COUNT,
    "nextn_predict_layers": _COUNT,
    "feed_forward_length": _COUNTS,
    "expert_count": _COUNT,
    "expert_used_count": _COUNTS,
    "attention.head_count": _COUNTS,
    "attention.head_count_kv": _COUNTS,
    "attention.key_length": _COUNT,
    "attention.key_length_swa": _COUNT,
    "attention.value_length": _COUNT,
    "attention.value_length_swa": _COUNT,
    "rope.dimension_count": _COUNT,
    "rope.freq_base": _REAL,
    "rope.scaling.type": _TEXT,
    "rope.scaling.factor": _REAL,
    "rope.scaling.original_context_length": _COUNT,
}
#: The same, and those that are read only if the architecture's table has them.
SETTING_TYPES = {
    **COMMON_SETTING_TYPES,
    "embedding_length_per_layer_input": _COUNT,
    "leading_dense_block_count": _COUNT,
    "expert_shared_count": _COUNT,
    "expert_feed_forward_length": _COUNTS,
    "expert_shared_feed_forward_length": _COUNT,
    "interleave_moe_layer_step": _COUNT,
    "full_attention_interval": _COUNT,
    "logit_scale": _REAL,
    "use_parallel_residual": _FLAG,
    "attention.key_length_mla": _COUNT,
    "attention.value_length_mla": _COUNT,
    "attention.kv_lora_rank": _COUNT,
    "attention.q_lora_rank": _COUNT,
    "attention.shared_kv_layers": _COUNT,
    "attention.sliding_window": _COUNT,
    "attention.sliding_window_pattern": (*_COUNTS, "bool[]"),
    "attention.layer_norm_epsilon": _REAL,
    "attention.layer_norm_rms_epsilon": _REAL,
    "rope.dimension_sections": _COUNTS,
    "shortconv.l_cache": _COUNT,
    "ssm.conv_kernel": _COUNT,
    "ssm.group_count": _COUNT,
    "ssm.inner_size": _COUNT,
    "ssm.state_size": _COUNT,
    "ssm.time_step_rank": _COUNT,
}
#: Those of them that, as arrays, need one entry for each layer.
LAYERED_SETTINGS = (
    "feed_forward_length",
    "expert_used_count",
    "expert_feed_forward_length",
    "attention.head_count",
    "attention.head_count_kv",
)
