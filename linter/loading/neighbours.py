"""The `Neighbours` that rules are given."""

import errno
import os
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from qlint.api import Companion, Context, Document, FileState, Model, Path, Skip, Skipped
from qlint.api.files import ByteRange, Chunks, RecordedChecksum
from qlint.api.model import Doubts, Remembered
from qlint.api.problems import Problem, Raised, Severity
from qlint.loading.checksums import Records
from qlint.loading.job import Job
from qlint.loading.texts import Texts
from qlint.privacy import Secrets, is_outside, text_of, without_content
from qlint.sources.files import Files, served_pointer
from qlint.sources.paths import beside, folder_of, relative_within, tidy, with_lower_suffix
from qlint.sources.source import Progress
from qlint.syntax.decoding import as_utf8, decode
from qlint.validation.validator import bundled_validator

T = TypeVar("T")
_MOST_THREADS = 8
_CHECKSUMS = "checksums"
#: No rule takes text from further into a file that is not JSON or YAML.
_LONGEST_PLAIN_TEXT = 1 << 20


class _Loader(Protocol):
    """The part of the workspace that neighbours are read through."""

    files: Files
    texts: Texts
    memos: dict[Hashable, Remembered[Any]]
    #: The absolute path of each neighbour that was opened, and whether it is outside the tree.
    opened: dict[str, bool]
    progress: Progress | None
    threads: int

    def load_first(self, job: Job) -> tuple[Document, Model | None]: ...

    def is_manifest(self, job: Job) -> bool: ...

    def context_for(self, job: Job) -> Context: ...

    def raised_before(self, job: Job, stage: int) -> list[Raised]: ...

    def claimed_beside(self, job: Job) -> frozenset[str]: ...


class FolderNeighbours:
    def __init__(self, loader: _Loader, job: Job, size_limit: float) -> None:
        self.job = job
        self._loader = loader
        self._files = loader.files
        self.is_remote = loader.files.source.is_remote
        self._folder = folder_of(job.path)
        self._name = os.path.basename(job.path)
        self._size_limit = size_limit
        self.skips: list[Skip] = []
        self.doubts = Doubts()
        #: What the readers and the schemas found in neighbours, each once and in order.
        self.faults: dict[Raised, None] = {}
        #: The paths of the neighbours that were parsed, and so can have findings.
        self.consulted: set[str] = set()
        #: For a conversion, what may not be shown of its source.
        self.secrets_of_source: Callable[[], Secrets | None] = lambda: None
        #: By its id, each model that was handed out, and the file that it is from.
        self._models: dict[int, tuple[Model, str]] = {}

    def path(self, name: str | None) -> str:
        """The path of a neighbour, or of the manifest itself."""
        if name is None:
            return self.job.path
        return beside(self.job.path, self.companion(name))

    def _resolve(self, name: str) -> str | None:
        path = os.path.normpath(os.path.join(self._folder, name))
        if name == self._name:
            return path
        tree = self.job.tree
        is_outside = tree is None or os.path.isabs(name) or relative_within(path, tree) is None
        return None if is_outside else path

    def _open(self, name: str) -> str:
        """The path to read a neighbour from. Every read goes through here."""
        path = self._resolve(name)
        if path is None:
            raise OSError(errno.ENOENT, "outside the checked tree", name)
        if path not in self._loader.opened:
            self._loader.opened[path] = self._leaves_tree(path)
        return path

    def names(self, folder: str = "") -> frozenset[str]:
        path = self._resolve(folder) if self.job.tree else None
        if path is None:
            return frozenset()
        return self.remember(("names", path), lambda: frozenset(self._files.listing(path)))

    def parents(self) -> list[str]:
        inside = relative_within(self._folder, self.job.tree or self._folder)
        return ["../" * level for level in range(1, inside.count("/") + 2)] if inside else []

    def companion(self, name: str) -> str:
        if name in self.names():
            return name
        return self.remember("suffixes", self._by_lower_suffix).get(with_lower_suffix(name), name)

    def _by_lower_suffix(self) -> dict[str, str]:
        return {with_lower_suffix(name): name for name in sorted(self.names())}

    def companions(self, declared: Sequence[Companion]) -> list[str]:
        named = {self.companion(each.name) for each in declared if each.name}
        parsed = {self._name_of(path) for path in self.consulted}
        return [
            name
            for name in sorted(named | parsed)
            if self.state(name).kind == "file" and not self._is_claimed_by_a_dialect(name)
        ]

    def _name_of(self, path: str) -> str:
        return tidy(os.path.relpath(path, self._folder))

    def _is_claimed_by_a_dialect(self, name: str) -> bool:
        def load() -> bool:
            try:
                self._loader.load_first(self.job.leading_to(self.path(name)))
            except Skipped:
                return False
            return True

        return name == self._name or self.remember(("is claimed", name), load)

    def recorded_checksums(self, name: str) -> list[RecordedChecksum]:
        path, tree = self._resolve(name), self.job.tree
        if path is None or tree is None or self.state(name).kind != "file":
            return []
        known = self._files.source.known_checksum(path)
        records = self.remember((Records, tree), lambda: Records(self._files, tree))
        found = records.of(path, self._read_record, partial(self._skip, _CHECKSUMS))
        return [known, *found] if known else list(found)

    def _read_record(self, path: str) -> bytes | None:
        name = self._name_of(path)
        if not self._can_parse(name, _CHECKSUMS, self._size_limit):
            return None
        return self._files.whole(self._open(name))

    def claimed(self) -> frozenset[str]:
        return self._loader.claimed_beside(self.job) if self.job.tree else frozenset()

    def state(self, name: str) -> FileState:
        path = self._resolve(name)
        if path is None:
            return FileState("missing")
        state = self._files.look_at(path) if name == self._name else self._files.state(path)
        if state.kind == "missing":
            return state._replace(reason=self._files.source.why_absent(self.job.path, name))
        return state

    def read(self, name: str, start: int, length: int) -> bytes:
        return self._files.read(self._open(name), start, length)

    def stream_groups(
        self, label: str, groups: Sequence[Sequence[ByteRange]], consume: Callable[[int, Chunks], T]
    ) -> list[T]:
        source = self._files.source
        total = sum(length for ranges in groups for _, _, length in ranges)
        done = 0

        def show_progress(done: int) -> None:
            if label and self._loader.progress:
                self._loader.progress(f"{label} of {source.label(self.job.path)}", done, total)

        def chunks(ranges: Sequence[ByteRange]) -> Chunks:
            nonlocal done
            for index, (name, start, length) in enumerate(ranges):
                path = self._open(name)
                source.size(path)  # refuses what is no regular file
                for chunk in source.stream(path, start, length):
                    yield index, chunk
                    done += len(chunk)
                    show_progress(done)

        numbers, streams = range(len(groups)), map(chunks, groups)
        threads = min(self._loader.threads, _MOST_THREADS, len(groups))
        try:
            if threads < 2:
                return list(map(consume, numbers, streams))
            from concurrent.futures import ThreadPoolExecutor

            # Reading, hashing and numpy all release the interpreter.
            with ThreadPoolExecutor(threads) as pool:
                return list(pool.map(consume, numbers, streams))
        finally:
            show_progress(total)

    def whole(self, name: str, check: str) -> bytes | None:
        name = self.companion(name)
        if not self._can_parse(name, check, self._size_limit):
            return None
        self.consulted.add(self.path(name))
        return self._files.whole(self._open(name))

    def data(self, name: str, check: str) -> Any:
        name = self.companion(name)
        if not self._can_parse(name, check, self._size_limit):
            return None
        document = self._loader.texts.parse(self._open(name), json_only=True)[0]
        return document.data if self._parses(document, name, check) else None

    def validate(self, companion: Companion) -> list[Path]:
        name, schema = self.companion(companion.name), companion.schema
        faults = self.remember(("faults", name, schema), lambda: self._faults_of(name, schema))
        for fault in faults:
            is_refused = companion.needs_utf8 and fault.rule == "byte-order-mark"
            self._add_fault(_with_severity(fault, "error") if is_refused else fault, name)
        return [problem.at for rule, problem in faults if rule == "schema-violation"]

    def _faults_of(self, name: str, schema: str | None) -> list[Raised]:
        document = self._loader.texts.parse(self._open(name), json_only=True)[0]
        if not document.parsed:
            return []
        # The loaders of companions take the last of a repeated key, and carry on.
        lenient = [_with_severity(fault, "warning") for fault in document.faults]
        if schema is None:
            return lenient
        validator = bundled_validator(schema)
        is_strict = "x-strict-integers" in validator.schema and document.may_have_floats
        return lenient + validator.check(document.data, strict_integers=is_strict, spelling=False)

    def model(self, name: str, check: str) -> Model | None:
        name = self.companion(name)
        if not self._can_parse(name, check, size_limit=None):
            return None
        self._open(name)  # noted, since it may turn out to be no manifest
        try:
            document, model = self._loader.load_first(self.job.leading_to(self.path(name)))
        except Skipped as skipped:
            self._skip(check, f"{name} is {skipped}")
            return None
        if not self._parses(document, name, check) or model is None:
            return None
        self._models[id(model)] = model, name
        return model

    def peek(self, name: str) -> Model | None:
        if self.state(name).kind != "file":
            return None
        self._open(name)
        try:
            document, model = self._loader.load_first(self.job.leading_to(self.path(name)))
        except Skipped:
            return None
        if not document.parsed or model is None:
            return None
        self._models[id(model)] = model, name
        return model

    def context_of(self, model: object) -> Context | None:
        if id(model) not in self._models:
            return None
        _, name = self._models[id(model)]
        if name == self._name:
            return None
        return self._loader.context_for(self.job.leading_to(self.path(name)))

    def unshared_problems(self, first: str, second: str, stage: int) -> list[Problem]:
        self.doubts.add()
        ours, theirs = self._problems_in(first, stage), self._problems_in(second, stage)
        shared = ours.keys() & theirs.keys()
        return [problem for key, problem in (ours | theirs).items() if key not in shared]

    def _problems_in(self, name: str, stage: int) -> dict[Hashable, Problem]:
        job = self.job.leading_to(self.path(name))
        key = "raised", name, stage
        raised = self.remember(key, lambda: self._loader.raised_before(job, stage))
        return {(rule, problem.file, problem.at): problem for rule, problem in raised}

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        memos = self._loader.memos
        key = self._folder, key
        if key in memos:
            value: T = memos[key].recall(self.doubts)
            return value
        memos[key] = remembered = Remembered(compute, self.doubts)
        return remembered.value

    def document(self, name: str) -> Document | None:
        """The document that a finding in a neighbour points into, if it has one."""
        name = self.companion(name)
        state = self.state(name)
        if state.kind != "file":
            return None
        is_text = 0 not in as_utf8(self.read(name, 0, 64))
        # A binary manifest need not have a zero among its first bytes.
        is_manifest = any(name == file for _, file in self._models.values())
        if is_text and not is_manifest and state.size <= self._size_limit:
            return self._loader.texts.parse(self._open(name), json_only=True)[0]
        try:
            return self._loader.load_first(self.job.leading_to(self.path(name)))[0]
        except Skipped:
            return None

    def is_outside(self, name: str | None) -> bool:
        """Whether a neighbour, or the manifest itself, is a link out of the checked tree."""
        return self._leaves_tree(self.path(name))

    def _leaves_tree(self, path: str) -> bool:
        bound = self.job.link_bound
        return bound is not None and is_outside(path, bound, self._files.source)

    def has_read_outside(self) -> bool:
        return self.is_outside(None) or any(self._loader.opened.values())

    def is_private(self, name: str) -> bool:
        """Whether a neighbour is outside the checked tree, and no manifest."""
        return self.is_outside(name) and not self._is_manifest(os.path.abspath(self.path(name)))

    def _is_manifest(self, path: str) -> bool:
        job = self.job.leading_to(beside(self.job.path, os.path.relpath(path, self._folder)))
        is_file = self._files.look_at(path).kind == "file"
        return is_file and self._loader.is_manifest(job)

    def private_text(self, path: str) -> str:
        """What may not be shown of a file outside the checked tree that was opened."""
        return self.remember(("private", path), lambda: self._private_text(path))

    def _private_text(self, path: str) -> str:
        state = self._files.look_at(path)
        if state.kind != "file" or self._is_manifest(path):
            return ""
        head = self._files.read(path, 0, _LONGEST_PLAIN_TEXT)
        if 0 in as_utf8(head[:64]) or state.size > self._size_limit:
            return decode(head).text.casefold()
        return text_of(self._loader.texts.parse(path, json_only=True)[0])

    def _can_parse(self, name: str, check: str, size_limit: float | None) -> bool:
        state = self.state(name)
        if state.kind == "pointer":
            self._skip(check, f"{name} is a {state.keeper} pointer")
            if self._files.source.is_remote and size_limit is not None:  # others are payloads
                self._add_fault(served_pointer(state).raised, name)
        elif state.kind == "unreadable":
            self._skip(check, f"{name} is unreadable ({state.reason})")
        elif size_limit is not None and state.size > size_limit:
            self._skip(check, f"{name} is too large")
        else:
            return state.kind == "file"
        return False

    def _parses(self, document: Document, name: str, check: str) -> bool:
        self.consulted.add(self.path(name))
        if document.parsed:
            return True
        self._skip(check, f"{name} does not parse")
        for fault in document.faults:
            is_private = bool(document.text) and self.is_outside(name)
            self._add_fault(without_content(fault) if is_private else fault, name)
        return False

    def _add_fault(self, fault: Raised, name: str) -> None:
        related = tuple(place._replace(file=name) for place in fault.problem.related)
        self.faults[Raised(fault.rule, fault.problem._replace(file=name, related=related))] = None

    def _skip(self, check: str, cause: str) -> None:
        self.skips.append(Skip(check, cause, f"{check} checks"))
        self.doubts.add(check)


def _with_severity(fault: Raised, severity: Severity) -> Raised:
    return Raised(fault.rule, fault.problem._replace(severity=severity))
