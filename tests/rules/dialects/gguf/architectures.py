"""A tiny model of each architecture, whose tensors are those that its table asks for."""

from typing import NamedTuple

from qlint.rules.checks.architecture.comparison import Expectation
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.architecture.stored import Stored
from qlint.rules.checks.architecture.table import entries_in_use
from tests.rules.checks.architecture.support import table_names
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.rules.dialects.gguf.models import BYTE_TOKENS, tokenizer_keys

LIBRARY = Library("gguf")

# No two sizes are equal, so that a table cannot mistake one for another.
_COMMON = {
    "context_length": 72,
    "embedding_length": 64,
    "block_count": 2,
    "feed_forward_length": 80,
    "attention.head_count": 4,
    "attention.head_count_kv": 2,
}
_WIDE_HEADS = {"attention.key_length": 24, "attention.value_length": 24}
_ALL_HEADS = {"attention.head_count_kv": 4}
_EXPERTS = {"expert_count": 5, "expert_used_count": 2}
_SIZED_EXPERTS = {**_EXPERTS, "expert_feed_forward_length": 56}
_SHARED = {**_SIZED_EXPERTS, "expert_shared_feed_forward_length": 88}
_DENSE_FIRST = {**_SIZED_EXPERTS, "expert_shared_count": 3, "leading_dense_block_count": 1}
_SECTIONS = {"rope.dimension_sections": [2, 2, 2, 0]}
_WINDOW = {"attention.sliding_window": 16}
_SSM = {"ssm.conv_kernel": 4, "ssm.state_size": 16, "ssm.time_step_rank": 6, "ssm.inner_size": 128}
_DELTA_NET = {**_WIDE_HEADS, **_SSM, "ssm.inner_size": 96, "ssm.group_count": 2}
_DELTA_NET["full_attention_interval"] = 2
_LATENT = {**_DENSE_FIRST, "attention.kv_lora_rank": 36, "attention.q_lora_rank": 44}
_LATENT["rope.dimension_count"] = 8
_GEMMA4 = {
    **_WIDE_HEADS,
    **_WINDOW,
    "block_count": 4,
    "attention.sliding_window_pattern": [True, False, True, False],
    "attention.key_length_swa": 12,
    "attention.value_length_swa": 12,
    "rope.dimension_count_swa": 12,
    "embedding_length_per_layer_input": 20,
    "attention.shared_kv_layers": 2,
    "feed_forward_length": [80, 80, 160, 160],
}
_BY_LAYER = {"attention.head_count": [4, 6], "feed_forward_length": [80, 112], **_WIDE_HEADS}

#: What each needs beyond the common settings. A slash marks a further form of an architecture.
_SETTINGS = {
    **dict.fromkeys(("llama", "mistral3", "minicpm", "smollm3", "exaone"), _WIDE_HEADS),
    **dict.fromkeys(("qwen3", "gemma", "gemma2", "gemma3", "glm4"), _WIDE_HEADS),
    **dict.fromkeys(("ernie4_5", "seed_oss"), _WIDE_HEADS),
    "llama/experts": _EXPERTS,
    "granite": {"logit_scale": 1.0},
    "granitemoe": {"logit_scale": 1.0, **_EXPERTS, "expert_shared_feed_forward_length": 88},
    "llama4": {**_SIZED_EXPERTS, "interleave_moe_layer_step": 2, "block_count": 4},
    "deci": {
        "block_count": 4,
        "attention.head_count": [4, 4, 0, 4],
        "attention.head_count_kv": [2, 0, 0, 1],
        "feed_forward_length": [80, 0, 112, 48],
    },
    "qwen2vl": _SECTIONS,
    "qwen2moe": _SHARED,
    "qwen2moe/default sizes": _EXPERTS,
    "qwen3moe": _WIDE_HEADS | _SIZED_EXPERTS,
    "qwen3vl": _WIDE_HEADS | _SECTIONS,
    "qwen3vlmoe": _WIDE_HEADS | _SECTIONS | _SIZED_EXPERTS,
    "qwen3next": _DELTA_NET | _SHARED,
    "qwen35": _DELTA_NET | _SECTIONS,
    "qwen35moe": _DELTA_NET | _SECTIONS | _SHARED,
    "gemma-embedding": {**_WIDE_HEADS, **_WINDOW, "block_count": 6},
    "gemma3n": {**_WIDE_HEADS, **_WINDOW, "block_count": 22},
    "gemma4": _GEMMA4,
    "gemma4/experts": {**_GEMMA4, **_SIZED_EXPERTS, "embedding_length_per_layer_input": 0},
    "deepseek2": {
        **_LATENT,
        "attention.key_length": 44,
        "attention.value_length": 36,
        "attention.head_count_kv": 1,
        "attention.key_length_mla": 28,
        "attention.value_length_mla": 12,
    },
    "deepseek2/lite": {
        **_LATENT,
        **_ALL_HEADS,
        "attention.key_length": 28,
        "attention.value_length": 12,
        "block_count": 27,
        "attention.q_lora_rank": 0,
    },
    "gpt-oss": _WIDE_HEADS | _WINDOW | _SIZED_EXPERTS,
    "glm4moe": _WIDE_HEADS | _DENSE_FIRST,
    "command-r/plus": {"block_count": 64},
    "cohere2": {**_WINDOW, "logit_scale": 1.0, "block_count": 4},
    "olmoe": _EXPERTS | _ALL_HEADS,
    "minimax-m2": {**_WIDE_HEADS, **_SIZED_EXPERTS, "expert_gating_func": 2},
    "gptneox": {"use_parallel_residual": True},
    "openelm": _BY_LAYER,
    "lfm2": {"attention.head_count_kv": [0, 2], "shortconv.l_cache": 3},
    "mamba": {**_SSM, "attention.head_count": 0, "attention.head_count_kv": 0},
}
FORMS = sorted({*table_names("gguf"), *_SETTINGS})
#: Tensors that select a layout, or that the table takes without a look.
_SEEDS = {
    "gemma4": {"rope_freqs.weight": (12,)},
    "gemma4/experts": {"rope_freqs.weight": (12,), "blk.1.ffn_gate_inp.weight": (5, 64)},
}
_NO_SHAPE = (0,) * 5


class Sample(NamedTuple):
    keys: dict
    required: dict
    optional: dict

    def file(self, shapes):
        """A tensor whose shape is None is left out."""
        return gguf_file(self.keys, {name: Weight(each) for name, each in shapes.items() if each})


def sample(form, changes=None):
    architecture = form.partition("/")[0]
    table = LIBRARY.find(architecture)
    settings = _COMMON | _SETTINGS.get(form, {}) | (changes or {})
    for epsilon in ("attention.layer_norm_epsilon", "attention.layer_norm_rms_epsilon"):
        if table.has_setting(epsilon.replace(".", "_")):
            settings[epsilon] = 1e-5
    keys = {"general.architecture": architecture, **tokenizer_keys()}
    keys |= {f"{architecture}.{name}": value for name, value in settings.items()}
    values = {name.replace(".", "_"): value for name, value in settings.items()}
    values["token_count"] = len(BYTE_TOKENS)
    if table.has_setting("token_type_count"):
        keys["tokenizer.ggml.token_type_count"] = values["token_type_count"] = 3
    expectation = Expectation(LIBRARY, table, values)
    seeds = _SEEDS.get(form, {})
    required = _shapes(expectation, _required_names(expectation, seeds, settings["block_count"]))
    required |= seeds
    return Sample(keys, required, _optional(expectation, required))


def _required_names(expectation, seeds, layers):
    """A layer is looked into only if it has a tensor."""
    names = [*seeds, *(f"blk.{layer}.probe" for layer in range(layers))]
    return [*seeds, *expectation.compare(Stored(dict.fromkeys(names))).missing]


def _shapes(expectation, names):
    found = expectation.compare(Stored(dict.fromkeys(names, _NO_SHAPE)))
    assert found.unknowns == {}
    any_size = len(BYTE_TOKENS)
    return {
        name: tuple(any_size if size is None else size for size in shape)
        for name, shape in found.misshapen.items()
    }


def _optional(expectation, required):
    names = [
        prefix + entry.names[0] + (".weight" if entry.weight else "")
        for entry in entries_in_use(expectation.table)
        if entry.optional is not False and not entry.module
        for prefix in ("", "blk.0.", "blk.1.", "blk.2.", "blk.3.")
    ]
    shapes = _shapes(expectation, [*required, *names])
    return {name: shape for name, shape in shapes.items() if name not in required}
