import pytest
import yaml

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
        ({f"{ITEM}/offset": -127.5, "/param_encodings/w1/0/offset": -127.5}, None),
        ({f"{ITEM}/offset": -127.5}, f"E zero-point-out-of-range {ITEM}/offset"),
        ({f"{ITEM}/offset": -127.25}, f"E zero-point-out-of-range {ITEM}/offset"),
        ({f"{ITEM}/offset": -300.25}, f"E zero-point-out-of-range {ITEM}/offset"),
        ({ITEM: {"bitwidth": 8, "min": 0.0, "max": 0.0}}, None),
        ({ITEM: {"bitwidth": 1, "scale": 0.5, "offset": -1}}, None),
        ({f"{ITEM}/bitwidth": 0}, f"E schema-violation {ITEM}/bitwidth"),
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
        ({"/offset": [-127.5, -127.5]}, None),
        ({"/offset/1": -127.5}, f"E zero-point-out-of-range {ENTRY}/offset/1"),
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


BLOCK_SCALES = {"/y_scale": [[0.5, 0.25], [0.5, 0.25]], "/block_size": 4}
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
            {"/y_scale": DELETE, "/per_blok_int_scale": [1], "/per_channel_float_scale": [0.5]},
            f"E schema-violation {ONNX}/per_blok_int_scale",
        ),
        ({"/per_channel_float_scale": [0.5]}, None),
        (
            {**BLOCKS, "/per_channel_float_scale": [[0.5] * 3]},
            f"E encoding-layout-mismatch {ONNX}/per_channel_float_scale",
        ),
        ({"/output_dtype": "int3", "/y_zero_point": [-4, 3]}, None),
        (
            {"/output_dtype": "int3", "/y_zero_point": [-4, 4]},
            f"E zero-point-out-of-range {ONNX}/y_zero_point/1",
        ),
        ({"/output_dtype": "uint32"}, None),
        ({"/output_dtype": "int4", "/y_zero_point": [-0.5, -0.5]}, None),
        ({"/y_scale": [0.5]}, None),
        ({"/y_scale": 0.5}, f"W encoding-layout-mismatch {ONNX}/axis"),
        ({"/y_scale": 0.5, "/axis": None, "/block_size": None}, None),
        (
            {"/y_scale": 0.5, "/axis": DELETE, "/block_size": 4},
            f"E encoding-layout-mismatch {ONNX}/block_size",
        ),
        ({"/block_size": 4}, f"W encoding-layout-mismatch {ONNX}/block_size"),
        ({**BLOCK_SCALES, "/axis": 1}, None),
        ({**BLOCK_SCALES, "/axis": -2}, None),
        ({**BLOCK_SCALES, "/axis": 2}, f"E encoding-layout-mismatch {ONNX}/axis"),
        ({**BLOCK_SCALES, "/axis": -3}, f"E encoding-layout-mismatch {ONNX}/axis"),
        ({"/output_dtype": "int33"}, f"E unknown-dtype {ONNX}/output_dtype"),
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


EXPORT = {**aimet(), "producer": {"package": "aimet-onnx", "version": "2.42.0"}}


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({"/version": DELETE}, ""),
        ({"/activation_encodings": DELETE}, ""),
        ({"/param_encodings": DELETE}, ""),
        ({f"{ITEM}/dtype": "INT"}, f" {ITEM}/dtype"),
        ({f"{ITEM}/is_symmetric": DELETE}, f" {ITEM}"),
    ],
)
def test_an_export_must_load_in_aimet_and_overrides_need_not(changes, pointer):
    export = edited(EXPORT, changes)
    assert found_in(NAME, export) == [f"W encoding-not-loadable{pointer}"]
    assert found_in("model_torch.encodings", export) == []
    assert found_in(NAME, edited(aimet(), changes)) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/activation_encodings": {}}, []),
        ({ITEM: {"bitwidth": 16, "dtype": "float"}}, []),
        ({"/version": "0.4.0", f"{ITEM}/dtype": DELETE}, []),
        ({"/version": "0.61"}, ["W encoding-not-loadable /version"]),
        ({"/version": "", "/producer": DELETE}, ["W encoding-not-loadable /version"]),
        ({"/version": "2.0.0"}, ["E encoding-layout-mismatch /version"]),
        ({"/version": 1.0}, ["E schema-violation /version"]),
    ],
)
def test_the_version_of_an_export(changes, expected):
    assert found_in(NAME, edited(EXPORT, changes)) == expected


def test_a_list_of_entries_needs_a_version():
    entry = {"name": "x", "output_dtype": "int8", "y_scale": 0.5}
    assert found_in(NAME, {"encodings": [entry]}) == ["W encoding-not-loadable"]


@pytest.mark.parametrize(
    ("positions", "expected"),
    [
        ({0: 0.5, 1: 0.5}, []),
        ({0: 0.5, 1: 0.0}, ["E scale-invalid /activation_encodings/add/input/1/scale"]),
        ({0: 0.5, "1": 0.5}, ["E schema-violation /activation_encodings/add/input/0"]),
        ({0.5: 0.5}, ["E schema-violation /activation_encodings/add/input/0.5"]),
    ],
)
def test_the_yaml_of_aimet_torch_has_integer_keys(positions, expected):
    inputs = {key: {"bitwidth": 8, "scale": scale} for key, scale in positions.items()}
    text = yaml.safe_dump({"activation_encodings": {"add": {"input": inputs}}}, sort_keys=False)
    assert found_in("net_torch.encodings.yaml", text) == expected
