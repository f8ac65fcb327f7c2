"""Asking git, so that no setting of the repository can start a program or reach the network.

Only plumbing commands are run, and none that compares a file's content with the index, since
that would run filters.
"""

import os
from collections.abc import Generator, Iterable
from typing import NamedTuple

from qlint.errors import reason
from qlint.sources.paths import relative_within, upward

_SAFE_OPTIONS = (
    *("--no-optional-locks", "--no-pager"),
    *("-c", "core.fsmonitor=false"),
    *("-c", f"core.hooksPath={os.devnull}"),
)
_SAFE_ENVIRONMENT = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "", "LC_ALL": "C"}
# Git sets these for a hook. They describe the repository in which the hook runs, and no other.
_HOOK_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


class GitError(Exception):
    """Git is not installed, or refused."""


class StagedChange(NamedTuple):
    status: str
    path: str
    #: The content that was added or deleted.
    blob: str


def repository_root(folder: str) -> str | None:
    for each in upward(folder):
        if os.path.exists(os.path.join(each, ".git")):
            return each
    return None


class Repository:
    """A work tree. Paths are absolute."""

    def __init__(self, root: str) -> None:
        self.root = root

    def run(self, *arguments: str, given: bytes = b"", statuses: Iterable[int] = (0,)) -> bytes:
        import subprocess  # heavy, and many runs never ask git

        command = ["git", "-C", self.root, *_SAFE_OPTIONS, *arguments]
        try:
            done = subprocess.run(
                command, input=given, capture_output=True, env=self._environment(), check=False
            )
        except OSError as error:
            raise GitError(f"cannot run git: {reason(error)}") from None
        if done.returncode not in statuses:
            complaint = done.stderr.decode(errors="replace").partition("\n")[0]
            raise GitError(complaint.removeprefix("fatal: ") or f"git {arguments[0]} failed")
        return done.stdout

    def read_blob(self, blob: str, block_bytes: int) -> Generator[bytes, None, None]:
        """A blob's blocks, for as long as they are wanted. Git ends once nobody holds its pipe."""
        import subprocess

        streaming = ("-c", "core.bigFileThreshold=1m")  # or git would unpack it whole in memory
        command = ["git", "-C", self.root, *_SAFE_OPTIONS, *streaming, "cat-file", "blob", blob]
        with subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=self._environment(),
        ) as process:
            while process.stdout and (block := process.stdout.read(block_bytes)):
                yield block

    def _environment(self) -> dict[str, str]:
        environment = {**os.environ, **_SAFE_ENVIRONMENT}
        # If `.git` is no repository after all, the one around it must not answer in its place.
        environment["GIT_CEILING_DIRECTORIES"] = os.path.dirname(os.path.realpath(self.root))
        if self.root != repository_root(os.getcwd()):
            for name in _HOOK_VARIABLES:
                environment.pop(name, None)
        return environment

    def _absolute(self, listed: bytes) -> str:
        return os.path.normpath(os.path.join(self.root, os.fsdecode(listed)))

    def _paths(self, output: bytes) -> frozenset[str]:
        return frozenset(self._absolute(each) for each in output.split(b"\0") if each)

    def ignored_paths(self, folder: str) -> frozenset[str]:
        """An ignored folder is given in place of its files."""
        listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
        # Git can fail on a path that lies in an ignored folder, so ask for its top folder.
        top = (relative_within(folder, self.root) or ".").partition("/")[0]
        listed = self.run(*listing, "--", f":(literal){top}")
        # Git also lists a folder that no pattern matches, if all that it holds is ignored.
        folders = {self._absolute(each) for each in listed.split(b"\0") if each.endswith(b"/")}
        files = self._paths(listed) - folders
        folders.discard(self.root)
        return files | self.ignored_among(folders) if folders else files

    def untracked_paths(self) -> frozenset[str]:
        """What is neither tracked nor ignored."""
        return self._paths(self.run("ls-files", "-z", "--others", "--exclude-standard"))

    def is_left_out(self, path: str) -> bool:
        """Whether a file that is absent here may be in other clones: sparse, or ignored."""
        return self.is_sparse(path) or bool(self.ignored_among([path]))

    def is_sparse(self, path: str) -> bool:
        listed = self.run("ls-files", "-t", "--", f":(literal){relative_within(path, self.root)}")
        return listed.startswith(b"S")

    def ignored_among(self, paths: Iterable[str]) -> frozenset[str]:
        """Those of the paths that git would ignore, whether they exist or not."""
        relative = (f"./{relative_within(path, self.root)}\0" for path in paths)
        given = os.fsencode("".join(relative))
        return self._paths(self.run("check-ignore", "-z", "--stdin", given=given, statuses=(0, 1)))

    def staged_changes(self) -> list[StagedChange]:
        head = self.run("rev-parse", "--quiet", "--verify", "HEAD", statuses=(0, 1))
        base = head or self.run("hash-object", "-t", "tree", "--stdin")  # the empty tree
        options = ("--cached", "--raw", "-z", "--no-renames", "--ignore-submodules")
        fields = self.run("diff-index", *options, base.decode().strip(), "--").split(b"\0")
        changes = []
        for record, path in zip(fields[::2], fields[1::2], strict=False):
            *_, old_blob, new_blob, status = record.decode().split()
            blob = old_blob if status == "D" else new_blob
            changes.append(StagedChange(status, self._absolute(path), blob))
        return changes
