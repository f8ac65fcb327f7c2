"""Reading the entries of a table as tensors."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from qlint.api import Context, Dimensions, DType, Fields, Path, Problem, Tensor, quote
from qlint.declared.mapping import FormatMapping, TensorList, Value

_FIELDS = ("name", "shape", "dtype", "nbytes", "elements", "offset")
_FIELDS_OF_ENCODINGS = ("block-size", "block-axis", "scale", "zero-point")


class TensorEntry(NamedTuple):
    table: TensorList
    #: The object that holds the values. Several tables may read one.
    at: Path
    values: dict[str, Value]
    tensor: Tensor
    shape: Dimensions | None
    dtype: DType | None

    def get(self, key: str, default: Any = None) -> Any:
        return self.values[key].value if key in self.values else default

    def integer(self, key: str) -> int | None:
        return _integer(self.values, key)

    def place(self, key: str) -> Path:
        """Where a value is written. For a constant, the entry stands in."""
        at = self.values[key].at if key in self.values else None
        return self.tensor.at if at is None else at


class Entries:
    def __init__(self, mapping: FormatMapping, context: Context) -> None:
        self.usable: list[TensorEntry] = []
        #: The entries that were left out, each with its table.
        self.unusable: list[tuple[TensorList, Path]] = []
        #: Wrong values that the schema cannot see, such as inherited ones.
        self.faults: dict[Path, Problem] = {}
        self._mapping = mapping
        self._context = context
        self._verdicts: dict[tuple[str, Path], bool] = {}
        for index, table in enumerate(mapping.tables):
            self._read_table(table, index)

    def _read_table(self, table: TensorList, index: int) -> None:
        seen: set[str] | None = None
        for at, lineage in _find_entries(table.each, table.excepted, (self._context.data,)):
            found = ((key, lookup.find(at, lineage)) for key, lookup in table.lookups.items())
            values = {key: value for key, value in found if value}
            seen = (seen or set()) | values.keys()
            if table.distinct_keys and values.keys().isdisjoint(table.distinct_keys):
                continue  # such as a layer that has a weight but no bias
            is_valid = self._context.valid(at) and isinstance(lineage[-1], dict)
            if is_valid and self._are_usable(values):
                self.usable.append(self._entry(table, index, at, values))
            else:
                self.unusable.append((table, at))
        self._state_what_is_absent(table, seen)

    def _state_what_is_absent(self, table: TensorList, seen: set[str] | None) -> None:
        if seen is None:
            pointer = quote("".join(f"/{step}" for step in table.each))
            self._context.skip("tensors", f"Nothing matches {pointer}", "tensor checks")
            return
        for key in sorted(table.lookups.keys() - seen):
            written = quote("/".join(table.lookups[key].steps or ()))
            self._context.skip(key, f"No tensor has the key {written}", f"{key} checks")

    def _are_usable(self, values: dict[str, Value]) -> bool:
        verdicts = [self._is_usable(key, each.value, each.at) for key, each in values.items()]
        return all(verdicts)

    def _is_usable(self, key: str, value: Any, at: Path | None) -> bool:
        if at is None:
            return True
        if (key, at) not in self._verdicts:
            is_valid = self._context.valid(at)
            complaints = self._mapping.complain_of(key)(value) if is_valid else []
            for inside, complaint in complaints:
                self.faults[at + inside] = Problem(at + inside, f"the {key} {complaint}")
            self._verdicts[key, at] = is_valid and not complaints
        return self._verdicts[key, at]

    def _entry(
        self, table: TensorList, index: int, at: Path, values: dict[str, Value]
    ) -> TensorEntry:
        # Rules tell tensors apart by their paths, so those of one entry each take one of its keys.
        own = [values[key].at for key in table.distinct_keys if key in values]
        tensor_at = own[0] if own and own[0] else at
        spelling = str(values["dtype"].value) if "dtype" in values else None
        dtype = self._mapping.dtypes.get(spelling or "")
        shape = tuple(map(_dimension, values["shape"].value)) if "shape" in values else None
        fixed = tuple(size for size in shape or () if isinstance(size, int))
        tensor = Tensor(
            _name(values, tensor_at),
            tensor_at,
            _fields(values, tensor_at),
            shape=fixed if fixed == shape else None,
            dtype=spelling,
            elements=_integer(values, "elements"),
            namespace=index,
        )
        if "file" in values and values["file"].at is None:
            stem = self._context.name.rpartition(".")[0] or self._context.name
            path = values["file"].value.replace("{stem}", stem).replace("{name}", tensor.name)
            values["file"] = Value(
                path, tensor.name_at if "{name}" in values["file"].value else None
            )
        entry = TensorEntry(table, at, values, tensor, shape, dtype)
        return entry._replace(tensor=_with_range(entry))


class _FromRoot(tuple[str | int, ...]):
    """A path for `Fields` that does not start at the entry: `entry + _FromRoot(at)` is `at`."""

    __slots__ = ()

    def __radd__(self, entry: Path) -> Path:
        return tuple(self)


def _integer(values: dict[str, Value], key: str) -> int | None:
    return int(values[key].value) if key in values else None


def _dimension(size: float | str | None) -> int | str | None:
    if size is None or isinstance(size, str):
        return size
    return None if size < 0 else int(size)


def _name(values: dict[str, Value], at: Path) -> str:
    if "name" in values:
        return str(values["name"].value)
    return at[-1] if at and isinstance(at[-1], str) else "/".join(map(str, at))


def _fields(values: dict[str, Value], tensor_at: Path) -> Fields:
    places: dict[str, Any] = {
        key.replace("-", "_"): _relative(values[key].at, tensor_at)
        for key in (*_FIELDS, *_FIELDS_OF_ENCODINGS)
        if key in values
    }
    if "name" in values and values["name"].at == tensor_at:
        places["name"] = _FromRoot(tensor_at)  # an empty path would mean that the key is the name
    return Fields(**places)


def _relative(at: Path | None, tensor_at: Path) -> Path:
    if at is None:
        return ()
    return at[len(tensor_at) :] if at[: len(tensor_at)] == tensor_at else _FromRoot(at)


def _with_range(entry: TensorEntry) -> Tensor:
    """The tensor with its offset and size in bytes, in whatever way they are written."""
    tensor, dtype, fields = entry.tensor, entry.dtype, entry.tensor.fields
    offset, end, nbytes = (entry.integer(key) for key in ("offset", "end", "nbytes"))
    if entry.table.offsets_in_elements:
        fields = fields._replace(offset_in_elements=True)
        offset, end = (
            dtype.nbytes(count) if dtype and count is not None else None for count in (offset, end)
        )
    if nbytes is None and end is not None and offset is not None:
        nbytes = end - offset
        fields = fields._replace(
            nbytes=_relative(entry.place("end"), tensor.at), nbytes_is_end=True
        )
    elif nbytes is None and tensor.elements is not None and dtype:
        nbytes = dtype.nbytes(tensor.elements)
        fields = fields._replace(nbytes=fields.elements)
    return tensor._replace(fields=fields, offset=offset, nbytes=nbytes)


def _find_entries(
    each: tuple[str, ...], excepted: Container[str], lineage: tuple[Any, ...], at: Path = ()
) -> Iterator[tuple[Path, tuple[Any, ...]]]:
    """The places that match a pointer with `*` in it, and the lineage of each."""
    value = lineage[-1]
    if len(at) == len(each):
        yield at, lineage
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            if each[len(at)] == str(step) or (each[len(at)] == "*" and step not in excepted):
                yield from _find_entries(each, excepted, (*lineage, child), (*at, step))
