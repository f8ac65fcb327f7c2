"""How far a conversion lies from its source, on one screen."""

from qlint.api import plural
from qlint.compare.properties import full_name, number_text
from qlint.showing.difference import aspect_table, aspect_tally, cut_table, growths
from qlint.showing.drawing import draw_errors
from qlint.showing.fidelity import Measured, by_storage
from qlint.showing.page import Page
from qlint.showing.summary import identity
from qlint.showing.survey import Difference, Shown

_MOST_STORAGES, _MOST_WEIGHTS = 8, 5


def describe_conversion(
    shown: Shown, difference: Difference, measured: Measured, *, is_verbose: bool, picture_rows: int
) -> Page:
    weights, differences = measured
    tally = [f"{plural(len(weights), 'weight')} compared"] if weights else []
    tally += aspect_tally(difference.aspects)
    if differences:
        tally.append(f"{plural(len(differences), 'difference')} that rounding does not explain")
    facts = [[*identity(shown), f"against its source {difference.path}"], tally]
    facts.append(list(growths(shown, difference)))
    storages = [
        (str(count), storage, _error(median), _error(worst), _error(usual))
        for storage, count, median, worst, usual in by_storage(weights)
    ]
    worst_first = [
        (_error(each.error), full_name(each.item), each.storage, _error(each.usual))
        for each in sorted(weights, key=lambda each: -each.error)
        if each.error or is_verbose
    ]
    tables = [
        aspect_table(difference.aspects, is_verbose),
        cut_table(
            ("count", "storage", "median error", "worst", "usual"),
            storages,
            _MOST_STORAGES,
            is_verbose,
        ),
        cut_table(
            ("error", "worst weights", "storage", "usual"), worst_first, _MOST_WEIGHTS, is_verbose
        ),
    ]
    picture = draw_errors(weights, None if is_verbose else picture_rows)
    notes = [*(each.message for each in differences), *shown.notes]
    return Page(shown.path, facts, notes, [], [each for each in tables if each.rows], picture)


def _error(error: float | None) -> str:
    return "" if error is None else number_text(error, 2 if error < 1 else 3)
