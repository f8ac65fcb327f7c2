"""Finding each model in the version that `--against` names."""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import NamedTuple

from qlint.api import Inventory, Skipped, plural
from qlint.api.doubts import Doubts, Remembered
from qlint.compare.mirrors import Mirror, by_unsharded_name, open_mirrors, unsharded
from qlint.compare.versions import Version, load_versions, version_of
from qlint.discovery.arguments import named_job
from qlint.errors import reason
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.sources.paths import relative_within
from qlint.workspace import Workspace


class Comparison(NamedTuple):
    #: None if the model is new.
    old: Version | None
    #: What kept the comparison, or a part of it, from being made.
    obstacle: str | None = None


class Earlier:
    def __init__(self, workspace: Workspace, mirrors: list[Mirror], is_one_file: bool) -> None:
        self._workspace = workspace
        self._mirrors = mirrors
        self._is_one_file = is_one_file

    def attach(self, manifests: list[Manifest]) -> list[Job]:
        """Give each model's rules its old inventory. A part leaves that to its whole."""
        wholes = []
        for index, manifest in enumerate(manifests):
            new, context = version_of(manifest, self._workspace), manifest.context
            if whole := new.whole:
                wholes.append(whole)
            elif new.manifest and not manifest.job.anchor_of:
                old, obstacle = self.compare(new, index)
                if obstacle:
                    context.skip("comparison", obstacle, "comparisons")
                if old and old.manifest:
                    context._earlier = old.inventory
                    tensors = plural(len(new.inventory.items), "tensor")
                    context.verified(f"{tensors} against {old.path}")
        return wholes

    def compare(self, new: Version, document: int) -> Comparison:
        if new.manifest is None:
            return Comparison(None, new.shortfall("new version"))
        versions = self._find(new.manifest, new.inventory)
        if document >= len(versions):
            return Comparison(None)
        old = versions[document]
        return Comparison(old, old.shortfall("old version") or new.shortfall("new version"))

    def _find(self, manifest: Manifest, inventory: Inventory) -> list[Version]:
        for workspace, path in self._candidates(manifest, inventory):
            job = named_job(path, workspace.source)
            try:
                versions = load_versions(workspace, job, manifest)
                whole = versions[0].whole
                return load_versions(workspace, whole, manifest) if whole else versions
            except Skipped as skipped:
                if any(mirror.file for mirror in self._mirrors):
                    label = workspace.source.label(path)
                    return [Version(label, manifest.dialect.name, obstacle=str(skipped))]
            except OSError as error:
                label, obstacle = workspace.source.label(path), f"unreadable ({reason(error)})"
                return [Version(label, manifest.dialect.name, obstacle=obstacle)]
        return []

    def _candidates(
        self, manifest: Manifest, inventory: Inventory
    ) -> Iterator[tuple[Workspace, str]]:
        folder, name = os.path.split(os.path.abspath(manifest.job.path))
        real = self._workspace.source.real_path(folder)
        for new, old, workspace, file in self._mirrors:
            inside = relative_within(folder, new)
            if inside is None:
                inside = relative_within(real, new)
            if inside is None:
                continue
            if file:
                if self._is_one_file or (not inside and unsharded(name) == unsharded(file)):
                    yield workspace, _short(os.path.join(old, file))
                continue
            there = os.path.normpath(os.path.join(old, inside))
            workspace.enter(there)
            parts = (item.file for item in inventory.items if item.file)
            for each in _names_of(name, parts, there, workspace):
                yield workspace, _short(os.path.join(there, each))


def _short(path: str) -> str:
    return relative_within(path, os.getcwd()) or path


def _names_of(name: str, parts: Iterable[str], folder: str, workspace: Workspace) -> Iterator[str]:
    """What an old folder may call a model: the same, resharded, or like one of its parts."""
    listing = workspace.files.listing(folder)
    if name in listing:
        yield name
    key = _names_of, folder
    if key not in workspace.memos:
        workspace.memos[key] = Remembered(lambda: by_unsharded_name(listing), Doubts())
    yield from workspace.memos[key].value.get(unsharded(name), ())
    yield from (part for part in dict.fromkeys(parts) if part in listing)


@contextmanager
def open_earlier(workspace: Workspace, paths: list[str]) -> Iterator[Earlier]:
    """`paths` are what the user named in the workspace's source."""
    is_one_file = len(paths) == 1 and not workspace.source.is_folder(paths[0])
    with ExitStack() as stack:
        yield Earlier(workspace, open_mirrors(workspace, paths, is_one_file, stack), is_one_file)
