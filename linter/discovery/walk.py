"""Walking a folder, and what it finds. Most files are ruled out by name or by a byte search."""

import errno
import os
import re
from collections.abc import Iterator, Mapping, Set
from functools import cache, cached_property
from typing import NamedTuple

from qlint.api import Dialect, Skip
from qlint.config.settings import Config
from qlint.errors import reason
from qlint.loading.detector import is_vocabulary, match_companion
from qlint.loading.job import Job
from qlint.plugins.registry import model_formats
from qlint.sources.files import HEAD_BYTES
from qlint.sources.paths import upward
from qlint.sources.source import Kind
from qlint.workspace import Workspace

_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_LINKED_FOLDER = Skip("linked-folder", "A link to a folder is walked only if named", "all checks")

TOOL_FOLDERS = {".git", ".hg", ".svn", "node_modules"}
ENVIRONMENT_MARKS = {"pyvenv.cfg", "conda-meta"}


class Found:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._source = workspace.source
        #: By absolute path.
        self.jobs: dict[str, Job] = {}
        self.errors: list[str] = []
        self.passed_over: dict[str, str] = {}
        #: The absolute folders that were walked.
        self.walked: list[str] = []
        self._unread: dict[str, Job] = {}
        self._linked_folders: dict[str, Job] = {}

    def add(self, job: Job) -> None:
        try:
            job = job._replace(size=self._source.size(job.path))
        except (OSError, ValueError) as error:
            is_annexed = self._workspace.files.look_at(job.path).kind == "pointer"
            promises_manifest = self._is_named_like_a_manifest(job.path)
            if self._is_dangling(job.path, error) and not promises_manifest:
                self.pass_over(job.path, "a link that leads to no file")
                job = job._replace(is_gone=True)
            elif not is_annexed:
                self.cannot_read(job.path, error)
                return
        absolute = os.path.abspath(job.path)
        if job.named or absolute not in self.jobs:
            self.jobs[absolute] = job

    def _is_dangling(self, path: str, error: Exception) -> bool:
        leads_nowhere = isinstance(error, OSError) and error.errno in _LEADS_NOWHERE
        return leads_nowhere and self._source.link_target(path) is not None

    def _is_named_like_a_manifest(self, path: str) -> bool:
        declared = self._workspace.configs.for_file(path).declared_dialect(os.path.abspath(path))
        return bool(declared or self._workspace.detector.by_name(os.path.basename(path)))

    def note_if_unread(self, job: Job) -> None:
        if unread_kind(os.path.basename(job.path), self._workspace):
            self._unread[os.path.abspath(job.path)] = job

    def note_linked_folder(self, job: Job) -> None:
        self.pass_over(job.path, "a link to a folder; name it to have it walked")
        self._linked_folders[os.path.abspath(job.path)] = job

    def unchecked(self) -> Iterator[tuple[Job, Skip, str | None]]:
        """What may hold a model and was not looked into, with the suffix of an unread format."""
        for job in self._unread.values():
            suffix = unread_kind(os.path.basename(job.path), self._workspace)
            yield job, Skip("format", f"qlint does not read {suffix} files", "all checks"), suffix
        if not self._linked_folders:
            return
        walked = set(map(self._source.real_path, self.walked))
        for path, job in self._linked_folders.items():
            if path not in self._unread and self._source.real_path(path) not in walked:
                yield job, _LINKED_FOLDER, None

    def pass_over(self, path: str, why: str) -> None:
        self.passed_over[self._source.label(path)] = why

    def cannot_read(self, path: str, error: Exception) -> None:
        self.errors.append(f"cannot read {self._source.label(path)}: {reason(error)}")


class _Folder(NamedTuple):
    #: What goes before a name in it, as the user would write it and as an absolute path.
    prefix: str
    absolute_prefix: str
    entries: Mapping[str, Kind]
    config: Config
    #: The absolute paths that git ignores.
    ignored: Set[str]


class Walk:
    def __init__(self, workspace: Workspace, found: Found, root: str) -> None:
        self._workspace = workspace
        self._source = workspace.source
        self._detector = workspace.detector
        self._found = found
        self._kept_companions: dict[tuple[str, str], bool] = {}
        self._shown_root = root
        self._root = os.path.abspath(root)
        tree = self._source.enclosing_tree(self._root) or self._root
        self._job = Job(root, tree, self._source.repository_root(self._root) or self._root)

    @cached_property
    def _lifts_excludes(self) -> bool:
        """A folder that was named is walked even if it is excluded as a whole."""
        any_child = os.path.join(self._root, "\0")
        return self._workspace.configs.for_folder(self._root).exclude.matches(any_child)

    def run(self) -> None:
        pending = [(self._shown_root, self._root, self._ignored_below_root())]
        while pending:
            path, absolute, ignored = pending.pop()
            try:
                entries = self._source.list(path)
            except OSError as error:
                self._found.cannot_read(path, error)
                continue
            if absolute != self._root and not self._source.is_remote:
                if not ENVIRONMENT_MARKS.isdisjoint(entries):
                    self._found.pass_over(path, "a virtual environment")
                    continue
                if ".git" in entries:
                    ignored = self._source.ignored_paths(absolute)
            self._found.walked.append(absolute)
            prefix = "" if path == "." else path.rstrip("/") + "/"
            config = self._workspace.configs.for_folder(absolute, entries)
            folder = _Folder(prefix, os.path.join(absolute, ""), entries, config, ignored)
            for name in self._visit(folder):
                pending.append((prefix + name, folder.absolute_prefix + name, ignored))

    def _ignored_below_root(self) -> Set[str]:
        """A folder that was named is walked in full if it, or all that it holds, is ignored."""
        ignored = self._source.ignored_paths(self._root)
        if not ignored or self._root == self._job.tree:
            return ignored
        names = self._workspace.files.listing(self._root)
        held = {os.path.join(self._root, name) for name in names if not name.startswith(".")}
        if held <= ignored or not ignored.isdisjoint(upward(self._root)):
            return frozenset()
        return ignored

    def _visit(self, folder: _Folder) -> list[str]:
        """Examine a folder's files, and return the names of the subfolders to walk."""
        subfolders = []
        for name, kind in folder.entries.items():
            if name in TOOL_FOLDERS:
                continue
            if kind != "folder":
                self._examine(folder, name)
            elif self._is_wanted(folder, name):
                subfolders.append(name)
            if unread_kind(name, self._workspace) and self._why_unwanted(folder, name) is None:
                self._found.note_if_unread(self._job.leading_to(folder.prefix + name))
        return subfolders

    def _examine(self, folder: _Folder, name: str) -> None:
        path, absolute = folder.prefix + name, folder.absolute_prefix + name
        anchored = self._detector.anchors.get(name)
        if self._may_be_manifest(folder, name):
            if self._is_wanted(folder, name):
                self._found.add(self._job.leading_to(path))
        elif anchored:
            if self._is_wanted(folder, name):
                job = self._job.leading_to(path)._replace(anchor_of=anchored.name)
                self._found.jobs.setdefault(absolute, job)
        elif self._is_folder(folder, name) and self._is_wanted(folder, name):
            self._found.note_linked_folder(self._job.leading_to(path))

    def _may_be_manifest(self, folder: _Folder, name: str) -> bool:
        detector, config = self._detector, folder.config
        if detector.by_name(name) or detector.by_usual_name(name, folder.entries):
            return True
        if detector.by_blob(name, self._workspace.files, folder.absolute_prefix):
            return True
        if detector.by_opening(folder.prefix + name, self._workspace.files):
            return True
        if (config.dialects or config.overrides) and config.declared_dialect(
            folder.absolute_prefix + name
        ):
            return True
        has_suffix = name.lower().endswith(detector.suffixes)
        return has_suffix and self._has_markers(folder.prefix + name, folder.entries[name])

    def _has_markers(self, path: str, kind: Kind) -> bool:
        """True also when the head of the file cannot settle it, so that a full read decides."""
        try:
            if kind != "file":
                self._source.size(path)
        except OSError:
            self._found.pass_over(path, "not a regular file")
            return False
        try:
            head = self._source.read(path, 0, HEAD_BYTES)
        except OSError:
            return True
        if len(head) < HEAD_BYTES:
            if self._detector.by_markers(head):
                return True
        elif not is_vocabulary(os.path.basename(path), head):
            return True
        self._found.pass_over(path, "not a model file")
        return False

    def _is_wanted(self, folder: _Folder, name: str) -> bool:
        why = self._why_unwanted(folder, name)
        if why:
            self._found.pass_over(folder.prefix + name, why)
        return why is None

    def _why_unwanted(self, folder: _Folder, name: str) -> str | None:
        absolute, is_folder = folder.absolute_prefix + name, self._is_folder(folder, name)
        if self._workspace.configs.flag_excludes.matches(absolute, is_folder=is_folder):
            return "excluded"
        if (
            folder.config.exclude.matches(absolute, is_folder=is_folder)
            and not self._lifts_excludes
        ):
            return "excluded"
        if is_folder and is_old_folder(self._workspace, absolute):
            return "the old version"
        if absolute in folder.ignored and not self._overrules_git(folder, name):
            return "ignored by .gitignore"
        return None

    def _is_folder(self, folder: _Folder, name: str) -> bool:
        if folder.entries[name] == "link":
            return self._source.is_folder(folder.prefix + name)
        return folder.entries[name] == "folder"

    def _overrules_git(self, folder: _Folder, name: str) -> bool:
        """Projects ignore their models for their size, and not because they do not matter."""
        if self._is_folder(folder, name):
            return False
        detector, files = self._detector, self._workspace.files
        dialect = detector.by_name(name) or detector.by_opening(folder.prefix + name, files)
        if self._source.is_for_hook:
            # A commit answers for ignored weights only through a file that describes them.
            return bool(dialect and dialect.reader and self._keeps_a_companion(dialect, folder))
        return bool(dialect or unread_kind(name, self._workspace))

    def _keeps_a_companion(self, dialect: Dialect, folder: _Folder) -> bool:
        key = dialect.name, folder.absolute_prefix
        if key not in self._kept_companions:
            self._kept_companions[key] = any(
                match_companion(dialect, name)
                and folder.absolute_prefix + name not in folder.ignored
                for name in folder.entries
            )
        return self._kept_companions[key]


def is_old_folder(workspace: Workspace, path: str) -> bool:
    """Whether `--against` names this folder."""
    against, source = workspace.options.against, workspace.source
    if not against or source.is_remote or not source.is_folder(against):
        return False
    return source.real_path(path) == source.real_path(against)


def unread_kind(name: str, workspace: Workspace) -> str | None:
    """The suffix to count a file or a bundle folder under."""
    suffix = os.path.splitext(name.lower())[1]
    is_model = not _signs_of_a_model().isdisjoint((suffix, name.lower()))
    if not is_model or name.startswith("._"):  # macOS leaves `._name` files on other disks
        return None
    is_read = any(_claims(dialect, name) for dialect in workspace.registry.dialects.values())
    return None if is_read else suffix


@cache
def _signs_of_a_model() -> set[str]:
    return {sign for kind in model_formats().values() for sign in kind["suffixes"] + kind["names"]}


def _claims(dialect: Dialect, name: str) -> bool:
    if dialect.names and re.fullmatch(dialect.names, name, re.IGNORECASE | re.DOTALL):
        return True
    return name.lower().endswith(dialect.suffixes) or match_companion(dialect, name) is not None
