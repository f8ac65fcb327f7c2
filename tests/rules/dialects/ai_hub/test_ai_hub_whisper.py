import pytest

from tests.builders import port
from tests.support import DELETE, edited, found_in

NAME = "metadata.json"
ENCODED = "/components/encoder/outputs"
READ, WRITTEN = "/components/decoder/inputs", "/components/decoder/outputs"
SCALE = "quantization_parameters/scale"


def caches(pattern, length, heads=3):
    shapes = {"k": [heads, 1, 8, length], "v": [heads, 1, length, 8]}
    return {
        pattern.format(role, layer): port(list(shape), "uint8", 0.25 + layer, -128)
        for layer in range(2)
        for role, shape in shapes.items()
    }


def whisper():
    encoder = {"inputs": {"audio": port([1, 80, 100])}, "outputs": caches("{}_cache_cross_{}", 50)}
    decoder = {
        "inputs": caches("{}_cache_cross_{}", 50) | caches("{}_cache_self_{}_in", 19),
        "outputs": caches("{}_cache_self_{}_out", 19) | {"logits": port([1, 99, 1, 1])},
    }
    graphs = {"encoder": encoder, "decoder": decoder}
    return {"components": graphs, "precision": "w8a16", "runtime": "precompiled_qnn_onnx"}


def without_layer_1(side):
    return {f"{side}/{role}_cache_cross_1": DELETE for role in "kv"}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/components/encoder": DELETE}, []),
        ({"/components/decoder": DELETE}, []),
        (
            {f"{WRITTEN}/v_cache_self_1_out": DELETE},
            [f"E kv-pair-missing {READ}/v_cache_self_1_in"],
        ),
        ({WRITTEN: {}}, [f"E kv-pair-missing {READ}/k_cache_self_0_in"]),
        ({f"{READ}/k_cache_cross_1": DELETE}, [f"E kv-pair-missing {READ}/v_cache_cross_1"]),
        (
            {f"{WRITTEN}/k_cache_self_0_out/shape/3": 1},
            [f"E kv-shape-mismatch {WRITTEN}/k_cache_self_0_out/shape/3"],
        ),
        (
            {f"{ENCODED}/k_cache_cross_0/shape": [3, 1, 50, 8]},
            [f"E kv-shape-mismatch {ENCODED}/k_cache_cross_0/shape"],
        ),
        (
            {f"{READ}/v_cache_self_0_in/shape": [3]},
            [f"E kv-shape-mismatch {READ}/v_cache_self_0_in/shape"],
        ),
        (
            {f"{READ}/k_cache_self_1_in/{SCALE}": 9.0},
            [f"E io-pair-mismatch {WRITTEN}/k_cache_self_1_out/{SCALE}"],
        ),
        (
            {f"{ENCODED}/v_cache_cross_1/{SCALE}": 9.0},
            [f"E cross-cache-mismatch {READ}/v_cache_cross_1/{SCALE}"],
        ),
        (
            {f"{READ}/v_cache_cross_1/dtype": "uint16"},
            [f"E cross-cache-mismatch {READ}/v_cache_cross_1/dtype"],
        ),
        (
            {ENCODED: caches("{}_cache_cross_{}", 50, heads=4)},
            [f"E cross-cache-mismatch {READ}/k_cache_cross_0/shape/0"],
        ),
        (without_layer_1(ENCODED), [f"E cross-cache-mismatch {READ}/k_cache_cross_1"]),
        (without_layer_1(READ), [f"E cross-cache-mismatch {ENCODED}/k_cache_cross_1"]),
        (
            {f"{ENCODED}/v_cache_cross_1/{SCALE}": 0},
            [f"E scale-invalid {ENCODED}/v_cache_cross_1/{SCALE}"],
        ),
        (
            {f"{ENCODED}/v_cache_cross_1/dtype": DELETE},
            [f"E schema-violation {ENCODED}/v_cache_cross_1"],
        ),
    ],
)
def test_one_edit(changes, expected):
    assert found_in(NAME, edited(whisper(), changes)) == expected


def test_two_models_in_one_manifest_each_fit_their_own_encoder():
    data = whisper()
    wider = caches("{}_cache_cross_{}", 50, heads=4)
    data["components"]["large_encoder"] = {"inputs": {}, "outputs": wider}
    data["components"]["large_decoder"] = {"inputs": wider, "outputs": {}}
    assert found_in(NAME, data) == []
