"""Finding the one sibling that differs from the others, and saying in what."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from qlint.analysis.shapes import place_of_difference
from qlint.analysis.voting import lone_dissenter
from qlint.api import Cause, Context, Item, Path, Problem, Related, Trait, dims, quote, show

#: How far outside the range of all its siblings a magnitude must lie. Real weights have outliers.
_STRAY_FACTOR = 50

Traits = Mapping[str, Trait]


class Deviation(NamedTuple):
    aspect: Literal["shape", "dtype", "trait"]
    odd: Item
    at: Path
    has: str
    usual: Item
    usual_at: Path
    others_have: str
    agreeing: int
    on_key: bool = False

    def is_explained(self, context: Context) -> bool:
        tensor = self.odd.written
        places = [tensor.at] if self.aspect == "trait" else [tensor.shape_at, tensor.dtype_at]
        return context.reported(*places, Cause.misshapen(self.odd.name))

    def problem(self, sibling: str) -> Problem:
        """`sibling` is what the entries differ in, such as "layer"."""
        others = f"{self.agreeing} other {sibling}s have"
        if self.agreeing == 1:
            others = f"another {sibling} has"
        return Problem(
            self.at,
            f"{quote(self.odd.name)} has {self.has}, but {others} {self.others_have}",
            related=(Related(self.usual_at, f"in another {sibling}", self.usual.file),),
            file=self.odd.file,
            on_key=self.on_key,
            subject=self.odd.name,
        )


def form_of(item: Item) -> Hashable:
    return item.written.shape, item.written.dtype


def form_deviation(odd: Item, usual: Item, agreeing: int) -> Deviation | None:
    """None for mixed precision, and for a header that was not read."""
    ours, theirs = odd.written, usual.written
    if ours.shape is None or theirs.shape is None:
        return None
    if ours.shape != theirs.shape:
        at = place_of_difference(ours, theirs.shape)
        usual_at = place_of_difference(theirs, ours.shape)
        has = f"shape {dims(ours.shape)}"
        return Deviation("shape", odd, at, has, usual, usual_at, dims(theirs.shape), agreeing)
    if _is_quantized(odd) or _is_quantized(usual) or not ours.dtype or not theirs.dtype:
        return None
    has = f"dtype {ours.dtype}"
    return Deviation(
        "dtype", odd, ours.dtype_at, has, usual, theirs.dtype_at, theirs.dtype, agreeing
    )


def _is_quantized(item: Item) -> bool:
    is_narrow = item.dtype is not None and (item.dtype.block_bytes or item.dtype.bits < 8)
    return bool(item.encoding or item.block_format or is_narrow)


def trait_deviations(
    items: Sequence[Item], traits: Sequence[Traits], sizes: Sequence[float | None], witnesses: int
) -> Iterator[Deviation]:
    """Each trait that one sibling lacks, or has another value of, against all the others."""
    if len(items) <= witnesses:
        return
    are_alike = traits.count(traits[0]) == len(traits)
    # What only one sibling lacks, one of the first two has.
    for key, first in {**traits[0], **traits[1]}.items():
        odd = None if are_alike else _lone_in(key, traits)
        is_stray = odd is None and first.has_magnitude
        if is_stray and len({item.written.dtype for item in items}) == 1:
            odd = _stray_magnitude(sizes)
        if odd is None:
            continue
        other = odd - 1 if odd else 1
        if key not in traits[other]:
            continue
        deviation = trait_deviation(
            key, items[odd], traits[odd], items[other], traits[other], len(items) - 1
        )
        if is_stray:
            from statistics import median  # slow to import, and only a finding needs it

            typical = median(filter(None, sizes))
            has, others_have = f"{key} {sizes[odd]:.3g}", f"about {typical:.3g}"
            deviation = deviation._replace(has=has, others_have=others_have)
        yield deviation


def _lone_in(key: str, traits: Sequence[Traits]) -> int | None:
    return lone_dissenter([(each[key].value,) if key in each else None for each in traits])


def trait_deviation(
    key: str, odd: Item, ours: Traits, usual: Item, theirs: Traits, agreeing: int
) -> Deviation:
    """How two siblings differ in a trait that at least one of them has."""
    usual_at = usual.written.at + (theirs[key].at if key in theirs else ())
    entry = odd.written.at
    lacks = Deviation(
        "trait", odd, entry, f"no {key}", usual, usual_at, "it", agreeing, on_key=True
    )
    if key not in theirs:
        return lacks._replace(at=entry + ours[key].at, has=key, others_have="none", on_key=False)
    if key in ours:
        has, others_have = f"{key} {show(ours[key].value)}", show(theirs[key].value)
        at = entry + ours[key].at
        return lacks._replace(at=at, has=has, others_have=others_have, on_key=False)
    if strangers := [name for name in ours if name not in theirs]:
        has = f"{quote(strangers[0])} and no {key}"
        return lacks._replace(at=entry + ours[strangers[0]].at, has=has)
    return lacks


def _stray_magnitude(found: Sequence[float | None]) -> int | None:
    sizes = [size for size in found if size]
    if len(sizes) < len(found):
        return None
    ordered = sorted(sizes)
    if ordered[-1] > _STRAY_FACTOR * ordered[-2] and ordered[-2] < _STRAY_FACTOR * ordered[0]:
        return sizes.index(ordered[-1])
    if ordered[1] > _STRAY_FACTOR * ordered[0] and ordered[-1] < _STRAY_FACTOR * ordered[1]:
        return sizes.index(ordered[0])
    return None
