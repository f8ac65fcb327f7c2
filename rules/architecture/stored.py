"""The tensors that a model holds, searchable by the beginning of their names."""

import re
from bisect import bisect_left
from collections.abc import Collection, Mapping, Sequence
from itertools import repeat

from qlint.rules.architecture.shapes import Shape

_NUMBER = re.compile(r"(?<![^.])(?:0|[1-9][0-9]{0,17})(?![^.])")
_LAST = chr(0x10FFFF)
_ABSENT = object()


def numbers_in(name: str) -> list[int]:
    """The numbers of the layer, the expert and so on, outermost first."""
    return [int(each) for each in _NUMBER.findall(name)]


def pattern_of(name: str) -> str:
    """What a tensor's name has in common with its counterparts in other layers and experts."""
    return _NUMBER.sub("N", name)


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
            if _NUMBER.fullmatch(part):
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
        own = [".".join(parts[: i + 1]) + "." for i, p in enumerate(parts) if _NUMBER.fullmatch(p)]
        kept = {}
        for other, shape in self.shapes.items():
            end = 0
            for found in _NUMBER.finditer(other):
                end = found.end() + 1
            if not end or other[:end] in own or other == name:
                kept[other] = shape
        return Stored(kept, is_quantized=self.is_quantized, flattened=self.flattened)
