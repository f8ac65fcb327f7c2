"""Counting what a check would read, without streaming any of it."""

import os
from collections.abc import Iterator

from qlint.sources.overlay import Overlay
from qlint.sources.source import Source


class StreamTally(Overlay):
    """Streams are empty. Plain reads are served, since headers decide what is streamed."""

    def __init__(self, base: Source) -> None:
        super().__init__(base, {})
        self._reads: set[tuple[str, int, int]] = set()
        self._streamed: list[int] = []
        self._positions: dict[str, int] = {}

    @property
    def total(self) -> int:
        return sum(self._streamed) + sum(length for _, _, length in self._reads)

    def read(self, path: str, start: int, length: int) -> bytes:
        content = super().read(path, start, length)
        self._reads.add((os.path.abspath(path), start, len(content)))
        return content

    def stream(self, path: str, start: int, length: int) -> Iterator[memoryview]:
        gap = start - self._positions.get(path, start)
        if 0 < gap <= self._base.longest_gap:
            self._streamed.append(gap)
        self._streamed.append(length)
        self._positions[path] = start + length
        return iter(())
