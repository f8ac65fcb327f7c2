from math import inf, nan

import pytest

from tests.builders import inc_fp8, measured
from tests.support import DELETE, edited, found, found_in, lint, skipped, write

NAME = "run_hooks_maxabs.json"
ATTENTION, MOE = "/Nodes/model.layers.3.self_attn", "/Nodes/model.layers.3.mlp.experts.moe_op"
K_PROJ, IMPL = f"{ATTENTION}.k_proj", f"{ATTENTION}.attn.impl"
X = "inputs/0/0/0"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({f"{K_PROJ}/{X}": -1.0}, [f"E measurement-invalid {K_PROJ}/{X}"]),
        ({f"{K_PROJ}/{X}": inf}, [f"E measurement-invalid {K_PROJ}/{X}"]),
        ({f"{K_PROJ}/{X}": 0.0}, [f"W zero-range {K_PROJ}/{X}"]),
        ({f"{K_PROJ}/{X}": 7.0}, [f"W shared-input-mismatch {K_PROJ}/{X}"]),
        ({f"{K_PROJ}/{X}": None}, [f"E schema-violation {K_PROJ}/{X}"]),
        ({f"{K_PROJ}/inputs/0/0": []}, [f"E schema-violation {K_PROJ}/inputs/0/0"]),
        ({f"{K_PROJ}/inputs": DELETE}, [f"E schema-violation {K_PROJ}"]),
        ({f"{K_PROJ}/parms": {}}, [f"E schema-violation {K_PROJ}/parms"]),
        ({K_PROJ: DELETE}, ["W layer-tensor-missing /Nodes/model.layers.2.self_attn.k_proj"]),
        ({f"{K_PROJ}/params/weight": [[0.5], [0.0]]}, []),
        (
            {f"{K_PROJ}/params/weight": [[0.5], [nan]]},
            [f"E measurement-invalid {K_PROJ}/params/weight/1/0"],
        ),
        ({f"{IMPL}.matmul_av/{X}": 1.5}, [f"W probability-range {IMPL}.matmul_av/{X}"]),
        ({f"{IMPL}.matmul_av/{X}": 1.0078125}, []),
        ({f"{IMPL}.matmul_av/inputs/0": DELETE}, [f"E arity-mismatch {IMPL}.matmul_av/inputs"]),
        (
            {f"{IMPL}.k_cache/{X}": 3.0},
            [f"N kv-measurement-mismatch {IMPL}.k_cache/{X}"],
        ),
        (
            {f"{IMPL}.matmul_qk/inputs/1/0/0": 3.0},
            [f"N kv-measurement-mismatch {IMPL}.matmul_qk/inputs/1/0/0"],
        ),
        ({f"{MOE}/outputs/2/0/0": 0.0}, [f"N expert-unreached {MOE}/outputs/2/0/0"]),
        ({f"{MOE}/outputs/0/0/0": 0.0}, []),
        ({f"{MOE}.w2_list.1": DELETE}, [f"E expert-list-mismatch {MOE}"]),
        ({f"{MOE}/outputs": [[[1.0]]] * 4}, [f"E expert-list-mismatch {MOE}/outputs"]),
        ({f"{MOE}/outputs/2": DELETE}, [f"W layer-outlier {MOE}"]),
        ({f"{MOE.replace('3', str(n))}/outputs/2": DELETE for n in range(8)}, []),
        ({"/Mode": DELETE}, ["E schema-violation"]),
        ({"/Mode": "Scale", "/Nodes": {}}, ["W file-name-mismatch /Mode"]),
    ],
)
def test_one_edit(changes, expected):
    assert found_in(NAME, edited(inc_fp8(), changes)) == expected


def test_dead_slots_and_old_forms_are_legitimate():
    nodes = {
        "a.o_proj": measured(1.5, outputs=[2.5, nan], weight=0.5),
        "a.softmax": measured(inf, outputs=[1.0]),
        "a.batch2block_matmul": measured(1.0, 0.0, outputs=[2.5]),
        "moe.experts.2.w1": measured(0.0, weight=0.5),
        "a.old": {"input": [[[1.5]]], "output": [[2.5]]},
        "encoder_attn.q_proj": measured(1.5),
        "encoder_attn.k_proj": measured(2.5),
    }
    assert found_in(NAME, {"Mode": "DynamicRange", "Nodes": nodes}) == []


def test_a_module_that_is_zero_in_every_layer_is_one_finding():
    nodes = {f"layers.{n}.fc": measured(0.0, outputs=[0.0]) for n in range(3)}
    write({NAME: {"Mode": "DynamicRange", "Nodes": nodes}})
    assert [(f.pointer, f.occurrences) for f in lint().findings] == [(f"/Nodes/layers.0.fc/{X}", 3)]


@pytest.mark.parametrize(
    ("method", "name", "inputs", "expected"),
    [
        ("MAXABS_HW", "fc", [0.0], "E scale-invalid /Nodes/fc/inputs/0"),
        ("MAXABS_HW", "moe_op", [0.5, 0.0], "W scale-invalid /Nodes/moe_op/inputs/1"),
        ("MAXABS_HW", "fc", [256.0], "W scale-not-power-of-two /Nodes/fc/inputs/0"),
        ("MAXABS_POW2", "fc", [256.0], None),
        ("MAXABS_POW2", "fc", [[0.5, 3]], "W scale-not-power-of-two /Nodes/fc/inputs/0/1"),
        ("MAXABS_ARBITRARY", "fc", [0.3], None),
    ],
)
def test_scales(method, name, inputs, expected):
    data = {"Mode": "Scale", "Nodes": {name: {"inputs": inputs, "outputs": 0.5, "params": {}}}}
    assert found_in(f"run_hooks_maxabs_{method}.json", data) == [expected] * bool(expected)


def rank(number, suffix=".json"):
    return f"run_hooks_maxabs_{number}_4{suffix}"


@pytest.mark.parametrize("named", [".", rank(0), rank(1), rank(3), rank(1, ".npz")])
def test_a_finding_about_a_set_is_the_same_whichever_member_is_named(named):
    write({rank(number): inc_fp8(rank=number) for number in (0, 1)})
    write({rank(3): edited(inc_fp8(rank=3), {K_PROJ: DELETE}), rank(1, ".npz"): b"never loaded"})
    assert found(named) == [
        f"E rank-missing {rank(0)}#/LocalRank",
        f"E payload-missing {rank(0)}#/Mode",
        f"W rank-mismatch {rank(3)}#/Nodes",
    ]
    assert lint(named).findings == lint().findings


def test_a_lone_rank_is_a_stated_skip():
    write({rank(2): inc_fp8(rank=2), "run_hooks_maxabs_0_1.json": inc_fp8(rank=-1)})
    assert found() == []
    assert skipped(rank(2)) == {rank(2): ["payloads", "ranks"]}


def test_a_scale_node_needs_a_measurement():
    scales = {"Mode": "Scale", "Nodes": {"other": {"inputs": [0.5]}}}
    write({NAME: inc_fp8(), "run_hooks_maxabs_MAXABS_HW.json": scales})
    assert found() == ["W module-list-mismatch run_hooks_maxabs_MAXABS_HW.json#/Nodes/other"]


@pytest.mark.parametrize(("key", "written"), [("Mode", "Moe"), ("Nodes", "oNdes")])
def test_a_misspelled_key_of_the_root_is_shown_at_that_key(key, written):
    data = inc_fp8()
    data[written] = data.pop(key)
    assert found_in("run_hooks_maxabs.json", data) == [f"E schema-violation /{written}"]
