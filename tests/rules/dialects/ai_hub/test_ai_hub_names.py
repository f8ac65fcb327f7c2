"""A wrong name is one finding, at that name."""

import pytest

from qlint.api import value_at
from qlint.api.paths import split_pointer
from tests.builders import ai_hub
from tests.support import DELETE, edited, found, found_in, write

NAME = "metadata.json"
FIRST, SECOND = "/components/ar1_cl64_1_of_2", "/components/ar1_cl64_2_of_2"
PROMPT = "/components/ar16_cl64_2_of_2"


def renamed(data, parent, old, new):
    entry = value_at(data, (*split_pointer(parent), old))
    return edited(data, {f"{parent}/{old}": DELETE, f"{parent}/{new}": entry})


@pytest.mark.parametrize(
    ("parent", "old", "new", "finding", "subject"),
    [
        (f"{FIRST}/outputs", "hidden", "hiden", "W part-link-mismatch", SECOND),
        (f"{SECOND}/inputs", "hidden", "ihdden", "W part-link-mismatch", SECOND),
        ("/components", "ar1_cl64_2_of_2", "ar1_cl64_2_oof_2", "E part-missing", "ar1_cl64"),
        (f"{FIRST}/inputs/input_ids", "dtype", "tdype", "E schema-violation", None),
        (FIRST, "inputs", "niputs", "E schema-violation", FIRST),
        *(
            (
                f"{SECOND}/outputs",
                "past_key_12_out",
                new,
                "E kv-pair-missing",
                f"{SECOND}/inputs/past_key_12_in",
            )
            for new in ("past_ky_12_out", "past_key_12_oout", "past_key_21_out", "past_key_122_out")
        ),
    ],
)
def test_the_finding_is_at_the_name_and_keeps_its_subject(parent, old, new, finding, subject):
    entry = {"rule": finding[2:], "file": NAME, "subject": subject or parent}
    write({NAME: renamed(ai_hub(layers=13), parent, old, new)})
    assert found() == [f"{finding} {NAME}#{parent}/{new}"]
    write({"baseline.json": {"version": 1, "findings": [entry]}})
    assert found(baseline="baseline.json") == []


@pytest.mark.parametrize(
    ("parent", "old", "new", "expected"),
    [
        (f"{FIRST}/outputs", "hidden", "state", f"W part-link-mismatch {SECOND}"),
        ("/components", "ar1_cl64_2_of_2", "vision", f"E part-missing {FIRST}"),
        (FIRST, "inputs", "reads", f"E schema-violation {FIRST}"),
        (
            f"{SECOND}/outputs",
            "past_key_1_out",
            "state",
            f"E kv-pair-missing {SECOND}/inputs/past_key_1_in",
        ),
    ],
)
def test_another_word_is_not_taken_for_a_misspelling(parent, old, new, expected):
    assert found_in(NAME, renamed(ai_hub(), parent, old, new)) == [expected]


def test_logits_that_a_variant_may_lack_must_still_be_spelled_right():
    data = renamed(ai_hub(), f"{PROMPT}/outputs", "logits", "ogits")
    assert found_in(NAME, data) == [f"W variant-outlier {PROMPT}/outputs/ogits"]


def test_logits_lost_from_every_variant():
    changes = {f"{graph}/outputs/logits": DELETE for graph in (PROMPT, SECOND)}
    assert found_in(NAME, edited(ai_hub(), changes)) == [f"W logits-missing {SECOND}"]


@pytest.mark.parametrize(
    ("name", "expected"), [("logtis", [f"W logits-missing {SECOND}/outputs/logtis"]), ("token", [])]
)
def test_logits_renamed_in_every_variant(name, expected):
    data = ai_hub()
    for graph in (PROMPT, SECOND):
        data = renamed(data, f"{graph}/outputs", "logits", name)
    assert found_in(NAME, data) == expected
