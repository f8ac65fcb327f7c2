"""Finding the one setting that explains why packed weights do not fit."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from qlint.api import PackedWeight, Path, Severity, value_at
from qlint.rules.checks.quantizers.modules import Quantized, Settings, UnknownLayout
from qlint.rules.checks.quantizers.names import last_name
from qlint.rules.checks.quantizers.table import Scheme, module_names

#: A setting is blamed if it mends this many weights for each that has some other fault.
_MAJORITY = 4


class LaidOut(NamedTuple):
    quantized: Quantized
    weight: PackedWeight


class Correction(NamedTuple):
    #: The setting's place in the quantization config, whether or not it is written there.
    at: Path
    #: For baselines: the same under the setting's usual key, however it is spelled.
    subject: str
    value: Any
    severity: Severity
    #: By their positions, the weights that it mends, and all that it bears on, as they then are.
    mended: Sequence[int]
    weights: dict[int, PackedWeight]
    #: The weights that it mends, as they are under the written setting.
    faulty: Sequence[PackedWeight]
    #: Another setting and value that would do as well.
    rival: tuple[str, Any] | None = None


def find_corrections(
    laid_out: Sequence[LaidOut], settings: Settings, scheme: Scheme, hidden_size: int | None
) -> Iterator[Correction]:
    faulty = {index for index, each in enumerate(laid_out) if is_faulty(each.weight)}
    if not faulty:
        return
    governed: dict[tuple[str, Path], list[int]] = defaultdict(list)
    for index, each in enumerate(laid_out):
        for key in scheme.choices if each.quantized.places else ():
            governed[key, _place_of(key, each.quantized, settings, scheme)].append(index)
    candidates: dict[tuple[int, ...], list[Correction]] = defaultdict(list)
    for (key, at), indices in governed.items():
        if not faulty.isdisjoint(indices):
            members = {index: laid_out[index] for index in indices}
            trials = (_try(key, at, value, members, scheme) for value in scheme.choices[key])
            if found := next(filter(None, trials), None):
                candidates[tuple(found.mended)].append(found)
    explained: set[int] = set()
    for mended in sorted(candidates, key=len, reverse=True):
        if explained.isdisjoint(mended):
            explained.update(mended)
            yield _likeliest(candidates[mended], hidden_size)


def is_faulty(weight: PackedWeight) -> bool:
    return bool(weight.absent or weight.first_misfit())


def _place_of(key: str, quantized: Quantized, settings: Settings, scheme: Scheme) -> Path:
    """Where the setting is written, or else where it would be."""
    spellings = scheme.spellings.get(key, [key])
    places = [(*place, spelling) for spelling in spellings for place in quantized.places]
    written = (at for at in places if value_at(settings, at) is not None)
    return next(written, (*quantized.places[-1], key))


def _try(
    choice: str, at: Path, value: Any, members: dict[int, LaidOut], scheme: Scheme
) -> Correction | None:
    key, weights, mended, unmended = str(at[-1]), {}, [], 0
    for index, (quantized, before) in members.items():
        try:
            after = quantized.lay_out(quantized.module, quantized.settings | {key: value})
        except UnknownLayout:
            return None
        weights[index] = after
        if is_faulty(after):
            unmended += 1
            if not is_faulty(before) or unmended * _MAJORITY > len(members):
                return None
        elif is_faulty(before):
            mended.append(index)
    # One weight is as likely to be wrong as the whole model's setting. Its own entry is likelier.
    first = next(iter(members.values())).quantized
    is_own_entry = len(at) > 1 and at[0] != "config_groups" and at[:-1] == first.places[0]
    if len(mended) < max(1 if is_own_entry else 2, unmended * _MAJORITY):
        return None
    # Where others have the part that some lack, the setting that asks for it is right.
    were_sound = len(members) - len(mended) - unmended
    is_lacking = any(members[index].weight.absent for index in mended)
    if were_sound > (0 if is_lacking else len(mended)):
        return None
    is_grave = any(_severity(members[index].weight) == "error" for index in mended)
    severity: Severity = "error" if is_grave and key not in scheme.inferred else "warning"
    faulty = [members[index].weight for index in mended]
    # ModelOpt repeats its group size in a group, where compressed-tensors has it alone.
    holder = first.places[-1] if at[0] == "config_groups" else at[:-1]
    subject = ".".join(map(str, (*holder, choice)))
    return Correction(at, subject, value, severity, mended, weights, faulty)


def _severity(weight: PackedWeight) -> Severity:
    return (None if weight.absent else weight.misfit_severity) or weight.severity or "error"


def _likeliest(corrections: list[Correction], hidden_size: int | None) -> Correction:
    """Twice the bits look like half the group size, so the model's hidden size decides."""

    def support(correction: Correction) -> int:
        packings = [weight.packing for weight in correction.weights.values() if weight.packing]
        return sum(
            each.shape[-1] == hidden_size
            for each in packings
            if each.shape and hidden_size
            if last_name(each.weight.removesuffix(".weight")) in module_names().hidden
        )

    best, *others = sorted(corrections, key=support, reverse=True)
    if others and support(others[0]) == support(best):
        return best._replace(rival=(str(others[0].at[-1]), others[0].value))
    return best
