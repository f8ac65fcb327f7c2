"""From the paths that the user named to jobs."""

import os
import re
from collections.abc import Iterable, Iterator

from qlint.config.finder import CONFIG_NAMES
from qlint.discovery.walk import Found, Walk
from qlint.loading.job import Job
from qlint.sources.paths import beside, folder_of, relative_within, tidy, upward
from qlint.sources.source import Source
from qlint.workspace import Workspace


def discover(workspace: Workspace, paths: Iterable[str]) -> Found:
    found, source = Found(workspace), workspace.source
    folders: dict[str, None] = {}
    for path in (_normalised(each, source) for each in paths):
        is_folder = source.is_folder(path)
        folder = os.path.abspath(path) if is_folder else folder_of(path)
        if is_folder:
            workspace.configs.named_folders.add(folder)
        # A mistake in the configuration stops the run before any work is done.
        config = workspace.configs.for_folder(folder)
        if workspace.options.dialect:
            workspace.dialect(workspace.options.dialect, config)
        if is_folder:
            folders[path] = None
        elif _is_excluded(workspace, path):
            found.pass_over(path, "excluded")
            continue
        elif (governed := _governed_folder(workspace, path)) is not None:
            folders[governed] = None
        else:
            found.add(named_job(path, source))
            folders |= dict.fromkeys(_folders_of_conversions(workspace, folder))
        found.note_if_unread(named_job(path, source))
    for path in source.removed_paths():
        found.jobs.setdefault(os.path.abspath(path), named_job(path, source)._replace(is_gone=True))
    for folder in folders:
        Walk(workspace, found, folder).run()
    return found


def named_job(path: str, source: Source) -> Job:
    folder = folder_of(path)
    tree = source.enclosing_tree(folder) or folder
    return Job(path and tidy(path), tree, source.repository_root(folder) or folder, named=True)


def _normalised(path: str, source: Source) -> str:
    """A `..` that follows a link cannot be folded away, so the link is resolved."""
    if ".." in path and source.real_path(tidy(path)) != source.real_path(path):
        folder, name = os.path.split(path)
        return tidy(os.path.join(source.real_path(folder), name))
    return tidy(path) if path else path


def _is_excluded(workspace: Workspace, path: str) -> bool:
    absolute = os.path.abspath(path)
    if workspace.configs.flag_excludes.matches(absolute):
        return True
    if not workspace.options.force_exclude:
        return False
    # A walk from here would obey each configuration on its way down.
    own, *parents = upward(folder_of(path))
    passed = [each for each in parents if relative_within(each, os.getcwd()) is not None]
    configs = map(workspace.configs.for_folder, [own, *passed])
    return any(config.exclude.matches(absolute) for config in configs)


def _governed_folder(workspace: Workspace, path: str) -> str | None:
    """For a configuration or a baseline, the folder whose findings it can change."""
    options, absolute = workspace.options, os.path.abspath(path)
    if options.in_editor:
        return None
    flagged = [os.path.abspath(each) for each in (options.config, options.baseline) if each]
    if absolute in flagged:
        return "."
    if absolute == workspace.configs.for_file(path).path and os.path.basename(path) in CONFIG_NAMES:
        return beside(path, ".")
    for config in (workspace.configs.for_file(path), workspace.configs.for_folder(os.getcwd())):
        if config.path and config.baseline and os.path.abspath(config.baseline) == absolute:
            return tidy(os.path.relpath(os.path.dirname(config.path)))
    # Any configuration of the tree may be the one that names it.
    return "." if workspace.source.is_commit and _looks_like_a_baseline(workspace, path) else None


def _folders_of_conversions(workspace: Workspace, folder: str) -> Iterator[str]:
    """A commit that changes a configured source may leave its conversions behind."""
    if not workspace.source.is_for_hook:
        return
    for config in map(workspace.configs.for_folder, (folder, os.getcwd())):
        sources = [each.source.path for each in config.overrides if each.source]
        files = (path for path in sources if not workspace.source.is_folder(path))
        if config.path and folder in (*sources, *map(os.path.dirname, files)):
            yield tidy(os.path.relpath(os.path.dirname(config.path)))


def _looks_like_a_baseline(workspace: Workspace, path: str) -> bool:
    if not path.endswith((".yaml", ".yml")) or workspace.files.look_at(path).kind != "file":
        return False
    return re.search(rb"(?m)^version: *\d+\s+findings:", workspace.files.head(path)) is not None
