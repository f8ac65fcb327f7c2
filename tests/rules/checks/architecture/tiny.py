"""Configurations small enough to build with real weights."""

import re

from tests.rules.checks.architecture import real, trials

_SIZES = {
    r"hidden_size|d_model|n_embd|dim|embed_dim|(word_embed_proj|embedding)_(dim|size)": 64,
    r"(out|pooler)_hidden_size|projection_(dim|size)|(pooler_output|projector_\w+)_(dim|size)": 64,
    r"vision_output_dim|output_proj_dims|projector_hidden_size|hidden_size_per_layer_input": 64,
    r"\w*intermediate_size\w*|\w*ffn_(dim|hidden_size)|d_ff|hidden_dim|n_inner|mamba_d_ssm": 128,
    r"\w*(attention|key_value|kv|query)_heads|n_heads?|num_heads|linear_num_\w+_heads": 4,
    r"(global_|linear_\w+_|qk_\w+_|v_|index_)?head_dim|d_kv|rotary_dim": 16,
    r"\w+_lora_rank": 32,
    r"mamba_(n|num)_heads": 8,
    r"mamba_(d_head|head_dim|d_state)|(ssm_)?state_size": 16,
    r"\w*vocab_size\w*|max_position_embeddings|position_embedding_size": 256,
}
_TOKEN = re.compile(r"\w*token_(id|index)")
#: Where one size follows from others.
_FITTED = {
    "mamba2": {"num_heads": 8},
    "gemma3n_text": {"intermediate_size": 128},
}


def tiny(table):
    config = trials.smallest(table)
    defaults = real.make_config(config).to_dict()
    for where, part in trials.parts(table).items():
        values = defaults[where] if where else defaults
        sizes = dict(_smaller(values or {}))
        config = trials.changed(config, where, sizes | _FITTED.get(part.name, {}))
    return config


def _smaller(values):
    for key, value in values.items():
        if _TOKEN.fullmatch(key) and value is not None:
            yield key, 1
        elif type(value) is int and value > 0:
            yield from ((key, size) for keys, size in _SIZES.items() if re.fullmatch(keys, key))
