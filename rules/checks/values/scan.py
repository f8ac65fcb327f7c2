"""One pass over the payloads, which serves every check of their content."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

from qlint.analysis.payloads import is_local, locate_payloads, skip_deep_checks
from qlint.api import Cause, Context, Model, Path, Payload, Values
from qlint.api.files import ByteRange, Chunks
from qlint.rules.checks.values.facts import Facts
from qlint.rules.checks.values.kinds import can_be_faulty
from qlint.rules.checks.values.sampling import Sample, ranges_of

#: Where only zeros are looked for, the two ends of a tensor nearly always settle it.
_PROBE_BYTES = 32
_BATCH_BYTES = 128 << 20

#: By a file's name and an algorithm.
Digests = dict[tuple[str, str], str]


class Checksum(NamedTuple):
    #: As the manifest writes it, and as it was found.
    path: str
    file: str
    algorithm: str
    stated: str
    at: Path

    def matches(self, digest: str) -> bool:
        """Of an MD5 or a SHA-256, a dialect's schema says whether the start is enough."""
        if self.algorithm == "sha1":
            return digest == self.stated.lower()
        return digest.startswith(self.stated.lower())


class Scanned(NamedTuple):
    values: Values
    facts: Facts


class Scan(NamedTuple):
    tensors: list[Scanned]
    #: Each stated checksum, with the true digest.
    checksums: list[tuple[Checksum, str]]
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


class _HashedFile(NamedTuple):
    """A file that is read from end to end. Its tensors are judged as they go by."""

    name: str
    size: int
    algorithms: set[str]
    #: Each has one range.
    tensors: list[Scanned]

    @property
    def ranges(self) -> list[ByteRange]:
        return [(self.name, 0, self.size)]

    def consume(self, chunks: Chunks) -> Digests:
        import hashlib

        hashers = {each: hashlib.new(each, usedforsecurity=False) for each in self.algorithms}
        ahead = deque(sorted(self.tensors, key=lambda each: _start(each.values)))
        begun: list[Scanned] = []
        position = 0
        for _, chunk in chunks:
            for hasher in hashers.values():
                hasher.update(chunk)
            while ahead and _start(ahead[0].values) < position + len(chunk):
                begun.append(ahead.popleft())
            for values, facts in begun:
                start = _start(values) - position
                facts.add(chunk[max(start, 0) : start + values.nbytes])
            position += len(chunk)
            begun = [each for each in begun if _start(each.values) + each.values.nbytes > position]
        return {(self.name, algorithm): each.hexdigest() for algorithm, each in hashers.items()}


def scan(model: Model, context: Context) -> Scan:
    """The sample that takes everything, and the checksums. Use it through `context.derive`."""
    memory = _memory(context)
    checksums = list(_find_checksums(model, context))
    hashed: dict[str, set[str]] = defaultdict(set)
    for checksum in checksums:
        if (checksum.file, checksum.algorithm) not in memory.digests:
            hashed[checksum.file].add(checksum.algorithm)
    everything = [Sample(values) for values in readable(model, context)]
    tensors = read_samples(everything, context, hashed)
    return Scan(tensors, [(each, memory.digests[each.file, each.algorithm]) for each in checksums])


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
        name: _HashedFile(name, context.neighbours.state(name).size, algorithms, [])
        for name, algorithms in hashed.items()
    }
    others = []
    for each in tensors:
        (name, _, _), *further = each.values.ranges
        if name in files and not further:
            files[name].tensors.append(each)
        else:
            others.append(each)
    passes: list[_HashedFile | _Batch] = [*files.values(), *_batches(others)]
    results = context.neighbours.stream_groups(
        "value scan" if context.deep else "",
        [each.ranges for each in passes],
        lambda number, chunks: passes[number].consume(chunks),
    )
    memory = _memory(context)
    memory.facts.update((_key(values), facts) for values, facts in tensors)
    for digests in results:
        memory.digests.update(digests)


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


def _start(values: Values) -> int:
    return values.ranges[0][1]


def _find_checksums(model: Model, context: Context) -> Iterator[Checksum]:
    """Those of the payloads that are here, and have no fault that would explain a mismatch."""
    found = context.derive(locate_payloads, model).found
    for payload in model.payloads:
        if payload.path not in found:
            continue
        file, state = found[payload.path]
        if state.kind == "pointer":
            skip_deep_checks(state, context)
        elif state.kind == "file" and payload.size in (None, state.size):
            checksums = list(_stated(payload, file))
            causes = Cause.shared(payload.path), Cause.truncated(payload.path)
            if checksums and not context.reported(*causes):
                yield from checksums
            elif payload.md5_at:
                context.skip("checksums", "A shard has no usable md5sum", "checksum checks")


def _stated(payload: Payload, file: str) -> Iterator[Checksum]:
    path = payload.path
    if payload.sha256:
        yield Checksum(path, file, "sha256", payload.sha256, payload.sha256_at or payload.at)
    if payload.md5:
        yield Checksum(path, file, "md5", payload.md5, payload.md5_at or payload.at)
    for digest, at in payload.sha1s:
        yield Checksum(path, file, "sha1", digest, at)
