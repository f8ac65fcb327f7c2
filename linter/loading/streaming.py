"""Reading ranges of payloads from end to end, on several cores if there are several groups."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from qlint.api.files import ByteRange, Chunks
from qlint.sources.source import Source

T = TypeVar("T")


def stream_groups(
    source: Source,
    resolve: Callable[[str], str],
    groups: Sequence[Sequence[ByteRange]],
    consume: Callable[[int, Chunks], T],
    *,
    threads: int,
    progress: Callable[[int, int], None],
) -> list[T]:
    """`resolve` gives a name's path. Reading, hashing and numpy all release the interpreter."""
    total = sum(length for ranges in groups for _, _, length in ranges)
    done = 0

    def chunks(ranges: Sequence[ByteRange]) -> Chunks:
        nonlocal done
        for index, (name, start, length) in enumerate(ranges):
            path = resolve(name)
            source.size(path)  # refuses what is no regular file
            for chunk in source.stream(path, start, length):
                yield index, chunk
                done += len(chunk)
                progress(done, total)

    def work(number: int) -> T:
        return consume(number, chunks(groups[number]))

    numbers = range(len(groups))
    try:
        if min(threads, len(groups)) < 2:
            return [work(number) for number in numbers]
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(work, numbers))
    finally:
        progress(total, total)
