"""qlint beside the least that any tool would have to do."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Command, compare, installed, python
from benchmarks.rows import Row, faster, generate, slower

_SCHEMA = Path(__file__).parent.parent / "schemas/inc-fp8.schema.json"
_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
_READ_ALL = """
import os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            file.read()
"""
_PARSE_CHECKPOINT = """
import json, os, sys
os.chdir(sys.argv[1])
index = json.load(open("model.safetensors.index.json"))
for shard in set(index["weight_map"].values()):
    with open(shard, "rb") as file:
        json.loads(file.read(int.from_bytes(file.read(8), "little")))
"""


def files(scratch: Path) -> Iterator[Row]:
    for count, runs, target in ((1, 9, 8), (32, 3, 40)):
        paths = sorted(generate(scratch, "calibrations", count).glob("*/*"))
        schema_check = installed("check-jsonschema", "--schemafile", _SCHEMA, *paths)
        ours, theirs = compare(installed("qlint", *paths), schema_check, runs=runs)
        work = f"{count} x {paths[0].stat().st_size / 1e6:.1f} MB `inc-fp8`"
        yield faster(work, ours, "check-jsonschema", theirs, f"at least {target}")


def small(scratch: Path) -> Iterator[Row]:
    (path,) = generate(scratch, "small").iterdir()
    ours, theirs = compare(installed("qlint", path), python(_LOAD, path), runs=31)
    yield slower("One small manifest", ours, "`json.load`", theirs, "at most 4")


def walk(scratch: Path) -> Iterator[Row]:
    folder = generate(scratch, "haystack")
    ours, theirs = compare(installed("qlint", folder), python(_READ_ALL, folder), runs=7)
    yield slower("20,000 unrelated files of 1 kB", ours, "reading them", theirs, "at most 3")


def checkpoint(scratch: Path) -> Iterator[Row]:
    folder = generate(scratch, "large_checkpoint")
    ours, theirs = compare(installed("qlint", folder), python(_PARSE_CHECKPOINT, folder), runs=7)
    work = "163 shards with DeepSeek-V3's shapes"
    yield slower(work, ours, "parsing the index and each header", theirs, "at most 7")


def tokenizer(scratch: Path) -> Iterator[Row]:
    folder = generate(scratch, "large_tokenizer")
    path = folder / "tokenizer.json"
    ours, theirs = compare(installed("qlint", folder), python(_LOAD, path), runs=9)
    work = f"A model with a chat template and a tokenizer of {path.stat().st_size / 1e6:.0f} MB"
    yield slower(work, ours, "`json.load` of the tokenizer", theirs, "at most 2.5")


def encodings(scratch: Path) -> Iterator[Row]:
    (path,) = generate(scratch, "huge_encodings").iterdir()
    ours, theirs = compare(installed("qlint", path), python(_LOAD, path), runs=2)
    work = f"{path.stat().st_size / 1e6:.0f} MB `aimet`"
    yield slower(work, ours, "`json.load`", theirs, "at most 3")
    yield (
        f"{work}, peak memory",
        f"{ours.megabytes:.0f} MB",
        f"`json.load`: {theirs.megabytes:.0f} MB",
        f"{ours.megabytes / theirs.megabytes:.2f}x",
        "at most 1.5",
    )


def payloads(scratch: Path) -> Iterator[Row]:
    folders = [generate(scratch, "payloads", size, 10, "sparse") for size in (100_000, 1)]
    ours, theirs = compare(*(installed("qlint", folder) for folder in folders), runs=15)
    yield slower("100 GB of sparse shards", ours, "1 MB of shards", theirs, "about 1")
    folder = generate(scratch, "payloads", 2000, 8, "")
    md5sum = Command(["md5sum", *map(str, folder.glob("*.bin"))])
    ours, theirs = compare(installed("qlint", "--deep", folder), md5sum, runs=3)
    work = f"`--deep` on 8 shards of 250 MB, in {ours.megabytes:.0f} MB"
    yield faster(work, ours, "`md5sum`", theirs, "at least 1.5")


def checksums(scratch: Path) -> Iterator[Row]:
    folder = generate(scratch, "summed_checkpoint", 2000, 8)
    sha256sum = Command(["sha256sum", *map(str, folder.glob("*.safetensors"))])
    ours, theirs = compare(installed("qlint", "--deep", folder), sha256sum, runs=3)
    work = "`--deep` on 8 shards of 250 MB with `SHA256SUMS`"
    yield faster(work, ours, "`sha256sum`", theirs, "at least 1.5")
