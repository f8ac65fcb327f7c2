"""What is done in bulk for speed, against the plain way of doing it."""

import re

from hypothesis import given
from hypothesis import strategies as st

from qlint.analysis.names import runs_of
from qlint.api import Tensor
from qlint.rules.dialects.safetensors.records import from_columns

NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


def test_records_take_their_defaults_where_no_column_is_given():
    records = from_columns(Tensor, at=[(0,), (1,)], nbytes=[4, 8], name="ab")
    assert records == [Tensor("a", (0,), nbytes=4), Tensor("b", (1,), nbytes=8)]
    assert {type(each) for each in records} == {Tensor}


@given(st.lists(st.text("a1.", max_size=5)).map(sorted))
def test_a_run_of_names_has_the_match_of_each_of_them(names):
    def place(match):
        return match and (match.span(), match[0])

    shared = [place(match) for match, run in runs_of(names, NUMBER.search) for _ in names[run]]
    assert shared == [place(NUMBER.search(name)) for name in names]
