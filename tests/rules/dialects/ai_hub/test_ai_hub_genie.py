"""An LLM's variants against each other, and its bundle's two configurations."""

import pytest

from tests.builders import ai_hub
from tests.support import DELETE, edited, found, found_in, lint, write

NAME, GENIE = "metadata.json", "genie_config.json"
PROMPT, TOKEN = "/components/ar16_cl64_2_of_2", "/components/ar1_cl64_2_of_2"
CONTEXT, HTP = "/dialog/context", "/dialog/engine/backend/QnnHtp"
ROPE = "/dialog/engine/model/positional-encoding"
SCALING = f"{ROPE}/rope-scaling"


def genie_config():
    scaling = {"rope-type": "llama3", "factor": 32.0, "low-freq-factor": 1.0}
    rope = {"type": "rope", "rope-dim": 4, "rope-theta": 500000, "rope-scaling": scaling}
    engine = {
        "backend": {"type": "QnnHtp", "QnnHtp": {"kv-dim": 8, "cpu-mask": "0xe0"}},
        "model": {"binary": {"ctx-bins": ["1.bin", "2.bin"]}, "positional-encoding": rope},
    }
    context = {"size": 64, "n-vocab": 100, "bos-token": 90, "eos-token": [91, 92]}
    return {"dialog": {"context": context, "engine": engine}}


def source_config():
    scaling = {"rope_type": "llama3", "factor": 32.0, "low_freq_factor": 1.0}
    sizes = {"vocab_size": 100, "head_dim": 8, "bos_token_id": 90, "eos_token_id": 91}
    return {**sizes, "rope_theta": 500000.0, "rope_scaling": scaling}


def write_bundle(genie=None, config=None):
    write({NAME: ai_hub(), GENIE: edited(genie_config(), genie or {})})
    write({"config.json": edited(source_config(), config or {})})


@pytest.mark.parametrize(
    ("changes", "pointer"),
    [
        ({f"{TOKEN}/outputs/logits/shape/2": 96}, f"{TOKEN}/outputs/logits/shape/2"),
        ({f"{PROMPT}/outputs/logits/shape/0": 2}, f"{PROMPT}/outputs/logits/shape/0"),
        ({f"{PROMPT}/inputs/attention_mask/shape/0": 2}, f"{PROMPT}/inputs/attention_mask/shape/0"),
        (
            {
                "/components/ar1_cl64_1_of_2/outputs/hidden/shape/2": 48,
                f"{TOKEN}/inputs/hidden/shape/2": 48,
            },
            "/components/ar1_cl64_1_of_2/outputs/hidden/shape/2",
        ),
        ({f"{PROMPT}/outputs/logits/shape/1": 1}, None),
        ({f"{PROMPT}/outputs/logits/shape": [16, 100]}, None),
        ({f"{PROMPT}/outputs/logits": DELETE}, None),
    ],
)
def test_variants(changes, pointer):
    expected = [f"E variant-shape-mismatch {pointer}"] if pointer else []
    assert found_in(NAME, edited(ai_hub(), changes)) == expected


def test_the_genie_config_breaks_a_tie_between_variants():
    write({GENIE: genie_config()})
    width = f"{PROMPT}/outputs/logits/shape/2"
    assert found_in(NAME, edited(ai_hub(), {width: 96})) == [f"E variant-shape-mismatch {width}"]


def test_binaries_of_two_models_are_not_variants():
    graph = ai_hub()["components"]["ar1_cl64_2_of_2"]
    draft = edited(graph, {"/outputs/logits/shape/2": 50})
    graphs = {"target_part1_of_1.bin": graph, "draft_part1_of_1.bin": draft}
    assert found_in(NAME, {**ai_hub(), "components": graphs}) == []


@pytest.mark.parametrize(
    ("pointer", "value", "severity"),
    [
        (f"{CONTEXT}/eos-token", "<end>", "E"),
        (f"{CONTEXT}/eos-token/1", "92", "E"),
        (f"{CONTEXT}/n-vocab", "100", "E"),
        (f"{CONTEXT}/size", 0, "E"),
        (f"{CONTEXT}/bos-token", None, "W"),
        (f"{HTP}/cpu-mask", 224, "E"),
        (f"{SCALING}/factor", "32", "E"),
        (f"{SCALING}/rope-type", 3, "E"),
        (SCALING, True, "E"),
        ("/dialog/engine/model/binary/ctx-bins", "1.bin", "E"),
        (f"{CONTEXT}/a-later-key", [1], None),
        ("/dialog/engine", [{"role": "draft"}, {"role": "target"}], None),
    ],
)
def test_types(pointer, value, severity):
    write_bundle({pointer: value})
    expected = [f"{severity} schema-violation {GENIE}#{pointer}"] if severity else []
    assert found() == expected
    assert found(select=["schema-violation"]) == expected


@pytest.mark.parametrize(
    ("genie", "config", "pointer"),
    [
        ({}, {}, None),
        ({f"{SCALING}/factor": 8.0}, {}, f"{SCALING}/factor"),
        ({f"{SCALING}/factor": float("nan")}, {}, f"{SCALING}/factor"),
        ({f"{ROPE}/rope-theta": float("inf")}, {}, f"{ROPE}/rope-theta"),
        ({f"{ROPE}/rope-theta": 10000}, {}, f"{ROPE}/rope-theta"),
        ({}, {"/rope_theta": 500000.5}, None),
        (
            {ROPE: DELETE, f"{HTP}/rope-theta": 10000},
            {"/rope_scaling": None},
            f"{HTP}/rope-theta",
        ),
        ({SCALING: DELETE}, {}, f"{ROPE}/rope-theta"),
        ({SCALING: DELETE}, {"/rope_scaling/rope_type": "yarn"}, None),
        ({}, {"/rope_scaling": None}, f"{SCALING}/rope-type"),
        ({f"{SCALING}/rope-type": "default"}, {}, f"{SCALING}/rope-type"),
        (
            {},
            {"/rope_scaling": DELETE, "/rope_parameters": {"rope_type": "llama3", "factor": 8}},
            f"{SCALING}/factor",
        ),
        ({}, {"/text_config": {"rope_theta": 1e6}}, f"{ROPE}/rope-theta"),
        ({}, {"/vocab_size": 200, "/head_dim": 16}, f"{CONTEXT}/n-vocab"),
        ({}, {"/head_dim": 16}, f"{HTP}/kv-dim"),
        ({f"{CONTEXT}/bos-token": 1}, {}, f"{CONTEXT}/bos-token"),
        ({f"{CONTEXT}/bos-token": -1}, {}, None),
        ({f"{CONTEXT}/eos-token": 2}, {}, f"{CONTEXT}/eos-token"),
        ({f"{CONTEXT}/eos-token": 2, f"{CONTEXT}/eot-token": 91}, {}, None),
        ({}, {"/eos_token_id": [[1]], "/rope_theta": 2**70, "/rope_scaling/factor": "8"}, None),
    ],
)
def test_values_against_the_source_config(genie, config, pointer):
    write_bundle(genie, config)
    expected = [f"W genie-setting-mismatch {GENIE}#{pointer}"] if pointer else []
    assert found() == expected
    assert found("config.json") == expected


@pytest.mark.parametrize(("content", "is_reported"), [("<|eot_id|>", False), ("<|user|>", True)])
def test_a_chat_model_may_stop_at_the_end_of_a_turn(content, is_reported):
    write_bundle({f"{CONTEXT}/eos-token": 95})
    added = [{"id": 95, "content": content}]
    write({"tokenizer.json": {"added_tokens": added, "model": {"vocab": {"a": 0, content: 95}}}})
    warning = f"W genie-setting-mismatch {GENIE}#{CONTEXT}/eos-token"
    assert found(NAME) == [warning] * is_reported


def test_the_genie_config_of_another_model_is_one_finding():
    write_bundle({f"{CONTEXT}/n-vocab": 200, f"{ROPE}/rope-theta": 10000})
    assert found() == [f"W config-mismatch {NAME}#{PROMPT}/outputs/logits/shape/2"]


def test_the_message_has_both_values():
    write_bundle({f"{SCALING}/factor": 8.0})
    [finding] = lint().findings
    assert finding.message == "factor is 8.0, but config.json has factor 32.0"


def test_a_value_that_the_schema_refuses_is_not_compared_with_the_source():
    write_bundle({f"{CONTEXT}/n-vocab": 0})
    assert found() == [f"E schema-violation {GENIE}#{CONTEXT}/n-vocab"]


def test_a_stray_entry_of_ctx_bins_is_not_counted_too():
    at = "/dialog/engine/model/binary/ctx-bins"
    write_bundle({at: ["1.bin", "2.bin", 3]})
    assert found() == [f"E schema-violation {GENIE}#{at}/2"]
