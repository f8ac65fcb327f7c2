"""A conversion against its source: the sample against a whole comparison, and how it grows."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.growth import grown
from benchmarks.measure import compare, installed, python
from benchmarks.rows import Row, faster, generate, slower

_COMPARE_ALL = """
import gguf, json, numpy, sys
reader, stored = gguf.GGUFReader(sys.argv[1]), numpy.memmap(sys.argv[2], "uint8", "r")
start = 8 + int(stored[:8].view("<u8")[0])
header = json.loads(stored[8:start].tobytes())
header.pop("__metadata__", None)
names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, reader.fields["llama.block_count"].contents())
sources = {names.get_name(name, (".weight",)): entry for name, entry in header.items()}
for tensor in reader.tensors:
    actual = gguf.dequantize(tensor.data, tensor.tensor_type)
    first, end = sources[tensor.name]["data_offsets"]
    data = stored[start + first : start + end]
    expected = gguf.dequantize(data, gguf.GGMLQuantizationType.BF16).reshape(actual.shape)
    key = {"attn_q": "head_count", "attn_k": "head_count_kv"}.get(tensor.name.split(".")[-2])
    if key:
        heads = reader.fields[f"llama.attention.{key}"].contents()
        expected = expected.reshape(heads, 2, -1, actual.shape[1]).swapaxes(1, 2).reshape(actual.shape)
    assert numpy.linalg.norm(actual - expected) < 0.25 * numpy.linalg.norm(expected)
"""  # noqa: E501


def conversion(scratch: Path) -> Iterator[Row]:
    small, large = (generate(scratch, f"{size}_conversion") for size in ("small", "sparse"))
    _require_real_work(large)
    ours, eight_billion, theirs = compare(
        installed("qlint", *_arguments(small)),
        installed("qlint", *_arguments(large)),
        python(_COMPARE_ALL, small / "model.gguf", small / "source/model.safetensors"),
        runs=3,
    )
    work = "Q4_K_M with SmolLM2-135M's shapes, against its source"
    yield faster(work, ours, "comparing every value with `gguf`", theirs, "at least 5")
    work = f"The same for 8B parameters in sparse files, in {eight_billion.megabytes:.0f} MB"
    yield slower(work, eight_billion, "135M", ours, "at most 4, under 300 MB")
    for work, *sizes in (
        ("A conversion of 500 layers", (500, 0), (50, 0)),
        ("A conversion of 16 layers of 160 experts", (16, 160), (16, 16)),
    ):
        folders = (generate(scratch, "narrow_conversion", *each) for each in sizes)
        yield grown(work, *map(_arguments, folders))


def _arguments(folder: Path) -> list[object]:
    return [folder / "model.gguf", "--against", folder / "source", "--fail-on", "note"]


def _require_real_work(folder: Path) -> None:
    """A sample that fell into the holes would compare zeros, which takes less time."""
    show = installed("qlint", "--show", "--format", "json", *_arguments(folder)[:3])
    (model,) = json.loads(subprocess.check_output(show.words))["models"]
    if not min((each["error"] for each in model["fidelity"]["weights"]), default=0):
        raise SystemExit("the sparse files lack the rows that qlint samples")
