"""A rule's docstring, read once for `--explain`, SARIF help and the rules page.

After the prose, each `Example NAME:` line opens a file, written as an indented diff: `-` lines
are only in the bad version and `+` lines only in the good one. `Options:` lists needed flags.
"""

import inspect
import re
import textwrap
from typing import NamedTuple

from qlint.api import Rule


class RuleDoc(NamedTuple):
    summary: str
    paragraphs: list[str]
    bad: dict[str, str]
    good: dict[str, str]
    options: list[str]

    def markdown(self) -> str:
        blocks = [self.summary, *self.paragraphs]
        for heading, files in self._examples():
            blocks.append(f"**{heading}**")
            for name, content in files.items():
                language = "json" if content[0] in "{[" else "text" if content[0] == "<" else "yaml"
                blocks.append(f"`{name}`\n```{language}\n{content}```")
        return "\n\n".join(blocks)

    def text(self) -> str:
        blocks = [textwrap.fill(block, 96) for block in (self.summary, *self.paragraphs)]
        for heading, files in self._examples():
            shown = (f"  {name}\n{textwrap.indent(text, '    ')}" for name, text in files.items())
            blocks.append(f"{heading}:\n{''.join(shown).rstrip()}")
        return "\n\n".join(blocks)

    def _examples(self) -> list[tuple[str, dict[str, str]]]:
        flags = f", with {' '.join(self.options)}" if self.options else ""
        return [(f"Bad{flags}", self.bad), ("Good", self.good)] if self.bad else []


def describe(rule: Rule) -> RuleDoc:
    text = inspect.cleandoc(rule.doc) or rule.id
    options = re.search(r"(?m)^Options: (.*)$", text)
    prose, *files = re.split(r"(?m)^Example (.+):$", re.sub(r"(?m)^Options: .*$", "", text))
    summary, *paragraphs = (" ".join(block.split()) for block in prose.strip().split("\n\n"))
    diffs = dict(zip(files[::2], files[1::2], strict=True))
    flags = options[1].split() if options else []
    return RuleDoc(summary, paragraphs, _version(diffs, "-"), _version(diffs, "+"), flags)


def _version(diffs: dict[str, str], sign: str) -> dict[str, str]:
    files = {
        name: "".join(f"{line[4:]}\n" for line in diff.splitlines() if line[2:3] in (sign, " "))
        for name, diff in diffs.items()
    }
    return {name: content for name, content in files.items() if content}
