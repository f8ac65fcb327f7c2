"""The two containers: a zip archive, and the legacy stream of five pickles and the storages."""

import io
import os
import re
import zlib
from functools import partial
from itertools import pairwise

from qlint.analysis.payloads import pointers_cause
from qlint.api import Document, Neighbours, Skip, Skipped, Unreadable, plural
from qlint.rules.dialects.checkpoints import LEGACY_MAGIC, MAGIC
from qlint.rules.dialects.checkpoints.container import skip_if_left_to_index
from qlint.rules.dialects.checkpoints.torch.listing import Listing
from qlint.rules.dialects.checkpoints.torch.opcodes import Damaged, Pickle, TooLarge, Unsupported
from qlint.rules.dialects.checkpoints.torch.uses import is_for_loader, is_trainer_state
from qlint.rules.readers.file_kinds import COPY_AGAIN, describe_other_kind, unfetched
from qlint.rules.readers.zip import STORED, Archive, BadZip, DirectoryTooLarge, Member, NoDirectory

MAX_PICKLE_BYTES = 32 << 20
_TOO_LONG = f"more than {MAX_PICKLE_BYTES >> 20} MiB"
#: Only reading a legacy file's pickles shows where they end.
_LEGACY_READS = (1 << 18, 1 << 22, MAX_PICKLE_BYTES)
_COUNT_BYTES = 8
#: torch starts each record's data at a multiple of 64, and ends it with a descriptor.
_ALIGNMENT, _DESCRIPTOR_BYTES = 64, (16, 24)
#: OpenVINO and ncnn name their weights after the graph, which may be named after its source.
_GRAPH_SUFFIXES = (".xml", ".param")
_POINTER = "qlint.rules.dialects.checkpoints.translation:TranslatedPointer"


def read_checkpoint(name: str, neighbours: Neighbours, payloads: str) -> Document:
    skip_if_left_to_index(name, neighbours, payloads)
    state = neighbours.state(name)
    if state.kind == "pointer":
        if is_for_loader(name, neighbours) and not _has_graph(name, neighbours):
            return unfetched(state, payloads, _POINTER)
        raise _unread(name, pointers_cause(state))
    head = neighbours.read(name, 0, 64)
    try:
        if head.startswith(b"PK\x03\x04"):
            return _read_zip(name, neighbours)
        if re.match(LEGACY_MAGIC, head, re.DOTALL):
            return _read_legacy(name, neighbours)
    except Unsupported as opcode:
        raise _unread(name, f"The pickle uses the opcode {opcode}") from None
    except Damaged as damage:
        raise Unreadable(f"the pickle {damage}", help=COPY_AGAIN) from None
    except (TooLarge, DirectoryTooLarge) as excess:
        what = f"pickle has {excess}" if isinstance(excess, TooLarge) else f"zip archive {excess}"
        if is_for_loader(name, neighbours):
            raise Unreadable(f"the {what}", rule="input-too-large") from None
        raise _unread(name, f"The {what}") from None
    except NoDirectory:
        message = "the file is truncated or padded: its zip archive has no directory at its end"
        raise Unreadable(message, help=COPY_AGAIN) from None
    except BadZip as damage:
        raise Unreadable(f"the zip archive {damage}", help=COPY_AGAIN) from None
    raise _no_checkpoint(name, _describe(head), neighbours)


def _unread(name: str, cause: str) -> Skipped:
    skip = None if is_trainer_state(name) else Skip("format", cause, "content checks")
    return Skipped(f"not read: {cause}", skip)


def _has_graph(name: str, neighbours: Neighbours) -> bool:
    stem = os.path.splitext(name)[0]
    return any(stem + suffix in neighbours.names() for suffix in _GRAPH_SUFFIXES)


def _describe(head: bytes) -> str | None:
    if not head:
        return "empty"
    if head.startswith((b"PK", b"\x80\x02")) and len(head) < 14:
        return f"truncated to {plural(len(head), 'byte')}"
    return "safetensors" if re.match(MAGIC, head, re.DOTALL) else describe_other_kind(head)


def _no_checkpoint(name: str, kind: str | None, neighbours: Neighbours) -> Exception:
    """Much else is called `.pt`, `.pth`, `.ckpt` or `.bin`, such as Python's own path files."""
    is_needed = is_for_loader(name, neighbours)
    may_be_path_file = name.endswith(".pth") and kind in (None, "empty")
    if may_be_path_file or is_trainer_state(name) or _has_graph(name, neighbours):
        return Skipped("not a PyTorch checkpoint")
    if kind is None and not is_needed:
        return _unread(name, "A file is not in a format of torch.save")
    return Unreadable(
        f"the file is {f'{kind}, and ' if kind else ''}not a PyTorch checkpoint",
        help="give it the suffix .safetensors" if kind == "safetensors" else COPY_AGAIN,
        severity=None if is_needed else "warning",
    )


def _read_zip(name: str, neighbours: Neighbours) -> Listing:
    archive = Archive(partial(neighbours.read, name), neighbours.state(name).size)
    if not any(each.name.rpartition("/")[2] == "data.pkl" for each in archive.members):
        if is_for_loader(name, neighbours):
            raise BadZip("has no data.pkl, and so is not a PyTorch checkpoint")
        raise _unread(name, "A file is not in a format of torch.save")
    top = archive.members[0].name.partition("/")[0] + "/"
    records = {e.name.removeprefix(top): e for e in archive.members if e.name.startswith(top)}
    if "constants.pkl" in records:
        raise _unread(name, "A file is a TorchScript program")
    if "data.pkl" not in records:
        raise BadZip("does not have data.pkl directly under one top folder")
    if "version" not in records and ".data/version" not in records:
        raise BadZip("lacks the record of its version")

    def content(record: Member) -> bytes:
        if max(record.size, record.stored_size) > MAX_PICKLE_BYTES:
            raise TooLarge(_TOO_LONG)
        raw = neighbours.read(name, archive.data_start(record), record.stored_size)
        try:
            if record.method != STORED:
                return zlib.decompressobj(-zlib.MAX_WBITS).decompress(raw, record.size + 1)
        except zlib.error:
            raise BadZip(f"has a {record.name} that cannot be inflated") from None
        return raw

    main = records["data.pkl"]
    start, raw = archive.data_start(main), content(main)
    listing = Listing(Pickle(io.BytesIO(raw)), start if main.method == STORED else None)
    listing.data["end"] = archive.end
    listing.data["is_pickle_intact"] = main.crc in (0, zlib.crc32(raw))
    if "byteorder" in records and content(records["byteorder"]) == b"big":
        listing.data["byte_order"] = "big"
    known = _aligned_starts(archive) if neighbours.is_remote else {}
    starts = known if known.get(main) == start else {}
    for key, storage in listing.storages.items():
        if record := records.get(f"data/{key}"):
            storage["size"], storage["crc"] = record.size, record.crc
            storage["compressed"] = record.method != STORED or record.size != record.stored_size
            storage["start"] = starts.get(record) or archive.data_start(record)
    return listing


def _aligned_starts(archive: Archive) -> dict[Member, int]:
    """Where torch's own writer puts the data. Asking each record would take a request."""
    starts = {}
    for record, following in pairwise(archive.members):
        for descriptor in _DESCRIPTOR_BYTES:
            start = following.header_start - descriptor - record.stored_size
            if start > record.header_start and start % _ALIGNMENT == 0:
                starts[record] = start
    return starts


def _read_legacy(name: str, neighbours: Neighbours) -> Listing:
    size = neighbours.state(name).size
    main, keys, position = _legacy_pickles(name, neighbours)
    listing = Listing(main, 0)
    for key in keys:
        if key not in main.storages:
            raise Damaged("lists a storage that no tensor uses")
        storage, declared = listing.storages[key], main.storages[key]
        if declared.dtype is None:
            raise _unread(name, "A storage is of an unknown class")
        start, length = position + _COUNT_BYTES, storage["nbytes"]
        if length < 0 or "start" in storage:
            raise Damaged("has a storage of negative size, or lists one twice")
        if start <= size and not neighbours.is_remote:
            count = int.from_bytes(neighbours.read(name, position, _COUNT_BYTES), "little")
            if count != declared.elements:
                message = f"storage {key} does not start with the size that the pickle gives it"
                raise Unreadable(message, help=COPY_AGAIN, span=(position, start))
        storage.update(start=start, size=length)
        position = start + length
    listing.data["end"] = position
    return listing


def _legacy_pickles(name: str, neighbours: Neighbours) -> tuple[Pickle, list[str], int]:
    """The saved object, the keys of its storages in the order of their data, and their end."""
    for length in _LEGACY_READS:
        raw = neighbours.read(name, 0, length)
        stream = io.BytesIO(raw)
        try:
            *_, main, keys = [Pickle(stream) for _ in range(5)]
        except Damaged:
            if stream.tell() < len(raw):
                raise
            if len(raw) < length:
                raise Damaged("breaks off, so the file is truncated") from None
            continue
        if type(keys.root) is not list or not all(isinstance(key, str) for key in keys.root):
            raise Damaged("is not followed by the keys of its storages")
        return main, keys.root, stream.tell()
    raise TooLarge(_TOO_LONG)
