"""The changes that `--fix` makes to one file."""

from typing import NamedTuple


class Replacement(NamedTuple):
    """Offsets into the text."""

    start: int
    end: int
    text: str


class Repair(NamedTuple):
    path: str
    codec: str
    #: Of the text as it was checked.
    digest: bytes
    replacements: list[Replacement]
    #: What keeps it from being written, if anything.
    obstacle: str | None


def digest_of(text: str) -> bytes:
    import hashlib  # it loads OpenSSL

    return hashlib.sha256(text.encode()).digest()


def replaced(text: str, replacements: list[Replacement]) -> str:
    pieces, done = [], 0
    for start, end, new in sorted(replacements):
        pieces += [text[done:start], new]
        done = end
    return "".join(pieces) + text[done:]
