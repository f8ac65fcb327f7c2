"""Finding each model in the version that `--against` names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from qlint.api import AspectChange, Inventory, Skipped, plural
from qlint.api.aspects import COMPARISON
from qlint.api.model import Doubts, Remembered
from qlint.compare.removed import Removed, Search, short_path, unsharded
from qlint.compare.versions import Version, load_versions, version_of
from qlint.discovery.arguments import named_job
from qlint.discovery.walk import is_old_folder
from qlint.errors import UsageError, reason
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.sources.disk import Disk
from qlint.sources.files import Files
from qlint.sources.paths import folder_of, relative_within
from qlint.sources.places import REMOTE_PREFIX, open_places, refuse_url
from qlint.workspace import Workspace


class Comparison(NamedTuple):
    #: None if the model is new.
    old: Version | None
    #: What kept the comparison, or a part of it, from being made.
    obstacle: str | None = None
    aspects: Sequence[AspectChange] = ()


class _Mirror(NamedTuple):
    """An absolute folder of the new version, and where it is in the old one."""

    new: str
    old: str
    workspace: Workspace
    #: Set if the old version is this one file of the folder.
    file: str | None = None


class Earlier:
    def __init__(
        self, workspace: Workspace, mirrors: list[_Mirror], paths: list[str], *, is_revision: bool
    ) -> None:
        self._workspace = workspace
        #: In the order in which to try them.
        self._mirrors = mirrors
        self._is_one_file = _is_one_file(workspace, paths)
        self._folders = [os.path.abspath(p) for p in paths if workspace.source.is_folder(p)]
        self._is_revision = is_revision
        self._has_sought = False
        #: The absolute path of each old model that was found, and the mirror that led to it.
        self._paired: dict[str, _Mirror] = {}

    def attach(self, manifests: list[Manifest]) -> list[Job]:
        """Give each model's rules its old version. A part leaves that to its whole."""
        wholes = []
        for index, manifest in enumerate(manifests):
            new, context = version_of(manifest, self._workspace), manifest.context
            if whole := new.whole:
                wholes.append(whole)
            elif new.manifest and not manifest.job.anchor_of:
                old, obstacle, aspects = self.compare(new, index)
                if obstacle:
                    context.skip(COMPARISON, obstacle, "comparisons")
                if old and old.manifest:
                    context._earlier, context._changed_aspects = old.inventory, aspects
                    tensors = plural(len(new.inventory.items), "tensor")
                    context.verified(f"{tensors} against {old.path}")
        return wholes

    def compare(self, new: Version, document: int) -> Comparison:
        if new.manifest is None:
            return Comparison(None, new.shortfall("new version"))
        self._has_sought = True
        versions = self._find(new.manifest, new.inventory)
        if document >= len(versions):
            return Comparison(None)
        old = versions[document]
        if old.manifest:
            new = new.with_aspects(self._workspace)
        obstacle = old.shortfall("old version") or new.shortfall("new version")
        return Comparison(old._replace(aspects=()), obstacle, new.changed_aspects(old))

    def errors(self) -> list[str]:
        """Ask once all models are compared. In a revision, every model may well be new."""
        if self._is_revision or self._paired or not self._has_sought:
            return []
        return [
            f"--against {self._workspace.options.against} holds no model to compare with:"
            " models are paired by their paths, so name the two files if those differ"
        ]

    def removed(self) -> list[Removed]:
        """The models that the named folders have lost. Ask once all others are compared."""
        mirrors = self._mirrors if self._is_revision else dict.fromkeys(self._paired.values())
        found: dict[str, Removed] = {}
        for new, old, workspace, file in mirrors:
            # An old folder may hold the new one.
            passed = {*self._paired, *(() if self._is_revision else self._folders)}
            search = Search(self._workspace, workspace, passed)
            for folder in self._folders:
                inside = self._inside(folder, new)
                if inside is not None and file is None:
                    there = os.path.normpath(os.path.join(old, inside))
                    found |= {each.path: each for each in search.below(folder, there)}
        return sorted(found.values())

    def _inside(self, folder: str, root: str) -> str | None:
        inside = relative_within(folder, root)
        if inside is None:
            return relative_within(self._workspace.source.real_path(folder), root)
        return inside

    def _find(self, manifest: Manifest, inventory: Inventory) -> list[Version]:
        for mirror, path in self._candidates(manifest, inventory):
            workspace = mirror.workspace
            job = named_job(path, workspace.source)
            try:
                versions = load_versions(workspace, job, manifest)
                if whole := versions[0].whole:
                    job, versions = whole, load_versions(workspace, whole, manifest)
                versions = [each.with_aspects(workspace) for each in versions]
            except Skipped as skipped:
                if not (mirror.file and skipped.skip):
                    continue
                label = workspace.source.label(path)
                versions = [Version(label, manifest.dialect.name, obstacle=str(skipped))]
            except OSError as error:
                label, obstacle = workspace.source.label(path), f"unreadable ({reason(error)})"
                versions = [Version(label, manifest.dialect.name, obstacle=obstacle)]
            self._paired[os.path.abspath(job.path)] = mirror
            return versions
        return []

    def _candidates(
        self, manifest: Manifest, inventory: Inventory
    ) -> Iterator[tuple[_Mirror, str]]:
        folder, name = os.path.split(os.path.abspath(manifest.job.path))
        for mirror in self._mirrors:
            new, old, workspace, file = mirror
            inside = self._inside(folder, new)
            if inside is None:
                continue
            if file:
                if self._is_one_file or (not inside and unsharded(name) == unsharded(file)):
                    yield mirror, short_path(os.path.join(old, file))
                continue
            there = os.path.normpath(os.path.join(old, inside))
            workspace.enter(there)
            parts = (item.file for item in inventory.items if item.file)
            for each in _names_of(name, parts, there, workspace):
                yield mirror, short_path(os.path.join(there, each))


def _names_of(name: str, parts: Iterable[str], folder: str, workspace: Workspace) -> Iterator[str]:
    """What an old folder may call a model: the same, resharded, or like one of its parts."""
    listing = workspace.files.listing(folder)
    if name in listing:
        yield name
    key = _names_of, folder
    if key not in workspace.memos:
        workspace.memos[key] = Remembered(lambda: _by_unsharded_name(listing), Doubts())
    yield from workspace.memos[key].value.get(unsharded(name), ())
    yield from (part for part in dict.fromkeys(parts) if part in listing)


@contextmanager
def open_earlier(workspace: Workspace, paths: list[str]) -> Iterator[Earlier]:
    """`paths` are what the user named in the workspace's source."""
    against, source = workspace.options.against, workspace.source
    if not against:
        raise UsageError("--against needs a path or a revision, but is empty")
    refuse_url(against)
    folders = [os.path.abspath(p) if source.is_folder(p) else folder_of(p) for p in paths or ["."]]
    with ExitStack() as stack:
        is_revision = not (against.startswith(REMOTE_PREFIX) or _exists(against))
        if is_revision:
            mirrors = _revision_mirrors(workspace, against, folders, stack)
        else:
            mirrors = _path_mirrors(workspace, against, folders, _is_one_file(workspace, paths))
        yield Earlier(workspace, mirrors, paths, is_revision=is_revision)


def without_old_folder(workspace: Workspace, paths: list[str]) -> list[str]:
    """A shell's `*` names the old folder too."""
    return [path for path in paths if not is_old_folder(workspace, path)] or paths


def _is_one_file(workspace: Workspace, paths: list[str]) -> bool:
    return len(paths) == 1 and not workspace.source.is_folder(paths[0])


def _by_unsharded_name(names: Iterable[str]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for name in sorted(names):
        alike[unsharded(name)].append(name)
    return alike


def _exists(path: str) -> bool:
    folder, name = os.path.split(os.path.abspath(path))
    return Disk().is_folder(path) or name in Files(Disk()).listing(folder)


def _path_mirrors(
    workspace: Workspace, against: str, folders: list[str], is_one_file: bool
) -> list[_Mirror]:
    """The old folder stands for the one that was named, or else for the working folder."""
    ((source, (path,)),) = open_places([against], Disk(), workspace.progress)
    old, path, named = workspace.on(source), os.path.abspath(path), os.path.commonpath(folders)
    if source.is_folder(path):
        is_remote = workspace.source.is_remote
        top = (workspace.source.repository_root(named) if is_remote else None) or os.getcwd()
        return [_Mirror(each, path, old) for each in dict.fromkeys([named, top])]
    folder, file = os.path.split(path)
    namesakes = _by_unsharded_name(workspace.files.listing(named)).get(unsharded(file))
    if not is_one_file and (not namesakes or named == folder):
        raise UsageError(f"--against {against} is one file: name the file to compare with it")
    return [_Mirror(named, folder, old, file)]


def _revision_mirrors(
    workspace: Workspace, against: str, folders: list[str], stack: ExitStack
) -> list[_Mirror]:
    """A repository on the Hub is compared with the working folder, as the revision has it."""
    from qlint.sources.revision import Revision

    disk, source = Disk(), workspace.source
    mirrors: dict[str, _Mirror] = {}
    for folder in dict.fromkeys(folders):
        local = os.getcwd() if source.is_remote else folder
        root = disk.repository_root(local) or disk.repository_root(disk.real_path(local))
        if root is None:
            raise UsageError(
                f"--against {against} is no path, and {local} is in no Git repository:"
                " name the old file or folder"
            )
        new, old = (
            (source.repository_root(folder) or folder, local) if source.is_remote else (root, root)
        )
        if new not in mirrors:
            revision = stack.enter_context(closing(Revision(root, against)))
            mirrors[new] = _Mirror(new, old, workspace.on(revision))
    return [mirrors[new] for new in sorted(mirrors, key=len, reverse=True)]
