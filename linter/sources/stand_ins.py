"""What Git LFS and git-annex leave in the place of a file that has not been fetched."""

import re

from qlint.api import FileState, Unreadable

LONGEST_POINTER = 1024
# Git LFS still reads the pointers that it wrote under its two earlier names.
_LFS_OPENINGS = (
    b"version https://git-lfs",
    b"version https://hawser.github.com/",
    b"version http://git-media.io/",
)


def pointer_state(head: bytes) -> FileState | None:
    """The file that a pointer stands for. None if these bytes are no pointer."""
    head = head[:LONGEST_POINTER].removeprefix(b"\xef\xbb\xbf")
    if head.startswith(b"/annex/objects/"):
        return annex_state(head.decode(errors="replace").partition("\n")[0])
    if head.startswith(_LFS_OPENINGS) and (size := re.search(rb"(?m)^size (\d{1,20})\r?$", head)):
        return FileState("pointer", int(size[1]))
    return None


def annex_state(target: str) -> FileState | None:
    """A key is `BACKEND-s<size>--<name>`. One that was made from a URL may have no size."""
    if "/annex/objects/" not in target:
        return None
    fields = target.rpartition("/")[2].partition("--")[0]
    size = re.search(r"-s(\d{1,20})(?:-|$)", fields)
    if size is None:
        return FileState("pointer", reason="git-annex", has_size=False)
    return FileState("pointer", int(size[1]), "git-annex")


def served_pointer(state: FileState) -> Unreadable:
    """On the Hub a pointer is no file that is yet to be fetched: it is all that a loader gets."""
    return Unreadable(
        f"a {state.keeper} pointer is served in place of the file's content",
        rule="lfs-pointer",
        help="fetch the content, and upload the file again",
        severity="error",
    )
