"""The models under examples/ are what their text says. As a program, writes them."""

import pytest

from tests.rules.dialects.onnx.examples import from_example
from tests.rules.dialects.onnx.support import runs
from tests.support import EXAMPLES


def built(kind):
    return from_example((EXAMPLES / kind / "onnx/model.onnxtxt").read_text("utf-8"))


@pytest.mark.parametrize("kind", ["healthy", "broken"])
def test_the_examples_are_current(kind):
    path = EXAMPLES / kind / "onnx/model.onnx"
    assert path.read_bytes() == built(kind), (
        "run `python -m tests.rules.dialects.onnx.test_examples`"
    )
    assert runs(str(path)) is (kind == "healthy")


if __name__ == "__main__":
    for each in ("healthy", "broken"):
        (EXAMPLES / each / "onnx/model.onnx").write_bytes(built(each))
