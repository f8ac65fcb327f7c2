"""Filing a list's entries by their numbers must find what trying each in turn finds."""

import random
from itertools import product

import pytest

from qlint.analysis.patterns import Patterns
from qlint.rules.checks.quantizers.names import GRAMMARS, NameList

NUMBERS = ("0", "1", "01", "11")
NAMES = [f"m.layers.{a}.experts.{b}.up" for a, b in product(NUMBERS, repeat=2)]
FORMS = [
    *("m.layers.{a}.experts.{b}.up", "m.layers.{a}", "experts.{b}.up", "layers.{a}.experts"),
    *("*.{a}.experts.*", "m.layers.{a}*", r"re:.*\.{a}\.experts\.{b}", r"re:.*\.({a}|{b})\.up"),
]


@pytest.mark.parametrize("grammar", GRAMMARS)
def test_filing_by_numbers_changes_nothing(grammar):
    texts = [form.format(a=a, b=b) for form, a, b in product(FORMS, NUMBERS, NUMBERS)]
    chance, patterns, outcomes = random.Random(0), Patterns(), set()
    for _ in range(30):
        entries = [
            (text, GRAMMARS[grammar](text, patterns), text) for text in chance.sample(texts, 6)
        ]
        listed = NameList(entries)
        for name in NAMES:
            first = next((text for text, test, _ in entries if test(name)), None)
            assert listed.find(name) == first
            outcomes.add(first is None)
    assert outcomes == {True, False}
