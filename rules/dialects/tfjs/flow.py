"""The shape that reaches each layer, as TensorFlow.js works it out when it builds a model.

What is not certain is None, and so is all that follows from it.
"""

from collections.abc import Callable
from math import prod
from typing import Any

from qlint.analysis.shapes import ceil_div
from qlint.api import value_at
from qlint.rules.dialects.tfjs.layers import (
    KerasLayer,
    Shape,
    declared_input,
    is_channels_first,
    size_of,
    sizes_of,
    spatial_rank,
)

#: Whether a layer's weights fit its settings, given its input. If not, its output is in doubt.
Fits = Callable[[KerasLayer, Shape | None], bool]


class Flow:
    def __init__(self, root: KerasLayer, fits: Fits) -> None:
        #: Each layer that joins inputs which do not fit together, with two of them.
        self.conflicts: list[tuple[KerasLayer, Shape, Shape]] = []
        self._fits = fits
        self._apply(root, [None])

    def _apply(self, layer: KerasLayer, inputs: list[Shape | None]) -> Shape | None:
        shape = inputs[0] if inputs else None
        if layer.family == "model":
            # A nested model is built for the input that it declares, whatever it is given.
            walk = self._sequential if layer.kind == "Sequential" else self._functional
            declared, output = walk(layer)
            return output if shape == declared else None
        if layer.family == "wrapper":
            return self._wrapped(layer, shape)
        if layer.kind == "InputLayer":
            return declared_input(layer)
        if not self._fits(layer, shape) or is_channels_first(layer):
            return None
        if shape is None:
            return _output_of_any_input(layer)
        for other in inputs[1:]:
            if other and not _can_join(layer, shape, other):
                self.conflicts.append((layer, shape, other))
                return None
        return _output(layer, shape, inputs)

    def _sequential(self, model: KerasLayer) -> tuple[Shape | None, Shape | None]:
        layers = model.children()
        declared = shape = declared_input(layers[0]) if layers else None
        for layer in layers:
            shape = self._apply(layer, [shape])
        return declared, shape

    def _functional(self, model: KerasLayer) -> tuple[Shape | None, Shape | None]:
        outputs: dict[str, Shape | None] = {}

        def shape_at(source: Any) -> Shape | None:
            is_first_output = value_at(source, (2,)) == 0
            return outputs.get(str(value_at(source, (0,)))) if is_first_output else None

        for layer in model.children():
            calls = layer.raw.get("inbound_nodes")
            is_called_once = isinstance(calls, list) and len(calls) == 1
            sources = value_at(calls, (0,)) if is_called_once else None
            inputs = [shape_at(each) for each in sources] if isinstance(sources, list) else []
            outputs[str(layer.raw.get("name"))] = self._apply(layer, inputs)
        first, last = (value_at(model.get(key), (0,)) for key in ("input_layers", "output_layers"))
        return shape_at(first), shape_at(last)

    def _wrapped(self, wrapper: KerasLayer, shape: Shape | None) -> Shape | None:
        for layer in wrapper.children():
            if wrapper.kind == "TimeDistributed":
                output = self._apply(layer, [shape[1:] if shape else None])
                return (shape[0], *output) if shape and output else None
            output = self._apply(layer, [shape])
            mode = wrapper.config.get("merge_mode", wrapper.get("merge_mode", "concat"))
            if output and output[-1] and mode == "concat":
                return (*output[:-1], 2 * output[-1])
            return output if mode in ("sum", "mul", "ave") else None
        return None


def _can_join(layer: KerasLayer, first: Shape, second: Shape) -> bool:
    if len(first) != len(second):
        return True
    pairs = list(zip(first, second, strict=True))
    if layer.family == "merge":
        return all(a == b or {a, b} & {None, 1} for a, b in pairs)
    if _joins_channels(layer, first):
        return all(a == b or None in (a, b) for a, b in pairs[:-1])
    return True


def _joins_channels(layer: KerasLayer, shape: Shape) -> bool:
    return layer.kind == "Concatenate" and layer.get("axis", -1) in (-1, len(shape))


def _output_of_any_input(layer: KerasLayer) -> Shape | None:
    if layer.kind == "Reshape" and isinstance(target := layer.get("target_shape"), list):
        return tuple(map(size_of, target))
    if layer.kind in ("SimpleRNN", "GRU", "LSTM"):
        units = size_of(layer.get("units"))
        return (None, units) if layer.get("return_sequences") else (units,)
    if layer.kind == "Embedding" and size_of(layer.get("input_length")):
        return size_of(layer.get("input_length")), size_of(layer.get("output_dim"))
    return None


def _output(layer: KerasLayer, shape: Shape, inputs: list[Shape | None]) -> Shape | None:
    kind = layer.kind
    if not shape:
        return None
    if layer.family == "keeps_shape":
        return shape
    if layer.family == "merge":
        return shape if all(each == shape for each in inputs) else None
    if _joins_channels(layer, shape):
        widths = [each[-1] if each else None for each in inputs]
        return (*shape[:-1], None if None in widths else sum(filter(None, widths)))
    if kind == "Dense":
        return (*shape[:-1], size_of(layer.get("units")))
    if kind == "Embedding" and layer.get("input_length") is None:
        return (*shape, size_of(layer.get("output_dim")))
    if kind == "Flatten":
        return (_product(shape),)
    if len(shape) == spatial_rank(layer) + 1 and spatial_rank(layer):
        return _spatial_output(layer, shape)
    return _output_of_any_input(layer)


def _product(sizes: Shape) -> int | None:
    return None if None in sizes or len(sizes) > 64 else size_of(prod(filter(None, sizes)))


def _spatial_output(layer: KerasLayer, shape: Shape) -> Shape | None:
    kind, channels, unknown = layer.kind, shape[-1], (None,) * spatial_rank(layer)
    if layer.family == "global_pool":
        return (channels,)
    if layer.family == "keeps_channels":
        return (*unknown, channels)
    if layer.family == "pool":
        window = layer.get("pool_size", 2)
        return (*_windowed_sizes(layer, shape, window, layer.get("strides", window)), channels)
    if kind == "DepthwiseConv2D":
        channels = _product((channels, size_of(layer.get("depth_multiplier", 1))))
    elif layer.weights and kind != "ConvLSTM2D":
        channels = size_of(layer.get("filters"))
    else:
        return None
    is_dilated = set(sizes_of(layer.get("dilation_rate", 1), len(unknown))) != {1}
    if is_dilated or kind.endswith("Transpose"):
        return (*unknown, channels)
    return (
        *_windowed_sizes(layer, shape, layer.get("kernel_size"), layer.get("strides", 1)),
        channels,
    )


def _windowed_sizes(layer: KerasLayer, shape: Shape, window: Any, strides: Any) -> Shape:
    """The sizes after a window has slid over all the axes but the last."""
    rank, padding = len(shape) - 1, layer.get("padding", "valid")
    sizes: list[int | None] = []
    for size, width, stride in zip(
        shape[:-1], sizes_of(window, rank), sizes_of(strides, rank), strict=True
    ):
        if size and width and stride and padding in ("same", "valid"):
            sizes.append(size_of(ceil_div(size if padding == "same" else size - width + 1, stride)))
        else:
            sizes.append(None)
    return tuple(sizes)
