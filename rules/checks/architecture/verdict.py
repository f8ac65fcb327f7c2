"""Holding a model against its table, and deciding which of the differences are faults."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from qlint.analysis.names import module_pattern
from qlint.api import Cause, Context, Description, Doubt, Item, Model, Severity, plural, quote
from qlint.rules.checks.architecture.blame import Blame, find_blame
from qlint.rules.checks.architecture.comparison import Comparison
from qlint.rules.checks.architecture.description import CHECK, description_of, skip_architecture
from qlint.rules.checks.architecture.expectation import Expectation
from qlint.rules.checks.architecture.expressions import TableError, Unknown
from qlint.rules.checks.architecture.library import Library
from qlint.rules.checks.architecture.stored import Stored, gather_weights
from qlint.rules.checks.architecture.table import Table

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


class Verdict(NamedTuple):
    faults: Faults | None = None
    #: True if the table shows that the settings in `Description.corrections` break the model.
    confirms_corrections: bool = False
    #: True if the table accounts for every tensor, with the settings as they are written.
    is_sound: bool = False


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
    table = library.find(description.architecture)
    if table is None:
        skip_architecture(
            context, f"The architecture {quote(description.architecture)} has no table"
        )
        return Verdict()
    stored, items = gather_weights(inventory.items, is_quantized=description.is_quantized)
    if not items:
        return Verdict()
    if library.is_own(table.name):
        description = description._replace(doubt=None)
    head, doubt = _head(table, description)
    invalid = {key: Unknown(f"{description.label(key)} is invalid") for key in description.invalid}
    expectation = Expectation(library, table, description.settings, head, invalid)
    found = expectation.compare(stored)
    for reason in list(found.unknowns)[:1]:
        context.skip(CHECK, f"The configuration is unclear ({reason})", "checks of some tensors")
    if not found.faults():
        context.verified(_what_was_verified(stored, found, table))
        return Verdict(is_sound=not found.unknowns)

    is_confirmed = False
    if description.corrections:
        expectation = expectation.changed(description.corrections)
        before, found = found, expectation.compare(stored)
        is_trusted = doubt is None or doubt.severity == "error"
        is_confirmed = is_trusted and found.faults() != before.faults()
        # Where a size is wrong too, the configuration is another model's, and all else follows.
        if not found.faults() or found.misshapen.keys() != before.misshapen.keys():
            return Verdict(None, is_confirmed)

    blames = find_blame(expectation, stored, found)
    if doubt is None and stored.is_quantized and not blames and found.is_renamed():
        doubt = _RELAID
    if doubt and not _is_an_accident(found, blames, doubt):
        skip_architecture(context, doubt.reason)
        found, blames = _sure_losses(found, doubt), []
        if not found.faults():
            return Verdict(None, is_confirmed)
    severity = doubt.severity if doubt else None
    if any(blame.setting.key in description.disputed for blame in blames):
        severity = "warning"
    return Verdict(Faults(description, stored, items, found, blames, severity), is_confirmed)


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
