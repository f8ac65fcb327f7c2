"""Colours and signs. They are mid-tones, which show on light and on dark backgrounds."""

import unicodedata
from collections.abc import Sequence

from qlint.api.wording import printable
from qlint.showing.page import SHADES

#: In the terminal's table of 256. Red is kept for the marks.
DTYPE_COLORS = (32, 172, 35, 134, 37, 169, 244)
SCALE_COLORS = (62, 32, 37, 35, 106, 178, 208)
MARK_COLOR = 160
DTYPE_SIGNS = "■○▲◇●□◆"
SCALE_SIGNS = "▁▂▃▄▅▆▇"
#: For a stream that cannot carry those.
ASCII_SIGNS = str.maketrans(DTYPE_SIGNS + SCALE_SIGNS + "·…━", "#o^*@=%" + "1234567" + ".~=")

_KEPT_BEFORE_LAYERS = 7


def dtype_shade(index: int) -> int:
    return min(index, SHADES - 1)


def hex_color(number: int) -> str:
    if number >= 232:
        return "#" + f"{8 + 10 * (number - 232):02x}" * 3
    steps = (number - 16) // 36, (number - 16) // 6 % 6, (number - 16) % 6
    return "#" + "".join(f"{55 + 40 * step if step else 0:02x}" for step in steps)


def columns_of(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in text)


def fitted(name: str, width: int) -> str:
    """Printable, and cut early on if need be, since names differ most at their ends."""
    name = printable(name)
    if columns_of(name) <= width:
        return name
    # The layers of a folded name stay in sight, and what stands before them goes first.
    opening, closing = name.find("{"), name.find("}") + 1
    if _KEPT_BEFORE_LAYERS < opening < closing:
        cut = min(columns_of(name) - width + 1, opening - _KEPT_BEFORE_LAYERS)
        name = f"…{name[cut:]}"
        if columns_of(name) <= width:
            return name
    folded = name.find("}", 0, 2 * width // 3) + 1
    head, tail = name[: folded or width // 4], name[-width:]
    while tail and columns_of(head + tail) >= width:
        tail = tail[1:]
    return f"{head}…{tail}"


def clipped(text: str, width: int) -> str:
    """Cut after a whole word, since a part of a number would mislead."""
    if columns_of(text) <= width:
        return text
    start = text[:width].rpartition(" ")[0]
    return f"{start}…" if start and columns_of(start) < width else fitted(text, width)


def axis_labels(columns: Sequence[str], cell_width: float, char_width: float = 1) -> list[int]:
    """The columns that get their number: round ones, far enough apart."""
    room = (max(map(len, columns)) + 1) * char_width
    step = next((n for n in (1, 2, 4, 5, 10) if n * cell_width >= room), 20)
    return list(range(0, len(columns), step if step == 1 else max(step, 4)))
