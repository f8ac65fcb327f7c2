import json
import os
from collections import Counter
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from qlint.api.paths import to_pointer, value_at
from qlint.cli.main import main
from tests.builders import cache_of, shard_files, tensor_cache
from tests.fuzz.targets import all_paths
from tests.support import DELETE, edited, found, lint, succeed, write

NAME, TENSOR = "tensor-cache.json", "/records/2/records/1"


def text_of(changes):
    return json.dumps(edited(tensor_cache(), changes), indent=2) + "\n"


@pytest.mark.parametrize(
    "changes",
    [
        {f"{TENSOR}/nbytes": 7},
        {f"{TENSOR}/byteOffset": 123456},
        {f"{TENSOR}/byteOffset": 123456, f"{TENSOR}/nbytes": 7},
        {"/records/2/nbytes": 7},
        {"/metadata/ParamSize": 9},
        {"/metadata/ParamSize": 9, f"{TENSOR}/nbytes": 7},
        {"/metadata/ParamBytes": 5.0, "/metadata/ParamSize": 9, f"{TENSOR}/nbytes": 7},
    ],
)
def test_a_proven_value_is_restored(cli, changes):
    write({NAME: text_of(changes), "ndarray-cache.json": text_of(changes)})
    assert cli("--fix", "--fail-on", "note").status == 0
    assert Path(NAME).read_text() == Path("ndarray-cache.json").read_text() == text_of({})


@pytest.mark.parametrize(
    "changes",
    [
        {f"{TENSOR}/shape/0": 47},
        {f"{TENSOR}/dtype": "int8"},
        {f"{TENSOR}/shape/0": 47, f"{TENSOR}/nbytes": 7},
        {TENSOR: DELETE},
        {"/records/2/records/5": DELETE},
        {"/records/2/records/5": DELETE, "/metadata": {}},
        {"/records/2/records/5": tensor_cache()["records"][2]["records"][0]},
        {"/records/2": DELETE},
        {"/records/2/nbytes": 10**6},
        {"/metadata/ParamSize": 99},
        {"/metadata/ParamBytes": 5.0, "/metadata/ParamSize": 99},
        {"/records/2": DELETE, "/metadata/ParamBytes": DELETE},
    ],
)
def test_what_is_not_proven_stays(cli, changes):
    write({NAME: text_of(changes)})
    assert cli("--fix", "--fail-on", "note").status == 1
    assert Path(NAME).read_text() == text_of(changes)


def test_no_fix_agrees_with_a_damaged_payload_or_contradicts_a_whole_one(cli):
    lost_tail = text_of({"/metadata": {}, "/records/2/records/5": DELETE})
    for text, extra in ((text_of({}), {"params_shard_2.bin": b"short"}), (lost_tail, {})):
        write({NAME: text, **shard_files(tensor_cache()), **extra})
        assert cli("--fix").status == 1
        assert Path(NAME).read_text() == text


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_only_the_values_bytes_change(cli, encoding):
    def saved(changes):
        return text_of({"/é\U0001f600": 1, **changes}).replace("\n", "\r\n").encode(encoding)

    write({"real/a.dat": saved({f"{TENSOR}/nbytes": 7})})
    os.chmod("real/a.dat", 0o640)
    os.symlink("real/a.dat", NAME)
    cli("--fix")
    assert Path("real/a.dat").read_bytes() == saved({})
    assert (os.stat(NAME).st_mode & 0o777, os.path.islink(NAME)) == (0o640, True)
    assert os.listdir("real") == ["a.dat"]


def test_marked_utf_16_is_fixed_in_either_byte_order(cli):
    for order in ("le", "be"):
        write({NAME: ("\ufeff" + text_of({f"{TENSOR}/nbytes": 7})).encode(f"utf-16-{order}")})
        cli("--fix")
        assert Path(NAME).read_text("utf-16") == text_of({})


def test_yaml_keeps_its_comments(cli):
    healthy = "# ours\n" + yaml.safe_dump(tensor_cache()).replace(
        "ParamSize: 25", "ParamSize: 25 # all"
    )
    write({"a.yaml": healthy.replace("ParamSize: 25", "ParamSize: 2")})
    cli("--fix")
    assert Path("a.yaml").read_text() == healthy


def test_ignored_findings_are_not_fixed(cli):
    write({NAME: text_of({f"{TENSOR}/nbytes": 7})})
    cli("--fix", "--ignore", "nbytes-mismatch")
    assert found() == [f"E nbytes-mismatch {NAME}#{TENSOR}/nbytes"]


@pytest.mark.parametrize("apply", ["git apply -p0", "patch -p0 --binary -i"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
@pytest.mark.parametrize(
    ("indent", "line_end", "last"),
    [(None, "\n", ""), (2, "\n", ""), (2, "\n", "\n"), (2, "\r\n", ""), (2, "\r\n", "\n")],
)
def test_the_diff_changes_nothing_and_applies(cli, indent, line_end, last, encoding, apply):
    def saved(changes):
        text = json.dumps(edited(tensor_cache(), changes), indent=indent) + last
        return text.replace("\n", line_end).encode(encoding)

    path = Path("my model", NAME)
    wrong = saved({f"{TENSOR}/nbytes": 7, "/metadata/ParamSize": 1, "/metadata/ParamBytes": 1.0})
    write({path.as_posix(): wrong})
    status, diff, _ = cli("--diff")
    assert (status, path.read_bytes()) == (1, wrong)
    write({"fixes.patch": diff.encode()})
    succeed(*apply.split(), "fixes.patch")
    assert path.read_bytes() == saved({})


SHAPES = st.lists(st.integers(0, 4), max_size=3)
SHARDS = st.lists(st.tuples(SHAPES, st.sampled_from(["int8", "float16", "float32"])), max_size=5)


@st.composite
def caches(draw):
    names = (f"t{n}" for n in range(99))
    shards = draw(st.lists(SHARDS, min_size=1, max_size=3))
    return cache_of(*([(next(names), *tensor) for tensor in shard] for shard in shards))


def fix(cache):
    write({NAME: cache})
    main(["--fix", "-q", "--format", "concise", NAME])
    return json.loads(Path(NAME).read_text())


def problems():
    return Counter((each.rule, each.subject) for each in lint(NAME).findings)


@given(caches())
def test_a_healthy_file_is_never_changed(cache):
    assert fix(cache) == cache
    assert problems() == Counter()


@given(caches(), st.data())
def test_fixing_is_idempotent_adds_no_finding_and_spares_shapes(cache, data):
    numbers = [path for path in all_paths(cache) if type(value_at(cache, path)) in (int, float)]
    paths = data.draw(st.lists(st.sampled_from(numbers), min_size=1, max_size=4))
    broken = edited(cache, {to_pointer(path): data.draw(st.integers(0, 40)) for path in paths})
    write({NAME: broken})
    before = problems()
    fixed = fix(broken)
    assert not problems() - before
    assert fix(fixed) == fixed
    assert all(value_at(fixed, at) == value_at(broken, at) for at in numbers if "shape" in at)


@given(caches(), st.data())
def test_one_wrong_value_is_restored_or_left_and_nothing_else_is_touched(cache, data):
    numbers = [path for path in all_paths(cache) if type(value_at(cache, path)) in (int, float)]
    pointer = to_pointer(data.draw(st.sampled_from(numbers)))
    broken = edited(cache, {pointer: data.draw(st.integers(0, 40))})
    assert fix(broken) in (cache, broken)


def test_a_total_that_a_wrong_dtype_would_explain_stays(cli):
    halved = {"/dtype": "float32", "/format": "f32-to-bf16"}
    changes = {f"/records/1/records/{n}{key}": halved[key] for n in (0, 3) for key in halved}
    changes["/metadata/ParamBytes"] = tensor_cache()["metadata"]["ParamBytes"] + 3 * 128
    write({NAME: text_of(changes)})
    cli("--fix")
    assert found(select=["param-bytes-mismatch"]) == [
        f"W param-bytes-mismatch {NAME}#/metadata/ParamBytes"
    ]
