"""A bundle's settings and tokenizer against the checkpoint that it was exported from."""

import os

import pytest

from tests.linter.showing.support import weights
from tests.rules.dialects.ai_hub.test_ai_hub_genie import (
    CONTEXT,
    GENIE,
    ROPE,
    SCALING,
    source_config,
    write_bundle,
)
from tests.support import DELETE, edited, found, write

THETA = f"{ROPE}/rope-theta"


def against_source(changes=None):
    config = edited(source_config(), changes or {})
    write({"config.json": config, "model.safetensors": weights({"a": [2, 4]})}, "source")
    return found("metadata.json", against="source")


@pytest.mark.parametrize(
    ("genie", "source", "pointer"),
    [
        ({}, {}, None),
        ({}, {"/max_position_embeddings": 4096}, None),
        ({f"{CONTEXT}/bos-token": -1}, {}, None),
        ({SCALING: DELETE}, {"/rope_scaling/rope_type": "yarn"}, None),
        ({SCALING: DELETE}, {}, ""),
        ({THETA: 10000}, {}, THETA),
        ({f"{SCALING}/factor": 8}, {}, f"{SCALING}/factor"),
        ({f"{CONTEXT}/eos-token": 7}, {}, f"{CONTEXT}/eos-token"),
    ],
)
def test_genies_settings(genie, source, pointer):
    write_bundle(genie)
    os.remove("config.json")
    expected = [] if pointer is None else [f"W settings-changed {GENIE}#{pointer}"]
    assert against_source(source) == expected


def test_the_bundles_config():
    write_bundle(config={"/rms_norm_eps": 1e-5})
    assert against_source({"/rms_norm_eps": 1e-6}) == [
        "W settings-changed config.json#/rms_norm_eps"
    ]


def test_a_setting_that_contradicts_both_configs_is_one_finding():
    write_bundle({THETA: 10000})
    assert against_source() == [f"W genie-setting-mismatch {GENIE}#{THETA}"]


def test_the_bundles_tokenizer():
    def tokenizer(*tokens):
        vocabulary = {token: number for number, token in enumerate(tokens)}
        return {"model": {"type": "BPE", "vocab": vocabulary, "merges": []}}

    write_bundle()
    write({"tokenizer.json": tokenizer("a", "b"), "source/tokenizer.json": tokenizer("a", "b")})
    before = against_source()
    write({"source/tokenizer.json": tokenizer("b", "a")})
    assert against_source() == [*before, "W tokenizer-changed tokenizer.json#/model/vocab"]
