"""A tokenizer's files that are not JSON, and its chat templates wherever they are written."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from qlint.api import ChatTemplate, Context, Path, Unreadable, value_at
from qlint.api.problems import Raised
from qlint.api.tokenizer import DEFAULT_TEMPLATE
from qlint.rules.companions import (
    CHAT_TEMPLATE,
    MORE_TEMPLATES,
    PROCESSOR_TEMPLATE,
    TOKENIZER_CONFIG,
)

#: The longest known one has 155 kB.
LONGEST_TEMPLATE = 1 << 20
_KEY = "chat_template"
_LINE = r"([^\r\n]*)(?:\r\n?|\n|\Z)"


class PlainFiles:
    """Reads files, and keeps the reasons for which any was refused."""

    def __init__(self, context: Context, check: str) -> None:
        self.context = context
        self.check = check
        self.refusals: list[Raised] = []

    def refuse(self, file: str | None, why: Unreadable, at: Path = ()) -> None:
        rule, problem = why.raised
        span = None if at else problem.span
        self.refusals.append(Raised(rule, problem._replace(at=at, file=file, span=span)))
        self.context.skip(self.check, f"{file or 'A template'} is refused", f"{self.check} checks")

    def content(self, file: str, most_bytes: int | None = None) -> bytes | None:
        state = self.context.neighbours.state(file)
        if most_bytes and state.kind == "file" and state.size > most_bytes:
            self.refuse(file, too_large("the file", most_bytes))
            return None
        return self.context.neighbours.whole(file, self.check)

    def text(self, file: str, most_bytes: int | None = None) -> str | None:
        content = self.content(file, most_bytes)
        try:
            return None if content is None else content.decode()
        except UnicodeDecodeError as error:
            message = f"bad encoding: byte {error.start} of the file is not UTF-8"
            self.refuse(file, Unreadable(message, help="save the file as UTF-8"))
            return None


def too_large(what: str, most_bytes: int) -> Unreadable:
    message = f"{what} is larger than {most_bytes >> 20} MiB, which is the limit for its kind"
    return Unreadable(message, rule="input-too-large")


def lines_of(text: str | None) -> list[str]:
    """A token may hold the other characters that `splitlines` splits at."""
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def line_span(text: str, number: int) -> tuple[int, int]:
    """Where a line lies, counted from 1."""
    line = next(islice(re.finditer(_LINE, text), number - 1, None), None)
    return line.span(1) if line else (len(text), len(text))


def in_file(text: str, span: tuple[int, int]) -> tuple[int, int]:
    """A finding's offsets do not count a byte-order mark, which the loaders take for text."""
    mark = int(text.startswith("\ufeff"))
    return max(span[0] - mark, 0), max(span[1] - mark, 0)


def find_templates(files: PlainFiles, folder: str, settings: Any) -> Iterator[ChatTemplate]:
    """Those with a file of their own, then the processor's, then those in the tokenizer's config.

    `settings` is the data of that config.
    """
    neighbours = files.context.neighbours
    paths = {DEFAULT_TEMPLATE: folder + CHAT_TEMPLATE.name}
    for name in sorted(neighbours.names(folder + MORE_TEMPLATES)):
        if name.endswith(".jinja"):
            paths[name.removesuffix(".jinja")] = f"{folder}{MORE_TEMPLATES}/{name}"
    own = {name: path for name, path in paths.items() if neighbours.state(path).kind != "missing"}
    for name, path in own.items():
        yield ChatTemplate(name, files.text(path, LONGEST_TEMPLATE), (), path)
    processor_file = folder + PROCESSOR_TEMPLATE.name
    processor = neighbours.data(processor_file, files.check)
    for template in _written_in(processor, processor_file, files):
        yield template._replace(used_by="processor")
    for template in _written_in(settings, folder + TOKENIZER_CONFIG.name, files):
        yield template._replace(used_by=None) if own else template


def _written_in(config: Any, file: str, files: PlainFiles) -> Iterator[ChatTemplate]:
    if config is None and files.context.neighbours.state(file).kind != "missing":
        yield ChatTemplate(DEFAULT_TEMPLATE, None, (), file)
    for name, at in _places(value_at(config, (_KEY,))):
        text = value_at(config, at)
        if not isinstance(text, str):
            continue
        if len(text) > LONGEST_TEMPLATE:
            files.refuse(file, too_large("the chat template", LONGEST_TEMPLATE), at)
            text = None
        yield ChatTemplate(name, text, at, file)


def _places(written: Any) -> list[tuple[str, Path]]:
    if isinstance(written, dict):
        return [(name, (_KEY, name)) for name in written]
    if isinstance(written, list):
        names = (str(value_at(entry, ("name",))) for entry in written)
        return [(name, (_KEY, index, "template")) for index, name in enumerate(names)]
    return [(DEFAULT_TEMPLATE, (_KEY,))]
