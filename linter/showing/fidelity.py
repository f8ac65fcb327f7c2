"""A conversion's errors against its source, fit to show."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from qlint.api.fidelity import WeightFidelity
from qlint.loading.manifest import Manifest
from qlint.workspace import Workspace


class Departure(NamedTuple):
    """A difference that no healthy conversion shows."""

    rule: str
    message: str


class StorageError(NamedTuple):
    """The errors of the weights that are stored alike."""

    storage: str
    weights: int
    median: float
    worst: float
    #: The median of healthy conversions. None if qlint knows none.
    usual: float | None


class Measured(NamedTuple):
    weights: Sequence[WeightFidelity] = ()
    differences: Sequence[Departure] = ()


def measure(manifest: Manifest, workspace: Workspace) -> tuple[Measured, list[str]]:
    """Also returns, in sentences, what could not be compared."""
    context, model = manifest.context, manifest.model
    if model is None:
        return Measured(), []
    weights, differences = context.fidelity(model)
    context._adopt_skips()
    censored = workspace.censor(manifest).message
    departures = [Departure(rule, censored(problem.message)) for rule, problem in differences]
    skips = dict.fromkeys(manifest.neighbours.skips)
    notes = [f"{censored(skip.cause)}, so its {skip.what} were skipped" for skip in skips]
    if model.describes_source:
        notes.append("It holds no weights: run without --show to check it against its source")
    return Measured(weights, departures), notes


def by_storage(weights: Sequence[WeightFidelity]) -> list[StorageError]:
    """The commonest first."""
    groups = defaultdict(list)
    for weight in weights:
        groups[weight.storage].append(weight)
    summaries = []
    for storage, members in groups.items():
        errors = [each.error for each in members]
        summaries.append(
            StorageError(storage, len(errors), median(errors), max(errors), members[0].usual)
        )
    return sorted(summaries, key=lambda each: (-each.weights, each.storage))
