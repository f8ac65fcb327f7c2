"""Text from bytes, in the encodings that editors and shells save, and the damage that it shows."""

import json
import re
from typing import NamedTuple

from qlint.api.problems import Unreadable


class Decoded(NamedTuple):
    text: str
    #: Python's name for it. Such a codec drops a byte-order mark, and writes it again.
    codec: str = "utf-8"
    failure: Unreadable | None = None


def as_utf8(raw: bytes) -> bytes:
    """Bytes in which an ASCII key can be searched for."""
    codec = json.detect_encoding(raw)
    return raw if codec.startswith("utf-8") else raw.decode(codec, "replace").encode()


def decode(raw: bytes, codec: str | None = None) -> Decoded:
    codec = codec or json.detect_encoding(raw)
    try:
        return Decoded(raw.decode(codec), codec)
    except UnicodeDecodeError as error:
        text = raw.decode(codec, "replace")
        offset = len(error.object[: error.start].decode(codec))
        # Without a mark, only a NUL among the first bytes spoke for such a codec.
        is_guessed = codec.endswith(("-le", "-be"))
        is_cut = error.reason in ("unexpected end of data", "truncated data")
        if "\0" in text[:4096] or (is_guessed and not is_cut):
            message, advice = "the file holds binary data, not text", None
        elif is_cut:
            message, advice = "the file is truncated in the middle of a character", None
        else:
            byte = error.object[error.start]
            message = f"bad encoding: byte 0x{byte:02x} is not {error.encoding.upper()}"
            advice = "save the file as UTF-8"
        return Decoded(text, codec, Unreadable(message, help=advice, span=(offset, offset + 1)))


def merge_marker(text: str) -> Unreadable | None:
    marker = re.search(r"(?m)^(?:<{7}|={7}|>{7})(?=[ \r]|$)", text)
    if marker is None:
        return None
    return Unreadable(
        "the file holds a merge conflict marker",
        help="resolve the conflict, and delete the marker lines",
        span=marker.span(),
    )
