"""A byte-order mark or UTF-16 is as grave as the file's loader makes it."""

import json

import pytest

from tests import builders
from tests.rules.checks.tokenizer.test_tokenizers import checkpoint, mlc_folder
from tests.support import found, write

CHECKPOINT = checkpoint() | {"added_tokens.json": {}, "special_tokens_map.json": {}}
CHECKPOINT["config.json"] |= {"model_type": "tiny"}
ADAPTER = {
    "adapter_model.safetensors": CHECKPOINT["model.safetensors"],
    "adapter_config.json": {"peft_type": "LORA", "r": 8, "target_modules": ["q_proj"]},
}


def alone(name, data):
    return {name: data}, name


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("severity", "files", "name"),
    [
        *(("E", CHECKPOINT, name) for name in CHECKPOINT if name.endswith(".json")),
        ("E", CHECKPOINT | {"quantize_config.json": {"bits": 4}}, "quantize_config.json"),
        ("E", CHECKPOINT | {"hf_quant_config.json": {}}, "hf_quant_config.json"),
        ("E", ADAPTER, "adapter_config.json"),
        ("E", mlc_folder(), "mlc-chat-config.json"),
        ("E", mlc_folder(), "tensor-cache.json"),
        ("E", *alone("model.safetensors.index.json", builders.safetensors_index())),
        ("E", *alone("model.encodings", builders.aimet())),
        ("E", *alone("fp8_hooks_maxabs.json", builders.inc_fp8())),
        ("W", *alone("model.json", builders.tfjs())),
        ("W", *alone("model.espresso.shape", builders.espresso())),
    ],
)
def test_the_mark_adds_one_finding(severity, files, name, encoding):
    write(files)
    before = found()
    write({name: json.dumps(files[name]).encode(encoding)})
    assert sorted(found()) == sorted([*before, f"{severity} byte-order-mark {name}#"])
