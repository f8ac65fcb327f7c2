"""`io-changed`, `tensors-changed` and `range-jump`, and the difference that `--show` prints."""

import json

import pytest

from tests import builders
from tests.builders import port
from tests.linter.showing.support import CALIBRATION, compared, messages, onnx, weights
from tests.repositories import committed
from tests.support import DELETE, edited, lint, skipped, write

NET = {
    "precision": "w8a8",
    "runtime": "tflite",
    "components": {
        "net": {
            "inputs": {
                "image": port([1, 8], "uint8", 0.5, -128),
                "mask": port([1, 4], "int32", None),
            },
            "outputs": {"scores": port([1, 10], "float32", None)},
        }
    },
}
AT = "/components/net"
IMAGE = f"{AT}/inputs/image"
SCALE = f"{IMAGE}/quantization_parameters/scale"
DOWN = "/Nodes/model.layers.3.mlp.down_proj/inputs/0"


def change(name, data, changes):
    committed({name: data})
    write({name: edited(data, changes)})
    return [each.replace(f"{name}#", "") for each in compared()]


@pytest.mark.parametrize(
    ("changes", "finding", "message"),
    [
        (
            {f"{AT}/inputs/mask": DELETE},
            f"E io-changed {AT}/inputs",
            'input "mask" of "net" is gone: it was int32 [1, 4]',
        ),
        (
            {f"{AT}/inputs/mask": DELETE, f"{AT}/inputs/m": port([1, 4], "int32", None)},
            f"E io-changed {AT}/inputs/m",
            'input "m" of "net" was named "mask"',
        ),
        (
            {f"{AT}/outputs/scores/shape": [1, 11]},
            f"E io-changed {AT}/outputs/scores/shape",
            'output "scores" of "net" has the shape [1, 11], but had [1, 10]',
        ),
        (
            {f"{IMAGE}/dtype": "uint16", SCALE: 0.002},
            f"E io-changed {IMAGE}/dtype",
            'input "image" of "net" is uint16, but was uint8',
        ),
        (
            {f"{AT}/inputs/more": port([2])},
            f"E io-changed {AT}/inputs/more",
            'input "more" of "net" is new, and was not needed before',
        ),
        (
            {SCALE: 0.25},
            f"W io-changed {SCALE}",
            'input "image" of "net" has scale 0.25, offset -128, but had scale 0.5, offset -128',
        ),
        (
            {AT: DELETE, "/components/other": NET["components"]["net"]},
            "E io-changed ",
            'graph "net" is gone, and with it 3 inputs and outputs',
        ),
    ],
)
def test_a_changed_port(changes, finding, message):
    assert (change("a.json", NET, changes), messages()) == ([finding], [message])


@pytest.mark.parametrize(
    "changes",
    [
        {f"{AT}/outputs/more": port([2])},
        {"/components/other": NET["components"]["net"]},
        {SCALE: 0.50000001},
    ],
)
def test_what_breaks_no_app(changes):
    assert change("a.json", NET, changes) == []
    assert "comparison" not in skipped(against="HEAD")["a.json"]


def test_an_entry_that_fails_the_schema_is_not_called_gone():
    assert change("a.json", NET, {f"{AT}/inputs/mask/shape": "not an array"}) == []
    assert "comparison" in skipped(against="HEAD")["a.json"]


def test_the_name_of_a_dynamic_axis_is_no_change():
    committed({"m.onnx": onnx()})
    write({"m.onnx": onnx().replace(b"batch", b"count")})
    assert compared() == []
    write({"m.onnx": onnx(name="pixels")})
    assert compared() == ["E io-changed m.onnx#/graph/input/pixels"]


def test_a_graph_that_comes_to_light_is_no_change():
    committed({"a.espresso.shape": builders.espresso()})
    write({"a.espresso.net": builders.espresso_net()})
    assert compared() == []


def test_the_same_change_in_every_layer_is_one_finding():
    graph = "/components/ar1_cl64_2_of_2/inputs"
    changes = {f"{graph}/past_key_{n}_in/shape/3": 9 for n in range(4)}
    assert change("a.json", builders.ai_hub(4), changes) == [
        f"E io-changed {graph}/past_key_0_in/shape"
    ]


def stack(layers=4, prefix="model.", attention="attn", **shapes):
    parts = {f"{attention}.q": [2, 2], f"{attention}.k": [2, 2], "up": [2, 4]} | shapes
    names = {f"{prefix}l.{n}.{p}": s for n in range(layers) for p, s in parts.items() if s}
    return {"m.safetensors": weights(names)}


@pytest.mark.parametrize(
    ("new", "expected", "rows"),
    [
        (stack(2), ['6 tensors "model.l.{2..3}.*" are gone'], ["removed model.l.{2..3}.* 6"]),
        (
            stack(up=None),
            ['4 tensors "model.l.{0..3}.up" are gone'],
            ["removed model.l.{0..3}.up 4 float16 [2, 4]"],
        ),
        (
            stack(up=[4, 2]),
            [
                '"model.l.0.up" has the shape [4, 2], but had [2, 4]'
                ' (4 tensors "model.l.{0..3}.up" are reshaped)'
            ],
            ["reshaped model.l.{0..3}.up 4 float16 [2, 4] -> float16 [4, 2]"],
        ),
        (
            stack(prefix="base.model."),
            [
                '"base.model.l.0.attn.q" was named "model.l.0.attn.q"'
                ' (12 are renamed from "*" to "base.*")'
            ],
            ["renamed * 12 to base.*"],
        ),
        (
            stack(attention="self"),
            [
                '"model.l.0.self.q" was named "model.l.0.attn.q"'
                ' (8 are renamed from "*attn*" to "*self*")'
            ],
            ["renamed *attn* 8 to *self*"],
        ),
        (stack(5), [], ["added model.l.4.* 3"]),
    ],
)
def test_one_finding_and_one_line_for_each_pattern(cli, new, expected, rows):
    committed(stack())
    write(new)
    assert messages() == expected
    table = cli("--show", "--against", "HEAD").out.split("\n\n")[1]
    assert [" ".join(line.split()) for line in table.splitlines()[1:]] == rows


@pytest.mark.parametrize(
    ("value", "end"),
    [
        (40500.0, "is 40500, but was 40.5: 1000 times larger"),
        (2.025, "is 2.025, but was 40.5: 20 times smaller"),
        (0.0, "is 0, but was 40.5"),
        (648.0, None),
    ],
)
def test_a_range_jump(value, end):
    change(CALIBRATION, builders.inc_fp8(), {DOWN: [[value]]})
    start = 'maximum of "model.layers.3.mlp.down_proj.inputs[0]"'
    assert messages() == ([f"{start} {end}"] if end else [])


def test_the_factor_is_configurable():
    write({"qlint.toml": "range-jump-factor = 2"})
    assert change(CALIBRATION, builders.inc_fp8(), {DOWN: [[90.0]]}) == [f"W range-jump {DOWN}/0/0"]


def test_a_dead_slot_and_a_slot_that_was_zero_are_exempt():
    dead = "/Nodes/model.layers.0.mlp.experts.moe_op.w2_list.0/inputs/0"
    old = edited(builders.inc_fp8(), {dead: [[1.0]], DOWN: [[0.0]]})
    assert change(CALIBRATION, old, {dead: [[1e9]], DOWN: [[40.5]]}) == []


def test_the_channel_that_jumped_is_named():
    change("a.json", builders.aimet(channels=3), {"/param_encodings/w1/2/scale": 9.0})
    assert messages() == ['scale[2] of "w1" is 9, but was 0.0123477: 728.9 times larger']


def test_a_lost_layer_and_an_outlier(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")
    committed({CALIBRATION: builders.inc_fp8(8)})
    write({CALIBRATION: edited(builders.inc_fp8(7), {DOWN: [[40500.0]]})})
    assert compared() == [
        f"W tensors-changed {CALIBRATION}#/Nodes",
        f"W range-jump {CALIBRATION}#{DOWN}/0/0",
    ]
    assert (
        cli("--show", "--against", "HEAD").out
        == f"""\
{CALIBRATION}
  inc-fp8 · fp8 · against HEAD:{CALIBRATION}
  30 tensors removed · 1 tensor changed

  change   tensor            count
  removed  model.layers.7.*     30

  ratio  largest moves                           detail
  x1000  model.layers.3.mlp.down_proj.inputs[0]  maximum 40.5 -> 40500
"""
    )


def test_the_change_in_size_and_a_rename_in_json(cli):
    committed({"m.safetensors": weights({"a": [2], "b": [8]})})
    write({"m.safetensors": weights({"c": [2], "b": [3]})})
    assert "size 20 B -> 10 B (-50%)" in cli("--show", "--against", "HEAD").out
    (model,) = json.loads(cli("--show", "--against", "HEAD", "--format", "json").out)["models"]
    assert [
        (each["name"], each["change"], *(each[k] and each[k]["shape"] for k in ("before", "after")))
        for each in model["changes"]
    ] == [("a", "removed", [2], None), ("c", "added", None, [2]), ("b", "changed", [8], [3])]


def test_a_run_that_compares_nothing_keeps_the_baselines_entries(cli):
    change("a.json", NET, {f"{AT}/inputs/mask": DELETE})
    cli("--against", "HEAD", "--write-baseline", "accepted.yaml")
    assert lint(baseline="accepted.yaml").unmatched == 0
    assert lint(baseline="accepted.yaml", against="HEAD").baselined == 1
