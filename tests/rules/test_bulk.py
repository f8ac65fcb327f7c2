"""What is done in bulk for speed, against the plain way of doing it."""

import re

from hypothesis import given
from hypothesis import strategies as st

from qlint.analysis.byte_layout import Layout, analyse_shard, settle_shard
from qlint.analysis.names import runs_of
from qlint.api import Model, Shard, Tensor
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


SLIPS = st.sampled_from([0, 0, 0, 0, 0, 0, -2, 2])


@given(
    st.lists(st.tuples(st.integers(-1, 3), SLIPS, SLIPS), min_size=1, max_size=3),
    st.sampled_from([1, 1, 4]),
    st.sampled_from([0, 2]),
    st.booleans(),
)
def test_a_plain_shard_is_laid_out_as_the_full_analysis_has_it(entries, alignment, first, shares):
    tensors, start = [], first
    for number, (length, size_slip, start_slip) in enumerate(entries):
        nbytes = 2 * length + size_slip
        sizes = {"shape": (length,), "nbytes": nbytes, "offset": start + start_slip}
        tensors.append(Tensor("w", (number,), dtype="int16", **sizes))
        start += nbytes
    shard = Shard("s", (), tensors, start, alignment=alignment, first_offset=first)
    shard = shard._replace(shares_ranges=shares)
    quick, full = Layout([], {}, set()), Layout([], {}, set())
    assert analyse_shard(shard, Model(), quick) == settle_shard(shard, Model(), full)
    assert quick == full
