"""The pieces of a SentencePiece model."""

from qlint.api import Unreadable
from qlint.rules.readers.file_kinds import COPY_AGAIN
from qlint.rules.readers.protobuf import SIZED, Malformed, Wire

#: The largest known model has 900,000 pieces in 18 MB.
MOST_BYTES = 32 << 20
_MOST_FIELDS = 1 << 20
#: The first field is the list of pieces in a model, and the text in a piece.
_FIRST_FIELD = 1 << 3 | SIZED


def read_pieces(raw: bytes) -> list[str] | None:
    """None for another format under the same name, such as tiktoken's. Raises `Unreadable`."""
    if not raw:
        raise Unreadable("the file is empty", help=COPY_AGAIN)
    if raw[0] != _FIRST_FIELD:
        return None
    wire = Wire(lambda start, length: raw[start : start + length], len(raw))
    pieces = []
    try:
        for count, field in enumerate(wire.fields(0, len(raw))):
            if count == _MOST_FIELDS:
                message = f"the SentencePiece model has over {_MOST_FIELDS} pieces"
                raise Unreadable(message, rule="input-too-large")
            if field.tag == _FIRST_FIELD:
                text = next(wire.fields(field.content_start, field.end), None)
                piece = raw[text.content_start : text.end] if text else b""
                pieces.append(piece.decode(errors="replace"))
    except Malformed as error:
        message = f"the SentencePiece model is truncated or corrupt at byte {error.position}"
        raise Unreadable(message, help=COPY_AGAIN) from None
    return pieces
