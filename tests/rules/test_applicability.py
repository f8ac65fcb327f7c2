"""The dialects that a rule is listed with, held against what the examples do."""

from collections import defaultdict
from importlib import import_module

import pytest

from qlint import pipeline
from qlint.api import Model
from qlint.plugins.docs import describe, dialects_by_rule, needed_views
from qlint.plugins.registry import CHECKS, COMPANIONS, Registry
from tests.support import EXAMPLES, ROOT, lint
from tools.rules_page import run_example

REGISTRY = Registry()
LISTED = dialects_by_rule(REGISTRY)
SHARED = [rule for rule in REGISTRY.rules_in(CHECKS) if rule.check and rule.on is Model]
VIEWS = {view for rule in SHARED for view in needed_views(rule)} - {COMPANIONS}


@pytest.fixture(scope="module")
def seen():
    """By dialect, over all examples: the rules that fired, and the views that a model set."""
    fired, views = defaultdict(set), defaultdict(set)
    run_rules = pipeline._run_rules

    def watch(workspace, manifest):
        run = run_rules(workspace, manifest)
        name = manifest.dialect.name
        fired[name].update(each.rule for each in (*manifest.raised, *run.raised))
        if manifest.model:
            kind, own = type(manifest.model), vars(manifest.model)
            unnamed = [view for view in VIEWS if getattr(kind, view) is getattr(Model, view)]
            views[name].update(view for view in unnamed if own.get(view))
        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pipeline, "_run_rules", watch)
        lint([EXAMPLES / "healthy", EXAMPLES / "broken"], isolated=True)
        for doc in map(describe, REGISTRY.catalogue().values()):
            run_example(doc.bad, doc.options)
    return fired, views


def test_each_shared_rule_needs_a_view_that_models_have():
    assert [rule.id for rule in SHARED if not needed_views(rule)] == []
    assert {view for view in VIEWS if not hasattr(Model, view)} == set()


def test_a_topic_needs_no_more_than_each_of_its_rules():
    for rule in SHARED:
        topic = import_module(".".join(rule.check.__module__.split(".")[:4]))
        needs = getattr(topic, "NEEDS", None)
        if needs:
            assert set(needed_views(rule)) <= set(needs), rule.id
            assert all(view == COMPANIONS or callable(getattr(Model, view)) for view in needs)


def test_the_topics_that_are_left_out_would_find_nothing(monkeypatch):
    sparing = lint(EXAMPLES, isolated=True, strict=True)
    monkeypatch.setattr("qlint.plugins.registry._concerns", lambda *_: True)
    assert lint(EXAMPLES, isolated=True, strict=True) == sparing


def test_a_topic_that_a_dialect_has_no_view_for_is_left_out():
    rules = Registry().rules_for(REGISTRY.dialects["mx-dump"], Model)
    assert {rule.topic for rule in rules}.isdisjoint({"tokenizer", "quantizers", "conversion"})


@pytest.mark.parametrize("dialect", REGISTRY.dialects)
def test_a_rule_is_listed_with_each_dialect_in_which_it_fires(seen, dialect):
    fired, _ = seen
    assert {rule for rule in fired[dialect] if dialect not in LISTED[rule]} == set()


@pytest.mark.parametrize("dialect", REGISTRY.dialects)
def test_a_dialect_names_the_views_that_its_models_set(seen, dialect):
    _, views = seen
    named = set(REGISTRY.dialects[dialect].views)
    assert views[dialect] - named == set()
    # No example has some of them, such as the pairs of AIMET.
    package = ROOT / "rules" / "dialects" / REGISTRY.dialects[dialect].build.split(".")[3]
    source = "".join(path.read_text("utf-8") for path in package.rglob("*.py"))
    assert {view for view in named if f"self.{view}" not in source} == set()


def test_a_rule_is_not_listed_with_a_dialect_that_lacks_its_view():
    assert LISTED["block-exceeds-axis"] == ["mx-dump"]
    assert LISTED["no-tensors"] == ["gguf", "safetensors", "torch"]
    assert LISTED["folder-incomplete"] == [
        "coreml",
        "gguf",
        "onnx",
        "openvino",
        "safetensors",
        "tensor-cache",
        "torch",
    ]
    assert (LISTED["storage-compressed"], LISTED["index-stale"]) == (["torch"], ["safetensors"])
    assert LISTED["big-endian"] == ["gguf"]
    assert LISTED["syntax-error"] == list(REGISTRY.dialects)
    assert [rule for rule, dialects in LISTED.items() if not dialects] == []
