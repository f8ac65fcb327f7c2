"""A config or a processor gets an error exactly when transformers raises on it."""

import json
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="needs the transformers extra")
pytest.importorskip("transformers", reason="needs the transformers extra")

import numpy as np
import torch
import transformers

from qlint.rules.checks.settings.saved import known_names
from tests.rules.checks.folder.support import findings
from tests.support import ROOT, found, write
from tools.transformers_names import derive

pytestmark = pytest.mark.filterwarnings("ignore")

SIZES = {
    "hidden_size": 16,
    "intermediate_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
LONGROPE = {"rope_type": "longrope", "factor": 2.0, "long_factor": [2.0] * 4}


def change(name, values):
    write({name: json.loads(Path(name).read_text("utf-8")) | values})


def assert_verdict(run, rule):
    if rule is None:
        run()
    else:
        with pytest.raises(Exception):  # noqa: B017
            run()
    assert [each.split()[:2] for each in found()] == ([["E", rule]] if rule else [])


def test_the_table_of_names_is_current():
    written = (ROOT / "rules" / "tables" / "transformers-names.toml").read_text("utf-8")
    assert written == derive(), "run python -m tools.transformers_names"


def test_no_default_config_has_an_invalid_value():
    saved = 0
    for model_type in transformers.CONFIG_MAPPING.keys():  # noqa: SIM118
        if model_type not in known_names("rotary") | known_names("hidden_act", "activation_keys"):
            continue
        try:
            text = transformers.CONFIG_MAPPING[model_type]().to_json_string(use_diff=False)
        except Exception:
            continue  # it has no defaults for its parts
        saved += 1
        faults = findings({"config.json": text}, select=["hyperparameter-invalid"])
        assert faults == [], model_type
    assert saved > 500


@pytest.mark.parametrize(
    ("values", "raises"),
    [
        ({"hidden_act": "relu2"}, False),
        ({"hidden_act": "SiLU"}, True),
        ({"rms_norm_eps": 0}, True),
        ({"rope_parameters": {"rope_type": "yarn", "factor": 2.0}}, False),
        ({"rope_parameters": {"rope_type": "yarn", "factor": None}}, False),
        ({"rope_parameters": {"rope_type": "yarn"}}, True),
        ({"rope_parameters": {"rope_type": "yarm", "factor": 2.0}}, True),
        ({"rope_scaling": {"type": "linear", "factor": None}}, True),
        ({"rope_scaling": {"type": "llama3", "factor": 8.0}}, True),
        ({"rope_parameters": LONGROPE | {"short_factor": [1.0] * 4}}, False),
        ({"rope_parameters": LONGROPE | {"short_factor": [1.0] * 3}}, True),
    ],
)
def test_config_values(values, raises):
    generate = save_llama()
    change("config.json", values)
    assert_verdict(generate, "hyperparameter-invalid" if raises else None)


@pytest.mark.parametrize(
    ("values", "raises"),
    [
        ({"temperature": 0.0, "top_k": -1}, False),
        ({"do_sample": True, "top_k": 0, "top_p": 1.5}, False),
        ({"do_sample": True, "top_p": 0.0}, False),
        ({"do_sample": True, "temperature": 0.0}, True),
        ({"do_sample": True, "top_k": -1}, True),
        ({"do_sample": True, "top_p": -0.1}, True),
        ({"do_sample": True, "typical_p": 0.0}, True),
        ({"repetition_penalty": 0.0}, True),
        ({"num_beams": 0}, True),
    ],
)
def test_sampling(values, raises):
    generate = save_llama()
    change("generation_config.json", values | {"_from_model_config": False})
    assert_verdict(generate, "sampling-invalid" if raises else None)


def save_llama():
    """Returns a function that loads it and generates."""
    model_class = transformers.LlamaForCausalLM
    model_class(transformers.LlamaConfig(vocab_size=8, **SIZES)).save_pretrained(".")
    return lambda: model_class.from_pretrained(".").generate(torch.tensor([[1]]), max_new_tokens=1)


@pytest.mark.parametrize(
    ("values", "rule"),
    [
        ({}, None),
        ({"size": 20}, "processor-mismatch"),
        ({"size": 20, "do_center_crop": True, "crop_size": 16}, None),
        ({"image_mean": [0.5, 0.5]}, "normalization-invalid"),
    ],
)
def test_images(values, rule):
    pytest.importorskip("PIL")
    model = transformers.ViTModel(transformers.ViTConfig(image_size=16, patch_size=4, **SIZES))
    model.save_pretrained(".")
    write({"preprocessor_config.json": {"size": 16, **values}})

    def run():
        processor = transformers.ViTImageProcessorPil.from_pretrained(".")
        model(**processor(np.ones((24, 24, 3), np.uint8), return_tensors="pt"))

    assert_verdict(run, rule)


@pytest.mark.parametrize(("bins", "rule"), [(80, None), (128, "processor-mismatch")])
def test_sound(bins, rule):
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    both = {f"{side}_{key}": size for side in ("encoder", "decoder") for key, size in sizes.items()}
    model = transformers.WhisperModel(transformers.WhisperConfig(d_model=8, **both))
    model.save_pretrained(".")
    transformers.WhisperFeatureExtractor(feature_size=bins).save_pretrained(".")

    def run():
        extractor = transformers.WhisperFeatureExtractor.from_pretrained(".")
        sound = extractor(np.ones(160), sampling_rate=16000, return_tensors="pt")
        model.encoder(sound.input_features)

    assert_verdict(run, rule)
