import sys

import pytest

from tests.builders import mx_dump, tensor_cache
from tests.support import EXAMPLES, edited, found, lint, succeed, write

HEAD = "from qlint.api import *\n"
FAULTY = edited(tensor_cache(), {"/records/0/nbytes": 1})


def test_a_rule_from_a_file_is_configured_and_explained_like_any_other(cli):
    plugin = EXAMPLES / "plugin/qlint_no_float64.py"
    write(
        {"a.json": {"model_files": {"n": {"inputs": {"x": {"dtype": "float64"}}, "outputs": {}}}}}
    )
    write({"qlint.toml": 'rules = { no-float64 = "error" }'})
    assert found(plugins=[plugin]) == ["E no-float64 a.json#/model_files/n/inputs/x/dtype"]
    assert "Our phones" in cli("--plugin", plugin, "--explain", "no-float64").out


def test_a_dialect_from_a_file_gets_the_shared_rules():
    source = """
class Blobs(Model):
    def __init__(self, context):
        self.tensors = [
            Tensor(name, ("blobs", name), shape=(raw["n"],), dtype="int8", nbytes=raw["nbytes"])
            for name, raw in context.members(("blobs",)).items()
            if context.valid(("blobs", name))
        ]

blobs = Dialect(
    name="blobs",
    description="",
    build=Blobs,
    detect=lambda data: "blobs" in data,
    markers=(("blobs",),),
    schema={"properties": {"blobs": {"additionalProperties": {"required": ["n", "nbytes"]}}}},
)
"""
    write({"p.py": HEAD + source, "a.json": {"blobs": {"v": {}, "w": {"n": 2, "nbytes": 3}}}})
    assert found(plugins=["p.py"]) == [
        "E schema-violation a.json#/blobs/v",
        "E nbytes-mismatch a.json#/blobs/w/nbytes",
    ]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import absent_module", "plugin p.py failed to load: ModuleNotFoundError"),
        ("def (", "plugin p.py failed to load: SyntaxError"),
        ("raise SystemExit(0)", "plugin p.py failed to load: SystemExit"),
        ("", "plugin p.py defines no rule and no dialect"),
        (
            'r = declare_rule("zero-range", "note", "")',
            'plugin p.py: the rule id "zero-range" is taken',
        ),
        ('r = declare_rule("a", "fatal", "")', "plugin p.py: the severity of a"),
        (
            'd = Dialect("tfjs", "", Model, names="x")',
            'plugin p.py: the dialect "tfjs" already exists',
        ),
        (
            'd = Dialect("x", "", Model, schema={}, names="x", companions="x.json")',
            "plugin p.py: companions must be a tuple of Companion",
        ),
    ],
)
def test_a_plugin_that_cannot_be_used_is_named(cli, source, message):
    write({"p.py": HEAD + source})
    status, _, err = cli("--plugin", "p.py")
    assert status == 2
    assert err.startswith(f"qlint: error: {message}")


@pytest.mark.parametrize("body", ["yield 1 / 0", "yield 'text'", "yield Problem(['a'], 'list')"])
def test_a_crashing_rule_is_reported_and_the_rest_still_run(cli, body):
    write(
        {
            "p.py": f'{HEAD}@rule("buggy", "note")\ndef buggy(model, context): {body}',
            "a.json": FAULTY,
        }
    )
    status, out, err = cli("--plugin", "p.py", "--format", "concise")
    assert (status, out.split()[2]) == (2, "shard-total-mismatch")
    assert err.startswith("qlint: error: rule buggy crashed on a.json: ")


def test_a_plugins_exit_handler_runs_and_its_output_is_flushed():
    source = """
import atexit
atexit.register(print, "goodbye")
nothing = declare_rule("nothing", "note", "Never fires.")
"""
    write({"a.json": tensor_cache(), "plugin.py": HEAD + source})
    command = sys.executable, "-m", "qlint", "-q", "--plugin", "plugin.py", "a.json"
    assert succeed(*command, env={"PYTHONUNBUFFERED": ""}) == "goodbye\n"


NOTES = """
notes = Dialect(name="notes", description="", build=lambda context: Model(), schema={}, %s)

@rule("noted", "note")
def noted(model, context):
    \"""Names each manifest.\"""
    yield Problem((), "seen")
"""


@pytest.mark.parametrize(
    ("declaration", "named", "other"),
    [
        (
            'names="notes.json", companions=(Companion("tensor-cache.json"),)',
            "tensor-cache.json",
            "notes.json",
        ),
        ('names="mlc-chat-config.json"', "mlc-chat-config.json", "tensor-cache.json"),
    ],
)
def test_a_manifest_of_one_dialect_may_be_the_companion_of_another(declaration, named, other):
    write({"notes.json": {}, "mlc-chat-config.json": {}, "tensor-cache.json": tensor_cache()})
    write({"plugin.py": HEAD + NOTES % declaration})
    reached = found(named, plugins="plugin.py", select=["noted"])
    assert reached == [f"N noted {name}#" for name in sorted([named, other])]


def test_a_rule_is_limited_to_a_dialect_by_its_name(cli):
    source = """
@rule("seen", "note", on="%s")
def seen(model, context):
    yield Problem((), "seen")
"""
    write({"a.json": tensor_cache(), "b.json": mx_dump(), "p.py": HEAD + source % "mx-dump"})
    assert found(plugins=["p.py"]) == ["N seen b.json#"]
    write({"p.py": HEAD + source % "mx_dump"})
    status, _, error = cli("--plugin", "p.py")
    assert status == 2
    assert 'seen is for an unknown dialect "mx_dump"; did you mean "mx-dump"?' in error


def test_an_analysis_of_a_neighbour_is_of_the_neighbour():
    source = """
def file_name(model, context):
    return context.name

@rule("sizes", "note")
def sizes(model, context):
    if context.name == "a.json":
        for each in (model, context.neighbours.model("b.json", "sizes")):
            count = len(context.inventory(each).items)
            yield Problem((), f"{context.derive(file_name, each)} has {count}", subject=str(count))
"""
    small, large = tensor_cache(layers=1), tensor_cache(layers=2)
    write({"a.json": small, "b.json": large, "p.py": HEAD + source})
    assert [each.message for each in lint(plugins=["p.py"]).findings] == [
        f"a.json has {small['metadata']['ParamSize']}",
        f"b.json has {large['metadata']['ParamSize']}",
    ]


def test_the_scales_of_a_healthy_calibration_are_its_encodings():
    source = """
@rule("scales", "note")
def scales(model, context):
    for encoding in model.encodings():
        yield Problem(encoding.at, str(encoding.scale))
"""
    nodes = {"lm_head": {"inputs": [0.5], "params": {"weight": 0.25}}}
    scales = {"GlobalRank": None, "LocalRank": None, "Mode": "Scale", "Nodes": nodes}
    write({"a.json": scales, "p.py": HEAD + source})
    assert found(plugins=["p.py"]) == [
        "N scales a.json#/Nodes/lm_head/inputs/0",
        "N scales a.json#/Nodes/lm_head/params/weight",
    ]
