"""Reading ranges of payloads from end to end, on several cores if there are several files."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from qlint.api.files import ByteRange, Chunks
from qlint.sources.source import Progress, Source

T = TypeVar("T")


class Streamer:
    """One pass over some ranges, with one progress bar. `resolve` gives a name's path."""

    def __init__(
        self,
        source: Source,
        resolve: Callable[[str], str],
        progress: Progress | None,
        label: str,
        groups: Sequence[Sequence[ByteRange]],
    ) -> None:
        self._source = source
        self._resolve = resolve
        self._progress = progress or (lambda *_: None)
        self._label = label
        self._groups = groups
        self._done = 0
        self._total = sum(length for ranges in groups for _, _, length in ranges)

    def in_order(self) -> Chunks:
        try:
            for ranges in self._groups:
                yield from self._chunks(ranges)
        finally:
            self._progress(self._label, self._total, self._total)

    def in_threads(self, consume: Callable[[int, Chunks], T], threads: int) -> list[T]:
        """Reading, hashing and numpy all release the interpreter's lock."""

        def work(number: int) -> T:
            return consume(number, self._chunks(self._groups[number]))

        numbers = range(len(self._groups))
        try:
            if min(threads, len(numbers)) < 2:
                return [work(number) for number in numbers]
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(threads) as pool:
                return list(pool.map(work, numbers))
        finally:
            self._progress(self._label, self._total, self._total)

    def _chunks(self, ranges: Sequence[ByteRange]) -> Iterator[tuple[int, memoryview]]:
        for index, (name, start, length) in enumerate(ranges):
            path = self._resolve(name)
            self._source.size(path)  # refuses what is no regular file
            for chunk in self._source.stream(path, start, length):
                yield index, chunk
                self._done += len(chunk)
                self._progress(self._label, self._done, self._total)
