"""Where the folders that are being checked lie in the version that `--against` names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import NamedTuple

from qlint.errors import UsageError
from qlint.sources.disk import Disk
from qlint.sources.files import Files
from qlint.sources.paths import folder_of
from qlint.sources.places import REMOTE_PREFIX, open_places, refuse_url
from qlint.workspace import Workspace

#: What splitting a model up adds to the name of its file.
_SHARDING = re.compile(r"[-_.]?(?<!\d)\d{1,9}-?of-?\d{1,9}|\.index\.json$")


class Mirror(NamedTuple):
    """An absolute folder of the new version, and where it is in the old one."""

    new: str
    old: str
    workspace: Workspace
    #: Set if the old version is this one file of the folder.
    file: str | None = None


def unsharded(name: str) -> str:
    return _SHARDING.sub("", name)


def by_unsharded_name(names: Iterable[str]) -> dict[str, list[str]]:
    alike = defaultdict(list)
    for name in sorted(names):
        alike[unsharded(name)].append(name)
    return alike


def open_mirrors(
    workspace: Workspace, paths: list[str], is_one_file: bool, stack: ExitStack
) -> list[Mirror]:
    """In the order in which to try them. They can be read until `stack` is closed."""
    against, source = workspace.options.against, workspace.source
    if not against:
        raise UsageError("--against needs a path or a revision, but is empty")
    refuse_url(against)
    folders = [os.path.abspath(p) if source.is_folder(p) else folder_of(p) for p in paths or ["."]]
    if against.startswith(REMOTE_PREFIX) or _exists(against):
        return _path_mirrors(workspace, against, folders, is_one_file)
    return _revision_mirrors(workspace, against, folders, stack)


def _exists(path: str) -> bool:
    folder, name = os.path.split(os.path.abspath(path))
    return Disk().is_folder(path) or name in Files(Disk()).listing(folder)


def _path_mirrors(
    workspace: Workspace, against: str, folders: list[str], is_one_file: bool
) -> list[Mirror]:
    """The old folder stands for the one that was named, or else for the working folder."""
    ((source, (path,)),) = open_places([against], Disk(), workspace.progress)
    old, path, named = workspace.on(source), os.path.abspath(path), os.path.commonpath(folders)
    if source.is_folder(path):
        is_remote = workspace.source.is_remote
        top = (workspace.source.repository_root(named) if is_remote else None) or os.getcwd()
        return [Mirror(each, path, old) for each in dict.fromkeys([named, top])]
    folder, file = os.path.split(path)
    namesakes = by_unsharded_name(workspace.files.listing(named)).get(unsharded(file))
    if not is_one_file and (not namesakes or named == folder):
        raise UsageError(f"--against {against} is one file: name the file to compare with it")
    return [Mirror(named, folder, old, file)]


def _revision_mirrors(
    workspace: Workspace, against: str, folders: list[str], stack: ExitStack
) -> list[Mirror]:
    """A repository on the Hub is compared with the working folder, as the revision has it."""
    from qlint.sources.revision import Revision

    disk, source = Disk(), workspace.source
    mirrors: dict[str, Mirror] = {}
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
            mirrors[new] = Mirror(new, old, workspace.on(revision))
    return [mirrors[new] for new in sorted(mirrors, key=len, reverse=True)]
