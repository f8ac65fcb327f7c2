"""How each of MLC's presets stores a weight."""

import json
from pathlib import Path

import pytest

from tests.builders import shard_files
from tests.rules.dialects.tensor_cache.mlc_models import chat_config, manifest, records
from tests.support import DELETE, edited, found, lint, skipped, write

NAME, CONFIG = "tensor-cache.json", "mlc-chat-config.json"
AWQ, E4M3, E5M2 = "q4f16_autoawq", "e4m3_e4m3_f16", "e5m2_e5m2_f16"
UNCALIBRATED, BLOCKS = f"{E4M3}_max_calibrate", "fp8_e4m3fn_bf16_block_scale"
STATIC = f"{BLOCKS}_static_activation"
GROUPED = ["q4f16_0", "q4f16_1", "q4f16_2", "q4f16_ft", "q3f16_0", "q3f16_1"]
PRESETS = [*GROUPED, AWQ, E4M3, UNCALIBRATED, E5M2, BLOCKS, STATIC]
DOWN = "model.layers.1.mlp.down_proj"


def write_model(tensors, config):
    cache = manifest(tensors)
    write({NAME: cache, CONFIG: config, **shard_files(cache)})


@pytest.mark.parametrize("preset", PRESETS)
def test_every_layout_unpacks_to_the_shapes_of_its_architecture(preset):
    tensors, config = records(preset=preset), chat_config(preset=preset)
    write_model(tensors, config)
    assert (found(), skipped()) == ([], {NAME: []})
    write_model(tensors, edited(config, {"/model_config/intermediate_size": 512}))
    assert found() == [f"E tensor-shape-mismatch {CONFIG}#/model_config/intermediate_size"]


@pytest.mark.parametrize("preset", [E4M3, E5M2, BLOCKS, STATIC])
def test_experts_in_fp8(preset):
    write_model(records("qwen3_moe", preset), chat_config("qwen3_moe", preset))
    assert (found(), skipped()) == ([], {NAME: []})


@pytest.mark.parametrize(
    ("preset", "lost", "left"),
    [
        (AWQ, "qzeros", "qweight"),
        (AWQ, "scales", "qweight"),
        (AWQ, "qweight", "qzeros"),
        (E4M3, "q_scale", "q_weight"),
        (E4M3, "q_calibration_scale", "q_weight"),
        (E4M3, "q_weight", "q_scale"),
        (UNCALIBRATED, "q_scale", "q_weight"),
        (BLOCKS, "weight_scale_inv", "weight"),
        (BLOCKS, "weight", "weight_scale_inv"),
        (STATIC, "activation_scale", "weight"),
    ],
)
def test_a_lost_part(preset, lost, left):
    tensors = records(preset=preset)
    del tensors[f"{DOWN}.{lost}"]
    write_model(tensors, chat_config(preset=preset))
    index = list(tensors).index(f"{DOWN}.{left}")
    assert found() == [f"E quant-companion-missing {NAME}#/records/0/records/{index}/name"]


@pytest.mark.parametrize(
    ("preset", "part", "shape", "dtype", "field"),
    [
        ("q4f16_1", "q_weight", [128, 48], "float32", "dtype"),
        ("q4f16_1", "q_scale", [128, 12], "bfloat16", "dtype"),
        ("q4f16_ft", "q_scale", [1, 128], "float32", "dtype"),
        ("q4f16_ft", "q_scale", [2, 128], "float16", "shape/0"),
        ("q4f16_ft", "q_weight", [24576], "int8", "shape"),
        (AWQ, "scales", [6, 128], "float16", "shape/0"),
        (AWQ, "scales", [3, 128], "float32", "dtype"),
        (AWQ, "qzeros", [3, 128], "uint32", "shape/1"),
        (AWQ, "qweight", [384, 16], "int8", "dtype"),
        (AWQ, "qweight", [6144], "uint32", "shape"),
        (E4M3, "q_scale", [128], "float32", "shape/0"),
        (E4M3, "q_calibration_scale", [1], "float16", "dtype"),
        (E4M3, "q_weight", [128, 384], "float8_e5m2", "dtype"),
        (BLOCKS, "weight_scale_inv", [1, 6], "float32", "shape/0"),
        (BLOCKS, "weight", [128, 384], "bfloat16", "dtype"),
        (STATIC, "activation_scale", [1], "float32", "shape/0"),
    ],
)
def test_a_part_that_does_not_fit(preset, part, shape, dtype, field):
    tensors = records(preset=preset) | {f"{DOWN}.{part}": (shape, dtype)}
    write_model(tensors, chat_config(preset=preset))
    index = list(tensors).index(f"{DOWN}.{part}")
    assert found() == [f"E quant-shape-mismatch {NAME}#/records/0/records/{index}/{field}"]


@pytest.mark.parametrize(
    ("stored", "declared"),
    [
        ("q4f16_1", AWQ),
        ("q0f16", AWQ),
        ("q0f16", E4M3),
        (AWQ, E5M2),
        (E5M2, E4M3),
        (E4M3, E5M2),
        (UNCALIBRATED, E4M3),
        (E4M3, BLOCKS),
        (BLOCKS, E4M3),
        (BLOCKS, STATIC),
        ("q4f16_ft", "q4f16_1"),
        ("q4f16_1", "q4f16_ft"),
        ("q4f16_1", "q4f16_2"),
    ],
)
def test_the_wrong_preset_is_one_finding(stored, declared):
    write_model(records(preset=stored), chat_config(preset=declared))
    assert found() == [f"E preset-layout-mismatch {CONFIG}#/quantization"]


@pytest.mark.parametrize(
    ("stored", "declared"),
    [("q4f16_1", E4M3), ("q4f16_1", BLOCKS), (AWQ, "q4f16_1"), (E4M3, "q4f16_1")],
)
def test_config_mismatch_reports_a_grouped_preset_on_either_side(stored, declared):
    write_model(records(preset=stored), chat_config(preset=declared))
    assert [each.partition("#")[0] for each in found()] == [f"W config-mismatch {NAME}"]


def test_calibrated_weights_may_keep_the_config_that_calibrated_them():
    write_model(records(preset=E4M3), chat_config(preset=UNCALIBRATED))
    assert found() == []


def test_block_scales_without_a_block_size_may_have_any_shape():
    config = edited(chat_config(preset=BLOCKS), {"/model_config/weight_block_size": DELETE})
    tensors = records(preset=BLOCKS) | {f"{DOWN}.weight_scale_inv": ([1, 3], "float32")}
    write_model(tensors, config)
    assert found() == []


def test_the_pieces_of_an_fp8_weight_share_one_scale():
    pieces = {f"fc.q_weight_shard-{n}": ([4, 8], "float8_e4m3fn") for n in (0, 1)}
    write_model(pieces | {"fc.q_scale": ([1], "float32")}, {"quantization": UNCALIBRATED})
    assert found() == []


def test_the_first_fp8_releases_packed_their_values():
    tensors = {"fc.q_weight": ([4, 2], "uint32"), "fc.q_scale": ([1], "float16")}
    write_model(tensors, {"quantization": E4M3})
    assert found() == []


PLUGIN = """
import json
from qlint.api import rule

@rule("packings", "note")
def packings(model, context):
    inventory = context.inventory(model)
    values = [item.packing for item in inventory.items if item.packing and item.packing.is_values]
    weights = {each.weight: [each.shape, each.bits] for each in values}
    with open("packings.out", "w") as file:
        json.dump([inventory.architecture, inventory.quantization, weights], file)
    yield from ()
"""


def read_inventory():
    write({"packings.py": PLUGIN})
    lint(NAME, plugins=["packings.py"])
    architecture, quantization, weights = json.loads(Path("packings.out").read_text("utf-8"))
    return architecture, quantization, weights[f"{DOWN}.weight"]


@pytest.mark.parametrize("preset", PRESETS)
def test_the_inventory_has_the_logical_shape_and_the_bits(preset):
    write_model(records(preset=preset), chat_config(preset=preset))
    bits = int(preset[1]) if preset.startswith("q") else 8
    assert read_inventory() == ("llama", preset, [[128, 384], bits])


@pytest.mark.parametrize(
    ("hidden", "words", "packing"),
    [(512, 64, [[128, 384], 4]), (512, 52, [[128, None], 3]), (128, 16, [[128, None], None])],
)
def test_without_a_config_the_embedding_tells_the_bits(hidden, words, packing):
    tensors = {name: rest for name, rest in records().items() if name.startswith(DOWN)}
    tensors["model.norm.weight"] = [hidden], "float16"
    tensors["model.embed_tokens.q_weight"] = [100, words], "uint32"
    tensors["model.embed_tokens.q_scale"] = [100, words // 4], "float16"
    write({NAME: manifest(tensors)})
    assert read_inventory() == (None, None, packing)


@pytest.mark.parametrize(("misspelled", "left"), [("q_scale", "q_weight"), ("q_weight", "q_scale")])
def test_a_misspelled_part_is_one_finding(misspelled, left):
    tensors = records()
    tensors[f"{DOWN}.{misspelled}x"] = tensors.pop(f"{DOWN}.{misspelled}")
    write_model(tensors, chat_config())
    index = list(tensors).index(f"{DOWN}.{left}")
    assert found() == [f"E quant-companion-missing {NAME}#/records/0/records/{index}/name"]


def test_a_lost_part_hides_no_surplus_tensor_elsewhere():
    tensors = records()
    tensors["model.layers.1.mlp.other.q_scalex"] = tensors.pop(f"{DOWN}.q_scale")
    write_model(tensors, chat_config())
    rules = [finding.rule for finding in lint().findings]
    assert rules == ["quant-companion-missing", "tensor-unexpected"]
