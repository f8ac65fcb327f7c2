"""One module is laid out for all of its kind, and that must hide no module that differs."""

import pytest

import qlint
from qlint.rules.checks.quantizers import survey
from qlint.rules.checks.quantizers.kinds import lay_out_singly
from tests.rules.checks.quantizers.models import AT, MODEL, SCHEMES, tensors_of, write_model
from tests.rules.checks.quantizers.test_inventory import packings
from tests.support import found

EXPERTS = [f"model.layers.0.mlp.experts.{number}.up_proj" for number in range(5)]
BLOCKS = {"quant_method": "fp8", "activation_scheme": "dynamic", "weight_block_size": [32, 32]}
ODD = EXPERTS[3]
AS_WIDE = {"F16": "I16", "F32": "I32", "I32": "F32", "U32": "F32", "U8": "I8", "F8_E4M3": "I8"}


def in_blocks(n, k):
    return {".weight": ("F8_E4M3", [n, k]), ".weight_scale_inv": ("F32", [n // 32, k // 32])}


def with_experts(layout):
    return tensors_of(layout, dict.fromkeys(EXPERTS, layout))


def test_one_expert_with_the_wrong_scales():
    tensors = with_experts(in_blocks)
    write_model(tensors, BLOCKS, model_type="acme")
    assert found() == []
    write_model(tensors | {f"{ODD}.weight_scale_inv": ("F32", [2, 3])}, BLOCKS, model_type="acme")
    assert found() == [f"W quant-shape-mismatch {MODEL}#/{ODD}.weight_scale_inv/shape/1"]


def test_one_expert_without_its_scales():
    tensors = with_experts(in_blocks)
    del tensors[f"{ODD}.weight_scale_inv"]
    write_model(tensors, BLOCKS, model_type="acme")
    assert found() == [f"E quant-companion-missing {MODEL}#/{ODD}.weight"]


def test_experts_that_differ_from_the_first_may_differ_from_each_other():
    tensors = with_experts(in_blocks)
    tensors[f"{EXPERTS[2]}.weight_scale"] = tensors.pop(f"{EXPERTS[2]}.weight_scale_inv")
    del tensors[f"{ODD}.weight_scale_inv"]
    write_model(tensors, BLOCKS, model_type="acme")
    assert found() == [f"E quant-companion-missing {MODEL}#/{ODD}.weight"]


def test_an_expert_with_settings_of_its_own():
    layout, settings = SCHEMES["awq"]
    write_model(with_experts(layout), settings | {"dynamic": {ODD: {"group_size": 64}}})
    assert found() == [f"E quant-setting-mismatch {AT}/dynamic/{ODD}/group_size"]


def test_an_expert_of_another_size_keeps_its_own_shape():
    narrow = {ODD + suffix: part for suffix, part in in_blocks(32, 64).items()}
    described = packings(with_experts(in_blocks) | narrow, BLOCKS)
    shapes = [described[f"{expert}.weight"][2] for expert in EXPERTS]
    assert shapes == [[64, 64], [64, 64], [64, 64], [32, 64], [64, 64]]


def test_a_shared_module_is_not_of_the_kind_of_fp4_experts():
    def halved(n, k):
        return {".weight": ("I8", [n, k]), ".weight_scale": ("F32", [n, k // 16])}

    shared = "model.layers.0.mlp.shared.up_proj"
    tensors = tensors_of(in_blocks, {EXPERTS[0]: halved, shared: halved})
    described = packings(tensors, BLOCKS | {"expert_dtype": "fp4"})
    assert [described[f"{module}.weight"][3] for module in (EXPERTS[0], shared)] == [4, 8]


def test_only_a_linear_layer_needs_an_input_scale():
    def without_input_scale(n, k):
        return {".weight": ("F8_E4M3", [n, k]), ".weight_scale": ("F32", [1])}

    layout, settings = SCHEMES["fp8"]
    modules = ["model.embed_tokens", "model.layers.0.mlp.gate_proj"]
    write_model(tensors_of(layout, dict.fromkeys(modules, without_input_scale)), settings)
    assert found() == [f"E quant-companion-missing {MODEL}#/{modules[1]}.weight"]


def damaged(tensors):
    """The tensors as they are, and then with each of one expert's lost, retyped or reshaped."""
    yield tensors
    for name, (dtype, shape, *_) in tensors.items():
        if name.startswith(ODD):
            yield {other: part for other, part in tensors.items() if other != name}
            yield tensors | {name: (AS_WIDE[dtype], shape)}
            yield tensors | {name: (dtype, [1, *shape])}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_laying_out_by_kind_changes_nothing(scheme, monkeypatch):
    layout, settings = SCHEMES[scheme]
    for tensors in damaged(with_experts(layout)):
        write_model(tensors, settings)
        by_kind = qlint.lint(), qlint.show()
        with monkeypatch.context() as patch:
            patch.setattr(survey, "lay_out_by_kind", lay_out_singly)
            assert (qlint.lint(), qlint.show()) == by_kind
