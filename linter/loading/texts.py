"""Parsed text files, shared between a file's own check and those that read it as a neighbour."""

import os

from qlint.sources.cache import Cache
from qlint.sources.files import Files
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import is_yaml_name, parse
from qlint.syntax.text import TextDocument

PARSED_TEXT_BUDGET = 64 << 20


class Texts:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._parsed: Cache[tuple[str, bool], list[TextDocument]] = Cache(PARSED_TEXT_BUDGET)

    def parse(self, path: str, *, json_only: bool) -> list[TextDocument]:
        """`json_only` is for a name that does not tell JSON from YAML."""
        name_tells = is_yaml_name(path) or path.lower().endswith(".json")
        key = os.path.abspath(path), json_only and not name_tells
        documents = self._parsed.get(key)
        if documents is None:
            documents = parse(decode(self._files.whole(path)), path, json_only=json_only)
            self._parsed.keep(key, documents, len(documents[0].text))
        return documents

    def drop(self, path: str) -> None:
        for json_only in (False, True):
            self._parsed.drop((os.path.abspath(path), json_only))
