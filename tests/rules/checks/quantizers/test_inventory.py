import json
from pathlib import Path

import pytest

from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import MODULES, SCHEMES, UP, tensors_of, write_model
from tests.support import lint, write

PLUGIN = '''
import json
from qlint.api import rule

@rule("packings", "note")
def packings(model, context):
    """Writes down each tensor's packing."""
    with open("packings.txt", "w") as file:
        json.dump({item.name: item.packing for item in context.inventory(model).items}, file)
    yield from ()
'''


def packings(tensors, settings, **config):
    write_model(tensors, settings, **config)
    write({"plugin.py": PLUGIN})
    lint(plugins="plugin.py")
    return json.loads(Path("packings.txt").read_text())


@pytest.mark.parametrize("scheme", SCHEMES)
def test_every_part_names_its_weight(scheme):
    layout, settings = SCHEMES[scheme]
    bits = 8 if "fp8" in scheme else 4
    expected = {}
    for module, shape in MODULES.items():
        values, *parts = layout(*shape)
        weight = f"{module}.weight"
        expected[module + values] = [weight, True, None if scheme == "bnb" else list(shape), bits]
        expected |= {module + part: [weight, False, None, None] for part in parts}
    assert packings(tensors_of(layout), settings) == expected


def test_a_kv_scale_belongs_to_a_weight_that_exists():
    scalar = ("F32", [1])
    tensors = {"a.qkv_proj.weight": ("F16", [6, 2]), "a.k_scale": scalar, "b.k_scale": scalar}
    assert packings(tensors, SCHEMES["ct"][1]) == {
        "a.qkv_proj.weight": None,
        "a.k_scale": ["a.qkv_proj.weight", False, None, None],
        "b.k_scale": None,
    }


def test_padding_leaves_the_inputs_open_unless_a_tensor_counts_them():
    tensors = {UP + suffix: part for suffix, part in models.gptq(32, 40).items()}
    settings = {"quant_method": "gptq", "bits": 4}
    assert packings(tensors, settings)[f"{UP}.qweight"][2] == [32, None]
    tensors[f"{UP}.g_idx"] = "I32", [36]
    assert packings(tensors, settings)[f"{UP}.qweight"][2] == [32, 36]


@pytest.mark.parametrize(("model_type", "shape"), [("gpt2", [64, 96]), ("gpt_bigcode", [96, 64])])
def test_a_conv1d_weight_has_its_inputs_first(model_type, shape):
    tensors = {f"c_fc{suffix}": part for suffix, part in models.gptq(96, 64).items()}
    assert packings(tensors, SCHEMES["gptq"][1], model_type=model_type)["c_fc.qweight"][2] == shape


def test_the_scale_of_a_kv_cache_belongs_to_a_fused_projection():
    layout, settings = SCHEMES["ct"]
    block = "model.layers.2.self_attn"
    tensors = tensors_of(layout, {f"{block}.o_proj": layout, f"{block}.qkv_proj": layout})
    tensors[f"{block}.k_scale"] = ("F32", [1])
    assert packings(tensors, settings)[f"{block}.k_scale"][0] == f"{block}.qkv_proj.weight"
