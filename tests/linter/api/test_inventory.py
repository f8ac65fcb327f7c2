"""Every dialect describes its tensors in one vocabulary. A plugin reads it here, as any can."""

import json

import pytest

from tests import builders
from tests.support import DELETE, edited, lint, write

PLUGIN = """
import json
from qlint.analysis import needed_bytes
from qlint.api import Problem, rule

@rule("inventory", "note")
def inventory(model, context):
    found = context.inventory(model)
    items = {}
    for item in found.items:
        facts = {
            "role": item.role,
            "shape": item.shape,
            "dtype": item.dtype and item.dtype.name,
            "nbytes": item.nbytes,
            "scale": item.encoding and item.encoding.scale,
            "measured": item.measured,
            "payload": item.payload,
            "file": item.file,
            "part of": item.packing and item.packing.weight,
        }
        known = {key: value for key, value in facts.items() if value is not None}
        items["/".join(filter(None, [item.graph, item.name]))] = known
        if item.nbytes is not None and not item.block_format:
            assert needed_bytes(item.written, model) in (None, item.nbytes)
    assert len(items) == len(found.items) or context.name == "hub.json"
    with open(f"{context.name}.inventory", "w") as file:
        json.dump({"scope": found.scope, "complete": found.complete, "items": items}, file)
    yield from ()
"""
INDEX = builders.safetensors_index()
FIRST_SHARD = "model-00001-of-00002.safetensors"
SIGNATURE = {
    "inputs": {"x": {"dtype": "DT_FLOAT", "tensorShape": {"dim": [{"size": "-1"}, {"size": "3"}]}}}
}
RANKS = {f"a_hooks_maxabs_{n}_2.json": builders.inc_fp8(rank=n) for n in range(2)}


def inventory_of(files, name):
    write({**files, "plugin.py": PLUGIN})
    lint(plugins=["plugin.py"])
    with open(f"{name}.inventory") as file:
        return json.load(file)


@pytest.mark.parametrize(
    ("files", "name", "facts"),
    [
        (
            {"a.json": builders.tensor_cache()},
            "model.layers.0.wo.q_scale",
            {"role": "weight", "shape": [48, 2], "dtype": "float16", "nbytes": 192}
            | {"payload": "params_shard_1.bin", "part of": "model.layers.0.wo.weight"},
        ),
        (
            {"hub.json": builders.ai_hub()},
            "ar1_cl64_2_of_2/logits",
            {
                "role": "output",
                "shape": [1, 1, 100],
                "dtype": "uint16",
                "nbytes": 200,
                "scale": 0.5,
            },
        ),
        (
            RANKS,
            "rank 1/model.layers.0.mlp.down_proj.inputs[0]",
            {"role": "activation", "measured": [-40.5, 40.5], "file": "a_hooks_maxabs_1_2.json"},
        ),
        (
            {"a.espresso.shape": builders.espresso(), "a.espresso.net": builders.espresso_net()},
            "image",
            {"role": "input", "shape": [1, 16, 8, 8]},
        ),
        (
            {"a.json": builders.mx_dump()},
            "layers.0.fc.weight",
            {"role": "weight", "shape": [128, 64], "dtype": "int8", "nbytes": 8448}
            | {"payload": "saved/layers.0.fc.weight.npy"},
        ),
        (
            {"model.safetensors.index.json": INDEX, **builders.shards_of(INDEX)},
            "model.layers.0.up.weight",
            {"role": "weight", "shape": [2, 4], "dtype": "float16", "nbytes": 16}
            | {"payload": FIRST_SHARD, "file": FIRST_SHARD},
        ),
        (
            {"model.safetensors.index.json": INDEX},
            "model.layers.0.up.weight",
            {"role": "weight", "payload": FIRST_SHARD},
        ),
        (
            {"a.json": builders.tfjs()},
            "w0",
            {"role": "weight", "shape": [2, 3], "dtype": "float32", "nbytes": 6, "scale": 0.5}
            | {"payload": "group1-shard1of1.bin"},
        ),
        (
            {"a.json": {**builders.tfjs(), "signature": SIGNATURE}},
            "x",
            {"role": "input", "shape": [None, 3], "dtype": "float32"},
        ),
        (
            {"a.json": builders.aimet(channels=1)},
            "w0",
            {"role": "weight", "dtype": "int8", "scale": 0.0123456789}
            | {"measured": [-128 * 0.0123456789, 127 * 0.0123456789]},
        ),
    ],
)
def test_an_item_of_each_dialect(files, name, facts):
    inventory = inventory_of(files, next(iter(files)))
    assert (inventory["scope"], inventory["complete"]) == ("model", True)
    assert inventory["items"][name] == facts


def test_shards_and_later_ranks_are_parts():
    files = {"model.safetensors.index.json": INDEX, **builders.shards_of(INDEX), **RANKS}
    for name in (FIRST_SHARD, "a_hooks_maxabs_1_2.json"):
        assert inventory_of(files, name)["scope"] == "part"


def test_an_entry_that_the_schema_rejects_leaves_it_incomplete():
    dump = edited(builders.mx_dump(), {"/layers.0.fc.input/tensor_meta/shape": DELETE})
    inventory = inventory_of({"a.json": dump}, "a.json")
    assert (inventory["complete"], len(inventory["items"])) == (False, len(dump) - 1)
