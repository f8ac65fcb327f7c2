"""One problem for each cause, however many weights it has touched."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from qlint.analysis.names import layer_of
from qlint.api import Problem, Weight, dims, listing, plural, quote
from qlint.rules.checks.architecture.whole_models import and_others, at_name
from qlint.rules.checks.conversion.comparison.causes import Fault, Kind
from qlint.rules.checks.conversion.comparison.source import HEAD, Misfit, Pair, Source, SourceTensor
from qlint.rules.checks.conversion.comparison.tables import split_suffix

_WRONG_SOURCE = "check that this is the checkpoint, and the revision, that was converted"
_CONVERT_AGAIN = "convert the model again, with a converter that knows its architecture"
_HELP: dict[Kind, str] = {
    "non-finite": "look for an overflow in the conversion",
    "zero": "the weight may have been offloaded while it was converted",
    "scaled": "its scales are wrong, or a multiplier was folded into it",
    "zero-point": "the config may name another version of the format than the tensors are in",
    "columns": "smoothing must divide the norms by the scales that it multiplies the columns by",
    "unlike": "the weight is damaged, or from another checkpoint",
    "off": f"rounding does not explain that: {_WRONG_SOURCE}",
}
#: These leave other weights slightly off in ways that no test names.
_SPREADING: tuple[Kind, ...] = ("columns", "zero-point", "unlike")


def differences(faults: Sequence[Fault], pairs: Sequence[Pair], source: Source) -> list[Problem]:
    """`pairs` are all that were compared."""
    by_kind: dict[Kind, list[Fault]] = defaultdict(list)
    for fault in faults:
        by_kind[fault.kind].append(fault)
    matrices = sum(pair.converted.width > 1 for pair in pairs)
    unlike = _matrices(by_kind["unlike"])
    if len(unlike) > 1 and 2 * len(unlike) >= matrices:
        message = (
            f"these are the weights of another checkpoint than {quote(source.label)}: "
            f"{len(unlike)} of {matrices} matrices do not resemble their source"
        )
        return [_problem(unlike[0].pair.weight, message, _WRONG_SOURCE, "another checkpoint")]
    explained = {_module(each) for each in faults if each.kind not in ("unlike", "off")}
    for kind in ("unlike", "off"):
        by_kind[kind] = [each for each in by_kind[kind] if _module(each) not in explained]
    if any(by_kind[kind] for kind in _SPREADING):
        del by_kind["off"]
    elif len(by_kind["off"]) > 1:
        by_kind["off"] += by_kind.pop("scaled", [])
    return [_of_one_kind(group, pairs, source) for group in by_kind.values() if group]


def _matrices(faults: list[Fault]) -> list[Fault]:
    return [fault for fault in faults if fault.pair.converted.width > 1]


def _module(fault: Fault) -> str:
    return split_suffix(fault.pair.source.name)[0]


def _of_one_kind(faults: list[Fault], pairs: Sequence[Pair], source: Source) -> Problem:
    first = (_matrices(faults) or faults)[0]
    weight, kind = first.pair.weight, first.kind
    weights = {fault.pair.weight.name: fault.pair.weight for fault in faults}
    message = f"{quote(weight.name)} {first.phrase}"
    worst = max(faults, key=lambda fault: fault.error)
    if kind == "off" and len(weights) > 1 and worst.error < 1:
        message = (
            f"these are the weights of a checkpoint close to {quote(source.label)}, "
            f"such as a fine-tuned one: {len(weights)} tensors are off by up to {worst.error:.1%}"
        )
    elif len(weights) > 1:
        others = [quote(name) for name in weights if name != weight.name]
        shown = listing(others, 2 if len(others) == 2 else 1)
        message += f" (likewise {shown}{_layers(faults, pairs)})"
    return _problem(weight, message, _HELP.get(kind, _CONVERT_AGAIN), kind)


def _layers(faults: list[Fault], pairs: Sequence[Pair]) -> str:
    touched = {layer_of(fault.pair.source.name) for fault in faults} - {None}
    compared = {layer_of(pair.source.name) for pair in pairs} - {None}
    if len(touched) < 2:
        return ""
    if touched != compared:
        return f", in {len(touched)} of {len(compared)} layers"
    return ", in both layers" if len(touched) == 2 else f", in all {len(touched)} layers"


def _problem(weight: Weight, message: str, help: str, cause: str) -> Problem:
    """A baseline knows it by its cause, since the first weight that shows it may change."""
    return at_name(weight.item, message)._replace(help=help, subject=cause)


def wrong_shapes(misfits: Sequence[Misfit]) -> Iterator[Problem]:
    if not misfits:
        return
    weight, source, expected = misfits[0]
    if expected[1] == 1:
        expected = expected[:1]
    is_transposed = weight.shape == expected[::-1]
    message = (
        f"{quote(weight.name)} is {dims(weight.shape)}, but {quote(source.weight.name)} of the "
        f"source gives {dims(expected)}{and_others(len(misfits))}"
    )
    yield _problem(weight, message, "it is transposed" if is_transposed else _WRONG_SOURCE, "shape")


def losses(lost: Sequence[SourceTensor]) -> Iterator[Problem]:
    if not lost:
        return
    names = listing([quote(each.weight.name) for each in lost[:3]], total=len(lost))
    message = f"the source's {names} {'has' if len(lost) == 1 else 'have'} no counterpart"
    help = f"{plural(len(lost), 'tensor')} got lost: {_CONVERT_AGAIN}"
    if lost[0].name == HEAD:
        help = "the source's head is not tied, but a loader will use the embedding in its place"
    yield Problem((), message, help=help, subject=lost[0].weight.name, span=(0, 0))
