"""Holding a model against its table, and deciding which of the differences are faults."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from qlint.analysis.names import module_pattern
from qlint.api import (
    Cause,
    Context,
    Description,
    Doubt,
    Item,
    Key,
    Model,
    Path,
    Severity,
    plural,
    quote,
)
from qlint.rules.checks.architecture.blame import Blame, find_blame, fitting_count, fitting_width
from qlint.rules.checks.architecture.comparison import Comparison, Expectation
from qlint.rules.checks.architecture.description import CHECK, description_of, skip_architecture
from qlint.rules.checks.architecture.expressions import TableError, Unknown
from qlint.rules.checks.architecture.generated import (
    find_accidents,
    fitted,
    is_explained_by_a_size,
    severity_of,
)
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.architecture.settings import TableSetting
from qlint.rules.checks.architecture.stored import Stored, gather_weights
from qlint.rules.checks.architecture.table import Table
from qlint.rules.checks.settings.reading import table_names
from qlint.rules.checks.settings.shown import misfit, shown_sizes

_RELAID = Doubt("The quantizer has renamed layers")


class Faults(NamedTuple):
    description: Description
    stored: Stored
    items: Mapping[str, Item]
    found: Comparison
    #: Each change of one setting that would leave nothing wrong, the likeliest first.
    blames: Sequence[Blame]
    #: None leaves it to each rule.
    severity: Severity | None
    #: Of "width" and "layers", those that the embedding or the last layer belies.
    belied: Collection[str]


class Verdict(NamedTuple):
    faults: Faults | None = None
    #: Where the settings that the table has decided on are written, or would be.
    judged: Collection[Path] = ()
    #: For `config-mismatch`: the right "width" and "layers" if they are wrong, and its severity.
    fitting: Mapping[str, int] = {}
    severity: Severity = "error"
    #: Sizes that are so small that the table cannot compute with them.
    impossible: Sequence[TableSetting] = ()


def examine(model: Model, context: Context) -> Verdict:
    description = description_of(model, context)
    if description is None:
        return Verdict()
    try:
        return _examine(description, model, context)
    except TableError as error:
        name = quote(description.architecture)
        raise TableError(f"the architecture table {name} is wrong: {error}") from None


def _examine(description: Description, model: Model, context: Context) -> Verdict:
    inventory = context.inventory(model)
    is_whole = inventory.scope == "model" and inventory.complete
    if not is_whole or context.reported(Cause.NAMES):
        return Verdict()
    library = Library(description.scheme, context.settings.get("architectures", ()))
    table = library.find(description.architecture) or library.find_generated(
        description.architecture
    )
    if table is None:
        name = quote(description.architecture)
        skip_architecture(context, f"The architecture {name} has no table")
        return Verdict()
    stored, items = gather_weights(inventory.items, is_quantized=description.is_quantized)
    if not items:
        return Verdict()
    if library.is_own(table.name):
        description = description._replace(doubt=None)
    head, doubt = _head(table, description)
    invalid = {key: Unknown(f"{description.label(key)} is invalid") for key in description.invalid}
    expectation = Expectation(library, table, description.settings, head, invalid)
    if uncovered := expectation.settings().uncovered():
        skip_architecture(context, f"The table of {table.name} does not apply where {uncovered}")
        return Verdict()
    if table.is_generated:
        expectation = fitted(expectation, stored)
    found = expectation.compare(stored)
    if description.is_partial:
        expectation = _without_defaults(expectation, stored, found)
        found = expectation.compare(stored)
    judged = {description.place(key) for key in found.settings}
    verdict = Verdict(judged=judged, severity=doubt.severity if doubt else "error")
    if doubt is None and (impossible := _impossible(description, expectation, stored, found)):
        return verdict._replace(impossible=impossible)
    if reason := next(iter(found.unknowns), None):
        context.skip(CHECK, f"The configuration is unclear ({reason})", "checks of some tensors")
    elif table.is_generated and found.unchecked:
        cause = f"The table of {table.name} lacks a kind of layer"
        context.skip(CHECK, cause, "checks of some tensors")
    if not found.faults():
        context.verified(_what_was_verified(stored, found, table))
        return verdict

    belied = _main_sizes(description, found, model, context)
    severity = doubt.severity if doubt else None
    if table.is_generated and not is_explained_by_a_size(expectation, stored, found):
        accidents = find_accidents(stored, found, is_doubted=doubt is not None)
        severity = severity or severity_of(accidents)
        if accidents.faults() != found.faults():
            cause = f"The tensors are not laid out as in the generated table of {table.name}"
            context.skip(CHECK, cause, "checks of some tensors")
            if not accidents.faults():
                return Verdict()
            faults = Faults(description, stored, items, accidents, [], severity, belied)
            return Verdict(faults, judged if accidents.misshapen else ())
    for field, setting in belied.items():
        fit = fitting_width if field == "width" else fitting_count
        if size := fit(setting, expectation, stored, found):
            verdict = verdict._replace(fitting={field: size, **verdict.fitting})
            expectation = expectation.changed({setting.key: size})
            found = expectation.compare(stored)
    # With a wrong width, the configuration is another model's, and all else follows.
    if "width" in verdict.fitting or not found.faults():
        return verdict

    blames = find_blame(expectation, stored, found)
    if doubt is None and stored.is_quantized and not blames and found.is_renamed():
        doubt = _RELAID
    if doubt and not _is_an_accident(found, blames, doubt):
        skip_architecture(context, doubt.reason)
        found, blames, verdict = _sure_losses(found, doubt), [], verdict._replace(judged=())
        if not found.faults():
            return verdict
    if doubt:
        severity = doubt.severity
    if any(blame.setting.key in description.disputed for blame in blames):
        severity = "warning"
    faults = Faults(description, stored, items, found, blames, severity, belied)
    return verdict._replace(faults=faults)


def _without_defaults(expectation: Expectation, stored: Stored, found: Comparison) -> Expectation:
    """A size that is not given is unknown, and a switch is whichever way fits better."""
    unknown: dict[Key, Unknown] = {
        (name,): Unknown(f"{name} is not given")
        for name, default in expectation.table.defaults.items()
        if type(default) is int and default > 1 and name not in expectation.config
    }
    expectation = expectation.changed(unknown)
    for switch in found.settings.values():
        if isinstance(switch.value, bool) and not switch.is_written:
            flipped = expectation.changed({switch.key: not switch.value})
            if len(flipped.compare(stored).faults()) < len(expectation.compare(stored).faults()):
                expectation = flipped
    return expectation


def _impossible(
    description: Description, expectation: Expectation, stored: Stored, found: Comparison
) -> list[TableSetting]:
    """A size of 0 mostly turns a part off, but the width is divided by the number of heads."""
    if not found.unknowns:
        return []
    heads = table_names(description.scheme)["heads"]
    impossible = []
    for setting in found.settings.values():
        least = 1 if setting.key[-1] in heads else 0
        if setting.is_written and type(setting.value) is int and setting.value < least:
            trial = expectation.changed({setting.key: 1}).compare(stored)
            if found.unknowns.keys() - trial.unknowns.keys():
                impossible.append(setting)
    return impossible


def _main_sizes(
    description: Description, found: Comparison, model: Model, context: Context
) -> dict[str, TableSetting]:
    """The width and the layer count, if `config-mismatch` has a tensor to point at for them."""
    settings, shown = context.model_settings(model), context.derive(shown_sizes, model)
    if settings is None or description.file is None:
        return {}
    read = {description.place(key): setting for key, setting in found.settings.items()}
    sizes = {"width": settings.width, "layers": settings.layers}
    return {
        field: read[size.at]
        for field, size in sizes.items()
        if size and size.at in read and misfit(size, shown.get(field, ()))
    }


def _what_was_verified(stored: Stored, found: Comparison, table: Table) -> str:
    tensors = plural(max(len(found.claimed) - found.unchecked, 0), "tensor")
    has_shapes = any(shape is not None for shape in stored.shapes.values())
    return f"{'' if has_shapes else 'the names of '}{tensors} against {table.name}"


def _head(table: Table, description: Description) -> tuple[str | None, Doubt | None]:
    for name in description.classes:
        if head := table.head_of(name):
            return head if description.needs_head else None, description.doubt
    if description.classes and description.doubt is None:
        reason = f"The class {quote(description.classes[0])} has no table"
        return None, Doubt(reason, drops_tensors=True)
    return None, description.doubt


def _is_an_accident(found: Comparison, blames: Sequence[Blame], doubt: Doubt) -> bool:
    """Whether the differences look like a mistake, and not like a layout of someone's design."""
    if any(type(blame.fits) is int for blame in blames):
        return True
    if found.unexpected or found.unknowns:
        return False
    if not doubt.drops_tensors:
        return True
    sound = Counter(module_pattern(name) for name in found.claimed if name not in found.misshapen)
    kept = _sure_losses(found, doubt).missing
    faulty = [*found.missing, *found.misshapen]
    return all(name in kept or sound[module_pattern(name)] for name in faulty)


def _sure_losses(found: Comparison, doubt: Doubt) -> Comparison:
    """Only the absent tensors that the other layout has too, unless they may have been renamed."""
    losses = Comparison()
    losses.claimed = found.claimed
    if doubt.keeps:
        is_kept = re.compile(doubt.keeps).fullmatch
        if any(map(is_kept, found.claimed)) and not any(map(is_kept, found.unexpected)):
            losses.missing = [name for name in found.missing if is_kept(name)]
    return losses
