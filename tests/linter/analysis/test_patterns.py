"""Regular expressions from a checked file. Without its bound, each costly one runs for ages."""

import re
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlint.analysis.patterns import Patterns, Undecidable
from tests.rules.checks.quantizers import models
from tests.rules.checks.quantizers.models import AT, MODEL, SCHEMES, UP, tensors_of, write_model
from tests.support import found, skipped

ENDLESS = r"(.*)*(.*)*\1\2[!#]"
_PIECES = [
    *("a", "b", ".", r"\.", r"\d", r"\w", "[ab]", "[^a]", "[[:alpha:]]", "[", "]", ":", "{", "}"),
    *("*", "+", "?", "{2}", "{,2}", "{}", "{e<=1}", "{i}", "|", "^", "$", r"\Z", r"\b"),
    *("(", ")", "(a|b)", "(?!a)", "(?=.*b)", "(?<=a)", "(?<=a*)", r"\N{DIGIT ONE}", r"\\"),
]


@given(st.lists(st.sampled_from(_PIECES), max_size=6).map("".join), st.text("ab1.:{}]", max_size=5))
def test_the_syntax_and_the_answers_are_those_of_re(pattern, name):
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = re.match(pattern, name) is not None
    except re.error:
        with pytest.raises(re.error):
            Patterns().add(pattern)
    else:
        assert Patterns().matches(pattern, name) == expected


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("layers.{i}", "layers.{i}"),
        ("[[:alpha:]]", ":]"),
        ("(?x)a{9 99999999}", "a{999999999}"),
        ("[[:alpha:][]a{999999999}]", ":9"),
    ],
)
def test_what_only_regex_would_interpret_is_plain_text(pattern, name):
    assert Patterns().matches(pattern, name, "fullmatch")
    assert not Patterns().matches(pattern, "layers.a", "fullmatch")


@pytest.mark.parametrize(
    "pattern",
    [
        ENDLESS,
        "a{999999999}",
        "a{99999999999999999999}",
        "(?=(b|(a{999}){999}){999})",
        "(?:" * 40 + "ab" + ")+" * 40,
        "(" * 5000 + ")" * 5000,
        "(?i)" + "[\0-\uffff]" * 30_000,
        "(?x)(a{9999})\u2003{9999}",
        "(?x)#\\\na{999999999}",
    ],
    ids=lambda pattern: ascii(pattern[:24]),
)
def test_a_costly_pattern_is_given_up(pattern):
    with pytest.raises(Undecidable):
        Patterns().matches(pattern, UP)


def test_a_long_literal_is_not_sought_in_a_long_text():
    pattern = "a" * 50_000 + "(?=b)"
    assert not Patterns().matches(pattern, "a" * 300, "search")
    with pytest.raises(Undecidable):
        Patterns().matches(pattern, "a" * 100_000, "search")


def test_patterns_share_a_limit_on_their_size():
    patterns = Patterns()
    patterns.add("a{20000}")
    with pytest.raises(Undecidable):
        for count in range(100):
            patterns.add(f"a{{20000}}{count}")


def test_matches_share_a_limit_on_their_time():
    patterns = Patterns()
    assert not patterns.matches(ENDLESS, "abcdefgh")
    with pytest.raises(Undecidable):
        for _ in range(1_000_000):
            patterns.matches(ENDLESS, "abcdefgh")


def test_many_wildcards_in_a_skip_list_are_judged():
    entries = ["re:" + ".?" * 16 + r"\S*" * 6 + "!x", r"re:(?!.*\.0\.)(\w+\.)+.*.*up_proj"]
    write_model(tensors_of(models.packed), SCHEMES["ct"][1] | {"ignore": entries})
    assert found() == [f"E quant-skip-list-mismatch {AT}/ignore/1"]


@pytest.mark.parametrize(
    ("scheme", "changes"),
    [
        ("gptq", {"dynamic": {ENDLESS: {"bits": 8}}}),
        ("auto-round", {"extra_config": {ENDLESS: {"bits": 8}}}),
        ("ct", models.compressed(a=models.INT4 | {"targets": [f"re:{ENDLESS}"]})),
    ],
)
def test_a_costly_choice_of_modules_is_a_stated_skip(scheme, changes):
    layout, settings = SCHEMES[scheme]
    write_model(tensors_of(layout), settings | changes)
    assert skipped() == {MODEL: ["architecture", "quantization"]}
