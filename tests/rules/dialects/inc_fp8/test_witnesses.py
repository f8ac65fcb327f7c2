"""Ranks, experts and linear modules as witnesses for each other."""

import pytest

from qlint import lint
from tests.builders import inc_fp8, measured
from tests.support import DELETE, edited, found, found_in, write

NAME = "run_hooks_maxabs.json"
WEIGHT = "params/weight/0/0"
MLP = "/Nodes/model.layers.3.mlp"
MOE, DOWN, HEAD = f"{MLP}.experts.moe_op", f"{MLP}.down_proj", "/Nodes/lm_head"
EXPERT = f"{MOE}.w2_list.1"
LINEAR = measured(40.5, weight=0.3125)


def calibration(rank=None):
    return edited(inc_fp8(rank=rank), {HEAD: measured(8.0, weight=0.5)})


def write_run(changes, world=3):
    """Returns the file of rank 1, which is the one that is changed."""
    names = [f"run_hooks_maxabs_{rank}_{world}.json" for rank in range(world)]
    write({name: calibration(rank) for rank, name in enumerate(names)})
    write({names[1]: edited(calibration(1), changes)})
    return names[1]


@pytest.mark.parametrize("world", [2, 3])
@pytest.mark.parametrize(
    ("changes", "place", "subject"),
    [
        ({DOWN: DELETE}, "/Nodes", DOWN),
        ({DOWN: DELETE, HEAD: DELETE}, "/Nodes", HEAD),
        ({f"{DOWN}/params": DELETE}, DOWN, DOWN),
        ({f"{HEAD}/params": DELETE}, HEAD, HEAD),
        ({f"{EXPERT}/params": {"wieght": [[0.5]]}}, f"{EXPERT}/params/wieght", EXPERT),
        ({f"{DOWN}/outputs": [[[2.0]]]}, f"{DOWN}/outputs/0", DOWN),
        ({f"{MOE}/outputs/2": DELETE}, MOE, MOE),
        ({DOWN: DELETE, f"{MLP}.dwon_proj": LINEAR}, f"{MLP}.dwon_proj", DOWN),
    ],
)
def test_one_rank_differs(changes, place, subject, world):
    file = write_run(changes, world)
    assert found() == [f"W rank-mismatch {file}#{place}"]
    assert [f"/Nodes/{finding.subject}" for finding in lint().findings] == [subject]


def test_a_node_that_only_one_of_three_ranks_has():
    file = write_run({"/Nodes/extra": LINEAR})
    assert found() == [f"W rank-mismatch {file}#/Nodes/extra"]


@pytest.mark.parametrize(
    ("place", "value", "world", "rule"),
    [
        (f"{HEAD}/{WEIGHT}", 512.0, 3, "rank-mismatch"),
        (f"{HEAD}/{WEIGHT}", 0.0005, 3, "rank-mismatch"),
        (f"{HEAD}/{WEIGHT}", 16.0, 3, None),
        (f"{HEAD}/{WEIGHT}", 512.0, 2, None),
        (f"{HEAD}/inputs/0/0/0", 8192.0, 3, None),
        (f"{DOWN}/{WEIGHT}", 512.0, 3, "layer-outlier"),
    ],
)
def test_magnitudes_across_ranks(place, value, world, rule):
    file = write_run({place: value}, world)
    assert found() == [f"W {rule} {file}#{place}"] * bool(rule)


@pytest.mark.parametrize(
    ("changes", "place"),
    [
        ({f"{EXPERT}/params": DELETE}, EXPERT),
        ({f"{EXPERT}/params": {"wieght": [[0.5]]}}, f"{EXPERT}/params/wieght"),
        ({f"{EXPERT}/{WEIGHT}": 128.0}, f"{EXPERT}/{WEIGHT}"),
        ({f"{EXPERT}/{WEIGHT}": 2.0**-20}, None),
        ({f"{MOE}.w13_list.1": DELETE, EXPERT: DELETE, f"{MOE}/outputs/2": DELETE}, None),
        ({f"{HEAD}/params": DELETE}, HEAD),
        ({f"{HEAD}/params": {"wieght": [[0.5]]}}, f"{HEAD}/params/wieght"),
        ({f"{HEAD}/params": DELETE, "/Nodes/fc1": measured(2.0)}, None),
    ],
)
def test_experts_and_the_head(changes, place):
    expected = [f"W layer-outlier {place}"] * bool(place)
    assert found_in(NAME, edited(calibration(), changes)) == expected


@pytest.mark.parametrize(
    "slip",
    [("w2_list", "w_list"), ("list.1", "list.11"), ("layers.3", "layers.33"), ("moe", "meo")],
)
def test_a_misnamed_expert_is_one_finding_at_its_name(slip):
    wrong = EXPERT.replace(*slip)
    data = edited(calibration(), {EXPERT: DELETE, wrong: measured(0.0, weight=0.125)})
    assert found_in(NAME, data) == [f"E expert-list-mismatch {wrong}"]
    assert [finding.subject for finding in lint().findings] == [MOE]


@pytest.mark.parametrize(
    ("lost", "expected"),
    [
        (["w1", "w2"], []),
        (["w2"], ["W layer-tensor-missing /Nodes/layers.2.moe.experts.1.w2"]),
    ],
)
def test_an_expert_module_is_absent_as_a_whole_or_not_at_all(lost, expected):
    nodes = {
        f"layers.{layer}.moe.experts.{expert}.{name}": LINEAR
        for layer in range(8)
        for expert in range(2)
        for name in ("w1", "w2")
        if (layer, expert) != (3, 1) or name not in lost
    }
    assert found_in(NAME, {"Mode": "DynamicRange", "Nodes": nodes}) == expected


@pytest.mark.parametrize(("lost", "witness"), [(None, None), (2, 3), (9, 8)])
def test_either_end_of_the_sparse_layers_after_dense_ones(lost, witness):
    nodes = {}
    for layer in range(10):
        names = ["o_proj", "gate", "shared_expert"] if layer >= 2 else ["o_proj", "mlp"]
        nodes |= {f"layers.{layer}.{name}": LINEAR for name in names}
    nodes.pop(f"layers.{lost}.gate", None)
    expected = [f"W layer-tensor-missing /Nodes/layers.{witness}.gate"] * bool(lost)
    assert found_in(NAME, {"Mode": "DynamicRange", "Nodes": nodes}) == expected


def test_an_entry_that_the_first_layers_go_without():
    nodes = {f"layers.{layer}.{name}": LINEAR for layer in range(10) for name in ("fc1", "fc2")}
    nodes |= {f"layers.{layer}.gate": LINEAR for layer in range(2, 10)}
    assert found_in(NAME, {"Mode": "DynamicRange", "Nodes": nodes}) == []


@pytest.mark.parametrize("world", [2, 3])
@pytest.mark.parametrize("inputs", [[], [[[1.5]], [[2.5]]]])
def test_an_error_in_one_rank_is_no_mismatch_too(inputs, world):
    file = write_run({f"{HEAD}/inputs": inputs}, world)
    assert found() == [f"E arity-mismatch {file}#{HEAD}/inputs"]


def test_an_error_in_another_node_does_not_hide_a_mismatch():
    file = write_run({f"{HEAD}/inputs/0/0/0": -1.0, DOWN: DELETE})
    assert found() == [
        f"W rank-mismatch {file}#/Nodes",
        f"E measurement-invalid {file}#{HEAD}/inputs/0/0/0",
    ]


def test_a_misspelled_expert_is_one_error():
    misspelled = EXPERT.replace("experts", "experst")
    file = write_run({EXPERT: DELETE, misspelled: LINEAR})
    assert found() == [f"E expert-list-mismatch {file}#{misspelled}"]
