"""`--show` for a conversion and its source."""

import json

import numpy as np
import pytest

import qlint
from tests import builders
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.support import write

ARGUMENTS = "--show", "m.gguf", "--against", "base"


@pytest.fixture(autouse=True)
def _conversion():
    """Of three layers in float16, the last is half as large again as its source."""
    matrices = np.random.default_rng(0).normal(size=(3, 64, 64)).astype("<f4")
    names = [f"model.layers.{layer}.mlp.up_proj.weight" for layer in range(3)]
    header = builders.header_of(dict.fromkeys(names, ("F32", [64, 64])))
    tensors = {
        f"blk.{layer}.ffn_up.weight": Weight((64, 64), "F16", values.astype("<f2").tobytes())
        for layer, values in enumerate(matrices * np.reshape([1, 1, 1.5], (3, 1, 1)))
    }
    write(
        {
            "base/model.safetensors": builders.safetensors_file(header, 0) + matrices.tobytes(),
            "base/config.json": {"model_type": "qwen2", "rope_theta": 500},
            "m.gguf": gguf_file({"general.architecture": "qwen2"}, tensors),
        }
    )


def test_the_numbers_in_python_and_in_json(cli):
    (model,) = qlint.show("m.gguf", against="base").models
    weights, (storage,), (difference,) = model.fidelity
    assert [each.error for each in weights] == pytest.approx([0, 0, 0.5], abs=1e-3)
    assert storage == ("F16", 3, max(weights[0].error, weights[1].error), weights[2].error, 0)
    assert difference.rule == "weight-differs-from-source"
    assert (model.against, model.changes) == ("base/model.safetensors", [])
    (listed,) = json.loads(cli(*ARGUMENTS, "--format", "json").out)["models"]
    assert listed["fidelity"] == {
        key: [each._asdict() for each in members]
        for key, members in model.fidelity._asdict().items()
    }


def test_the_page(cli):
    lines = [" ".join(line.split()) for line in cli(*ARGUMENTS).out.splitlines()]
    assert lines[2] == (
        "3 weights compared · 1 setting changed · 1 difference that rounding does not explain"
    )
    assert lines[lines.index("error worst weights storage usual") + 1] == (
        "0.5 blk.2.ffn_up.weight F16 0"
    )
    assert lines[-2].endswith("▁ ▁ +")


@pytest.mark.parametrize("form", ["markdown", "svg"])
def test_the_other_forms_have_the_picture_and_the_worst_weight(cli, form):
    out = cli(*ARGUMENTS, "--format", form).out
    assert ("error (log scale) by layer" in out, "blk.2.ffn_up.weight" in out) == (True, True)


def test_what_was_not_compared_is_a_note():
    write({"m.gguf": gguf_file({"general.architecture": "acme"}, {"a": Weight((4,))})})
    (model,) = qlint.show("m.gguf", against="base").models
    assert model.fidelity == ([], [], [])
    assert any(note.endswith("comparisons of settings were skipped") for note in model.notes)
