"""Ten times the input must take at most twelve times the time and the memory."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from benchmarks.measure import compare, installed
from benchmarks.rows import Row, generate, ms, slower

_DIALECTS = (
    *("tensor-cache", "ai-hub", "inc-fp8", "espresso", "mx-dump"),
    *("safetensors", "safetensors index", "tfjs", "aimet"),
)
_ENTRIES, _FAULTS = 5_000, 1_000
_POLICIES = """
[[policy]]
id = "met-by-all"
each = "tensor"
require = { rank = { maximum = 8 } }

[[policy]]
id = "met-by-none"
each = "tensor"
require = { name = { pattern = "^encoder" } }
"""


class Case(NamedTuple):
    work: str
    generator: str
    #: The smaller size.
    size: int
    status: int = 0


_CASES = [
    Case("YAML documents with a finding each", "yaml_documents", 125),
    Case("inline YAML ignores", "inline_ignores", 500),
    Case("`tfjs` manifests without payloads in one folder", "crowded_folder", 200),
    Case("branches of a chat template", "long_template", 600),
    Case("parts of one GGUF model", "gguf_parts", 100),
    Case("ranks of one `inc-fp8` set", "ranks", 51),
]


def grown(work: str, large: list[object], base: list[object], status: int = 0) -> Row:
    """From the arguments of two runs, of which the first has ten times the input."""
    commands = (installed("qlint", *arguments, status=status) for arguments in (large, base))
    ours, tenth = compare(*commands, runs=2)
    time, memory = ours.seconds / tenth.seconds, ours.megabytes / tenth.megabytes
    return (
        work,
        ms(ours),
        f"a tenth: {ms(tenth)}",
        f"{time:.1f}x, memory {memory:.1f}x",
        "at most 12",
    )


def dialects(scratch: Path) -> Iterator[Row]:
    for kind in _DIALECTS:
        for faults in (0, _FAULTS):
            large, base = (
                generate(scratch, "scaled", kind, n * _ENTRIES, n * faults) for n in (10, 1)
            )
            work = f"`{kind}`, {10 * _ENTRIES:,} entries, {10 * faults:,} faults"
            yield grown(work, [large], [base], status=int(faults > 0))


def growth(scratch: Path) -> Iterator[Row]:
    for work, generator, size, status in _CASES:
        large, base = (generate(scratch, generator, n * size) for n in (10, 1))
        yield grown(f"{10 * size:,} {work}", [large], [base], status)


def tables(scratch: Path) -> Iterator[Row]:
    """The first three layers are dense, and hold next to none of the tensors."""
    large, base = (generate(scratch, "large_checkpoint", 3 + layers) for layers in (30, 3))
    yield grown("A checkpoint with 30 layers of experts, against its table", [large], [base])


def policies(scratch: Path) -> Iterator[Row]:
    config = scratch / "policies.toml"
    config.write_text(_POLICIES)
    large, base = (generate(scratch, "scaled", "tensor-cache", n * _ENTRIES, 0) for n in (10, 1))
    work = f"Policies on {10 * _ENTRIES:,} tensors, of which each breaks one"
    yield grown(work, ["--config", config, large], ["--config", config, base], status=1)


def baseline(scratch: Path) -> Iterator[Row]:
    folder = generate(scratch, "empty_blobs", 50_000)
    first, again = scratch / "first.yaml", scratch / "again.yaml"
    (writing,) = compare(installed("qlint", folder, "--write-baseline", first), runs=1)
    shutil.copy(first, again)
    (rewriting,) = compare(installed("qlint", folder, "--write-baseline", again), runs=1)
    work = "Rewriting an unchanged baseline of 50,000 entries"
    yield slower(work, rewriting, "writing it", writing, "about 1")


def flood(scratch: Path) -> Iterator[Row]:
    folder = generate(scratch, "violations", 1_000_000)
    (cost,) = compare(installed("qlint", folder, status=1), runs=1)
    yield (
        "A million schema violations",
        f"{ms(cost)}, {cost.megabytes:.0f} MB",
        "",
        "",
        "under 1 GiB",
    )
