"""No spoilt value in a manifest or a companion crashes a rule. See `tests.fuzz.campaign`."""

import os
import random
import shutil
from functools import partial

import pytest

from tests import builders
from tests.fuzz.campaign import add_policies, spoilable, trial
from tests.rules.checks.architecture import models as architectures
from tests.rules.checks.conversion import models as conversions
from tests.rules.checks.quantizers import models as quantizers
from tests.rules.checks.tokenizer import test_tokenizers
from tests.rules.dialects.ai_hub import test_ai_hub_genie
from tests.rules.dialects.onnx import decoders
from tests.rules.dialects.onnx.support import save
from tests.rules.dialects.safetensors import test_adapters
from tests.rules.dialects.tensor_cache import mlc_models
from tests.support import EXAMPLES, found, write

TRIALS_PER_FILE = int(os.environ.get("QLINT_MUTATIONS", 8))


def example(folder):
    shutil.copytree(EXAMPLES / folder, ".", dirs_exist_ok=True)


def quantized(scheme):
    layout, settings = quantizers.SCHEMES[scheme]
    quantizers.write_model(quantizers.tensors_of(layout), settings)


def with_own_settings_file(scheme):
    layout, settings = quantizers.SCHEMES[scheme]
    write({"model.safetensors": quantizers.file_of(quantizers.tensors_of(layout))})
    if scheme == "modelopt":
        write({"hf_quant_config.json": {"quantization": settings}, "config.json": {}})
    else:
        write({"quantize_config.json": settings, "config.json": {}})


def sharded_experts():
    architectures.save_sharded(architectures.moe_config(), architectures.moe_shapes())


def with_tokenizer():
    write(test_tokenizers.checkpoint())
    write({"special_tokens_map.json": {"eos_token": "</s>"}, "added_tokens.json": {"</s>": 4}})


def mlc():
    cache = mlc_models.manifest(mlc_models.records())
    write({"tensor-cache.json": cache, "mlc-chat-config.json": mlc_models.chat_config()})
    write(builders.shard_files(cache))


def genai():
    save(decoders.decoder())
    write({"genai_config.json": decoders.CONFIG})


def with_mod_list():
    measurements = builders.inc_fp8()
    write({"a_hooks_maxabs.json": measurements})
    write({"a_hooks_maxabs_mod_list.json": list(measurements["Nodes"])})


def converted():
    tensors = conversions.checkpoint(layers=1)
    conversions.save("source", tensors, conversions.config(layers=1))
    conversions.save_gguf(conversions.gguf_tensors(tensors), layers=1)


MODELS = {
    **{each.name: partial(example, each) for each in sorted((EXAMPLES / "healthy").iterdir())},
    **{name: partial(example, name) for name in ("aligned", "declared")},
    **{name: partial(quantized, name) for name in quantizers.SCHEMES},
    "quantize-config": partial(with_own_settings_file, "gptq"),
    "hf-quant-config": partial(with_own_settings_file, "modelopt"),
    "experts": sharded_experts,
    "tokenizer": with_tokenizer,
    "adapter": test_adapters.check,
    "mlc": mlc,
    "genie": test_ai_hub_genie.write_bundle,
    "genai": genai,
    "conversion": converted,
    "mod-list": with_mod_list,
}


@pytest.mark.parametrize("name", MODELS)
def test_a_spoilt_model_crashes_nothing(name):
    MODELS[name]()
    add_policies(".")
    assert found() == []
    generator, files = random.Random(name), spoilable(".")
    assert files
    for path in files * TRIALS_PER_FILE:
        errors, change = trial(".", path, generator)
        assert errors == [], change
