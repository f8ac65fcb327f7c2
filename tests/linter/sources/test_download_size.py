"""The size that `--deep` announces, against what a server on loopback then sends."""

import re
from pathlib import Path

import gguf
import numpy
import onnx
import pytest

from tests.builders import header_of, safetensors_file, tfjs
from tests.hub_server import HubServer
from tests.support import QLINT, edited, spawn

VALUES = numpy.ones(1_000_000, "float32")


def onnx_files(*, raw=True, external=False):
    data = VALUES.tobytes() if raw else VALUES
    weight = onnx.helper.make_tensor("w", onnx.TensorProto.FLOAT, VALUES.shape, data, raw=raw)
    files = {}
    if external:
        onnx.external_data_helper.set_external_data(weight, "w.data", 0, len(data))
        weight.ClearField("raw_data")
        files["w.data"] = data
    output = onnx.helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, VALUES.shape)
    node = onnx.helper.make_node("Identity", ["w"], ["y"])
    graph = onnx.helper.make_graph([node], "net", [], [output], [weight])
    return {"model.onnx": onnx.helper.make_model(graph).SerializeToString(), **files}


def scattered_onnx():
    """Small weights, with a tensor's entry between each two. Of integers, only the ends matter."""
    parts = numpy.ones((40, VALUES.nbytes // 40), "int8")
    weights = [onnx.numpy_helper.from_array(part, f"w{n}") for n, part in enumerate(parts)]
    graph = onnx.helper.make_graph([], "net", [], [], weights)
    return {"model.onnx": onnx.helper.make_model(graph).SerializeToString()}


def floats_around_integers():
    kinds = {"a": ("F32", [250_000]), "b": ("I32", [500_000]), "c": ("F32", [250_000])}
    return {"w.safetensors": safetensors_file(header_of(kinds), data_bytes=0) + VALUES.tobytes()}


def gguf_files():
    writer = gguf.GGUFWriter("written", "own")
    writer.add_tensor("fc.weight", VALUES.reshape(1000, 1000))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return {"model.gguf": Path("written").read_bytes()}


def tfjs_files():
    weights = [{"name": "w", "shape": list(VALUES.shape), "dtype": "float32"}]
    manifest = edited(tfjs(), {"/weightsManifest/0/weights": weights})
    return {"model.json": manifest, "group1-shard1of1.bin": VALUES.tobytes()}


MODELS = {
    "gguf": gguf_files,
    "tfjs": tfjs_files,
    "onnx": onnx_files,
    "onnx with typed fields": lambda: onnx_files(raw=False),
    "onnx with external data": lambda: onnx_files(external=True),
    "a gap that is read through": floats_around_integers,
}


def download(files, tmp_path, *flags):
    hub = HubServer()
    hub.hold(files)
    settings = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
    try:
        result = spawn(*QLINT, *flags, "hf://acme/model", env={**settings, "NO_PROXY": "*"})
    finally:
        hub.shutdown()
        hub.server_close()
    announced = re.match(r"--deep will read ([\d.]+) MB from", result.stderr)
    return hub, announced and float(announced[1]) * 1e6


def test_a_scattered_file_is_fetched_once_and_only_for_deep(tmp_path):
    hub, announced = download(scattered_onnx(), tmp_path, "--deep")
    assert len(hub.requests) <= 16
    assert announced == pytest.approx(VALUES.nbytes, rel=0.05)
    assert hub.bytes_sent < 1.3 * VALUES.nbytes
    hub, _ = download(scattered_onnx(), tmp_path)
    assert hub.bytes_sent < VALUES.nbytes


@pytest.mark.parametrize("files", MODELS.values(), ids=MODELS)
def test_the_figure_is_what_is_then_downloaded(files, tmp_path):
    hub, announced = download(files(), tmp_path, "--deep")
    assert announced == pytest.approx(hub.bytes_sent, rel=0.1)
    assert hub.bytes_sent == pytest.approx(VALUES.nbytes, rel=0.1)
    assert hub.requests.count(hub.requests[-1]) <= 4, "the values come as one stream"
