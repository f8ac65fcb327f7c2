"""Which files and names each loader takes, and what it cannot do without."""

import json
import os

import pytest

from tests.builders import header_of, safetensors_file
from tests.rules.checks.architecture.models import INDEX, llama_config, llama_shapes, save, without
from tests.support import found, lint, skipped, write

FILE = "model.safetensors"
DOWN = "model.layers.1.mlp.down_proj.weight"
MISSING = f"E tensor-missing {FILE}#"
_LINEAR = {"weight": (32, 32), "bias": (32,)}


def weights(shapes, **metadata):
    header = header_of({name: ("F16", shape) for name, shape in shapes.items()})
    size = max(entry["data_offsets"][1] for entry in header.values())
    return safetensors_file({"__metadata__": metadata, **header}, size)


def index_of(*shards):
    return {"metadata": {}, "weight_map": {f"w{n}": shard for n, shard in enumerate(shards)}}


def renamed(shapes, old, new):
    return {name.replace(old, new): shape for name, shape in shapes.items()}


def save_as_mlx(shapes, **changes):
    write({"config.json": llama_config(**changes), FILE: weights(shapes, format="mlx")})


@pytest.mark.parametrize("layout", ["mlp", "switch_mlp"])
@pytest.mark.parametrize("lost", ["model.norm.weight", "model.embed_tokens.weight"])
def test_mlx_needs_its_embedding_and_final_norm_however_its_layers_are_named(lost, layout):
    shapes = renamed(without(llama_shapes(), "lm_head"), "mlp", layout)
    save_as_mlx(shapes, tie_word_embeddings=True)
    assert found() == []
    save_as_mlx(without(shapes, lost), tie_word_embeddings=True)
    assert found() == [MISSING]
    assert lint().findings[0].message == f'"{lost}" is absent'


def test_mlx_needs_its_head_if_the_config_says_that_it_is_untied():
    shapes = without(llama_shapes(), "lm_head")
    save_as_mlx(shapes, tie_word_embeddings=False)
    assert found() == ["E tensor-missing config.json#/tie_word_embeddings"]
    save_as_mlx(renamed(shapes, "mlp", "switch_mlp"), tie_word_embeddings=False)
    assert found() == [MISSING]
    for changes in ({}, {"tie_word_embeddings": True}):
        save_as_mlx(shapes, **changes)
        assert found() == []


@pytest.mark.parametrize(("old", "new"), [("model.norm", "model.ln_f"), ("model.", "llm.")])
def test_mlx_may_rename_what_it_keeps(old, new):
    save_as_mlx(renamed(llama_shapes(), old, new))
    assert found() == []


def test_only_a_question_answerer_has_its_llama_under_transformer():
    body = renamed(without(llama_shapes(), "lm_head"), "model.", "transformer.")
    save(llama_config(tie_word_embeddings=True), body)
    assert found() == [MISSING]
    save(llama_config(), body | {"lm_head.weight": (50, 32)})
    assert found() == [MISSING, f"E tensor-unexpected {FILE}#/transformer.embed_tokens.weight"]
    answerer = {"qa_outputs.weight": (2, 32), "qa_outputs.bias": (2,)}
    save(llama_config(architectures=["LlamaForQuestionAnswering"]), body | answerer)
    assert found() == []


def save_without_head(model_type, name, outer, inner):
    """Without a vision_config, the tower and the projector are not compared."""
    text = llama_config(tie_word_embeddings=inner)
    config = {"model_type": model_type, "architectures": [f"{name}ForConditionalGeneration"]}
    shapes = renamed(without(llama_shapes(), "lm_head"), "model.", "model.language_model.")
    projector = {f"linear_{n}.{kind}": shape for n in (1, 2) for kind, shape in _LINEAR.items()}
    shapes |= {f"multi_modal_projector.{key}": shape for key, shape in projector.items()}
    if model_type == "llava_next":
        shapes["image_newline"] = (32,)
    save(config | {"text_config": text, "tie_word_embeddings": outer}, shapes)


@pytest.mark.parametrize(
    ("model_type", "name", "outer", "inner", "severity"),
    [
        ("llava", "Llava", False, True, None),
        ("llava_next", "LlavaNext", True, False, None),
        ("llava_next", "LlavaNext", False, True, "W"),
        ("llava_next", "LlavaNext", False, False, "E"),
    ],
)
def test_a_head_is_tied_by_the_flag_that_its_type_reads(model_type, name, outer, inner, severity):
    save_without_head(model_type, name, outer, inner)
    expected = [f"{severity} tensor-missing config.json#/tie_word_embeddings"]
    assert found() == (expected if severity else [])


@pytest.mark.parametrize(
    ("name", "settings", "is_loaded"),
    [
        ("acme-4bit", {"model_file_base_name": "acme-4bit"}, True),
        ("gptq_model-4bit-8g", {"model_file_base_name": None}, True),
        ("gptq_model-8bit-8g", {}, False),
        ("acme-4bit", {"model_file_base_name": "model"}, False),
    ],
)
def test_gptq_names_its_file_in_its_own_config(name, settings, is_loaded):
    stem = DOWN.removesuffix("weight")
    packed = {"qweight": (7, 32), "qzeros": (7, 4), "scales": (7, 32), "g_idx": (56,)}
    shapes = without(llama_shapes(), DOWN) | {stem + key: size for key, size in packed.items()}
    dtypes = {stem + key: "F16" if key == "scales" else "I32" for key in packed}
    write({"quantize_config.json": {"bits": 4, "group_size": 8, **settings}})

    def rules_without(*parts):
        save(llama_config(), without(shapes, *parts), dtypes)
        os.replace(FILE, f"{name}.safetensors")
        return [each.rpartition(" ")[0] for each in found(ignore=["quant-skip-list-mismatch"])]

    assert rules_without() == []
    assert rules_without("model.norm") == ["E tensor-missing"] * is_loaded
    assert rules_without("scales") == ["E quant-companion-missing"] * is_loaded


def test_mellum_ignores_its_layers_for_multi_token_prediction():
    config = llama_config(model_type="mellum", architectures=["MellumForCausalLM"])
    config |= {"num_hidden_layers": 0}
    save(config, llama_shapes(0) | {"mtp.fc.weight": (32, 64)})
    assert found() == []
    save(config, llama_shapes(0) | {"other.fc.weight": (32, 64)})
    assert found() == [f"E tensor-unexpected {FILE}#/other.fc.weight"]


@pytest.mark.parametrize(
    ("model_type", "rows", "is_wrong"),
    [("moshi", 51, False), ("moshi", 52, True), ("acme", 51, True)],
)
def test_moshi_has_one_spare_row(model_type, rows, is_wrong):
    """The table knows that too, but does not cover this class."""
    config = {"model_type": model_type, "architectures": ["MoshiForConditionalGeneration"]}
    save(config | {"vocab_size": 50}, {"decoder.model.embed_tokens.weight": (rows, 4)})
    assert found() == ["E vocab-size-mismatch config.json#/vocab_size"] * is_wrong


@pytest.mark.parametrize(
    ("key", "value"),
    [("hidden_size", 0), ("hidden_size", 0.0), ("attention_bias", "false"), ("mlp_bias", [0])],
)
def test_an_invalid_setting_is_one_finding_and_hides_no_other(key, value):
    invalid = f"E schema-violation config.json#/{key}"
    save(llama_config(**{key: value}), llama_shapes())
    assert found() == [invalid]
    save(llama_config(**{key: value}), without(llama_shapes(), "model.norm"))
    assert found() == [invalid, MISSING]


def test_a_size_that_is_written_with_a_point_is_still_compared():
    save(llama_config(intermediate_size=64.0), llama_shapes())
    assert found() == [
        "W schema-violation config.json#/intermediate_size",
        "E tensor-shape-mismatch config.json#/intermediate_size",
    ]


@pytest.mark.parametrize(("suffix", "severity"), [("bin", "W"), ("safetensors", "E")])
def test_diffusers_follows_only_a_safetensors_index_past_a_single_file(suffix, severity):
    index = f"diffusion_pytorch_model.{suffix}.index.json"
    write({"config.json": {"_class_name": "Acme"}, index: index_of(f"gone.{suffix}")})
    write({"diffusion_pytorch_model.safetensors": weights({"w0": (2,)})})
    expected = [f"{severity} index-stale {index}#/weight_map/w0"]
    assert found() == found(payloads="require") == expected


@pytest.mark.parametrize(
    ("writer", "numbers", "severity"), [("mlx", "12", "W"), ("mlx", "1", "E"), ("pt", "12", "E")]
)
def test_mlx_reads_no_index_but_needs_all_its_files(writer, numbers, severity):
    write({"config.json": {"model_type": "acme"}, INDEX: index_of("old.safetensors")})
    for n in numbers:
        write({f"model-0000{n}-of-00002.safetensors": weights({f"w{n}": (2,)}, format=writer)})
    expected = [f"{severity} index-stale {INDEX}#/weight_map/w0"]
    assert found() == found(payloads="require") == expected


@pytest.mark.parametrize(
    ("writer", "held", "severity"), [("mlx", "w1", "W"), ("mlx", "w2", "E"), ("pt", "w1", "E")]
)
def test_mlx_finds_a_tensor_in_any_shard(writer, held, severity):
    index = index_of("a.safetensors", "a.safetensors", "b.safetensors")
    write({INDEX: index, "a.safetensors": weights({"w0": (2,)}, format=writer)})
    write({"b.safetensors": weights({held: (2,), "w2": (2,)}, format=writer)})
    assert found() == [f"{severity} index-header-mismatch {INDEX}#/weight_map/w1"]


def test_an_absent_config_is_a_skipped_check():
    write({FILE: weights({"w": (2,)}), "flux.safetensors": weights({"w": (2,)})})
    assert found() == []
    assert skipped() == {FILE: ["config"], "flux.safetensors": []}


@pytest.mark.parametrize("folder", ["", "0_Module"])
@pytest.mark.parametrize(
    ("kind", "tensor", "needs_config"),
    [
        ("StaticEmbedding", "embeddings", False),
        ("Router", "embedding.weight", False),
        ("Transformer", "embeddings", True),
    ],
)
def test_a_static_embedding_needs_no_config(folder, kind, tensor, needs_config):
    modules = [
        {"name": "0", "path": folder, "type": f"sentence_transformers.models.{kind}"},
        {"name": "1", "path": "1_LSTM", "type": "sentence_transformers.models.LSTM"},
    ]
    path = f"{folder}/{FILE}".lstrip("/")
    write({"modules.json": json.dumps(modules), "1_LSTM/lstm_config.json": {}})
    write({path: weights({tensor: (4, 2)})})
    expected = [f"N check-skipped {path}#", f"E folder-incomplete {path}#"] * needs_config
    assert found(strict=True, deep=False) == expected


@pytest.mark.parametrize(
    ("name", "is_export"),
    [
        ("model.pte", True),
        ("model.ort", True),
        ("Model.mlpackage/Manifest.json", True),
        ("int8/model.tflite", True),
        ("checkpoint-500/pytorch_model.bin", False),
    ],
)
def test_a_config_may_belong_to_a_model_in_another_format(name, is_export):
    write({"config.json": llama_config(), name: "{}"})
    expected = [] if is_export else ["E folder-incomplete config.json#"]
    assert found(strict=True, select=["folder-incomplete"]) == expected
