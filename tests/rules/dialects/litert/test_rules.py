import zipfile
from math import inf, nan

import pytest

from tests.rules.dialects.litert.builder import tflite, zipped
from tests.rules.dialects.litert.support import (
    CLASSIFIER,
    GRAPH,
    TENSORS,
    bare,
    classifier,
    findings,
    quantized,
)
from tests.support import DELETE, skipped

X, W, B, SUMS, SIZE, LOGITS, Y = (f"{TENSORS}/{index}" for index in range(7))
SCALE, ZERO = "quantization/scale", "quantization/zero_point"
AXIS = "quantization/quantized_dimension"
DESCRIBED = "/model_metadata/subgraph_metadata/0"
LABELS = f"{DESCRIBED}/output_tensor_metadata/0/associated_files/0/name"
SIGNATURE = {"signature_key": "serve", "inputs": [{"name": "in", "tensor_index": 0}]}


@pytest.mark.parametrize(
    ("pointer", "value", "finding"),
    [
        (f"{W}/buffer", 9, "E index-out-of-range {}"),
        (f"{GRAPH}/inputs/0", 7, "E index-out-of-range {}"),
        (f"{GRAPH}/outputs/0", -2, "E index-out-of-range {}"),
        (f"{GRAPH}/operators/0/outputs/0", 7, "E index-out-of-range {}"),
        (f"{GRAPH}/operators/0/inputs/1", 7, "E index-out-of-range {}"),
        (f"{GRAPH}/operators/0/opcode_index", 3, "E index-out-of-range {}"),
        (
            "/metadata",
            [{"name": "TFLITE_METADATA", "buffer": 4}],
            "E index-out-of-range {}/0/buffer",
        ),
        ("/signature_defs", [{"subgraph_index": 1}], "E index-out-of-range {}/0/subgraph_index"),
        (
            "/signature_defs",
            [{"outputs": [{"tensor_index": 7}]}],
            "E index-out-of-range {}/0/outputs/0/tensor_index",
        ),
        (f"{W}/shape/0", -3, "E schema-violation {}"),
        (f"{SUMS}/shape", [1] * 65, "E input-too-large {}"),
        (f"{W}/shape/0", 4, f"E nbytes-mismatch {W}/buffer"),
        (f"{W}/type", 17, f"E nbytes-mismatch {W}/buffer"),
        (f"{W}/type", 99, "W unknown-dtype {}"),
        ("/buffers/1/data", bytes(range(11)), f"E nbytes-mismatch {W}/buffer"),
        ("/buffers/1/data", bytes(range(23)), f"W nbytes-mismatch {W}/buffer"),
        ("/buffers/1/data", b"", f"E input-undefined {GRAPH}/operators/0/inputs/1"),
        (f"{GRAPH}/inputs", [], f"E input-undefined {GRAPH}/operators/0/inputs/0"),
        (f"{W}/{SCALE}", [0.5, 0.25], "E scale-count-mismatch {}"),
        (f"{W}/{ZERO}", [0], "E scale-count-mismatch {}"),
        (f"{X}/{ZERO}", DELETE, "E scale-count-mismatch {}"),
        (f"{W}/{AXIS}", 1, f"E scale-count-mismatch {W}/{SCALE}"),
        (f"{W}/{AXIS}", 2, "E block-axis-out-of-range {}"),
        (f"{X}/{AXIS}", -1, "E block-axis-out-of-range {}"),
        (f"{X}/{ZERO}", [128], "E zero-point-out-of-range {}"),
        (f"{B}/{ZERO}/1", 5, "W zero-point-out-of-range {}"),
        *((f"{W}/{SCALE}/1", scale, "E scale-invalid {}") for scale in (nan, inf, -0.25)),
        (f"{W}/{SCALE}/1", 0, "W scale-invalid {}"),
        (f"{SUMS}/{SCALE}", [0], "E scale-invalid {}"),
        (f"{SUMS}/{SCALE}", [nan], "E scale-invalid {}"),
        *((f"{each}/quantization", DELETE, "E scale-missing {}") for each in (X, W, SUMS)),
        (f"{B}/{SCALE}/2", 0.125, "W bias-scale-mismatch {}"),
        (f"{X}/{SCALE}", [1], f"W bias-scale-mismatch {B}/{SCALE}/0"),
        (f"{LOGITS}/{SCALE}", [0.255], "E io-pair-mismatch {}"),
        (f"{LOGITS}/{ZERO}", [1], "E io-pair-mismatch {}"),
        (f"{Y}/{SCALE}", [1 / 255], "E output-encoding-mismatch {}"),
        (f"{Y}/{ZERO}", [0], "E output-encoding-mismatch {}"),
        ("/operator_codes/2/builtin_code", 999, "N operator-not-builtin /operator_codes/2"),
    ],
)
def test_one_edit_is_one_finding(pointer, value, finding):
    assert findings(bare({pointer: value})) == [finding.format(pointer)]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"/buffers/3": {}, f"{SUMS}/buffer": 3},
        {f"{SIZE}/quantization": {}},
        {f"{SIZE}/quantization": {"scale": [0], "zero_point": [0]}},
        {f"{SUMS}/name": "w", f"{LOGITS}/name": DELETE},
        {f"{GRAPH}/operators/0/inputs/2": -1},
        {"/operator_codes/0/builtin_code": DELETE},
        {"/signature_defs": [SIGNATURE]},
        {f"{LOGITS}/{SCALE}": [0.252]},
        {f"{Y}/{SCALE}": [1.0005 / 256]},
        {f"{Y}/type": 7, f"{Y}/{SCALE}": [2**-16], f"{Y}/{ZERO}": [-32768]},
        {f"{B}/{SCALE}/2": 0.063},
        {f"{B}/{SCALE}/2": 0.125, "/buffers/2/data": bytes(12)},
        {f"{W}/{SCALE}": [0.5], f"{W}/{ZERO}": [9], f"{GRAPH}/operators/0/inputs/2": -1},
        {f"{W}/sparsity": {}, "/buffers/1/data": b"\1"},
        {f"{W}/buffer": 0, f"{W}/is_variable": 1},
    ],
)
def test_healthy_oddities(changes):
    assert findings(bare(changes), deep=True) == []


def test_a_weight_outside_the_file_is_a_skipped_check():
    assert findings(bare({f"{W}/buffer": 0, f"{W}/external_buffer": 1})) == []
    assert skipped() == {"model.tflite": ["external-buffers"]}


def test_scales_on_floats_and_an_axis_on_a_scalar_mean_nothing():
    tensors = {"x": quantized([4], 0, 999, "float32"), "y": quantized([], quantized_dimension=3)}
    assert findings(tflite(tensors)) == []


def test_a_long_list_of_scales_is_read_from_the_file():
    scales = [0.5] * 20_000 + [nan]
    tensors = {"x": {"type": "int8", "shape": [len(scales)], "scale": scales}}
    assert findings(tflite(tensors)) == [f"E scale-invalid {X}/{SCALE}/20000"]


def test_operators_out_of_order():
    first, second, third = CLASSIFIER["operators"]
    assert findings(classifier({"/operators": [second, first, third]})) == [
        f"E input-undefined {GRAPH}/operators/0/inputs/0"
    ]


def test_what_needs_no_source():
    tensors = {"scratch": {"shape": [4]}, "none": {"shape": [0]}, "y": {"shape": [4]}}
    assert findings(tflite(tensors, ["RELU none -> y", "ethos-u scratch -> y"])) == [
        "N operator-not-builtin /operator_codes/1"
    ]


def convolution(kind="CONV_2D", data="int8", **changes):
    tensors = {
        "x": quantized([1, 2, 2, 2], type=data),
        "w": {"type": "int8", "shape": [2, 1, 1, 2], "scale": [1, 1], "data": [1, 2, 3, 4]},
        "b": quantized([2], type="int64" if data == "int16" else "int32", data=[50, 60]),
        "y": quantized([1, 2, 2, 2], type=data),
        "size": {"type": "int32", "shape": [4], "data": [1, 2, 2, 2]},
    }
    tensors["w"]["quantized_dimension"] = 3 if kind == "DEPTHWISE_CONV_2D" else 0
    inputs = "size w x b" if kind == "TRANSPOSE_CONV" else "x w b"
    tensors = {name: each | changes.get(name, {}) for name, each in tensors.items()}
    return tflite(tensors, [f"{kind} {inputs} -> y"])


@pytest.mark.parametrize("kind", ["CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV"])
def test_each_convolution_knows_its_operands(kind):
    other_axis = 0 if kind == "DEPTHWISE_CONV_2D" else 3
    assert findings(convolution(kind)) == findings(convolution(kind, "int16")) == []
    assert findings(convolution(kind, b={"shape": [3], "data": [1, 2, 3]})) == [
        f"E op-shape-mismatch {B}/shape"
    ]
    assert findings(convolution(kind, b={"scale": [1]})) == [f"W bias-scale-mismatch {B}/{SCALE}/0"]
    assert findings(convolution(kind, w={"quantized_dimension": other_axis})) == [
        f"W scale-axis-not-channel {W}/{AXIS}"
    ]
    for name, at in (("x", X), ("y", f"{TENSORS}/3")):
        assert findings(convolution(kind, "int16", **{name: {"zero_point": [1]}})) == [
            f"E zero-point-out-of-range {at}/{ZERO}/0"
        ]


def test_scales_that_are_too_few_for_the_channels_are_an_error():
    weight = {"shape": [2, 1, 3, 2], "data": [1] * 12, "scale": [1] * 3, "quantized_dimension": 2}
    assert findings(convolution(w=weight)) == [f"E scale-axis-not-channel {W}/{AXIS}"]


@pytest.mark.parametrize(("kind", "data"), [("CONV_2D", "int8"), ("FULLY_CONNECTED", "float32")])
def test_a_weight_that_must_be_symmetric(kind, data):
    assert findings(convolution(kind, data, w={"zero_point": [0, 2]})) == [
        f"E zero-point-out-of-range {W}/{ZERO}/1"
    ]


@pytest.mark.parametrize(
    ("dtype", "odd", "expected"),
    [("int8", "x2", 1), ("int8", "y", 2), ("uint8", "x2", None)],
)
def test_a_concatenation_blames_the_odd_tensor(dtype, odd, expected):
    tensors = {name: quantized([4], type=dtype) for name in ("x1", "x2", "y")}
    tensors[odd]["scale"] = [0.5 + 2**-24]
    wanted = [f"E io-pair-mismatch {TENSORS}/{expected}/{SCALE}"] if expected else []
    assert findings(tflite(tensors, ["CONCATENATION x1 x2 -> y"])) == wanted


def test_an_odd_tensor_between_two_operators_is_one_finding():
    tensors = {"x": quantized([4]), "h": quantized([4], 1), "y": quantized([4])}
    operators = ["MAX_POOL_2D x -> h", "SQUEEZE h -> y"]
    assert findings(tflite(tensors, operators)) == [f"E io-pair-mismatch {W}/{SCALE}"]


def test_an_unequal_pair_explains_the_bias_after_it():
    changes = {
        "/tensors/x/scale": [0.5],
        "/tensors/h": quantized([1, 4], 1, -3),
        "/operators": ["SQUEEZE x -> h", "FULLY_CONNECTED h w b -> sums"],
    }
    assert findings(classifier(changes)) == [f"E io-pair-mismatch {TENSORS}/7/{SCALE}"]


def blockwise(scales=(1.0, 1.0), **details):
    details = {"scales": 1, "zero_points": -1, "block_size": 32} | details
    weight = {"type": "int4", "shape": [1, 64], "data": bytes(range(32)), "details": details}
    return tflite({"w": weight, "s": {"type": "float16", "shape": [1, 2], "data": scales}})


def test_blocks():
    details = f"{TENSORS}/0/quantization/details"
    assert findings(blockwise()) == findings(blockwise(block_size=0, block_shape=[1, 32])) == []
    assert findings(blockwise(block_size=16)) == [f"E scale-count-mismatch {details}/block_size"]
    assert findings(blockwise(zero_points=2)) == [f"E index-out-of-range {details}/zero_points"]
    assert findings(blockwise([1, nan])) == [f"E payload-non-finite {TENSORS}/1/name"]


@pytest.mark.parametrize(
    ("labels", "fits"),
    [
        ("a\nb\nc", True),
        ("a\r\nb\r\nc\r\n\r\n", True),
        ("a\nb\n\n", True),
        ("{'names': {0: 'a'}}", True),
        ("a\nb\n", False),
        ("a\nb\nc\nd", False),
        ("", False),
    ],
)
def test_labels(labels, fits):
    expected = [] if fits else [f"E label-count-mismatch {LABELS}"]
    assert findings(classifier({"/files/labels.txt": labels})) == expected


@pytest.mark.parametrize(("width", "fits"), [(1, True), (2, True), (4, False)])
def test_labels_may_be_those_of_another_output(width, fits):
    changes = {
        "/tensors/y2": {"shape": [1, width]},
        "/metadata/outputs": [{"labels": "labels.txt"}, {}],
        "/files/labels.txt": ["left", "right"],
    }
    assert findings(classifier(changes)) == ([] if fits else [f"E label-count-mismatch {LABELS}"])


def test_a_file_that_cannot_be_had():
    alone = classifier({"/files": DELETE})
    compressed = zipped(CLASSIFIER["files"], alone, zipfile.ZIP_DEFLATED)
    for content in (alone, compressed, classifier()[:-9], zipped({"label.txt": "a"}, alone)):
        assert findings(content) == [f"E associated-file-missing {LABELS}"]


def test_a_wrong_count_of_outputs_explains_the_labels():
    changes = {"/metadata/outputs": [{"labels": "labels.txt"}, {}], "/files/labels.txt": "a"}
    assert findings(classifier(changes)) == [
        f"E metadata-count-mismatch {DESCRIBED}/output_tensor_metadata"
    ]


@pytest.mark.parametrize(
    ("mean", "std", "key"),
    [
        ([1], [2], None),
        ([0, 0, 0], [1, 2, 3], None),
        ([1, 1], [2, 2], "mean"),
        ([1], [1, 2, 3], "std"),
        ([nan], [1], "mean"),
        ([1, 1, 1], [2, 0, 2], "std"),
    ],
)
def test_normalization(mean, std, key):
    content = tflite({"x": {"shape": [1, 8, 8, 3]}}, (), {"inputs": [{"mean": mean, "std": std}]})
    at = f"{DESCRIBED}/input_tensor_metadata/0/process_units/0/options/{key}"
    assert findings(content) == ([f"E normalization-invalid {at}"] if key else [])
