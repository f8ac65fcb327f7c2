"""What a generated table may report.

It knows the names that one release of a library writes. Published checkpoints have older ones, keep
parts that it does not build, and leave settings out. So only what looks like an accident counts.
"""

from qlint.analysis.names import layer_of, module_pattern
from qlint.api import Severity
from qlint.rules.checks.architecture.blame import find_blame
from qlint.rules.checks.architecture.comparison import Comparison, Expectation
from qlint.rules.checks.architecture.expressions import Unknown
from qlint.rules.checks.architecture.stored import Stored


def fitted(expectation: Expectation, stored: Stored) -> Expectation:
    """With the class whose names the model has, and without the defaults if they do not fit."""
    found = expectation.compare(stored)
    if not _has_most_names(stored, found):
        expectation = max(
            (expectation._replace(head=head) for head in expectation.table.heads),
            key=lambda each: _fit(each.compare(stored)),
        )
        found = expectation.compare(stored)
    if not found.faults():
        return expectation
    # The loader may take a setting that is left out from an older key, or from another section.
    defaults = expectation.table.defaults
    left_out = [key for key, each in found.settings.items() if not each.is_written]
    names = {key: ".".join(key) for key in left_out}
    doubtful = {key: name for key, name in names.items() if defaults.get(name) is not None}
    without = expectation.changed(
        {key: Unknown(f"{name} is not given") for key, name in doubtful.items()}
    )
    return expectation if without.compare(stored).faults() == found.faults() else without


def is_explained_by_a_size(expectation: Expectation, stored: Stored, found: Comparison) -> bool:
    """Whether another value of one size, such as the layer count, accounts for every tensor."""
    for blame in find_blame(expectation, stored, found):
        if type(blame.fits) is int and blame.fits > 0 and blame.setting.is_written:
            trial = expectation.changed({blame.setting.key: blame.fits}).compare(stored)
            if trial.unchecked <= found.unchecked:
                return True
    return False


def find_accidents(stored: Stored, found: Comparison, *, is_doubted: bool) -> Comparison:
    """Where the layout may be another, a fault counts only if other layers are sound there."""
    lacks_a_part = any(not found.runs[gap.prefix].present for gap in found.gaps)
    may_differ = is_doubted or lacks_a_part or not _has_most_names(stored, found)
    sound = {module_pattern(name) for name in found.claimed if name not in found.misshapen}
    renamed_layers = {layer_of(name) for name in found.unexpected}

    def stands_out(name: str) -> bool:
        return module_pattern(name) in sound and layer_of(name) not in renamed_layers

    accidents = Comparison()
    accidents.claimed, accidents.runs = found.claimed, found.runs
    names_match = not (may_differ or found.is_renamed())
    odd_layers = {None, *renamed_layers, *map(layer_of, found.missing)}
    for name, shape in found.misshapen.items():
        has_sound_layer = not is_doubted and layer_of(name) not in odd_layers
        if names_match or has_sound_layer or stands_out(name):
            accidents.misshapen[name] = shape
    # A quantizer's own names are not counted as surplus, and a null may turn a part off.
    has_null = bool(found.unknowns) and any(
        each.is_written and each.value is None for each in found.settings.values()
    )
    is_lost = not (may_differ or found.unexpected or stored.is_quantized or has_null)
    for name in found.missing:
        # A loader fills a bias with zeros, which is right for a model that never had it.
        is_needed = not name.endswith("bias") or f"{name[:-4]}weight" in found.missing
        if stands_out(name) or (is_lost and is_needed):
            accidents.missing.append(name)
    for gap in found.gaps:
        is_renumbered = any(name.startswith(gap.prefix) for name in found.unexpected)
        if found.runs[gap.prefix].present and not (is_doubted or is_renumbered):
            accidents.gaps.append(gap)
    return accidents


def severity_of(accidents: Comparison) -> Severity | None:
    """What is absent outside the layers may be a part that the model's users do without."""
    is_sure = accidents.misshapen or accidents.gaps or any(map(layer_of, accidents.missing))
    return None if is_sure else "warning"


def _has_most_names(stored: Stored, found: Comparison) -> bool:
    return 2 * len(found.claimed) > len(stored.shapes)


def _fit(found: Comparison) -> tuple[int, int]:
    return len(found.claimed), -len(found.faults())
