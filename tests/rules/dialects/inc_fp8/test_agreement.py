"""Maxima that the rest of their file contradicts."""

import pytest

from tests.builders import inc_fp8, measured
from tests.support import edited, found_in, write

NAME = "run_hooks_maxabs.json"
X, WEIGHT = "inputs/0/0/0", "params/weight/0/0"
SDPA = "self_attn.fused_scaled_dot_product_attention"


def calibration():
    data = inc_fp8()
    for layer in range(8):
        nodes = {
            "mlp.gate": measured(2.125, weight=0.5),
            "mlp.shared_experts.gate_proj": measured(2.125, weight=0.5),
            "mlp.shared_experts.up_proj": measured(2.125, weight=0.5),
            "self_attn.q_a_proj": measured(3.0, weight=0.5),
            "self_attn.kv_a_proj_with_mqa": measured(3.0, weight=0.5),
            "self_attn.attn.impl.batch2block_matmul": measured(1.0, 1.5, outputs=[1.5]),
            SDPA: measured(8.0, 8.0, 8.0, outputs=[6.0, 1.0]),
        }
        data["Nodes"] |= {f"model.layers.{layer}.{name}": node for name, node in nodes.items()}
    return data


def at(layer, place):
    return f"/Nodes/model.layers.{layer}.{place}"


@pytest.mark.parametrize(
    ("place", "value", "rule"),
    [
        (f"mlp.gate/{X}", 4.0, "shared-input-mismatch"),
        (f"mlp.experts.moe_op/{X}", 4.0, "shared-input-mismatch"),
        (f"mlp.shared_experts.gate_proj/{X}", 4.0, "shared-input-mismatch"),
        (f"self_attn.q_a_proj/{X}", 4.0, "shared-input-mismatch"),
        (f"self_attn.q_a_proj/{X}", 3.01, "shared-input-mismatch"),
        (f"self_attn.kv_a_proj_with_mqa/{X}", 4.0, "shared-input-mismatch"),
        (f"self_attn.attn.impl.matmul_qk/{X}", 4.0, "shared-input-mismatch"),
        (f"self_attn.attn.impl.block2batch_matmul/{X}", 0.5, "probability-range"),
        (f"{SDPA}/outputs/0/0/0", 20.0, "attention-range"),
        (f"{SDPA}/inputs/2/0/0", 2.0, "attention-range"),
        (f"self_attn.o_proj/{X}", 2.0, "attention-range"),
        (f"{SDPA}/outputs/0/0/0", 9.0, None),
        (f"mlp.gate/{WEIGHT}", 0.51, "measurement-not-bfloat16"),
        (f"mlp.gate/{WEIGHT}", 0.501953125, "measurement-not-bfloat16"),
        (f"mlp.gate/{WEIGHT}", 0.50390625, None),
        (f"mlp.experts.moe_op.w2_list.0/{X}", 0.51, None),
    ],
)
def test_the_edited_maximum_is_blamed(place, value, rule):
    expected = [f"W {rule} {at(3, place)}"] if rule else []
    assert found_in(NAME, edited(calibration(), {at(3, place): value})) == expected


def test_experts_may_get_the_tokens_of_other_ranks():
    changes = {at(layer, f"mlp.experts.moe_op/{X}"): 3.0 for layer in (1, 4, 6)}
    assert found_in(NAME, edited(calibration(), changes)) == []


def test_a_gate_may_follow_attention():
    changes = {at(layer, f"self_attn.o_proj/{X}"): 2.0 for layer in range(8)}
    assert found_in(NAME, edited(calibration(), changes)) == []


def test_a_module_may_run_in_a_wider_type():
    routers = {at(layer, f"mlp.gate/{WEIGHT}"): 0.501953125 for layer in range(8)}
    head = {"/Nodes/lm_head": measured(2.001953125, weight=0.501953125)}
    assert found_in(NAME, edited(calibration(), routers | head)) == []


def test_a_small_file_does_not_show_its_type():
    data = {"Mode": "DynamicRange", "Nodes": {"fc": measured(2.0, weight=0.51)}}
    assert found_in(NAME, data) == []


def test_a_baseline_may_blame_the_later_of_a_pair():
    pointer = at(3, f"self_attn.kv_a_proj_with_mqa/{X}")
    entry = {"rule": "shared-input-mismatch", "file": NAME, "subject": pointer}
    write({"accepted.json": {"version": 1, "findings": [entry]}})
    data = edited(calibration(), {at(3, f"self_attn.q_a_proj/{X}"): 4.0})
    assert found_in(NAME, data, baseline="accepted.json") == []
