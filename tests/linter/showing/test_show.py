"""What `--show` says of a model."""

import json
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import qlint
from tests import builders
from tests.linter.showing.support import CALIBRATION, onnx, weights
from tests.rules.dialects.gguf.models import part_name, split_llama
from tests.support import DELETE, EXAMPLES, QLINT, ROOT, edited, found, lfs_pointer, succeed, write
from tools.readme_picture import picture

INDEX = builders.safetensors_index()


@pytest.fixture(autouse=True)
def _width(monkeypatch):
    monkeypatch.setenv("COLUMNS", "100")


def layers(count, changes=None):
    names = (f"layers.{n}.{part}" for n in range(count) for part in ("down", "up"))
    tensors = dict.fromkeys(names, ("F16", [2, 4])) | (changes or {})
    kept = {name: kind for name, kind in tensors.items() if kind}
    return {"m.safetensors": builders.safetensors_file(builders.header_of(kept))}


def cells(out, label):
    return re.search(rf"(?m)^  {re.escape(label)}  +(.*)$", out)[1].replace(" ", "")


def test_a_whole_page(cli):
    write(layers(8, {"layers.2.up": None, "layers.5.down": ("I8", [2, 4])}))
    assert cli("--show") == (
        0,
        """\
m.safetensors
  safetensors
  120 parameters · 232 B · 15.47 bits per weight · 15 tensors

  ■ float16  ━━━━━━━━━━━━━━━━━━━━━━━   96.6%  224 B
  ○ int8     ━                          3.4%    8 B

  tensor                   count  dtype    shape    size
  layers.{0..4,6..7}.down      7  float16  [2, 4]  112 B
  layers.{0..1,3..7}.up        7  float16  [2, 4]  112 B
  layers.5.down                   int8     [2, 4]    8 B

  dtype by layer · layers.*.
        0 1 2 3 4 5 6 7
  down  ■ ■ ■ ■ ■ ○ ■ ■
  up    ■ ■ X ■ ■ ■ ■ ■
  ■ float16   ○ int8   X missing
""",
        "",
    )


@pytest.mark.parametrize(
    ("changes", "row"),
    [
        ({"layers.3.up": None, "layers.3.down": None}, "■■■X■■■■"),
        ({"layers.3.up": ("F16", [4, 2])}, "■■■?■■■■"),
        ({"layers.0.up": None, "layers.0.dense": ("F16", [2])}, "·■■■■■■■"),
        ({f"layers.{n}.up": None for n in range(0, 8, 2)}, "·■·■·■·■"),
    ],
)
def test_what_is_lost_is_told_from_what_is_another_kind_of_layer(cli, changes, row):
    write(layers(8, changes))
    assert cells(cli("--show").out, "up") == row


def test_a_gap_in_a_count_of_nodes_is_no_loss(cli):
    write({"m.safetensors": weights({f"Cast_{n}": [2] for n in (1, 2, 3, 5, 6)})})
    assert cells(cli("--show").out, "Cast_*") == "■■■·■■"


def test_a_name_that_is_cut_keeps_its_layers(cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "72")
    write({"m.safetensors": weights({f"{'model.' * 9}layers.{n}.mlp.up": [2] for n in range(4)})})
    assert re.search(r"…\S*layers\.\{0\.\.3\}\.mlp\.up ", cli("--show").out)


def test_a_lost_expert(cli):
    experts = {f"layers.{n}.e.{e}.w": ("F16", [2]) for n in range(4) for e in range(4)}
    write(layers(4, experts | {"layers.1.e.2.w": None}))
    assert cells(cli("--show").out, "e.*.w") == "■/■■"


@pytest.mark.parametrize(("value", "mark"), [(648.0, "!"), (600.0, "▇"), (0.0, "v")])
def test_an_outlier(cli, value, mark):
    place = "/Nodes/model.layers.3.mlp.down_proj/inputs/0"
    write({CALIBRATION: edited(builders.inc_fp8(), {place: [[value]]})})
    row = cells(cli("--show").out, "mlp.down_proj.inputs[0]")
    assert (row[3], len(set(row))) == (mark, 2)


@pytest.mark.parametrize("width", [40, 60, 80, 200])
def test_it_fits_the_width_and_keeps_what_stands_out(cli, monkeypatch, width):
    monkeypatch.setenv("COLUMNS", str(width))
    long = {f"layers.{n}.{'long_' * 30}": ("F16", [2]) for n in range(126)}
    write(layers(126, long | {"layers.77.up": None, "layers.31.down": ("I8", [2, 4])}))
    write({"hub.json": builders.ai_hub(), "dump.json": builders.mx_dump(1)})
    out = cli("--show").out
    assert max(map(len, out.splitlines())) <= width
    assert (cells(out, "up").count("X"), cells(out, "down").count("○")) == (1, 1)


def test_many_modules_are_cut_but_not_the_marked_one(cli):
    more = {f"layers.{n}.m{m}x": ("F16", [2]) for n in range(8) for m in range(99)}
    write(layers(8, more | {"layers.2.up": None}))
    out = cli("--show").out
    assert (len(out.splitlines()) < 50, cells(out, "up")) == (True, "■■X■■■■■")
    assert "and 81 more, none with a mark" in out


def test_keras_first_layer_is_folded_with_the_others(cli):
    write({"m.safetensors": weights({"block/w": [2], "block_1/w": [2], "block_2/w": [2]})})
    assert "block_{0..2}/w" in cli("--show").out


def test_colour_adds_nothing_but_colour(cli):
    write(layers(8, {"layers.2.up": None}))
    colored = cli("--show", "--color", "always").out
    assert re.sub(r"\x1b\[[\d;]+m", "", colored) == cli("--show").out != colored


def test_an_ascii_stream_gets_ascii_signs():
    write(layers(4, {"layers.1.up": ("I8", [2, 4])}))
    assert cells(succeed(*QLINT, "--show", env={"PYTHONIOENCODING": "ascii"}), "up") == "#o##"


@pytest.mark.parametrize("options", [[], ["-v"], ["--format", "markdown"], ["--format", "svg"]])
def test_no_grid_is_drawn_whose_cells_are_all_alike(options, cli):
    write(layers(8))
    assert "by layer" not in cli("--show", *options).out
    write(layers(8, {"layers.2.up": None}))
    assert "by layer" in cli("--show", *options).out


def test_a_module_without_a_bias_is_no_reason_for_a_grid(cli):
    names = ("a.weight", "a.bias", "b.weight", "b.bias", "c.weight")
    write({"m.safetensors": weights({name: [2] for name in names})})
    assert "by module" not in cli("--show").out


def test_the_one_row_of_another_dtype_is_not_cut(cli):
    others = {f"layers.{n}.a{part}": ("F16", [2]) for n in range(2) for part in range(30)}
    write(layers(2, others | {f"layers.{n}.up": ("I8", [2, 4]) for n in range(2)}))
    assert cells(cli("--show").out, "up") == "○○"


def gptq(lost=None):
    parts = {
        "qweight": ("I32", [4, 32]),
        "qzeros": ("I32", [1, 4]),
        "scales": ("F16", [1, 32]),
        "g_idx": ("I32", [32]),
    }
    tensors = {
        f"layers.{n}.{module}.{part}": kind
        for n in range(4)
        for module in "abcdefgh"
        for part, kind in parts.items()
    }
    tensors |= {f"layers.{n}.norm.weight": ("F16", [2]) for n in range(4)}
    tensors.pop(lost, None)
    settings = {"quant_method": "gptq", "bits": 4, "group_size": 32}
    return {
        "model.safetensors": builders.safetensors_file(builders.header_of(tensors)),
        "config.json": {"model_type": "acme", "quantization_config": settings},
    }


def test_scales_and_zero_points_leave_the_rows_to_the_weights(cli):
    write(gptq())
    out = cli("--show").out
    named = [*(f"{module}.qweight" for module in "abcdefgh"), "norm.weight"]
    assert re.findall(r"(?m)^  layers\.\{0\.\.3\}\.(\S+)", out) == named
    assert re.search(r"(?m)^  \(scales and the like\) +96 +6\.66 kB$", out)
    assert re.findall(r"(?m)^  ([a-z]+\.\w+) ", out) == named
    assert cells(cli("--show", "-v").out, "h.scales") == "▲▲▲▲"


def test_a_lost_scale_is_still_drawn(cli):
    write(gptq(lost="layers.2.c.scales"))
    assert cells(cli("--show").out, "c.scales") == "▲▲X▲"


def test_the_scalars_of_a_quantized_graph_get_no_row(cli):
    write({"m.onnx": onnx()})
    picture = cli("--show").out.partition("by module")[2]
    assert re.findall(r"(?m)^  (\w)  ", picture) == ["q", "x", "y"]


@pytest.mark.parametrize(
    ("files", "part", "whole", "count"),
    [
        (
            {"model.safetensors.index.json": INDEX, **builders.shards_of(INDEX)},
            "model-00002-of-00002.safetensors",
            "model.safetensors.index.json",
            16,
        ),
        (split_llama(), part_name(3), part_name(1), 20),
        (
            {f"a_hooks_maxabs_{n}_2.json": builders.inc_fp8(1, rank=n) for n in range(2)},
            "a_hooks_maxabs_1_2.json",
            "a_hooks_maxabs_0_2.json",
            60,
        ),
        (
            {"a.json": (cache := builders.tensor_cache()), **builders.shard_files(cache)},
            "params_shard_1.bin",
            "a.json",
            25,
        ),
    ],
)
def test_parts_are_one_model(files, part, whole, count):
    write(files)
    for path in (".", part):
        assert [(each.path, len(each.tensors)) for each in qlint.show(path).models] == [
            (whole, count)
        ]


def test_json(cli):
    write({"m.onnx": onnx()})
    document = json.loads(cli("--show", "--format", "json").out)
    (model,) = document["models"]
    assert (document["version"], model["parameters"], model["nbytes"]) == (1, 6, 10)
    assert "changes" not in model
    assert model["tensors"][2] == {
        **dict.fromkeys(["graph", "elements", "nbytes", "scale", "zero_point", "file", "measured"]),
        "name": "x",
        "role": "input",
        "dtype": "float32",
        "shape": ["batch", 2],
        "rank": 2,
    }


@pytest.mark.parametrize("value", [float("nan"), float("inf"), 10**299, -1.0, 5e-324])
def test_odd_numbers(cli, value):
    place = "/components/ar1_cl64_2_of_2/inputs/past_key_1_in/quantization_parameters/scale"
    write({"old/a.json": builders.ai_hub(4), "a.json": edited(builders.ai_hub(4), {place: value})})
    for flags in ([], ["--against", "old"]):
        assert cli("--show", "a.json", *flags)[::2] == (0, "")
        assert not re.search(
            "NaN|Infinity", cli("--show", "a.json", "--format", "json", *flags).out
        )


def test_names_stay_text(cli):
    name = "<script>&`|```[a](b)\n::error::\x1b[2J"
    write({"m.safetensors": weights({f"l.{n}.{end}": [2] for n in (0, 1) for end in (name, "b")})})
    svg = ElementTree.fromstring(cli("--show", "--format", "svg").out)
    assert {each.tag.partition("}")[2] for each in svg.iter()} == {
        "svg",
        "title",
        "style",
        "rect",
        "text",
    }
    assert "<script>&`|```[a](b)\\n" in "".join(svg.itertext())
    assert not re.search(r"\x1b|\n\s*::", cli("--show").out)
    prose = re.sub(r"(?ms)^(`{3,})text$.*?^\1$", "", cli("--show", "--format", "markdown").out)
    assert not re.search(r"<script|\]\(|```", prose)
    assert len({line.count("|") for line in prose.splitlines() if line.startswith("|")}) == 1


def test_it_runs_no_rules_and_says_what_it_could_not_read(cli):
    damaged = edited(builders.mx_dump(), {"/layers.0.fc.input/tensor_meta/shape": DELETE})
    write({"a.json": damaged, "m.gguf": lfs_pointer(99)})
    assert cli("--show", EXAMPLES / "broken", ".")[::2] == (0, "")
    assert [(each.complete, each.notes) for each in qlint.show().models] == [
        (False, ["A part of the model is unreadable"]),
        (False, ["The model is a Git LFS pointer"]),
    ]
    write({"tensor-cache.json": "{"})
    status, out, err = cli("--show")
    assert (status, "a.json" in out, "cannot show tensor-cache.json" in err) == (2, True, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--format svg", "--format svg needs --show"),
        ("--show --format sarif", "--show has the formats"),
        ("--show --fix", "--show runs no rules"),
        ("--show --output m.safetensors", "would overwrite"),
        ("--show empty", "no model found"),
    ],
)
def test_usage_errors(cli, arguments, message):
    write({**layers(2), "empty/x.txt": ""})
    status, _, err = cli(*arguments.split())
    assert (status, message in err) == (2, True)


def test_output_goes_to_the_file_and_text_to_the_terminal(cli):
    write(layers(2))
    assert cli("--show", "--format", "svg", "--output", "m.svg").out == cli("--show").out
    assert Path("m.svg").read_text() == cli("--show", "--format", "svg").out


def test_a_plain_run_imports_none_of_this():
    write(layers(2))
    script = (
        "import sys, qlint, qlint.cli.main as m; m.main(['-q']); qlint.lint(); print(*sys.modules)"
    )
    ours = r"qlint\..*showing.*"
    loaded = succeed(sys.executable, "-c", script).split()
    assert "qlint.runs" in loaded
    assert [name for name in loaded if re.fullmatch(ours, name)] == []


def test_the_readmes_picture_is_current():
    assert (ROOT / "docs/images/model.svg").read_text() == picture(), "run `make docs`"


def test_the_documented_python(capsys, monkeypatch):
    monkeypatch.chdir(ROOT)
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/show.md").read_text("utf-8"), re.S)[1])
    assert capsys.readouterr().out == "image [-114] [114]\n"


def test_the_reference_files_fit_on_a_screen(cli, corpus):
    for folder in (corpus / "reference").iterdir():
        status, out, _ = cli("--show", folder)
        is_uniform = folder.name == "tensor-cache"  # all float16, in equal layers
        assert (status, "by layer" in out or "by module" in out) == (0, not is_uniform)
        assert len(out.splitlines()) <= 50


def test_an_offset_is_not_called_a_zero_point(cli):
    write({"hub.json": builders.ai_hub()})
    out = cli("--show", "-v")[1]
    assert "scale 0.5, offset -300" in out
    assert "zero point" not in out
    assert -300 in [each.zero_point for each in qlint.show(".").models[0].tensors]
    write({"m.onnx": onnx()})
    assert "scale 0.5, zero point 0" in cli("--show", "m.onnx")[1]


@pytest.mark.parametrize(
    ("dtype", "length", "label", "bits"),
    [
        ("emulated_mxint8", 64, "MXINT8", "8.25"),
        ("emulated_mxint8", 16, "MXINT8", "8.50"),
        ("emulated_mxfp4_e2m1", 64, "MXFP4_E2M1", "4.25"),
    ],
)
def test_an_mx_weight_has_its_format_and_counts_its_scales(cli, dtype, length, label, bits):
    dump = builders.dumped("fc.weight", [8, length], -1)
    write({"dump.json": edited(dump, {"/fc.weight/tensor_meta/dtype": dtype})})
    out = cli("--show")[1]
    assert f"{bits} bits per weight" in out
    assert f"■ {label} " in out


@pytest.mark.parametrize(
    ("prefix", "first", "is_layer"),
    [
        ("onnx::MatMul_", 787, False),
        ("onnx::Conv_", 7, False),
        ("val_", 7, False),
        ("", 787, False),
        ("past_key_", 24, True),
    ],
)
def test_an_exporters_counter_is_no_layer(cli, prefix, first, is_layer):
    shapes = {f"{prefix}{first + n}": [2, 8 if n == 3 else 4] for n in range(8)}
    write({"m.safetensors": weights(shapes)})
    out = cli("--show")[1]
    assert ("by layer" in out, "?" in out) == (is_layer, is_layer)


@pytest.mark.parametrize(("prefix", "is_layer"), [("onnx::MatMul_", False), ("layer_", True)])
def test_nor_is_a_counter_a_layer_for_the_rules(prefix, is_layer):
    shapes = {f"{prefix}{n}": [2, 8 if n == 3 else 4] for n in range(8)}
    write({"m.safetensors": weights(shapes)})
    assert found() == [f"W layer-outlier m.safetensors#/{prefix}3/shape/1"] * is_layer
