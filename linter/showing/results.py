"""What `qlint.show` returns. Read fields by name: later releases may add some."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from qlint.analysis.subjects import tensor_fields
from qlint.api import Item, Role
from qlint.compare.changes import Changes
from qlint.showing.survey import Shown, Survey


class TensorSummary(NamedTuple):
    """The fields that policies see, and the measured range. What is unknown is None."""

    name: str
    role: Role | None
    graph: str | None
    dtype: str | None
    shape: list[int | str | None] | None
    rank: int | None
    elements: int | None
    nbytes: int | None
    scale: float | list[Any] | None
    zero_point: float | list[Any] | None
    file: str | None
    measured: tuple[float, float] | None


class Change(NamedTuple):
    """A renamed tensor is one that is removed and one that is added."""

    name: str
    change: Literal["added", "removed", "changed"]
    before: TensorSummary | None
    after: TensorSummary | None


class ModelSummary(NamedTuple):
    path: str
    dialect: str
    architecture: str | None
    quantization: str | None
    parameters: int | None
    nbytes: int | None
    #: False if `tensors` may lack some.
    complete: bool
    #: What could not be read or compared.
    notes: list[str]
    tensors: list[TensorSummary]
    #: The old version that it was compared with. None if there was none that could be read.
    against: str | None
    changes: list[Change]


class Overview(NamedTuple):
    models: list[ModelSummary]
    #: The paths that could not be read, each with its reason.
    errors: list[str]


def overview(survey: Survey) -> Overview:
    return Overview([_model(shown) for shown in survey.models], survey.errors)


def _model(shown: Shown) -> ModelSummary:
    inventory, difference = shown.inventory, shown.difference
    changes = difference.changes if difference else None
    return ModelSummary(
        path=shown.path,
        dialect=shown.dialect,
        architecture=inventory.architecture,
        quantization=inventory.quantization,
        parameters=shown.totals.parameters,
        nbytes=shown.totals.nbytes,
        complete=inventory.complete and inventory.scope == "model",
        notes=shown.notes,
        tensors=[_tensor(item) for item in inventory.items],
        against=difference.path if difference and changes else None,
        changes=list(_changes(changes)) if changes else [],
    )


def _tensor(item: Item) -> TensorSummary:
    return TensorSummary(**tensor_fields(item), measured=item.measured)


def _changes(changes: Changes) -> Iterator[Change]:
    renamed = [pair for rename in changes.renames for pair in rename.pairs]
    for item in [*changes.removed, *(before for before, _ in renamed)]:
        yield Change(item.name, "removed", _tensor(item), None)
    for item in [*changes.added, *(after for _, after in renamed)]:
        yield Change(item.name, "added", None, _tensor(item))
    for before, after in changes.changed:
        if before.name == after.name:
            yield Change(after.name, "changed", _tensor(before), _tensor(after))
