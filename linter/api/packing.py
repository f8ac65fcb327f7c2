"""A quantized weight that is stored as several tensors."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from qlint.api.inventory import Item, Packing
from qlint.api.problems import Former, Severity
from qlint.api.views import Tensor


class StateDict(NamedTuple):
    """The tensors that a `config.json` describes, named as PyTorch does, in any container."""

    #: As in the inventory, but with no `packing` yet.
    items: Sequence[Item]
    #: The text that the files hold besides tensors. None unless all of them could be read.
    metadata: Mapping[str, Any] | None = None
    #: True for a variant, such as "int8", which shares the config of the main weights.
    is_variant: bool = False


class Expected(NamedTuple):
    """What one part of a packed weight must look like. None accepts anything."""

    tensor: Tensor
    shape: tuple[int, ...] | None = None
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
    #: As in `Problem`, for a part that does not fit.
    formerly: tuple[Former, ...] = ()
    #: How its parts give its values, by a name in `codings.toml`. None if that is unknown.
    coding: str | None = None
    #: The rows and columns that are declared to share a scale. 0 is all of them.
    block: tuple[int, int] = (1, 0)

    def first_misfit(self) -> Expected | None:
        for each in self.expected:
            if not each.is_met:
                return each
        return None
