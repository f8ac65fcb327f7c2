"""A model that is a pointer, and also the payload of an export."""

import pytest

from tests.support import found, lfs_pointer, write

PORTS = {side: {"x": {"shape": [1], "dtype": "float32"}} for side in ("inputs", "outputs")}


@pytest.mark.parametrize("name", ["m.onnx", "m.tflite", "m.gguf", "m.mlmodel"])
def test_it_is_reported_once(name):
    write({name: lfs_pointer(99)})
    assert found(payloads="require") == [f"E payload-not-downloaded {name}#"]
    write({"metadata.json": {"model_files": {name: PORTS}}})
    expected = [f"E payload-not-downloaded metadata.json#/model_files/{name}"]
    assert found(payloads="require") == found(name, payloads="require") == expected
