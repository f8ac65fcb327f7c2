"""MLC caches, quantized checkpoints and graphs against their source."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.linter.sources.test_hub import MODEL, hub, remote  # noqa: F401
from tests.rules.checks.conversion.models import (
    HEADS,
    KEYS,
    KV_HEADS,
    assert_faithful,
    checkpoint,
    config,
    joined,
    mlc_tensors,
    report,
    said,
    save,
    save_int8,
    save_mlc,
    skip_causes,
)
from tests.support import edited, write

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SOURCE = checkpoint()
LAYER = "model.layers.1."
Q, K, V, OUT = (f"{LAYER}self_attn.{part}_proj.weight" for part in "qkvo")
GATE, UP, DOWN = (f"{LAYER}mlp.{part}_proj.weight" for part in ("gate", "up", "down"))
NORM = f"{LAYER}input_layernorm.weight"


@pytest.fixture(autouse=True)
def source():
    save("source", SOURCE, config())


def messages():
    return [each.message for each in report().findings]


@pytest.mark.parametrize("preset", ["q0f16", "q3f16_0", "q3f16_1", "q4f16_0", "q4f16_1"])
def test_a_cache_is_decoded_in_each_layout(preset):
    save_mlc(mlc_tensors(SOURCE), preset)
    assert_faithful(21)
    save_mlc(mlc_tensors(SOURCE | {K: SOURCE[V], V: SOURCE[K]}), preset)
    assert messages() == [f'"{LAYER}self_attn.qkv_proj.weight" has "{K}" and "{V}" swapped']


def test_a_cache_and_its_copy_share_a_finding():
    save_mlc(mlc_tensors(SOURCE | {DOWN: SOURCE[DOWN] * 2}))
    shutil.copy("dist/tensor-cache.json", "dist/ndarray-cache.json")
    assert [(each.path, each.message) for each in report().findings] == [
        ("dist/tensor-cache.json", f'"{DOWN}" is 2 times too large')
    ]


def test_a_cache_without_its_shard_is_skipped():
    save_mlc(mlc_tensors(SOURCE))
    os.remove("dist/params_shard_0.bin")
    assert (said(select=["conversion"]), len(skip_causes())) == ([], 1)


def smoothed():
    """As AWQ leaves it: the columns after a norm, and two pairs of layers, are rescaled."""
    random, tensors = np.random.default_rng(1), dict(SOURCE)
    inputs, values, inner = (random.uniform(0.3, 3, size).astype("f4") for size in (64, KEYS, 96))
    tensors[NORM] = tensors[NORM] / inputs
    for name in (Q, K, V):
        tensors[name] = tensors[name] * inputs
    tensors[V] = tensors[V] / values[:, None]
    shared = np.repeat(values.reshape(KV_HEADS, -1), HEADS // KV_HEADS, axis=0)
    tensors[OUT] = tensors[OUT] * shared.ravel()
    tensors[UP] = tensors[UP] / inner[:, None]
    tensors[DOWN] = tensors[DOWN] * inner
    return tensors


@pytest.mark.parametrize("tensors", [SOURCE, smoothed()], ids=["plain", "smoothed"])
def test_a_quantized_checkpoint_may_be_smoothed(tensors):
    save_int8(tensors)
    assert_faithful(30)


@pytest.mark.parametrize("name", [NORM, K, OUT, UP, DOWN])
def test_scales_must_cancel(name):
    save_int8(smoothed() | {name: SOURCE[name]})
    assert [each.rule for each in report().findings] == ["weight-differs-from-source"]


@pytest.mark.parametrize("name", [NORM, V, DOWN])
def test_smoothing_excuses_no_doubled_tensor(name):
    save_int8(SOURCE | {name: SOURCE[name] * 2})
    assert messages() == [f'"{name}" is 2 times too large']


def test_a_wrong_zero_point_is_named_and_calibration_is_not():
    def moved(amount):
        return lambda stored: {GATE: np.clip(stored[GATE] + amount, -128, 127).astype("int8")}

    save_int8(SOURCE, moved(np.ones((96, 64))))
    assert messages() == [f'"{GATE}" has a zero point that is off by one']
    save_int8(SOURCE, moved(np.random.default_rng(0).integers(-1, 2, (96, 64))))
    assert_faithful(30)


def test_a_declared_rotation_is_skipped():
    save_int8(checkpoint(seed=1), transform_config={"config_groups": {"R1": {}}})
    assert (said(), skip_causes()) == ([], ["The config declares a rotation"])


def test_prefixes_and_fused_experts_do_not_matter():
    experts = np.random.default_rng(0).normal(size=(2, 3, 64, 64)).astype("f4")
    fused = {
        f"{LAYER}mlp.experts.gate_up_proj": np.concatenate([experts[0], experts[1] * 3], axis=1),
        f"{LAYER}mlp.experts.down_proj": experts[0] * 5,
    }
    split = {
        f"{LAYER}mlp.experts.{number}.{part}_proj.weight": values[number]
        for number in range(3)
        for part, values in (("gate", experts[0]), ("up", experts[1] * 3), ("down", experts[0] * 5))
    }
    prefixed = {f"language_model.{name}": values for name, values in (SOURCE | fused).items()}
    save("source", prefixed, config())
    save_int8(SOURCE | split)
    result = report(select=["conversion"])
    assert result.findings == []
    assert "a sample of 39 weights against source/model.safetensors" in result.files[0].verified


def save_graph(tensors):
    """As an exporter does: the weights of MatMul are transposed, and lose their names."""
    stored = {
        f"onnx::MatMul_{number}" if "_proj" in name or "head" in name else name: values.T
        if "embed" not in name
        else values
        for number, (name, values) in enumerate(tensors.items())
    }
    graph = helper.make_graph(
        [helper.make_node("Identity", [name], [f"{name}:out"]) for name in stored],
        "net",
        [],
        [helper.make_tensor_value_info(f"{n}:out", 1, v.shape) for n, v in stored.items()],
        [numpy_helper.from_array(values, name) for name, values in stored.items()],
    )
    os.makedirs("dist", exist_ok=True)
    opsets = [helper.make_opsetid("", 21)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=10), "dist/model.onnx")


def test_a_graph_is_paired_by_value():
    save_graph(SOURCE)
    assert_faithful(30)
    save_graph(joined(SOURCE, "qkv_proj", "q_proj", "k_proj", "v_proj"))
    assert_faithful(24)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({DOWN: SOURCE[DOWN] * 4}, '"onnx::MatMul_18" is 4 times too large'),
        ({NORM: SOURCE[NORM] * 4}, f'"{NORM}" is 4 times too large'),
        (
            {DOWN: checkpoint(seed=1)[DOWN]},
            '"onnx::MatMul_18" has values that do not resemble those of its source',
        ),
        ({UP: SOURCE[GATE]}, f'the source\'s "{UP}" has no counterpart'),
        (
            checkpoint(seed=1),
            'these are the weights of another checkpoint than "source/model.safetensors": '
            "23 of 23 matrices do not resemble their source",
        ),
    ],
)
def test_a_mistake_in_a_graph_is_named(changes, message):
    save_graph(SOURCE | changes)
    assert messages() == [message]


def test_a_graph_may_hold_a_part_of_the_model():
    save_graph({name: values for name, values in SOURCE.items() if name.startswith(LAYER)})
    assert_faithful(9)
    assert len(skip_causes()) == 1


@pytest.mark.parametrize("shape", [(64, 1), (1, 96)])
def test_a_graph_may_undo_a_scale_for_each_row_or_column(shape):
    scales = np.random.default_rng(0).uniform(0.3, 3, shape).astype("f4")
    save_graph(SOURCE | {DOWN: SOURCE[DOWN] * scales})
    assert_faithful(29)
    assert skip_causes() == ["Some weights are rescaled in a way that the graph may undo"]


def test_a_wrong_offset_in_a_cache_is_one_finding():
    save_mlc(mlc_tensors(SOURCE))
    cache = json.loads(Path("dist/tensor-cache.json").read_text("utf-8"))
    write({"dist/ndarray-cache.json": cache})
    write({"dist/tensor-cache.json": edited(cache, {"/records/0/records/2/byteOffset": 1})})
    assert said() == ["offset-not-contiguous"]


def test_a_graph_may_lack_the_pooler_but_not_hold_a_damaged_one():
    pooler = np.random.default_rng(5).normal(0, 0.1, (2, 24, 64)).astype("f4")
    save("source", SOURCE | {"pooler.dense.weight": pooler[0]}, config())
    save_graph(SOURCE)
    assert skip_causes() == []
    save_graph(SOURCE | {"pooler.dense.weight": pooler[1]})
    assert skip_causes() == ['No counterpart is known of "pooler.dense.weight"']


@pytest.mark.parametrize("convert", [save_int8, lambda tensors: save_mlc(mlc_tensors(tensors))])
def test_a_source_on_the_hub_takes_few_requests(hub, remote, convert):  # noqa: F811
    hub.hold({path.name: path.read_bytes() for path in Path("source").iterdir()})
    convert(SOURCE | {DOWN: SOURCE[DOWN] * 8})
    output = remote("dist", "--against", MODEL, "--format", "json").stdout
    (finding,) = json.loads(output)["findings"]
    assert finding["message"] == f'"{DOWN}" is 8 times too large'
    assert len(hub.requests) <= 12
