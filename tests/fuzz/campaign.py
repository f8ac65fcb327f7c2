"""Spoils healthy models at random, and lists the runs that crash or hang.

python -m tests.fuzz.campaign SECONDS FOLDER...

A folder's `source`, if it has one, is what its other models were converted from.
"""

import copy
import faulthandler
import json
import math
import random
import re
import shutil
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import qlint
from qlint.api.paths import to_pointer, value_at
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import parse
from tests.fuzz.targets import all_paths

TEXT_SUFFIXES = {".json", ".yaml", ".encodings", ".net", ".shape"}
NUMBERS = [-1, 0, 1, 3, 10**9, 2**63, 10**400, 0.0, 2.0, 0.5, -1.5, 1e308, math.nan, math.inf]
STRINGS = ["", "x", "7", "²", "(", "re:(", "a.b", "../x", "\0", "\ud800", "9" * 5000]
CONTAINERS = [[], [None], [0], [-1, 2], ["x"], [[]], [{}], {}, {"x": None}, {"x": {}}, {"": []}]
ODD_VALUES = [None, True, False, *NUMBERS, *STRINGS, *CONTAINERS]
DTYPE_SIZES = {"BOOL": 1, "U8": 1, "I8": 1, "F8_E4M3": 1, "F16": 2, "BF16": 2, "I32": 4, "U32": 4}
DTYPE_SIZES |= {"F32": 4, "I64": 8, "F64": 8}
MODES = [{}, {"deep": True}, {"strict": True}, {"strict": True, "payloads": "auto"}]
POLICIES = """
[[policy]]
id = "modest-tensors"
each = "tensor"
require = { nbytes = { maximum = 4096 }, elements = { minimum = 2 }, rank = { maximum = 3 } }

[[policy]]
id = "plain-grids"
each = "tensor"
require = { scale = { minimum = 0 }, zero_point = 0, dtype = "int8", shape = { maxItems = 2 } }

[[policy]]
id = "modest-files"
each = "file"
require = { nbytes = { multipleOf = 2 } }

[[policy]]
id = "modest-models"
each = "model"
require = { nbytes = { maximum = 4096 }, parameters = { maximum = 4096 }, tensors = 1 }
"""
LONGEST_RUN = 10  # seconds
_POLICY_FILE = "policies.toml"
_REPEATED = "<repeated>"


def choose_path(data, generator):
    """Each kind of place is as likely as any other, so a long list does not crowd out the rest."""
    kinds = defaultdict(list)
    for path in all_paths(data):
        kinds[re.sub(r"\d+|(?<=vocab/).*", "", to_pointer(path))].append(path)
    return generator.choice(generator.choice(list(kinds.values())))


def other_value(value, data, generator):
    roll = generator.random()
    if roll < 0.15:
        return copy.deepcopy(value_at(data, choose_path(data, generator)))
    if roll < 0.25:
        return [value]
    if roll < 0.6 and type(value) is int and abs(value) < 2**64:
        return generator.choice([value + 1, value * 2, value // 2, float(value), *NUMBERS])
    return copy.deepcopy(generator.choice(ODD_VALUES))


def other_name(name, generator):
    number = generator.choice(["99", "007", "-1", "²", "9" * 5000])
    renumbered = re.sub(r"\d+", number, name, count=1)
    head, _, tail = name.rpartition(".")
    return generator.choice([name + "x", renumbered, head, tail, f"{name}.{tail}", "", "\ud800"])


def spoil_value(data, generator):
    """Replaces, deletes, repeats or renames one value of `data`, and says which."""
    path = choose_path(data, generator)
    if not path:
        return "nothing"
    parent, key = value_at(data, path[:-1]), path[-1]
    action = generator.choice(["replace"] * 6 + ["delete", "repeat", "rename"])
    if action == "delete":
        del parent[key]
    elif action == "repeat" and isinstance(parent, list):
        parent.insert(key, copy.deepcopy(parent[key]))
    elif action == "repeat":
        parent[f"{key}{_REPEATED}"] = other_value(parent[key], data, generator)
    elif action == "rename" and isinstance(parent[key], str):
        parent[key] = other_name(parent[key], generator)
    elif action == "rename" and isinstance(parent, dict):
        parent[other_name(str(key), generator)] = parent.pop(key)
    else:
        parent[key] = other_value(parent[key], data, generator)
        action = f"replace with {parent[key]!a:.60}"
    return f"{to_pointer(path)!a:.200}: {action}"


def as_json(data):
    return json.dumps(data, default=str).replace(_REPEATED, "").encode()


def spoil_text(path, generator):
    data = parse(decode(path.read_bytes()), path.name)[0].data
    if generator.random() < 0.02:
        return as_json(generator.choice(ODD_VALUES)), ["the whole file"]
    changes = [spoil_value(data, generator) for _ in range(generator.choice([1, 1, 2, 3]))]
    return as_json(data), changes


def spoil_tensor(header, generator):
    """Changes one tensor and lays all out again, so that the rules past the container see it."""
    metadata = header.pop("__metadata__", {})
    name = generator.choice(list(header))
    shape = header[name]["shape"]
    action = generator.choice(["shape", "shape", "dtype", "delete", "rename", "repeat"])
    if action == "shape":
        shapes = [[], [0], [1], shape[1:], shape[::-1], [*shape, 1], [*shape[1:], 0], [3, 5]]
        header[name]["shape"] = generator.choice(shapes)
    elif action == "dtype":
        header[name]["dtype"] = generator.choice(list(DTYPE_SIZES))
    if action in ("rename", "repeat"):
        header[other_name(name, generator)] = dict(header[name])
    if action in ("rename", "delete"):
        del header[name]
    end = 0
    for entry in header.values():
        start, end = end, end + math.prod(entry["shape"]) * DTYPE_SIZES.get(entry["dtype"], 1)
        entry["data_offsets"] = [start, end]
    header["__metadata__"] = metadata
    return b"\1" * end, f"{name}: {action}"


def spoil_safetensors(path, generator):
    raw = path.read_bytes()
    end = 8 + int.from_bytes(raw[:8], "little")
    header, payload = json.loads(raw[8:end]), raw[end:]
    if generator.random() < 0.7 and header.keys() - {"__metadata__"}:
        payload, change = spoil_tensor(header, generator)
    else:
        change = spoil_value(header, generator)
    text = as_json(header)
    return len(text).to_bytes(8, "little") + text + payload, [change]


def spoil_bytes(path, generator):
    raw = bytearray(path.read_bytes())
    places = [generator.randrange(min(len(raw), 8192)) for _ in range(generator.choice([1, 2, 4]))]
    for place in places:
        raw[place] = generator.choice([0, 1, 127, 255, raw[place] ^ 1, raw[place] ^ 2])
    return bytes(raw), [f"bytes {places}"]


def spoil_xml(path, generator):
    """The value of an attribute becomes another of the file, or an odd one, or a line is lost."""
    text = path.read_text("utf-8")
    values = list(re.finditer(r'(?<==")[^"]*(?=")|(?<=<dim>)[^<]*', text))
    old = generator.choice(values if generator.random() < 0.8 else list(re.finditer(".+", text)))
    new = generator.choice([generator.choice(values)[0], "", "0", "1", "-1", "?", "9" * 19, "0,3"])
    spoilt = text[: old.start()] + new + text[old.end() :]
    return spoilt.encode(), [f"{old[0]!r} at {old.start()} to {new!r}"]


SPOILERS = dict.fromkeys(TEXT_SUFFIXES, spoil_text) | {".xml": spoil_xml}
SPOILERS |= {".safetensors": spoil_safetensors, ".gguf": spoil_bytes, ".onnx": spoil_bytes}
SPOILERS |= dict.fromkeys((".tflite", ".task", ".litertlm"), spoil_bytes)
SPOILERS |= {".mlmodel": spoil_bytes, ".mil": spoil_bytes}


def spoilable(folder):
    """All but pointers, and a declared dialect's schema: a fault in that is rightly an error."""
    files = [path for path in sorted(Path(folder).rglob("*")) if path.suffix in SPOILERS]
    files = [path for path in files if not path.name.endswith(".schema.json")]
    return [path for path in files if not path.read_bytes().startswith(b"version https:")]


def add_policies(folder):
    """In a file of their own, since reading them takes longer than most runs."""
    own = Path(folder, "qlint.toml")
    Path(folder, _POLICY_FILE).write_text((own.read_text() if own.exists() else "") + POLICIES)


def trial(folder, path, generator):
    """The errors of a run on a folder with one file spoilt, and what was done to that file."""
    healthy = path.read_bytes()
    spoilt, changes = SPOILERS[path.suffix](path, generator)
    mode = generator.choice(MODES)
    if generator.random() < 0.2:
        mode = {**mode, "config": Path(folder, _POLICY_FILE)}
    if (source := Path(folder, "source")).is_dir():
        mode = {**mode, "against": str(source)}
    path.write_bytes(spoilt)
    try:
        report = qlint.lint(folder, allow_empty=True, **mode)
        # A spoilt model may be none any more, and comparing with nothing is rightly an error.
        errors = [error for error in report.errors if "holds no model to compare" not in error]
        return errors, f"{path} {mode} {changes}"
    finally:
        path.write_bytes(healthy)


def main(seconds, folders):
    generator = random.Random()
    runs = 0
    for source in folders:
        with tempfile.TemporaryDirectory() as scratch:
            folder = shutil.copytree(source, Path(scratch, Path(source).name))
            add_policies(folder)
            files = spoilable(folder)
            deadline = time.monotonic() + seconds / len(folders)
            while files and time.monotonic() < deadline:
                # A run that hangs ends the campaign with a traceback.
                faulthandler.dump_traceback_later(LONGEST_RUN, exit=True)
                errors, change = trial(folder, generator.choice(files), generator)
                for error in errors:
                    print(f"{error:.400}\n    {change}", flush=True)
                runs += 1
    faulthandler.cancel_dump_traceback_later()
    print(runs, "runs")


if __name__ == "__main__":
    main(float(sys.argv[1]), sys.argv[2:])
