"""The tensors that a model holds, searchable by the beginning of their names."""

from bisect import bisect_left
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import lru_cache
from itertools import repeat
from math import prod

from qlint.analysis.names import INDEX
from qlint.api import Item

#: Outermost axis first. None is an axis of unknown size.
Shape = tuple[int | None, ...]
_LAST = chr(0x10FFFF)
_ABSENT = object()


class Stored:
    def __init__(
        self,
        shapes: Mapping[str, Shape | None],
        *,
        is_quantized: bool = False,
        flattened: Collection[str] = (),
    ) -> None:
        #: Logical shapes. None is a tensor whose shape is unknown.
        self.shapes = shapes
        #: True if a quantizer may have put tensors of its own in a weight's place.
        self.is_quantized = is_quantized
        #: The weights whose one axis is their number of values, which is all that is known.
        self.flattened = flattened
        self._names = sorted(shapes)

    def has(self, prefix: str) -> bool:
        start = bisect_left(self._names, prefix)
        return start < len(self._names) and self._names[start].startswith(prefix)

    def under(self, prefix: str) -> list[str]:
        start = bisect_left(self._names, prefix)
        return self._names[start : bisect_left(self._names, prefix + _LAST, start)]

    def numbers_under(self, prefix: str) -> list[int]:
        """Each N for which some name starts with `prefix` and N, in ascending order."""
        numbers = set()
        place = bisect_left(self._names, prefix + "0")
        end = bisect_left(self._names, prefix + ":", place)
        while place < end:
            part, dot, _ = self._names[place][len(prefix) :].partition(".")
            if INDEX.fullmatch(part):
                numbers.add(int(part))
            # "/" follows "." in Unicode, so this jumps over all the tensors of one number.
            place = bisect_left(self._names, f"{prefix}{part}/", place, end) if dot else place + 1
        return sorted(numbers)

    def has_alike_members(self, prefix: str, numbers: Sequence[int]) -> bool:
        """Whether these numbered modules have the same tensors, and nothing else is beside them."""
        first = f"{prefix}{numbers[0]}."
        parts = {name.removeprefix(first): self.shapes[name] for name in self.under(first)}
        if self.flattened or len(parts) * len(numbers) != len(self.under(prefix)):
            return False
        for part, shape in parts.items():
            names = [f"{prefix}{number}.{part}" for number in numbers]
            if list(map(self.shapes.get, names, repeat(_ABSENT))).count(shape) < len(names):
                return False
        return True

    def around(self, name: str) -> "Stored":
        """A small sample that has the layer and the expert of one tensor, and no others."""
        parts = name.split(".")
        own = [".".join(parts[: i + 1]) + "." for i, p in enumerate(parts) if INDEX.fullmatch(p)]
        kept = {}
        for other, shape in self.shapes.items():
            end = 0
            for found in INDEX.finditer(other):
                end = found.end() + 1
            if not end or other[:end] in own or other == name:
                kept[other] = shape
        return Stored(kept, is_quantized=self.is_quantized, flattened=self.flattened)


def fits(actual: Shape, expected: Shape) -> bool:
    if len(actual) != len(expected):
        return False
    return all(a == b or a is None or b is None for a, b in zip(actual, expected, strict=True))


def transposed(shape: Shape) -> Shape:
    return (*shape[:-2], *reversed(shape[-2:]))


def flattened(shape: Shape) -> Shape:
    """Two values share a byte, so an odd number of them is padded."""
    sizes = [size for size in shape if size is not None]
    count = prod(sizes)
    return (count + count % 2 if len(sizes) == len(shape) else None,)


def gather_weights(items: Iterable[Item], *, is_quantized: bool) -> tuple[Stored, dict[str, Item]]:
    """The logical shapes, and for each weight the stored tensor that stands for it."""
    shapes: dict[str, Shape | None] = {}
    stands_for: dict[str, Item] = {}
    flattened = set()
    for item in items:
        if item.role != "weight":
            continue
        packing = item.packing
        if packing is None:
            is_opaque = is_quantized and _may_be_packed(item)
            shapes[item.name] = None if is_opaque else _sizes(item.shape)
            stands_for[item.name] = item
        elif packing.is_values:
            shapes[packing.weight] = _sizes(packing.shape)
            stands_for[packing.weight] = item
            if packing.shape is None and packing.bits and item.nbytes and _is_column(item):
                shapes[packing.weight] = (item.nbytes * 8 // packing.bits,)
                flattened.add(packing.weight)
        elif packing.weight not in shapes:
            # Values that are absent beside their scales are for the quantizer's rules to report.
            shapes[packing.weight] = None
            stands_for[packing.weight] = item
    return Stored(shapes, is_quantized=is_quantized, flattened=flattened), stands_for


@lru_cache(maxsize=1024)  # the layers of a model repeat a few shapes
def _sizes(shape: tuple[int | str | None, ...] | None) -> Shape | None:
    if shape is None:
        return None
    return tuple([size if isinstance(size, int) else None for size in shape])


def _is_column(item: Item) -> bool:
    """How bitsandbytes stores a weight, in whatever dtype."""
    return item.shape is not None and item.shape[1:] == (1,)


def _may_be_packed(item: Item) -> bool:
    """Whether a tensor that the inventory has not explained may hold several values in each."""
    return item.dtype is None or item.dtype.kind != "float" or _is_column(item)
