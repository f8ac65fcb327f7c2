"""Small phrases that keep messages alike, short and safe to print."""

import re
from collections.abc import Iterable, Sequence

_LONGEST_NAME, _LONGEST_LINE = 140, 900
#: It leaves room for a name that `quote` has cut, with its escapes, and for a deep path.
_OVERLONG_WORD = re.compile(r"\S{300,}")


def shorten(text: str, limit: int) -> str:
    """`text` with its middle cut out if need be: both ends of a name carry meaning."""
    if len(text) <= limit:
        return text
    half = (limit - 3) // 2
    return f"{text[:half]}...{text[-half:]}"


def printable(text: str) -> str:
    """`text` with control characters, line breaks and bidi overrides spelled as escapes."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def readable(text: str) -> str:
    """`text` as one printable line for people, with any overlong name in it cut."""
    text = _OVERLONG_WORD.sub(lambda word: shorten(word[0], _LONGEST_NAME), text)
    # Escapes lengthen the text, so it is cut after them, and before them to save the work.
    return shorten(printable(shorten(text, 4 * _LONGEST_LINE)), _LONGEST_LINE)


def defused(text: str) -> str:
    """`text` without `##[`, which GitHub's runner takes for a command anywhere in a line.

    The escape is JSON's, so a JSON document keeps its value.
    """
    return text.replace("##[", "##\\u005b")


def quote(name: str) -> str:
    return '"' + shorten(name, _LONGEST_NAME).replace('"', '\\"') + '"'


def show(value: object) -> str:
    """A parsed value as the manifest's author would know it. Containers are never dumped."""
    if isinstance(value, str):
        return quote(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, dict):
        return "an object"
    if isinstance(value, list):
        return "an array"
    text = shorten(repr(value), 40)
    return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}.get(text, text)


def dims(shape: Iterable[int]) -> str:
    return shorten(f"[{', '.join(map(str, shape))}]", 80)


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"1 {noun}"
    return f"{show(count)} {noun[:-1]}ies" if noun.endswith("ry") else f"{show(count)} {noun}s"


def listing(items: Sequence[str], limit: int = 3, total: int | None = None) -> str:
    """The first few items in prose. `total` counts them when only the first were passed."""
    shown = list(items[:limit])
    hidden = (len(items) if total is None else total) - len(shown)
    if hidden:
        shown.append(f"{hidden} more")
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))


def closest(word: str, options: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib

    by_lower_case = {option.lower(): option for option in options}
    matches = difflib.get_close_matches(word.lower()[:100], by_lower_case, n=1, cutoff=cutoff)
    return by_lower_case[matches[0]] if matches else None


def did_you_mean(word: str, options: Iterable[str]) -> str | None:
    match = closest(word, options)
    return f"did you mean {quote(match)}?" if match else None


def unknown(kind: str, word: str, options: Iterable[str]) -> str:
    return "; ".join(filter(None, [f"unknown {kind} {quote(word)}", did_you_mean(word, options)]))
