"""Writing projects to disk, editing manifests, and listing findings in a comparable form."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import qlint
from qlint.api.paths import split_pointer

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
QLINT = [sys.executable, "-m", "qlint"]
DELETE = object()


def write(files, folder="."):
    """Bytes and text are written as they are, and anything else as indented JSON."""
    for name, content in files.items():
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, str | bytes):
            content = json.dumps(content, indent=2) + "\n"
        path.write_bytes(content.encode() if isinstance(content, str) else content)


def edited(data, changes):
    """A copy with the value at each JSON pointer replaced, or deleted."""
    data = copy.deepcopy(data)
    for pointer, value in changes.items():
        *steps, last = split_pointer(pointer)
        parent = data
        for step in steps:
            parent = parent[int(step) if isinstance(parent, list) else step]
        key = int(last) if isinstance(parent, list) else last
        if value is DELETE:
            del parent[key]
        else:
            parent[key] = copy.deepcopy(value)
    return data


def lint(paths=".", **options):
    report = qlint.lint(paths, allow_empty=True, **options)
    assert report.errors == []
    return report


def found(paths=".", **options):
    """Every finding as "E rule file#pointer"."""
    return _listed(lint(paths, **options))


def _listed(report):
    return [
        f"{each.severity[0].upper()} {each.rule} {each.path}#{each.pointer}"
        for each in report.findings
    ]


def found_in(name, data, **options):
    """Every finding of one manifest, written to the working folder, as "E rule pointer"."""
    write({name: data})
    report = lint(name, **options)
    assert report.files, "the file was not recognised"
    return [each.replace(f"{name}#", "").rstrip() for each in _listed(report)]


def skipped(paths=".", **options):
    return {file.path: file.skipped_checks for file in lint(paths, **options).files}


def lfs_pointer(size):
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize {size}\n"


def spawn(*command, env=None, **options):
    merged = {**os.environ, **(env or {})}
    options = {"capture_output": True, "text": True, "timeout": 500, **options}
    return subprocess.run([*map(str, command)], env=merged, check=False, **options)


def succeed(*command, **options):
    result = spawn(*command, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout
