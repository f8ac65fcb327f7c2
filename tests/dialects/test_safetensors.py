from pathlib import Path

import pytest

from tests.builders import header_of, safetensors_file, safetensors_index, shards_of
from tests.support import DELETE, edited, found, found_in, lfs_pointer, skipped, write

INDEX, MODEL = "model.safetensors.index.json", "model.safetensors"
FIRST, SECOND = (f"model-0000{n}-of-00002.safetensors" for n in (1, 2))
UP = "/weight_map/model.layers.3.up.weight"
HEADER = header_of({"c": ("F16", [4]), "a": ("F32", [2, 3]), "b": ("U8", [5])})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({"/__metadata__": None, "/a/note": 1}, None),
        ({"/__metadata__": {"step": 1}}, "E schema-violation /__metadata__/step"),
        ({"/a/data_offsets/1": 30}, "E nbytes-mismatch /a/data_offsets/1"),
        ({"/b/data_offsets/1": 36}, "E nbytes-mismatch /b/data_offsets/1"),
        ({"/a/data_offsets/0": 9}, "E offset-not-contiguous /a/data_offsets/0"),
        ({"/a/data_offsets": [100, 124]}, "E offset-not-contiguous /a/data_offsets/0"),
        ({"/a/dtype": "f32"}, "E unknown-dtype /a/dtype"),
        ({"/a/shape/0": 2.0}, "E schema-violation /a/shape/0"),
        ({"/b/dtype": "F4", "/b/shape": [10]}, None),
        ({"/b/dtype": "F4", "/b/shape": [9]}, "E nbytes-mismatch /b/shape"),
        ({"/b": DELETE}, "E payload-size-mismatch /a/data_offsets/1"),
    ],
)
def test_one_edit_of_a_header(changes, expected):
    header = dict(sorted(edited(HEADER, changes).items()))
    assert found_in(MODEL, safetensors_file(header, 37)) == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({UP: SECOND}, f"E index-header-mismatch {UP}"),
        ({UP: DELETE}, "W index-header-mismatch /weight_map"),
        ({UP: 3}, f"E schema-violation {UP}"),
        ({"/metadata": DELETE}, "E schema-violation"),
        ({"/metadata/total_size": 255}, "W total-size-mismatch /metadata/total_size"),
        ({"/metadata/total_size": 0}, None),
        ({"/metadata/total_size": "256"}, None),
    ],
)
def test_one_edit_of_an_index(changes, expected):
    write(shards_of(safetensors_index()))
    assert found_in(INDEX, edited(safetensors_index(), changes)) == [expected] * bool(expected)


@pytest.mark.parametrize("named", [".", INDEX, FIRST, SECOND])
@pytest.mark.parametrize(
    ("keep", "expected"),
    [
        (-1, f"E payload-size-mismatch {SECOND}#/model.layers.7.down.weight/data_offsets/1"),
        (50, f"E syntax-error {SECOND}#"),
        (0, f"E syntax-error {SECOND}#"),
    ],
)
def test_a_truncated_shard_is_reported_once_whichever_file_is_named(named, keep, expected):
    shards = shards_of(safetensors_index())
    write({INDEX: safetensors_index(), **shards, SECOND: shards[SECOND][:keep]})
    assert found(named) == [expected]


def test_pointers_are_sized_through_the_index():
    write({INDEX: safetensors_index(), FIRST: lfs_pointer(900), SECOND: lfs_pointer(900)})
    assert (found(), skipped()) == ([], {INDEX: ["headers"]})
    write({SECOND: lfs_pointer(10**9)})
    assert found() == [f"W total-size-mismatch {INDEX}#/metadata/total_size"]


def test_other_weight_files():
    other = safetensors_file(HEADER)
    write(
        {INDEX: safetensors_index(), "training_args.bin": b"", "adapter_model.safetensors": other}
    )
    assert found() == []
    write({"model-4bit.safetensors": other})
    stale = f"index-stale {INDEX}#/weight_map/model.layers.0.up.weight"
    assert found() == found(payloads="require") == [f"E {stale}"]
    write({"config.json": {"quantization": {"bits": 4, "group_size": 64}}})
    assert found(ignore=["config-mismatch"]) == [f"W {stale}"]
    Path("config.json").unlink()
    write(shards_of(safetensors_index()))
    assert found() == [f"W shard-unreferenced {INDEX}#/weight_map"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/num_hidden_layers": 8}, []),
        ({"/num_hidden_layers": 7, "/num_nextn_predict_layers": 1}, []),
        ({"/num_hidden_layers": 3}, [f"W config-mismatch {INDEX}#{UP}"]),
        (
            {"/quantization_config": {"quant_method": "gptq", "bits": 4}},
            [f"W config-mismatch {INDEX}#/weight_map/model.layers.0.up.weight"],
        ),
    ],
)
def test_config(changes, expected):
    write({INDEX: safetensors_index(), "config.json": edited({}, changes)})
    assert found("config.json") == expected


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
    "awq gemm": (
        {"quant_method": "awq", "group_size": 32},
        {".qweight": ("I32", [64, 2]), ".qzeros": ("I32", [2, 2]), ".scales": ("F16", [2, 16])},
        "WW",
    ),
    "awq gemv": (
        {"quant_method": "awq", "group_size": 64, "version": "GEMV"},
        {".qweight": ("I32", [4, 16]), ".qzeros": ("I32", [4, 2]), ".scales": ("F16", [4, 16])},
        "WW",
    ),
    "compressed-tensors, ragged": (
        compressed("pack-quantized", num_bits=4, strategy="group", group_size=32),
        {
            ".weight_packed": ("I32", [4, 9]),
            ".weight_shape": ("I32", [2]),
            ".weight_scale": ("F16", [4, 3]),
        },
        "WW",
    ),
    "compressed-tensors nvfp4": (
        compressed("nvfp4-pack-quantized"),
        {".weight_packed": ("U8", [4, 16]), ".weight_scale": ("F8_E4M3", [4, 2])},
        "WW",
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
        "EW",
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
        "WW",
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
    assert found_in(MODEL, safetensors_file(header)) == ["W quant-shape-mismatch /a.qweight/shape"]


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
    assert skipped() == {MODEL: ["quantization"]}
