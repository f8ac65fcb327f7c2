"""The components of a diffusers pipeline."""

import json
import shutil
from pathlib import Path

import pytest

from tests.rules.checks.folder.support import GRAPH, WEIGHTS
from tests.support import EXAMPLES, found, write

INDEX = {
    "_class_name": "StableDiffusionXLPipeline",
    **{name: ["diffusers", "A"] for name in ("unet", "vae", "scheduler")},
    **{name: ["transformers", "A"] for name in ("text_encoder", "text_encoder_2")},
    "safety_checker": [None, None],
    "layers": [1, 2],
}
UNET = {"_class_name": "A", "cross_attention_dim": 20, "in_channels": 9, "out_channels": 4}
PIPELINE = {
    "model_index.json": INDEX,
    "unet/config.json": UNET,
    "unet/diffusion_pytorch_model.safetensors": WEIGHTS,
    "vae/config.json": {"_class_name": "A", "latent_channels": 4},
    "vae/diffusion_pytorch_model.safetensors": WEIGHTS,
    "text_encoder/config.json": {"hidden_size": 8},
    "text_encoder/model.onnx": GRAPH,
    "text_encoder_2/config.json": {"hidden_size": 12},
    "scheduler/scheduler_config.json": {},
}
WIDTH = "E pipeline-mismatch unet/config.json#/cross_attention_dim"
OTHER_ENCODER = {"text_encoder/config.json": {"hidden_size": 16}}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, []),
        (OTHER_ENCODER, [WIDTH]),
        (OTHER_ENCODER | {"unet/config.json": UNET | {"encoder_hid_dim": 28}}, []),
        (OTHER_ENCODER | {"model_index.json": INDEX | {"_class_name": "AcmePipeline"}}, []),
        ({"text_encoder/config.json": {}}, []),
        ({"model_index.json": INDEX | {"vae": "A"}}, ["E schema-violation model_index.json#/vae"]),
        ({"model_index.json": INDEX | {"text_encoder": [None, None]}}, [WIDTH]),
        ({"unet/config.json": UNET | {"cross_attention_dim": [8, 8]}}, []),
        (
            {"vae/config.json": {"_class_name": "A", "latent_channels": 16}},
            ["E pipeline-mismatch unet/config.json#/out_channels"],
        ),
        (
            {"model_index.json": INDEX | {"tokenizer": ["transformers", "A"]}},
            ["E folder-incomplete model_index.json#/tokenizer"],
        ),
    ],
)
def test_components(files, expected):
    write(PIPELINE | files)
    assert found() == expected


@pytest.mark.parametrize("named", [*PIPELINE])
def test_a_finding_is_the_same_whichever_file_is_named(named):
    write(PIPELINE | OTHER_ENCODER)
    assert found(named) == [WIDTH]


def test_a_spare_folder_is_no_component():
    write(PIPELINE | OTHER_ENCODER | {"spare/a.onnx": GRAPH})
    assert found("spare") == []


def test_a_component_needs_no_preprocessor_of_its_own():
    write(PIPELINE | {"text_encoder/config.json": {"model_type": "clip", "hidden_size": 8}})
    assert found("text_encoder", strict=True, ignore=["check-skipped"]) == []


def test_a_width_that_its_own_weights_belie_is_reported_only_there():
    write({name: each for name, each in PIPELINE.items() if "text_encoder/" not in name})
    shutil.copytree(EXAMPLES / "checkpoint", "text_encoder")
    config = json.loads(Path("text_encoder/config.json").read_text("utf-8"))
    write({"unet/config.json": UNET | {"cross_attention_dim": config["hidden_size"] + 12}})
    before = found()
    write({"text_encoder/config.json": config | {"hidden_size": 2 * config["hidden_size"]}})
    assert WIDTH not in before
    assert [each.split()[1] for each in found() if each not in before] == ["config-mismatch"]
