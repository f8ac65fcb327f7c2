"""The few forms that a model's many tensors have. A check of one tensor can try these first."""

from collections.abc import Collection, Sequence
from operator import attrgetter

from qlint.api import Context, Model, Tensor

_FORM = attrgetter("dtype", "stored_as", "shape", "elements", "nbytes")


def one_of_each_form(tensors: Sequence[Tensor]) -> Collection[Tensor]:
    return dict(zip(map(_FORM, tensors), tensors, strict=True)).values()


def find_forms(model: Model, context: Context) -> Collection[Tensor]:
    return one_of_each_form(model.tensors)
