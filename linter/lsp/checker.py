"""The findings of an editor's open files, kept up to date. Paths are absolute."""

import os
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from qlint.errors import UsageError
from qlint.options import Options
from qlint.results import Finding
from qlint.runs import check_paths
from qlint.sources.disk import Disk
from qlint.sources.overlay import Overlay
from qlint.workspace import Workspace


class Trouble(NamedTuple):
    """What kept a file from being checked, such as a mistake in the configuration."""

    message: str
    line: int = 1
    column: int = 1


class _Run(NamedTuple):
    """What checking one open file gave. Its findings may lie in its neighbours."""

    findings: list[Finding]
    #: The files whose edits can change that.
    read: frozenset[str]
    trouble: Trouble | None = None


def _is_configuration(path: str) -> bool:
    return path.endswith(".toml")


class Checker:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._configured: Workspace | None = None
        self._runs: dict[str, _Run] = {}

    def workspace(self, buffers: Mapping[str, str]) -> Workspace:
        """The disk with the unsaved texts over it. The configuration is kept until it changes."""
        contents = {path: text.encode(errors="surrogatepass") for path, text in buffers.items()}
        source = Overlay(Disk(), contents)
        if self._configured is None:
            self._configured = Workspace(self._options, source)
        return self._configured.on(source)

    def update(
        self, buffers: Mapping[str, str], edited: Collection[str], replaced: Collection[str]
    ) -> set[str]:
        """Check again, and return the files whose findings may have changed.

        `edited` were typed in. `replaced` were opened, closed, saved, created or deleted.
        """
        settings_changed = any(map(self._holds_settings, (*edited, *replaced)))
        if settings_changed:
            self._configured = None
        folders = tuple(os.path.join(os.path.dirname(path), "") for path in replaced)
        stale = [
            path
            for path in buffers
            if settings_changed
            or path not in self._runs
            or not self._runs[path].read.isdisjoint(edited)
            or any(folder.startswith(os.path.dirname(path)) for folder in folders)
        ]
        touched = set(stale)
        for path in [*stale, *(self._runs.keys() - buffers.keys())]:
            if old := self._runs.pop(path, None):
                touched |= {path, *(finding.path for finding in old.findings)}
        # Configurations come first, so that their mistakes are shown where they are made.
        for path in sorted(stale, key=_is_configuration, reverse=True):
            self._runs[path] = self._check(path, buffers)
            touched.update(finding.path for finding in self._runs[path].findings)
        return touched

    def _holds_settings(self, path: str) -> bool:
        baselines = self._configured.baselines.by_path if self._configured else ()
        is_baseline = path in map(os.path.abspath, baselines)
        return is_baseline or _is_configuration(path) or path.endswith(".schema.json")

    def _check(self, path: str, buffers: Mapping[str, str]) -> _Run:
        own = frozenset([path])
        try:
            workspace = self.workspace(buffers)
            if _is_configuration(path):
                workspace.configs.for_folder(os.path.dirname(path))
                return _Run([], own)
            outcome = check_paths(workspace, [path])
        except UsageError as error:
            return _Run([], own, self._trouble(path, str(error), buffers))
        workspace.invalidate()  # its manifests refer back to it
        report = outcome.report
        read = {*outcome.companions, *(file.path for file in report.files)}
        trouble = Trouble(report.errors[0]) if report.errors else None
        return _Run(report.findings, own | set(map(os.path.abspath, read)), trouble)

    def _trouble(self, path: str, message: str, buffers: Mapping[str, str]) -> Trouble | None:
        if not _is_configuration(path):
            is_shown = any(
                run.trouble and run.trouble.message == message for run in self._runs.values()
            )
            is_concerned = self._may_be_manifest(path, buffers[path])
            return Trouble(message) if is_concerned and not is_shown else None
        if f"{os.path.basename(path)}:" not in message:
            return None  # the mistake is in another file
        return _placed(message, buffers[path])

    def _may_be_manifest(self, path: str, text: str) -> bool:
        if self._configured is None:
            return True  # the server's own flags are wrong
        detector = self._configured.detector
        content = text.encode(errors="surrogatepass")
        if path.lower().endswith(detector.shared_suffixes) and detector.by_magic(content):
            return True
        return bool(detector.by_name(os.path.basename(path)) or detector.by_markers(content))

    def findings_in(self, path: str) -> list[Finding]:
        every = (finding for run in self._runs.values() for finding in run.findings)
        return list(dict.fromkeys(finding for finding in every if finding.path == path))

    def trouble_in(self, path: str) -> Trouble | None:
        run = self._runs.get(path)
        return run.trouble if run else None


def _placed(message: str, text: str) -> Trouble:
    """The TOML parser gives a position. Other mistakes quote the word that is wrong."""
    if stated := re.search(r"at line (\d+), column (\d+)", message):
        return Trouble(message, int(stated[1]), int(stated[2]))
    lines = text.split("\n")
    if "at end of document" in message:
        return Trouble(message, len(lines), len(lines[-1]) + 1)
    quoted = re.search(r'"([^"]+)"', message)
    for number, line in enumerate(lines, start=1):
        if quoted and quoted[1] in line:
            return Trouble(message, number, line.index(quoted[1]) + 1)
    return Trouble(message)
