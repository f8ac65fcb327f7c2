"""bitsandbytes and torchao know modules by their names in memory, and not as they are saved."""

import json

import pytest

from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import AT, MODEL, SCHEMES, file_of, write_model
from tests.support import found, skipped, write

TOWER = "vision_tower.layers.0.q_proj"
TEXT = "language_model.model.layers.0.q_proj"
WRONG_ENTRY = f"E quant-skip-list-mismatch {AT}/llm_int8_skip_modules/0"


def tensors_of(layouts):
    return {
        module + suffix: part
        for module, layout in layouts.items()
        for suffix, part in layout(64, 64).items()
    }


def of_the_quantizer():
    """These few tensors make no whole model, which other rules say."""
    return [each for each in found() if " quant-" in each]


def with_entry(entry, model_type, layouts):
    settings = SCHEMES["bnb"][1] | {"llm_int8_skip_modules": [entry]}
    write_model(tensors_of(layouts), settings, model_type=model_type)
    return of_the_quantizer()


def test_an_entry_that_misses_the_name_in_memory_has_no_effect():
    layouts = {TOWER: models.bnb, TEXT: models.bnb}
    assert with_entry("vision_tower", "llava", layouts) == []
    assert with_entry("vision_tower", "llama4", layouts) == [WRONG_ENTRY]
    assert with_entry("layers.0.q_proj", "llava", layouts) == [WRONG_ENTRY]


def test_an_entry_that_matches_only_the_name_in_memory():
    query = "encoder.layer.{}.attention.attention.query"
    layouts = {query.format(0): models.plain, query.format(1): models.bnb}
    assert with_entry("layers.0", "vit", layouts) == []
    assert with_entry("layers.2", "vit", layouts) == [WRONG_ENTRY.removesuffix("/0")]


def test_an_entry_of_an_unknown_type_counts_if_it_left_something_plain():
    layouts = {TOWER: models.bnb, TEXT: models.bnb}
    assert with_entry("vision_tower", "acme", layouts) == []
    assert skipped() == {MODEL: ["architecture", "skip-list"]}
    layouts["vision_tower.head"] = models.plain
    assert with_entry("vision_tower", "acme", layouts) == [WRONG_ENTRY]


def with_metadata(described, model_type, block=64):
    entry = {
        "_type": "Int8Tensor",
        "_tensor_data_names": ["qdata", "scale"],
        "_data": {"block_size": [1, block]},
    }
    metadata = {f"{name}.weight": json.dumps(entry) for name in described}
    metadata["tensor_names"] = json.dumps(list(metadata))
    config = {"model_type": model_type, "quantization_config": {"quant_method": "torchao"}}
    tensors = tensors_of({TEXT: models.torchao})
    write({MODEL: file_of(tensors, metadata), "config.json": config})
    return of_the_quantizer()


@pytest.mark.parametrize(
    "name", [TEXT, "language_model.layers.0.q_proj", "model.language_model.layers.0.q_proj"]
)
def test_torchao_describes_a_weight_under_its_name_in_memory(name):
    assert with_metadata([name], "llava") == []
    assert with_metadata([name], "llava", block=32) == [
        f"E quant-shape-mismatch {MODEL}#/{TEXT}._weight_scale/shape/1"
    ]


def test_any_other_name_describes_nothing_unless_the_type_is_unknown():
    lost = [f"E quant-metadata-missing {MODEL}#/{TEXT}._weight_qdata"]
    assert with_metadata(["other"], "llava") == lost
    assert with_metadata([], "acme") == lost
    assert with_metadata(["other"], "acme") == []
    assert skipped() == {MODEL: ["architecture", "quantization"]}


@pytest.mark.parametrize(("model_type", "severity"), [("falcon", "W"), ("acme", "E")])
def test_bitsandbytes_packs_nothing_of_falcon(model_type, severity):
    write_model(tensors_of({"fc": models.plain}), SCHEMES["bnb"][1], model_type=model_type)
    mismatches = [each for each in found() if "config-mismatch" in each]
    assert mismatches == [f"{severity} config-mismatch {MODEL}#/fc.weight"]
