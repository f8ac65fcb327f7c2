"""Each conversion table against the architecture tables on both of its sides."""

import json
import re
from pathlib import Path
from types import SimpleNamespace

import jsonschema
import numpy as np
import pytest

from qlint.api import ModelSettings, Setting, SourceModel, Tile, Weight
from qlint.rules.checks.architecture.stored import Stored
from qlint.rules.checks.conversion.comparison.by_name import pair_by_name
from qlint.rules.checks.conversion.comparison.matrices import Heads, Matrix, transformed
from qlint.rules.checks.conversion.comparison.source import Source, by_plain_name
from qlint.rules.checks.conversion.comparison.tables import find_recipe, read_converter
from qlint.rules.tables import FOLDER
from tests.rules.checks.architecture.support import expectation, table_names
from tests.rules.dialects.gguf.architectures import sample
from tests.rules.dialects.gguf.models import BYTE_TOKENS
from tests.rules.dialects.tensor_cache import mlc_models as mlc
from tests.support import ROOT

CONVERTERS = [path.stem for path in sorted(Path(FOLDER, "conversions").glob("*.toml"))]

GGUF_SIZES = {
    "vocab_size": len(BYTE_TOKENS),
    "hidden_size": 64,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 72,
}
WIDE = {"head_dim": 24}
EXPERTS = {"num_experts": 5, "moe_intermediate_size": 56}
LATENT = {
    "n_routed_experts": 5,
    "moe_intermediate_size": 56,
    "n_shared_experts": 3,
    "first_k_dense_replace": 1,
    "kv_lora_rank": 36,
    "q_lora_rank": 44,
    "qk_rope_head_dim": 8,
    "qk_nope_head_dim": 20,
    "v_head_dim": 12,
    "num_key_value_heads": 4,
}
ALL_HEADS = {"num_key_value_heads": 4}
MAMBA = {"intermediate_size": 128, "time_step_rank": 6}
#: By the source's model type: the form of GGUF, and the settings that fit its sample.
GGUF = {
    **dict.fromkeys(("llama", "mistral"), ("llama", WIDE)),
    **{name: (name, WIDE) for name in ("smollm3", "qwen3", "gemma", "gemma2", "seed_oss")},
    **{name: (name, {}) for name in ("granite", "qwen2", "stablelm", "phi3", "starcoder2")},
    **dict.fromkeys(("olmo2", "olmo3"), ("olmo2", {})),
    **dict.fromkeys(
        ("bert", "roberta", "xlm-roberta"), ("bert", ALL_HEADS | {"type_vocab_size": 3})
    ),
    **dict.fromkeys(("mamba", "falcon_mamba"), ("mamba", MAMBA)),
    **dict.fromkeys(("deepseek_v2", "deepseek_v3"), ("deepseek2", LATENT)),
    "ministral3": ("mistral3", WIDE),
    "mixtral": ("llama/experts", {"num_local_experts": 5}),
    "cohere": ("command-r", {}),
    "cohere2": ("cohere2", {"num_hidden_layers": 4}),
    "exaone4": ("exaone4", {}),
    "qwen2_moe": ("qwen2moe", EXPERTS | {"shared_expert_intermediate_size": 88}),
    "qwen3_moe": ("qwen3moe", WIDE | EXPERTS),
    "olmoe": ("olmoe", ALL_HEADS | {"num_experts": 5}),
    "gemma3_text": ("gemma3", WIDE),
    "phi": ("phi2", {}),
    "gpt2": ("gpt2", ALL_HEADS | {"n_inner": 80}),
    "gpt_neox": ("gptneox", ALL_HEADS),
}
#: Where the source's model type is another.
MLC_SOURCES = {"gemma3": "gemma3_text", "qwen3_5": "qwen3_5_text", "bert-bge": "bert"}
MLC_SETTINGS = {
    # Their heads span the hidden size, and those of MLC's samples do not.
    "stablelm": {"hidden_size": mlc.QUERY},
    "gpt_neox": {"hidden_size": mlc.QUERY},
    "bert": {"max_position_embeddings": 512},
    "qwen3_5_text": {"layer_types": ["linear_attention", "full_attention"]},
}


def _internlm(name, shape):
    if "gate_up_proj" not in name:
        return {name: shape}
    return {name.replace("gate_up_proj", part): (mlc.INNER, mlc.HIDDEN) for part in ("w1", "w3")}


def _phi3_vision(name, shape):
    for old, new in {
        "embd": "embed_tokens",
        ".h.": ".layers.",
        ".ln.": ".input_layernorm.",
        "mixer.out_proj": "self_attn.o_proj",
        "mixer": "self_attn",
        "vision_embed_tokens": "model.vision_embed_tokens",
        "linear_1": "0",
        "linear_2": "2",
    }.items():
        name = name.replace(old, new)
    return {name: shape}


#: Checkpoints that bring their own code have no table: the source of each of MLC's tensors.
OWN_CODE = {
    "internlm2": _internlm,
    "phi-msft": lambda name, shape: {name.replace("embd", "embd.wte"): shape},
    "phi3_v": _phi3_vision,
}


def source_shapes(config):
    """What the architecture's table asks of a checkpoint."""
    if origin := OWN_CODE.get(config["model_type"]):
        converted = mlc.MODELS[config["model_type"]][1].items()
        return {name: shape for each in converted for name, shape in origin(*each).items()}
    table = expectation(config).table
    ending = "Model" if "bert" in table.name else "ForCausalLM"
    ending = "LMHeadModel" if table.name == "gpt2" else ending
    expected, names = expectation(config | {"architectures": [table.classes[0] + ending]}), set()
    for _depth in range(4):
        found = expected.compare(Stored(dict.fromkeys(names, (0,) * 5)))
        names |= set(found.missing)
        for gap in found.gaps:
            names |= {f"{gap.prefix}{gap.first + n}.probe" for n in range(gap.size)}
    assert found.unknowns == {}
    return {name: tuple(shape) for name, shape in found.misshapen.items()}


def weights(shapes):
    return [Weight(None, name, shape, "", None) for name, shape in shapes.items()]


def pair(converter, target, config, converted):
    def setting(key):
        return Setting(config[key], (key,))

    shapes = source_shapes(config)
    settings = ModelSettings(
        model_type=setting("model_type"),
        heads=setting("num_attention_heads"),
        kv_heads=setting("num_key_value_heads"),
    )
    model = SimpleNamespace(weights=lambda _: weights(shapes))
    context = SimpleNamespace(model_settings=lambda _: settings)
    source = Source(SourceModel(model, context, "source"))
    recipe = find_recipe(converter, config["model_type"], target)
    return pair_by_name(by_plain_name(weights(converted)), source, recipe)


def faults(pairing):
    misfits = [(each.weight.name, each.weight.shape, each.expected) for each in pairing.misfits]
    return misfits + [each.name for each in pairing.lost]


@pytest.mark.parametrize("converter", CONVERTERS)
def test_a_table_fits_its_schema_and_uses_its_families(converter):
    schema = json.loads((ROOT / "schemas/conversion.schema.json").read_text("utf-8"))
    table = read_converter(converter)
    jsonschema.validate(table, schema)
    recipes = [*table["conversions"], *table["families"].values()]
    assert {name for each in recipes for name in each.get("extends", ())} == set(table["families"])


def test_every_conversion_is_tried_below():
    targets = {form.partition("/")[0] for form, _ in GGUF.values()}
    conversions = read_converter("gguf")["conversions"]
    assert {name for each in conversions for name in each["to"]} == targets
    assert {name for each in conversions for name in each["from"]} - set(GGUF) == {
        *("gemma3", "mistral3")  # their text models are tried
    }
    covered = {name for each in read_converter("mlc")["conversions"] for name in each["to"]}
    assert set(table_names("mlc")) - covered == {"clip_vision_model"}  # a part of phi3_v
    assert covered - set(mlc.MODELS) == {"gpt2"}


@pytest.mark.parametrize("model_type", GGUF)
def test_each_tensor_has_its_place_in_gguf(model_type):
    form, settings = GGUF[model_type]
    config = GGUF_SIZES | settings | {"model_type": model_type}
    heads = {"attention.head_count_kv": 4} if settings.get("num_key_value_heads") else {}
    _, required, optional = sample(form, None if form == "deepseek2" else heads)
    if form == "phi3":  # llama.cpp takes Q, K and V either way, and the converter keeps them fused
        required = {n: s for n, s in required.items() if not re.search(r"attn_[qkv]\.", n)}
        required |= {f"blk.{layer}.attn_qkv.weight": (128, 64) for layer in range(2)}
    pairing = pair("gguf", form.partition("/")[0], config, required | optional)
    assert faults(pairing) == []
    assert set(pairing.unplaced) - set(optional) == set()
    assert set(required) <= {each.weight.name for each in pairing.pairs}


@pytest.mark.parametrize("target", mlc.MODELS)
def test_each_tensor_has_its_place_in_mlc(target):
    settings, shapes = mlc.MODELS[target]
    model_type = MLC_SOURCES.get(target, target)
    config = mlc.SIZES | settings | MLC_SETTINGS.get(model_type, {}) | {"model_type": model_type}
    wide = {mlc.HIDDEN: config["hidden_size"]}
    shapes = {name: tuple(wide.get(size, size) for size in shapes[name]) for name in shapes}
    pairing = pair("mlc", target, config, shapes)
    assert (faults(pairing), pairing.unplaced) == ([], [])
    assert {each.weight.name for each in pairing.pairs} == set(shapes)


ROWS = np.arange(48 * 3, dtype="float32").reshape(48, 3)
BY_GROUP = ROWS.reshape(2, 4, 6, 3)
BY_HEAD = ROWS.reshape(4, 12, 3)


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("transpose", ROWS.T),
        ("add-one", ROWS + 1),
        ("interleave-queries", ROWS.reshape(4, 2, 6, 3).swapaxes(1, 2)),
        ("interleave-keys", ROWS.reshape(2, 2, 12, 3).swapaxes(1, 2)),
        (
            "regroup-heads",
            np.concatenate([p.reshape(-1, 3) for p in np.split(BY_GROUP, [2, 3], 1)]),
        ),
        ("drop-first-rows", ROWS[2:]),
        ("latent-keys", BY_HEAD[:, :7].swapaxes(1, 2)),
        ("latent-values", BY_HEAD[:, 7:]),
    ],
)
def test_a_transform_equals_its_numpy_form(transform, expected):
    source = Matrix(48, 3, lambda rows, columns: Tile(ROWS[np.ix_(rows, columns)]))
    matrix = transformed(transform, source, Heads(4, 2), expected.shape)
    values = matrix.read(np.arange(matrix.height), np.arange(matrix.width)).values
    assert values.tolist() == expected.reshape(-1, expected.shape[-1]).tolist()
