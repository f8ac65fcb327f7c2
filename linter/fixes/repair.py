"""The changes that `--fix` makes to one file, written or shown as a patch."""

import difflib
import errno
import re
from typing import NamedTuple

from qlint.api.wording import printable
from qlint.errors import UsageError
from qlint.sources.source import Source
from qlint.syntax.decoding import decode
from qlint.writing import write_atomically

# Patches end a line only at a line feed, unlike `str.splitlines`.
_LINE = r".*\n|.+"
_LINE_NUMBER = r"(?<=\A[-+ ])\d+:"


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


def text_before(repair: Repair, source: Source) -> str:
    raw = source.read(repair.path, 0, source.size(repair.path))
    text = decode(raw, repair.codec).text
    if digest_of(text) != repair.digest:
        raise OSError(errno.EBUSY, "it changed while it was checked", repair.path)
    return text


def write_repair(repair: Repair, source: Source) -> None:
    text = replaced(text_before(repair, source), repair.replacements)
    write_atomically(repair.path, text.encode(repair.codec))


def _numbered_lines(text: str) -> list[str]:
    """difflib takes quadratic time over lines that repeat, and a fix adds or removes none."""
    return [f"{number}:{line}" for number, line in enumerate(re.findall(_LINE, text))]


def unified_diff(path: str, repair: Repair, text: str) -> str:
    mark = "\ufeff" if repair.codec == "utf-8-sig" else ""
    old = _numbered_lines(mark + text)
    new = _numbered_lines(mark + replaced(text, repair.replacements))
    name = f"{path}\t" if " " in path else path  # patch ends a name at a space otherwise
    patch = ""
    for line in difflib.unified_diff(old, new, name, name):
        patch += re.sub(_LINE_NUMBER, "", line, count=1)
        if not line.endswith("\n"):
            patch += "\n\\ No newline at end of file\n"
    # Valid JSON may hold C1 controls, which some terminals obey. An escaped patch would not apply.
    if obeyed := re.search(r"##\[|(?<=[\r\n])[^\S\r\n]*::|[\x7f-\x9f]", patch):
        raise UsageError(
            f'cannot show the patch for {path}: it holds "{printable(obeyed[0].lstrip(" "))}", '
            "which a CI runner or a terminal may obey; --fix makes the change without showing it"
        )
    return patch
