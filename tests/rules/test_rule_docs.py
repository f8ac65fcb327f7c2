import pytest

from qlint.plugins.docs import describe
from qlint.plugins.registry import Registry
from tests.support import ROOT
from tools.rules_page import page, run_example

RULES = Registry().catalogue()


@pytest.mark.parametrize("rule_id", RULES)
def test_the_bad_example_fires_and_the_good_one_does_not(rule_id):
    doc = describe(RULES[rule_id])
    bad, good = (run_example(files, doc.options) for files in (doc.bad, doc.good))
    assert doc.paragraphs
    assert [(f.rule, f.severity) for f in bad.findings] == [(rule_id, RULES[rule_id].severity)]
    assert good.files
    assert (bad.errors, good.errors, good.findings) == ([], [], [])


def test_the_rules_page_is_current():
    """The page quotes each example's finding, so this pins their places too."""
    assert (ROOT / "docs/rules.md").read_text("utf-8") == page(), "run `make docs`"
