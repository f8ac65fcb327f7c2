"""Each fault of values, and each healthy likeness of one, in every format that can hold it."""

import hashlib
from collections import Counter
from math import inf, nan

import numpy
import pytest
from onnx import TensorProto, helper, numpy_helper
from safetensors.numpy import save_file

from qlint.sources.disk import Disk
from qlint.sources.source import CHUNK_BYTES
from tests.rules.checks.values import formats
from tests.rules.checks.values.formats import FORMATS, trained
from tests.rules.dialects.onnx.support import model
from tests.support import found, lint, write

NON_FINITE, ZERO = "payload-non-finite", "payload-all-zero"
ALL = numpy.s_[:]
A, BIAS, B, SCALE = "a.weight", "b.bias", "b.weight", "c.weight_scale"
EMBEDDING, HEAD = "model.embed_tokens.weight", "lm_head.weight"
LORA, OTHER_LORA = "q.lora_B.weight", "v.lora_B.weight"
ROW = 64
#: In the order of their names, which is that of the file.
SHAPES = {
    A: (32, ROW),
    BIAS: (ROW,),
    B: (32, ROW),
    SCALE: (32,),
    "c.zero_point": (32, ROW),
    "causal": (4, 4),
    HEAD: (32, ROW),
    EMBEDDING: (32, ROW),
    "norm.weight": (ROW,),
    LORA: (ROW, 8),
    OTHER_LORA: (ROW, 8),
    "z.weight": (32, ROW),
}


def first(count):
    return numpy.s_[:count]


def last(count):
    return numpy.s_[-count:]


def zeros(changes):
    return [(name, where, 0) for name, where in changes.items()]


#: The values to overwrite, and the findings with the tensor that each points at.
CASES = {
    "a healthy model": ([], []),
    "NaN in a weight": ([(B, 70, nan)], [("E", NON_FINITE, B)]),
    "NaN in the very first value": ([(A, 0, nan)], [("E", NON_FINITE, A)]),
    "Infinity in a scale": ([(SCALE, 3, inf)], [("E", NON_FINITE, SCALE)]),
    "NaN in a norm": ([("norm.weight", 3, nan)], [("E", NON_FINITE, "norm.weight")]),
    "NaN in an adapter": ([(LORA, 3, nan)], [("E", NON_FINITE, LORA)]),
    "NaN in a bias": ([(BIAS, 3, nan)], [("W", NON_FINITE, BIAS)]),
    "NaN in a bias and a weight": ([(BIAS, 3, nan), (B, 3, nan)], [("E", NON_FINITE, BIAS)]),
    "a mask": ([("causal", ALL, 0), ("causal", first(6), -inf)], []),
    "a mask with slopes": ([("causal", first(8), -inf)], []),
    "too few for a mask": ([("causal", first(7), -inf)], [("W", NON_FINITE, "causal")]),
    "NaN in a mask": ([("causal", ALL, -inf), ("causal", 1, nan)], [("W", NON_FINITE, "causal")]),
    "a mask of the wrong sign": ([("causal", ALL, inf)], [("W", NON_FINITE, "causal")]),
    "a weight is no mask": ([(A, ALL, -inf)], [("E", NON_FINITE, A)]),
    "a scale is no mask": ([(SCALE, ALL, -inf)], [("E", NON_FINITE, SCALE)]),
    "a blank weight": (zeros({B: ALL}), [("W", ZERO, B)]),
    "a weight of negative zeros": ([(B, ALL, -0.0)], [("W", ZERO, B)]),
    "a blank scale": (zeros({SCALE: ALL}), [("W", ZERO, SCALE)]),
    "an untrained adapter": (
        zeros({LORA: ALL, OTHER_LORA: ALL}),
        [("W", "adapter-untrained", LORA)],
    ),
    "a partly trained adapter": (zeros({LORA: ALL}), []),
    "blank biases, norms and zero points": (
        zeros({BIAS: ALL, "norm.weight": ALL, "c.zero_point": ALL}),
        [],
    ),
    "a hole across tensors": (zeros({A: last(100), BIAS: ALL, B: first(100)}), [("W", ZERO, A)]),
    "a hole of whole rows": (
        zeros({A: last(2 * ROW), BIAS: ALL, B: first(2 * ROW)}),
        [("W", ZERO, A)],
    ),
    "a hole that ends in a bias": (zeros({A: last(150), BIAS: first(9)}), [("W", ZERO, A)]),
    "a hole in the token rows": (
        zeros({HEAD: last(150), EMBEDDING: first(99)}),
        [("W", ZERO, HEAD)],
    ),
    "a hole at the end": (zeros({"z.weight": last(150)}), [("W", ZERO, "z.weight")]),
    "a hole with a whole weight in it": (
        zeros({A: last(150), BIAS: ALL, B: ALL}),
        [("W", ZERO, B)],
    ),
    "a short run": (zeros({A: last(60), BIAS: ALL, B: first(60)}), []),
    "rows of zeros that do not meet": (zeros({A: last(2 * ROW), B: first(2 * ROW)}), []),
    "one dead row on each side": (zeros({A: last(ROW), BIAS: ALL, B: first(ROW)}), []),
    "padded rows before a blank bias": (zeros({A: last(24 * ROW), BIAS: ALL}), []),
    "a padded head before unused tokens": (
        zeros({HEAD: last(8 * ROW), EMBEDDING: first(3 * ROW)}),
        [],
    ),
    "pruned rows": (
        [
            *zeros({A: first(4 * ROW), BIAS: ALL, B: first(4 * ROW)}),
            *zeros({A: last(4 * ROW), B: last(4 * ROW)}),
        ],
        [],
    ),
    "pruned values": (zeros({A: numpy.arange(32 * ROW) % 300 != 40, BIAS: ALL}), []),
}


def planted(changes):
    arrays = {name: trained(*shape) for name, shape in SHAPES.items()}
    for name, where, value in changes:
        arrays[name].reshape(-1)[where] = value
    return arrays


@pytest.mark.parametrize("save", FORMATS)
@pytest.mark.parametrize(("changes", "findings"), CASES.values(), ids=CASES)
def test_a_fault_is_the_same_in_every_format(save, changes, findings):
    place = save(planted(changes))
    expected = []
    for severity, rule, name in findings:
        is_always_error = save is formats.gguf and rule == NON_FINITE
        at = place.format(name=name, index=list(SHAPES).index(name))
        expected.append(f"{'E' if is_always_error else severity} {rule} {at}")
    plugins = ["crates.py"] if save is formats.plugin else []
    assert found(deep=True, plugins=plugins) == expected
    ends_in_zeros = bool(changes) and changes[-1][0] == "z.weight"
    assert found(plugins=plugins) == [
        each for each in expected if NON_FINITE in each or ends_in_zeros
    ]


def test_a_hole_outlasts_a_change_of_order():
    arrays = planted(zeros({A: last(2 * ROW), BIAS: ALL, B: first(2 * ROW)}))
    formats.gguf({name: arrays[name] for name in (B, SCALE, A, "norm.weight", BIAS)})
    (finding,) = lint(deep=True).findings
    assert finding.message == (
        f'a hole of zeros takes the last 512 bytes of "{A}" and the first 512 bytes of "{B}"'
    )
    start, end = finding.byte_range
    assert Disk().read("m.gguf", start, end - start) == bytes(512)


def with_md5(arrays, content):
    formats.tensor_cache(arrays, md5sum=hashlib.md5(content).hexdigest())
    return [
        "E checksum-mismatch tensor-cache.json#/records/0/md5sum",
        f"E {NON_FINITE} tensor-cache.json#/records/0/records/1/name",
    ]


def with_sha1(arrays, content):
    formats.onnx_external(arrays, hashlib.sha1(content).hexdigest())
    return [
        "E checksum-mismatch m.onnx#/graph/initializer/odd/external_data/checksum",
        f"E {NON_FINITE} m.onnx#/graph/initializer/{A}/external_data",
    ]


@pytest.mark.parametrize("save", [with_md5, with_sha1])
def test_checksums_and_values_share_one_reading(save, monkeypatch):
    arrays = {"odd": trained(3), A: trained(CHUNK_BYTES // 256, ROW), B: trained(32, ROW)}
    content = b"".join(each.tobytes() for each in arrays.values())
    save(arrays, content)
    assert found(deep=True) == []
    arrays[A][-1, -1] = nan
    expected = save(arrays, content)
    streamed, stream = Counter(), Disk.stream

    def counted(self, path, start, length):
        streamed[start, length] += 1
        return stream(self, path, start, length)

    monkeypatch.setattr(Disk, "stream", counted)
    assert sorted(found(deep=True)) == expected
    assert streamed == {(0, len(content)): 1}


def test_a_truncated_file_is_not_blamed_for_its_checksum_too():
    formats.onnx_external({A: trained(4, 4)}, "0" * 40)
    write({"d.bin": bytes(8)})
    assert [each.rule for each in lint(deep=True).findings] == ["payload-size-mismatch"]


@pytest.mark.parametrize(
    ("node", "is_weight"),
    [
        ("y = MatMul(x, t)", True),
        ("y = Gemm(x, t)", True),
        ("y = Add(x, t)", False),
        ("[fc_lora_B] y = MatMul(x, t)", False),
    ],
)
def test_onnx_knows_a_weight_by_its_use(node, is_weight):
    result = model(f"(float[4, 4] x) => (float[4, 4] y) {{ {node} }}")
    result.graph.initializer.append(numpy_helper.from_array(numpy.zeros((4, 4), "f4"), "t"))
    write({"m.onnx": result.SerializeToString()})
    assert found(deep=True) == [f"W {ZERO} m.onnx#/graph/initializer/t/raw_data"] * is_weight


@pytest.mark.parametrize("final", [0, 1])
def test_a_quantized_onnx_weight_in_varints(final):
    result = model("""(float[4, 4] x) => (float[4, 4] y) <float s = {0.5}>
        { f = DequantizeLinear(t, s) y = MatMul(x, f) }""")
    weight = helper.make_tensor("t", TensorProto.INT8, (4, 4), [0] * 15 + [final])
    result.graph.initializer.append(weight)
    write({"m.onnx": result.SerializeToString()})
    expected = [] if final else [f"W {ZERO} m.onnx#/graph/initializer/t/int32_data"]
    assert found(deep=True) == expected


@pytest.mark.parametrize(("blank", "is_hole"), [(256, False), (768, True)])
def test_a_table_of_positions_starts_with_the_sines_of_zero(blank, is_hole):
    table = numpy.ones((8, 512), "float32")
    table.flat[:blank] = 0
    save_file({"embed_positions.weight": table}, "model.safetensors")
    hole = f"W {ZERO} model.safetensors#/embed_positions.weight"
    assert found(deep=True) == ([hole] if is_hole else [])
