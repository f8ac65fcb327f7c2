"""Keeping the text of files outside the checked tree out of reports and errors.

A pull request controls the configuration and every link, so it can point at any file of the
machine, and reports end up in public logs. Of such a file, unless its content shows it to be a
manifest, qlint says only where it is wrong and which numbers it checked.

Rules know nothing of this. Their words pass through a `Censor` on the way out, and the mistakes of
a configuration through `withholding`.
"""

import math
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from typing import Any

from qlint.api import Document, Path, Problem, Unreadable
from qlint.api.paths import split_pointer, to_pointer
from qlint.api.problems import Raised
from qlint.errors import UsageError
from qlint.sources.disk import Disk, read_local
from qlint.sources.paths import folder_of, relative_within
from qlint.sources.source import Source
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import parse, unparsed
from qlint.syntax.text import TextDocument
from qlint.validation.schemas import bundled_names, bundled_schema

WITHHELD = "<withheld>"
NOT_QUOTED = (
    "it is a link out of the checked tree, so it is not quoted: name its target to see more"
)
_QUOTED = r'"((?:[^"\\]|\\.)*)"'
_SMALL_FILE = 1 << 18
_NUMBER = r"\d+(?:e|st|nd|rd|th)?"
#: Gives the `text_of` each private file that has at most so many bytes.
Secrets = Callable[[float], list[str]]


def is_outside(path: str, tree: str, source: Source) -> bool:
    """Git's own folder is no part of the tree: a CI checkout keeps its token there."""
    inside = relative_within(source.real_path(path), source.real_path(tree))
    return inside is None or ".git" in inside.lower().split("/")


def outside_if_linked(path: str) -> list[str]:
    """A file that a flag names is the user's own, but not what a link of the tree leads to."""
    disk = Disk()
    tree = disk.enclosing_tree(folder_of(path))
    if tree is None or os.path.abspath(path) == disk.real_path(path):
        return []
    return Tree(tree).note(path)


def without_content(fault: Raised) -> Raised:
    problem = Problem((), "the file does not parse", help=NOT_QUOTED, span=fault.problem.span)
    return Raised(fault.rule, problem)


def withheld(dialect: str) -> TextDocument:
    return unparsed(Unreadable(f"the file is not of the dialect {dialect}", help=NOT_QUOTED))


@contextmanager
def withholding(outside: Sequence[str]) -> Iterator[None]:
    """Reduces a mistake to its place, if by then the work has read any files `outside`."""
    try:
        yield
    except UsageError as error:
        if not outside:
            raise
        place = f" at {error.place}" if error.place else ""
        raise UsageError(
            f"{outside[-1]} cannot be used{place}; it is outside the checked tree, so it is not "
            "quoted: copy it there, or name it in a flag, to see more"
        ) from None


class Tree:
    """The checked tree of a configuration, which notes the files outside that are named."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.outside: list[str] = []

    def note(self, path: str) -> list[str]:
        """The path in a list if it is outside. That a file cannot be read is no secret."""
        disk = Disk()
        try:
            disk.size(path)
        except (OSError, ValueError):
            return []
        if not is_outside(path, self.folder, disk):
            return []
        self.outside.append(path)
        return [path]

    @contextmanager
    def reading(self, *paths: str) -> Iterator[Callable[[str], None]]:
        """`withholding` for these files, and for any that are passed to what it yields."""
        outside = [each for path in paths for each in self.note(path)]
        with withholding(outside):
            yield lambda path: outside.extend(self.note(path))


def text_of(document: Document) -> str:
    """All that a message could take from a file: as it is written, and with escapes resolved."""
    return "\0".join([document.text or "", *_strings(document.data)]).casefold()


def local_text(path: str) -> str:
    return text_of(parse(decode(read_local(path)), path)[0])


def public_pointer(path: Path) -> str:
    """A place in a private file, with only those keys that qlint's schemas name."""
    steps = (
        step if isinstance(step, int) or step in _schema_strings() else WITHHELD for step in path
    )
    return to_pointer(tuple(steps))


class Censor:
    """Takes out of a message whatever it may have from private files.

    A rule may have cut or recased a string, so any part of one counts. A vocabulary holds every
    word of the language, so outside quotation marks the words of qlint's own source stay.
    """

    def __init__(self, secrets: Sequence[Secrets], public_data: Any) -> None:
        """Large private files are read only if a word is in doubt."""

        @cache
        def private_texts(most_bytes: float) -> list[str]:
            return [text for each in secrets for text in each(most_bytes)]

        self._private_texts = private_texts
        self._public_data = public_data
        self._verdicts: dict[str, bool] = {}

    def message(self, text: str) -> str:
        text = re.sub(_QUOTED, lambda quoted: f'"{self.name(quoted[1])}"', text)
        folded = text.casefold()
        for phrase in self._phrases:
            if phrase in folded and phrase not in _own_text() and phrase not in self._public_text:
                text = re.sub(rf"(?i)(?<!\w){re.escape(phrase)}(?!\w)", WITHHELD, text)
        return re.sub(r'[^\s"]*[^\s",;:.]', lambda run: self._unquoted(run[0]), text)

    def name(self, name: str) -> str:
        """For a string that stands by itself."""
        if not name or name in _schema_strings() or name in self._public_strings:
            return name
        ends = name.replace('\\"', '"').split("...", 1)  # a long one has lost its middle
        return WITHHELD if all(map(self._is_private, ends)) else name

    def subject(self, subject: str) -> str:
        if subject.startswith("/"):
            return to_pointer(tuple(map(self._step, split_pointer(subject))))
        return self.message(self.name(subject))

    def _step(self, step: str) -> str:
        return step if step.isdecimal() else self.message(self.name(step))

    def _unquoted(self, run: str) -> str:
        words = re.findall(r"\w+", run.casefold())
        is_secret = any(not self._is_public(word) and self._is_private(word) for word in words)
        return WITHHELD if is_secret else run

    def _is_public(self, word: str) -> bool:
        if re.fullmatch(_NUMBER, word):
            return True
        is_own = word in _own_words() or word.removesuffix("s") in _own_words()
        return is_own or word in self._public_words

    def _is_private(self, piece: str) -> bool:
        if piece not in self._verdicts:
            folded = piece.casefold()
            self._verdicts[piece] = any(folded in text for text in self._private_texts(math.inf))
        return self._verdicts[piece]

    @cached_property
    def _public_strings(self) -> set[str]:
        return set(_strings(self._public_data))

    @cached_property
    def _public_text(self) -> str:
        return "\n".join(self._public_strings).casefold()

    @cached_property
    def _public_words(self) -> set[str]:
        return set(re.findall(r"\w+", self._public_text))

    @cached_property
    def _phrases(self) -> list[str]:
        """Private strings of several words, which count even if each word is a common one."""
        strings = {each for text in self._private_texts(_SMALL_FILE) for each in text.split("\0")}
        phrases = [each for each in strings if re.search(r"\w\W+[^\W\d]", each)]
        return sorted(phrases, key=lambda phrase: (-len(phrase), phrase))


class NoCensor(Censor):
    """For a manifest that nothing outside the tree was read for."""

    def __init__(self) -> None:
        pass

    def message(self, text: str) -> str:
        return text

    def name(self, name: str) -> str:
        return name

    def subject(self, subject: str) -> str:
        return subject


def _strings(data: Any) -> Iterator[str]:
    """Keys and values. YAML's aliases may share one container among many places."""
    pending, seen = [data], set()
    while pending:
        value = pending.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list | tuple) and id(value) not in seen:
            seen.add(id(value))
            pending += value
            if isinstance(value, dict):
                pending += value.values()


@cache
def _schema_strings() -> frozenset[str]:
    return frozenset(_strings([bundled_schema(name) for name in bundled_names()]))


@cache
def _own_words() -> frozenset[str]:
    runs = set(_own_text().split())
    return frozenset(re.findall(r"\w+", " ".join(runs)))


@cache
def _own_text() -> str:
    """What qlint's messages are made of: its schemas, and its source's lines with a string."""
    disk = Disk()
    folders = [os.path.dirname(__file__), *import_module("qlint.rules").__path__]
    lines = list(_schema_strings())
    while folders:
        folder = folders.pop()
        for name, kind in disk.list(folder).items():
            path = os.path.join(folder, name)
            if kind == "folder" and name != "__pycache__":
                folders.append(path)
            elif name.endswith((".py", ".toml")):
                source = read_local(path).decode().splitlines()
                lines += [line for line in source if '"' in line and '"""' not in line]
    return "\n".join(lines).casefold()
