"""How a dialect tells the architecture rules what a model claims to be."""

from typing import Literal

from qlint.api import Context, Description, Model

Kind = Literal["missing", "unexpected", "misshapen"]
#: The name of the skipped check.
CHECK = "architecture"


def skip_architecture(context: Context, cause: str) -> None:
    context.skip(CHECK, cause, "architecture checks")


def description_of(model: Model, context: Context) -> Description | None:
    return context.derive(type(model).describe_architecture, model)
