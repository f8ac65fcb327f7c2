"""Reading a file, and naming the dialect of each document in it."""

import os
from typing import Literal, NamedTuple

from qlint.api import Dialect, Document, FileState, JsonHeader, Neighbours, Skipped, Unreadable
from qlint.api.dialect import Reader
from qlint.config.settings import Config
from qlint.loading.detector import (
    Detector,
    by_broken_text,
    by_content,
    could_be_text,
    is_vocabulary,
)
from qlint.loading.job import Job
from qlint.loading.texts import Texts
from qlint.plugins.loading import imported
from qlint.plugins.runner import skip_as_problem
from qlint.sources.files import Files, served_pointer
from qlint.sources.paths import folder_of
from qlint.syntax import limits
from qlint.syntax.binary import HeaderDocument, unread_binary
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import unparsed
from qlint.syntax.text import TextDocument

_NOT_A_MANIFEST = "not a model file"
_MOST_REMOTE_BYTES_SEARCHED = 1 << 20


class Claim(NamedTuple):
    dialect: Dialect
    #: When it prevails over what the content says.
    holds: Literal["always", "unless-another", "if-emptied"]


class Candidate(NamedTuple):
    """A file, and all that a claim can go by."""

    job: Job
    config: Config
    files: Files
    detector: Detector
    #: The dialect that `--dialect` forces on it.
    forced: Dialect | None

    @property
    def name(self) -> str:
        return os.path.basename(self.job.path)


class Reading(NamedTuple):
    document: Document
    dialect: Dialect
    #: True if the content itself shows the dialect, and not only a name or the user.
    is_recognised: bool = False


class SkippedManifest(Skipped):
    """A dialect's own `Skipped`, which keeps the dialect for the report."""

    def __init__(self, skipped: Skipped, dialect: Dialect) -> None:
        super().__init__(str(skipped), skipped.skip)
        self.dialect = dialect


def read(
    file: Candidate, claim: Claim | None, texts: Texts, neighbours: Neighbours
) -> list[Reading]:
    """Raises `Skipped` if the file is no manifest, and `OSError` if it cannot be read."""
    if claim is None and file.name.lower().endswith(file.detector.shared_suffixes):
        file.files.head(file.job.path)  # a file that cannot be read is not passed over in silence
        raise Skipped(_NOT_A_MANIFEST)
    if claim and claim.holds == "if-emptied":
        return _read_text(file, claim, texts)
    if claim and (document := _read_binary(file, claim.dialect, neighbours)):
        return [Reading(document, claim.dialect, is_recognised=True)]
    if claim and (state := file.files.look_at(file.job.path)).kind == "pointer":
        return [Reading(_pointer(file, state), claim.dialect, is_recognised=True)]
    return _read_text(file, claim, texts)


def _read_binary(file: Candidate, dialect: Dialect, neighbours: Neighbours) -> Document | None:
    if dialect.reader is None:
        return None
    reader: Reader = imported(dialect.reader)
    try:
        found = reader(file.name, neighbours, file.config.payloads)
    except Unreadable as failure:
        return unread_binary(failure.raised)
    except Skipped as skipped:
        if skipped.skip and file.config.strict:
            return unread_binary(skip_as_problem(skipped.skip))
        raise SkippedManifest(skipped, dialect) from None
    return HeaderDocument(found) if isinstance(found, JsonHeader) else found


def _read_text(file: Candidate, claim: Claim | None, texts: Texts) -> list[Reading]:
    path, size = file.job.path, file.files.source.size(file.job.path)
    is_too_large = size > file.config.max_manifest_mib * 2**20
    is_costly = file.files.source.is_remote and size > _MOST_REMOTE_BYTES_SEARCHED
    candidates = _marked_dialects(file, claim, search_all=not (is_too_large or is_costly))
    if not candidates and (claim is None or (is_too_large and claim.holds == "if-emptied")):
        raise Skipped(_NOT_A_MANIFEST)
    if is_too_large:
        dialect = claim.dialect if claim else candidates[0]
        return [Reading(unparsed(_too_large(file, size)), dialect, is_recognised=True)]
    has_own_suffix = file.name.lower().endswith(file.detector.own_suffixes)
    documents = texts.parse(path, json_only=has_own_suffix)
    if claim and claim.holds == "always":
        filled = [each for each in documents if each.data is not None] or documents[:1]
        return [Reading(each, claim.dialect) for each in filled]
    return _detected(documents, candidates) or _detected_late(file, claim, documents)


def _marked_dialects(file: Candidate, claim: Claim | None, *, search_all: bool) -> list[Dialect]:
    """The head nearly always settles it, and spares a search of the whole file for each marker."""
    head = file.files.head(file.job.path)
    if claim and claim.holds == "always":
        return []
    marked = file.detector.by_markers(head)
    has_more = search_all and file.files.source.size(file.job.path) > len(head)
    if claim is None and (marked or has_more) and is_vocabulary(file.name, head):
        return []
    if not marked and claim is None and has_more and could_be_text(head):
        return file.detector.by_markers(file.files.whole(file.job.path))
    return marked


def _detected(documents: list[TextDocument], candidates: list[Dialect]) -> list[Reading]:
    return [
        Reading(document, dialect, is_recognised=True)
        for document in documents
        if document.data is not None and (dialect := by_content(candidates, document.data))
    ]


def _detected_late(
    file: Candidate, claim: Claim | None, documents: list[TextDocument]
) -> list[Reading]:
    """For a file whose head misled, that does not parse, or that has nothing but its name."""
    first = documents[0]
    candidates = file.detector.by_markers(first.text.encode())
    if found := _detected(documents, candidates):
        return found
    marked = None
    if not first.parsed:
        is_json = file.name.lower().endswith((".json", *file.detector.own_suffixes))
        marked = by_broken_text(candidates, first.text, is_json=is_json)
    if claim and claim.holds == "unless-another":
        return [Reading(first, claim.dialect, is_recognised=marked is not None)]
    if marked:
        return [Reading(first, marked, is_recognised=True)]
    if claim and _is_emptied(first):
        return [Reading(first, claim.dialect)]
    raise Skipped(_NOT_A_MANIFEST)


def _is_emptied(document: TextDocument) -> bool:
    if document.parsed:
        return not document.data
    return document.text.strip(" \t\r\n\0{[") == ""


def _too_large(file: Candidate, size: int) -> Unreadable:
    return limits.too_large(
        f"the file has {size} bytes, and the limit is {file.config.max_manifest_mib} MiB",
        help="raise max-manifest-mib in the configuration",
    )


def _pointer(file: Candidate, state: FileState) -> TextDocument:
    size = f" to {state.size} bytes" if state.has_size else ""
    try:
        text = decode(file.files.head(file.job.path))
    except FileNotFoundError:  # git-annex leaves a dangling link
        text = decode(b"")
    if file.files.source.is_remote:
        return unparsed(served_pointer(state), text)
    failure = Unreadable(
        f"the file is a {state.keeper} pointer{size}, so nothing in it was checked",
        rule="lfs-pointer",
        help=f"run `{state.fetch_command}`, or stop tracking it in {state.reason or 'LFS'}",
        span=(0, len(text.text.partition(" ")[0].rstrip())),
    )
    return unparsed(failure, text)


def first_claim(file: Candidate) -> Claim | None:
    """Where there is none, the markers in the file's text decide."""
    path, files, detector = file.job.path, file.files, file.detector
    if dialect := file.forced or file.config.declared_dialect(os.path.abspath(path)):
        return Claim(dialect, "always")
    if dialect := detector.by_name(file.name):
        return Claim(dialect, "unless-another")
    # A walk goes by suffixes, and does not open every file of the tree.
    may_open = file.job.named and files.look_at(path).kind == "file"
    if may_open and (dialect := detector.by_magic(files.head(path))):
        return Claim(dialect, "always")
    if dialect := detector.by_blob(file.name, files, folder_of(path)):
        return Claim(dialect, "always")
    if dialect := detector.by_opening(path, files):
        return Claim(dialect, "always")
    if dialect := detector.by_usual_name(file.name, files.listing(folder_of(path))):
        return Claim(dialect, "if-emptied")
    return None
