"""The benchmark of blind mutation."""

import json
import random

from benchmarks import mutation
from benchmarks.faults import faults_by_class
from tests.support import EXAMPLES, write

BLOB = {"n": 1, "k": 3, "h": 8, "w": 8}


def test_it_prints_a_row_for_each_dialect_and_the_same_for_the_same_seed(capsys):
    outputs = []
    for _ in range(2):
        mutation.main(["--sample", "5", "--misses"])
        outputs.append(capsys.readouterr().out)
    rows = [line.split(" | ")[:2] for line in outputs[0].splitlines()[2:7]]
    assert rows == [[f"| `{dialect}`", "5"] for dialect in mutation.DIALECTS]
    assert outputs[0] == outputs[1]


def test_a_finding_of_the_healthy_file_does_not_count(tmp_path):
    write({"model.espresso.shape": {"layer_shapes": {"x": BLOB, "y": BLOB | {"n": 0}}}})
    healthy = (tmp_path / "model.espresso.shape").read_bytes()
    trials = mutation.run([tmp_path], ["espresso"], 1000, 0)["espresso"]
    outcomes = {trial.change: (trial.new_findings, trial.is_at_entry) for trial in trials}
    assert outcomes["/layer_shapes/x/k: deleted"] == (1, True)
    assert outcomes["/layer_shapes/x: deleted"] == (0, False)
    assert (tmp_path / "model.espresso.shape").read_bytes() == healthy


def test_every_fault_changes_the_manifest():
    text = (EXAMPLES / "healthy/tensor-cache/tensor-cache.json").read_text("utf-8")
    classes = faults_by_class(json.loads(text), "tensor-cache")
    assert len({label.partition(" at ")[0] for label in classes}) == 7
    generator = random.Random(0)
    for fault in mutation.sample(classes, 1000, generator):
        data = json.loads(text)
        fault.apply(data, generator)
        assert data != json.loads(text), fault.label
