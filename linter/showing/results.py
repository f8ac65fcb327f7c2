"""What `qlint.show` returns. Read fields by name: later releases may add some."""

from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from qlint.analysis.subjects import tensor_fields
from qlint.api import Aspect, AspectChange, Item, Role
from qlint.api.aspects import AspectKind
from qlint.compare.changes import Changes
from qlint.showing.fidelity import Departure, Measured, StorageError, by_storage
from qlint.showing.survey import Shown, Survey

_LONGEST_LIST = 256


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


class SettingChange(NamedTuple):
    """A setting, a part of the tokenizer or a chat template that differs."""

    kind: AspectKind
    name: str
    #: For a block size, the tensor that it is of.
    tensor: str | None
    #: None if it is unknown, or as long as a list of tokens.
    before: Any
    after: Any
    message: str


class WeightError(NamedTuple):
    name: str
    graph: str | None
    storage: str
    #: |converted - source| / |source|, over a sample.
    error: float
    #: The median of healthy conversions to that storage. None if qlint knows none.
    usual: float | None


class FidelitySummary(NamedTuple):
    weights: list[WeightError]
    storages: list[StorageError]
    differences: list[Departure]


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
    setting_changes: list[SettingChange]
    #: None unless it is a conversion of `against`.
    fidelity: FidelitySummary | None


class Overview(NamedTuple):
    models: list[ModelSummary]
    #: The paths that could not be read, each with its reason.
    errors: list[str]
    #: The paths of the models that only the old version has.
    removed: list[str]


def overview(survey: Survey) -> Overview:
    removed = [each.path for each in survey.removed or ()]
    return Overview([_model(shown) for shown in survey.models], survey.errors, removed)


def _model(shown: Shown) -> ModelSummary:
    inventory, difference = shown.inventory, shown.difference
    changes = difference.changes if difference else None
    measured = difference.measured if difference else None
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
        against=difference.path if difference and (changes or measured) else None,
        changes=list(_changes(changes)) if changes else [],
        setting_changes=list(map(_setting_change, difference.aspects)) if difference else [],
        fidelity=_fidelity(measured) if measured else None,
    )


def _fidelity(measured: Measured) -> FidelitySummary:
    weights = [
        WeightError(each.item.name, each.item.graph or None, each.storage, each.error, each.usual)
        for each in measured.weights
    ]
    return FidelitySummary(weights, by_storage(measured.weights), list(measured.differences))


def _setting_change(change: AspectChange) -> SettingChange:
    before, after, message = change
    return SettingChange(
        after.kind, after.name, after.tensor, _value(before), _value(after), message
    )


def _value(aspect: Aspect) -> Any:
    value = aspect.setting.value
    is_long = isinstance(value, dict) or (isinstance(value, list) and len(value) > _LONGEST_LIST)
    return None if is_long else value


def _tensor(item: Item) -> TensorSummary:
    return TensorSummary(**tensor_fields(item), measured=item.measured)


def _changes(changes: Changes) -> Iterator[Change]:
    renamed = [pair for rename in changes.renames for pair in rename.pairs]
    for item in [*changes.removed, *(before for before, _ in renamed)]:
        yield Change(item.name, "removed", _tensor(item), None)
    for item in [*changes.added, *(after for _, after in renamed)]:
        yield Change(item.name, "added", None, _tensor(item))
    listed = {id(after) for _, after in renamed}
    for before, after in changes.changed:
        if id(after) not in listed:
            yield Change(after.name, "changed", _tensor(before), _tensor(after))
