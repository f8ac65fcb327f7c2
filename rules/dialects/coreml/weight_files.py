"""The constants of a program against the records in its weight files.

A file has a header, and before the data of each blob a record. A constant's offset is its record's.
"""

import struct
from collections.abc import Mapping, Sequence

from qlint.analysis.payloads import Found
from qlint.api import Context, Path, Problem, dims, plural, quote, show
from qlint.rules.dialects.coreml.program import Value
from qlint.rules.dialects.coreml.specification import TYPE_BY_BLOB
from qlint.rules.readers.file_kinds import COPY_AGAIN, describe_other_kind

RECORD_BYTES = 64
_VERSION = 2
_MOST_REMOTE_RECORDS = 8
_SENTINEL = 0xDEADBEEF
#: The sentinel, the type, the size of the data and its position. Old writers leave junk after it.
_RECORD = struct.Struct("<IIQQ")
_OTHER_EXPORT = "the weights may be from another export of the model"


class WeightFiles:
    """Each file has one fault at most, since the first explains the rest."""

    def __init__(
        self, blobs: Mapping[str, Sequence[Value]], found: Mapping[str, Found], context: Context
    ) -> None:
        self._context = context
        self.unreadable: list[Problem] = []
        self.too_short: list[Problem] = []
        self.mismatches: list[Problem] = []
        #: By the place of a constant whose record is right, where its data begins. A blob that
        #: several constants share is listed for the first.
        self.starts: dict[Path, int] = {}
        for file, (_, state) in found.items():
            values = sorted(blobs[file], key=lambda value: value.offset)
            if state.kind == "file" and not self._is_sound(file, state.size, values):
                continue
            if state.kind != "unreadable" and state.has_size:
                self._check_size(file, state.size, values)

    def _is_sound(self, file: str, size: int, values: list[Value]) -> bool:
        """As far as the file goes."""
        neighbours = self._context.neighbours
        if why := _header_fault(neighbours.read(file, 0, RECORD_BYTES)):
            at = *values[0].at, "blob", "file"
            self.unreadable.append(Problem(at, f"{quote(file)} {why}", COPY_AGAIN, subject=file))
            return False
        if neighbours.is_remote and not self._context.deep and len(values) > _MOST_REMOTE_RECORDS:
            cause = "Only the first and the last record of a large remote weight file are read"
            self._context.skip("blobs", cause, "other record checks")
            values = [values[0], values[-1]]
        starts: dict[Path, int] = {}
        previous, end = None, RECORD_BYTES
        for value in values:
            if value.offset + RECORD_BYTES > size:
                break
            record = neighbours.read(file, value.offset, _RECORD.size).ljust(_RECORD.size, b"\0")
            fault = _record_fault(value, record)
            _, _, nbytes, start = _RECORD.unpack(record)
            is_new = value.offset != previous
            if not fault and is_new and (value.offset < end or start < value.offset + RECORD_BYTES):
                fault = "a blob that overlaps another"
            elif not fault and start > max(size, value.offset + RECORD_BYTES):
                fault = "a record whose data lies past the end"
            if fault:
                self.mismatches.append(_mismatch(value, file, fault, is_blank=not any(record)))
                return False
            if is_new:
                starts[value.at] = start
            previous, end = value.offset, start + nbytes
        self.starts |= starts
        return True

    def _check_size(self, file: str, size: int, values: list[Value]) -> None:
        def end_of(value: Value) -> int:
            return self.starts.get(value.at, value.offset + RECORD_BYTES) + (value.nbytes or 0)

        needed = max(map(end_of, values))
        if needed > size:
            first = next(value for value in values if end_of(value) > size)
            message = (
                f"{quote(file)} has {plural(size, 'byte')}, but the program needs {show(needed)}"
            )
            advice = f"it is truncated from {quote(first.name)} on, or comes from another export"
            self.too_short.append(
                Problem((*first.at, "blob", "offset"), message, advice, subject=file)
            )


def _header_fault(header: bytes) -> str | None:
    if other_kind := describe_other_kind(header):
        return f"is {other_kind}, not a weight file"
    if len(header) < RECORD_BYTES or int.from_bytes(header[4:8], "little") == _VERSION:
        return None
    if not any(header):
        return "starts with zeros, where its header belongs"
    return f"does not start as a weight file of version {_VERSION} does"


def _record_fault(value: Value, record: bytes) -> str | None:
    sentinel, number, nbytes, _ = _RECORD.unpack(record)
    if sentinel != _SENTINEL:
        return "no record" if any(record) else "only zeros"
    dtype = TYPE_BY_BLOB.get(number)
    is_other_type = value.dtype in TYPE_BY_BLOB.values() and dtype != value.dtype
    if is_other_type or value.nbytes not in (None, nbytes):
        return f"{plural(nbytes, 'byte')} of {dtype or 'an unknown type'}"
    return None


def _mismatch(value: Value, file: str, fault: str, *, is_blank: bool) -> Problem:
    message = (
        f"{quote(value.name)} is {value.dtype} {dims(value.shape or ())}, "
        f"but at byte {value.offset} {quote(file)} has {fault}"
    )
    advice = f"a part of it was never written, or {_OTHER_EXPORT}" if is_blank else _OTHER_EXPORT
    return Problem((*value.at, "blob", "offset"), message, advice, subject=file)
