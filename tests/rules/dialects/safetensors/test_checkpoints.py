"""The checks of a transformers folder that need no table. "acme" has none."""

import json

import pytest

from tests.builders import header_of, safetensors_file
from tests.rules.checks.architecture.models import llama_config, llama_shapes, save
from tests.rules.dialects.torch.builder import Saved, zip_file
from tests.support import found, lint, write

MODEL, INDEX = "model.safetensors", "model.safetensors.index.json"
SHARDS = [f"model-0000{n}-of-00002.safetensors" for n in (1, 2)]
EMBEDDING, UP = "model.embed_tokens.weight", "model.layers.0.mlp.up.weight"
CONFIG = {"model_type": "acme", "vocab_size": 10}


def layers(*numbers, parts=("attn.q", "mlp.up"), stack="model.layers"):
    return {f"{stack}.{n}.{part}.weight": ("F16", [4, 4]) for n in numbers for part in parts}


def experts(*numbers):
    return layers(*numbers, parts=("up",), stack="model.layers.0.mlp.experts")


TENSORS = {EMBEDDING: ("F16", [10, 4])} | layers(0, 1)


def one_file(tensors):
    return {MODEL: safetensors_file(header_of(tensors))}


def two_shards(tensors):
    homes = {name: SHARDS[number % 2] for number, name in enumerate(tensors)}
    files = {
        shard: safetensors_file(header_of({n: t for n, t in tensors.items() if homes[n] == shard}))
        for shard in SHARDS
    }
    return files | {INDEX: {"metadata": {}, "weight_map": homes}}


@pytest.fixture(params=[one_file, two_shards])
def check(request):
    """Findings with "weights" for the file that holds the tensor, however the model is split."""

    def run(settings=None, tensors=TENSORS):
        write({"config.json": CONFIG | (settings or {}), **request.param(tensors)})
        findings = found()
        for name in (*SHARDS, MODEL):
            findings = [each.replace(f"{name}#", "weights#") for each in findings]
        return findings

    return run


def renamed(old, new):
    return {name.replace(old, new, 1): tensor for name, tensor in TENSORS.items()}


OWN_CODE = {"auto_map": {"AutoModel": "modeling.Acme"}}
UNMERGED = TENSORS | {"model.layers.0.mlp.up.lora_A.default.weight": ("F16", [1, 4])}
SCALE = {f"{UP}_scale": ("F16", [1])}


@pytest.mark.parametrize(
    ("settings", "tensors"),
    [
        ({}, TENSORS),
        ({}, TENSORS | {"module.weight": ("F16", [4]), "conv_module.weight": ("F16", [4])}),
        ({}, TENSORS | {"not_orig_mod.weight": ("F16", [4])}),
        ({"speech_lora": {"r": 8}}, UNMERGED),
        ({}, TENSORS | {"norm._extra_state": ("U8", [0]), "pruned.weight": ("F16", [0, 4])}),
        ({}, TENSORS | {"position_ids": ("I32", [1, 8]), "mask.weight": ("BOOL", [4, 4])}),
        ({}, TENSORS | {"counts.weight": ("I32", [4])}),
        ({"quantization_bit": 8}, TENSORS | {UP: ("I8", [4, 4])}),
        ({}, TENSORS | layers(0, 2, stack="projector")),
        ({}, TENSORS | layers(0, 2, parts=("conv",), stack="codec.layers")),
        ({}, TENSORS | layers(40, 41, stack="draft.layers")),
        ({}, TENSORS | experts(0, 1, 2)),
        ({"vocab_size": 8}, TENSORS | {"lm_head.weight": ("F16", [8, 4])}),
        ({"vocab_size": 8, "padded_vocab_size": 10}, TENSORS),
        ({"vocab_size": 8, "additional_vocab_size": 2}, TENSORS),
        ({"vocab_size": 8, "pad_vocab_size_multiple": 5}, TENSORS),
        ({"vocab_size": 8, "text_config": {"vocab_size": 10}}, TENSORS),
        ({"vocab_size": 8}, TENSORS | {"decoder.embed_tokens.weight": ("F16", [8, 4])}),
        ({"pad_token_id": -1, "bos_token_id": None, "eos_token_id": [0, 9]}, TENSORS),
        ({"eos_token_id": 10, "architectures": ["AcmeModel"]}, TENSORS),
        ({"pad_token_id": 10, "num_codebooks": 4}, TENSORS),
        ({"num_hidden_layers": 2, "layer_types": ["a", "b"]}, TENSORS),
        (
            {"num_hidden_layers": 2, "num_nextn_predict_layers": 1, "layer_types": [*"abc"]},
            TENSORS | layers(2),
        ),
        ({"num_experts": 2, "num_experts_per_tok": 2}, TENSORS),
        ({"num_experts": 1, "num_experts_per_tok": 2}, TENSORS),
        ({"num_attention_heads": 4, "num_key_value_heads": 2}, TENSORS),
        ({"num_attention_heads": 4, "num_key_value_heads": 128, "kv_lora_rank": 8}, TENSORS),
        ({"intermediate_size": [4, 8], "tie_word_embeddings": 0, "torch_dtype": None}, TENSORS),
        ({"intermediate_size": "auto", **OWN_CODE}, TENSORS),
    ],
)
def test_healthy_models(check, settings, tensors):
    assert check(settings, tensors) == []


@pytest.mark.parametrize(
    ("settings", "tensors", "expected"),
    [
        *(
            ({}, renamed("", step), f"E tensor-name-wrapped /{step}{EMBEDDING}")
            for step in ("_orig_mod.", "module.", "base_model.model.", "module._orig_mod.")
        ),
        (
            {},
            renamed(".mlp", "._checkpoint_wrapped_module.mlp"),
            "E tensor-name-wrapped /model.layers.0._checkpoint_wrapped_module.mlp.up.weight",
        ),
        (OWN_CODE, renamed("", "module."), f"W tensor-name-wrapped /module.{EMBEDDING}"),
        ({"q_lora_rank": 4}, UNMERGED, f"E lora-not-merged /{list(UNMERGED)[-1]}"),
        (OWN_CODE, UNMERGED, f"W lora-not-merged /{list(UNMERGED)[-1]}"),
        ({}, dict.fromkeys(TENSORS, ("F16", [0])), f"E weight-empty /{EMBEDDING}/shape"),
        ({}, TENSORS | {UP: ("I8", [4, 4])}, f"E weight-dtype-undeclared /{UP}/dtype"),
        ({}, TENSORS | {UP: ("F8_E4M3", [4, 4])}, f"W weight-dtype-undeclared /{UP}/dtype"),
        ({}, TENSORS | {UP: ("F8_E4M3", [4, 4])} | SCALE, f"E weight-dtype-undeclared /{UP}/dtype"),
        ({}, TENSORS | layers(3), "W numbering-gap /model.layers.3.attn.q.weight"),
        ({}, layers(1, 2), "W numbering-gap /model.layers.1.attn.q.weight"),
        ({}, TENSORS | experts(0, 3), "W numbering-gap /model.layers.0.mlp.experts.3.up.weight"),
    ],
)
def test_a_fault_in_the_tensors(check, settings, tensors, expected):
    assert check(settings, tensors) == [expected.replace(" /", " weights#/")]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"vocab_size": 11}, "E vocab-size-mismatch /vocab_size"),
        ({"vocab_size": 8, "eos_token_id": 9}, "E vocab-size-mismatch /vocab_size"),
        ({"vocab_size": 8, **OWN_CODE}, "W vocab-size-mismatch /vocab_size"),
        ({"text_config": {"vocab_size": 8}}, "E vocab-size-mismatch /text_config/vocab_size"),
        ({"bos_token_id": 10, "eos_token_id": 10}, "W special-id-out-of-range /bos_token_id"),
        ({"eos_token_id": [2, 10]}, "W special-id-out-of-range /eos_token_id/1"),
        ({"pad_token_id": 10}, "E special-id-out-of-range /pad_token_id"),
        ({"pad_token_id": 10, **OWN_CODE}, "W special-id-out-of-range /pad_token_id"),
        ({"num_hidden_layers": 2, "layer_types": ["a"]}, "E layer-types-mismatch /layer_types"),
        (
            {"vision_config": {"num_hidden_layers": 1, "layer_types": []}},
            "E layer-types-mismatch /vision_config/layer_types",
        ),
        (
            {"n_routed_experts": 2, "num_experts_per_tok": 3},
            "E too-few-experts /num_experts_per_tok",
        ),
        (
            {"num_attention_heads": 4, "num_key_value_heads": 3},
            "E heads-indivisible /num_key_value_heads",
        ),
        ({"vocab_size": "10"}, "E schema-violation /vocab_size"),
        ({"vocab_size": 10.0}, "E schema-violation /vocab_size"),
        ({"head_dim": 8.0, "rope_theta": 10000.0}, "W schema-violation /head_dim"),
        ({"eos_token_id": [1, 2.0]}, "W schema-violation /eos_token_id/1"),
        ({"tie_word_embeddings": "false"}, "E schema-violation /tie_word_embeddings"),
        ({"text_config": {"eos_token_id": "2"}}, "E schema-violation /text_config/eos_token_id"),
        ({"dtype": "bf16"}, "W schema-violation /dtype"),
    ],
)
def test_a_fault_in_the_config(check, settings, expected):
    assert check(settings) == [expected.replace(" /", " config.json#/")]


@pytest.mark.parametrize(
    ("settings", "tensors"),
    [
        ({"num_hidden_layers": 3, "layer_types": ["a", "b"]}, TENSORS),
        ({"vocab_size": 20, "hidden_size": 8}, TENSORS),
        ({}, TENSORS | {UP: ("I8", [4, 4]), "model.layers.0.mlp.up.SCB": ("F32", [4])}),
    ],
)
def test_what_config_mismatch_reports_is_not_repeated(check, settings, tensors):
    assert [each.split()[1] for each in check(settings, tensors)] == ["config-mismatch"]


def test_padding_is_only_a_warning_where_the_embedding_ignores_it(check):
    tensors = renamed(EMBEDDING, "transformer.wte.weight")
    expected = ["W special-id-out-of-range config.json#/pad_token_id"]
    assert check({"pad_token_id": 10}, tensors) == expected


def test_a_quantizers_own_file_declares_the_dtype(check):
    write({"quant_model_description.json": {}})
    assert check({}, TENSORS | {UP: ("I8", [4, 4])}) == []


def test_a_repeated_key(check):
    check()
    write({"config.json": json.dumps(CONFIG).replace("{", '{"vocab_size": 3, ')})
    assert found() == ["W duplicate-key config.json#/vocab_size"]


@pytest.mark.parametrize(("settings", "is_reported"), [({}, True), ({"has_lora": True}, False)])
def test_an_adapter_beside_a_model(check, settings, is_reported):
    adapter = zip_file({"prompt_embeddings": Saved((2, 2))})
    write({"adapter_config.json": {"peft_type": "PROMPT_TUNING"}, "adapter_model.bin": adapter})
    expected = ["W adapter-beside-model adapter_config.json#/peft_type"] * is_reported
    assert check(settings) == found("adapter_model.bin") == expected


def test_no_tensors():
    write(one_file({}))
    assert found() == []
    write({"config.json": CONFIG})
    assert found() == [f"E no-tensors {MODEL}#"]


@pytest.mark.parametrize(
    ("name", "config"),
    [
        (MODEL, None),
        (MODEL, {"architecture": "resnet", "vocab_size": "x"}),
        ("a.safetensors", CONFIG),
    ],
)
def test_tensors_of_unknown_use_are_left_alone(name, config):
    tensors = {f"_orig_mod.{key}": ("I8", [0]) for key in UNMERGED | layers(3)}
    write({name: one_file(tensors)[MODEL]} | ({"config.json": config} if config else {}))
    assert found() == []


def test_diffusers_may_be_cast_to_fp8_but_not_wrapped():
    name = "diffusion_pytorch_model.safetensors"
    write({"config.json": {"_class_name": "Acme", "model_type": 3, "head_dim": "x"}})
    write({name: one_file({"up.weight": ("F8_E4M3", [4, 4])})[MODEL]})
    assert found() == []
    write({name: one_file({"_orig_mod.up.weight": ("F16", [4, 4])})[MODEL]})
    assert found() == [f"E tensor-name-wrapped {name}#/_orig_mod.up.weight"]


def test_an_index_alone_gets_the_checks_of_names():
    write({"config.json": CONFIG, INDEX: two_shards(renamed("", "module."))[INDEX]})
    assert found() == [f"E tensor-name-wrapped {INDEX}#/weight_map/module.{EMBEDDING}"]


@pytest.mark.parametrize(
    ("changes", "rename", "rule"),
    [
        ({}, "_orig_mod.{}".format, "tensor-name-wrapped"),
        ({}, lambda name: name.replace("q_proj", "q_proj.base_layer"), "lora-not-merged"),
        ({}, lambda name: name.replace("layers.1.", "layers.0."), "tensor-missing"),
        ({"vocab_size": 999}, str, "tensor-shape-mismatch"),
        ({"num_key_value_heads": 7}, str, "tensor-shape-mismatch"),
    ],
)
def test_a_table_and_these_rules_report_a_fault_once(changes, rename, rule):
    save(llama_config(**changes), {rename(name): shape for name, shape in llama_shapes().items()})
    assert [finding.rule for finding in lint().findings] == [rule]


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (SHARDS, "W"),
        (SHARDS[1:], "E"),
        ([name.replace("model", "model.fp16") for name in SHARDS], "W"),
        (["model-00000-of-00002.safetensors", SHARDS[0]], "W"),
        ([*SHARDS, MODEL], None),
        (["rank-00001-of-00002.safetensors"], None),
    ],
)
def test_shards_without_their_index(names, expected):
    write(dict.fromkeys(names, one_file(TENSORS)[MODEL]))
    assert found() == []
    write({"config.json": CONFIG})
    findings = [f"{expected} index-missing {names[0]}#"] if expected else []
    assert found() == found(names[-1]) == findings


def test_mlx_needs_no_index():
    header = header_of(TENSORS)
    shard = safetensors_file({"__metadata__": {"format": "mlx"}, **header}, 208)
    write({"config.json": CONFIG, **dict.fromkeys(SHARDS, shard)})
    assert found() == []
