"""The manual's dialect that supplies only its tensors and its settings."""

import re

import pytest

from tests.rules.checks.architecture.models import llama_shapes, without
from tests.support import DELETE, ROOT, edited, found, write

PARAMS = {
    "family": "llama",
    "depth": 3,
    "dim": 32,
    "ffn": 56,
    "heads": 4,
    "kv_heads": 2,
    "head_dim": 12,
    "tokens": 50,
}
UP = "model.layers.1.mlp.up_proj.weight"


def check(changes, shapes):
    manual = (ROOT / "docs/extending.md").read_text("utf-8")
    (plugin,) = re.findall(r"```python\n([^`]*settings_at[^`]*)```", manual)
    weights = {name: {"shape": shape} for name, shape in shapes.items()}
    write({"plugin.py": plugin, "a.json": {"params": edited(PARAMS, changes), "slabs": weights}})
    return [each.replace("a.json#", "") for each in found(plugins=["plugin.py"])]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/ffn": DELETE}, []),
        ({"/family": "acme"}, []),
        ({"/ffn": 64}, ["E tensor-shape-mismatch /params/ffn"]),
        ({"/depth": 4}, ["E tensor-missing /params/depth"]),
        ({"/family": "acme", "/depth": 4}, ["W config-mismatch /params/depth"]),
        ({"/family": "acme", "/dim": 64}, ["W config-mismatch /params/dim"]),
        ({"/family": "acme", "/tokens": 60}, ["E vocab-size-mismatch /params/tokens"]),
        ({"/family": "acme", "/kv_heads": 3}, ["E heads-indivisible /params/kv_heads"]),
    ],
)
def test_its_settings_are_checked(changes, expected):
    assert check(changes, llama_shapes()) == expected


def test_its_tensors_are_held_to_the_table():
    assert check({}, without(llama_shapes(), UP)) == ["E tensor-missing /slabs"]


def test_a_switch_that_it_cannot_state_may_be_either_way():
    shapes = llama_shapes()
    biases = {
        name.replace(".weight", ".bias"): shape[:1]
        for name, shape in shapes.items()
        if "_proj" in name
    }
    assert check({}, shapes | biases) == []
