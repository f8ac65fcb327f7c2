import io
import os
import sys

import pytest

from tests.rules.dialects.gguf.builder import Typed, Weight, gguf_file, split_keys
from tests.rules.dialects.gguf.models import (
    llama,
    llama_keys,
    llama_tensors,
    part_name,
    split_llama,
)
from tests.rules.dialects.gguf.support import bytes_of, check, inventory_of, only_finding
from tests.support import DELETE, found, lfs_pointer, lint, skipped, write

FIRST, SECOND, THIRD = (part_name(number) for number in (1, 2, 3))


def test_a_whole_set_is_checked_from_any_of_its_parts():
    write(split_llama())
    for named in (".", FIRST, THIRD):
        assert found(named, deep=True) == []
        assert skipped(named) == {FIRST: [], SECOND: [], THIRD: []}


def test_the_first_part_holds_the_inventory_of_the_model():
    write(split_llama({1: {"general.file_type": 7}}))
    whole, part = inventory_of(FIRST), inventory_of(THIRD)
    assert (whole.scope, whole.complete) == ("model", True)
    assert (whole.architecture, whole.quantization) == ("llama", "Q8_0")
    assert (part.scope, part.whole, len(part.items)) == ("part", FIRST, 9)
    assert [item.name for item in whole.items] == list(llama_tensors())
    last = whole.items[-1]
    assert (last.role, last.shape, last.dtype.name, last.nbytes) == (
        "weight",
        (32, 96),
        "Q8_0",
        3264,
    )
    assert (last.file, last.payload) == (THIRD, THIRD)
    assert last.start + last.nbytes == os.path.getsize(THIRD)


def test_the_first_part_may_have_no_tensors():
    tensors = llama_tensors()
    first = gguf_file(llama_keys() | split_keys(1, 2, len(tensors)))
    second = gguf_file({**split_keys(2, 2, len(tensors)), "general.alignment": 64}, tensors)
    write({part_name(1, 2): first, part_name(2, 2): second})
    assert found() == []
    assert set(map(tuple, skipped().values())) == {()}


@pytest.mark.parametrize("count", [0, 1])
def test_a_merged_file_keeps_its_keys(count):
    assert check(llama(split_keys(1, count, 20))) == []


@pytest.mark.parametrize(("lost", "speaker"), [(SECOND, FIRST), (FIRST, SECOND)])
@pytest.mark.parametrize("named", [".", THIRD])
def test_a_lost_part_is_reported_once(lost, speaker, named):
    write(split_llama())
    os.remove(lost)
    assert found(named) == [f"E payload-missing {speaker}#/metadata/split.count"]
    assert lost in only_finding(named).message
    assert found(named, payloads="skip") == []


def test_the_inventory_of_a_set_with_a_lost_part_is_incomplete():
    write(split_llama())
    os.remove(SECOND)
    assert not inventory_of(FIRST).complete


def test_a_part_that_is_a_pointer():
    write({**split_llama(), SECOND: lfs_pointer(9000)})
    assert found() == []
    assert "payload-pointers" in skipped()[FIRST]
    assert found(payloads="require") == [f"E payload-not-downloaded {FIRST}#/metadata/split.count"]


@pytest.mark.parametrize(
    ("length", "expected"),
    [
        (100, "E syntax-error {}#"),
        (-1, "E payload-size-mismatch {}#/tensors/blk.0.ffn_down.weight"),
    ],
)
def test_a_cut_part_is_reported_once_in_its_own_file(length, expected):
    files = split_llama()
    write({**files, SECOND: files[SECOND][:length]})
    assert found() == [expected.format(SECOND)]


def test_swapped_parts():
    files = split_llama()
    write({**files, SECOND: files[THIRD], THIRD: files[SECOND]})
    assert found() == [
        f"E split-name-mismatch {name}#/metadata/split.no" for name in (SECOND, THIRD)
    ]


@pytest.mark.parametrize(
    ("name", "key"), [("m.gguf", "split.no"), (part_name(1, 4), "split.count")]
)
def test_a_renamed_first_part(name, key):
    write({name: split_llama()[FIRST]})
    assert found() == [f"E split-name-mismatch {name}#/metadata/{key}"]


def test_a_file_by_itself_in_the_place_of_a_part():
    write({**split_llama(), SECOND: llama()})
    assert found() == [f"E split-name-mismatch {SECOND}#/metadata"]


def test_a_blob_is_checked_as_far_as_it_goes():
    write({"sha256-0a": split_llama()[FIRST]})
    assert found("sha256-0a") == []
    assert skipped("sha256-0a") == {"sha256-0a": ["split"]}


def test_a_first_part_on_standard_input_misses_nothing(cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(split_llama()[FIRST])))
    assert cli("-").status == 0


@pytest.mark.parametrize(
    ("number", "key", "value", "expected"),
    [
        (1, "split.tensors.count", Typed("i32", 21), "E split-count-mismatch {}/{}"),
        (2, "split.tensors.count", Typed("i32", 21), "W split-count-mismatch {}/{}"),
        (2, "split.count", Typed("u16", 4), "W split-count-mismatch {}/{}"),
        (1, "split.tensors.count", DELETE, "E schema-violation {}"),
        (1, "split.tensors.count", 20, "E schema-violation {}/{}/type"),
        (2, "split.no", 1, "E schema-violation {}/{}/type"),
    ],
)
def test_the_keys_of_a_part(number, key, value, expected):
    write(split_llama({number: {key: value}}))
    assert found() == [expected.format(f"{part_name(number)}#/metadata", key)]


def test_a_tensor_in_two_parts():
    changes = {"blk.1.ffn_norm.weight": DELETE, "output_norm.weight": Weight((32,))}
    write(split_llama(tensors={3: changes}))
    assert found() == [f"E duplicate-tensor {THIRD}#/tensors/output_norm.weight/name"]


def test_a_misshapen_tensor_is_shown_in_its_part():
    write(split_llama(tensors={3: {"blk.1.ffn_norm.weight": Weight((33,))}}))
    assert found() == [f"E tensor-shape-mismatch {THIRD}#/tensors/blk.1.ffn_norm.weight/shape"]
    assert bytes_of(only_finding(".")) == b"\1\0\0\0" + (33).to_bytes(8, "little")


def test_a_partial_block_in_a_later_part_is_one_finding():
    write(split_llama(tensors={3: {"blk.1.ffn_down.weight": Weight((32, 96), "Q4_K")}}))
    assert [each.rule for each in lint().findings] == ["block-not-dividing"]
