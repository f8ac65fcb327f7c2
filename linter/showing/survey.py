"""Finding the models to show. Shards, ranks and splits lead to their whole."""

import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from qlint.analysis.subjects import whole_model
from qlint.api import AspectChange, Inventory, Skipped
from qlint.compare.changes import Changes, compare
from qlint.compare.earlier import Earlier, open_earlier, without_old_folder
from qlint.compare.origins import Comparison
from qlint.compare.removed import Removed
from qlint.compare.versions import Version, load_versions
from qlint.discovery.arguments import discover
from qlint.discovery.owners import follow_ups
from qlint.errors import UsageError, reason
from qlint.loading.job import Job
from qlint.showing.fidelity import Measured, measure
from qlint.sources.paths import folder_of
from qlint.sources.places import open_places
from qlint.workspace import Workspace


class Totals(NamedTuple):
    parameters: int | None = None
    nbytes: int | None = None


class Difference(NamedTuple):
    #: The old version. None if the model is new.
    path: str | None
    #: None for a conversion, and if nothing could be compared.
    changes: Changes | None
    inventory: Inventory
    totals: Totals
    aspects: Sequence[AspectChange] = ()
    #: Set for a conversion whose source could be read.
    measured: Measured | None = None


class Shown(NamedTuple):
    path: str
    dialect: str
    inventory: Inventory
    totals: Totals
    #: What could not be read or compared, in sentences.
    notes: list[str]
    #: None without `--against`.
    difference: Difference | None = None


class Survey:
    def __init__(
        self, workspace: Workspace, paths: Iterable[str], given: Iterable[Job] = ()
    ) -> None:
        self.models: list[Shown] = []
        self.errors: list[str] = []
        #: The models that only the old version has. None without `--against`.
        self.removed: list[Removed] | None = None if workspace.options.against is None else []
        #: Every file that a model, old or new, was seen to consist of.
        self.files: list[str] = []
        for source, inside in open_places(paths, workspace.source, workspace.progress):
            self._visit(workspace.on(source), inside, [] if source.is_remote else list(given))
        self.models.sort(key=lambda model: model.path)

    def _visit(self, workspace: Workspace, paths: list[str], given: list[Job]) -> None:
        with ExitStack() as stack:
            earlier = None
            if workspace.options.against is not None:
                paths = without_old_folder(workspace, paths)
                named = [*paths, *(job.path for job in given)]
                earlier = stack.enter_context(open_earlier(workspace, named))
            found = discover(workspace, paths)
            self.errors += found.errors
            pending = sorted([*found.jobs.values(), *given], key=_order, reverse=True)
            workspace.configs.prepare(job.path for job in pending)
            seen = set()
            while pending:
                job = pending.pop()
                key = os.path.abspath(job.path), job.anchor_of
                if key not in seen and not job.is_gone:
                    seen.add(key)
                    pending += self._try_file(workspace, job, earlier)
            if earlier and self.removed is not None:
                self.errors += earlier.errors()
                label = workspace.source.label
                self.removed += (each._replace(path=label(each.path)) for each in earlier.removed())

    def _try_file(self, workspace: Workspace, job: Job, earlier: Earlier | None) -> list[Job]:
        """Nothing that goes wrong here stops another file."""
        try:
            return self._add_file(workspace, job, earlier)
        except UsageError:
            raise
        except Exception as error:
            self.errors.append(f"cannot show {workspace.source.label(job.path)}: {reason(error)}")
            return []

    def _add_file(self, workspace: Workspace, job: Job, earlier: Earlier | None) -> list[Job]:
        """Returns the files that this one leads to."""
        workspace.enter(folder_of(job.path))
        if job.anchor_of:
            orphans = workspace.load_orphan(job, workspace.registry.dialects[job.anchor_of])
            return follow_ups(workspace, job, orphans)
        self.files.append(job.path)
        try:
            versions = load_versions(workspace, job)
        except Skipped:
            return follow_ups(workspace, job, [])
        for document, version in enumerate(versions):
            if whole := version.whole:
                return [whole]
            if version.obstacle and not version.is_pointer:
                self.errors.append(f"cannot show {version.path}: it is {version.obstacle}")
                continue
            comparison = earlier.compare(version, document) if earlier else None
            self.models.append(_shown(version, comparison, workspace))
            self.files += version.files
            self.files += comparison.old.files if comparison and comparison.old else ()
        return []


def _order(job: Job) -> tuple[str, str]:
    return os.path.split(os.path.abspath(job.path))


def _shown(version: Version, comparison: Comparison | None, workspace: Workspace) -> Shown:
    shown = Shown(version.path, version.dialect, version.inventory, _totals(version), [])
    if shortfall := version.shortfall("new version" if comparison else "model"):
        shown.notes.append(shortfall)
    if comparison is None:
        return shown
    if comparison.obstacle and comparison.obstacle != shortfall:
        shown.notes.append(comparison.obstacle)
    old = comparison.old
    if old is None:
        return shown._replace(difference=Difference(None, None, Inventory(()), Totals()))
    difference = Difference(old.path, None, old.inventory, _totals(old), comparison.aspects)
    if comparison.origin and old.manifest and version.manifest:
        comparison._replace(obstacle=None).hand_to(version.manifest)  # that is noted already
        measured, notes = measure(version.manifest, workspace)
        shown.notes.extend(notes)
        difference = difference._replace(measured=measured)
    elif old.manifest:
        difference = difference._replace(changes=compare(old.inventory, version.inventory))
    return shown._replace(difference=difference)


def _totals(version: Version) -> Totals:
    manifest = version.manifest
    if manifest is None or manifest.model is None:
        return Totals()
    values = whole_model(manifest.model, manifest.context).values
    return Totals(values["parameters"], values["nbytes"])
