import pytest

from tests.builders import aimet
from tests.support import DELETE, edited, found_in

NAME = "overrides.json"
ITEM, ENTRY, ONNX = "/param_encodings/w1/1", "/param_encodings/0", "/encodings/0"
OUT = "/activation_encodings/past_key_0_out/0"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"/version": DELETE, f"{ITEM}/offset": -128.0}, None),
        ({ITEM: {"bitwidth": 8, "is_symmetric": "True"}}, None),
        ({"/version": "1.0.0"}, "E encoding-layout-mismatch /version"),
        (
            {
                "/version": "1.0.0",
                "/activation_encodings": {"m": {"input": {"0": {"bitwidth": 8}}}},
            },
            None,
        ),
        ({f"{ITEM}/scale": 0}, f"E scale-invalid {ITEM}/scale"),
        ({f"{ITEM}/scale": 0.5}, f"W encoding-grid-mismatch {ITEM}/scale"),
        ({f"{ITEM}/max": 9.0}, f"W encoding-grid-mismatch {ITEM}/max"),
        ({f"{ITEM}/min": 9.0}, f"E encoding-grid-mismatch {ITEM}/min"),
        ({f"{ITEM}/offset": 128}, f"E zero-point-out-of-range {ITEM}/offset"),
        ({f"{ITEM}/offset": 128, "/version": DELETE}, f"W zero-point-out-of-range {ITEM}/offset"),
        ({f"{ITEM}/offset": -100}, f"W symmetric-offset {ITEM}/offset"),
        ({f"{ITEM}/offset": -127.5}, f"E schema-violation {ITEM}/offset"),
        ({f"{ITEM}/is_symmetric": True}, f"N symmetric-offset {ITEM}/is_symmetric"),
        ({f"{ITEM}/bitwidth": 64}, f"E schema-violation {ITEM}/bitwidth"),
        ({"/param_encodings/w1": {"bitwidth": 8}}, "E schema-violation /param_encodings/w1"),
        ({OUT: {"bitwidth": 8}}, None),
        ({f"{OUT}/scale": 0.5}, f"W io-pair-mismatch {OUT}/scale"),
    ],
)
def test_the_dictionary_layout(changes, expected):
    assert found_in(NAME, edited(aimet(), changes)) == [expected] * bool(expected)


LPBQ = {"/enc_type": "LPBQ", "/block_size": 16, "/compressed_bw": 4}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"/dtype": "FLOAT", "/scale": DELETE, "/offset": DELETE}, None),
        ({"/scale": DELETE}, f"E schema-violation {ENTRY}"),
        ({"/scale/1": -0.5}, f"E scale-invalid {ENTRY}/scale/1"),
        ({"/offset/1": -256}, f"E zero-point-out-of-range {ENTRY}/offset/1"),
        ({"/offset/1": -127}, f"W symmetric-offset {ENTRY}/offset/1"),
        ({"/enc_type": "PER_TENSOR"}, f"E encoding-layout-mismatch {ENTRY}/scale"),
        ({"/enc_type": "PER_BLOCK"}, f"E encoding-layout-mismatch {ENTRY}"),
        ({**LPBQ, "/per_block_int_scale": [1, 16, 3, 4]}, None),
        (
            {**LPBQ, "/per_block_int_scale": [1, 2, 3]},
            f"E encoding-layout-mismatch {ENTRY}/per_block_int_scale",
        ),
        (
            {**LPBQ, "/per_block_int_scale": [1, 17]},
            f"W encoding-layout-mismatch {ENTRY}/per_block_int_scale/1",
        ),
    ],
)
def test_the_list_layout(changes, expected):
    entry = {"name": "w", "enc_type": "PER_CHANNEL", "dtype": "INT", "bw": 8, "is_sym": True}
    entry = edited({**entry, "scale": [0.5, 0.25], "offset": [-128, -128]}, changes)
    data = {"version": "1.0.0", "activation_encodings": [], "param_encodings": [entry]}
    assert found_in(NAME, data) == [expected] * bool(expected)


BLOCKS = {"/y_scale": DELETE, "/block_size": 4, "/per_block_int_scale": [[1, 2], [3, 4]]}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"/y_scale": [0.5], "/y_zero_point": -3, "/axis": None}, None),
        ({"/output_dtype": "int2", "/y_zero_point": [-0.5, -0.5]}, None),
        ({"/y_scale": {"x": [1, 2], "x_scale": 0.5}}, None),
        ({**BLOCKS, "/per_channel_float_scale": [[0.5, 0.5]]}, None),
        (
            {**BLOCKS, "/per_channel_float_scale": [[0.5] * 3]},
            f"E encoding-layout-mismatch {ONNX}/per_channel_float_scale",
        ),
        ({"/output_dtype": "int7"}, f"E unknown-dtype {ONNX}/output_dtype"),
        ({"/y_zero_point": [0, 128]}, f"E zero-point-out-of-range {ONNX}/y_zero_point/1"),
        ({"/y_zero_point": [0, 0.5]}, f"E zero-point-out-of-range {ONNX}/y_zero_point/1"),
        ({"/y_zero_point": [0]}, f"E encoding-layout-mismatch {ONNX}/y_zero_point"),
        ({"/axis": DELETE}, f"E encoding-layout-mismatch {ONNX}"),
        ({"/y_scale": [[0.5], [0.5]]}, f"E encoding-layout-mismatch {ONNX}"),
        ({"/y_scale": [[0.5], 0.5]}, f"E encoding-layout-mismatch {ONNX}/y_scale"),
    ],
)
def test_the_onnx_layout(changes, expected):
    entry = edited(
        {"name": "w", "output_dtype": "int8", "y_scale": [0.5, 0.25], "axis": 0}, changes
    )
    assert found_in(NAME, {"version": "2.1.0", "encodings": [entry]}) == [expected] * bool(expected)
