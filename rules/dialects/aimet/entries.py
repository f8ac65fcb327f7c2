"""Walking the three layouts. Entries are made as they are needed, since files can be huge."""

from collections.abc import Iterator, Set
from math import inf
from typing import Any, Literal, NamedTuple

from qlint.analysis.shapes import Shape
from qlint.api import Context, Path
from qlint.rules.dialects.aimet import SECTIONS

Layout = Literal["dictionary", "list", "onnx"]
_EXPORT_MARKS = ("producer", "quantizer_args")
_SYMMETRY = {"True": True, "False": False}


class Entry(NamedTuple):
    """One encoding. In the dictionary layout, a tensor has one for each channel or block."""

    name: str
    at: Path
    raw: dict[str, Any]
    layout: Layout

    @property
    def bits(self) -> int:
        return int(self.raw["bitwidth" if self.layout == "dictionary" else "bw"])

    @property
    def is_float(self) -> bool:
        return self.raw.get("dtype") in ("float", "FLOAT")


def is_torch_companion(context: Context) -> bool:
    """Whether this is the second file of an aimet-torch export, which is keyed by module."""
    activations = context.members((SECTIONS[0],)).values()
    return "_torch." in context.name or any(isinstance(items, dict) for items in activations)


def is_export(context: Context) -> bool:
    """Whether AIMET wrote the file. Otherwise it holds overrides for Qualcomm's converters."""
    root = context.members(())
    has_lists = any(context.elements((key,)) for key in (*SECTIONS, "encodings"))
    return has_lists or any(key in root for key in _EXPORT_MARKS)


def array_shape(value: Any) -> Shape | None:
    """None if the nested lists are ragged."""
    if not isinstance(value, list):
        return ()
    if not any(isinstance(item, list) for item in value):
        return (len(value),)
    inner, *others = set(map(array_shape, value))
    return None if others or inner is None else (len(value), *inner)


def read_entries(
    context: Context,
    *layouts: Layout,
    keys: tuple[str, ...] = (*SECTIONS, "encodings"),
    left_out: Set[Path] = frozenset(),
) -> Iterator[Entry]:
    """The entries that passed the schema, in some layouts or in all."""
    is_valid = context.valid
    for key in keys:
        listed: Layout = "onnx" if key == "encodings" else "list"
        if not layouts or listed in layouts:
            for index, raw in enumerate(context.elements((key,))):
                if is_valid(at := (key, index)):
                    yield Entry(raw["name"], at, raw, listed)
        if listed == "list" and (not layouts or "dictionary" in layouts):
            for name, items in context.members((key,)).items():
                if (key, name) in left_out:
                    continue
                for place, raw in _items((key, name), items, context):
                    if is_valid(place):
                        yield Entry(name, place, raw, "dictionary")


def doubtful_entries(context: Context, *layouts: Layout) -> Iterator[Entry]:
    """Like `read_entries`, but without the tensors that are plainly sound in every channel."""
    return read_entries(context, *layouts, left_out=context.derive(_plain_tensors, None))


def _plain_tensors(_: None, context: Context) -> Set[Path]:
    return {
        (key, name)
        for key in SECTIONS
        for name, items in context.members((key,)).items()
        if type(items) is list and context.valid((key, name)) and all(map(_is_plain, items))
    }


def _is_plain(item: dict[str, Any]) -> bool:
    """An integer grid exactly as AIMET writes one. A file can have millions."""
    try:
        scale, offset, steps = item["scale"], item["offset"], 2 ** item["bitwidth"] - 1
        is_symmetric = _SYMMETRY[item["is_symmetric"]]
        low, high, dtype = item["min"], item["max"], item["dtype"]
    except KeyError:
        return False
    return (
        dtype == "int"
        and type(scale) is float
        and 0 < scale < inf
        and type(offset) is int
        and (2 * offset == -1 - steps if is_symmetric else -steps <= offset <= 0)
        and low <= high
        and abs(low / scale - offset) <= 1
        and abs(high / scale - offset - steps) <= 1
    )


def _items(at: Path, items: Any, context: Context) -> Iterator[tuple[Path, Any]]:
    if isinstance(items, list):
        yield from (((*at, index), raw) for index, raw in enumerate(items))
    elif isinstance(items, dict):  # aimet-torch nests activations by module, side and position
        for side in ("input", "output"):
            for position, raw in context.members((*at, side)).items():
                yield (*at, side, position), raw
