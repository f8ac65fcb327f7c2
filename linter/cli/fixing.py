"""`--fix` and `--diff`."""

import difflib
import errno
import re

from qlint.api.wording import plural, printable
from qlint.cli.terminal import write_report, write_status
from qlint.errors import UsageError, reason
from qlint.fixes import Repair, digest_of, replaced
from qlint.reports.paths import terminal_path
from qlint.sources.source import Source
from qlint.syntax.decoding import decode
from qlint.writing import write_atomically

# Patches end a line only at a line feed, unlike `str.splitlines`.
_LINE = r".*\n|.+"
_LINE_NUMBER = r"(?<=\A[-+ ])\d+:"


def make_repairs(repairs: list[Repair], source: Source, *, write: bool, quiet: bool) -> list[str]:
    """Write them, or print them as a patch. Returns what went wrong."""
    errors = []
    # Two links may lead to one file, as twin manifests do in a Hugging Face cache.
    distinct = {source.real_path(repair.path): repair for repair in reversed(repairs)}
    for repair in reversed(distinct.values()):
        shown = terminal_path(source.label(repair.path))
        try:
            if repair.obstacle:
                write_status(f"Not fixing {shown}: {repair.obstacle}.")
            elif write:
                text = replaced(_text_before(repair, source), repair.replacements)
                write_atomically(repair.path, text.encode(repair.codec))
                if not quiet:
                    write_status(f"Fixed {plural(len(repair.replacements), 'value')} in {shown}.")
            else:
                write_report(_unified_diff(shown, repair, _text_before(repair, source)))
        except OSError as error:
            errors.append(f"cannot fix {source.label(repair.path)}: {reason(error)}")
        except UsageError as refusal:
            errors.append(str(refusal))
    return errors


def _text_before(repair: Repair, source: Source) -> str:
    raw = source.read(repair.path, 0, source.size(repair.path))
    text = decode(raw, repair.codec).text
    if digest_of(text) != repair.digest:
        raise OSError(errno.EBUSY, "it changed while it was checked", repair.path)
    return text


def _numbered_lines(text: str) -> list[str]:
    """difflib takes quadratic time over lines that repeat, and a fix adds or removes none."""
    return [f"{number}:{line}" for number, line in enumerate(re.findall(_LINE, text))]


def _unified_diff(path: str, repair: Repair, text: str) -> str:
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
