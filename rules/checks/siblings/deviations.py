"""Finding the one sibling that differs from the others, and saying in what."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from statistics import median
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
        return Problem(
            self.at,
            f"{quote(self.odd.name)} has {self.has}, "
            f"but {self.agreeing} other {sibling}s have {self.others_have}",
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
    items: Sequence[Item], traits: Sequence[Traits], witnesses: int
) -> Iterator[Deviation]:
    """Each trait that one sibling lacks, or has another value of, against all the others."""
    if len(items) <= witnesses:
        return
    # What only one sibling lacks, one of the first two has.
    for key in {**traits[0], **traits[1]}:
        found = [each.get(key) for each in traits]
        odd = lone_dissenter([(trait.value,) if trait else None for trait in found])
        if odd is None and len({item.written.dtype for item in items}) == 1:
            odd = _stray_magnitude(found)
        if odd is None:
            continue
        other = odd - 1 if odd else 1
        ours, theirs = found[odd], found[other]
        if theirs is None:
            continue
        deviation = Deviation(
            "trait",
            items[odd],
            items[odd].written.at,
            f"no {key}",
            items[other],
            theirs.at,
            "it",
            len(items) - 1,
            on_key=ours is None,
        )
        if ours:
            has, others_have = _values(ours, theirs, found)
            yield deviation._replace(at=ours.at, has=f"{key} {has}", others_have=others_have)
        elif strangers := [name for name in traits[odd] if name not in traits[other]]:
            has = f"{quote(strangers[0])} and no {key}"
            yield deviation._replace(at=traits[odd][strangers[0]].at, has=has)
        else:
            yield deviation


def _values(ours: Trait, theirs: Trait, found: Sequence[Trait | None]) -> tuple[str, str]:
    if ours.value != theirs.value:
        return show(ours.value), show(theirs.value)
    typical = median(trait.magnitude for trait in found if trait and trait.magnitude)
    return f"{ours.magnitude:.3g}", f"about {typical:.3g}"


def _stray_magnitude(found: Sequence[Trait | None]) -> int | None:
    sizes = [trait.magnitude for trait in found if trait and trait.magnitude]
    if len(sizes) < len(found):
        return None
    ordered = sorted(sizes)
    if ordered[-1] > _STRAY_FACTOR * ordered[-2] and ordered[-2] < _STRAY_FACTOR * ordered[0]:
        return sizes.index(ordered[-1])
    if ordered[1] > _STRAY_FACTOR * ordered[0] and ordered[-1] < _STRAY_FACTOR * ordered[1]:
        return sizes.index(ordered[0])
    return None
