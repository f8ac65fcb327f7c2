import pytest

from qlint.registry import Registry
from qlint.rule_docs import describe
from tests.rules_page import page, run_example
from tests.support import ROOT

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


def test_rule_ids_are_those_of_the_catalogue(shared):
    rows = [line.split("|") for line in (shared / "rules.md").read_text().splitlines()]
    listed = {
        (row[1].strip(" *"), row[2].strip())
        for row in rows
        if len(row) > 3 and row[2].strip() in ("E", "W", "N")
    }
    assert {(rule.id, rule.severity[0].upper()) for rule in RULES.values()} == listed
