"""A dump of a decoder, mostly of one layer, which has no other to be compared with."""

import pytest

from tests.builders import dumped, mx_dump
from tests.support import DELETE, edited, found_in, write

NAME = "dump.json"
LAYER = "m.layers.0"
ATTENTION, MLP = f"{LAYER}.self_attn", f"{LAYER}.mlp"


def operation(name, **shapes):
    dump = {}
    for role, shape in shapes.items():
        dump |= dumped(f"{name}.{role}", shape)
    return dump


def linear(name, inputs, outputs):
    return operation(name, input=[2, 3, inputs], weight=[outputs, inputs], output=[2, 3, outputs])


def decoder():
    """Two prompts, three new tokens after four cached ones, and four heads that share two."""
    hidden = [2, 3, 64]
    return (
        dumped("input_ids", [2, 3])
        | dumped("position_ids", [1, 3])
        | operation("m.embed_tokens", weight=[96, 64], output=hidden)
        | operation(f"{LAYER}.input_layernorm", input=hidden, weight=[64], output=hidden)
        | linear(f"{ATTENTION}.q_proj", 64, 64)
        | linear(f"{ATTENTION}.k_proj", 64, 32)
        | operation(f"{ATTENTION}.rope", cos=[1, 3, 16], sin=[1, 3, 16])
        | operation(f"{ATTENTION}.rope", query_states=[2, 4, 3, 16], key_states=[2, 2, 3, 16])
        | operation(
            f"{ATTENTION}.attn_weights", input=[8, 3, 16], other=[8, 16, 7], output=[8, 3, 7]
        )
        | operation(
            ATTENTION, attn_weights_masked=[2, 4, 3, 7], attn_weights_softmaxed=[2, 4, 3, 7]
        )
        | linear(f"{MLP}.up_proj", 64, 128)
        | operation(f"{MLP}.act", input=[2, 3, 128], output=[2, 3, 128])
        | linear(f"{MLP}.down_proj", 128, 64)
        | linear("lm_head", 64, 96)
    )


def reshaped(name, shape):
    return decoder() | dumped(name, shape)


@pytest.mark.parametrize(
    ("name", "shape", "rule", "axis"),
    [
        ("input_ids", [2, 4], "W dimension-mismatch", "/1"),
        ("input_ids", [6], "W dimension-mismatch", ""),
        ("position_ids", [5, 3], "W dimension-mismatch", "/0"),
        ("m.embed_tokens.weight", [9, 64], "W dimension-mismatch", "/0"),
        (f"{ATTENTION}.rope.cos", [1, 3, 61], "W dimension-mismatch", "/2"),
        (f"{ATTENTION}.rope.sin", [1, 16, 3], "W dimension-mismatch", "/1"),
        (f"{ATTENTION}.rope.sin", [3, 16], "W dimension-mismatch", ""),
        (f"{ATTENTION}.rope.key_states", [2, 3, 3, 16], "W dimension-mismatch", "/1"),
        (f"{ATTENTION}.rope.query_states", [2, 4, 3, 8], "W dimension-mismatch", "/3"),
        (f"{ATTENTION}.attn_weights_masked", [2, 5, 3, 7], "W dimension-mismatch", "/1"),
        (f"{ATTENTION}.attn_weights_softmaxed", [2, 4, 3, 3], "W dimension-mismatch", "/3"),
        (f"{ATTENTION}.q_proj.weight", [64, 64, 64], "W op-shape-mismatch", ""),
        (f"{ATTENTION}.q_proj.weight", [64], "W op-shape-mismatch", ""),
        (f"{LAYER}.input_layernorm.weight", [1, 64], "W op-shape-mismatch", ""),
        (f"{LAYER}.input_layernorm.input", [3, 64], "W op-shape-mismatch", ""),
        ("m.embed_tokens.weight", [96], "W op-shape-mismatch", ""),
        (f"{MLP}.down_proj.weight", [128, 64], "E op-shape-mismatch", "/1"),
    ],
)
def test_a_wrong_shape_is_one_finding_at_its_entry(name, shape, rule, axis):
    assert found_in(NAME, reshaped(name, shape)) == [f"{rule} /{name}/tensor_meta/shape{axis}"]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        dumped("position_ids", [3, 2, 3]),
        dumped(f"{ATTENTION}.rope.key_states", [2, 2, 7, 16]),
        dumped(f"{ATTENTION}.rope.key_states", [2, 4, 3, 16]),
        operation(f"{ATTENTION}.rope", cos=[3, 8], sin=[3, 8]),
        operation("lm_head", input=[2, 1, 64], output=[2, 1, 96]),
        operation("conv_proj", input=[1, 8, 5], weight=[8, 8, 3], output=[1, 8, 3]),
        operation("experts.up_proj", input=[3, 64], weight=[4, 8, 64], output=[3, 8]),
        dumped("input_ids", [2, 9]) | linear("vision.layers.0.self_attn.q_proj", 8, 8),
    ],
)
def test_healthy_variations(changes):
    assert found_in(NAME, decoder() | changes) == []


@pytest.mark.parametrize(
    ("lost", "place"),
    [
        (f"{ATTENTION}.k_proj.output", f"{ATTENTION}.k_proj.input"),
        (f"{ATTENTION}.k_proj.weight", f"{ATTENTION}.k_proj.input"),
        (f"{ATTENTION}.k_proj.input", f"{ATTENTION}.k_proj.weight"),
        (f"{ATTENTION}.attn_weights.other", None),
        (f"{ATTENTION}.rope.sin", f"{ATTENTION}.rope.cos"),
        (f"{MLP}.act.input", f"{MLP}.act.output"),
        (f"{LAYER}.input_layernorm.weight", None),
    ],
)
def test_a_lost_operand_needs_other_operations_that_have_it(lost, place):
    expected = [f"W operand-missing /{place}"] if place else []
    assert found_in(NAME, edited(decoder(), {f"/{lost}": DELETE})) == expected


@pytest.mark.parametrize("role", ["input", "weight", "output"])
def test_a_role_may_be_left_out_throughout(role):
    dump = {name: entry for name, entry in decoder().items() if not name.endswith(f".{role}")}
    assert found_in(NAME, dump) == []


@pytest.mark.parametrize(
    ("name", "typo"),
    [
        (f"{ATTENTION}.k_proj.weight", f"{ATTENTION}.k_proj.weigt"),
        (f"{ATTENTION}.k_proj.input", f"{ATTENTION}.k_proj.inpt"),
        (f"{ATTENTION}.k_proj.output", f"{ATTENTION}.k_prj.output"),
        (f"{ATTENTION}.rope.cos", f"{ATTENTION}.rope.cso"),
        ("input_ids", "input_id"),
    ],
)
def test_the_edited_one_of_name_and_path_is_blamed(name, typo):
    renamed = {typo if key == name else key: entry for key, entry in decoder().items()}
    assert found_in(NAME, renamed) == [f"W payload-name-mismatch /{typo}"]
    repointed = edited(decoder(), {f"/{name}/hex": f"saved/{typo}.npy"})
    assert found_in(NAME, repointed) == [f"W payload-name-mismatch /{name}/hex"]


@pytest.mark.parametrize("path", ["svaed/input_ids.npy", "saved/input_ids"])
def test_a_path_unlike_all_others(path):
    dump = edited(decoder(), {"/input_ids/hex": path})
    assert found_in(NAME, dump) == ["W payload-name-mismatch /input_ids/hex"]


def test_payloads_need_not_be_named_after_their_entries():
    dump = {name: entry | {"hex": f"{n}.npy"} for n, (name, entry) in enumerate(decoder().items())}
    assert found_in(NAME, dump) == []


@pytest.mark.parametrize("layer", [0, 3, 7])
def test_a_fault_that_other_layers_show_too_is_one_finding(layer):
    name = f"layers.{layer}.fc.weight"
    lost = edited(mx_dump(8), {f"/{name}": DELETE})
    renamed = {key.replace(name, name[:-1]): entry for key, entry in mx_dump(8).items()}
    wrong_rank = mx_dump(8) | dumped(name, [1, 128, 64], -1)
    assert [len(found_in(NAME, dump)) for dump in (lost, renamed, wrong_rank)] == [1, 1, 1]


@pytest.mark.parametrize(("dtype", "is_wrong"), [("torch.float16", True), ("torch.int32", False)])
def test_only_integers_are_saved_as_integers(dtype, is_wrong):
    meta = {"is_emulated": False, "dtype": dtype, "shape": [2]}
    expected = ["W payload-key-mismatch /ids/tensor_meta/dtype"] if is_wrong else []
    assert found_in(NAME, {"ids": {"tensor_meta": meta, "int": "ids.npy"}}) == expected


@pytest.mark.parametrize(
    ("dump", "subject"),
    [
        (reshaped(f"{MLP}.down_proj.weight", [128, 64]), "down_proj.input"),
        (edited(decoder(), {f"/{MLP}.up_proj.input": DELETE}), "up_proj.output"),
    ],
)
def test_a_baseline_may_blame_another_operand(dump, subject):
    pointer = f"/{MLP}.{subject}/tensor_meta/shape/2"
    entry = {"rule": "op-shape-mismatch", "file": NAME, "subject": pointer}
    write({"accepted.json": {"version": 1, "findings": [entry]}})
    assert found_in(NAME, dump, baseline="accepted.json") == []


@pytest.mark.parametrize(
    ("layers", "lost", "is_reported"),
    [
        (7, ["3.self_attn.attn_weights_masked"], True),
        (6, ["3.self_attn.attn_weights_masked"], False),
        (8, ["3.self_attn.attn_weights_masked", "5.self_attn.attn_weights_masked"], False),
        (7, ["3.self_attn.attn_weights_masked", "3.self_attn.attn_weights_softmaxed"], False),
        (7, ["3.self_attn.weight"], False),
        (7, ["3.self_attn.sinks"], False),
    ],
)
def test_a_step_that_one_layer_alone_lacks(layers, lost, is_reported):
    scores = dict.fromkeys(("attn_weights_masked", "attn_weights_softmaxed"), (2, 4, 3, 7))
    dump = {}
    for n in range(layers):
        dump |= operation(f"h.{n}.self_attn", output=[2, 3, 64], weight=[4], sinks=[4], **scores)
    expected = ["W operand-missing /h.3.self_attn.output"] * is_reported
    assert found_in(NAME, edited(dump, {f"/h.{name}": DELETE for name in lost})) == expected
