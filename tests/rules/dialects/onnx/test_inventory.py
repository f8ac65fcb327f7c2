import os

import pytest

from qlint.api import Packing
from qlint.api.paths import value_at
from qlint.loading.job import Job
from qlint.options import Options
from qlint.workspace import Workspace
from tests.rules.dialects.onnx.support import NAME, findings, save, tensor
from tests.rules.dialects.onnx.test_fused import PACKED, gather, nbits
from tests.rules.dialects.onnx.test_graphs import IF
from tests.support import write


def take(content):
    save(content)
    (manifest,) = Workspace(Options(isolated=True)).load(Job(NAME, os.getcwd()))
    return manifest.context.inventory(manifest.model), manifest.document.data


def test_weights_inputs_and_outputs():
    inventory, data = take(f"""(uint8[batch, 2] x, float[3] bias) => (uint8[batch, ?] y)
        <{tensor("int8", [2, 3], "w_quantized")}, float[3] ws = {{1, 2, 4}}, float s = {{0.5}},
         uint8 z = {{7}}, float[3] bias = ["location": "d.bin", "offset": "8"]> {{
          axes = Constant<value = int64[1] {{0}}>()
          a = DequantizeLinear(x, s, z)
          w = DequantizeLinear(w_quantized, ws)
          h = Gemm(a, w, bias)
          y = QuantizeLinear(h, s)
        }}""")
    assert [(each.role, each.name, each.shape, each.nbytes) for each in inventory.items] == [
        ("weight", "w_quantized", (2, 3), 6),
        ("weight", "ws", (3,), 12),
        ("weight", "s", (), 4),
        ("weight", "z", (), 1),
        ("weight", "bias", (3,), 12),
        ("input", "x", ("batch", 2), None),
        ("output", "y", ("batch", None), None),
    ]
    items = {each.name: each for each in inventory.items}
    assert {name: each.packing for name, each in items.items() if each.packing} == {
        "w_quantized": Packing("w", True, (2, 3), 8),
        "ws": Packing("w"),
    }
    encodings = {name: each.encoding for name, each in items.items() if each.encoding}
    assert {name: (each.scale, each.zero_point) for name, each in encodings.items()} == {
        "w_quantized": ([1, 2, 4], 0),
        "x": (0.5, 7),
        "y": (0.5, 0),
    }
    assert value_at(data, encodings["x"].at + encodings["x"].fields.scale) == "s"
    assert value_at(data, items["x"].written.dtype_at) == items["x"].dtype.name == "uint8"
    assert (items["bias"].payload, items["bias"].start) == ("d.bin", 8)
    assert inventory.quantization == "QDQ"


@pytest.mark.parametrize(
    ("graph", "shape"), [(nbits(), (40, 2)), (gather(), (3, 40)), (gather(**PACKED), (3, 48))]
)
def test_packed_weights_have_their_own_shape(graph, shape):
    items = take(graph)[0].items
    assert [each.packing for each in items[:2]] == [Packing("w", True, shape, 4), Packing("w")]


def test_subgraphs_keep_equal_names_apart():
    items = take(IF % "float[2] k = {3, 4}")[0].items
    assert [each.graph for each in items if each.name == "k"] == ["y/then_branch", "y/else_branch"]


def test_policies_see_weights_and_inputs():
    policies = """
        [[policy]]
        id = "narrow-weights"
        each = "tensor"
        where = { role = "weight", name = "s" }
        require = { dtype = "float16" }

        [[policy]]
        id = "half-inputs"
        each = "tensor"
        where = { role = "input" }
        require = { dtype = "float16" }
    """
    write({"qlint.toml": policies})
    assert findings(nbits()) == [
        "E half-inputs /graph/input/x/elem_type",
        "E narrow-weights /graph/initializer/s/data_type",
    ]
