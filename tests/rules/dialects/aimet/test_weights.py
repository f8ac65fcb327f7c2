"""The ranges of the weights against their values in the graph."""

import numpy as np
import pytest
from onnx import numpy_helper

from qlint.rules.dialects.aimet import weights as rule_module
from tests.rules.dialects.onnx.support import model, save
from tests.support import edited, found, skipped, write

NAME = "model.encodings"
#: Rows and columns differ in size, so that ranges which are taken for the wrong ones do not fit.
SIZES = np.outer(np.geomspace(1, 9, 64), np.geomspace(9, 1, 48))
W = (np.random.default_rng(0).normal(size=(64, 48)) * SIZES).astype("f4")
PEAKS = np.abs(W).max(axis=0)
BLOCK_PEAKS = np.abs(W).reshape(4, 16, 48).max(axis=1)


def save_graph(weight=W, node="MatMul(x, w)", name="model.onnx"):
    made = model(f"(float[1, 64] x) => (float[1, 48] y) {{ y = {node} }}")
    made.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    save(made, name)


def dictionary(peaks, **marks):
    items = [
        {"bitwidth": 8, "dtype": "int", "is_symmetric": "True", "offset": -128}
        | {"scale": scale, "min": -128 * scale, "max": 127 * scale}
        for scale in (np.ravel(peaks) / 127).tolist()
    ]
    sections = {"activation_encodings": {}, "param_encodings": {"w": items}}
    return {"version": "0.6.1", **marks, **sections}


def exported(peaks):
    return dictionary(peaks, quantizer_args={})


def listed(peaks, kind="PER_CHANNEL", **more):
    scales = (np.ravel(peaks) / 127).tolist()
    entry = {"name": "w", "enc_type": kind, "dtype": "INT", "bw": 8, "is_sym": True}
    entry |= {"scale": scales, "offset": [-128] * len(scales), **more}
    return {"version": "1.0.0", "activation_encodings": [], "param_encodings": [entry]}


def scaled(peaks, dtype="int8", steps=127, **more):
    entry = {"name": "w", "output_dtype": dtype, "y_scale": (peaks / steps).tolist(), **more}
    return {"version": "2.0.0", "encodings": [entry]}


def warning(pointer):
    return [f"W weight-range-mismatch {NAME}#{pointer}"]


LISTED, SCALED = "/param_encodings/0/scale", "/encodings/0/y_scale"
LAYOUTS = [
    (lambda f: exported(PEAKS * f), "/param_encodings/w/0/scale"),
    (lambda f: listed(PEAKS * f), LISTED),
    (lambda f: listed(BLOCK_PEAKS.T * f, "PER_BLOCK", block_size=16), LISTED),
    (lambda f: scaled(PEAKS * f, axis=1), SCALED),
    (lambda f: scaled(PEAKS * f, "uint8", axis=1, y_zero_point=[128] * 48), SCALED),
    (lambda f: scaled(BLOCK_PEAKS * f, axis=0, block_size=16), SCALED),
]


@pytest.mark.parametrize(("encode", "pointer"), LAYOUTS)
@pytest.mark.parametrize(("factor", "is_wrong"), [(1, 0), (1.2, 0), (1.3, 1), (0.2, 1)])
def test_each_layout(encode, pointer, factor, is_wrong):
    save_graph()
    write({NAME: encode(factor)})
    assert found() == warning(pointer) * is_wrong


def test_a_calibration_may_clip_a_few_values():
    save_graph()
    write({NAME: listed(np.sort(np.abs(W), axis=0)[-3])})
    assert found() == []


@pytest.mark.parametrize(("factor", "is_wrong"), [(0.5, False), (1.7, False), (2, True)])
def test_a_single_scale(factor, is_wrong):
    save_graph()
    write({NAME: scaled(PEAKS.max() * factor)})
    assert found() == warning(SCALED) * is_wrong


def test_the_channels_of_a_transposed_weight_are_its_rows():
    save_graph(W.T.copy(), "Gemm<transB = 1>(x, w)")
    write({NAME: listed(PEAKS)})
    assert found() == []
    write({NAME: listed(PEAKS[::-1])})
    assert found() == warning(LISTED)


@pytest.mark.parametrize("size", [0, 1e-7])
def test_pruned_and_tiny_channels_have_a_least_range(size):
    weight = W * np.where(np.arange(48) < 40, size, 1).astype("f4")
    save_graph(weight)
    write({NAME: listed(np.maximum(np.abs(weight).max(axis=0), 0.005))})
    assert found() == []


def test_a_placeholder_is_no_witness():
    save_graph(np.ones_like(W))
    write({NAME: listed(PEAKS)})
    assert found() == []


def test_keys_that_the_layout_does_not_use_may_hold_anything():
    save_graph()
    changes = {f"/param_encodings/w/0/{key}": "x" for key in ("block_size", "zero_point_shift")}
    write({NAME: edited(exported(PEAKS), changes)})
    assert found() == []


def test_two_bits_may_clip_much():
    save_graph()
    write({NAME: scaled(PEAKS / 5, "int2", 1, axis=1)})
    assert found() == []


def test_overrides_may_have_a_wider_range():
    save_graph()
    write({NAME: dictionary(PEAKS * 2)})
    assert found() == []


def test_another_constant_is_left_alone():
    save_graph(W, "Add(x, w)")
    write({NAME: scaled(PEAKS.max() * 9)})
    assert found() == []


def test_the_graph_may_be_the_source():
    save_graph(name="source/float.onnx")
    write({NAME: listed(PEAKS * 2)})
    assert found(NAME) == []
    assert found(NAME, against="source") == warning(LISTED)


def test_a_weight_beyond_the_sample_waits_for_deep(monkeypatch):
    monkeypatch.setattr(rule_module, "SAMPLE_BYTES", W.nbytes - 4)
    save_graph()
    write({NAME: listed(PEAKS * 2)})
    assert (found(), skipped()[NAME]) == ([], ["weight-ranges"])
    assert found(deep=True) == warning(LISTED)
