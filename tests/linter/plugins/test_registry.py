"""Where the registry looks for the built-in rules."""

import pytest

from qlint.plugins.registry import Registry
from tests.support import write

RULE = """
from qlint.api import rule

@rule("deep-down", "note")
def deep_down(model, context):
    "Nothing."
    return ()
"""


@pytest.fixture
def rules_in(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path)
    return lambda package: [rule.id for rule in Registry().rules_in(package)]


def test_a_rule_is_found_at_any_depth(rules_in):
    write({"nested/__init__.py": "", "nested/inner/__init__.py": "", "nested/inner/a.py": RULE})
    assert rules_in("nested") == ["deep-down"]


def test_the_folder_that_a_merged_package_left_behind_is_passed_over(rules_in):
    write({"merged/__init__.py": "", "merged/a.py": RULE, "merged/a/__pycache__/old.pyc": b""})
    assert rules_in("merged") == ["deep-down"]
