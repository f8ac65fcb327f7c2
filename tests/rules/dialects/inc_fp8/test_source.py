"""Weight maxima against the checkpoint that was measured."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.support import edited, found, lint, write

PARTS = {
    "self_attn.qkv_proj": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "mlp.down_proj": ["mlp.down_proj"],
}
EMBEDDING = "model.embed_tokens.weight"
DOWN, QKV = "model.layers.3.mlp.down_proj", "model.layers.3.self_attn.qkv_proj"
LONE = "fp8_hooks_maxabs.json"


def checkpoint(seed=0):
    generator = np.random.default_rng(seed)
    names = [f"model.layers.{n}.{p}.weight" for n in range(8) for ps in PARTS.values() for p in ps]
    return {name: generator.normal(size=(64, 8)).astype("f2") for name in [*names, EMBEDDING]}


WEIGHTS = checkpoint()
WEIGHTS[f"{DOWN}.weight"][1, 7] = -5  # in the second rank's columns
WEIGHTS["model.layers.3.self_attn.v_proj.weight"][1, 7] = 5  # in the first rank's rows


def measurement(rank=0, world=1, weights=WEIGHTS):
    def node(names, axis):
        slices = [np.split(weights[name], world, axis)[rank] for name in names]
        peak = float(np.abs(slices).max().astype(ml_dtypes.bfloat16))
        return {"inputs": [[[2.0]]], "params": {"weight": [[peak]]}}

    nodes = {
        f"model.layers.{n}.{module}": node(
            [f"model.layers.{n}.{part}.weight" for part in parts], int("down" in module)
        )
        for n in range(8)
        for module, parts in PARTS.items()
    }
    nodes["lm_head"] = node([EMBEDDING], 0)
    return {"LocalRank": rank, "Mode": "DynamicRange", "Nodes": nodes}


def at(module):
    return f"/Nodes/{module}/params/weight/0/0"


def name_of(rank):
    return f"fp8_hooks_maxabs_{rank}_2.json"


def write_ranks(rank=0, changes=None):
    write({name_of(each): measurement(each, 2) for each in range(2)})
    write({name_of(rank): edited(measurement(rank, 2), changes or {})})


def differences(deep=True):
    return found(against="source", deep=deep)


@pytest.fixture(autouse=True)
def source():
    Path("source").mkdir()
    save_file(WEIGHTS, "source/model.safetensors")


def test_fused_modules_and_a_tied_head_match():
    write({LONE: measurement()})
    report = lint(against="source", deep=True)
    assert (report.findings, report.files[0].skipped_checks) == ([], ["payloads"])  # the .npz


@pytest.mark.parametrize(("value", "is_wrong"), [(4.96875, False), (4.9375, True), (5.0625, True)])
def test_only_the_rounding_of_bfloat16_is_allowed(value, is_wrong):
    write({LONE: edited(measurement(), {at(QKV): value})})
    assert differences() == [f"E weight-maximum-differs {LONE}#{at(QKV)}"] * is_wrong


def test_the_head_alone_is_a_warning():
    write({LONE: edited(measurement(), {at("lm_head"): 1.0})})
    assert differences() == [f"W weight-maximum-differs {LONE}#{at('lm_head')}"]


def test_a_sample_proves_only_that_a_maximum_is_too_small():
    write({LONE: edited(measurement(), {at(QKV): 8.0, at(DOWN): 1.0})})
    assert differences(deep=False) == [f"E weight-maximum-differs {LONE}#{at(DOWN)}"]
    assert "source-values" in lint(against="source").files[0].skipped_checks


def test_another_checkpoint_is_one_finding():
    write({LONE: measurement(weights=checkpoint(1))})
    (finding,) = lint(against="source", deep=True).findings
    assert "of 17 modules differ" in finding.message


def test_each_rank_has_its_slice():
    write_ranks()
    assert differences() == []


@pytest.mark.parametrize(
    ("rank", "module", "value"), [(1, DOWN, 4.5), (0, QKV, 4.5), (0, DOWN, 6.0), (1, QKV, 6.0)]
)
def test_the_rank_that_was_edited_is_blamed(rank, module, value):
    write_ranks(rank, {at(module): value})
    assert differences() == [f"E weight-maximum-differs {name_of(rank)}#{at(module)}"]


@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize("value", [0.0, -5.0, 2.0**20, 2.0**-20])
def test_a_value_that_another_rule_reports_is_one_finding(rank, value):
    module = [QKV, DOWN][rank]
    write_ranks(rank, {at(module): value})
    assert [each.split()[2] for each in differences()] == [f"{name_of(rank)}#{at(module)}"]


@pytest.mark.parametrize(("value", "is_wrong"), [(2.0, False), (6.0, True)])
def test_a_lone_rank_has_only_an_upper_bound(value, is_wrong):
    write({name_of(0): edited(measurement(0, 2), {at(DOWN): value})})
    assert differences() == [f"E weight-maximum-differs {name_of(0)}#{at(DOWN)}"] * is_wrong


def test_experts_are_left_out():
    expert = "model.layers.0.mlp.experts.0.w1"
    save_file({f"{expert}.weight": WEIGHTS[EMBEDDING]}, "source/model.safetensors")
    node = {"inputs": [[[2.0]]], "params": {"weight": [[0.5]]}}
    write({LONE: {"Mode": "DynamicRange", "Nodes": {expert: node}}})
    assert differences() == []


def test_a_source_that_is_cut_short_is_a_skipped_check():
    write({LONE: measurement()})
    path = Path("source/model.safetensors")
    path.write_bytes(path.read_bytes()[:-9])
    report = lint(against="source", deep=True)
    assert report.findings == []
    assert report.files[0].skipped_checks
