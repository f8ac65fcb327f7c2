"""Each reason to withhold a fix, beside the nearest case that is mended."""

import json
import re
from pathlib import Path

import pytest

from tests.builders import cache_of, shard_files
from tests.support import DELETE, ROOT, edited, found_in, lint, write

NAME = "tensor-cache.json"
A, B, C, D = (f"/records/0/records/{n}" for n in range(4))
SIZE, COUNT, BYTES = "/records/0/nbytes", "/metadata/ParamSize", "/metadata/ParamBytes"
NO_TOTALS = {COUNT: DELETE, BYTES: DELETE}


def cache(names="a b c d e"):
    """Tensors at 0, 8, 16 and 24 of a shard of 40 bytes, and one more in a second shard."""
    shapes = [[4], [4], [4], [2, 4], [3]]
    tensors = [(name, shape, "float16") for name, shape in zip(names.split(), shapes, strict=True)]
    return cache_of(tensors[:4], tensors[4:])


def is_mended(cli, healthy, changes, files=()):
    """True if `--fix` restores the manifest, and False if it offers and changes nothing."""
    broken = edited(healthy, changes)
    write({NAME: broken, **dict(files)})
    findings = lint(NAME).findings
    cli("--fix", NAME)
    result = json.loads(Path(NAME).read_text())
    if result == healthy:
        return True
    assert result == broken
    assert findings
    assert [each for each in findings if each.fixable or "the wrong value" in str(each.help)] == []
    return False


@pytest.mark.parametrize(
    ("base", "changes", "expected"),
    [
        # The listed order
        ({}, {f"{A}/byteOffset": 99}, True),
        ({}, {f"{A}/byteOffset": 99, f"{C}/byteOffset": 77}, False),
        ({}, {f"{C}/byteOffset": 24, f"{D}/byteOffset": 16}, False),
        ({f"{A}/byteOffset": 8, f"{B}/byteOffset": 0}, {f"{A}/byteOffset": 99}, False),
        # One fix as the proof of another
        ({}, {f"{A}/nbytes": 7, f"{C}/nbytes": 7}, True),
        ({}, {f"{A}/nbytes": 7, f"{B}/byteOffset": 99}, False),
        ({}, {f"{A}/nbytes": 7, SIZE: 9}, True),
        ({}, {f"{D}/nbytes": 7, SIZE: 99}, False),
        ({}, {SIZE: 99, COUNT: 4}, False),
        ({BYTES: DELETE}, {f"{C}/shape/0": 0, f"{C}/byteOffset": 24, f"{D}/byteOffset": 16}, False),
        # A lost tensor
        ({}, {SIZE: 9}, True),
        ({}, {SIZE: 99}, False),
        ({}, {D: DELETE, COUNT: 4, BYTES: 30.0}, False),
        ({BYTES: DELETE}, {SIZE: 9}, True),
        (NO_TOTALS, {SIZE: 9}, False),
        (NO_TOTALS, {SIZE: 99}, False),
        (NO_TOTALS, {SIZE: 7, D: DELETE}, False),
        (NO_TOTALS, {f"{D}/byteOffset": 20}, True),
        (NO_TOTALS, {C: DELETE, SIZE: 32}, False),
        (NO_TOTALS, {f"{A}/nbytes": 7, "/records/1/records/0": DELETE}, False),
        # A wrong shape or dtype
        ({}, {f"{A}/nbytes": 4}, True),
        (NO_TOTALS, {f"{A}/nbytes": 7}, True),
        (NO_TOTALS, {f"{A}/shape/0": 8, B: DELETE}, False),
        (NO_TOTALS, {f"{D}/shape/0": 1, SIZE: 32}, False),
        ({}, {f"{D}/shape/0": 4, f"{D}/nbytes": 32}, False),
        ({f"{D}/dtype": "novel"}, {f"{D}/nbytes": 7}, False),
        ({f"{D}/format": "f32-to-bf16"}, {f"{D}/dtype": "float32"}, False),
        # A lost shard
        ({}, {COUNT: 4}, True),
        ({}, {COUNT: 6}, False),
        ({}, {BYTES: 99.0}, False),
        ({}, {"/records/1": DELETE, COUNT: 4}, False),
        ({}, {"/records/1": DELETE, BYTES: 40.0}, False),
        ({}, {COUNT: 4, BYTES: 7.0}, True),
        ({}, {"/records/1": DELETE, COUNT: 1}, False),
        ({BYTES: DELETE}, {"/records/1": DELETE, COUNT: 1}, False),
        ({}, {"/records/0": DELETE, COUNT: 1}, False),
    ],
)
def test_a_manifest_alone(cli, base, changes, expected):
    assert is_mended(cli, edited(cache(), base), changes) is expected


@pytest.mark.parametrize(
    ("base", "changes", "expected"),
    [
        (NO_TOTALS, {SIZE: 99}, True),
        (NO_TOTALS, {f"{D}/byteOffset": 99}, True),
        (NO_TOTALS, {C: DELETE, SIZE: 32}, False),
        ({}, {COUNT: 6}, True),
        ({}, {BYTES: 99.0}, True),
        ({BYTES: DELETE}, {COUNT: 1}, True),
        ({BYTES: DELETE}, {COUNT: 6}, False),
        ({}, {"/records/1": DELETE, COUNT: 4}, False),
    ],
)
def test_a_manifest_with_its_payloads(cli, base, changes, expected):
    assert is_mended(cli, edited(cache(), base), changes, shard_files(cache())) is expected


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"/metadata/vaeParamSize": 1}, True),
        ({"/metadata/vaeParamSize": 9}, False),
        ({f"{C}/name": "vae_2"}, False),
        ({f"{C}/name": "unet_0"}, False),
        ({BYTES: DELETE, "/records/1": DELETE}, False),
        ({f"{D}/name": "vae_7", f"{A}/nbytes": 7}, False),
    ],
)
def test_totals_by_prefix(cli, changes, expected):
    totals = {COUNT: DELETE, "/metadata/clipParamSize": 3, "/metadata/vaeParamSize": 2}
    healthy = edited(cache("clip_0 clip_1 clip_2 vae_0 vae_1"), totals)
    assert is_mended(cli, healthy, changes) is expected


def test_some_of_the_payloads_do_not_lower_a_total(cli):
    first = dict(list(shard_files(cache()).items())[:1])
    assert not is_mended(cli, cache(), {BYTES: 99.0}, first)


@pytest.mark.parametrize(("first", "offset"), [(A, 0), (C, 16)])
def test_a_swap_is_one_finding_that_says_so(first, offset):
    swapped = edited(cache(), {f"{first}/byteOffset": 24, f"{D}/byteOffset": offset})
    assert found_in(NAME, swapped) == [f"E offset-not-contiguous {first}/byteOffset"]
    assert "seem to be swapped" in lint().findings[0].message


def test_a_tensor_is_not_its_own_neighbour():
    write({NAME: edited(cache(), {"/records/1/records/0/byteOffset": 6, "/records/1/nbytes": 20})})
    assert [each.help for each in lint().findings] == [
        "mend the shard's offsets first",
        "a tensor may be missing here, or the writer pads",
    ]


def test_no_rule_sets_a_fix_but_through_the_gate():
    sources = (ROOT / "rules").rglob("*.py")
    setters = [path.name for path in sources if re.search(r"\bfix=", path.read_text("utf-8"))]
    assert setters == ["fixes.py"]
