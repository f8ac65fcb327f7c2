"""A model file that is only a pointer still has a size, a config and a tokenizer."""

import pytest

from tests.rules.checks.architecture.models import llama_config
from tests.support import found, lfs_pointer, lint, skipped, write

FILE = "model.safetensors"
TOKENIZER = {"model": {"vocab": {"a": 0, "b": 50}}}
PARTS = ["m-00001-of-00002.gguf", "m-00002-of-00002.gguf"]


def limit(each, maximum):
    policy = f'[[policy]]\nid = "fits"\neach = "{each}"\nrequire.nbytes.maximum = {maximum}\n'
    write({"qlint.toml": policy})


@pytest.mark.parametrize("each", ["file", "model"])
@pytest.mark.parametrize("name", ["m.gguf", "m.onnx", FILE, "flux.safetensors"])
def test_a_size_policy_goes_by_the_pointer(name, each):
    write({name: lfs_pointer(5000)})
    limit(each, 5000)
    assert found(payloads="present") == []
    limit(each, 4999)
    assert found(payloads="present") == [f"E fits {name}#"]
    assert found() == [f"E fits {name}#", f"W lfs-pointer {name}#"]


@pytest.mark.parametrize("names", [PARTS, ["m.onnx", "m.onnx_data"], ["m.onnx", "m.onnx.data"]])
def test_the_files_of_one_model_add_up(names):
    write(dict.fromkeys(names, lfs_pointer(5000)))
    limit("model", 10000)
    assert found(payloads="present") == []
    limit("model", 9999)
    assert found(payloads="present") == [f"E fits {names[0]}#"]
    limit("file", 4999)
    assert len(found(payloads="present")) == 2


@pytest.mark.parametrize("name", [PARTS[0], "model-00001-of-00002.safetensors"])
def test_a_part_alone_is_not_taken_for_the_model(name):
    write({name: lfs_pointer(5000)})
    limit("model", 9999)
    assert set(skipped()[name]) == {"fits", "payload-pointers"}


def test_a_pointer_that_states_no_size_is_a_skipped_check():
    write({"m.gguf": "/annex/objects/URL--m.gguf\n"})
    limit("file", 9999)
    assert set(skipped()["m.gguf"]) == {"fits", "payload-pointers"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"hidden_size": "32"}, ["E schema-violation config.json#/hidden_size"]),
        ({"layer_types": ["full_attention"]}, ["E layer-types-mismatch config.json#/layer_types"]),
        ({"eos_token_id": 50}, ["W special-id-out-of-range config.json#/eos_token_id"]),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4, "group_size": 128}}, []),
    ],
)
def test_the_config_is_checked(changes, expected):
    write({FILE: lfs_pointer(5000), "config.json": llama_config(**changes)})
    assert found(payloads="present") == found("config.json", payloads="present") == expected
    assert found(deep=True) == [*expected, f"W lfs-pointer {FILE}#"]


@pytest.mark.parametrize(
    ("config", "is_beyond"),
    [
        (llama_config(vocab_size=51), False),
        (llama_config(), True),
        (llama_config(model_type="acme"), True),
        ({"model_type": "bert", "vocab_size": 50}, True),
        ({"model_type": "wav2vec2", "vocab_size": 50}, False),
    ],
)
def test_the_tokenizer_is_held_against_the_config(config, is_beyond):
    write({FILE: lfs_pointer(5000), "config.json": config, "tokenizer.json": TOKENIZER})
    expected = ["E token-out-of-range tokenizer.json#/model/vocab/b"] * is_beyond
    assert found(payloads="present") == expected


@pytest.mark.parametrize("name", ["m.gguf", "m.onnx", FILE, "adapter_model.safetensors"])
def test_its_content_is_a_skipped_check(name):
    adapter = {"peft_type": "LORA", "r": 8, "target_modules": ["q_proj"], "modules_to_save": ["a"]}
    config = {"adapter_config.json": adapter} if "adapter" in name else {}
    write({name: lfs_pointer(5000), "config.json": llama_config(), **config})
    findings = lint(strict=True, payloads="present").findings
    assert [(each.path, each.message) for each in findings] == [
        (name, "content checks were skipped: Payloads are Git LFS pointers")
    ]
