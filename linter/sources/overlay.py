"""Sources that lie over another: to hold some files in memory, or to count what is read."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Set

from qlint.api.files import RecordedChecksum
from qlint.sources.source import Kind, Source


class Overlay(Source):
    """For standard input, or a fix that is being tried."""

    def __init__(self, base: Source, contents: Mapping[str, bytes]) -> None:
        self._base = base
        self.is_remote = base.is_remote
        self.is_for_hook = base.is_for_hook
        self._contents = {os.path.abspath(path): content for path, content in contents.items()}

    def _content(self, path: str) -> bytes | None:
        return self._contents.get(os.path.abspath(path))

    def list(self, folder: str) -> Mapping[str, Kind]:
        absolute = os.path.abspath(folder)
        own: dict[str, Kind] = {
            os.path.basename(path): "file"
            for path in self._contents
            if os.path.dirname(path) == absolute
        }
        if own and not self._base.is_folder(folder):
            return own
        return {**self._base.list(folder), **own}

    def is_folder(self, path: str) -> bool:
        return self._content(path) is None and self._base.is_folder(path)

    def size(self, path: str) -> int:
        content = self._content(path)
        return self._base.size(path) if content is None else len(content)

    def read(self, path: str, start: int, length: int) -> bytes:
        content = self._content(path)
        if content is None:
            return self._base.read(path, start, length)
        return content[start : start + length]

    def stream(self, path: str, start: int, length: int) -> Iterator[memoryview]:
        if self._content(path) is None:
            return self._base.stream(path, start, length)
        return super().stream(path, start, length)

    def link_target(self, path: str) -> str | None:
        return self._base.link_target(path) if self._content(path) is None else None

    def real_path(self, path: str) -> str:
        if self._content(path) is None:
            return self._base.real_path(path)
        folder, name = os.path.split(os.path.abspath(path))
        return os.path.join(self._base.real_path(folder), name)

    def modified_at(self, path: str) -> float | None:
        return self._base.modified_at(path) if self._content(path) is None else None

    def known_checksum(self, path: str) -> RecordedChecksum | None:
        return self._base.known_checksum(path) if self._content(path) is None else None

    def why_unwritable(self, path: str) -> str | None:
        """Whoever handed the content over can apply a fix to it."""
        return self._base.why_unwritable(path) if self._content(path) is None else None

    def label(self, path: str) -> str:
        return self._base.label(path)

    def repository_root(self, folder: str) -> str | None:
        return self._base.repository_root(folder)

    def ignored_paths(self, folder: str) -> Set[str]:
        return self._base.ignored_paths(folder)

    def removed_paths(self) -> Collection[str]:
        return self._base.removed_paths()

    def why_absent(self, manifest: str, name: str) -> str:
        return self._base.why_absent(manifest, name)


class StreamTally(Overlay):
    """Counts what a check would read, without streaming any of it.

    Plain reads are served, since headers decide what is streamed.
    """

    def __init__(self, base: Source) -> None:
        super().__init__(base, {})
        self._reads: set[tuple[str, int, int]] = set()
        self._streamed: Counter[str] = Counter()
        self._positions: dict[str, int] = {}

    @property
    def total(self) -> int:
        lengths = self._streamed.copy()
        for path, _, length in self._reads:
            lengths[path] += length
        is_whole = self._base.is_fetched_whole
        return sum(self.size(path) if is_whole(path) else n for path, n in lengths.items() if n)

    def read(self, path: str, start: int, length: int) -> bytes:
        content = super().read(path, start, length)
        self._reads.add((os.path.abspath(path), start, len(content)))
        return content

    def stream(self, path: str, start: int, length: int) -> Iterator[memoryview]:
        gap = start - self._positions.get(path, start)
        if 0 < gap <= self._base.longest_gap:
            self._streamed[os.path.abspath(path)] += gap
        self._streamed[os.path.abspath(path)] += length
        self._positions[path] = start + length
        return iter(())
