"""The generated tables against the installed libraries."""

import json
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="needs the transformers extra")
pytest.importorskip("transformers", reason="needs the transformers extra")
pytest.importorskip("diffusers", reason="needs the transformers extra")

from qlint.rules.checks.architecture.library import FOLDER, GENERATED
from tests.rules.checks.architecture import real
from tests.rules.checks.architecture.models import save, without
from tests.support import found, skipped
from tools.architectures.__main__ import render
from tools.architectures.derivation import derive
from tools.architectures.libraries import LIBRARIES

REMEDY = "run: python -m tools.architectures {}"


@pytest.mark.parametrize("scheme", LIBRARIES)
def test_the_tables_are_of_the_installed_release(scheme):
    paths = Path(FOLDER, scheme, GENERATED).iterdir()
    releases = {json.loads(path.read_bytes())["generated_from"] for path in paths}
    assert releases == {LIBRARIES[scheme].release}, REMEDY.format(scheme)


@pytest.mark.parametrize(
    ("scheme", "name"),
    [
        ("transformers", "resnet"),
        ("transformers", "wav2vec2"),
        ("transformers", "laguna"),
        ("transformers", "vision-encoder-decoder"),
        ("diffusers", "SD3Transformer2DModel"),
    ],
)
def test_the_script_writes_the_table_that_is_there(scheme, name):
    stored = Path(FOLDER, scheme, GENERATED, f"{name}.json").read_text("utf-8")
    assert render(derive(LIBRARIES[scheme](name))) == stored, REMEDY.format(scheme)


@pytest.mark.parametrize(
    ("config", "tensor"),
    [
        (
            {"model_type": "resnet", "architectures": ["ResNetForImageClassification"]}
            | {"depths": [2, 1, 3, 5], "hidden_sizes": [8, 12, 20, 28], "embedding_size": 6},
            "resnet.encoder.stages.3.layers.4.layer.1.convolution.weight",
        ),
        (
            {"model_type": "big_bird", "architectures": ["BigBirdForMaskedLM"], "use_bias": False}
            | {"hidden_size": 10, "num_attention_heads": 5, "intermediate_size": 7}
            | {"num_hidden_layers": 2, "vocab_size": 70, "max_position_embeddings": 9},
            "bert.encoder.layer.1.output.dense.weight",
        ),
    ],
)
def test_a_configuration_that_the_derivation_never_saw(config, tensor):
    built = real.build(config)
    save(built.config, built.layouts[0])
    assert (found(), skipped()) == ([], {"model.safetensors": []})
    save(built.config, without(built.layouts[0], tensor))
    assert found() == ["E tensor-missing model.safetensors#"]
