"""The source's tensors under their plain names, and the pairs that they form."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from math import prod
from typing import Any, NamedTuple

from qlint.analysis.names import layer_of
from qlint.api import Setting, Skipped, SourceModel, Weight
from qlint.rules.checks.conversion.comparison.matrices import Heads, Matrix, matrix_of
from qlint.rules.checks.conversion.comparison.tables import is_buffer, plain_name

EMBEDDING, HEAD = "embed_tokens.weight", "lm_head.weight"
_FUSED_EXPERTS = re.compile(r"(.*\.experts)\.gate_up_proj\.weight")
_MOST_EXPERTS = 4096
#: The offsets into a larger tensor could overflow.
_MOST_VALUES = 1 << 48


class SourceTensor(NamedTuple):
    #: In its plain spelling.
    name: str
    #: What it is, or is a part of.
    weight: Weight
    matrix: Matrix


class Pair(NamedTuple):
    """The rows of a converted weight that come from one tensor of the source."""

    weight: Weight
    converted: Matrix
    source: SourceTensor
    #: What the rows should be: the source's tensor after `transform`.
    expected: Matrix
    transform: str | None = None
    #: What else they may be.
    alternative: Matrix | None = None
    #: How many tensors of the source share the sample of the weight.
    parts: int = 1
    #: True if the quantizer may have moved values to make up for the errors of others.
    is_calibrated: bool = False
    #: True in a graph, where another node may undo a scale for each row or column.
    may_be_rescaled: bool = False


class Misfit(NamedTuple):
    """A converted weight whose shape cannot have come from its source's."""

    weight: Weight
    source: SourceTensor
    expected: tuple[int, ...]


class Pairing(NamedTuple):
    pairs: list[Pair]
    misfits: list[Misfit]
    #: The source's tensors that should have a counterpart, and have none.
    lost: list[SourceTensor]
    #: The names of the tensors of either side that nothing is known about.
    unplaced: list[str]


class Source:
    def __init__(self, source: SourceModel) -> None:
        self.label, self.is_remote = source.label, source.is_remote
        settings = source.context.model_settings(source.model)
        self.model_type: str = _value(settings and settings.model_type) or ""
        self.layers: int | None = _value(settings and settings.layers)
        self.is_tied: bool | None = _value(settings and settings.tied)
        queries = _value(settings and settings.heads) or 0
        self.heads = Heads(queries, _value(settings and settings.kv_heads) or queries)
        with _in_the_source():
            weights = comparable(source.model.weights(source.context))
        self.tensors = {
            name: SourceTensor(name, weight, _source_matrix(weight))
            for name, weight in by_plain_name(weights).items()
        }
        #: Those, and each expert of a stacked tensor under the name that it would have by itself.
        self.parts = {each.name: each for each in self._experts()} | self.tensors
        if HEAD not in self.parts and EMBEDDING in self.parts:
            self.parts[HEAD] = self.parts[EMBEDDING]
        self._sampled_layers = self._choose_layers()

    def is_sampled(self, name: str) -> bool:
        """Of a remote model, the first, the middle and the last layer of each stack are."""
        layer = layer_of(name)
        return layer is None or not self.is_remote or layer in self._sampled_layers

    def is_extra_layer(self, name: str) -> bool:
        """Layers beyond the counted ones predict further tokens, and converters drop them."""
        layer = layer_of(name)
        if layer is None or self.layers is None:
            return False
        return layer.stack == "layers." and layer.number >= self.layers

    def _choose_layers(self) -> set[tuple[str, int]]:
        last: dict[str, int] = {}
        for name in self.tensors:
            if (layer := layer_of(name)) and not self.is_extra_layer(name):
                last[layer.stack] = max(last.get(layer.stack, 0), layer.number)
        return {(stack, number) for stack, end in last.items() for number in (0, end // 2, end)}

    def _experts(self) -> Iterator[SourceTensor]:
        for name, fused in self.tensors.items():
            match = _FUSED_EXPERTS.fullmatch(name)
            down = self.tensors.get(f"{match[1]}.down_proj.weight") if match else None
            if match is None or down is None or len(down.weight.shape) != 3:
                continue
            count, width, inner = down.weight.shape
            # Some models store their experts transposed, each in a way of its own.
            if fused.weight.shape != (count, 2 * inner, width) or count > _MOST_EXPERTS:
                continue
            for expert in range(count):
                for part, tensor, start, height in (
                    ("gate_proj", fused, 2 * expert * inner, inner),
                    ("up_proj", fused, (2 * expert + 1) * inner, inner),
                    ("down_proj", down, expert * width, width),
                ):
                    matrix = tensor.matrix.band(start, height)
                    yield SourceTensor(f"{match[1]}.{expert}.{part}.weight", tensor.weight, matrix)


@contextmanager
def _in_the_source() -> Iterator[None]:
    try:
        yield
    except Skipped as skipped:
        cause = str(skipped)
        raise Skipped(f"In the source, {cause[:1].lower()}{cause[1:]}") from None


def _source_matrix(weight: Weight) -> Matrix:
    matrix = matrix_of(weight)
    return matrix._replace(read=_in_the_source()(matrix.read))


def comparable(weights: Sequence[Weight]) -> list[Weight]:
    """Without buffers and empty tensors."""
    if any(min(w.shape, default=0) < 0 or prod(w.shape) > _MOST_VALUES for w in weights):
        raise Skipped("A tensor has an impossible shape")
    return [weight for weight in weights if all(weight.shape) and not is_buffer(weight.name)]


def by_plain_name(weights: Sequence[Weight]) -> dict[str, Weight]:
    """Names that only their prefixes tell apart stay as they are."""
    names = [plain_name(weight.name) for weight in weights]
    counts = Counter(names)
    return {
        name if counts[name] == 1 else weight.name: weight
        for name, weight in zip(names, weights, strict=True)
    }


def _value(setting: Setting | None) -> Any:
    return setting.value if setting else None
