"""The files of one commit on the Hub. Nothing is stored on the disk."""

import os
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from qlint.api.files import RecordedChecksum
from qlint.errors import SourceError
from qlint.sources.files import HEAD_BYTES
from qlint.sources.hub.address import Address
from qlint.sources.hub.client import Client
from qlint.sources.paths import REMOTE_FOLDER, relative_within, tidy
from qlint.sources.source import CHUNK_BYTES, ListedSource, Progress, hub_checksum

_BLOCK_BYTES = HEAD_BYTES
_HEADS_AT_ONCE = 256
_CONNECTIONS = 8
#: A stream reads on over a gap up to this long, which costs less than another request.
_LONGEST_GAP = 4 << 20
#: A file that takes more requests than this has its entries scattered among its weights.
_MOST_SEEKS = 12
_MOST_HELD_BYTES = 128 << 20


class _Stream:
    """One request for the rest of a file, which serves one tensor's range after another."""

    def __init__(self, pieces: Iterator[bytes], position: int) -> None:
        self._pieces = pieces
        self._held = memoryview(b"")
        self.position = position

    def take(self, length: int) -> bytearray:
        taken = bytearray()
        while len(taken) < length:
            if not self._held:
                self._held = memoryview(next(self._pieces))
            wanted = length - len(taken)
            taken += self._held[:wanted]
            self._held = self._held[wanted:]
        self.position += length
        return taken


class Hub(ListedSource):
    block_bytes = _BLOCK_BYTES
    longest_gap = _LONGEST_GAP

    is_remote = True

    def __init__(
        self, address: Address, progress: Progress | None = None, *, deep: bool = False
    ) -> None:
        """`deep` says that the weights are going to be read too."""
        self._address = address
        self._progress = progress or (lambda *_: None)
        self._client = Client(address)
        # Without the revision, so that a baseline holds for all of them.
        self._mount = posixpath.join(REMOTE_FOLDER, address.repository)
        self._listed = self._client.list_files()
        sizes = {path: file.size for path, file in self._listed.items()}
        super().__init__(os.path.abspath(self._mount), sizes)
        self._streams: dict[str, _Stream] = {}
        self._seeks: Counter[str] = Counter()
        #: Files that were fetched whole, and the bytes that more of them may take.
        self._held: dict[str, memoryview] = {}
        self._room = _MOST_HELD_BYTES if deep else 0

    def path_of(self, address: Address) -> str:
        path = tidy(posixpath.join(self._mount, address.path))
        try:
            self._inside(path)
        except FileNotFoundError:
            raise SourceError(f"{address.root} has no {address.path}") from None
        return path

    def label(self, path: str) -> str:
        inside = relative_within(os.path.abspath(path), self._root)
        return f"{self._address.root}/{inside}" if inside else self._address.root

    def known_checksum(self, path: str) -> RecordedChecksum | None:
        return hub_checksum(self._listed[self._inside(path)].digest, "the Hub's listing")

    def is_fetched_whole(self, path: str) -> bool:
        return self._inside(path) in self._held

    def _read_blocks(self, inside: str, numbers: range) -> Iterable[bytes]:
        if self._seeks[inside] >= _MOST_SEEKS:
            self._hold(inside)
        if held := self._held.get(inside):
            return [bytes(held[numbers.start * _BLOCK_BYTES : numbers.stop * _BLOCK_BYTES])]
        if numbers[0] == 0 and (inside, 0) not in self._blocks:
            self._fetch_heads_like(inside)
        blocks = {number: self._blocks.get((inside, number)) for number in numbers}
        if absent := [number for number, block in blocks.items() if block is None]:
            self._seeks[inside] += 1
            content = self._fetch(inside, absent[0], absent[-1])
            for index, number in enumerate(range(absent[0], absent[-1] + 1)):
                blocks[number] = block = content[index * _BLOCK_BYTES : (index + 1) * _BLOCK_BYTES]
                self._keep(inside, number, block)
        return (block or b"" for block in blocks.values())

    def _hold(self, inside: str) -> None:
        """One request then serves the rest of its entries, and later its weights."""
        size = self._sizes[inside]
        if inside in self._held or size > self._room:
            return
        content, done = bytearray(size), 0
        for piece in self._client.read(inside, 0, size, size):
            content[done : done + len(piece)] = piece
            done += len(piece)
            self._progress(f"{self._address.root}/{inside}", done, size)
        self._held[inside] = memoryview(content)
        self._room -= size

    def _fetch(self, inside: str, first_block: int, last_block: int) -> bytes:
        size = self._sizes[inside]
        start, end = first_block * _BLOCK_BYTES, min((last_block + 1) * _BLOCK_BYTES, size)
        return b"".join(self._client.read(inside, start, end, size))

    def _fetch_heads_like(self, inside: str) -> None:
        """Who reads the head of one shard will read them all, so fetch several at a time."""
        folder, suffix = posixpath.dirname(inside), posixpath.splitext(inside)[1]
        is_small = self._sizes[inside] <= _BLOCK_BYTES
        siblings = (posixpath.join(folder, name) for name in sorted(self._folders[folder]))
        alike = [
            path
            for path in siblings
            if path.endswith(suffix) and self._sizes.get(path) and (path, 0) not in self._blocks
            # A small file is read to see if it is a pointer. Its large siblings may never be.
            if self._sizes[path] <= _BLOCK_BYTES or not is_small
        ]
        paths = sorted(alike, key=lambda path: path < inside)[:_HEADS_AT_ONCE]
        label, total = f"heads of {self._address.root}", len(paths) * _BLOCK_BYTES
        pool = ThreadPoolExecutor(_CONNECTIONS)
        try:
            heads = pool.map(lambda path: self._fetch(path, 0, 0), paths)
            for done, (path, head) in enumerate(zip(paths, heads, strict=True), start=1):
                self._keep(path, 0, head)
                self._progress(label, done * _BLOCK_BYTES, total)
        finally:
            pool.shutdown(cancel_futures=True)
            self._progress(label, total, total)

    def stream(self, path: str, start: int, length: int) -> Iterator[memoryview]:
        inside, size = self._inside(path), self.size(path)
        end = min(start + length, size)
        if inside in self._held:
            yield from super().stream(path, start, end - start)
            return
        stream = self._streams.pop(inside, None)
        if stream is None or not 0 <= start - stream.position <= _LONGEST_GAP:
            stream = _Stream(self._client.read(inside, start, size, size), start)
        stream.take(start - stream.position)
        while stream.position < end:
            yield memoryview(stream.take(min(CHUNK_BYTES, end - stream.position)))
        if stream.position < size:
            self._streams[inside] = stream
        for stale in list(self._streams)[:-_CONNECTIONS]:
            self._streams.pop(stale, None)
