"""Changing one value of a reference file gives one finding at that place, and no cascade."""

import json
import os
import random
import re
from pathlib import Path

import pytest

from qlint.api.paths import to_pointer, value_at
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import parse
from tests.fuzz.targets import all_paths
from tests.support import DELETE, edited, lint

SAMPLES = int(os.environ.get("QLINT_MUTATIONS", 8))
INTEGER = [lambda n: n + 1, lambda n: n + 32, lambda n: 2 * n + 2, lambda n: 3 * n + 7]
SCALE = [lambda x: x * 2, lambda x: -x, lambda _: 0.0, lambda _: float("nan")]
INVALID = [lambda x: -x - 1, lambda _: float("inf"), lambda _: "1.5"]
GONE = [lambda _: DELETE]


def one_of(*values):
    return [lambda _, value=value: value for value in values]


_KV, _INNER = r"/components/.*/past_\w+", r"/layer_shapes/.*_3d_[1-6]\D[^/]*"
_LINEAR = r".*(_proj|lm_head)\.\w+/tensor_meta"
# Dialect, the checked values, their changes, and how many last steps of the pointer may differ.
CASES = [
    ("tensor-cache", r".*/(nbytes|byteOffset|shape/\d)|/metadata/Param.*", INTEGER, 0),
    ("tensor-cache", r".*/(nbytes|byteOffset)", [lambda n: n // 2 or 5, lambda n: n - 8], 0),
    ("tensor-cache", r".*/dtype", one_of("float32", "int8", "float61"), 0),
    ("tensor-cache", r"/records(/\d+/(?!md5)\w+){0,2}", GONE, 1),
    ("ai-hub", rf"({_KV}|.*(cos|sin|output_0))/shape/\d|.*mask/shape/[23]", INTEGER, 0),
    ("ai-hub", r"(?!.*logits).*/scale", SCALE, 0),
    ("ai-hub", r"(?!.*logits).*/offset", [lambda n: n + 1, lambda n: -n], 0),
    ("ai-hub", r"(?!.*(logits|input_ids)).*/dtype", one_of("int8", "float16", "uint9"), 0),
    ("ai-hub", r"(?!.*logits).*/(shape|dtype|scale|offset|quant\w+|inputs|outputs)", GONE, 1),
    ("inc-fp8", r"(?!.*_list\.\d+/inputs)/Nodes/.*/0/0(?<!puts/0/0)(?<!puts/\d/0)", INVALID, 0),
    ("inc-fp8", r"/Mode|/Nodes|/Nodes/[^/]+/inputs", GONE, 1),
    ("espresso", rf"{_INNER}/[nkhw]", INTEGER, 0),
    ("espresso", r".*/[nkhw]", GONE, 1),
    ("mx-dump", rf"{_LINEAR}/(shape/\d|block_size|block_axis)", INTEGER, 1),
    ("mx-dump", rf"{_LINEAR}/is_emulated", [lambda flag: not flag], 0),
    ("mx-dump", r".*/dtype", one_of("torch.bfloat61"), 0),
    ("mx-dump", r"/[^/]+/\w+(/\w+)?", GONE, 1),
]


@pytest.mark.parametrize("number", range(len(CASES)), ids=lambda n: f"{CASES[n][0]}-{n}")
def test_one_change_gives_one_finding_there(corpus, number):
    dialect, pattern, changes, loose_steps = CASES[number]
    (source,) = (corpus / "reference" / dialect).iterdir()
    data = parse(decode(source.read_bytes()), source.name)[0].data
    known = {(finding.rule, finding.pointer) for finding in lint(source).findings}
    checked = [path for path in all_paths(data) if re.fullmatch(pattern, to_pointer(path))]
    generator = random.Random(number)
    for path in generator.sample(checked, min(SAMPLES, len(checked))):
        value = generator.choice(changes)(value_at(data, path))
        Path("manifest.json").write_text(json.dumps(edited(data, {to_pointer(path): value})))
        new = [f for f in lint().findings if (f.rule, f.pointer) not in known]
        place = to_pointer(path[: len(path) - loose_steps])
        # Of two values that must agree, either may be wrong: the other is the related place.
        if dialect == "mx-dump" and new and not new[0].pointer.startswith(place):
            place = place.rpartition(".")[0] if new[0].related else place
        assert [f.pointer[: len(place)] for f in new] == [place], (to_pointer(path), value, new)
