"""How reports name files and findings, as each kind of reader needs it."""

import json
import os
from collections import Counter
from collections.abc import Iterator
from functools import cache

from qlint.api.wording import printable
from qlint.results import Finding
from qlint.sources.disk import Disk
from qlint.sources.paths import folder_of, relative_within
from qlint.sources.places import REMOTE_PREFIX


class RepositoryPaths:
    """Paths from the repository's root, which is where code hosts read them from."""

    def __init__(self) -> None:
        self._disk = Disk()
        working = self._disk.real_path(os.getcwd())
        self._root = self._disk.repository_root(working) or working
        self.of = cache(self._find)

    def _find(self, path: str) -> str:
        """Absolute only if the file is in no repository and outside the working folder."""
        if path.startswith(REMOTE_PREFIX):
            return path
        folder = self._disk.real_path(folder_of(path))
        link = os.path.join(folder, os.path.basename(path))
        for root in filter(None, (self._root, self._disk.repository_root(folder))):
            # GitHub shows no alert on a symlink, so name its target if that is in the repository.
            for candidate in (self._disk.real_path(link), link):
                if relative := relative_within(candidate, root):
                    return relative
        return link.replace(os.sep, "/")


def terminal_path(path: str) -> str:
    """Safe at the start of a line, where a CI runner would take `::` for a command."""
    path = printable(path)
    return f"./{path}" if path.lstrip().startswith(("::", "##")) else path


def fingerprints(findings: list[Finding], paths: RepositoryPaths) -> Iterator[str]:
    """Identities that survive reformatting, for platforms that track findings between runs."""
    import hashlib  # it loads OpenSSL

    seen: Counter[tuple[str, str, str]] = Counter()
    for finding in findings:
        identity = finding.rule, paths.of(finding.path), finding.subject
        seen[identity] += 1
        yield hashlib.sha256(json.dumps([*identity, seen[identity]]).encode()).hexdigest()[:32]
