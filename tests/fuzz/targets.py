"""Properties that hold for any bytes. The fuzzer searches them, and the tests replay them."""

import json
import tempfile
from functools import cache
from pathlib import Path

from qlint.api.paths import value_at
from qlint.loading.job import Job
from qlint.options import Options
from qlint.pipeline import check_file
from qlint.syntax import lines
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import parse
from qlint.workspace import Workspace
from tests.rules.dialects.torch.builder import Saved, legacy_file, pickle_of, zip_file


def all_paths(value, at=()):
    yield at
    if isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from all_paths(child, (*at, step))


def positions(raw):
    """Parsing never raises, every span lies in the text, and a JSON span parses to its value."""
    for name in ("a.json", "a.yaml"):
        for document in parse(decode(raw), name):
            text = document.text
            spans = document.locate(list(all_paths(document.data))[:2000])
            starts = [span.start for span in spans.values()]
            starts += [problem.span[0] for _, problem in document.faults if problem.span]
            assert all(0 <= start <= len(text) for start in starts)
            for offset, (line, column) in lines.positions(text, starts).items():
                before = lines.LINE_BREAK.split(text[:offset])
                assert (line, column) == (len(before), len(before[-1]) + 1)
            for path, span in spans.items() if name == "a.json" and document.parsed else ():
                written = json.loads(text[span.start : span.end])
                assert repr(written) == repr(value_at(document.data, path))


_META = {"is_emulated": False, "dtype": "torch.int64", "shape": [2]}
_LAYER = {"type": "inner_product", "bottom": "", "top": "x", "nB": 2, "nC": 1, "blob_weights": 1}
_MANIFESTS = {
    "dump.json": {"ids": {"int": "ids.npy", "tensor_meta": _META}},
    "m.espresso.shape": {"layer_shapes": {"x": {"n": 1, "k": 1, "h": 1, "w": 1}}},
    "m.espresso.net": {"storage": "m.espresso.weights", "layers": [_LAYER]},
}
_SAVED = {"fc.weight": Saved((2, 2), strides=(1, 2)), "step": [1]}
_READERS = [
    ("model.safetensors", "model.safetensors"),
    ("ids.npy", "dump.json"),
    ("m.espresso.weights", "m.espresso.shape"),
]


@cache
def _workspace():
    folder = tempfile.TemporaryDirectory()
    for name, data in _MANIFESTS.items():
        Path(folder.name, name).write_text(json.dumps(data))
    return folder, Workspace(Options(isolated=True, deep=True))


def binary_headers(raw):
    """The first byte picks a reader. Whatever follows gives findings at most, and no crash."""
    folder, workspace = _workspace()
    payload, manifest = _READERS[raw[0] % len(_READERS)] if raw else _READERS[0]
    content = raw[1:]
    if payload == manifest and raw[:1] == b"\3":  # a right length, to get past the first check
        content = len(content).to_bytes(8, "little") + content + bytes(8)
    Path(folder.name, payload).write_bytes(content)
    workspace.invalidate()
    assert check_file(workspace, Job(str(Path(folder.name, manifest)), folder.name)).errors == []


def checkpoints(raw):
    """A pickle is put into a zip, and anything else is the whole file. Nothing crashes."""
    folder, workspace = _workspace()
    is_pickle = raw.startswith(b"\x80\2}")
    path = Path(folder.name, "pytorch_model.bin")
    path.write_bytes(zip_file(_SAVED, {"data.pkl": raw}) if is_pickle else raw)
    workspace.invalidate()
    assert check_file(workspace, Job(str(path), folder.name)).errors == []


SEEDS = {
    "checkpoints": [zip_file(_SAVED), legacy_file(_SAVED), pickle_of(_SAVED, {})],
    "positions": [
        '{"a": [1, {"b\\/": "\\ud83d\\ude00é"}, NaN],\r\n "a": {"": -1e5}}'.encode(),
        "a: &x {b: 1e-05, c: ['é', ~]}\r\n".encode()
        + b"d:\n  <<: [*x]\n  e: |\n    t\n---\n- !!int 0x1F\n",
        '{"a": 1}'.encode("utf-16"),
    ],
    "binary_headers": [
        b'\3{"__metadata__":{"a":"b"},"v":{"dtype":"F4","shape":[2,4],"data_offsets":[4,8]},'
        b'"w":{"dtype":"F16","shape":[2],"data_offsets":[0,4]}}',
        b"\1\x93NUMPY\1\0\x3a\0{'descr': '<i8', 'fortran_order': False, 'shape': (2,), }\n"
        + bytes(16),
        b"\2" + b"".join(n.to_bytes(8, "little") for n in (1, 1, 8, 0)),
    ],
}
