"""The checksums that others have left beside a file: in `SHA256SUMS`, and in download records."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterator

from qlint.api.files import RecordedChecksum
from qlint.sources.files import Files
from qlint.sources.paths import relative_within, upward
from qlint.sources.source import hub_checksum
from qlint.syntax.decoding import decode

_LIST_NAMES = ("SHA256SUMS", "SHA256SUMS.txt", "sha256sums", "sha256sums.txt")
#: As `sha256sum` writes them, without and with `--tag`. A backslash first marks an escaped name.
_LIST_LINES = (
    r"(?P<escaped>\\)?(?P<digest>[0-9a-fA-F]{64}) [ *]?(?P<name>.+)",
    r"(?P<escaped>\\)?SHA256 ?\((?P<name>.+)\) ?= (?P<digest>[0-9a-fA-F]{64})",
)
_ESCAPES = {"\\": "\\", "n": "\n", "r": "\r"}
_DOWNLOADS = os.path.join(".cache", "huggingface", "download")
#: A commit, a digest and a time.
_DOWNLOAD_RECORD = r"\S+\s+(\S+)\s+([0-9]+(?:\.[0-9]*)?)\s*"
#: The Hub's client allows as much for coarse clocks.
_SLACK_SECONDS = 1

_Read = Callable[[str], bytes | None]
_Listed = dict[str, list[RecordedChecksum]]


class Records:
    """Those in a file's folder and its parents, as far as the checked tree goes."""

    def __init__(self, files: Files, tree: str) -> None:
        self._files = files
        self._tree = tree
        self._lists: dict[str, _Listed] = {}

    def of(self, path: str, read: _Read, skip: Callable[[str], None]) -> Iterator[RecordedChecksum]:
        """Paths are absolute. `read` gives a record's content, and `skip` is told of a bad one."""
        for folder in upward(os.path.dirname(path)):
            name = relative_within(path, folder)
            if name is None or relative_within(folder, self._tree) is None:
                return
            present = self._files.listing(folder)
            if ".cache" in present:
                record = os.path.normpath(os.path.join(folder, _DOWNLOADS, f"{name}.metadata"))
                yield from self._downloaded(path, read(record) or b"")
            # `sha256sum * > SHA256SUMS` may give the list a line of its own, which cannot hold.
            for list_name in _LIST_NAMES:
                if list_name in present and list_name != name:
                    listed = self._list(os.path.join(folder, list_name), read)
                    if not listed:
                        skip(f"{list_name} gives no SHA-256")
                    yield from listed.get(name, ())

    def _downloaded(self, path: str, record: bytes) -> Iterator[RecordedChecksum]:
        match = re.fullmatch(_DOWNLOAD_RECORD, record.decode(errors="replace"))
        modified = self._files.source.modified_at(path)
        if match is None or modified is None:
            return
        if checksum := hub_checksum(match[1], "the record of its download"):
            yield checksum._replace(may_be_outdated=modified > float(match[2]) + _SLACK_SECONDS)

    def _list(self, path: str, read: _Read) -> _Listed:
        if path not in self._lists:
            self._lists[path] = _parse_list(read(path) or b"", os.path.basename(path))
        return self._lists[path]


def _parse_list(content: bytes, list_name: str) -> _Listed:
    listed: _Listed = defaultdict(list)
    lines = decode(content).text.split("\n")
    for number, line in enumerate(lines, start=1):
        matches = (re.fullmatch(form, line.strip()) for form in _LIST_LINES)
        match = next(filter(None, matches), None)
        if match is None:
            continue
        name = match["name"]
        if match["escaped"]:
            name = re.sub(r"\\([\\nr])", lambda escape: _ESCAPES[escape[1]], name)
        keeper = f"line {number} of {list_name}"
        checksum = RecordedChecksum("sha256", match["digest"].lower(), keeper)
        listed[posixpath.normpath(name)].append(checksum)
    return listed
