"""What a plain run finds in a sample, with budgets that make small models large."""

import sys
from math import inf, nan
from pathlib import Path

import numpy
import pytest

from qlint.rules.checks.values import spot_check
from qlint.rules.checks.values.sampling import pick_rows
from tests import builders
from tests.rules.checks.quantizers.models import file_of
from tests.rules.checks.values import formats
from tests.rules.checks.values.formats import trained
from tests.support import found, lint, succeed, write

NON_FINITE, ZERO = "payload-non-finite", "payload-all-zero"
BUDGET = 256 << 10
ROW = 256
A, B, SCALE, Y, Z = "a.weight", "b.weight", "c.weight_scale", "y.weight", "z.weight"
ALL = numpy.s_[:]
#: In the others, a tensor is read whole or not at all.
FORMATS = [
    formats.safetensors,
    formats.tensor_cache,
    formats.gguf,
    formats.onnx,
    formats.onnx_external,
]


@pytest.fixture(autouse=True)
def small_budgets(monkeypatch):
    monkeypatch.setattr(spot_check, "SAMPLE_BYTES", BUDGET)
    monkeypatch.setattr(spot_check, "CLOSER_LOOK_BYTES", BUDGET)


def planted(*changes):
    """Each matrix is twice the budget."""
    arrays = {name: trained(128 if name == SCALE else 512, ROW) for name in (A, B, SCALE, Y, Z)}
    for name, where, value in changes:
        arrays[name].reshape(-1)[where] = value
    return arrays


def keys(**options):
    return [(each.rule, each.subject, each.pointer) for each in lint(**options).findings]


def last(count):
    return numpy.s_[-count:]


#: The values to overwrite, and the rule and the tensor of each finding, with and without --deep.
CASES = {
    "healthy": ([], []),
    "one NaN in a scale": ([(SCALE, 20_001, nan)], [(NON_FINITE, SCALE)]),
    "a column of Infinity": ([(B, numpy.s_[7::ROW], inf)], [(NON_FINITE, B)]),
    "a tail over tensors": (
        [(B, last(999), 0), (SCALE, ALL, 0), (Y, ALL, 0), (Z, ALL, 0)],
        [(ZERO, SCALE), (ZERO, Y)],
    ),
    "a tail inside the last tensor": ([(Z, last(100 * ROW + 77), 0)], [(ZERO, Z)]),
    "rows of padding": ([(Z, last(100 * ROW), 0)], []),
    "a pruned last tensor": ([(Z, numpy.arange(512 * ROW) % 900 > 300, 0)], []),
}


@pytest.mark.parametrize("save", FORMATS)
@pytest.mark.parametrize(("changes", "findings"), CASES.values(), ids=CASES)
def test_a_sample_finds_what_deep_does(save, changes, findings):
    arrays = planted(*changes)
    place = save(arrays)
    assert found() == [
        f"{'W' if rule == ZERO else 'E'} {rule} "
        + place.format(name=name, index=list(arrays).index(name))
        for rule, name in findings
    ]
    assert keys() == keys(deep=True)


def test_a_sampled_value_is_pointed_at():
    formats.gguf(planted((B, numpy.s_[300 * ROW + 7 :: ROW], inf)))
    (finding,) = lint().findings
    start, end = finding.byte_range
    assert Path("m.gguf").read_bytes()[start:end] == numpy.float32(inf).tobytes()


@pytest.mark.parametrize("blank", [(A, B, SCALE, Y, Z), (A, B, Y, Z), (B,), (Z,)])
def test_zeros_that_are_no_tail_after_weights_wait_for_deep(blank):
    formats.safetensors(planted(*((name, ALL, 0) for name in blank)))
    assert found() == []
    assert {each.rule for each in lint(deep=True).findings} == {ZERO}


def test_a_sample_does_not_judge_the_share_of_a_mask():
    mask = trained(512, ROW)
    mask[:, :10] = -inf
    formats.safetensors({"causal": mask})
    assert found() == []
    assert found(deep=True) == [f"W {NON_FINITE} m.safetensors#/causal"]


def two_faults():
    formats.safetensors(planted((A, 70_000, nan), (B, ALL, nan)))


def test_a_closer_look_finds_the_first_tensor(monkeypatch):
    monkeypatch.setattr(spot_check, "CLOSER_LOOK_BYTES", 16 * BUDGET)
    two_faults()
    assert found() == found(deep=True) == [f"E {NON_FINITE} m.safetensors#/{A}"]


@pytest.mark.parametrize(("writing", "reading"), [([], ["--deep"]), (["--deep"], [])])
def test_one_baseline_serves_where_the_tensors_differ(cli, writing, reading):
    two_faults()
    assert found() == [f"E {NON_FINITE} m.safetensors#/{B}"]
    cli("--write-baseline", "known.yaml", *writing)
    summary = cli("--baseline", "known.yaml", *reading).out.splitlines()[0]
    assert summary == "1 model file checked: no findings. 1 accepted by the baseline."


def test_only_deep_drops_a_baseline_entry(cli):
    two_faults()
    cli("--write-baseline", "known.yaml")
    formats.safetensors(planted())
    cli("--write-baseline", "known.yaml")
    assert NON_FINITE in Path("known.yaml").read_text()
    cli("--write-baseline", "known.yaml", "--deep")
    assert NON_FINITE not in Path("known.yaml").read_text()


@pytest.mark.parametrize("deep", [False, True])
def test_the_rule_can_be_selected(deep):
    formats.safetensors(planted((SCALE, 5, nan)))
    assert found(select=[NON_FINITE], deep=deep) == [f"E {NON_FINITE} m.safetensors#/{SCALE}"]


def test_nothing_is_sampled_with_payloads_turned_off():
    formats.safetensors(planted((SCALE, 5, nan)))
    assert found(payloads="skip") == []


def shards(count, faulty=None):
    homes = {f"part_{n}x": f"model-{n:05}-of-{count:05}.safetensors" for n in range(1, count + 1)}
    for name, file in homes.items():
        values = trained(512, ROW) * (nan if name == faulty else 1)
        write({file: file_of({name: ("F32", [512, ROW], values.tobytes())})})
    write({"model.safetensors.index.json": {"metadata": {}, "weight_map": homes}})
    return list(homes.values())


@pytest.mark.parametrize("count", [2, 8])
def test_shards_share_one_budget(count, monkeypatch):
    shards(count)
    sizes, screen = [], spot_check.may_be_non_finite

    def counted(values, data):
        sizes.append(len(data))
        return screen(values, data)

    monkeypatch.setattr(spot_check, "may_be_non_finite", counted)
    assert found(jobs=1) == []
    assert sum(sizes) == BUDGET


def test_the_finding_is_the_same_whichever_member_is_named():
    files = shards(3, faulty="part_2x")
    expected = lint().findings
    assert found() == [f"W {NON_FINITE} {files[1]}#/part_2x"]
    for named in (*files, "model.safetensors.index.json", files[::-1]):
        assert lint(named).findings == expected


def test_a_manifest_without_payloads_does_not_import_numpy():
    write({"tensor-cache.json": builders.tensor_cache(), "a.json": builders.espresso()})
    script = "import sys, qlint; assert qlint.lint('.').files; print(*sys.modules)"
    assert "numpy" not in succeed(sys.executable, "-c", script).split()


@pytest.mark.parametrize("rows", [1, 3, 16, 17, 1000])
def test_rows_come_from_each_equal_part(rows):
    runs = pick_rows("w", rows, 4, 4)
    picked = [row for run in runs for row in run]
    assert picked == sorted(set(picked) & set(range(rows)))
    assert len(picked) == min(rows, 16)
    if rows == 1000:
        assert [(run[0] // 250, run[-1] // 250) for run in runs] == [(n, n) for n in range(4)]
