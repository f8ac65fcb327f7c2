"""A quantized weight that is stored as several tensors."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from qlint.api import Context, Item, Model, Packing, Severity, Tensor
from qlint.rules.analysis.shapes import Shape


class Expected(NamedTuple):
    """What one part of a packed weight must look like. None accepts anything."""

    tensor: Tensor
    shape: Shape | None = None
    dtype: str | None = None
    #: A fault that no other shape would mend, such as a group size that does not divide.
    objection: str | None = None

    @property
    def is_met(self) -> bool:
        return (
            self.objection is None
            and self.dtype in (None, self.tensor.dtype)
            and self.shape in (None, self.tensor.shape)
        )


class PackedWeight(NamedTuple):
    scheme: str
    #: The part that the others are derived from.
    main: Tensor
    absent: tuple[str, ...] = ()
    expected: tuple[Expected, ...] = ()
    severity: Severity | None = None
    #: For the inventory: what `main` holds, and the names of the tensors that go with it.
    packing: Packing | None = None
    companions: tuple[str, ...] = ()
    #: For a part that does not fit, where that is less grave than an absent one.
    misfit_severity: Severity | None = None

    def first_misfit(self) -> Expected | None:
        for each in self.expected:
            if not each.is_met:
                return each
        return None


class PackedModel(Model):
    def packed_weights(self, context: Context) -> Iterable[PackedWeight]:
        """One sound weight may stand for others, if `packings` accounts for those."""
        return ()

    def packings(self, context: Context) -> Mapping[str, Packing]:
        return packings_of(context.derive(find_packed_weights, self))

    def file_of(self, tensor: Tensor, context: Context) -> str | None:
        """The neighbour that a part's paths lie in, when it is not the manifest itself."""
        return None


def find_packed_weights(model: PackedModel, context: Context) -> list[PackedWeight]:
    return list(model.packed_weights(context))


def packings_of(weights: Iterable[PackedWeight]) -> dict[str, Packing]:
    """For each part of a packed weight, by its name, the weight that it belongs to."""
    packings: dict[str, Packing] = {}
    for weight in weights:
        if weight.packing:
            packings |= dict.fromkeys(weight.companions, Packing(weight.packing.weight))
            packings[weight.main.name] = weight.packing
    return packings


def with_packing(items: list[Item], model: PackedModel, context: Context) -> list[Item]:
    packings = model.packings(context)
    if not packings:
        return items
    return [item._replace(packing=packings.get(item.name)) for item in items]
