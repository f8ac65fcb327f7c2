"""Finding each model in the version that `--against` names."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from typing import NamedTuple

from qlint.api import Inventory, Skipped, SourceKind
from qlint.api.model import Doubts, Remembered
from qlint.compare.aspects import OF_OLD_VERSION
from qlint.compare.origins import Comparison, Origin, Origins, only_one, origin_of, wanted_kind
from qlint.compare.removed import Removed, Search, short_path, unsharded
from qlint.compare.versions import Version, load_versions, version_of
from qlint.discovery.arguments import named_job
from qlint.discovery.walk import is_old_folder
from qlint.errors import UsageError, reason
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.sources.disk import Disk
from qlint.sources.files import Files
from qlint.sources.paths import folder_of, relative_within, upward
from qlint.sources.places import REMOTE_PREFIX, open_places, refuse_url
from qlint.workspace import Workspace


class _Mirror(NamedTuple):
    """An absolute folder of the new version, and where it is in the old one."""

    new: str
    old: str
    workspace: Workspace
    #: Set if the old version is this one file of the folder.
    file: str | None = None
    #: True if that file stands for none of the new ones, and can only be their source.
    is_only_source: bool = False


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
        #: The absolute folder of each source, where what the new version lacks is no loss.
        self._source_folders: set[str] = set()
        self._origins = Origins(workspace, mirrors[0].workspace.source)

    def attach(self, manifests: list[Manifest]) -> list[Job]:
        """Give each model's rules its old version. A part leaves that to its whole."""
        wholes = []
        for index, manifest in enumerate(manifests):
            new = version_of(manifest, self._workspace)
            if whole := new.whole:
                wholes.append(whole)
            elif new.manifest and not (manifest.job.anchor_of or new.is_auxiliary):
                self.compare(new, index).hand_to(manifest)
        return wholes

    def compare(self, new: Version, document: int) -> Comparison:
        if new.manifest is None:
            return Comparison(None, new.shortfall("new version"))
        self._has_sought = True
        versions, workspace = self._find(new.manifest, new.inventory)
        old = versions[document] if document < len(versions) else None
        origin = origin_of(old.manifest, workspace) if old and old.manifest else None
        if not (origin and origin.is_converted_to(new)):
            is_itself = old and old.manifest and self._is_same_file(old.manifest, new.manifest)
            origin = self._find_source(new, new.manifest) if old is None or is_itself else None
            if origin and self._has_successor(origin):
                return Comparison(None, "The source has a newer version among the checked files")
        if origin:
            if not self._is_revision:
                self._source_folders.add(os.path.dirname(origin.path))
            return origin.compare(new, self._workspace)
        if old is None:
            return Comparison(None)
        if old.manifest:
            new = new.with_aspects(self._workspace)
        obstacle = old.shortfall("old version") or new.shortfall("new version")
        return Comparison(
            old._replace(aspects=()), obstacle, new.changed_aspects(old, OF_OLD_VERSION)
        )

    def errors(self) -> list[str]:
        """Ask once all models are compared. In a revision, every model may well be new."""
        if self._is_revision or self._paired or self._source_folders or not self._has_sought:
            return []
        return [
            f"--against {self._workspace.options.against} holds no model to compare with:"
            " a conversion needs its checkpoint, and other models are paired by their paths,"
            " so name the two files if those differ"
        ]

    def removed(self) -> list[Removed]:
        """The models that the named folders have lost. Ask once all others are compared."""
        mirrors = self._mirrors if self._is_revision else dict.fromkeys(self._paired.values())
        found: dict[str, Removed] = {}
        for new, old, workspace, file, _ in mirrors:
            # An old folder may hold the new one.
            passed = {*self._paired, *self._source_folders}
            passed.update(() if self._is_revision else self._folders)
            search = Search(self._workspace, workspace, passed)
            for folder in self._folders:
                inside = self._inside(folder, new)
                if inside is not None and file is None:
                    there = os.path.normpath(os.path.join(old, inside))
                    if self._source_folders.isdisjoint(upward(there)):
                        found |= {each.path: each for each in search.below(folder, there)}
        return sorted(found.values())

    def _inside(self, folder: str, root: str) -> str | None:
        inside = relative_within(folder, root)
        if inside is None:
            return relative_within(self._workspace.source.real_path(folder), root)
        return inside

    def _is_same_file(self, old: Manifest, new: Manifest) -> bool:
        source = self._workspace.source
        is_same_path = source.real_path(old.job.path) == source.real_path(new.job.path)
        return is_same_path and not self._is_revision

    def _leads_back(self, mirror: _Mirror) -> bool:
        """An old folder that holds the named paths is there for their source, and not for them."""
        real_path = self._workspace.source.real_path
        is_itself = real_path(mirror.new) == real_path(mirror.old) and not self._is_revision
        return is_itself and mirror.new not in self._folders

    def _find_source(self, new: Version, manifest: Manifest) -> Origin | None:
        """In a revision, a model without an old version is new, whatever else was there."""
        kind = wanted_kind(new)
        if kind is None or self._is_revision:
            return None
        for candidates in self._candidate_sources(folder_of(manifest.job.path), kind):
            if origins := [each for each in candidates if each.is_converted_to(new)]:
                return only_one(origins, f"--against {self._workspace.options.against}")
        return None

    def _candidate_sources(self, folder: str, kind: SourceKind) -> Iterator[list[Origin]]:
        """The old folder in the same place and those above it, and at last those below the top."""
        new, top, _, file, _ = self._mirrors[0]
        if file:
            yield list(filter(None, [self._origins.in_file(os.path.join(top, file))]))
            return
        there = os.path.normpath(os.path.join(top, self._inside(folder, new) or ""))
        for each in upward(there):
            if relative_within(each, top) is not None:
                yield self._origins.in_folder(each, kind)
        below = list(self._origins.folders_below(top))
        # Where two trees have a model in common, what else they hold may be unrelated.
        if not (self._paired or any(map(self._has_namesake, [top, *below]))):
            yield [origin for each in below for origin in self._origins.in_folder(each, kind)]

    def _checked_counterpart(self, old_folder: str) -> str | None:
        """The other folder that stands in its place, if that is being checked."""
        new, top, *_ = self._mirrors[0]
        folder = os.path.normpath(os.path.join(new, os.path.relpath(old_folder, top)))
        is_checked = any(self._inside(folder, each) is not None for each in self._folders)
        return folder if is_checked and folder != old_folder else None

    def _has_namesake(self, old_folder: str) -> bool:
        folder = self._checked_counterpart(old_folder)
        kept = set(map(unsharded, self._workspace.files.listing(folder))) if folder else set()
        return not kept.isdisjoint(map(unsharded, self._origins.model_names(old_folder)))

    def _has_successor(self, origin: Origin) -> bool:
        """A checkpoint may have been trained further before the model was made from it."""
        folder = self._checked_counterpart(os.path.dirname(origin.path))
        if folder is None or self._mirrors[0].file:
            return False
        successors = Origins(self._workspace, self._workspace.source).in_folder(
            folder, "checkpoint"
        )
        return any(
            each.version.format == origin.version.format
            and not origin.is_converted_to(each.version)
            for each in successors
        )

    def _find(self, manifest: Manifest, inventory: Inventory) -> tuple[list[Version], Workspace]:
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
            return versions, workspace
        return [], self._workspace

    def _candidates(
        self, manifest: Manifest, inventory: Inventory
    ) -> Iterator[tuple[_Mirror, str]]:
        folder, name = os.path.split(os.path.abspath(manifest.job.path))
        for mirror in self._mirrors:
            new, old, workspace, file, is_only_source = mirror
            inside = self._inside(folder, new)
            if inside is None or is_only_source:
                continue
            if not file and self._leads_back(mirror):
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
    is_only_source = not is_one_file and (not namesakes or named == folder)
    if is_only_source and Origins(workspace, source).in_file(path) is None:
        raise UsageError(f"--against {against} is one file: name the file to compare with it")
    return [_Mirror(named, folder, old, file, is_only_source)]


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
