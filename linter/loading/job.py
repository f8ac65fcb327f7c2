"""One file to examine."""

from typing import NamedTuple


class Job(NamedTuple):
    path: str
    #: The absolute folder that neighbours must lie in. None if the file has no neighbours.
    tree: str | None
    #: The file's repository, or else the folder that was named. Where a link leaves it, nothing
    #: is written, and only a manifest is quoted.
    link_bound: str | None = None
    named: bool = False
    size: int = 0
    #: For an anchor, which is a companion that implies a manifest: the dialect of that manifest.
    anchor_of: str | None = None
    #: True for a deleted file or a dangling link, which only leads to the manifests that name it.
    is_gone: bool = False

    def leading_to(self, path: str) -> "Job":
        """The job for another file of the same tree."""
        return Job(path, self.tree, self.link_bound)
