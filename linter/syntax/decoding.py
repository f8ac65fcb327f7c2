"""Text from bytes, in the encodings that editors and shells save."""

import codecs
from typing import NamedTuple

from qlint.api.problems import Unreadable

# UTF-32 first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


class Codec(NamedTuple):
    name: str = "utf-8"
    mark: bytes = b""

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(self.name)


class Decoded(NamedTuple):
    text: str
    codec: Codec = Codec()
    failure: Unreadable | None = None


def guess_codec(raw: bytes) -> Codec:
    for mark, name in _MARKS:
        if raw.startswith(mark):
            return Codec(name, mark)
    # Without a mark, UTF-16 shows as a NUL beside each of the first two ASCII characters.
    nuls = [byte == 0 for byte in raw[:4]]
    if nuls == [False, True, False, True]:
        return Codec("utf-16-le")
    return Codec("utf-16-be") if nuls == [True, False, True, False] else Codec()


def as_utf8(raw: bytes) -> bytes:
    """Bytes in which an ASCII key can be searched for."""
    if 0 not in raw[:4]:
        return raw
    codec = guess_codec(raw)
    return raw if codec.name == "utf-8" else raw.decode(codec.name, "replace").encode()


def decode(raw: bytes, codec: Codec | None = None) -> Decoded:
    codec = codec or guess_codec(raw)
    body = memoryview(raw)[len(codec.mark) :]
    try:
        return Decoded(str(body, codec.name), codec)
    except UnicodeDecodeError as error:
        offset = len(str(body[: error.start], codec.name))
        if error.reason in ("unexpected end of data", "truncated data"):
            message, advice = "the file is truncated in the middle of a character", None
        elif codec.name == "utf-8" and 0 in raw[:4096]:
            message, advice = "the file holds binary data, not text", None
        else:
            message = f"bad encoding: byte 0x{body[error.start]:02x} is not {codec.name.upper()}"
            advice = "save the file as UTF-8"
        failure = Unreadable(message, help=advice, span=(offset, offset + 1))
        return Decoded(str(body, codec.name, "replace"), codec, failure)
