"""One pass over the payloads, which serves every check of their content."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

from qlint.analysis.payloads import is_local, locate_payloads, skip_deep_checks
from qlint.api import Context, Model, Values
from qlint.api.files import ByteRange, Chunks
from qlint.rules.checks.values.checksums import recorded_checksums, stated_checksums
from qlint.rules.checks.values.facts import Facts
from qlint.rules.checks.values.kinds import can_be_faulty
from qlint.rules.checks.values.sampling import Sample, ranges_of

#: Where only zeros are looked for, the two ends of a tensor nearly always settle it.
_PROBE_BYTES = 32
_BATCH_BYTES = 128 << 20

#: By a file's name and an algorithm.
Digests = dict[tuple[str, str], str]


class Scanned(NamedTuple):
    values: Values
    facts: Facts


class Scan(NamedTuple):
    tensors: list[Scanned]
    #: For each checksum that is stated or recorded, the true digest.
    digests: Digests
    #: False for a sample in which no zeros follow real data. Its zeros prove nothing.
    shows_zeros: bool = True


class _Memory(NamedTuple):
    """What was read in a folder, so that no other rule or manifest reads it again."""

    facts: dict[Hashable, Facts]
    digests: Digests


class _Batch(NamedTuple):
    """Neighbouring tensors, read one after another."""

    tensors: list[Scanned]

    @property
    def ranges(self) -> list[ByteRange]:
        return [piece for values, _ in self.tensors for piece in values.ranges]

    def consume(self, chunks: Chunks) -> Digests:
        owners = [facts for values, facts in self.tensors for _ in values.ranges]
        for index, chunk in chunks:
            owners[index].add(chunk)
        return {}


class _Piece(NamedTuple):
    """The bytes that a tensor has in one file."""

    start: int
    end: int
    facts: Facts


class _HashedFile(NamedTuple):
    """A file that is read from end to end. Its tensors are judged as they go by."""

    name: str
    size: int
    algorithms: set[str]
    pieces: list[_Piece]

    def consume(self, chunks: Iterable[memoryview]) -> Digests:
        hashers = {each: _hasher(each, self.size) for each in self.algorithms}
        ahead = deque(sorted(self.pieces, key=lambda piece: piece.start))
        begun: list[_Piece] = []
        position = 0
        for chunk in chunks:
            for hasher in hashers.values():
                hasher.update(chunk)
            while ahead and ahead[0].start < position + len(chunk):
                begun.append(ahead.popleft())
            for start, end, facts in begun:
                facts.add(chunk[max(start - position, 0) : end - position])
            position += len(chunk)
            begun = [piece for piece in begun if piece.end > position]
        return {(self.name, algorithm): each.hexdigest() for algorithm, each in hashers.items()}


class _Chain(NamedTuple):
    """Hashed files that are read in order, since tensors run from each into the next."""

    files: list[_HashedFile]

    @property
    def ranges(self) -> list[ByteRange]:
        return [(file.name, 0, file.size) for file in self.files]

    def consume(self, chunks: Chunks) -> Digests:
        digests: Digests = {}
        for file in self.files:
            digests |= file.consume(())  # an empty file has no chunk
        for index, own in groupby(chunks, key=itemgetter(0)):
            digests |= self.files[index].consume(chunk for _, chunk in own)
        return digests


def _hasher(algorithm: str, size: int) -> Any:
    import hashlib

    if algorithm == "git-sha1":
        return hashlib.sha1(b"blob %d\0" % size, usedforsecurity=False)
    return hashlib.new(algorithm, usedforsecurity=False)


def scan(model: Model, context: Context) -> Scan:
    """The sample that takes everything, and the checksums. Use it through `context.derive`."""
    digests = _memory(context).digests
    wanted = [(each.file, each.algorithm) for each in context.derive(stated_checksums, model)]
    for file, checksums in context.derive(recorded_checksums, model).items():
        wanted += [(file, each.algorithm) for each in checksums]
    hashed: dict[str, set[str]] = defaultdict(set)
    for file, algorithm in wanted:
        if (file, algorithm) not in digests:
            hashed[file].add(algorithm)
    own = list(readable(model, context))
    others: list[Values] = []
    if context.name in hashed:
        for file, algorithms, tensors in _unread_parts(model, context):
            hashed[file] |= algorithms
            others += tensors
    scanned = read_samples([Sample(values) for values in own + others], context, hashed)
    is_own = set(map(id, own))
    return Scan([each for each in scanned if id(each.values) in is_own], digests)


def _unread_parts(model: Model, context: Context) -> Iterator[tuple[str, set[str], list[Values]]]:
    """The model's other manifests that must be hashed, with the algorithms and their tensors.

    One file is hashed on one core, so the first to be checked reads them all, side by side.
    """
    neighbours, digests = context.neighbours, _memory(context).digests
    whole_name = context.inventory(model).whole
    whole = neighbours.peek(whole_name) if whole_name else model
    if whole is None:
        return
    for file in sorted({*whole.members, whole_name or context.name} - {context.name}):
        recorded = neighbours.recorded_checksums(file)
        algorithms = {each.algorithm for each in recorded if (file, each.algorithm) not in digests}
        part = neighbours.peek(file) if algorithms else None
        if part is None:
            continue
        located = context.derive(_all_readable, part)
        tensors = [each for each in located if [name for name, _, _ in each.ranges] == [file]]
        # Its rules have not run yet, so its tensors may all claim the same bytes.
        if sum(each.nbytes for each in tensors) <= neighbours.state(file).size:
            yield file, set(algorithms), tensors


def _all_readable(model: Model, context: Context) -> list[Values]:
    return list(readable(model, context))


def read_samples(
    samples: Sequence[Sample], context: Context, hashed: Mapping[str, set[str]] | None = None
) -> list[Scanned]:
    """`hashed` has the files to take digests of on the way, with the algorithms."""
    memory, hashed = _memory(context), hashed or {}
    tensors = []
    unread: dict[Hashable, Scanned] = {}
    for values, runs in samples:
        if not can_be_faulty(values):
            continue
        key = _key(values)
        if runs is not None:
            pieces = [(run.start, read_run(values, run, context)) for run in runs]
            facts = Facts.sampled(values, pieces)
        elif key in memory.facts:
            facts = memory.facts[key]
        elif values.decode:
            facts = facts_of(values, values.decode())
        elif values.ranges[0][0] not in hashed and _ends_settle_it(values, context):
            facts = Facts(values)
            facts.is_blank = False
        else:
            facts = unread.setdefault(key, Scanned(values, Facts(values))).facts
        tensors.append(Scanned(values, facts))
    _read(list(unread.values()), hashed, context)
    return tensors


def read_run(values: Values, run: range, context: Context) -> bytes:
    return b"".join(context.neighbours.read(*piece) for piece in ranges_of(values, run))


def scan_ahead(wanted: Sequence[Values], context: Context, *, crc: bool = False) -> list[Facts]:
    """For a rule of an earlier stage. `scan` then does not read these tensors again."""
    tensors = [Scanned(values, Facts(values, wants_crc=crc)) for values in wanted]
    _read(tensors, {}, context)
    return [facts for _, facts in tensors]


def facts_of(values: Values, chunks: Iterator[bytes]) -> Facts:
    """For data that the dialect reads itself. Integers are read only until one is not zero."""
    facts = Facts(values)
    for chunk in chunks:
        facts.add(memoryview(chunk))
        if not facts.is_blank and not values.dtype.has_floats:
            break
    return facts


def readable(model: Model, context: Context) -> Iterator[Values]:
    """Those whose bytes are all at hand, under the names that their files were found by."""
    found = context.derive(locate_payloads, model).found
    if context.payloads == "skip":
        if not model.payloads and any(model.locate_values(context)):
            context.skip("payloads", "Payloads turned off", "file checks")
        return
    stated = {payload.path: payload.size for payload in model.payloads}
    files: dict[str, tuple[str, int]] = {}

    def look_for(path: str) -> tuple[str, int]:
        """Its name, and how many of its bytes can be trusted."""
        if path != context.name and not is_local(path):
            return path, 0
        name, state = found.get(path) or (path, context.neighbours.state(path))
        if state.kind == "pointer" and context.deep:
            skip_deep_checks(state, context)
        is_whole = state.kind == "file" and stated.get(path) in (None, state.size)
        return name, state.size if is_whole else 0

    for values in model.locate_values(context):
        ranges = []
        for path, start, length in values.ranges:
            if path not in files:
                files[path] = look_for(path)
            name, size = files[path]
            if 0 <= start < start + length <= size:
                ranges.append((name, start, length))
        if ranges == values.ranges:
            yield values
        elif len(ranges) == len(values.ranges):
            yield values._replace(ranges=ranges)


def _ends_settle_it(values: Values, context: Context) -> bool:
    """Integers that neither start nor end with zeros are not blank, and border on no hole."""
    if values.dtype.has_floats:
        return False
    read = context.neighbours.read
    name, start, length = values.ranges[0]
    if not any(read(name, start, min(length, _PROBE_BYTES))):
        return False
    name, start, length = values.ranges[-1]
    probed = min(length, _PROBE_BYTES)
    return any(read(name, start + length - probed, probed))


def _read(tensors: list[Scanned], hashed: Mapping[str, set[str]], context: Context) -> None:
    files = {
        name: _HashedFile(name, context.neighbours.state(name).size, hashed[name], [])
        for name in sorted(hashed)
    }
    chains = {name: _Chain([file]) for name, file in files.items()}
    others = []
    for each in tensors:
        if _link([name for name, _, _ in each.values.ranges], chains):
            for name, start, length in each.values.ranges:
                files[name].pieces.append(_Piece(start, start + length, each.facts))
        else:
            others.append(each)
    distinct = {id(chain): chain for chain in chains.values()}
    passes: list[_Chain | _Batch] = [*distinct.values(), *_batches(others)]
    results = context.neighbours.stream_groups(
        "value scan" if context.deep else "",
        [each.ranges for each in passes],
        lambda number, chunks: passes[number].consume(chunks),
    )
    memory = _memory(context)
    memory.facts.update((_key(values), facts) for values, facts in tensors)
    for digests in results:
        memory.digests.update(digests)


def _link(names: list[str], chains: dict[str, _Chain]) -> bool:
    """Have these files read in this order. False if one is not hashed, or has its place."""
    if not all(name in chains for name in names):
        return False
    for before, after in pairwise(names):
        first, second = chains[before], chains[after]
        if first is second or first.files[-1].name != before or len(second.files) > 1:
            return False
        first.files.extend(second.files)
        chains[after] = first
    return True


def _batches(tensors: list[Scanned]) -> list[_Batch]:
    """In the order of the files, and each worth a thread's while."""
    batches: list[_Batch] = []
    size = _BATCH_BYTES
    for each in sorted(tensors, key=lambda each: each.values.ranges[0]):
        if size >= _BATCH_BYTES:
            batches.append(_Batch([]))
            size = 0
        batches[-1].tensors.append(each)
        size += each.values.nbytes
    return batches


def _memory(context: Context) -> _Memory:
    return context.neighbours.remember(_Memory, lambda: _Memory({}, {}))


def _key(values: Values) -> Hashable:
    return tuple(values.ranges), values.dtype, values.byte_order
