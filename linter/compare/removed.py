"""Finding the models that only the old version has."""

import os
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

from qlint.api import Skipped
from qlint.compare.versions import Version, load_versions
from qlint.discovery.arguments import named_job
from qlint.discovery.walk import ENVIRONMENT_MARKS, TOOL_FOLDERS
from qlint.sources.paths import relative_within
from qlint.workspace import Workspace

#: What splitting a model up adds to the name of its file.
_SHARDING = re.compile(r"[-_.]?(?<!\d)\d{1,9}-?of-?\d{1,9}|\.index\.json$")


class Removed(NamedTuple):
    #: Where the new version would have it.
    path: str
    #: As reports show it.
    old_path: str
    dialect: str


def unsharded(name: str) -> str:
    return _SHARDING.sub("", name)


def short_path(path: str) -> str:
    return relative_within(path, os.getcwd()) or path


class Search(NamedTuple):
    new: Workspace
    old: Workspace
    #: The absolute paths of the old files that were compared, and of folders not to enter.
    passed: Collection[str]

    def below(self, new_folder: str, old_folder: str) -> Iterator[Removed]:
        pending = [(new_folder, old_folder)]
        while pending:
            here, there = pending.pop()
            self.old.enter(there)
            entries = self.old.files.listing(there)
            if there != old_folder and not ENVIRONMENT_MARKS.isdisjoint(entries):
                continue
            kept = set(map(unsharded, self.new.files.listing(here)))
            # An index speaks for its shards, even where they are pointers.
            for name in sorted(entries, key=lambda name: (not name.endswith(".json"), name)):
                path, old_path = os.path.join(here, name), os.path.join(there, name)
                is_folder = entries[name] == "folder"
                if name in TOOL_FOLDERS or old_path in self.passed:
                    continue
                if is_folder:
                    if not self._is_excluded(path, is_folder=True):
                        pending.append((path, old_path))
                elif unsharded(name) not in kept and not self._is_excluded(path, is_folder=False):
                    model = self._whole_model(old_path)
                    if model and not self.old.source.is_left_out(old_path):
                        kept.add(unsharded(name))
                        yield Removed(short_path(path), model.path, model.dialect)

    def _is_excluded(self, path: str, *, is_folder: bool) -> bool:
        configs = self.new.configs
        excludes = configs.flag_excludes, configs.for_file(path).exclude
        return any(each.matches(path, is_folder=is_folder) for each in excludes)

    def _whole_model(self, path: str) -> Version | None:
        old, name = self.old, os.path.basename(path)
        is_declared = old.configs.for_file(path).declared_dialect(path)
        has_suffix = name.lower().endswith(old.detector.suffixes + old.detector.shared_suffixes)
        if not (is_declared or has_suffix or old.detector.by_name(name)):
            return None
        job = named_job(short_path(path), old.source)._replace(named=False)
        try:
            version = load_versions(old, job)[0]
        except (Skipped, OSError):
            return None
        is_model = version.manifest is not None or version.is_pointer
        return version if is_model and not (version.whole or version.is_auxiliary) else None
