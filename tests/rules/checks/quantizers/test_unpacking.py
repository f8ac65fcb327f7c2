"""Quantized checkpoints as numbers. The codes are packed here with Python's own integers."""

import json

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from qlint.api import Skipped
from qlint.rules.checks.quantizers.table import schemes
from qlint.rules.checks.quantizers.unpacking.codings import codings
from qlint.sources.disk import Disk
from tests.rules.weights import weights_of, whole
from tests.support import write

MODULE, FILE = "model.layers.0.mlp.down_proj", "model.safetensors"
ROWS, COLUMNS = 32, 96
E4M3, E2M1 = ml_dtypes.float8_e4m3fn, ml_dtypes.float4_e2m1fn


def draw(bits, *shape):
    return np.random.default_rng(shape).integers(0, 2**bits, shape or (ROWS, COLUMNS))


def scales_of(*shape):
    return ((draw(4, *shape) - 7.5) / 64).astype(np.float16)


def pack(codes, bits, dtype="<i4"):
    """Each row as one little-endian number."""
    rows = [sum(int(code) << bits * at for at, code in enumerate(row)) for row in codes]
    size = codes.shape[1] * bits // 8
    return np.stack([np.frombuffer(row.to_bytes(size, "little"), dtype) for row in rows])


def spread(scales, rows=1, columns=32):
    return scales.astype("f4").repeat(rows, 0).repeat(columns, 1)[:ROWS, :COLUMNS]


def load(settings, parts, module=MODULE, key="quantization_config", **config):
    write({"config.json": {key: settings, **config}})
    save_file({module + k: np.ascontiguousarray(v) for k, v in parts.items()}, FILE)
    ((name, weight),) = weights_of(FILE).items()
    assert name in (module, f"{module}.weight")
    return weight


def check(weight, storage, values, steps=None):
    assert (weight.storage, weight.shape) == (storage, values.shape)
    values = values.reshape(-1, values.shape[-1])
    assert np.allclose(whole(weight).values, values, rtol=1e-5)
    rows, columns = [31, 2, 3], [21, 10, 31, 10]
    tile = weight.read(rows, columns)
    assert np.allclose(tile.values, values[np.ix_(rows, columns)], rtol=1e-5)
    if steps is None:
        assert tile.steps is None
    else:
        assert np.allclose(tile.steps, steps[np.ix_(rows, columns)])


def gptq(bits, shift=1, groups=None):
    codes, zeros, scales = draw(bits), draw(bits, ROWS, 3), scales_of(ROWS, 3)
    parts = {".qweight": pack(codes, bits).T, ".scales": scales.T}
    parts[".qzeros"] = pack((zeros.T - shift) % 2**bits, bits)
    if groups is None:
        groups = np.arange(COLUMNS) // 32
    else:
        parts[".g_idx"] = groups.astype(np.int32)
    return parts, (codes - zeros[:, groups]) * scales[:, groups], scales[:, groups]


GPTQ = {"quant_method": "gptq", "bits": 4, "group_size": 32}


@pytest.mark.parametrize("bits", [2, 3, 4, 8])
@pytest.mark.parametrize(
    ("settings", "shift"),
    [
        ({}, 1),
        ({"checkpoint_format": "gptq_v2"}, 0),
        ({"quant_method": "auto-round", "packing_format": "auto_round:auto_gptq"}, 1),
        ({"quant_method": "auto-round", "packing_format": "auto_round"}, 0),
    ],
)
def test_gptq(bits, settings, shift):
    parts, values, steps = gptq(bits, shift)
    check(load(GPTQ | settings | {"bits": bits}, parts), f"int{bits}", values, steps)


def test_gptq_in_activation_order():
    parts, values, steps = gptq(4, groups=np.arange(COLUMNS) % 3)
    check(load(GPTQ, parts), "int4", values, steps)
    with pytest.raises(Skipped, match="do not fit"):
        whole(load(GPTQ, parts | {".g_idx": parts[".g_idx"] - 1}))


def test_a_conv1d_has_its_inputs_first_again():
    parts, values, steps = gptq(4)
    check(load(GPTQ, parts, "h.0.mlp.c_fc", model_type="gpt2"), "int4", values.T, steps.T)


def test_awq():
    def interleaved(codes):
        words = codes.T.reshape(-1, ROWS // 8, 8)[..., [0, 2, 4, 6, 1, 3, 5, 7]]
        return pack(words.reshape(-1, ROWS), 4)

    codes, zeros, scales = draw(4), draw(4, ROWS, 3), scales_of(ROWS, 3)
    parts = {".qweight": interleaved(codes), ".qzeros": interleaved(zeros), ".scales": scales.T}
    weight = load(GPTQ | {"quant_method": "awq"}, parts)
    check(weight, "int4", (codes - spread(zeros)) * spread(scales), spread(scales))


def compressed(layout, **weights):
    groups = {"group_0": {"targets": ["Linear"], "weights": weights}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups}


@pytest.mark.parametrize("bits", [3, 4, 8])
@pytest.mark.parametrize("zeros_as", [None, "packed", "int8"])
def test_pack_quantized_with_a_ragged_group(bits, zeros_as):
    codes, zeros, scales = draw(bits), draw(bits, ROWS, 2), scales_of(ROWS, 2)
    parts = {".weight_packed": pack(codes, bits), ".weight_scale": scales}
    parts[".weight_shape"] = np.array(codes.shape)
    if zeros_as == "packed":
        parts[".weight_zero_point"] = pack(zeros.T, bits).T
    elif zeros_as:
        parts[".weight_zero_point"] = (zeros - 2 ** (bits - 1)).astype(np.int8)
    else:
        zeros[:] = 2 ** (bits - 1)
    settings = {"num_bits": bits, "strategy": "group", "group_size": 64, "symmetric": not zeros_as}
    weight, steps = load(compressed("pack-quantized", **settings), parts), spread(scales, 1, 64)
    check(weight, f"int{bits}", (codes - spread(zeros, 1, 64)) * steps, steps)


def test_words_with_an_empty_rest_are_not_decoded():
    parts = {".weight_packed": draw(30, ROWS, 10).astype("i4"), ".weight_scale": scales_of(ROWS, 1)}
    parts[".weight_shape"] = np.array([ROWS, COLUMNS])
    weight = load(compressed("pack-quantized", num_bits=3, strategy="channel"), parts)
    assert (weight.shape, weight.read) == ((ROWS, COLUMNS), None)


FP4 = draw(4).astype(np.uint8).view(E2M1).astype("f4")
FP8 = scales_of(ROWS, COLUMNS).astype(E4M3)
EXPONENTS = (draw(3, ROWS, 3) + 120).astype(np.uint8)
MXFP4 = FP4 * spread(2.0 ** (EXPONENTS - 127.0))
SMALL_SCALES = np.abs(scales_of(ROWS, 6) * 9).astype(E4M3)
NVFP4 = FP4 * spread(SMALL_SCALES, 1, 16)


def test_fp4_of_compressed_tensors():
    parts = {".weight_packed": pack(draw(4), 4, "u1"), ".weight_scale": EXPONENTS}
    check(load(compressed("mxfp4-pack-quantized", num_bits=4), parts), "mxfp4", MXFP4)
    parts |= {".weight_scale": SMALL_SCALES, ".weight_global_scale": np.float32([8])}
    settings = compressed("nvfp4-pack-quantized", num_bits=4, strategy="tensor_group")
    check(load(settings, parts), "nvfp4", NVFP4 / 8)


def test_nvfp4_of_modelopt():
    parts = {".weight": pack(draw(4), 4, "u1"), ".weight_scale": SMALL_SCALES}
    parts |= {".weight_scale_2": np.float32(8), ".input_scale": np.float32(1)}
    check(load({"quant_algo": "NVFP4"}, parts), "nvfp4", NVFP4 * 8)
    smoothed = parts | {".pre_quant_scale": scales_of(COLUMNS)}
    assert load({"quant_algo": "NVFP4_AWQ"}, smoothed).read is None


def test_fused_experts_in_mxfp4():
    blocks = pack(draw(4), 4, "u1").reshape(1, ROWS, 3, 16)
    weight = load({"quant_method": "mxfp4"}, {"_blocks": blocks, "_scales": EXPONENTS[None]})
    check(weight, "mxfp4", MXFP4.T[None])


@pytest.mark.parametrize(
    ("suffix", "shape", "block"),
    [
        (".weight_scale", (1,), (ROWS, COLUMNS)),
        (".weight_scale", (ROWS,), (1, COLUMNS)),
        (".weight_scale_inv", (2, 2), (24, 64)),
    ],
)
def test_fp8(suffix, shape, block):
    settings = {"quant_method": "fp8", "weight_block_size": block if "inv" in suffix else None}
    scales = scales_of(*shape)
    weight = load(settings, {".weight": FP8, suffix: scales})
    check(weight, "float8_e4m3fn", FP8.astype("f4") * spread(scales.reshape(shape[0], -1), *block))


@pytest.mark.parametrize("bits", [2, 3, 4, 5, 6, 8])
def test_mlx_affine_with_stacked_experts(bits):
    scales, biases = scales_of(ROWS, 3), scales_of(3, ROWS).T
    parts = {".weight": pack(draw(bits), bits, "<u4"), ".scales": scales, ".biases": biases}
    stacked = {suffix: part.reshape(2, ROWS // 2, -1) for suffix, part in parts.items()}
    weight = load({"bits": bits, "group_size": 32}, stacked, key="quantization")
    values = draw(bits) * spread(scales) + spread(biases)
    check(weight, f"int{bits}", values.reshape(2, -1, COLUMNS), spread(scales))


@pytest.mark.parametrize(
    ("mode", "group", "scales", "values"),
    [("mxfp4", 32, EXPONENTS, MXFP4), ("nvfp4", 16, SMALL_SCALES.view("u1"), NVFP4)],
)
def test_mlx_floats(mode, group, scales, values):
    parts = {".weight": pack(draw(4), 4, "<u4"), ".scales": scales}
    check(load({"group_size": group, "mode": mode}, parts, key="quantization"), mode, values)


def test_bitsandbytes_int8():
    codes, peaks = (draw(7) - 64).astype(np.int8), scales_of(ROWS).astype("f4")
    steps = spread(peaks[:, None] / 127, 1, COLUMNS)
    weight = load({"load_in_8bit": True}, {".weight": codes, ".SCB": peaks})
    check(weight, "int8", codes * steps, steps)


NF4 = {"load_in_4bit": True, "bnb_4bit_quant_type": "nf4"}
STATE = ".weight.quant_state.bitsandbytes__nf4"
LEVELS = np.linspace(-1, 1, 16, dtype="f4") ** 3


def four_bits(absmax, **state):
    text = json.dumps({"blocksize": 64, "shape": [ROWS, COLUMNS]} | state)
    pairs = draw(4).reshape(-1, 2)[:, ::-1]
    parts = {".weight": pack(pairs, 4, "u1"), STATE: np.frombuffer(text.encode(), "u1")}
    return parts | {".weight.absmax": absmax, ".weight.quant_map": LEVELS}


def test_bitsandbytes_blocks_run_across_rows():
    absmax = scales_of(48).astype("f4")
    values = LEVELS[draw(4)] * absmax.repeat(64).reshape(ROWS, COLUMNS)
    check(load(NF4, four_bits(absmax)), "nf4", values)


def test_bitsandbytes_double_quantization():
    codes, levels, outer = draw(8, 48), np.linspace(-1, 1, 256, dtype="f4"), np.float32([2, 3])
    parts = four_bits(codes.astype("u1"), nested_blocksize=32, nested_offset=4.0)
    parts |= {".weight.nested_absmax": outer, ".weight.nested_quant_map": levels}
    absmax = levels[codes] * outer.repeat(32)[:48] + 4
    check(load(NF4, parts), "nf4", LEVELS[draw(4)] * absmax.repeat(64).reshape(ROWS, COLUMNS))


@pytest.mark.parametrize("state", [{"shape": [9, 9]}, {"shape": None}, {"blocksize": 0}])
def test_a_damaged_state_of_bitsandbytes(state):
    with pytest.raises(Skipped, match="is damaged"):
        whole(load(NF4, four_bits(np.ones(48, "f4"), **state)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (None, "layout is unknown"),
        ({"quant_method": "acme"}, "layout is unknown"),
        (GPTQ | {"checkpoint_format": "marlin"}, "layout is unknown"),
        (GPTQ | {"bits": 8}, "do not fit"),
    ],
)
def test_weights_that_cannot_be_named_are_not_listed(settings, cause):
    with pytest.raises(Skipped, match=cause):
        load(settings, gptq(4)[0])


def test_a_tile_reads_a_small_part_of_a_large_weight(monkeypatch):
    parts = {".qweight": np.ones((512, 4096), "i4"), ".qzeros": np.ones((128, 512), "i4")}
    weight = load(GPTQ, parts | {".scales": np.ones((128, 4096), "f2")})
    lengths, read = [], Disk.read

    def counted(self, path, start, length):
        lengths.append(length)
        return read(self, path, start, length)

    monkeypatch.setattr(Disk, "read", counted)
    weight.read([0, 1, 4000, 4001], range(2048, 2176))
    assert len(lengths) == 3
    assert sum(lengths) < parts[".qweight"].nbytes / 25


def test_each_coding_that_a_layout_names_exists():
    named = {layout.coding for scheme in schemes().values() for layout in scheme.layouts}
    assert named - {None} <= codings().keys()
