"""The outside of a `.safetensors` file: a 64-bit length, that much JSON, and then the data."""

import re

from qlint.api import Document, JsonHeader, Neighbours, Skipped, Unreadable, plural, value_at
from qlint.rules.dialects.checkpoints import INDEX_NAME, MAGIC, SUFFIX
from qlint.rules.readers.file_kinds import describe_other_kind, unfetched

LENGTH_BYTES = 8
_LONGEST_HEADER = 100_000_000  # the real reader's limit


def shards_by_index(neighbours: Neighbours) -> dict[str, set[str] | None]:
    """The files that each index of the folder names. None for an index that cannot be read."""

    def read(index: str) -> set[str] | None:
        shards = value_at(neighbours.data(index, "index"), ("weight_map",))
        if not isinstance(shards, dict):
            return None
        named = {shard for shard in shards.values() if isinstance(shard, str)}
        return {shard.removeprefix("./") for shard in named}

    def read_all() -> dict[str, set[str] | None]:
        return {name: read(name) for name in neighbours.names() if re.fullmatch(INDEX_NAME, name)}

    return neighbours.remember(shards_by_index, read_all)


def is_shard(name: str, neighbours: Neighbours) -> bool:
    return any(each is None or name in each for each in shards_by_index(neighbours).values())


def index_of(name: str, neighbours: Neighbours) -> str | None:
    indexes = shards_by_index(neighbours)
    return min((index for index, shards in indexes.items() if name in (shards or ())), default=None)


def skip_if_left_to_index(name: str, neighbours: Neighbours, payloads: str) -> None:
    state = neighbours.state(name)
    if payloads == "skip" and is_shard(name, neighbours):
        raise Skipped("a payload, and payloads are turned off")
    if state.kind == "pointer" and is_shard(name, neighbours):
        raise Skipped(f"a {state.keeper} pointer, whose size is checked through its index")


def is_binary(name: str, neighbours: Neighbours) -> bool:
    """Whether a manifest is a weight file. The other kind is an index, which is text."""
    if name.lower().endswith(SUFFIX):
        return True
    is_file = neighbours.state(name).kind == "file"
    return is_file and re.match(MAGIC, neighbours.read(name, 0, 64), re.DOTALL) is not None


def data_start(name: str, neighbours: Neighbours) -> int:
    return LENGTH_BYTES + int.from_bytes(neighbours.read(name, 0, LENGTH_BYTES), "little")


def read_header(name: str, neighbours: Neighbours, payloads: str) -> Document | JsonHeader | None:
    if not is_binary(name, neighbours):
        return None
    state = neighbours.state(name)
    skip_if_left_to_index(name, neighbours, payloads)
    if state.kind == "pointer":
        return unfetched(
            state, payloads, "qlint.rules.dialects.checkpoints.translation:TranslatedPointer"
        )
    length = _header_length(neighbours.read(name, 0, 64), state.size)
    return JsonHeader(neighbours.read(name, LENGTH_BYTES, length), LENGTH_BYTES, "header")


def _header_length(head: bytes, file_size: int) -> int:
    def damaged(message: str, advice: str | None = "copy or download the file again") -> Unreadable:
        return Unreadable(message, help=advice, span=(0, min(file_size, LENGTH_BYTES)))

    if len(head) < LENGTH_BYTES:
        raise damaged(f"the file is truncated: it has {plural(len(head), 'byte')}")
    length = int.from_bytes(head[:LENGTH_BYTES], "little")
    if length > _LONGEST_HEADER:
        if impostor := describe_other_kind(head):
            raise damaged(f"the file is {impostor}, not safetensors")
        # The length is not shown: it would spell the first bytes of whatever a link points at.
        raise damaged(
            f"the header claims more than the {_LONGEST_HEADER} bytes that the format allows",
            "the file is corrupt, or is not safetensors",
        )
    if LENGTH_BYTES + length > file_size:
        raise damaged(
            f"the file is truncated: it has {file_size} bytes, but its header claims {length}"
        )
    if length == 0:
        raise damaged("the header is empty")
    return length
