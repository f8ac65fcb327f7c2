"""Configurations that tell a right table from one that only fits the defaults."""

import copy
import re

from qlint.rules.checks.architecture.table import settings_read
from tests.rules.checks.architecture import real
from tests.rules.checks.architecture.support import LIBRARY

_COUNT = re.compile(r"(num_(hidden_|decoder_|global_)?|n_|(en|de)coder_)layers?|depth")
_EXPERTS = re.compile(r"(num_local|num|n_routed|moe_num)_experts")
_ROUTING = {"num_experts_per_tok": 1, "moe_k": 1, "n_group": 1, "topk_group": 1}
_LAYERS = 6
#: What some classes cannot be built without.
_NEEDED = {
    "gpt_neo": {"attention_types": [[["global", "local"], 3]]},
    "ministral": {"head_dim": 128},
    "hunyuan_v1_dense": {"head_dim": 128},
    "gemma3n_text": {"num_kv_shared_layers": 0},
    "lfm2_moe": {"layer_types": ["conv", "full_attention"] * 3},
    "dots1": {"n_routed_experts": 4, "n_shared_experts": 1, "num_experts_per_tok": 1},
    "nemotron": {"num_key_value_heads": 8},
}
#: The values to try for settings that are no number or switch, or that only work together.
_OPTIONS = [
    {"feed_forward_proj": "gated-gelu"},
    {"feed_forward_proj": "relu"},
    {"hidden_act": "silu"},
    {"id2label": {"0": "a", "1": "b", "2": "c"}},
    {"mlp_only_layers": [1, 4]},
    {"moe_layers": [0, 3]},
    {"attn_layer_indices": [1, 4]},
    {"full_attn_idxs": [1, 4]},
    {"cross_attention_layers": [1, 4]},
    {"deepstack_visual_indexes": [1, 2]},
    {"supported_aspect_ratios": [[1, 1], [1, 2], [2, 1]], "max_num_tiles": 2},
    {"vision_feature_layer": [-1, -2]},
    {"spatial_pool_mode": "conv"},
    {"image_size": [96, 160]},
    {"layer_types": ["full_attention", "linear_attention", "linear_attention"] * 2},
    {"num_kv_shared_layers": 0, "layer_types": ["sliding_attention", "full_attention"] * 3},
    {"layer_types": ["attention", "mamba"] * 3},
    {"conv_L_cache": 4, "layer_types": ["conv", "full_attention"] * 2, "num_hidden_layers": 4},
    {"mlp_layer_types": ["sparse", "dense", "sparse"] * 2},
    {"indexer_types": ["full", "shared"] * 3},
    {"index_topk_pattern": "FSSFSF"},
    {"hybrid_override_pattern": "M-M*EE"},
    {"num_ln_in_parallel_attn": 1, "new_decoder_architecture": True},
    {"num_ln_in_parallel_attn": 2},
    {"add_cross_attention": True, "is_decoder": True},
    {"enable_moe_block": True, "num_experts": 3, "moe_intermediate_size": 40, "top_k_experts": 1},
    {"attention_k_eq_v": True, "num_global_key_value_heads": 1},
    {"num_kv_shared_layers": 2, "use_double_wide_mlp": True},
    {"relative_attention": True, "pos_att_type": ["c2p", "p2c"]},
    {"relative_attention": True, "pos_att_type": "p2c|c2p", "share_att_key": True},
    {"relative_attention": True, "position_buckets": 24, "norm_rel_ebd": "layer_norm"},
    {"conv_kernel_size": 3, "conv_groups": 2},
    {"share_encoder_decoder_embeddings": False, "decoder_vocab_size": 60000},
    {"block_ffn_dim_multiplier": 1.5},
    {"mlp_ratio": 3},
    {"expand": 3, "hidden_size": 80, "num_heads": 12, "head_dim": 20, "n_groups": 2},
    {"vision_feature_layers": [-1, -2]},
    {"multi_query": False, "add_cross_attention": True},
    {"subsampling_conv_channels": [48, 20]},
    {"per_layer_config": {"5": {"head_dim": 48, "num_key_value_heads": 1}}},
    {"norm_type": "rms_norm"},
    {"downsample_ratio": 0.25},
    {"laurel_rank": 24, "intermediate_size": [32, 40, 48, 56, 64, 72]},
    {"head_dim": 48},
    *({key: None} for key in ("head_dim", "num_key_value_heads", "q_lora_rank")),
    *({key: 0} for key in ("num_local_experts", "n_shared_experts", "moe_num_shared_experts")),
]


def changed(config, where, values):
    config = copy.deepcopy(config)
    (config[where] if where else config).update(values)
    return config


def parts(table):
    """The configuration's root, under the key "", and those nested in it, each with its table."""
    return {"": table} | {key: LIBRARY.find(each["table"]) for key, each in table.configs.items()}


def smallest(table):
    """A configuration of defaults, but for its numbers of layers and experts."""
    config = {"model_type": table.name, "architectures": [_main_class(table)]}
    config |= _NEEDED.get(table.name, {})
    for where, part in parts(table).items():
        if where:
            config[where] = {"model_type": part.name}
        for key in settings_read(part):
            if _COUNT.fullmatch(key) and key in part.defaults:
                config = changed(config, where, {key: _LAYERS})
            elif _EXPERTS.fullmatch(key) and key in part.defaults:
                config = changed(config, where, {key: 4, **_ROUTING})
    return config


def _main_class(table):
    classes = real.classes_of(table)
    generators = [name for name in classes if re.search("Generation|MTModel", name)]
    return (generators or classes[1:] or classes)[0]


def trials(table):
    """Each configuration that transformers accepts, with the model that it builds."""
    config = smallest(table)
    built = real.build(config)
    assert built, f"transformers refuses {config}"
    yield config, built
    for where, part in parts(table).items():
        taken = set()
        for key, value in _values(built, where, part).items():
            if type(value) is bool or not (type(value) is int or key in settings_read(part)):
                continue
            for size in _other_sizes(key, value, taken):
                trial = changed(config, where, {key: size})
                if found := real.build(trial):
                    yield trial, found
                    # The lists among the options have an entry for each layer.
                    if key not in ("num_hidden_layers", "num_layers"):
                        config = trial
                    taken.add(size)
                    break
    for trial in _switched(config, built, table):
        if found := real.build(trial):
            yield trial, found


def _values(built, where, part):
    """The class's own settings too, since one that the table overlooks may change a tensor."""
    saved = built.config[where] if where else built.config
    values = {key: part.defaults.get(key) for key in settings_read(part)} | saved
    return {key: value for key, value in values.items() if not re.search("token_(id|index)", key)}


def _other_sizes(key, value, taken):
    if type(value) is not int:
        sizes = [] if re.search("layer|types|pattern|label|act|idx|indices", key) else [88, 2]
    elif value < 8:
        sizes = [value + 1, value + 2, 2 * value, 3 * value, value - 1]
    else:
        sizes = [3 * value, 2 * value, value // 2, 6 * value, 5 * value, value // 4]
    return sorted(sizes, key=lambda size: size in taken)


def _switched(config, built, table):
    for name in real.classes_of(table):
        yield changed(config, "", {"architectures": [name], "num_labels": 5})
    for where, part in parts(table).items():
        values = _values(built, where, part)
        for key, value in values.items():
            if type(value) is bool and key not in ("use_cache", "is_decoder"):
                yield changed(config, where, {key: not value})
        for option in _OPTIONS:
            if next(iter(option)) in {*values, "head_dim"}:
                yield changed(config, where, option)
        for key, aliases in part.aliases.items():
            for alias in aliases:
                trial = changed(config, where, {})
                own = trial[where] if where else trial
                if key in own:
                    own[alias] = own.pop(key)
                    yield trial
