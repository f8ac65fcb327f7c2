"""Real files from public repositories. These tests skip unless QLINT_SHARED is set."""

import csv
import itertools
import json
import shutil

from tests.support import found, lint, write

DIALECTS = ["ai-hub", "espresso", "inc-fp8", "mx-dump", "tensor-cache"]
PADDED = [
    f"/meta-llama_Llama-2-7b-hf.model.layers.0.self_attn.attn_output.{role}/tensor_meta/block_size"
    for role in ("input", "other")
]


def test_the_reference_files_under_any_name(corpus, cli):
    for number, path in enumerate(sorted((corpus / "reference").glob("*/*"))):
        shutil.copyfile(path, f"{number:03}.txt")
    for folder in (corpus / "reference", "."):
        report = lint(folder)
        assert [file.dialect for file in report.files] == DIALECTS
        assert [(f.severity, f.rule, f.pointer) for f in report.findings] == [
            ("warning", "block-exceeds-axis", pointer) for pointer in PADDED
        ]
        assert cli(folder).status == 0


def test_known_defects_are_reported_and_no_other_error(corpus, monkeypatch):
    monkeypatch.chdir(corpus)
    with open("EXPECTED.tsv", encoding="utf-8") as table:
        _, *rows = csv.reader(table, delimiter="\t")
    # TensorFlow.js has neither SlicingOpLambda nor TFOpLambda.
    rows.append(["tfjs/Htethsu176__my-tfjs-model/", "layer-class-unknown", "must"])
    findings = lint().findings

    def matches(finding, row):
        return finding.path.startswith(row[0]) and finding.rule == row[1]

    unmet = [row for row in rows if row[2] == "must" and not any(matches(f, row) for f in findings)]
    others = [f for f in findings if not any(matches(f, row) for row in rows)]
    assert unmet == []
    assert [(f.severity, f.rule) for f in others if f.severity != "note"] == [
        ("warning", "lfs-pointer")
    ]


def test_look_alikes_are_left_alone(corpus):
    files = [path for path in (corpus / "unrelated").rglob("*") if path.is_file()]
    for paths in (corpus / "unrelated", files):
        report = lint(paths)
        assert (report.files, report.findings) == ([], [])


def test_the_shape_of_another_revision_is_caught(corpus):
    swaps = 0
    for first, second in itertools.permutations(sorted(corpus.glob("espresso/*/*")), 2):
        shapes = [(folder / "model.espresso.shape").read_bytes() for folder in (first, second)]
        is_same_model = len({str(folder).rpartition("-")[0] for folder in (first, second)}) == 1
        if is_same_model and json.loads(shapes[0]) != json.loads(shapes[1]):
            net = (first / "model.espresso.net").read_bytes()
            write({"model.espresso.shape": shapes[1], "model.espresso.net": net})
            assert found(), f"{first.name} with the shapes of {second.name}"
            swaps += 1
    assert swaps >= 10


def test_worker_processes_change_nothing(corpus):
    assert lint(corpus, jobs=2) == lint(corpus, jobs=1)
