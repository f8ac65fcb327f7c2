"""A model or a bundle of models: its parsed form, or the one reason why it has none."""

import struct
from collections.abc import Collection, Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from qlint.api import Document, Neighbours, Path, Region, Skipped, Unreadable, plural, quote
from qlint.rules.dialects.litert import layouts
from qlint.rules.readers import zip as zips
from qlint.rules.readers.file_kinds import COPY_AGAIN, describe_other_kind, unfetched
from qlint.rules.readers.flatbuffer import (
    MAX_DECODED_BYTES,
    FlatBuffer,
    Layout,
    Malformed,
    Pages,
    TooLarge,
)

Entry = dict[str, Any]

METADATA = "model_metadata"
_VERSION = 3
_HEAD_BYTES = 128
_MOST_MEMBERS, _DEEPEST_BUNDLE = 256, 4
_LITERTLM_HEAD = struct.Struct("<8xI12xQ")
_MODEL_SECTION = 3
_KINDS = {
    ".tflite": "a LiteRT model",
    ".task": "a zip archive",
    ".litertlm": "a LiteRT-LM bundle",
}


class _LitertDocument(Document):
    def __init__(self, data: Entry, buffers: Mapping[Path, FlatBuffer]) -> None:
        super().__init__(data)
        self._buffers = buffers
        self.definition = "bundle" if "models" in data else None

    def locate(self, paths: Collection[Path]) -> Mapping[Path, Region]:
        return {path: self._region(path) for path in paths}

    def _region(self, path: Path) -> Region:
        for length in range(len(path), -1, -1):
            if buffer := self._buffers.get(path[:length]):
                return buffer.locate(path[length:])
        return Region(0, 0)


def read_litert(name: str, neighbours: Neighbours, payloads: str) -> Document:
    state = neighbours.state(name)
    if state.kind == "pointer":
        return unfetched(state, payloads, "qlint.analysis.payloads:Unfetched")
    pages = Pages(partial(neighbours.read, name), state.size)
    head = pages.take(0, _HEAD_BYTES)
    kind = _kind_of(head)
    _require_fitting_name(name, kind, head)
    reader = _Reader(pages)
    data: Entry = {"models": reader.models}
    if kind == ".tflite":
        data = reader.model((), "the file", 0, state.size)
    elif kind == ".task":
        reader.task((), 0, state.size)
    else:
        reader.litertlm()
    return _LitertDocument(data, reader.buffers)


def _kind_of(head: bytes) -> str | None:
    """The suffix that suits the content. MediaPipe puts zeros before each entry of a zip."""
    if head[4:8] == b"TFL3":
        return ".tflite"
    if head.startswith(b"LITERTLM"):
        return ".litertlm"
    return ".task" if head.lstrip(b"\0").startswith(b"PK\x03\x04") else None


def _require_fitting_name(name: str, kind: str | None, head: bytes) -> None:
    suffix = next((each for each in _KINDS if name.lower().endswith(each)), kind or ".tflite")
    # MediaPipe's language models for the web are bare models named .task.
    if kind == suffix or (kind, suffix) == (".tflite", ".task"):
        return
    if not head:
        raise Unreadable("the file is empty", help=COPY_AGAIN)
    span = 0, min(len(head), 8)
    wanted = "a MediaPipe bundle" if suffix == ".task" else _KINDS[suffix]
    if kind:
        advice = "unpack it, or give it the suffix" if kind == ".task" else "give it the suffix"
        message = f"the file is {_KINDS[kind]}, not {wanted}"
        raise Unreadable(message, help=f"{advice} {kind}", span=span)
    if other_kind := describe_other_kind(head):
        raise Unreadable(f"the file is {other_kind}, not {wanted}", help=COPY_AGAIN, span=span)
    if suffix == ".task" and len(head) > 4 and b"\0" not in head:
        raise Skipped("not a model file")  # task runners use the suffix for text
    if len(head) < 8:
        fault = f"is truncated: it has only {plural(len(head), 'byte')}"
    else:
        fault = f"does not start as {wanted} does" if any(head) else "starts with zeros"
    raise Unreadable(f"the file {fault}", help=COPY_AGAIN, span=span)


def buffer_range(buffer: Entry, model_start: int) -> tuple[int, int]:
    """Where its bytes start in the file, and how many they are."""
    if buffer.get("data", {}).get("count"):
        return buffer["data"]["start"], buffer["data"]["count"]
    if buffer.get("offset", 0) > 1:  # 1 is the converter's placeholder
        return model_start + buffer["offset"], buffer.get("size", 0)
    return model_start, 0


class _Reader:
    """`label` is what a message calls the range: the file, or one of its members."""

    def __init__(self, pages: Pages) -> None:
        self._pages = pages
        self._members = 0
        self.models: dict[str, Entry] = {}
        self.buffers: dict[Path, FlatBuffer] = {}

    def model(self, at: Path, label: str, start: int, end: int) -> Entry:
        if _kind_of(self._pages.take(start, min(end - start, 8))) != ".tflite":
            message = f"{label} does not start as a LiteRT model does"
            raise Unreadable(message, help=COPY_AGAIN, span=(start, min(end, start + 8)))
        model = self._decode(at, layouts.MODEL, label, start, end)
        model["start"] = start
        span = start, start + 8
        if (version := model.get("version", 0)) != _VERSION:
            message = f"{label} has the schema version {version}, but LiteRT reads only {_VERSION}"
            raise Unreadable(message, span=span)
        if not model.get("subgraphs"):
            raise Unreadable(f"{label} holds no subgraph", span=span)
        ranges = [buffer_range(buffer, start) for buffer in model.get("buffers", ())]
        ends = [first + length for first, length in ranges]
        ends += [
            start + each["large_custom_options_offset"] + each.get("large_custom_options_size", 0)
            for graph in model["subgraphs"]
            for each in graph.get("operators", ())
            if "large_custom_options_offset" in each
        ]
        if max(ends, default=0) > end:
            raise _truncated(label, start, end, max(ends))
        for entry in model.get("metadata", ()):
            index = entry.get("buffer", 0)
            if entry.get("name") == "TFLITE_METADATA" and index < len(ranges):
                model[METADATA] = self._metadata((*at, METADATA), label, *ranges[index])
                model["files"] = self._appended_files(start, end)
                break
        return model

    def _metadata(self, at: Path, label: str, start: int, length: int) -> Entry:
        label = f"the metadata of {label}"
        if length < 8 or self._pages.take(start + 4, 4) != b"M001":
            advice = "MediaPipe refuses the model: write its metadata again"
            span = start, start + min(length, 8)
            raise Unreadable(f"{label} lacks its identifier", help=advice, span=span)
        return self._decode(at, layouts.METADATA, label, start, start + length)

    def _appended_files(self, start: int, end: int) -> dict[str, Entry]:
        """A damaged archive leaves out what cannot be had, which a rule then misses."""
        files = {}
        with suppress(zips.BadZip):
            archive = self._archive(start, end)
            for member in archive.members:
                files[member.name] = {
                    "start": start + archive.data_start(member),
                    "count": member.stored_size,
                    "is_compressed": member.method != zips.STORED,
                }
        return files

    def _archive(self, start: int, end: int) -> zips.Archive:
        def read(offset: int, length: int) -> bytes:
            return self._pages.take(start + offset, length)

        return zips.Archive(read, end - start)

    def task(self, outer: tuple[str, ...], start: int, end: int) -> None:
        """`outer` names the members that lead to this bundle, if it lies within another."""
        label = _member_label(outer) if outer else "the file"
        if len(outer) >= _DEEPEST_BUNDLE:
            raise _too_large(f"bundles are nested more than {_DEEPEST_BUNDLE} deep")
        for member, first in self._task_members(label, start, end):
            names, last = (*outer, member.name), first + member.stored_size
            if member.method != zips.STORED:
                message = f"{_member_label(names)} is compressed, which MediaPipe refuses"
                advice = "store the members as they are, as `zip -0` does"
                raise Unreadable(message, help=advice, span=(first, last))
            kind = _kind_of(self._pages.take(first, min(last - first, _HEAD_BYTES)))
            if _has_suffix(member.name, ".task") and kind != ".tflite":
                self.task(names, first, last)
            elif kind == ".tflite" or _has_suffix(member.name, ".tflite"):
                self._add("/".join(names), _member_label(names), first, last)

    def _task_members(self, label: str, start: int, end: int) -> list[tuple[zips.Member, int]]:
        """With the start of each one's data."""
        span = max(start, end - 1), end
        try:
            archive = self._archive(start, end)
            self._count(len(archive.members))
            # A cut may leave the directory of a model's own zip as the last one.
            first = min((member.header_start for member in archive.members), default=0)
            if first > _HEAD_BYTES or any(self._pages.take(start, max(first, 0))):
                raise zips.NoDirectory
            members = [(each, start + archive.data_start(each)) for each in archive.members]
            if sum(each.stored_size for each in archive.members) > archive.directory_start:
                raise zips.BadZip("has members that overlap")
        except zips.NoDirectory:
            message = f"{label} is truncated: it does not end in the directory of its zip archive"
            raise Unreadable(message, help=COPY_AGAIN, span=span) from None
        except zips.DirectoryTooLarge as fault:
            raise _too_large(f"{label} {fault}") from None
        except zips.BadZip as fault:
            raise Unreadable(f"{label} {fault}", help=COPY_AGAIN, span=span) from None
        if (extra := end - start - archive.end) > 0:
            message = f"{label} has {plural(extra, 'byte')} after the end of its zip archive"
            raise Unreadable(message, help=COPY_AGAIN, span=(end - extra, end))
        return members

    def litertlm(self) -> None:
        size, start = self._pages.size, _LITERTLM_HEAD.size
        if size < start:
            raise _truncated("the file", 0, size, start)
        major, end = _LITERTLM_HEAD.unpack(self._pages.take(0, start))
        if major != 1:
            message = f"the bundle has the major version {major}, but qlint knows only 1"
            raise Unreadable(message, span=(8, 12), severity="warning")
        if end > size:
            raise _truncated("the file", 0, size, end)
        header = self._decode(("header",), layouts.LITERTLM_HEADER, "the header", start, end)
        sections = header.get("section_metadata", {}).get("objects", [])
        self._count(len(sections))
        if not sections:
            raise Unreadable("the bundle holds no section", span=(start, end))
        ranges = [(each.get("begin_offset", 0), each.get("end_offset", 0)) for each in sections]
        if (needed := max(last for _, last in ranges)) > size:
            raise _truncated("the file", 0, size, needed)
        for index in sorted(range(len(ranges)), key=ranges.__getitem__):
            first, last = ranges[index]
            if not end <= first <= last:
                fault = "ends before it begins" if last < first else "overlaps what precedes it"
                place = self.buffers["header",].locate(("section_metadata", "objects", index))
                raise Unreadable(f"section {index} {fault}", help=COPY_AGAIN, span=place[:2])
            end = last
        for index, section in enumerate(sections):
            if section.get("data_type") == _MODEL_SECTION:
                self._add(f"section {index}", f"section {index}", *ranges[index])

    def _count(self, members: int) -> None:
        self._members += members
        if self._members > _MOST_MEMBERS:
            raise _too_large(f"the bundle has more than {_MOST_MEMBERS} members")

    def _add(self, name: str, label: str, start: int, end: int) -> None:
        self.models[name] = self.model(("models", name), label, start, end)

    def _decode(self, at: Path, layout: Layout, label: str, start: int, end: int) -> Entry:
        buffer = self.buffers[at] = FlatBuffer(self._pages, layout, start, end)
        try:
            return buffer.decode()
        except TooLarge:
            limit = f"{MAX_DECODED_BYTES >> 20} MiB"
            raise _too_large(f"without the weights, {label} holds more than {limit}") from None
        except Malformed as fault:
            if fault.claimed_end:
                raise _truncated(label, start, end, fault.claimed_end, "or corrupt") from None
            position = fault.position
            is_blank = not any(self._pages.take(position, min(end - position, _HEAD_BYTES)))
            reason = "it has zeros there, as after an unfinished download" if is_blank else fault
            message = f"{label} is corrupt at byte {position}: {reason}"
            raise Unreadable(message, help=COPY_AGAIN, span=(position, position + 1)) from None


def _member_label(names: tuple[str, ...]) -> str:
    return f"the member {quote('/'.join(names))}"


def _has_suffix(member: str, suffix: str) -> bool:
    return member.endswith(suffix) and not member.rpartition("/")[2].startswith("._")


def _truncated(label: str, start: int, end: int, needed: int, doubt: str = "") -> Unreadable:
    state = f"truncated {doubt}".strip()
    size = plural(max(end - start, 0), "byte")
    message = f"{label} is {state}: it has {size} of at least {needed - start}"
    return Unreadable(message, help=COPY_AGAIN, span=(max(end - 1, 0), end))


def _too_large(message: str) -> Unreadable:
    return Unreadable(message, rule="input-too-large")
