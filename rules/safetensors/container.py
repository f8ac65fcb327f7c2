"""The outside of a `.safetensors` file: a 64-bit length, that much JSON, and then the data."""

import re

from qlint.api import Neighbours, Skipped, Unreadable, plural, value_at
from qlint.rules.safetensors import INDEX_NAME

LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # the real reader's limit


def shards_by_index(neighbours: Neighbours) -> dict[str, set[str] | None]:
    """The files that each index of the folder names. None for an index that cannot be read."""

    def read(index: str) -> set[str] | None:
        shards = value_at(neighbours.data(index, "index"), ("weight_map",))
        if not isinstance(shards, dict):
            return None
        return {shard.removeprefix("./") for shard in shards.values() if isinstance(shard, str)}

    def read_all() -> dict[str, set[str] | None]:
        return {name: read(name) for name in neighbours.names() if re.fullmatch(INDEX_NAME, name)}

    return neighbours.remember(shards_by_index, read_all)


def is_shard(name: str, neighbours: Neighbours) -> bool:
    return any(each is None or name in each for each in shards_by_index(neighbours).values())


def read_header(name: str, neighbours: Neighbours, payloads: str) -> bytes:
    if payloads == "skip" and is_shard(name, neighbours):
        raise Skipped("a payload, and payloads are turned off")
    state = neighbours.state(name)
    if state.kind == "pointer":
        if is_shard(name, neighbours):
            raise Skipped("a Git LFS pointer, whose size is checked through its index")
        raise Unreadable(
            f"the file is a Git LFS pointer to {state.size} bytes, so its header was not checked",
            rule="payload-not-downloaded" if payloads == "require" else "lfs-pointer",
            help="run `git lfs pull`",
        )
    head = neighbours.read(name, 0, 64)
    length = header_length(head, state.size)
    return neighbours.read(name, LENGTH_BYTES, length)


def header_length(head: bytes, file_size: int) -> int:
    advice = "copy or download the file again"
    if len(head) < LENGTH_BYTES:
        raise Unreadable(f"the file is truncated: it has {plural(len(head), 'byte')}", help=advice)
    length = int.from_bytes(head[:LENGTH_BYTES], "little")
    if length > _LONGEST_HEADER:
        if head.lstrip().lower().startswith((b"<!doctype", b"<html")):
            raise Unreadable("the file is a web page, not safetensors", help=advice)
        if head.startswith(b"PK\x03\x04"):
            raise Unreadable("the file is a zip archive, as torch.save writes, not safetensors")
        raise Unreadable(
            f"the header claims {length} bytes, but the format allows {_LONGEST_HEADER}",
            help="the file is corrupt, or is not safetensors",
        )
    if LENGTH_BYTES + length > file_size:
        message = f"the file is truncated: it has {file_size} bytes, but its header claims {length}"
        raise Unreadable(message, help=advice)
    if length == 0:
        raise Unreadable("the header is empty", help=advice)
    return length
