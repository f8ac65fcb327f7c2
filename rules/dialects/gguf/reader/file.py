"""Whether a file is GGUF at all, and of which version and byte order."""

from functools import partial

from qlint.api import Document, Neighbours, Skip, Skipped, Unreadable, plural
from qlint.rules.dialects.gguf import MAGIC
from qlint.rules.dialects.gguf.part_names import parse_part_name
from qlint.rules.dialects.gguf.reader.cursor import Cursor
from qlint.rules.dialects.gguf.reader.header import read_header
from qlint.rules.readers.file_kinds import COPY_AGAIN, describe_other_kind, unfetched

_VERSIONS = (2, 3)
_VERSION_END = 8
_HEAD_BYTES = 64
# As little-endian numbers, these spell ggml, ggmf, ggjt and ggla.
_PREDECESSORS = (b"lmgg", b"fmgg", b"tjgg", b"algg")
_SAVED_AS_TEXT = ("GGUF".encode("utf-8-sig"), "\ufeffGGUF".encode("utf-16-le"))


def read_gguf(name: str, neighbours: Neighbours, payloads: str) -> Document:
    state = neighbours.state(name)
    if state.kind == "pointer":
        if _has_fetched_part(name, neighbours) and payloads != "skip":
            raise Skipped(f"a {state.keeper} pointer, which is checked with the rest of its set")
        return unfetched(state, payloads, "qlint.rules.dialects.gguf.model:UnfetchedGguf")
    head = neighbours.read(name, 0, _HEAD_BYTES)
    _check_magic(head)
    is_big_endian = head[4:6] == b"\0\0"
    cursor = Cursor(partial(neighbours.read, name), state.size, ">" if is_big_endian else "<")
    cursor.skip(len(MAGIC))
    version = cursor.number("I")
    if not 0 < version <= 0xFFFF:
        raise cursor.corrupt(f"the file claims to be of GGUF version {version}", len(MAGIC))
    if version not in _VERSIONS:
        skip = Skip("version", f"GGUF version {version} is not supported", "checks")
        raise Skipped(f"of GGUF version {version}", skip)
    byte_order = "big" if is_big_endian else "little"
    return read_header(cursor, {"version": version, "byte_order": byte_order})


def _has_fetched_part(name: str, neighbours: Neighbours) -> bool:
    part = parse_part_name(name)
    if part is None:
        return False
    return any(neighbours.state(each).kind == "file" for each in part.present(neighbours))


def _check_magic(head: bytes) -> None:
    if head.startswith(MAGIC) and len(head) >= _VERSION_END:
        return
    advice = COPY_AGAIN
    if not head:
        message = "the file is empty"
    elif MAGIC.startswith(head[: len(MAGIC)]):
        message = f"the file is truncated: it has {plural(len(head), 'byte')}"
    elif not any(head):
        message = "the file begins with zeros, as when a download has only reserved its space"
    elif head.startswith(_PREDECESSORS):
        message = "the file is in one of the GGML formats that came before GGUF"
        advice = "convert the model again: llama.cpp no longer reads them"
    elif head.startswith(_SAVED_AS_TEXT):
        message = "the file was saved as text, by an editor or by a shell's redirection"
    elif other_kind := describe_other_kind(head) or _other_format(head):
        message = f"the file is {other_kind}, not GGUF"
    else:
        # The bytes are not shown: a link may point at any file.
        message = 'the file does not begin with "GGUF"'
        advice = "it is corrupt, in another format, or a later piece of a file that was cut up"
    raise Unreadable(message, help=advice, span=(0, min(len(head), len(MAGIC))))


def _other_format(head: bytes) -> str | None:
    if head[4:10] == b'\0\0\0\0{"':
        return "safetensors"
    if head.startswith(b"\x1f\x8b"):
        return "compressed with gzip"
    if head.isascii() and head.decode().translate(dict.fromkeys(b"\t\r\n")).isprintable():
        return "text, such as a server's error message"
    return None
