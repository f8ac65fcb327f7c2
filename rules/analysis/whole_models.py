"""Which manifests a loader takes for everything that a model, or an adapter, consists of."""

from functools import singledispatch
from typing import Literal

from qlint.api import Context, Item, Model, Problem, plural

Whole = Literal["model", "adapter"]


@singledispatch
def loaded_as(model: Model, context: Context) -> Whole | None:
    """None for a part, and for tensors of unknown use.

    A dialect registers its own answer, and imports the rules of `common/completeness.py`.
    """
    return None


def at_name(item: Item, message: str) -> Problem:
    """A problem at a tensor's name, in whichever file that is written."""
    written = item.written
    return Problem(
        written.name_at, message, file=item.file, on_key=not written.fields.name, subject=item.name
    )


def and_others(count: int, noun: str = "tensor") -> str:
    """What follows a message about the first of `count` things."""
    return f" (and {plural(count - 1, f'more {noun}')})" if count > 1 else ""
