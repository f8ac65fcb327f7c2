"""The rules of docs/architecture.md, held against the source."""

import ast
import graphlib
import re
import sys
from importlib import import_module

from qlint.api import Rule
from qlint.plugins.registry import Registry
from tests.builders import tensor_cache
from tests.support import EXAMPLES, ROOT, lint, succeed, write

#: A part of the engine may import only those before it.
LAYERS = [
    *("version", "api", "analysis", "errors", "options", "results", "sources", "writing", "syntax"),
    *("validation", "privacy", "plugins", "declared", "policies", "config", "loading"),
    *("baseline", "workspace", "discovery", "compare", "findings", "fixes", "outcome", "pipeline"),
    *("parallel", "runs", "showing", "library", "reports", "lsp", "cli"),
]
#: Besides `sources`: the writers, and those that read the user's or qlint's own files.
MAY_TOUCH_FILES = ("sources", "cli", "plugins", "writing", "baseline.writing")
FILE_SYSTEM = re.compile(
    r"open|os\.(?:open|listdir|scandir|walk|stat|lstat|access|readlink|remove|unlink|replace|rename)"
    r"|os\.path\.(?:exists|lexists|isfile|isdir|islink|getsize|realpath|samefile)"
    r"|.*\.(?:read_text|read_bytes|write_text|write_bytes|iterdir|glob|rglob)|subprocess\..*"
)


def modules(folder, package):
    trees = {}
    for path in (ROOT / folder).rglob("*.py"):
        steps = path.relative_to(ROOT / folder).with_suffix("").parts
        name = ".".join([package, *steps]).removesuffix(".__init__")
        trees[name] = ast.parse(path.read_text("utf-8"))
    return trees


ENGINE, RULES = modules("linter", "qlint"), modules("rules", "qlint.rules")


def imports(nodes):
    """The qlint modules that some statements import."""
    for node in nodes:
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            members = (f"{node.module}.{alias.name}" for alias in node.names)
            names = [name if name in ENGINE | RULES else node.module for name in members]
        else:
            continue
        yield from (name for name in names if name.startswith("qlint."))


def part_of(module):
    return module.split(".")[1]


def names_in(tree):
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def test_the_engine_imports_nothing_from_the_rules():
    imported = {name for tree in ENGINE.values() for name in imports(ast.walk(tree))}
    assert imported & RULES.keys() == set()


def test_imports_follow_the_pipeline():
    backwards = {
        (name, imported)
        for name, tree in ENGINE.items()
        if name not in ("qlint", "qlint.__main__")
        for imported in imports(ast.walk(tree))
        if part_of(imported) != "schemas"
        if LAYERS.index(part_of(imported)) > LAYERS.index(part_of(name))
    }
    assert backwards == set()


def test_no_import_circle_even_inside_functions():
    graph = {name: set(imports(ast.walk(tree))) for name, tree in (ENGINE | RULES).items()}
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) >= len(graph)


def test_the_api_imports_nothing_else():
    api = [tree for name, tree in ENGINE.items() if name.startswith("qlint.api")]
    assert {part_of(name) for tree in api for name in imports(ast.walk(tree))} == {"api"}


def test_rules_use_only_the_api_and_the_shared_analyses():
    strays = {
        (name, imported)
        for name, tree in RULES.items()
        for imported in imports(ast.walk(tree))
        if part_of(imported) not in ("rules", "api", "analysis")
        if not (part_of(imported) == "compare" and name.startswith("qlint.rules.checks.changes"))
    }
    assert strays == set()


def test_only_sources_and_writers_touch_the_file_system():
    touching = {
        name.removeprefix("qlint.")
        for name, tree in (ENGINE | RULES).items()
        if names_in(tree).isdisjoint({"__file__", "tables"})  # it reads its own data
        for node in ast.walk(tree)
        if isinstance(node, ast.Call) and FILE_SYSTEM.fullmatch(ast.unparse(node.func))
    }
    assert {name for name in touching if not name.startswith(MAY_TOUCH_FILES)} == set()


def strings_in(tree):
    constants = (node.value for node in ast.walk(tree) if isinstance(node, ast.Constant))
    return {value for value in constants if isinstance(value, str)}


def test_the_engine_names_no_dialect():
    names = re.compile("|".join(name.replace("-", ".") for name in Registry().dialects), re.I)
    # Many formats borrow the framework's names for tensors and dtypes.
    framework = re.compile(r"PyTorch|torch\.")
    sources = {path: path.read_text("utf-8") for path in (ROOT / "linter").rglob("*.py")}
    assert [path for path, text in sources.items() if names.search(framework.sub("", text))] == []


def test_the_engine_names_no_rule_but_its_own():
    foreign = Registry().catalogue().keys() - strings_in(ENGINE["qlint.api.engine_rules"])
    assert {name for name, tree in ENGINE.items() if strings_in(tree) & foreign} == set()


def test_the_rules_have_five_folders():
    assert {name.split(".")[2] for name in RULES if name != "qlint.rules"} == {
        *("checks", "companions", "dialects", "readers", "tables")
    }


def dialect_of(module):
    steps = module.split(".")
    return steps[3] if steps[2:3] == ["dialects"] and len(steps) > 3 else None


def test_only_a_dialect_imports_its_own_modules():
    strays = {
        (name, imported)
        for name, tree in RULES.items()
        for imported in imports(ast.walk(tree))
        if dialect_of(imported) not in (None, dialect_of(name))
    }
    assert strays == set()


def test_a_topic_is_a_package_of_checks():
    topics = {path.parent.name for path in (ROOT / "rules/checks").glob("*/__init__.py")}
    engines = {"syntax", "coverage"}
    assert {rule.topic for rule in Registry().catalogue().values()} == topics | engines
    for name, tree in RULES.items():
        keywords = (node for node in ast.walk(tree) if isinstance(node, ast.keyword))
        declared = {each.value.value for each in keywords if each.arg == "topic"}
        if declared and name.startswith("qlint.rules.checks."):
            assert declared == {name.split(".")[3]}, name


def test_a_module_that_the_registry_passes_over_holds_no_rule():
    packages = [import_module(name) for name in RULES]
    heavy = [f"{each.__name__}.{name}" for each in packages for name in getattr(each, "HEAVY", ())]
    held = [value for name in heavy for value in vars(import_module(name)).values()]
    assert heavy
    rules = [value for value in held if isinstance(value, Rule) and value.check]
    assert [each.id for each in rules if each.check.__module__ in heavy] == []


def test_listing_the_rules_does_not_import_numpy():
    script = "import sys, qlint.plugins.registry as r; r.Registry().catalogue()"
    script += "; print(*sys.modules)"
    assert "numpy" not in succeed(sys.executable, "-c", script).split()


def test_a_small_run_imports_nothing_heavy():
    write({"a.json": tensor_cache()})
    script = "import sys, qlint.cli.main as m; m.main(['a.json']); print(*sys.modules)"
    loaded = set(succeed(sys.executable, "-c", script).split())
    heavy = {"numpy", "yaml", "jsonschema", "pathspec", "importlib.metadata", "multiprocessing"}
    heavy |= {"regex", "referencing", "dataclasses", "inspect", "hashlib", "subprocess"}
    heavy |= {"difflib", "qlint.writing", "qlint.compare.earlier", "qlint.plugins.docs"}
    assert "qlint.rules.dialects.tensor_cache.model" in loaded
    assert loaded & {*heavy, "qlint.rules.dialects.ai_hub.model"} == set()


def test_an_empty_baseline_changes_no_finding():
    write({"empty.yaml": "version: 1\nfindings: []"})
    for options in ({}, {"strict": True}):
        assert lint(EXAMPLES, **options) == lint(EXAMPLES, baseline="empty.yaml", **options)


def test_a_plain_run_imports_nothing_for_comparing_or_for_packed_weights():
    script = "import sys, qlint; qlint.lint([sys.argv[1]], isolated=True); print(*sys.modules)"
    modules = set(succeed(sys.executable, "-c", script, str(EXAMPLES / "healthy/inc-fp8")).split())
    assert "qlint.rules.checks.changes.rules" in modules
    spared = ("compare", "rules.checks.quantizers.survey", "rules.checks.architecture.library")
    assert modules & {f"qlint.{name}" for name in spared} == set()
