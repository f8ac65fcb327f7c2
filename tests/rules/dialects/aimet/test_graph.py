"""Encodings against the ONNX graph beside them."""

import pytest

from tests.rules.dialects.onnx.support import save, tensor
from tests.support import DELETE, edited, found, found_in, lfs_pointer, lint, skipped, write

NAME = "model.encodings"
GRAPH = f"""(float[1, 2, 2, 2] x) => (float[1, 6] y)
    <{tensor("float", [4, 2, 1, 1], "conv")}, {tensor("float", [4], "bias")},
     {tensor("float", [16, 6], "fc")}> {{
    c = Conv(x, conv, bias)
    r = Relu(c)
    f = Flatten(r)
    y = MatMul(f, fc)
}}"""
CONV, FC = "/param_encodings/0", "/param_encodings/1"
CONV_2, FC_2 = "/encodings/2", "/encodings/3"
ITEM = {"bitwidth": 8, "dtype": "int", "is_symmetric": "False", "scale": 0.5, "offset": 0}


def listed(name, count=1, kind=None, **more):
    kind = kind or ("PER_CHANNEL" if count > 1 else "PER_TENSOR")
    grid = {"is_sym": False, "scale": [0.5] * count, "offset": [0] * count}
    return {"name": name, "enc_type": kind, "dtype": "INT", "bw": 8, **grid, **more}


def lpbq(channels, blocks):
    more = {"block_size": 4, "compressed_bw": 4, "per_block_int_scale": [1] * blocks}
    return listed("fc", channels, "LPBQ", **more)


def scaled(name, scale=0.5, **more):
    return {"name": name, "output_dtype": "int8", "y_scale": scale, **more}


def version_1(activations, params):
    return {"version": "1.0.0", "activation_encodings": activations, "param_encodings": params}


DICTIONARIES = {
    "version": "0.6.1",
    "quantizer_args": {},
    "activation_encodings": {"x": [ITEM], "r": [ITEM]},
    "param_encodings": {"conv": [ITEM] * 4, "fc": [ITEM] * 6},
}
LISTS = version_1(
    [listed("x"), listed("r")], [listed("conv", 4), listed("fc", 24, "PER_BLOCK", block_size=4)]
)
ONE_LIST = {
    "version": "2.0.0",
    "encodings": [
        scaled("x"),
        scaled("r"),
        scaled("conv", [0.5] * 4, axis=0),
        scaled("fc", [[0.5] * 6] * 4, axis=0, block_size=4),
    ],
}
MISNAMED = edited(LISTS, {f"{CONV}/name": "cnov"})
UNKNOWN = f"E encoding-name-unknown {NAME}#{CONV}/name"


def check(data, expected, graph=GRAPH):
    save(graph)
    assert found_in(NAME, data) == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"/param_encodings/conv": DELETE}, None),
        ({"/param_encodings/conv": [ITEM]}, None),
        ({"/param_encodings/fc": [ITEM] * 24}, None),
        ({"/param_encodings/fc": [ITEM] * 18}, "E scale-count-mismatch /param_encodings/fc"),
        ({"/param_encodings/conv": [ITEM] * 3}, "E scale-count-mismatch /param_encodings/conv"),
        ({"/param_encodings/bias": [ITEM] * 3}, "E scale-count-mismatch /param_encodings/bias"),
        ({"/param_encodings/w": [ITEM]}, "E encoding-name-unknown /param_encodings/w"),
        ({"/activation_encodings/x": DELETE}, "W input-not-encoded /activation_encodings"),
        ({"/quantizer_args": DELETE, "/activation_encodings/x": DELETE}, None),
        (
            {"/quantizer_args": DELETE, "/param_encodings/w": [ITEM]},
            "W encoding-name-unknown /param_encodings/w",
        ),
        (
            {"/quantizer_args": DELETE, "/param_encodings/conv": [ITEM] * 3},
            "W scale-count-mismatch /param_encodings/conv",
        ),
        ({"/activation_encodings": {"m": {"input": {"0": ITEM}}}}, None),
    ],
)
def test_dictionaries(changes, expected):
    check(edited(DICTIONARIES, changes), expected)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({CONV: listed("conv")}, None),
        ({CONV: listed("conv", 3)}, f"E scale-count-mismatch {CONV}/scale"),
        ({CONV: listed("conv", 1, "PER_CHANNEL")}, f"E scale-count-mismatch {CONV}/scale"),
        ({f"{CONV}/scale": [0.5] * 3}, f"E encoding-layout-mismatch {CONV}/offset"),
        ({FC: listed("fc", 16)}, f"E scale-count-mismatch {FC}/scale"),
        ({f"{FC}/block_size": 8}, f"E scale-count-mismatch {FC}/block_size"),
        ({f"{FC}/block_size": 5}, f"E block-not-dividing {FC}/block_size"),
        ({f"{FC}/block_size": 32}, f"E block-not-dividing {FC}/block_size"),
        ({f"{FC}/block_size": DELETE}, f"E encoding-layout-mismatch {FC}"),
        ({FC: listed("fc", 23, "PER_BLOCK", block_size=4)}, f"E scale-count-mismatch {FC}/scale"),
        ({FC: lpbq(6, 24)}, None),
        ({FC: lpbq(4, 24)}, f"E scale-count-mismatch {FC}/scale"),
        ({FC: lpbq(6, 18)}, f"E scale-count-mismatch {FC}/per_block_int_scale"),
        ({"/activation_encodings/0": DELETE}, "W input-not-encoded /activation_encodings"),
        ({"/activation_encodings": []}, None),
        (
            {"/activation_encodings/0/name": "z"},
            "E encoding-name-unknown /activation_encodings/0/name",
        ),
        ({"/activation_encodings/0/bw": 0}, "E schema-violation /activation_encodings/0/bw"),
    ],
)
def test_lists(changes, expected):
    check(edited(LISTS, changes), expected)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({f"{CONV_2}/axis": -4}, None),
        ({f"{CONV_2}/axis": 4}, f"E block-axis-out-of-range {CONV_2}/axis"),
        ({f"{CONV_2}/axis": 1}, f"E scale-count-mismatch {CONV_2}/axis"),
        ({f"{CONV_2}/y_scale": [0.5] * 2}, f"E scale-count-mismatch {CONV_2}/y_scale"),
        ({f"{FC_2}/axis": 1}, f"E scale-count-mismatch {FC_2}/axis"),
        ({f"{FC_2}/block_size": 8}, f"E scale-count-mismatch {FC_2}/block_size"),
        ({f"{FC_2}/block_size": 5}, f"E block-not-dividing {FC_2}/block_size"),
        ({f"{FC_2}/y_scale": [[0.5] * 5] * 4}, f"E scale-count-mismatch {FC_2}/y_scale"),
        ({f"{FC_2}/y_scale": [[0.5]] * 4}, f"E scale-count-mismatch {FC_2}/y_scale"),
        ({f"{FC_2}/name": "fc1"}, f"E encoding-name-unknown {FC_2}/name"),
        ({"/encodings/0": DELETE}, "W input-not-encoded /encodings"),
    ],
)
def test_one_list(changes, expected):
    check(edited(ONE_LIST, changes), expected)


@pytest.mark.parametrize(
    ("nodes", "right", "wrong", "severity"),
    [
        ("y = MatMul(x, w)", 3, 5, "E"),
        ("y = Gemm(x, w)", 3, 5, "E"),
        ("y = Gemm<transB = 1>(x, w)", 5, 3, "E"),
        ("t = Transpose(w) y = MatMul(x, t)", 5, 3, "E"),
        ("y = ConvTranspose(x, w)", 3, 5, "E"),
        ("t = MatMul(x, w) y = Gemm<transB = 1>(t, w)", 5, 4, "E"),
        ("y = Mul(x, w)", 5, 4, "W"),
    ],
)
def test_the_channel_axis_follows_from_the_operator(nodes, right, wrong, severity):
    graph = f"(float[a, b] x) => (float[c, d] y) <{tensor('float', [5, 3], 'w')}> {{ {nodes} }}"
    check(version_1([], [listed("w", right)]), None, graph)
    fault = f"{severity} scale-count-mismatch /param_encodings/0/scale"
    check(version_1([], [listed("w", wrong)]), fault, graph)


@pytest.mark.parametrize(
    ("dtype", "nodes", "encoded", "is_missed"),
    [
        ("float", "t = Identity(x) y = Add(t, t)", "y", True),
        ("float", "t = Identity(x) y = Add(t, t)", "ty", False),
        ("float", "t = Add(x, x) y = Add(t, t)", "y", False),
        ("float", "y = Clip(x)", "y", False),
        ("int64", "y = Add(x, x)", "y", False),
    ],
)
def test_which_inputs_need_an_encoding(dtype, nodes, encoded, is_missed):
    expected = "W input-not-encoded /activation_encodings" if is_missed else None
    graph = f"({dtype}[4] x) => ({dtype}[4] y) {{ {nodes} }}"
    check(version_1([listed(name) for name in encoded], []), expected, graph)


def test_the_names_of_another_graph_are_one_finding():
    save(GRAPH)
    data = version_1([listed(f"other{index}") for index in range(9)], [])
    assert found_in(NAME, data) == ["E encoding-name-unknown /activation_encodings/0/name"]


def test_a_misspelled_name_gets_a_suggestion():
    save(GRAPH)
    write({NAME: MISNAMED})
    assert [each.help for each in lint().findings] == ['did you mean "conv"?']


@pytest.mark.parametrize("named", [".", NAME, "model.onnx"])
def test_naming_either_file_runs_the_check(named):
    save(GRAPH)
    write({NAME: MISNAMED})
    assert found(named) == [UNKNOWN]


def test_a_graph_of_another_name_is_not_compared():
    save(GRAPH, "float.onnx")
    write({NAME: MISNAMED})
    assert (found(), skipped()[NAME]) == ([], [])


def test_an_unfetched_graph_is_a_skipped_check():
    write({NAME: MISNAMED, "model.onnx": lfs_pointer(900)})
    assert (found(NAME), skipped()[NAME]) == ([], ["graph"])


def test_a_quantized_graph_with_other_names_is_a_skipped_check():
    save("(float[4] x) => (uint8[4] y) <float s = {0.5}> { y = QuantizeLinear(x, s) }")
    write({NAME: MISNAMED})
    assert (found(), skipped()[NAME]) == ([], ["graph"])


def test_a_finding_shows_its_tensor_in_the_graph(cli):
    save(GRAPH)
    write({NAME: edited(LISTS, {CONV: listed("conv", 3)})})
    status, output, _ = cli(NAME)
    assert (status, "model.onnx, byte " in output) == (1, True)


def test_a_broken_graph_is_reported_once():
    write({NAME: MISNAMED, "model.onnx": b""})
    assert found() == ["E syntax-error model.onnx#"]
