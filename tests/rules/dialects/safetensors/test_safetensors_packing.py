import pytest

from tests.builders import header_of, safetensors_file
from tests.support import found, found_in, skipped, write

INDEX, MODEL = "model.safetensors.index.json", "model.safetensors"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))


def compressed(layout, **weights):
    groups = {"group_0": {"weights": weights}}
    return {"quant_method": "compressed-tensors", "format": layout, "config_groups": groups}


# Settings; the parts of one module, with the scale last; and the severities of its two faults.
SCHEMES = {
    "gptq, ragged": (
        {"quant_method": "gptq", "bits": 4, "group_size": 64},
        {".qweight": ("I32", [12, 32]), ".qzeros": ("I32", [2, 4]), ".scales": ("F16", [2, 32])},
        "EE",
    ),
    "gptq, 3 bits, one group": (
        {"quant_method": "gptq", "bits": 3, "group_size": -1},
        {".qweight": ("I32", [6, 32]), ".qzeros": ("I32", [1, 3]), ".scales": ("F16", [1, 32])},
        "EE",
    ),
    "gptq, no multiples of 32": (
        {"quant_method": "gptq", "bits": 4, "group_size": 32},
        {".qweight": ("I32", [5, 48]), ".qzeros": ("I32", [2, 6]), ".scales": ("F16", [2, 48])},
        "EE",
    ),
    "gptq, last words partly filled": (
        {"quant_method": "gptq", "bits": 3, "group_size": 16},
        {
            ".qweight": ("I32", [5, 20]),
            ".g_idx": ("I32", [48]),
            ".qzeros": ("I32", [3, 2]),
            ".scales": ("F16", [3, 20]),
        },
        "EE",
    ),
    "awq gemv, by its format": (
        {"quant_method": "awq", "group_size": 64, "format": "gemv"},
        {".qweight": ("I32", [4, 16]), ".qzeros": ("I32", [4, 2]), ".scales": ("F16", [4, 16])},
        "EE",
    ),
    "compressed-tensors, packed zero points": (
        compressed("pack-quantized", num_bits=4, strategy="channel", symmetric=False),
        {
            ".weight_packed": ("I32", [16, 8]),
            ".weight_shape": ("I32", [2]),
            ".weight_zero_point": ("I32", [2, 1]),
            ".weight_scale": ("F16", [16, 1]),
        },
        "EE",
    ),
    "compressed-tensors, zero points of blocks": (
        compressed(
            "pack-quantized", num_bits=4, strategy="block", block_structure=[4, 32], symmetric=False
        ),
        {
            ".weight_packed": ("I32", [16, 8]),
            ".weight_shape": ("I32", [2]),
            ".weight_zero_point": ("I8", [4, 2]),
            ".weight_scale": ("F16", [4, 2]),
        },
        "EE",
    ),
    "fp8, with another name for the scale": (
        {"quant_method": "fp8", "weight_block_size": [4, 4]},
        {".weight": ("F8_E4M3", [8, 8]), ".qscale_weight": ("BF16", [2, 2])},
        "WW",
    ),
    "awq gemm": (
        {"quant_method": "awq", "group_size": 32},
        {".qweight": ("I32", [64, 2]), ".qzeros": ("I32", [2, 2]), ".scales": ("F16", [2, 16])},
        "EE",
    ),
    "awq gemv": (
        {"quant_method": "awq", "group_size": 64, "version": "GEMV"},
        {".qweight": ("I32", [4, 16]), ".qzeros": ("I32", [4, 2]), ".scales": ("F16", [4, 16])},
        "EE",
    ),
    "compressed-tensors, ragged": (
        compressed("pack-quantized", num_bits=4, strategy="group", group_size=32),
        {
            ".weight_packed": ("I32", [4, 9]),
            ".weight_shape": ("I32", [2]),
            ".weight_scale": ("F16", [4, 3]),
        },
        "EE",
    ),
    "compressed-tensors nvfp4": (
        compressed("nvfp4-pack-quantized"),
        {".weight_packed": ("U8", [4, 16]), ".weight_scale": ("F8_E4M3", [4, 2])},
        "EE",
    ),
    "fp8, ragged": (
        {"quant_method": "fp8", "weight_block_size": [4, 4]},
        {".weight": ("F8_E4M3", [6, 9]), ".weight_scale_inv": ("F32", [2, 3])},
        "WW",
    ),
    "mxfp4": (
        {"quant_method": "mxfp4"},
        {"_blocks": ("U8", [2, 3, 2, 16]), "_scales": ("U8", [2, 3, 2])},
        "EE",
    ),
    "mlx": (
        {
            "bits": 8,
            "group_size": 64,
            "a": {"bits": 4, "group_size": 32},
            "b": {"bits": 4, "group_size": 32},
        },
        {".weight": ("U32", [3, 8]), ".biases": ("F16", [3, 2]), ".scales": ("F16", [3, 2])},
        "EE",
    ),
    "bitsandbytes, 8 bits": (
        {"quant_method": "bitsandbytes", "load_in_8bit": True},
        {".weight": ("I8", [3, 8]), ".SCB": ("F32", [3])},
        "EE",
    ),
    "bitsandbytes, 4 bits": (
        {"quant_method": "bitsandbytes", "load_in_4bit": True, "bnb_4bit_quant_type": "nf4"},
        {
            ".weight": ("U8", [128, 1]),
            ".weight.quant_map": ("F32", [16]),
            ".weight.quant_state.bitsandbytes__nf4": ("U8", [9]),
            ".weight.absmax": ("F32", [4]),
        },
        "EE",
    ),
}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_packed_layouts(scheme):
    settings, parts, (when_absent, when_misshapen) = SCHEMES[scheme]
    write({"config.json": {"quantization" if scheme == "mlx" else "quantization_config": settings}})
    tensors = {module + suffix: part for module in "ab" for suffix, part in parts.items()}
    main, *_, scale = (f"b{suffix}" for suffix in parts)
    dtype, shape = tensors.pop(scale)

    def check(scales):
        return found_in(MODEL, safetensors_file(header_of(tensors | scales)))

    assert check({scale: (dtype, shape)}) == []
    assert check({}) == [f"{when_absent} quant-companion-missing /{main}"]
    assert check({scale: (dtype, [shape[0] + 1, *shape[1:]])}) == [
        f"{when_misshapen} quant-shape-mismatch /{scale}/shape/0"
    ]


def test_awq_groups_must_divide():
    write({"config.json": {"quantization_config": {"quant_method": "awq", "group_size": 48}}})
    header = header_of({f"a{suffix}": part for suffix, part in SCHEMES["awq gemm"][1].items()})
    assert found_in(MODEL, safetensors_file(header)) == ["E quant-shape-mismatch /a.qweight/shape"]


def test_a_module_may_be_split_over_shards():
    settings, parts, _ = SCHEMES["mxfp4"]
    index = {"metadata": {}, "weight_map": {"a_blocks": FIRST, "a_scales": SECOND}}
    write({INDEX: index, "config.json": {"quantization_config": settings}})
    write({FIRST: safetensors_file(header_of({"a_blocks": parts["_blocks"]}))})
    write({SECOND: safetensors_file(header_of({"a_scales": ("U8", [2, 3, 3])}))})
    assert found() == [f"E quant-shape-mismatch {SECOND}#/a_scales/shape/2"]


def test_an_unknown_layout_is_a_stated_skip():
    write({"config.json": {"quantization_config": {"quant_method": "in_house"}}})
    assert found_in(MODEL, safetensors_file(header_of({"a.qweight": ("I32", [3])}))) == []
    assert skipped() == {MODEL: ["architecture", "quantization"]}


@pytest.mark.parametrize(("inputs", "is_wrong"), [(32, True), (33, False), (40, False), (41, True)])
def test_the_inputs_of_gptq_must_end_in_its_last_word(inputs, is_wrong):
    settings, parts, _ = SCHEMES["gptq, no multiples of 32"]
    write({"config.json": {"quantization_config": settings}})
    tensors = {f"a{suffix}": part for suffix, part in parts.items()}
    header = header_of({**tensors, "a.g_idx": ("I32", [inputs])})
    expected = ["E quant-shape-mismatch /a.g_idx/shape/0"] * is_wrong
    assert found_in(MODEL, safetensors_file(header)) == expected


@pytest.mark.parametrize("is_nested", [True, False])
@pytest.mark.parametrize(("blocks", "is_wrong"), [(2, False), (1, True)])
def test_fp4_experts_have_a_scale_for_each_32_values(is_nested, blocks, is_wrong):
    settings = {"quant_method": "fp8", "weight_block_size": [128, 128]}
    config = {"quantization_config": settings}
    (settings if is_nested else config)["expert_dtype"] = "fp4"
    tensors = {
        "mlp.experts.0.w1.weight": ("I8", [4, 32]),
        "mlp.experts.0.w1.weight_scale_inv": ("F8_E8M0", [4, blocks]),
        "mlp.shared_experts.w1.weight": ("F8_E4M3", [4, 64]),
        "mlp.shared_experts.w1.weight_scale_inv": ("F8_E8M0", [1, 1]),
    }
    write({"config.json": config})
    expected = ["W quant-shape-mismatch /mlp.experts.0.w1.weight_scale_inv/shape/1"] * is_wrong
    assert found_in(MODEL, safetensors_file(header_of(tensors))) == expected


@pytest.mark.parametrize("scheme", ["gptq, ragged", "mlx"])
def test_the_two_copies_of_the_settings_must_agree(scheme):
    settings, parts, _ = SCHEMES[scheme]
    tensors = {f"a{suffix}": part for suffix, part in parts.items()}
    write({MODEL: safetensors_file(header_of(tensors))})

    def check(copy):
        config = {"quantization_config": settings}
        if scheme == "mlx":
            write({"config.json": {**config, "quantization": copy}})
        else:
            write({"config.json": config, "quantize_config.json": copy})
        return found()

    assert check(settings) == []
    assert check({**settings, "bits": 2}) == [
        "W config-mismatch config.json#/quantization_config/bits"
    ]
