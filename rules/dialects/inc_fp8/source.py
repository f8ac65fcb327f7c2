"""The recorded maxima of the weights, against the checkpoint that was measured."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from math import inf, isfinite, prod
from typing import NamedTuple

from qlint.api import DTYPES, Context, Path, Problem, Skipped, Stage, Weight, plural, quote, rule
from qlint.rules.checks.quantizers.table import module_names
from qlint.rules.checks.tensors.parts import is_part
from qlint.rules.checks.values.sampling import pick_rows
from qlint.rules.dialects.inc_fp8.model import Calibration, measured_range

_CHECK, _WHAT = "source-values", "comparisons of weight maxima"
_TOO_LARGE = "checks for maxima that are too large"
#: Ranks share out the inputs of these modules, and the outputs of the others.
_SPLIT_BY_COLUMNS = ("o_proj", "out_proj", "down_proj", "fc2", "dense", "dense_4h_to_h")
#: The weights are measured in bfloat16, unless another type is asked for.
_TOLERANCE = 2**-7
_RUNS, _RUN_LENGTH = 4, 4
_VALUES_AT_ONCE = 1 << 18
#: Each takes several requests.
_MOST_REMOTE_MODULES = 12
#: More modules than this that differ have one cause.
_MOST_NAMED = 3


class _Record(NamedTuple):
    """One rank's maximum of one module's weight."""

    value: float
    at: Path
    file: str


class _Peak(NamedTuple):
    value: float
    #: False if the true one may be greater.
    is_exact: bool
    #: Where it lies, as shares of the weight's height and width.
    row: float
    column: float


@rule("weight-maximum-differs", "error", topic="conversion", on=Calibration, stage=Stage.COPIES)
def weight_maximum_differs(model: Calibration, context: Context) -> Iterator[Problem]:
    """A measurement records another maximum for a weight than its checkpoint has.

    It was measured on another checkpoint, or edited, so its scales do not fit this model. The
    greatest of all ranks counts. Only `--deep` with a local source reads whole weights: a sample
    can prove no more than that a maximum is too small. For the head alone it is a warning, since
    some loaders normalize that.

    Options: --against source

    Example source/model.safetensors:
        {"fc1.weight": {"dtype": "F16", "shape": [1, 2], "data_offsets": [0, 4]}}
        <hex 003c 0040>
    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {
      -   "fc1": {"inputs": [[[1.5]]], "params": {"weight": [[0.5]]}}}}
      +   "fc1": {"inputs": [[[1.5]]], "params": {"weight": [[2.0]]}}}}
    """
    source = context.source
    if source is None:
        return
    if not model.is_measurement:
        context.skip(_CHECK, "The file is no measurement", _WHAT)
        return
    try:
        listed = source.model.weights(source.context)
        weights = {each.name: each for each in listed if each.shape and 0 not in each.shape}
        compared, problems = _compare(model, weights, source.is_remote, context)
    except Skipped as skipped:
        context.skip(_CHECK, f"In the source, {skipped}", _WHAT)
        return
    if compared:
        context.verified(f"the maxima of {plural(compared, 'weight')} against {source.label}")
    if len(problems) <= _MOST_NAMED:
        yield from (each for each in problems if not _is_reported_in_its_rank(each, context))
        return
    yield problems[0]._replace(
        message=f"{problems[0].message} ({len(problems)} of {compared} modules differ)",
        help="the measurement is of another checkpoint: calibrate this one",
        severity=None,
        subject="weights",
    )


def _is_reported_in_its_rank(problem: Problem, context: Context) -> bool:
    if problem.file is None:
        return False
    others = context.neighbours.unshared_problems(problem.file, context.name, Stage.COPIES)
    return any(each.at == problem.at for each in others)


def _compare(
    model: Calibration, weights: Mapping[str, Weight], is_remote: bool, context: Context
) -> tuple[int, list[Problem]]:
    """How many modules were compared, and those that differ."""
    ranks = _read_ranks(model, context)
    world = (model.file_name.world if model.file_name else None) or 1
    has_all_ranks = len(ranks) == world and all(rank.complete for rank in ranks.values())
    if not has_all_ranks:
        context.skip(_CHECK, "Some ranks are absent", "checks for maxima that are too small")
    modules = list(_records(ranks).items())
    if is_remote and len(modules) > _MOST_REMOTE_MODULES:
        context.skip(_CHECK, "The source is on the Hub", "weight maxima in most layers")
        modules = modules[:_MOST_REMOTE_MODULES]
    compared, problems = 0, []
    for module, records in modules:
        parts = _parts_of(module, weights)
        if not parts:
            context.skip(_CHECK, "The source lacks the weights of some modules", _WHAT)
            continue
        if not all(0 < each.value < inf for each in records):
            continue  # other rules report it
        if any(context.reported(each.at) for each in records if each.file == context.name):
            continue
        peaks = [_peak(part, context.deep and not is_remote, context) for part in parts]
        peak = max(peaks)._replace(is_exact=all(each.is_exact for each in peaks))
        compared += 1
        if problem := _difference(module, records, peak, has_all_ranks):
            is_own = problem.file == context.name
            problems.append(problem._replace(file=None) if is_own else problem)
    return compared, problems


def _read_ranks(model: Calibration, context: Context) -> dict[str, Calibration]:
    names = model.rank_files(context) or [context.name]
    ranks = {
        name: model if name == context.name else context.neighbours.model(name, "rank")
        for name in names
    }
    return {name: rank for name, rank in ranks.items() if isinstance(rank, Calibration)}


def _records(ranks: Mapping[str, Calibration]) -> dict[str, list[_Record]]:
    """By module. Experts are left out, since each rank may number its own from 0."""
    records: dict[str, list[_Record]] = defaultdict(list)
    for file, rank in ranks.items():
        for node in rank.nodes.values():
            for slot in () if node.is_of_expert else node.param_slots():
                if slot.at[3] == "weight" and (measured := measured_range(slot.value)):
                    records[node.name].append(_Record(measured[1], slot.at, file))
    return records


def _parts_of(module: str, weights: Mapping[str, Weight]) -> list[Weight]:
    """The weights that a loader makes the module of. Empty unless the source has them all."""
    names = module_names()
    root = max(filter(module.startswith, names.roots), key=len)
    for name in (module, *(other + module.removeprefix(root) for other in names.roots)):
        last = name.rpartition(".")[2]
        fused = [name.removesuffix(last) + part for part in names.fused.get(last, ())]
        for parts in ([name], fused):
            if parts and all(f"{part}.weight" in weights for part in parts):
                return [weights[f"{part}.weight"] for part in parts]
    if not is_part(module, "head"):
        return []
    tied = [each for each in weights if is_part(each.removesuffix(".weight"), "embedding")]
    return [weights[tied[0]]] if len(tied) == 1 else []


def _peak(weight: Weight, reads_all: bool, context: Context) -> _Peak:
    if weight.read is None:
        raise Skipped(f"Weights are stored as {weight.storage}")
    *outer, width = weight.shape
    count = prod(outer)
    step = max(_VALUES_AT_ONCE // width, 1)
    batches: Sequence[Sequence[int]]
    if reads_all or count <= _RUNS * _RUN_LENGTH:
        batches = [range(start, min(start + step, count)) for start in range(0, count, step)]
    else:
        context.skip(_CHECK, "Weights were only sampled", _TOO_LARGE)
        batches = [list(chain(*pick_rows(weight.name, count, _RUNS, _RUN_LENGTH)))]
    # Of a quantized weight, some modules record the greatest code.
    is_plain = weight.storage in DTYPES and DTYPES[weight.storage].bits > 8
    if not is_plain:
        context.skip(_CHECK, "The source is quantized", _TOO_LARGE)
    is_exact = is_plain and sum(map(len, batches)) == count
    peaks = []
    for rows in batches:
        magnitudes = abs(weight.read(rows, range(width)).values)
        row, column = divmod(int(magnitudes.argmax()), width)
        value = float(magnitudes[row, column])
        if not isfinite(value):
            raise Skipped("Some weights are not finite")
        peaks.append(_Peak(value, is_exact, rows[row] / count, column / width))
    return max(peaks)


def _difference(
    module: str, records: list[_Record], peak: _Peak, has_all_ranks: bool
) -> Problem | None:
    """Each rank sees a slice, so only the greatest of them must reach the peak."""
    blamed = greatest = max(records, key=lambda each: each.value)
    has = f"has the weight maximum {greatest.value:.4g}"
    if has_all_ranks and greatest.value < peak.value * (1 - _TOLERANCE):
        position = peak.column if module.endswith(_SPLIT_BY_COLUMNS) else peak.row
        blamed = records[int(position * len(records))]
        if len(records) > 1:
            has = f"has no rank with a weight maximum over {greatest.value:.4g}"
    elif not peak.is_exact or greatest.value <= peak.value * (1 + _TOLERANCE):
        return None
    reaches = "reaches" if peak.is_exact else "reaches at least"
    return Problem(
        blamed.at,
        f"{quote(module)} {has}, but its weight in the source {reaches} {peak.value:.4g}",
        severity="warning" if is_part(module, "head") else None,
        file=blamed.file,
        subject=module,
    )
