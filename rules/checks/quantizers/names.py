"""Matching the names of modules against the lists in a quantizer's settings."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from itertools import combinations
from typing import Generic, TypeVar

from qlint.analysis.names import INDEX
from qlint.analysis.patterns import Patterns, Undecidable
from qlint.rules.checks.quantizers.modules import UnknownLayout
from qlint.rules.checks.quantizers.table import module_names

T = TypeVar("T")
NameTest = Callable[[str], object]

_LONGEST_NAME = 200
_MOST_NUMBERS = 8
_PLAIN = re.compile(r"[\w.-]*")
# A number between two dots, in an entry with no alternatives, is in every name that it matches.
_FIXED_NUMBER = re.compile(r"(?<=\.)(?:0|[1-9][0-9]{0,8})(?=\\?\.[A-Za-z_])")
_ALTERNATIVES = re.compile(r"[|(\[?{]")


def last_name(name: str) -> str:
    return name.rpartition(".")[2]


def aliases(name: str) -> list[str]:
    """The names that a loader may know a module by, its own first."""
    names = module_names()
    renamed = ".".join(names.renamed.get(step, step) for step in name.split("."))
    parent, _, last = renamed.rpartition(".")
    forms = [name, renamed]
    forms += [f"{parent}.{whole}" for whole, parts in names.fused.items() if last in parts]
    if ".experts." in name:
        forms += [form.partition(".experts.")[0] + ".experts" for form in (name, renamed)]
    root = max(filter(name.startswith, names.roots), key=len)
    moved = [other + form.removeprefix(root) for form in forms for other in names.roots]
    return list(dict.fromkeys([*forms, *moved]))


def regex(pattern: str, patterns: Patterns) -> NameTest:
    """A test of a name's start. Both raise UnknownLayout if it is invalid or takes too long."""
    try:
        patterns.add(pattern)
    except (re.error, Undecidable):
        raise UnknownLayout from None

    def test(name: str) -> bool:
        try:
            return patterns.matches(pattern, name)
        except Undecidable:
            raise UnknownLayout from None

    return test


def _exact(entry: str, patterns: Patterns) -> NameTest:
    """A whole name, or a regular expression after `re:`."""
    return regex(entry.removeprefix("re:"), patterns) if entry.startswith("re:") else entry.__eq__


def _transformers(entry: str, patterns: Patterns) -> NameTest:
    """The end of a name, or a regular expression from its start up to a dot."""
    if _PLAIN.fullmatch(entry):
        start, end = entry.removesuffix(".") + ".", "." + entry.removeprefix(".")
        return lambda name: f"{name}.".startswith(start) or f".{name}".endswith(end)
    if entry.startswith("re:"):
        return _exact(entry, patterns)
    if entry.startswith("*"):  # no regular expression, and meant for another loader
        return _glob(entry, patterns)
    return regex(rf"(?:{entry})(?:(?<=\.)|(?=\.|$))", patterns)


def _glob(entry: str, patterns: Patterns) -> NameTest:
    return lambda name: fnmatchcase(name, entry)


def _anywhere(entry: str, patterns: Patterns) -> NameTest:
    """Part of a name, as older loaders take a plain entry."""
    return lambda name: entry in name


GRAMMARS = {"exact": _exact, "transformers": _transformers, "glob": _glob, "anywhere": _anywhere}


class NameList(Generic[T]):
    """Entries in order of priority. They are filed by their numbers, since lists can be long."""

    def __init__(self, entries: Iterable[tuple[str, NameTest, T]]) -> None:
        """Each entry as it is written, with its test and what it stands for."""
        self._filed: dict[tuple[str, ...], list[tuple[int, NameTest, T]]] = defaultdict(list)
        for rank, (text, test, value) in enumerate(entries):
            numbers = () if _ALTERNATIVES.search(text) else _FIXED_NUMBER.findall(text)[:2]
            self._filed[tuple(numbers)].append((rank, test, value))

    def __bool__(self) -> bool:
        return bool(self._filed)

    def find(self, name: str) -> T | None:
        """What the first entry that matches stands for."""
        if not self._filed or len(name) > _LONGEST_NAME:
            return None
        numbers = INDEX.findall(name)[:_MOST_NUMBERS]
        keys = [(), *zip(numbers), *combinations(numbers, 2)]
        matches = [
            (rank, value)
            for key in keys
            for rank, test, value in self._filed.get(key, ())
            if test(name)
        ]
        return min(matches, key=lambda match: match[0])[1] if matches else None

    def find_alias(self, name: str) -> T | None:
        """The same, under any name that a loader may know the module by."""
        if not self._filed:
            return None
        if (found := self.find(name)) is not None:
            return found
        return next((each for each in map(self.find, aliases(name)[1:]) if each is not None), None)
