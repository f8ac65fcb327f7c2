"""A processor against its model's config."""

import pytest

from tests.builders import tensor_cache
from tests.rules.checks.folder.support import GRAPH, WEIGHTS, findings
from tests.support import DELETE, edited, found, write

PRE, PROCESSOR = "preprocessor_config.json", "processor_config.json"
WHISPER = {"model_type": "whisper", "num_mel_bins": 80}
VIT = {"model_type": "vit", "image_size": 16}
CLIP_TOWER = {"model_type": "clip_vision_model", "image_size": 16, "patch_size": 4}
LLAVA = {"model_type": "llava", "image_token_index": 1, "vision_config": CLIP_TOWER}
STRATEGY, EXTRA = "vision_feature_select_strategy", "num_additional_image_tokens"
LLAVA_PROCESSOR = {"patch_size": 4, EXTRA: 1, STRATEGY: "default"}
QWEN_TOWER = {"patch_size": 14, "temporal_patch_size": 2, "spatial_merge_size": 2}
QWEN = {"model_type": "qwen2_vl", "vision_config": QWEN_TOWER}
MEL_BINS = [f"E processor-mismatch {PRE}#/feature_size"]


@pytest.mark.parametrize(
    ("config", "processor", "key"),
    [
        (WHISPER, {"feature_size": 80}, None),
        (WHISPER, {"feature_size": 128}, "feature_size"),
        (WHISPER, {"feature_size": 128, "auto_map": {"AutoFeatureExtractor": "a.B"}}, None),
        (WHISPER | {"auto_map": {"AutoModel": "a.B"}}, {"feature_size": 128}, None),
        (WHISPER | {"model_type": "wav2vec2"}, {"feature_size": 1}, None),
        (QWEN, {"patch_size": 14, "merge_size": 2, "size": {"shortest_edge": 3136}}, None),
        (QWEN, {"patch_size": 16}, "patch_size"),
        (QWEN, {"temporal_patch_size": 1}, "temporal_patch_size"),
        (QWEN, {"merge_size": 1}, "merge_size"),
        (VIT, {"size": 16}, None),
        (VIT, {"size": 20}, "size"),
        (VIT, {"size": {"height": 16, "width": 20}}, "size"),
        (VIT, {"size": {"shortest_edge": 20}}, "size"),
        (VIT, {"size": 20, "do_resize": False}, None),
        (VIT, {"size": 12, "pad_size": 16}, None),
        (VIT, {"size": 20, "crop_size": 16, "do_center_crop": True}, None),
        (VIT, {"size": 16, "crop_size": 12, "do_center_crop": True}, "crop_size"),
        (VIT, {"size": 20, "crop_size": 16, "do_center_crop": False}, "size"),
        (VIT, {"size": 20, "crop_size": 16}, None),
        (VIT, {"size": 16, "crop_size": 20}, None),
        (VIT, {"size": 20, "crop_size": 20}, "crop_size"),
        (VIT | {"image_size": [16, 20]}, {"size": {"height": 16, "width": 20}}, None),
        (VIT | {"model_type": "dinov2"}, {"size": 20}, None),
        ({"model_type": "clip", "vision_config": CLIP_TOWER}, {"size": 20}, "size"),
        ({"model_type": "vision-encoder-decoder", "encoder": VIT}, {"size": 20}, "size"),
        (LLAVA | {"model_type": "llava_next"}, {"size": 20}, None),
    ],
)
def test_sizes(config, processor, key):
    expected = [f"E processor-mismatch {PRE}#/{key}"] if key else []
    assert findings({"config.json": config, PRE: processor}) == expected


@pytest.mark.parametrize(("size", "is_wrong"), [(16, False), (20, True)])
def test_a_section_of_the_processor_wins_over_the_older_file(size, is_wrong):
    files = {"config.json": VIT, PRE: {"size": 12}, PROCESSOR: {"image_processor": {"size": size}}}
    assert findings(files) == [f"E processor-mismatch {PROCESSOR}#/image_processor/size"] * is_wrong


@pytest.mark.parametrize(
    ("config", "processor", "expected"),
    [
        (VIT, {"image_std": [1, 0.0, 1]}, ["E normalization-invalid /image_std/1"]),
        (VIT, {"image_std": 0}, ["E normalization-invalid /image_std"]),
        (VIT, {"image_std": 0, "do_normalize": False}, []),
        (VIT, {"image_mean": [0, 0, 0], "image_std": [1]}, []),
        (VIT, {"image_mean": [0, 0]}, ["E normalization-invalid /image_mean"]),
        (VIT | {"num_channels": 4}, {"image_mean": [0] * 4, "image_std": [1] * 3}, []),
        (VIT, {"image_std": "0.5"}, ["E schema-violation /image_std"]),
        (VIT, [], ["E schema-violation "]),
        ({"model_type": "acme"}, {"image_std": 0, "image_mean": "none"}, []),
    ],
)
def test_normalization(config, processor, expected):
    found_here = findings({"config.json": config, PRE: processor})
    assert [each.replace(f"{PRE}#", "") for each in found_here] == expected


@pytest.mark.parametrize(
    ("config", "processor", "place"),
    [
        ({}, {}, None),
        ({}, {f"/{EXTRA}": 0}, f"/{EXTRA}"),
        ({}, {f"/{EXTRA}": DELETE}, ""),
        ({}, {f"/{STRATEGY}": "full"}, f"/{STRATEGY}"),
        ({}, {f"/{STRATEGY}": "full", f"/{EXTRA}": 0}, None),
        ({}, {"/patch_size": 8}, "/patch_size"),
        ({}, {"/patch_size": None, f"/{EXTRA}": 0}, None),
        ({f"/{STRATEGY}": "full"}, {}, f"/{STRATEGY}"),
        ({"/vision_config/model_type": "siglip_vision_model"}, {}, f"/{EXTRA}"),
        ({"/vision_config/model_type": "siglip_vision_model"}, {f"/{EXTRA}": 0}, None),
        ({"/vision_config/model_type": "pixtral"}, {f"/{EXTRA}": 0}, None),
    ],
)
def test_the_tokens_of_an_image(config, processor, place):
    files = {"config.json": edited(LLAVA, config), PROCESSOR: edited(LLAVA_PROCESSOR, processor)}
    expected = [] if place is None else [f"E processor-mismatch {PROCESSOR}#{place}"]
    assert findings(files) == expected


@pytest.mark.parametrize(
    ("config", "tokenizer", "is_wrong"),
    [
        ({}, {}, False),
        ({"image_token_index": 2}, {}, True),
        ({}, {"image_token": "<img>"}, True),
        ({"image_token_index": 2}, {"extra_special_tokens": {"image_token": "<img>"}}, False),
        ({"image_token_index": 2, "model_type": "llama4"}, {"image_token": "<image>"}, False),
    ],
)
def test_the_image_token(config, tokenizer, is_wrong):
    added = {"added_tokens_decoder": {"1": {"content": "<image>"}, "2": {"content": "<img>"}}}
    files = {
        "config.json": LLAVA | config,
        PROCESSOR: LLAVA_PROCESSOR,
        "tokenizer_config.json": added | tokenizer,
    }
    assert findings(files) == ["E processor-mismatch config.json#/image_token_index"] * is_wrong


@pytest.mark.parametrize(
    ("files", "is_reported"),
    [
        ({"config.json": WHISPER}, True),
        ({"config.json": {"model_type": "vision-encoder-decoder"}}, True),
        ({"config.json": WHISPER, PRE: {}}, False),
        ({"config.json": WHISPER, PROCESSOR: {"feature_extractor": {}}}, False),
        ({"config.json": WHISPER | {"architectures": ["WhisperForCausalLM"]}}, False),
        ({"config.json": {"model_type": "timm_wrapper"}}, False),
        ({"config.json": {"model_type": "bert"}}, False),
    ],
)
def test_a_release_needs_its_preprocessor(files, is_reported):
    assert findings(files) == []
    expected = ["W folder-incomplete config.json#/model_type"] * is_reported
    assert found(strict=True, ignore=["check-skipped"]) == expected


@pytest.mark.parametrize("named", [".", PRE, "config.json", "onnx/a.onnx"])
def test_an_export_below_the_configs_has_one_finding(named):
    graphs = {"onnx/a.onnx": GRAPH, "onnx/b.onnx": GRAPH}
    write({"config.json": WHISPER, PRE: {"feature_size": 128}, **graphs})
    assert found(named) == MEL_BINS


def test_a_checkpoint_and_its_export_have_one_finding():
    config = {"model_type": "vit_msn", "image_size": 16}
    write({"config.json": config, PRE: {"size": 8}, "onnx/a.onnx": GRAPH})
    write({"model.safetensors": WEIGHTS})
    mismatches = found(PRE, select=["processor-mismatch"])
    assert mismatches == [f"E processor-mismatch {PRE}#/size"]


def test_beside_a_tensor_cache():
    config = {"model_type": "whisper", "model_config": {"num_mel_bins": 80}}
    write({"tensor-cache.json": tensor_cache(), "mlc-chat-config.json": config})
    write({PRE: {"feature_size": 128}})
    assert found(PRE) == MEL_BINS
