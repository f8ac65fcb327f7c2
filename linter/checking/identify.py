"""Reading a file and naming the dialect of each document in it."""

import os

from qlint.api import Dialect, Neighbours
from qlint.checking.session import Session
from qlint.config.settings import Config
from qlint.discovery.detection import HEAD_BYTES, by_content, by_remains, could_be_text
from qlint.discovery.job import Job
from qlint.problem import Skipped, Unreadable
from qlint.reading import limits
from qlint.reading.decoding import Codec, decode
from qlint.reading.document import Document
from qlint.reading.files import lfs_size, open_regular, read_regular, regular_size
from qlint.reading.parsing import parse, unparsed

_NOT_A_MANIFEST = "not a manifest"


class SkippedManifest(Skipped):
    """A dialect's own `Skipped`, which keeps the dialect for the report."""

    def __init__(self, skipped: Skipped, dialect: Dialect) -> None:
        super().__init__(str(skipped), skipped.skip)
        self.dialect = dialect


def identify(
    session: Session, job: Job, config: Config, neighbours: Neighbours
) -> list[tuple[Document, Dialect]]:
    """Raises `Skipped` if the file is no manifest, and `OSError` if it cannot be read."""
    name, detector = os.path.basename(job.path), session.detector
    certain = config.declared_dialect(os.path.abspath(job.path))
    if job.named and session.options.dialect:
        certain = session.dialect(session.options.dialect, config)
    by_name = detector.by_name(name)
    claimed = certain or by_name
    if by_name and claimed is by_name:
        header = _extract(by_name, name, neighbours, session, config)
        if header:
            return [(header, by_name)]

    if job.content is None and (size := regular_size(job.path)) > HEAD_BYTES:
        with open_regular(job.path) as file:
            head = file.read(HEAD_BYTES)
        if not claimed and not could_be_text(head):
            raise Skipped(_NOT_A_MANIFEST)
        if size > config.max_manifest_mib * 2**20:
            return _too_large(size, config, claimed or next(iter(detector.by_markers(head)), None))
    raw = read_regular(job.path) if job.content is None else job.content
    if len(raw) > config.max_manifest_mib * 2**20:
        return _too_large(len(raw), config, claimed or next(iter(detector.by_markers(raw)), None))
    # The head nearly always settles it, and spares a search of the whole file for each marker.
    candidates = (
        [] if certain else detector.by_markers(raw[:HEAD_BYTES]) or detector.by_markers(raw)
    )
    if not claimed and not candidates:
        raise Skipped(_NOT_A_MANIFEST)
    pointer_size = lfs_size(raw[:1024])
    decoded = decode(raw)
    del raw  # a large file must not be held twice while it is parsed
    if claimed and pointer_size is not None:
        return [(unparsed(_lfs_pointer(pointer_size), decoded), claimed)]

    documents = parse(decoded, name, json_only=name.lower().endswith(detector.own_suffixes))
    if not certain and not _all_detected(candidates, documents):
        candidates = detector.by_markers(decoded.text.encode())
    if not documents[0].parsed:
        is_yaml = not name.lower().endswith(".json")
        claimed = claimed or by_remains(candidates, decoded.text, is_yaml=is_yaml)
    # A name speaks for a file, not for each of several documents in it.
    fallback = claimed if certain or len(documents) == 1 else None
    found = [
        (document, dialect)
        for document in documents
        if document.data is not None or len(documents) == 1
        if (dialect := (document.parsed and by_content(candidates, document.data)) or fallback)
    ]
    if not found and not claimed:
        raise Skipped(_NOT_A_MANIFEST)
    return found or [(documents[0], dialect) for dialect in [claimed] if dialect]


def _all_detected(candidates: list[Dialect], documents: list[Document]) -> bool:
    return all(each.parsed and by_content(candidates, each.data) for each in documents)


def _extract(
    dialect: Dialect, name: str, neighbours: Neighbours, session: Session, config: Config
) -> Document | None:
    if dialect.extract is None:
        return None
    try:
        header = dialect.extract(name, neighbours, session.options.payloads or config.payloads)
        if header is None:
            return None
        document = parse(decode(header, Codec()), name, json_only=True)[0]
        document.header_bytes = len(header)
    except Unreadable as failure:
        document = unparsed(failure)
        document.header_bytes = 0
    except Skipped as skipped:
        raise SkippedManifest(skipped, dialect) from None
    return document


def _too_large(
    size: int, config: Config, dialect: Dialect | None
) -> list[tuple[Document, Dialect]]:
    if dialect is None:
        raise Skipped(_NOT_A_MANIFEST)
    failure = limits.too_large(
        f"the file has {size} bytes, and the limit is {config.max_manifest_mib} MiB",
        help="raise max-manifest-mib in the configuration",
    )
    return [(unparsed(failure), dialect)]


def _lfs_pointer(size: int) -> Unreadable:
    return Unreadable(
        f"the manifest is a Git LFS pointer to {size} bytes, so nothing in it was checked",
        rule="lfs-pointer",
        help="run `git lfs pull`, or stop tracking manifests in LFS",
        span=(0, len("version")),
    )
