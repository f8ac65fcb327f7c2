"""The Espresso files of a compiled Core ML model."""

from qlint.api import Companion, Dialect, Neighbours, Skip, Skipped, value_at

COMPRESSED = b"pbze"


def _detect(data: object) -> bool:
    blobs = value_at(data, ("layer_shapes",))
    return isinstance(blobs, dict) and any(
        isinstance(blob, dict) and len(blob.keys() & set("nkhw")) >= 2 for blob in blobs.values()
    )


def _refuse_compressed(name: str, neighbours: Neighbours, payloads: str) -> None:
    if neighbours.state(name).kind == "file" and neighbours.read(name, 0, 4) == COMPRESSED:
        raise Skipped("compressed", Skip("content", "Compressed with pbze", "content checks"))


dialect = Dialect(
    name="espresso",
    description="Core ML blob shapes (*.espresso.shape), with their .net and .weights",
    views=("tensors", "payloads"),
    build="qlint.rules.dialects.espresso.model:Espresso",
    detect=_detect,
    markers=(("layer_shapes",),),
    names=r".*\.espresso\.shape",
    suffixes=(".shape",),
    companions=(
        Companion(pattern=r"(?P<stem>.*)\.net"),
        Companion(pattern=r".*\.espresso\.weights"),
    ),
    reader=_refuse_compressed,
)
