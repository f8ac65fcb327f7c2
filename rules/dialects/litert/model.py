"""The models of a file, and their views."""

from collections import Counter
from collections.abc import Iterator
from functools import partial
from math import isclose, isfinite
from typing import NamedTuple

from qlint.api import (
    DTYPES,
    Context,
    DTypeNames,
    Encoding,
    EncodingPair,
    Grouping,
    Model,
    Path,
    Tensor,
)
from qlint.rules.dialects.litert.graph import FIELDS, Graph, Operator, Value, element, table
from qlint.rules.dialects.litert.reading import Entry
from qlint.rules.readers.flatbuffer import Pages

#: What an operator that does not rescale may be off by, unless its kernel insists.
_KEPT_TOLERANCE = 0.01


class Member(NamedTuple):
    """One model of the file."""

    #: Empty unless the file is a bundle.
    name: str
    at: Path
    entry: Entry
    graphs: list[Graph]


class _TypeNames(DTypeNames):
    def knows(self, spelling: str) -> bool:
        return spelling in table()["types"]


class Litert(Model):
    dtypes = _TypeNames(name for name in table()["types"] if name in DTYPES)
    has_uniform_layers = False
    role = "weight"

    def __init__(self, context: Context) -> None:
        self.severities = {"unknown-dtype": "warning"}
        self.complete = context.valid(())
        neighbours = context.neighbours
        size = neighbours.state(context.name).size
        self.pages = Pages(partial(neighbours.read, context.name), size)
        self.models = []
        for name, entry in context.data.get("models", {"": context.data}).items():
            at = ("models", name) if "models" in context.data else ()
            graphs = [
                Graph((*at, "subgraphs", index), each, entry, self.pages, context)
                for index, each in enumerate(entry["subgraphs"])
            ]
            self.models.append(Member(name, at, entry, graphs))
        self.graphs = [graph for member in self.models for graph in member.graphs]
        self.operators = [each for graph in self.graphs for each in graph.operators]
        self.values = [value for graph in self.graphs for value in graph.values if value]
        self.tensors = [as_tensor(value, number) for number, value in enumerate(self.values)]
        self._doubtful = [value for value in self.values if _has_doubtful_numbers(value)]
        self.groupings = [each for value in self.values if (each := _misfit_grouping(value))]
        self.pairs = _unequal_pairs(self.operators)
        if any(value.entry.get("external_buffer") for value in self.values):
            context.skip("external-buffers", "Some weights lie outside the model", "byte checks")

    def encodings(self) -> Iterator[Encoding]:
        return (value.encoding() for value in self.values if value.is_quantized)

    def doubtful_encodings(self) -> Iterator[Encoding]:
        for value in self._doubtful:
            # A channel of zeros has no scale to speak of.
            is_harmless = value.is_constant and _are_usable(value, least_scale=0)
            yield value.encoding()._replace(severity="warning" if is_harmless else None)


def as_tensor(value: Value, namespace: int = 0) -> Tensor:
    """Names may repeat, so each has its own namespace. Some spare bytes are no error."""
    nbytes = value.nbytes if has_wrong_size(value) else None
    return Tensor(
        value.name, value.at, FIELDS, value.shape, value.dtype, nbytes, namespace=namespace
    )


def has_wrong_size(value: Value) -> bool:
    """Too few bytes, or enough for a type of twice the width."""
    if not value.nbytes or not (needed := value.needed_bytes) or value.nbytes == needed:
        return False
    return value.nbytes < needed or value.nbytes >= DTYPES[value.dtype].nbytes(2 * value.elements)


def _are_usable(value: Value, least_scale: float) -> bool:
    scales, zeros = value.scales(), value.zero_points() or [0]
    low, high = value.limits or (0, 0)
    fits = low <= min(zeros) and max(zeros) <= high
    return fits and isfinite(sum(scales)) and min(scales) >= least_scale


def _has_doubtful_numbers(value: Value) -> bool:
    if not value.is_quantized or _are_usable(value, least_scale=2**-149):
        return False
    # To the loader, one scale of 0 means "not quantized", as shapes and indexes are.
    return value.dtype not in ("int32", "int64") or list(value.scales()) != [0]


def _misfit_grouping(value: Value) -> Grouping | None:
    """Only these are listed, so that the scales of the others need not be held."""
    channels = element(value.shape, value.axis)
    if channels is None or value.scale_count in (0, 1, channels):
        return None
    block = tuple(int(axis == value.axis) for axis in range(len(value.shape)))
    axis_at = (*value.quantization_at, "quantized_dimension")
    return Grouping(value.encoding(), value.shape, block, axis_at)


class _Tie(NamedTuple):
    source: Value
    result: Value
    operator: Operator

    @property
    def holds(self) -> bool:
        tolerance = 0 if self.operator.needs.get("exactly") else _KEPT_TOLERANCE
        is_close = isclose(self.source.scales()[0], self.result.scales()[0], rel_tol=tolerance)
        return is_close and self.source.zero_points() == self.result.zero_points()


def _ties(operator: Operator) -> Iterator[_Tie]:
    kept = operator.needs.get("keeps")
    if kept is None:
        return
    if kept == "all":
        sides = [(source, operator.output) for source in operator.inputs]
    else:
        sides = [(operator.input(kept), result) for result in operator.outputs]
    dtypes = ("int8",) if operator.needs.get("exactly") else ("int4", "int8", "uint8", "int16")
    for source, result in dict.fromkeys(sides):
        if not (source and result and source.is_per_tensor and result.is_per_tensor):
            continue
        if source.dtype == result.dtype and source.dtype in dtypes:
            yield _Tie(source, result, operator)


def _unequal_pairs(operators: list[Operator]) -> list[EncodingPair]:
    """One for each odd tensor: the side that breaks more of its ties, and keeps fewer."""
    broken = []
    breaks: Counter[Value] = Counter()
    keeps: Counter[Value] = Counter()
    for tie in (tie for operator in operators for tie in _ties(operator)):
        holds = tie.holds
        for value in (tie.source, tie.result):
            (keeps if holds else breaks)[value] += 1
        if not holds:
            broken.append(tie)
    pairs: dict[Value, EncodingPair] = {}
    for source, result, operator in broken:
        is_source_odd = (breaks[source], -keeps[source]) > (breaks[result], -keeps[result])
        usual, odd = (result, source) if is_source_odd else (source, result)
        reason = f"{operator.label} does not rescale"
        pairs.setdefault(odd, EncodingPair(usual.encoding(), odd.encoding(), reason=reason))
    return list(pairs.values())
