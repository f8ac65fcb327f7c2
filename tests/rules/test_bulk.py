"""What is done in bulk for speed, against the plain way of doing it."""

import re

from hypothesis import given
from hypothesis import strategies as st

from qlint.analysis.names import runs_of

NUMBER = re.compile(r"(?<![^.])\d+(?![^.])")


@given(st.lists(st.text("a1.", max_size=5)).map(sorted))
def test_a_run_of_names_has_the_match_of_each_of_them(names):
    def place(match):
        return match and (match.span(), match[0])

    shared = [place(match) for match, run in runs_of(names, NUMBER.search) for _ in names[run]]
    assert shared == [place(NUMBER.search(name)) for name in names]
