"""What the names of tensors have in common, and how they differ."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

#: A number that is a part of a name by itself, and so not the 2 of `conv2`.
NUMBER = re.compile(r"(?<![^._/:\[-])(0|[1-9][0-9]{0,5})(?![^._/:\]-])")
#: The stricter kind: a module's place in a list, and so not the 1 of `ln_1` either.
INDEX = re.compile(r"(?<![^.])(?:0|[1-9][0-9]{0,17})(?![^.])")
#: Further numbers in a name are taken for text, which keeps the work linear.
_MOST_NUMBERS = 8
_RUNS_SHOWN = 5

Search = Callable[[str], re.Match[str] | None]
#: What exporters put before the number that they give to a nameless value.
_COUNTER = re.compile(r"(?:[a-z]::[A-Za-z]+|(?:^|/)(?:val|_v|unknown|Constant|Const))_$")


class Layer(NamedTuple):
    #: What stands before the number, such as "model.layers.".
    stack: str
    number: int


def split_name(name: str) -> list[str]:
    """Text at the even places, and numbers at the odd ones."""
    return NUMBER.split(name, _MOST_NUMBERS)


def name_pattern(name: str) -> str:
    """What a name has in common with its counterparts in other layers."""
    return NUMBER.sub("*", name, _MOST_NUMBERS)


def module_pattern(name: str) -> str:
    """As `name_pattern`, but only for the indexes."""
    return INDEX.sub("*", name)


def indexes_in(name: str) -> list[int]:
    """Those of the layer, the expert and so on, outermost first."""
    return [int(each) for each in INDEX.findall(name)]


def layer_of(name: str) -> Layer | None:
    """The outermost list that a tensor or a module is in."""
    index = INDEX.search(name)
    return Layer(name[: index.start()], int(index[0])) if index else None


def fold(names: Iterable[str]) -> str:
    """Names of one pattern. Each place lists the numbers that any of them has there."""
    places = zip(*map(split_name, dict.fromkeys(names)), strict=False)
    return "".join(
        _fold_numbers(parts) if index % 2 else parts[0] for index, parts in enumerate(places)
    )


def shared_length(sequences: Sequence[Sequence[object]]) -> int:
    """How many members they all start with."""
    for index, members in enumerate(zip(*sequences, strict=False)):
        if members.count(members[0]) < len(members):
            return index
    return min(map(len, sequences), default=0)


def first_layer_aliases(names: Iterable[str]) -> dict[str, str]:
    """Keras numbers its layers `block`, `block_1`, `block_2`. This reads `block` as `block_0`."""
    known = set(names)
    aliases = {}
    for name in known:
        parts = split_name(name)
        for index in range(1, len(parts), 2):
            if parts[index - 1].endswith("_"):
                head, tail = "".join(parts[:index]), "".join(parts[index + 1 :])
                if head[:-1] + tail in known and f"{head}0{tail}" not in known:
                    aliases[head[:-1] + tail] = f"{head}0{tail}"
    return aliases


def _fold_numbers(parts: Iterable[str]) -> str:
    numbers = sorted(set(map(int, parts)))
    if len(numbers) == 1:
        return str(numbers[0])
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    words = [str(first) if first == last else f"{first}..{last}" for first, last in runs]
    if len(words) > _RUNS_SHOWN:
        words[_RUNS_SHOWN - 2 : -1] = ["..."]
    return "{" + ",".join(words) + "}"


def runs_of(names: Sequence[str], search: Search) -> Iterator[tuple[re.Match[str] | None, slice]]:
    """Each match, with the run of names that agree up to the character after it.

    The pattern must look no further than that character, and so match the whole run alike.
    """
    start = 0
    while start < len(names):
        match, end = search(names[start]), start + 1
        if match and match.end() < len(match.string):
            head = match.string[: match.end() + 1]
            end = _first_without(head, names, end)
        yield match, slice(start, end)
        start = end


def _first_without(head: str, names: Sequence[str], start: int) -> int:
    for place in range(start, len(names)):
        if not names[place].startswith(head):
            return place
    return len(names)


def _difference(written: str, meant: str) -> tuple[int, str, str]:
    """Where two names part, and what each has before they agree again to the end."""
    start = shared_length([written, meant])
    end = shared_length([written[start:][::-1], meant[start:][::-1]])
    return start, written[start : len(written) - end], meant[start : len(meant) - end]


def bare(name: str) -> str:
    """What is left of a name without its letter case and its separators."""
    return re.sub("[-_. ]", "", name.lower())


def is_slip(written: str, meant: str) -> bool:
    """Whether any one character is wrong, lost, added or swapped, but not one digit for another."""
    _, ours, theirs = _difference(written, meant)
    if ours.isdigit() and theirs.isdigit():
        return False
    return max(len(ours), len(theirs)) == 1 or (len(ours) == 2 and ours == theirs[::-1])


def is_typo(written: str, meant: str) -> bool:
    """Whether one letter is wrong, lost, added or swapped with the next.

    Digits and the first letter of a word carry meaning, as in `w1` and `w3`, or `qweight`.
    """
    start, ours, theirs = _difference(written, meant)
    if not (ours + theirs).isalpha():
        return False
    if len(ours) == 2 and ours == theirs[::-1]:
        return True
    is_inside_a_word = meant[:start][-1:].isalpha()
    return is_inside_a_word and len(ours) <= 1 and len(theirs) <= 1


def is_counter(before: str) -> bool:
    """Whether the number after this text counts a graph's values, and so is no layer."""
    return _COUNTER.search(before) is not None
