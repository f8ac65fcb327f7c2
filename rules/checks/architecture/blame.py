"""Finding the one setting that explains all that is wrong, and the value that would fit."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from qlint.analysis.names import indexes_in
from qlint.analysis.voting import majority
from qlint.rules.checks.architecture.comparison import Comparison, Expectation
from qlint.rules.checks.architecture.settings import TableSetting
from qlint.rules.checks.architecture.stored import Stored

#: Trials on the whole model. Those on a sample are cheap, and let few values through.
_MOST_TRIALS = 8


class Blame(NamedTuple):
    setting: TableSetting
    fits: Any


class _Clue(NamedTuple):
    """One number that is wrong: the size of an axis, or how many layers or experts there are."""

    expected: int
    actual: int
    #: What is expected under other settings.
    measure: Callable[[Comparison], int | None]
    is_count: bool
    #: How many of the actual layers may be spare ones, which the setting does not count.
    spare: int = 0


def find_blame(expectation: Expectation, stored: Stored, found: Comparison) -> list[Blame]:
    """Each change of one setting after which nothing is wrong, the likeliest first."""
    faults = found.faults()
    sample = stored.around(faults[0])
    clue = _axis_clue(faults[0], stored, found) or _count_clue(faults[0], found)
    # A value that someone wrote is more often wrong than one that was left out.
    suspects = sorted(found.settings.values(), key=lambda setting: not setting.is_written)
    blames: list[Blame] = []
    trials = 0
    for setting in suspects:
        for value in dict.fromkeys(_candidates(setting, expectation, sample, clue, faults)):
            changed = expectation.changed({setting.key: value})
            if value == setting.value or not _cures(changed.compare(sample), faults[0], clue):
                continue
            trials += 1
            if trials > _MOST_TRIALS:
                return blames
            if _is_clean(changed.compare(stored), found, clue):
                blames.append(Blame(setting, value))
                break
    return blames


def fitting_width(
    setting: TableSetting, expectation: Expectation, stored: Stored, found: Comparison
) -> int | None:
    """The size that most axes have in place of this one, if more tensors fit with it."""
    sizes = [
        has
        for name, expected in found.misshapen.items()
        for should, has in zip(expected, stored.shapes[name] or (), strict=False)
        if should == setting.value and has and has != should
    ]
    return _best([majority(sizes)] if sizes else [], setting, expectation, stored, found)


def fitting_count(
    setting: TableSetting, expectation: Expectation, stored: Stored, found: Comparison
) -> int | None:
    """The number of layers that are there, if more tensors fit with it."""
    counts = [
        count
        for run in found.runs.values()
        if run.present and run.present[-1] + 1 != run.expected
        for count in (run.present[-1] + 1, run.present[-1] + 1 - run.spare)
    ]
    return _best(list(dict.fromkeys(counts)), setting, expectation, stored, found)


def _best(
    values: list[int],
    setting: TableSetting,
    expectation: Expectation,
    stored: Stored,
    found: Comparison,
) -> int | None:
    best, fewest = None, len(found.faults())
    for value in values[:_MOST_TRIALS]:
        faults = len(expectation.changed({setting.key: value}).compare(stored).faults())
        if value > 0 and faults < fewest:
            best, fewest = value, faults
    return best


def _cures(trial: Comparison, fault: str, clue: _Clue | None) -> bool:
    if clue:
        return clue.measure(trial) in (clue.actual, clue.actual - clue.spare)
    return fault not in trial.faults()


def _is_clean(trial: Comparison, found: Comparison, clue: _Clue | None) -> bool:
    if trial.faults():
        return False
    # More layers may outrun a list with an entry for each, and the last may be a spare one.
    if clue and clue.is_count:
        return True
    # Any other value that leaves more unchecked hides the faults, and does not explain them.
    return trial.unchecked <= found.unchecked and trial.unknowns.keys() <= found.unknowns.keys()


def _candidates(
    setting: TableSetting,
    expectation: Expectation,
    sample: Stored,
    clue: _Clue | None,
    faults: list[str],
) -> Iterator[Any]:
    value = setting.value
    if isinstance(value, bool):
        yield not value
    elif type(value) is int and clue:
        step = max(abs(value), 1)
        moved = clue.measure(expectation.changed({setting.key: value + step}).compare(sample))
        if moved is not None and moved != clue.expected:
            yield from _solutions(value, step, moved, clue)
    elif type(value) is int:
        # A number that decides which tensors there are is a switch, or a layer where they change.
        layers = [numbers[0] for name in faults if (numbers := indexes_in(name))]
        yield from (min(layers), max(layers) + 1) if layers else ()
        yield from (0, 1, None)


def _solutions(value: int, step: int, moved: int, clue: _Clue) -> Iterator[int]:
    """A size grows in line with a setting, or else is divided by it."""
    linear = value + (clue.actual - clue.expected) * step // (moved - clue.expected)
    if linear > 0:
        yield linear
    if 0 < clue.spare < linear:
        yield linear - clue.spare
    if moved < clue.expected and 0 < clue.actual <= value * clue.expected:
        yield value * clue.expected // clue.actual


def _axis_clue(name: str, stored: Stored, found: Comparison) -> _Clue | None:
    expected, actual = found.misshapen.get(name), stored.shapes.get(name)
    if expected is None or actual is None or len(expected) != len(actual):
        return None
    for axis, (should, has) in enumerate(zip(expected, actual, strict=True)):
        if should is not None and has is not None and should != has:

            def measure(trial: Comparison, axis: int = axis) -> int | None:
                shape = trial.misshapen.get(name, actual)
                is_comparable = name in trial.claimed and len(shape) == len(actual)
                return shape[axis] if is_comparable else None

            return _Clue(should, has, measure, is_count=False)
    return None


def _count_clue(name: str, found: Comparison) -> _Clue | None:
    for prefix, run in found.runs.items():
        count = len(run.present)
        is_unbroken = count > 0 and run.present[-1] == count - 1
        is_wrong = not run.expected <= count <= run.expected + run.spare
        if name.startswith(prefix) and is_unbroken and is_wrong:

            def measure(trial: Comparison, prefix: str = prefix) -> int | None:
                return trial.runs[prefix].expected if prefix in trial.runs else None

            return _Clue(run.expected, count, measure, is_count=True, spare=run.spare)
    return None
