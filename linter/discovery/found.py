"""What discovery collects."""

import errno
import os
from collections.abc import Iterator

from qlint.api import Skip
from qlint.discovery.unread import unread_kind
from qlint.errors import reason
from qlint.loading.job import Job
from qlint.workspace import Workspace

_LEADS_NOWHERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)
_LINKED_FOLDER = Skip("linked-folder", "A link to a folder is walked only if named", "all checks")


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
