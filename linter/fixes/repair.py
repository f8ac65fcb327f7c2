"""The changes that `--fix` makes to one file, written or shown as a patch."""

import errno
import hashlib
import re
from typing import NamedTuple

from qlint.api.wording import printable
from qlint.errors import UsageError
from qlint.sources.source import Source
from qlint.syntax.decoding import decode
from qlint.writing import write_atomically

_CONTEXT_LINES = 3
_LINE = r".*\n|.+"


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


def unified_diff(path: str, repair: Repair, text: str) -> str:
    """A fix never adds or removes a line, so lines pair up and no alignment is needed."""
    mark = "\ufeff" if repair.codec == "utf-8-sig" else ""
    old = re.findall(_LINE, mark + text)
    new = re.findall(_LINE, mark + replaced(text, repair.replacements))
    hunks: list[list[int]] = []
    for number in (n for n in range(len(old)) if old[n] != new[n]):
        start, stop = max(number - _CONTEXT_LINES, 0), min(number + _CONTEXT_LINES + 1, len(old))
        if hunks and start <= hunks[-1][1]:
            hunks[-1][1] = stop
        else:
            hunks.append([start, stop])
    name = f"{path}\t" if " " in path else path  # patch ends a name at a space otherwise
    lines = [f"--- {name}\n", f"+++ {name}\n"]
    for start, stop in hunks:
        lines.append(f"@@ -{start + 1},{stop - start} +{start + 1},{stop - start} @@\n")
        for before, after in zip(old[start:stop], new[start:stop], strict=True):
            lines += [f" {before}"] if before == after else [f"-{before}", f"+{after}"]
    ended = (s if s.endswith("\n") else f"{s}\n\\ No newline at end of file\n" for s in lines)
    patch = "".join(ended)
    # Valid JSON may hold C1 controls, which some terminals obey. An escaped patch would not apply.
    if obeyed := re.search(r"##\[|(?<=[\r\n])[^\S\r\n]*::|[\x7f-\x9f]", patch):
        raise UsageError(
            f'cannot show the patch for {path}: it holds "{printable(obeyed[0].lstrip(" "))}", '
            "which a CI runner or a terminal may obey; --fix makes the change without showing it"
        )
    return patch
