"""Which manifests a loader takes for everything that a model, or an adapter, consists of."""

from qlint.api import Context, Item, Model, Problem, Whole, plural


def loaded_as(model: Model, context: Context) -> Whole | None:
    return model.loaded_as(context)


def at_name(item: Item, message: str) -> Problem:
    """A problem at a tensor's name, in whichever file that is written."""
    written = item.written
    return Problem(
        written.name_at, message, file=item.file, on_key=not written.fields.name, subject=item.name
    )


def and_others(count: int, noun: str = "tensor") -> str:
    """What follows a message about the first of `count` things."""
    return f" (and {plural(count - 1, f'more {noun}')})" if count > 1 else ""
