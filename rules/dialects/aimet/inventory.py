"""One item for each tensor, however many entries its channels take."""

from collections.abc import Callable, Iterator
from itertools import groupby

from qlint.api import Context, DType, DTypeNames, Encoding, Fields, Item, Role, Tensor
from qlint.rules.dialects.aimet import SECTIONS
from qlint.rules.dialects.aimet.entries import Entry, read_entries

_ROLES: dict[str | int, Role] = {SECTIONS[0]: "activation", SECTIONS[1]: "weight"}


def encoded_items(
    context: Context, encoding_of: Callable[[Entry], Encoding], dtypes: DTypeNames
) -> Iterator[Item]:
    for (_, name), group in groupby(read_entries(context), key=_tensor_of):
        entries = list(group)
        first = entries[0]
        encoding = _joined([encoding_of(entry) for entry in entries])
        yield Item(
            name=name,
            role=_ROLES.get(first.at[0], "unknown"),
            written=_written(name, first, encoding),
            dtype=_dtype(first, dtypes),
            encoding=encoding if encoding.scale is not None else None,
            measured=_range(entries),
        )


def _tensor_of(entry: Entry) -> tuple[object, str]:
    """aimet-torch lists a module's inputs and outputs by position, under the module's name."""
    if len(entry.at) > 3:
        return entry.at, f"{entry.name}.{entry.at[2]}.{entry.at[3]}"
    return entry.at[:2], entry.name


def _written(name: str, first: Entry, encoding: Encoding) -> Tensor:
    if first.layout != "dictionary":
        return Tensor(name, first.at, encoding.fields._replace(shape=()))
    dtype_at = (*first.at[2:], *encoding.fields.dtype)
    return Tensor(name, first.at[:2], Fields(shape=(), dtype=dtype_at))


def _joined(channels: list[Encoding]) -> Encoding:
    """The encoding of a tensor's first channel, with the values of all of them."""
    if len(channels) == 1 or any(each.scale is None for each in channels):
        return channels[0]
    return channels[0]._replace(
        scale=[each.scale for each in channels], zero_point=[each.zero_point for each in channels]
    )


def _dtype(entry: Entry, dtypes: DTypeNames) -> DType | None:
    if entry.layout == "onnx":
        return dtypes.get(entry.raw["output_dtype"])
    if entry.is_float:
        return DType(f"float{entry.bits}", entry.bits, "float")
    return dtypes.get(f"int{entry.bits}")


def _range(entries: list[Entry]) -> tuple[float, float] | None:
    ranges = [(entry.raw.get("min"), entry.raw.get("max")) for entry in entries]
    known = [(low, high) for low, high in ranges if low is not None and high is not None]
    if not known or entries[0].layout != "dictionary":
        return None
    return min(low for low, _ in known), max(high for _, high in known)
