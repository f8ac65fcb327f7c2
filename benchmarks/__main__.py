"""Usage: python -m benchmarks [files|small|walk|scaling|memory|payloads ...]"""

import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Command, Cost, compare, installed, python

Row = tuple[str, str, str, str, str]

_SCHEMA = Path(__file__).parent.parent / "schemas/inc-fp8.schema.json"
_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
_READ_ALL = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            file.read()
"""
_KINDS = (
    *("tensor-cache", "ai-hub", "inc-fp8", "espresso", "mx-dump"),
    *("safetensors", "safetensors index", "tfjs", "aimet"),
)
_ENTRIES, _FAULTS = 5_000, 1_000


def generate(scratch: Path, *recipe: object) -> Path:
    folder = scratch / "-".join(map(str, recipe))
    command = [sys.executable, "-m", "benchmarks.inputs", str(folder), *map(str, recipe)]
    subprocess.run(command, check=True)
    return folder


def _ms(cost: Cost) -> str:
    return f"{cost.seconds * 1000:,.0f} ms"


def _slower(work: str, ours: Cost, other: str, theirs: Cost, target: str) -> Row:
    return (
        work,
        _ms(ours),
        f"{other}: {_ms(theirs)}",
        f"{ours.seconds / theirs.seconds:.2f}x",
        target,
    )


def files(scratch: Path) -> Iterator[Row]:
    for count, runs, target in ((1, 9, 6), (32, 3, 20)):
        paths = sorted(generate(scratch, "calibrations", count).glob("*/*"))
        schema_check = installed("check-jsonschema", "--schemafile", _SCHEMA, *paths)
        ours, theirs = compare(installed("qlint", *paths), schema_check, runs=runs)
        work = f"{count} x {paths[0].stat().st_size / 1e6:.1f} MB `inc-fp8`"
        faster = f"{theirs.seconds / ours.seconds:.1f}x faster"
        yield work, _ms(ours), f"check-jsonschema: {_ms(theirs)}", faster, f"at least {target}"
        if count == 1:
            ours, theirs = compare(installed("qlint", *paths), python(_LOAD, *paths), runs=21)
            yield _slower(work, ours, "`json.load`", theirs, "under 5")


def small(scratch: Path) -> Iterator[Row]:
    (path,) = generate(scratch, "small").iterdir()
    ours, theirs = compare(installed("qlint", path), python(_LOAD, path), runs=31)
    yield _slower("One small manifest", ours, "`json.load`", theirs, "at most 4")


def walk(scratch: Path) -> Iterator[Row]:
    folder = generate(scratch, "haystack")
    ours, theirs = compare(installed("qlint", folder), python(_READ_ALL, folder), runs=7)
    yield _slower("20,000 unrelated files of 1 kB", ours, "reading them", theirs, "at most 3")


def scaling(scratch: Path) -> Iterator[Row]:
    for kind in _KINDS:
        for faults in (0, _FAULTS):
            folders = (generate(scratch, "scaled", kind, n * _ENTRIES, n * faults) for n in (10, 1))
            commands = (installed("qlint", folder, status=int(faults > 0)) for folder in folders)
            large, base = compare(*commands, runs=2)
            work = f"`{kind}`, {10 * _ENTRIES:,} entries, {10 * faults:,} faults"
            time, memory = (
                f"{ours / theirs:.1f}x" for ours, theirs in zip(large, base, strict=True)
            )
            yield (
                work,
                _ms(large),
                f"a tenth: {_ms(base)}",
                f"{time}, memory {memory}",
                "at most 12",
            )


def memory(scratch: Path) -> Iterator[Row]:
    (path,) = generate(scratch, "huge_encodings").iterdir()
    ours, theirs = compare(installed("qlint", path), python(_LOAD, path), runs=1)
    yield (
        f"Peak memory, {path.stat().st_size / 1e6:.0f} MB `aimet`",
        f"{ours.megabytes:.0f} MB in {ours.seconds:.1f} s",
        f"`json.load`: {theirs.megabytes:.0f} MB in {theirs.seconds:.1f} s",
        f"{ours.megabytes / theirs.megabytes:.2f}x",
        "at most 1.5",
    )


def payloads(scratch: Path) -> Iterator[Row]:
    folders = [generate(scratch, "payloads", size, 10, "sparse") for size in (100_000, 1)]
    ours, theirs = compare(*(installed("qlint", folder) for folder in folders), runs=15)
    yield _slower("100 GB of sparse shards", ours, "1 MB of shards", theirs, "about 1")
    folder = generate(scratch, "payloads", 2000, 10, "")
    md5sum = Command(["md5sum", *map(str, folder.glob("*.bin"))])
    only = installed("qlint", "--deep", "--select", "checksum-mismatch", folder)
    checksums, both, theirs = compare(only, installed("qlint", "--deep", folder), md5sum, runs=3)
    for work, cost, target in (
        ("checksums", checksums, "at most 1.5"),
        ("with the NaN scan", both, ""),
    ):
        label = f"`--deep` on 2 GB, {work}, in {cost.megabytes:.0f} MB"
        yield _slower(label, cost, "`md5sum`", theirs, target)


def main() -> None:
    cases = {case.__name__: case for case in (files, small, walk, memory, payloads, scaling)}
    if unknown := set(sys.argv[1:]) - cases.keys():
        raise SystemExit(f"unknown: {', '.join(unknown)}. {__doc__}")
    print(f"Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}\n")
    print("| Work | qlint | Against | Ratio | Target |\n|---|---|---|---|---|")
    for name in sys.argv[1:] or cases:
        with tempfile.TemporaryDirectory() as scratch:
            for row in cases[name](Path(scratch)):
                print("| " + " | ".join(row) + " |", flush=True)


main()
