"""Many of something that there are usually few of."""

import json

from tests import builders
from tests.rules.dialects.gguf.builder import Weight, gguf_file, split_keys
from tests.support import edited, write

_EMPTY_BLOB = "{n: 1, k: 0, h: 1, w: 1}"


def yaml_documents(count: str) -> None:
    blobs = "".join(f"  blob_{name}: {{n: 1, k: 2, h: 1, w: 1}}\n" for name in "abcdefgh")
    write({"shapes.yaml": f"---\nlayer_shapes:\n{blobs}  empty: {_EMPTY_BLOB}\n" * int(count)})


def inline_ignores(count: str) -> None:
    lines = (
        f"  b{n}x: {_EMPTY_BLOB}  # qlint: ignore[empty-dimension]\n" for n in range(int(count))
    )
    write({"shapes.yaml": "layer_shapes:\n" + "".join(lines)})


def crowded_folder(count: str) -> None:
    for n in range(int(count)):
        manifest = edited(builders.tfjs(), {"/weightsManifest/0/paths/0": f"weights-{n}.bin"})
        write({f"model-{n}.json": manifest})


def ranks(count: str) -> None:
    for rank in range(int(count)):
        write({f"inc_hooks_maxabs_{rank}_{count}.json": builders.inc_fp8(layers=2, rank=rank)})


def gguf_parts(count: str) -> None:
    total = int(count)
    for number in range(1, total + 1):
        keys = {"general.architecture": "acme"} | split_keys(number, total, total)
        part = gguf_file(keys, {f"blk.{number - 1}.ffn_up.weight": Weight((4, 4))})
        write({f"model-{number:05}-of-{total:05}.gguf": part})


def empty_blobs(count: str) -> None:
    blobs = {f"b{n}x": builders.blob(k=0) for n in range(int(count))}
    write({"shapes.json": {"layer_shapes": blobs}})


def violations(count: str) -> None:
    blobs = {f"b{n}x": dict.fromkeys("nkhw", "1") for n in range(int(count) // 4)}
    write({"model.espresso.shape": json.dumps({"layer_shapes": blobs})})
