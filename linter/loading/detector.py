"""What the dialects say of their files, compiled for matching many files quickly."""

import os
import re
from collections.abc import Iterable
from typing import Any

from qlint.api import Dialect, Document
from qlint.errors import reason
from qlint.sources.files import Files
from qlint.sources.paths import folder_of, with_lower_suffix
from qlint.syntax.decoding import as_utf8

TEXT_SUFFIXES = (".json", ".yaml", ".yml", ".txt")
# A vocabulary holds every word, and so every marker.
_TOKEN_AND_ID = rb'\s*"(?:[^"\\]|\\.)*"\s*:\s*\d+\s*'
_VOCABULARY_OPENING = (
    rb'(?s).{0,2000}?"(?:added_tokens|vocab)"\s*:\s*[\[{]|\s*\{(?:%b,){64}' % _TOKEN_AND_ID
)
_SMALL_VOCABULARY = rb"\s*\{(?:%b,)*%b\}" % (_TOKEN_AND_ID, _TOKEN_AND_ID)


class Detector:
    def __init__(self, dialects: Iterable[Dialect], *, strict: bool = False) -> None:
        self.dialects = list(dialects)
        self.own_suffixes = tuple(suffix for each in self.dialects for suffix in each.suffixes)
        self.suffixes = TEXT_SUFFIXES + self.own_suffixes
        self._sharing = [(each.shared_suffix, each) for each in self.dialects if each.shared_suffix]
        self.shared_suffixes = tuple(suffix for suffix, _ in self._sharing)
        implying = ("always", "if-strict") if strict else ("always",)
        #: By name, the companions that imply a manifest, and its dialect.
        self.anchors = {
            companion.name: dialect
            for dialect in self.dialects
            for companion in dialect.companions
            if companion.implies_manifest in implying
        }
        self._named = [
            (re.compile(each.names, re.IGNORECASE | re.DOTALL).fullmatch, each)
            for each in self.dialects
            if each.names
        ]
        self._stored = [
            (re.compile(each.blob_names).fullmatch, each)
            for each in self.dialects
            if each.blob_names
        ]
        self._usual = [
            (each, re.compile(each.usual_name[0], re.IGNORECASE).fullmatch, each.usual_name[1])
            for each in self.dialects
            if each.usual_name
        ]
        self._groups: dict[bytes, list[tuple[Dialect, list[bytes]]]] = {}
        for dialect in self.dialects:
            for first, *rest in dialect.markers or ([("",)] if dialect.detect else []):
                group = dialect, [key.encode() for key in rest]
                self._groups.setdefault(first.encode(), []).append(group)

    def by_name(self, name: str) -> Dialect | None:
        for is_named_so, dialect in self._named:
            if is_named_so(name):
                return dialect
        return None

    def by_magic(self, head: bytes) -> Dialect | None:
        for dialect in self.dialects:
            if dialect.magic and re.match(dialect.magic, head, re.DOTALL):
                return dialect
        return None

    def by_blob(self, name: str, files: Files, folder: str) -> Dialect | None:
        """The file is opened only if it has a blob's name."""
        for is_named_so, dialect in self._stored:
            if is_named_so(name):
                path = os.path.join(folder, name)
                if (
                    files.look_at(path).kind == "file"
                    and self.by_magic(files.head(path)) is dialect
                ):
                    return dialect
        return None

    def by_opening(self, path: str, files: Files) -> Dialect | None:
        """The file is opened only if it has a shared suffix."""
        for suffix, dialect in self._sharing:
            if path.lower().endswith(suffix) and _opens_like(dialect, path, files):
                return dialect
        return None

    def by_usual_name(self, name: str, siblings: Iterable[str]) -> Dialect | None:
        for dialect, is_usual, telltale in self._usual:
            if is_usual(name) and any(re.fullmatch(telltale, sibling) for sibling in siblings):
                return dialect
        return None

    def by_markers(self, raw: bytes) -> list[Dialect]:
        """The dialects that these bytes could be in. Nearly every other file stops here."""
        find = as_utf8(raw).find
        return [
            dialect
            for first, groups in self._groups.items()
            if find(first) >= 0
            for dialect, rest in groups
            if all(find(key) >= 0 for key in rest)
        ]

    def by_document(self, document: Document) -> Dialect | None:
        if document.data is None or not document.text:
            return None
        return by_content(self.by_markers(document.text.encode(errors="replace")), document.data)


def _opens_like(dialect: Dialect, path: str, files: Files) -> bool:
    kind = files.look_at(path).kind
    try:
        head = as_utf8(files.head(path)) if kind == "file" else None
    except OSError:
        head = None
    if head and dialect.magic and re.match(dialect.magic, head, re.DOTALL):
        return True
    if dialect.remains is None or kind == "missing":
        return False
    suffix, ruined = dialect.remains
    payload = os.path.splitext(os.path.basename(path))[0] + suffix
    if payload not in files.listing(folder_of(path)):
        return False
    return head is None or re.match(ruined, head, re.DOTALL) is not None


def match_name(pattern: str, name: str) -> re.Match[str] | None:
    """The letter case of the suffix does not count."""
    as_written = re.fullmatch(pattern, name, re.DOTALL)
    return as_written or re.fullmatch(pattern, with_lower_suffix(name), re.DOTALL)


def match_companion(dialect: Dialect, name: str) -> re.Match[str] | None:
    for companion in dialect.companions:
        if match := match_name(companion.pattern or re.escape(companion.name), name):
            return match
    return None


def by_content(candidates: Iterable[Dialect], data: Any) -> Dialect | None:
    for dialect in candidates:
        try:
            if dialect.detect and dialect.detect(data):
                return dialect
        except Exception as error:
            raise RuntimeError(f"detecting {dialect.name} crashed: {reason(error)}") from error
    return None


def by_broken_text(candidates: Iterable[Dialect], text: str, *, is_json: bool) -> Dialect | None:
    """For text that does not parse: the markers must stand as keys, not merely as words."""
    preamble = r"(?:\s|(?://|#|<{7}|```).*\n|/\*[^*]*\*+(?:[^/*][^*]*\*+)*/)*"
    bracketed = is_json or re.match(preamble + r"[{\[]", text[:1000]) is not None

    def has_key(key: str, first: bool) -> bool:
        if bracketed:
            return re.search(rf"{re.escape(key)}[\"'\u201d]?\s*:", text) is not None
        before = "^" if first else r"[\s{,]"
        return re.search(rf"(?m){before}[\"']?{re.escape(key)}[\"']?:", text) is not None

    for dialect in candidates:
        for group in dialect.markers:
            if all(has_key(key, key == group[0]) for key in group):
                return dialect
    return None


def is_vocabulary(name: str, head: bytes) -> bool:
    """A name alone proves nothing: a manifest may have any."""
    head = as_utf8(head)
    if name.lower() == "vocab.json" and re.match(_SMALL_VOCABULARY, head):
        return True
    return re.match(_VOCABULARY_OPENING, head) is not None


def could_be_text(head: bytes) -> bool:
    """Whether the start of a large file justifies reading the rest of it."""
    head = as_utf8(head)
    return 0 not in head[:256] and b":" in head
