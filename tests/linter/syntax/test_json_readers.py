"""The quick JSON reader against the one that names faults, which is Python's own."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qlint.api import JsonHeader, Unreadable
from qlint.syntax.binary import HeaderDocument
from qlint.syntax.decoding import Decoded
from qlint.syntax.json.parser import parse_json, parse_with_diagnosis

PIECES = [
    *'[]{},:"\\ \t\n\x0c\0\xa0\ufeff',
    *("0", "1", "-", "+", ".", "e", "E", "9" * 25, "9" * 301, "e400", "e-400"),
    *("NaN", "Infinity", "true", "null", '"a"', '"a":', '"\\u0061":', "\\ud83d", "\\ude00"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=7).map("".join)
FRAMES = st.sampled_from(["%s", "[%s]", '["%s"]', '{"a":%s}', '{"a":1,%s:2}', "[1%s]"])


def outcome(read, text):
    try:
        document = read(Decoded(text))
    except Unreadable as failure:
        return failure.raised
    return repr(document.data), document.faults


@given(FRAMES, TEXTS)
def test_both_readers_give_the_same_data_and_faults(frame, text):
    expected = outcome(parse_with_diagnosis, frame % text)
    assert outcome(parse_json, frame % text) == expected


@given(st.floats())
def test_a_float_is_read_exactly(number):
    assert repr(parse_json(Decoded(json.dumps(number))).data) == repr(number)


@pytest.mark.parametrize("frame", ["%s", "[%s]", "[1,\r\n\t%s]", '{"a": %s}'])
@pytest.mark.parametrize("number", ["2.0", "-2.0", "2e1", "20E-1", "NaN", "Infinity", "-Infinity"])
def test_a_header_notices_a_float_wherever_it_stands(frame, number):
    assert HeaderDocument(JsonHeader((frame % number).encode(), 0)).may_have_floats


def test_numbers_in_a_headers_names_are_no_floats():
    raw = b'{"layers.0.1.e5": {"dtype": "F8_E4M3", "shape": [2, -1], "tied": true}}'
    assert not HeaderDocument(JsonHeader(raw, 0)).may_have_floats
