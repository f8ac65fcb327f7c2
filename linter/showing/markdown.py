"""Pages for a pull request or a job summary. Whatever a file says stays text."""

import re

from qlint.api.wording import readable
from qlint.showing.page import Page, PageTable, more_rows
from qlint.showing.text import Terminal

_WIDTH = 112
#: Text that no flavour of Markdown makes anything of. A dot before a letter could make a link.
_PLAIN = re.compile(r"(?:[A-Za-z0-9 ,%+()/'-]|(?<=-)>|\.(?![A-Za-z]))*")
_FIT_FOR_BACKTICKS = re.compile(r"(?:[^`|<>&\\]|(?<=-)>)+")


def markdown_page(page: Page) -> str:
    terminal = Terminal(_WIDTH)
    blocks = [f"### {_code(page.title)}"]
    blocks += [" · ".join(map(_text, phrases)) for phrases in page.facts if phrases]
    blocks += [f"> {_text(note)}." for note in page.notes]
    if page.shares:
        blocks.append(_fenced(terminal.shares(page.shares)))
    blocks += map(_table, page.tables)
    if page.picture:
        blocks.append(_fenced(terminal.picture(page.picture)))
    return "\n\n".join(blocks) + "\n"


def _code(text: str) -> str:
    text = readable(text)
    if _FIT_FOR_BACKTICKS.fullmatch(text):
        return f"`{text}`"
    return "<code>" + re.sub(r"[^A-Za-z0-9 ]", lambda char: f"&#{ord(char[0])};", text) + "</code>"


def _text(text: str) -> str:
    return readable(text) if _PLAIN.fullmatch(text) else _code(text)


def _table(table: PageTable) -> str:
    rows = [table.header, ("---",) * len(table.header)]
    for row in table.rows:
        cells = (_code(cell) if n == table.names else _text(cell) for n, cell in enumerate(row))
        rows.append(tuple(cells))
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join(lines + ["", more_rows(table.hidden)] * bool(table.hidden))


def _fenced(lines: list[str]) -> str:
    body = "\n".join(f" {line}" for line in lines)  # no name may open a line of a CI log
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`+", body))])
    return f"{fence}text\n{body}\n{fence}"
