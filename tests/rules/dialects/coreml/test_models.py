"""Programs and networks: their compressed weights, their description and their labels."""

import pytest

from tests.rules.dialects.coreml.builder import (
    Blobs,
    compressed,
    const,
    encode,
    program,
    quantized,
    tensor,
)
from tests.support import edited, found_in, write

MAIN = "/program/functions/main"
OPERATIONS = f"{MAIN}/blocks/CoreML8/operations"
MISFIT = f"E quant-shape-mismatch {OPERATIONS}"


def check(model):
    return found_in("m.mlmodel", encode(model))


def half(*shape):
    return tensor("float16", *shape)


def affine(scale, zero_point=(), axis=0):
    parts = {"scale": half(*scale), "zero_point": tensor("int8", *zero_point)}
    parts |= {"quantized_data": tensor("int8", 8, 32), "axis": tensor("int32", integers=[axis])}
    return compressed("affine_dequantize", "attributes", **parts)


def blockwise(scale, offset=None):
    parts = {"offset": tensor("int4", *offset)} if offset else {}
    return compressed(
        "blockwise_shift_scale", data=tensor("int4", 8, 32), scale=half(*scale), **parts
    )


def flat_palette(entries, nbytes):
    parts = {"indices": tensor("uint8", nbytes), "shape": tensor("uint32", 2, integers=[8, 32])}
    return compressed("lut_to_dense", "attributes", lut=half(entries), **parts)


def palette(*shape):
    return compressed("lut_to_dense", indices=tensor("uint3", 8, 32), lut=half(*shape))


@pytest.mark.parametrize(
    ("weight", "place"),
    [
        (affine([]), None),
        (affine([8], [8]), None),
        (affine([32], axis=-1), None),
        (affine([32]), "scale/shape/0"),
        (affine([8], [7]), "zero_point/shape/0"),
        (affine([8], axis=2), "quantized_data/shape"),
        (blockwise([8, 2], [8, 2]), None),
        (blockwise([8, 3]), "scale/shape"),
        (blockwise([8, 0]), "scale/shape"),
        (blockwise([8]), "scale/shape"),
        (blockwise([8, 2], [8, 1]), "offset/shape/1"),
        (flat_palette(64, 192), None),
        (flat_palette(8, 96), "lut/shape"),
        (flat_palette(16, 192), "indices/shape"),
        (palette(2, 1, 8, 1), None),
        (palette(3, 1, 8, 1), "lut/shape"),
        (palette(2, 1, 16, 1), "lut/shape/2"),
        (palette(8), "lut/shape"),
    ],
)
def test_the_operands_of_a_compression(weight, place):
    assert check(program({"w": weight})) == ([f"{MISFIT}/w/operands/{place}"] if place else [])


def test_an_operand_may_be_named_and_a_block_nested():
    weight = edited(blockwise([8, 2]), {"/inputs/scale": {"source": "s"}})
    loop = {"type": "cond", "result": half(), "blocks": [{"operations": {"w": weight}}]}
    assert check(program({"s": const(half(8, 2)), "c": loop})) == []
    assert check(program({"s": const(half(8, 5)), "c": loop})) == [f"{MISFIT}/s/operands/val/shape"]


PLAIN = program({"w": const(half(8, 32))})
DESCRIBED = "E interface-mismatch /description"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/specification_version": 10}, []),
        ({"/specification_version": 8}, ["E ir-version-too-old /specification_version"]),
        ({"/description/input": {"z": {}}}, [f"{DESCRIBED}/input/z"]),
        ({"/description/output": {"w": {}}}, [f"{DESCRIBED}/output/w"]),
        ({"/description/state": {"cache": {}}}, [f"{DESCRIBED}/state/cache"]),
        ({"/description/output/y/shape": [1, 9]}, [f"{DESCRIBED}/output/y/shape"]),
        ({"/description/output/y": {}}, []),
        ({"/description/input/x": {"shape": [2, 32], "is_flexible": True}}, []),
        ({f"{MAIN}/inputs/x/shape": [None, 32]}, []),
        ({"/description": {"functions": {"main": {}}, "default_function": "main"}}, []),
        ({"/description": {"functions": {"other": {}}}}, [f"{DESCRIBED}/functions/other"]),
        ({"/description/default_function": "other"}, [f"{DESCRIBED}/default_function"]),
        ({f"{MAIN}/inputs/x/shape": [-1]}, [f"E schema-violation {MAIN}/inputs/x/shape/0"]),
    ],
)
def test_the_description(changes, expected):
    assert check(edited(PLAIN, changes)) == expected


def classifier(labels):
    inputs = {"probabilities": {"source": "p"}, "classes": {"source": "names"}}
    classify = {"type": "classify", "inputs": inputs, "result": {}}
    return program({"p": const(half(1, 3)), "names": const({"entries": labels}), "c": classify})


def test_a_program_has_a_label_for_each_score():
    assert check(classifier(3)) == []
    assert check(classifier(2)) == [f"E label-count-mismatch {OPERATIONS}/names/operands/val"]


NETWORK = {
    "specification_version": 4,
    "network": {
        "labels": ["a", "b", "c"],
        "scores": "p",
        "layers": {
            "conv": {"convolution": {"inputs": 1, "outputs": 2, "weights": [1] * 18}},
            "fc": {
                "output": ["h"],
                "inner_product": {"inputs": 2, "outputs": 3, "weights": [1] * 6, "bias": [1] * 3},
            },
            "end": {"input": ["h"], "output": ["p"], "softmax": True},
        },
    },
}
FC, CONV = "/network/layers/fc/inner_product", "/network/layers/conv/convolution"
LABELS = ["E label-count-mismatch /network/labels"]
TRANSPOSED = {"inputs": 6, "outputs": 4, "groups": 2, "kernel": [1, 1], "is_transposed": 1}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/network/labels": ["a"]}, LABELS),
        ({"/network/labels": [0, 300, -1]}, []),
        ({"/network/labels": [0, 300]}, LABELS),
        ({"/network/labels": ["a"], "/network/layers/end": {"output": ["p"]}}, []),
        ({f"{FC}/weights": [1] * 5}, [f"E nbytes-mismatch {FC}/weights/floats"]),
        ({f"{FC}/bias": [1]}, [f"E nbytes-mismatch {FC}/bias/floats"]),
        ({f"{FC}/outputs": 4}, [f"E nbytes-mismatch {FC}/weights/floats"]),
        ({f"{CONV}/kernel": [1, 3]}, [f"E nbytes-mismatch {CONV}/weights/floats"]),
        ({f"{CONV}/weights": [], "/network/layers/conv/input": ["x", "w"]}, []),
        ({CONV: {**TRANSPOSED, "weights": [1] * 12}}, []),
        ({f"{FC}/weights": {"bits": 5, "bytes": 4, "scale": [1] * 3}}, []),
        ({f"{FC}/weights": {"bits": 8, "bytes": 6, "scale": [1]}}, []),
        (
            {f"{FC}/weights": {"bits": 8, "bytes": 6, "scale": [1] * 2}},
            [f"E quant-shape-mismatch {FC}/weights/scale/0"],
        ),
        ({f"{FC}/weights": {"bits": 2, "bytes": 2, "lut": [1] * 4}}, []),
        (
            {f"{FC}/weights": {"bits": 2, "bytes": 2, "lut": [1] * 3}},
            [f"E quant-shape-mismatch {FC}/weights/lut/0"],
        ),
        ({f"{FC}/weights": [1, float("nan")] * 3}, [f"E payload-non-finite {FC}/weights"]),
    ],
)
def test_a_network(changes, expected):
    assert check(edited(NETWORK, changes)) == expected


def test_each_stage_of_a_pipeline_is_checked_however_large():
    blobs = Blobs("1-weight.bin")
    second = program({"w": const(blobs.add("float16", 8, 32))})
    large = edited(NETWORK, {f"{FC}/inputs": 50_000, f"{FC}/weights": [1] * 150_000})
    pipeline = {"specification_version": 9, "pipeline": [large, second]}
    stage = f"/pipeline/models/1{OPERATIONS}"
    assert check(pipeline) == [f"E payload-missing {stage}/w/operands/val/blob/file"]
    write({"weights/1-weight.bin": bytes(blobs.raw)})
    assert check(pipeline) == []


def varied_models():
    weights = affine([8], [8]), flat_palette(64, 192), palette(2, 1, 8, 1)
    packed = edited(NETWORK, {f"{FC}/weights": {"bits": 2, "bytes": 2, "lut": [1] * 4}})
    pipeline = {"specification_version": 9, "pipeline": [NETWORK, quantized()[0]]}
    return [*(program({"w": each}) for each in weights), classifier(3), packed, pipeline]
