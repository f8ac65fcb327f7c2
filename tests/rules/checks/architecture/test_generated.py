"""What a generated table reports, and what it leaves as a skipped check."""

import pytest

from tests.builders import header_of, safetensors_file
from tests.rules.checks.architecture.models import llama_config, llama_shapes, save, without
from tests.support import found, lint, write

FILE = "model.safetensors"
DOWN = "model.layers.1.mlp.down_proj.weight"
MISSING = f"E tensor-missing {FILE}#"
OWN_CODE = {"auto_map": {"AutoModelForCausalLM": "modeling_acme.AcmeForCausalLM"}}


def config(**changes):
    """Llama with a norm on queries and keys, when all its layers are dense."""
    own = {"model_type": "hy_v3", "architectures": ["HYV3ForCausalLM"], "mlp_bias": False}
    own |= {"mlp_layer_types": ["dense"] * 3, "tie_word_embeddings": False}
    return llama_config(**own | changes)


def shapes(layers=3):
    norms = [f"model.layers.{n}.self_attn.{x}_norm.weight" for n in range(layers) for x in "qk"]
    return llama_shapes(layers) | dict.fromkeys(norms, (12,))


def renamed(tensors, old="q_norm", new="query_norm"):
    return {name.replace(old, new): shape for name, shape in tensors.items()}


def widened(part):
    return {name: (33, 56) if part in name else shape for name, shape in shapes().items()}


def outcome():
    return found(), any("architecture" in file.skipped_checks for file in lint().files)


@pytest.mark.parametrize(
    ("changes", "tensors"),
    [
        ({}, shapes()),
        ({}, shapes() | {"model.layers.0.self_attn.rotary_emb.inv_freq": (6,)}),
        ({"tie_word_embeddings": True}, without(shapes(), "lm_head")),
        ({"architectures": None}, shapes()),
        ({}, renamed(without(shapes(), "lm_head"), "model.", "")),
    ],
)
def test_healthy_models_are_verified(changes, tensors):
    save(config(**changes), tensors)
    assert outcome() == ([], False)


@pytest.mark.parametrize(
    ("changes", "tensors", "expected"),
    [
        ({}, without(shapes(), DOWN), MISSING),
        ({}, without(shapes(), "down_proj"), MISSING),
        ({}, without(shapes(), "layers.1."), MISSING),
        ({}, without(shapes(), "lm_head"), "W tensor-missing config.json#/tie_word_embeddings"),
        ({}, without(shapes(), "model.norm"), f"W tensor-missing {FILE}#"),
        ({}, widened(DOWN), f"E tensor-shape-mismatch {FILE}#/{DOWN}/shape"),
        (
            {"intermediate_size": 57},
            shapes(),
            "E tensor-shape-mismatch config.json#/intermediate_size",
        ),
        (OWN_CODE, without(shapes(), DOWN), f"W tensor-missing {FILE}#"),
    ],
)
def test_accidents(changes, tensors, expected):
    save(config(**changes), tensors)
    assert outcome() == ([expected], False)


@pytest.mark.parametrize("lost", [DOWN, "layers.1."])
def test_an_accident_stands_out_among_older_names(lost):
    save(config(), renamed(without(shapes(), lost), "model.norm", "model.final_norm"))
    assert outcome() == ([MISSING], True)


def test_a_wrong_shape_counts_in_layers_whose_names_match():
    save(config(), renamed(widened("down_proj"), "model.norm", "model.final_norm"))
    first = DOWN.replace("1", "0")
    assert outcome() == ([f"E tensor-shape-mismatch {FILE}#/{first}/shape"], True)


@pytest.mark.parametrize(
    ("changes", "tensors"),
    [
        ({}, renamed(shapes())),
        ({}, renamed(widened("down_proj"))),
        ({}, shapes() | {"model.mtp.weight": (32, 64)}),
        ({}, without(shapes(), ".layers.")),
        ({"mlp_bias": True}, shapes()),
        (OWN_CODE, without(shapes(), "down_proj")),
        ({"mlp_layer_types": ["other"] * 3}, without(shapes(), "down_proj")),
        ({"num_shared_experts": 0}, without(shapes(), "down_proj")),
    ],
)
def test_any_other_difference_is_a_skipped_check(changes, tensors):
    save(config(**changes), tensors)
    findings, is_skipped = outcome()
    assert ([each for each in findings if "tensor-" in each], is_skipped) == ([], True)


def test_a_default_is_not_held_against_the_tensors():
    save({key: value for key, value in config().items() if key != "intermediate_size"}, shapes())
    assert outcome() == ([], True)


def test_the_summary_names_the_option_that_is_not_covered(cli):
    save({"model_type": "resnet", "layer_type": "other"}, {"classifier.1.weight": (2, 2)})
    result = cli()
    assert 'The table of resnet does not apply where layer_type is "other"' in result.out


def test_a_table_of_the_users_wins():
    write(
        {
            "qlint.toml": 'architectures = ["a.toml"]',
            "a.toml": 'name = "hy_v3"\nextends = ["llama"]\nclasses = ["HYV3"]',
        }
    )
    save(config(), llama_shapes())
    assert outcome() == ([], False)


PROJECTION = {"_class_name": "ReduxImageEncoder", "redux_dim": 5, "txt_in_features": 2}
PROJECTION_SHAPES = {
    "redux_up.weight": (6, 5),
    "redux_up.bias": (6,),
    "redux_down.weight": (2, 6),
    "redux_down.bias": (2,),
}


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize(
    ("size", "expected"), [(5, []), (4, ["E tensor-shape-mismatch config.json#/redux_dim"])]
)
def test_a_diffusers_folder(shards, size, expected):
    stem, names = "diffusion_pytorch_model", list(PROJECTION_SHAPES)
    files = {f"{stem}.safetensors": names}
    if shards == 2:
        files = {f"{stem}-0000{n + 1}-of-00002.safetensors": names[n::2] for n in range(2)}
        weight_map = {name: file for file, held in files.items() for name in held}
        write({f"{stem}.safetensors.index.json": {"metadata": {}, "weight_map": weight_map}})
    for file, held in files.items():
        tensors = {name: ("BF16", PROJECTION_SHAPES[name]) for name in held}
        write({file: safetensors_file(header_of(tensors))})
    write({"config.json": PROJECTION | {"redux_dim": size}})
    assert outcome() == (expected, False)
