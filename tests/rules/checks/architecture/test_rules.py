import os

import pytest

from tests.builders import header_of, safetensors_file
from tests.rules.checks.architecture.models import (
    INDEX,
    llama_config,
    llama_shapes,
    moe_config,
    moe_shapes,
    save,
    save_sharded,
    without,
)
from tests.support import ROOT, found, lint, write

FILE = "model.safetensors"
DOWN = "model.layers.1.mlp.down_proj.weight"
SURPLUS = "model.layers.2.self_attn.q_norm.weight"
OWN_CODE = {"auto_map": {"AutoModelForCausalLM": "modeling_acme.AcmeForCausalLM"}}


def messages():
    return [each.message for each in lint().findings]


def is_skipped():
    return any("architecture" in file.skipped_checks for file in lint().files)


@pytest.mark.parametrize("writer", [save, save_sharded])
def test_healthy_models(writer):
    writer(moe_config(), moe_shapes())
    assert (found(), is_skipped()) == ([], False)


def test_each_kind_has_its_own_id():
    shapes = without(llama_shapes(), DOWN) | {SURPLUS: (12,), "model.norm.weight": (31,)}
    save(llama_config(), shapes)
    assert sorted(zip(found(), messages(), strict=True)) == [
        (f"E tensor-missing {FILE}#", f'"{DOWN}" is absent'),
        (
            f"E tensor-shape-mismatch {FILE}#/model.norm.weight/shape",
            '"model.norm.weight" has shape [31], not [32]',
        ),
        (
            f"E tensor-unexpected {FILE}#/{SURPLUS}",
            f'"{SURPLUS}" is not a tensor of this llama model',
        ),
    ]


def test_a_fault_in_every_shard_is_one_finding_in_the_index():
    shapes = {n: (32, 28) if "down_proj" in n else shape for n, shape in llama_shapes().items()}
    save_sharded(llama_config(), shapes)
    first = "model.layers.0.mlp.down_proj.weight"
    assert found() == [f"E tensor-shape-mismatch {INDEX}#/weight_map/{first}"]
    assert messages() == [f'"{first}" has shape [32, 28], not [32, 56] (and 2 more like it)']


def test_an_index_without_shards_gets_the_name_checks():
    save_sharded(
        llama_config(intermediate_size=1), without(llama_shapes(), DOWN), with_shards=False
    )
    assert found() == [f"E tensor-missing {INDEX}#/weight_map"]


def test_a_wrong_setting_is_the_place():
    save(llama_config(intermediate_size=64), llama_shapes())
    assert found() == ["E tensor-shape-mismatch config.json#/intermediate_size"]
    assert messages() == [
        'intermediate_size is 64, but the tensors fit 56: "model.layers.0.mlp.gate_proj.weight" '
        "has shape [56, 32], not [64, 32] (and 8 more)"
    ]


def test_a_setting_that_is_left_out_is_blamed_at_the_root():
    save(without(llama_config(), "num_key_value_heads"), llama_shapes())
    assert found() == ["E tensor-shape-mismatch config.json#"]
    assert messages()[0].startswith("num_key_value_heads defaults to 4, but the tensors fit 2")


def test_a_setting_that_causes_two_kinds_of_fault_gives_one_finding():
    save(moe_config(n_routed_experts=6), moe_shapes())
    assert found() == ["E tensor-shape-mismatch config.json#/n_routed_experts"]


def test_an_absent_layer():
    save(llama_config(), without(llama_shapes(), "layers.1."))
    assert found() == [f"E tensor-missing {FILE}#"]
    assert messages() == ['all of "model.layers.1" is absent']


def test_a_misnamed_tensor_is_one_finding():
    typo = DOWN.replace("down", "dwn")
    save(llama_config(), without(llama_shapes(), DOWN) | {typo: (32, 56)})
    assert found() == [f"E tensor-missing {FILE}#/{typo}"]


def test_another_architectures_tensors_are_one_finding():
    save(llama_config(), {"encoder.stem.weight": (2, 2), "encoder.stem.bias": (2,)})
    assert found() == [f"E tensor-missing {FILE}#"]
    assert messages() == ["no tensor has a name that llama uses"]


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"num_hidden_layers": 10**9}, "/model.layers.2.input_layernorm.weight"),
        ({"num_hidden_layers": 2}, "/model.layers.2.input_layernorm.weight"),
        ({"hidden_size": 64}, "/model.embed_tokens.weight/shape/1"),
        ({"hidden_size": 64, "intermediate_size": 8}, "/model.embed_tokens.weight/shape/1"),
    ],
)
def test_the_table_makes_a_config_mismatch_an_error_and_adds_nothing(changes, pointer):
    save(llama_config(**changes), llama_shapes())
    assert found() == [f"E config-mismatch {FILE}#{pointer}"]
    save(llama_config(**changes, model_type="acme"), llama_shapes())
    assert found() == [f"W config-mismatch {FILE}#{pointer}"]


def test_a_wrong_layer_count_hides_no_other_fault():
    save(llama_config(num_hidden_layers=4), without(llama_shapes(), DOWN))
    assert sorted(each.split()[1] for each in found()) == ["config-mismatch", "tensor-missing"]


def test_a_table_that_fits_overrules_the_guess_at_the_layer_count():
    save(moe_config(), moe_shapes() | {"model.layers.3.eh_proj.weight": (32, 64)})
    assert found() == []


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (llama_config(model_type="acme"), 'The architecture "acme" has no table'),
        (llama_config(architectures=["Acme"]), 'The class "Acme" has no table'),
        (llama_config(**OWN_CODE), "The model brings its own code"),
    ],
)
def test_another_layout_is_a_skipped_check_that_names_its_cause(cli, config, cause):
    save(config, llama_shapes() | {SURPLUS: (12,)})
    assert (found(), is_skipped()) == ([], True)
    result = cli()
    assert cause in result.out + result.err


def test_a_model_with_its_own_code_gets_warnings_for_accidents():
    save(llama_config(**OWN_CODE), without(llama_shapes(), "down_proj"))
    assert found() == [f"W tensor-missing {FILE}#"]
    save(llama_config(**OWN_CODE, intermediate_size=64), llama_shapes())
    assert found() == ["W tensor-shape-mismatch config.json#/intermediate_size"]


def test_code_for_the_tokenizer_alone_changes_no_layout():
    save(llama_config(auto_map={"AutoTokenizer": "a.B"}), llama_shapes() | {SURPLUS: (12,)})
    assert found() == [f"E tensor-unexpected {FILE}#/{SURPLUS}"]


def test_an_unknown_class_may_drop_a_kind_of_tensor_but_not_one_of_a_kind():
    save(llama_config(architectures=["Acme"]), without(llama_shapes(), "down_proj"))
    assert (found(), is_skipped()) == ([], True)
    save(llama_config(architectures=["Acme"]), without(llama_shapes(), DOWN))
    assert found() == [f"W tensor-missing {FILE}#"]


def test_a_sentence_embedding_model_needs_no_head():
    save(llama_config(), without(llama_shapes(), "lm_head"))
    assert found() == ["E tensor-missing config.json#"]
    write({"modules.json": []})
    assert found() == []


def test_an_index_for_another_loader_is_left_alone():
    index = {"metadata": {}, "weight_map": {"output.weight": "consolidated-1.safetensors"}}
    write({"config.json": llama_config(), "consolidated.safetensors.index.json": index})
    assert found() == []


def _gptq(inputs=56):
    stem = DOWN.removesuffix("weight")
    packed = {"qweight": (inputs // 8, 32), "qzeros": (inputs // 8, 4), "scales": (inputs // 8, 32)}
    packed = {stem + name: shape for name, shape in packed.items()} | {f"{stem}g_idx": (inputs,)}
    dtypes = {name: "F16" if name.endswith("scales") else "I32" for name in packed}
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 8}
    shapes = without(llama_shapes(), DOWN) | packed
    return llama_config(quantization_config=settings), shapes, dtypes


def test_a_packed_weight_is_compared_by_its_logical_shape():
    ours = ["tensor-missing", "tensor-unexpected", "tensor-shape-mismatch"]
    save(*_gptq())
    assert found(select=ours) == []
    save(*_gptq(inputs=64))
    assert [each.message for each in lint(select=ours).findings] == [
        f'"{DOWN}" unpacks to shape [32, 64], not [32, 56]'
    ]


def test_packed_tensors_that_nothing_declares_are_one_error():
    config, shapes, dtypes = _gptq()
    save(without(config, "quantization_config"), shapes, dtypes)
    assert found() == [f"E config-mismatch {FILE}#/{DOWN.removesuffix('weight')}qweight"]


def test_a_weight_of_an_unknown_quantizer_is_known_by_name_alone():
    config = llama_config(quantization_config={"quant_method": "acme"})
    save(config, llama_shapes() | {DOWN: (32, 7)}, {DOWN: "I32"})
    assert found() == []
    save(config, llama_shapes() | {DOWN: (32, 7)})
    assert found() == [f"E tensor-shape-mismatch {FILE}#/{DOWN}/shape"]


def _manuals_blocks():
    text = (ROOT / "docs/architectures.md").read_text("utf-8")
    return [block.partition("```")[0] for block in text.split("```toml\n")[1:]]


def test_the_manuals_own_table():
    write(dict(zip(["qlint.toml", "acme.toml"], _manuals_blocks(), strict=True)))
    config = llama_config(model_type="acme", architectures=["AcmeForCausalLM"], first_size=56)
    gates = {"weight": (4, 32), "bias": (4,)}
    gates = {f"model.layers.{n}.self_attn.gate.{k}": v for n in range(3) for k, v in gates.items()}
    save(config | OWN_CODE, llama_shapes() | gates)
    assert (found(), is_skipped()) == ([], False)
    save(config | OWN_CODE, llama_shapes() | gates | {SURPLUS: (12,)})
    assert found() == [f"E tensor-unexpected {FILE}#/{SURPLUS}"]


def test_a_table_that_extends_its_own_name_amends_the_built_in_one():
    table = 'name = "llama"\nextends = ["llama"]\nextras = ["*.q_norm.weight"]\n'
    write({"qlint.toml": 'architectures = ["llama.toml"]\n', "llama.toml": table})
    save(llama_config(), without(llama_shapes(), "layers.0.mlp.up") | {SURPLUS: (12,)})
    assert found() == [f"E tensor-missing {FILE}#"]


_DOUBLING = "".join(f'[modules.m{n}]\na = "m{n + 1}"\nb = "m{n + 1}"\n' for n in range(14))


@pytest.mark.parametrize(
    ("table", "reason"),
    [
        ('extends = ["lama"]', 'it extends "lama", and there is no such table'),
        ('[modules.model]\nw = ["hiden_size"]', 'no setting "hiden_size"'),
        ('[modules.model]\nw = "nowhere"', 'no module "nowhere"'),
        ('[modules.model]\nw = ["2 ** 8"]', "uses syntax that tables do not have"),
        ('[modules.model]\nw = "model"', "contains itself"),
        ('[let]\na = "b"\nb = "a"\n[modules.model]\nw = ["a"]', "is defined by itself"),
        (f'[modules.model]\nw = "m0"\n{_DOUBLING}[modules.m14]', "members"),
    ],
)
def test_a_wrong_table_is_refused_with_its_reason(cli, table, reason):
    write({"qlint.toml": 'architectures = ["a.toml"]\n', "a.toml": f'name = "acme"\n{table}\n'})
    save(llama_config(model_type="acme"), llama_shapes())
    result = cli()
    assert result.status == 2
    assert 'the architecture table "acme"' in result.err
    assert reason in result.err
    assert "Traceback" not in result.err


def test_mlx_may_drop_a_kind_of_tensor_but_not_one_of_a_kind():
    def save_as_mlx(shapes):
        header = header_of({name: ("F16", shape) for name, shape in shapes.items()})
        size = max(entry["data_offsets"][1] for entry in header.values())
        content = safetensors_file({"__metadata__": {"format": "mlx"}, **header}, size)
        write({"config.json": llama_config(), FILE: content})

    save_as_mlx(without(llama_shapes(), "down_proj"))
    assert (found(), is_skipped()) == ([], True)
    save_as_mlx(without(llama_shapes(), DOWN))
    assert found() == [f"E tensor-missing {FILE}#"]


def test_a_quantizer_may_rename_layers():
    shapes = {name.replace("up_proj", "up_fused"): shape for name, shape in llama_shapes().items()}
    save(llama_config(quantization_config={"quant_method": "acme"}), shapes)
    assert (found(), is_skipped()) == ([], True)


@pytest.mark.parametrize(
    ("name", "is_reported"),
    [
        ("model.norm.weigth", True),
        ("model.norm.weights", True),
        ("model.nrom.weight", True),
        ("model.nom.weight", True),
        ("model.nurm.weight", True),
        ("model.norm.qweight", False),
        ("model.norm.weight2", False),
        ("model.norm.wieghts", False),
        ("model.qnorm.weight", False),
    ],
)
def test_a_typo_is_not_taken_for_a_quantizers_name(name, is_reported):
    shapes = without(llama_shapes(), "model.norm.weight") | {name: (32,)}
    save(llama_config(quantization_config={"quant_method": "acme"}), shapes)
    # Under another last word it may still be a quantizer's tensor, so it is not blamed.
    place = f"/{name}" if name.endswith(".weight") else ""
    assert found() == [f"E tensor-missing {FILE}#{place}"] * is_reported


def test_a_name_among_a_quantizers_others_is_no_typo():
    shapes = without(llama_shapes(), DOWN) | {f"{DOWN}s": (32, 7), f"{DOWN}s_scale": (32,)}
    save(llama_config(quantization_config={"quant_method": "acme"}), shapes)
    assert found() == []


def test_a_setting_of_the_wrong_type_is_a_skipped_check():
    save(llama_config(head_dim=[12]), llama_shapes())
    assert (found(select=["tensor-shape-mismatch"]), is_skipped()) == ([], True)


def test_the_layer_rules_repeat_nothing():
    shapes = without(llama_shapes(8), "layers.3.mlp.up") | {DOWN: (32, 8)}
    save(llama_config(num_hidden_layers=8), shapes)
    assert sorted(each.split()[1] for each in found()) == [
        "tensor-missing",
        "tensor-shape-mismatch",
    ]


def test_a_draft_model_is_not_held_to_the_model_that_it_serves():
    shapes = without(llama_shapes(1), "norm", "lm_head") | {"fc.weight": (32, 64)}
    save(llama_config(num_hidden_layers=1), shapes)
    assert (found(), is_skipped()) == ([], True)


def test_a_variant_is_checked_like_the_main_file():
    save(llama_config(), without(llama_shapes(), DOWN))
    os.rename(FILE, "model.fp16.safetensors")
    assert found() == ["E tensor-missing model.fp16.safetensors#"]


def test_a_variant_beside_the_main_file_may_be_packed_otherwise():
    save(*_gptq())
    os.rename(FILE, "model.int4.safetensors")
    save(llama_config(), llama_shapes())
    assert found() == []


def test_a_doubled_prefix_is_a_warning_since_transformers_5_drops_it():
    shapes = {f"model.{name}": shape for name, shape in llama_shapes().items()}
    save(llama_config(), shapes)
    assert found() == [f"W tensor-unexpected {FILE}#/model.model.layers.0.input_layernorm.weight"]
    save(llama_config(**OWN_CODE), shapes)
    assert found() == []


def test_a_lost_layer_of_a_deep_model_with_no_table_is_one_finding():
    config = llama_config(model_type="acme", num_hidden_layers=8)
    save(config, without(llama_shapes(8), "layers.3."))
    assert [each.split()[1] for each in found()] == ["layer-tensor-missing"]
