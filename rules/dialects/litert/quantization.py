"""Rules about scales and zero points: against their tensor, and against what an operator needs."""

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import cycle
from math import isclose
from typing import NamedTuple

from qlint.api import Context, Problem, Related, Stage, dims, plural, quote, rule
from qlint.rules.checks.encodings.blocks import block_axis_out_of_range
from qlint.rules.checks.encodings.operands import (
    BIAS_TOLERANCE,
    bias_scale_mismatch,
    scale_axis_not_channel,
)
from qlint.rules.checks.encodings.scales import scale_count_mismatch, zero_point_out_of_range
from qlint.rules.checks.graphs.rules import op_shape_mismatch
from qlint.rules.dialects.litert.graph import FIELDS, Operator, Value, described, element
from qlint.rules.dialects.litert.model import Litert

_QUANTIZED_TYPES = ("int8", "uint8", "int16")
_BIAS_CODES = {"int32": "i", "int64": "q"}


class _Layer(NamedTuple):
    """An operator with a weight."""

    operator: Operator
    data: Value
    weight: Value
    bias: Value | None
    output: Value


def _layers(model: Litert, context: Context) -> list[_Layer]:
    layers = []
    for each in model.operators:
        if "channel_axis" in each.needs:
            data, weight = each.input(each.needs["data"]), each.input(1)
            if data and weight and each.output:
                layers.append(
                    _Layer(each, data, weight, each.input(each.needs["bias"]), each.output)
                )
    return layers


@block_axis_out_of_range.also(on=Litert)
def quantized_dimension_is_no_axis(model: Litert, context: Context) -> Iterator[Problem]:
    for value in model.values:
        is_outside = value.axis < 0 or 0 < len(value.shape) <= value.axis
        if value.scale_count and is_outside:
            yield Problem(
                (*value.quantization_at, "quantized_dimension"),
                f"{quote(value.name)} has the quantized dimension {value.axis}, "
                f"but the shape {dims(value.shape)}",
                help="LiteRT's interpreter refuses it, though TensorFlow Lite Micro may not",
                related=(Related((*value.at, "shape"), "the shape"),),
                group=value.axis,
            )


@scale_count_mismatch.also(on=Litert, stage=Stage.LATE_CONSEQUENCES)
def counts_do_not_fit(model: Litert, context: Context) -> Iterator[Problem]:
    for graph in model.graphs:
        for value in filter(None, graph.values):
            if value.scale_count not in (0, value.zero_point_count):
                if not value.is_disputed(context):
                    yield Problem(
                        value.at + FIELDS.zero_point,
                        f"{quote(value.name)} has {plural(value.zero_point_count, 'zero point')}, "
                        f"but {plural(value.scale_count, 'scale')}",
                        help="LiteRT needs one zero point for each scale",
                    )
                continue
            blocks = value.quantization.get("details")
            if blocks is None or blocks.get("block_shape") or value.is_disputed(context):
                continue
            scales, size = (
                element(graph.values, blocks.get("scales", 0)),
                blocks.get("block_size", 0),
            )
            if (
                scales
                and scales.elements * size != value.elements
                and not scales.is_disputed(context)
            ):
                yield Problem(
                    (*value.quantization_at, "details", "block_size"),
                    f"{quote(value.name)} has {plural(value.elements, 'element')}, but "
                    f"{plural(scales.elements, 'scale')} for blocks of {size}",
                    help="XNNPACK refuses it, and the plain kernel gives wrong output",
                    related=(Related((*scales.at, "shape"), "the shape of the scales"),),
                )


@rule("scale-missing", "error", topic="encodings", on=Litert, stage=Stage.LATE_VALUES)
def scale_missing(model: Litert, context: Context) -> Iterator[Problem]:
    """An integer convolution or fully connected operator has an operand without a scale.

    LiteRT refuses a weight without one. For an input or an output, it may run and give wrong
    values. The usual cause is a tensor that calibration did not reach.

    Example model.tflite:
        tensors:
          x: {type: int8, shape: [1, 2], scale: [0.5]}
          w: {type: int8, shape: [1, 2], scale: [0.5], data: [1, 2]}
      -   y: {type: int8, shape: [1, 1]}
      +   y: {type: int8, shape: [1, 1], scale: [0.5]}
        operators: [FULLY_CONNECTED x w -> y]
    """
    seen = set()
    for operator, data, weight, _, output in context.derive(_layers, model):
        if data.dtype not in _QUANTIZED_TYPES:
            continue
        for role, value in (("input", data), ("weight", weight), ("output", output)):
            if value.scale_count or value.quantization.get("details_type") or value in seen:
                continue
            # A wide output holds the sums as they are.
            is_narrow = value.limits is not None and value.dtype not in _BIAS_CODES
            if is_narrow and not value.is_disputed(context):
                seen.add(value)
                yield Problem(
                    value.quantization_at,
                    f"{described(value, role, operator)} is {value.dtype}, but has no scale",
                    help="quantize the model again, with data that reaches this tensor",
                    group=role,
                )


@zero_point_out_of_range.also(on=Litert, stage=Stage.LATE_VALUES)
def operand_is_not_symmetric(model: Litert, context: Context) -> Iterator[Problem]:
    seen = set()
    for operator, data, weight, bias, output in context.derive(_layers, model):
        symmetric = [("bias", bias)] if bias and data.dtype in _QUANTIZED_TYPES else []
        if weight.dtype == "int8" and data.dtype in operator.needs.get("symmetric_with", ()):
            symmetric.append(("weight", weight))
        if data.dtype == "int16":
            symmetric += [("input", data), ("output", output)]
        for role, value in symmetric:
            if value in seen or not value.is_quantized or value.is_disputed(context):
                continue
            seen.add(value)
            if any(zeros := value.zero_points()):
                zero = next(filter(None, zeros))
                yield Problem(
                    (*value.at, *FIELDS.zero_point, zeros.index(zero)),
                    f"{described(value, role, operator)} has the zero point {zero}, "
                    f"but as {value.dtype} it must have 0",
                    help="quantize it symmetrically",
                    severity="warning" if role == "bias" else None,
                    group=role,
                )


@rule("output-encoding-mismatch", "error", topic="encodings", on=Litert, stage=Stage.LATE_VALUES)
def output_encoding_mismatch(model: Litert, context: Context) -> Iterator[Problem]:
    """An operator whose result has a fixed range is given another scale or zero point.

    The int8 kernels of SOFTMAX, LOG_SOFTMAX and L2_NORMALIZATION each write one encoding, and
    LiteRT refuses any other. The usual cause is a quantizer that calibrates these outputs like
    any other. For the scale of LOGISTIC this is a warning, since XNNPACK runs it.

    Example model.tflite:
        tensors:
          x: {type: int8, shape: [1, 4], scale: [0.5]}
      -   y: {type: int8, shape: [1, 4], scale: [0.00392157], zero_point: [-128]}
      +   y: {type: int8, shape: [1, 4], scale: [0.00390625], zero_point: [-128]}
        operators: [SOFTMAX x -> y]
    """
    for each in model.operators:
        fixed, source, output = each.needs.get("output"), each.input(0), each.output
        if not (fixed and source and output and source.dtype == output.dtype == "int8"):
            continue
        if not output.is_per_tensor or output.is_disputed(context):
            continue
        scale, zero = output.scales()[0], output.zero_points()[0]
        if not isclose(scale, 1 / fixed["steps"], rel_tol=fixed.get("tolerance", 0)):
            field, fault = FIELDS.scale, f"the scale {scale:.9g}, but needs 1/{fixed['steps']}"
        elif zero != fixed.get("zero_point", zero):
            field, fault = (
                FIELDS.zero_point,
                f"the zero point {zero}, but needs {fixed['zero_point']}",
            )
        else:
            continue
        runs = fixed.get("runs_with_xnnpack")
        yield Problem(
            output.at + field,
            f"{described(output, 'output', each)} has {fault}",
            help="only XNNPACK takes another encoding" if runs else "its kernel writes no other",
            severity="warning" if runs else None,
            group=each.kind,
        )


@op_shape_mismatch.also(on=Litert, stage=Stage.HINTS)
def bias_has_another_length(model: Litert, context: Context) -> Iterator[Problem]:
    """A computed operand is resized as the model runs, so its written shape proves nothing."""
    for operator, _, weight, bias, _ in context.derive(_layers, model):
        channels = element(weight.shape, operator.needs["channel_axis"])
        if bias is None or channels is None or bias.elements in (0, channels):
            continue
        operands = weight, bias
        if all(_is_fixed(value) and not value.is_disputed(context) for value in operands):
            yield Problem(
                (*bias.at, "shape"),
                f"{described(bias, 'bias', operator)} has {plural(bias.elements, 'value')}, "
                f"but its weight has {plural(channels, 'output channel')}",
                related=(Related((*weight.at, "shape"), "the weight's shape"),),
            )


def _is_fixed(value: Value) -> bool:
    is_dynamic = not value.shape or -1 in value.entry.get("shape_signature", ())
    return value.is_constant or not is_dynamic


@scale_axis_not_channel.also(on=Litert)
def scales_follow_another_axis(model: Litert, context: Context) -> Iterator[Problem]:
    for operator, _, weight, _, _ in context.derive(_layers, model):
        channel = operator.needs["channel_axis"]
        if weight.scale_count > 1 and weight.axis != channel and not weight.is_disputed(context):
            fits = element(weight.shape, channel) == weight.scale_count
            yield Problem(
                (*weight.quantization_at, "quantized_dimension"),
                f"{described(weight, 'weight', operator)} has its scales along axis "
                f"{weight.axis}, but its output channels are axis {channel}",
                help=f"the kernel takes them for axis {channel} all the same",
                severity=None if fits else "error",
                group=(operator.kind, fits),
            )


@bias_scale_mismatch.also(on=Litert)
def bias_has_another_scale(model: Litert, context: Context) -> Iterator[Problem]:
    # Either side of an unequal pair may be the wrong one.
    unsure = {encoding.at for pair in model.pairs for encoding in (pair.input, pair.output)}

    @cache
    def ratios(weight: Value, bias: Value) -> tuple[float, float]:
        """The least and the greatest scale of the input that the channels imply."""
        implied = [own / scale for scale, own in _channels(weight, bias) if scale] or [0]
        return min(implied), max(implied)

    for layer in context.derive(_layers, model):
        _, data, weight, bias, output = layer
        if bias is None or not bias.nbytes or bias.dtype not in _BIAS_CODES or data.at in unsure:
            continue
        if not (data.is_per_tensor and output.is_per_tensor and weight.is_quantized):
            continue
        if {weight.scale_count, bias.scale_count} - {1, bias.elements} or not bias.elements:
            continue
        if any(value.is_disputed(context) for value in (data, weight, bias, output)):
            continue
        if all(_is_near(each, data.scales()[0]) for each in ratios(weight, bias)):
            continue
        stored = {"start": bias.start, "count": bias.elements}
        integers = model.pages.numbers(stored, _BIAS_CODES[bias.dtype])
        if problem := _moved_bias(layer, bias, integers):
            yield problem


def _channels(weight: Value, bias: Value) -> Iterator[tuple[float, float]]:
    """The scales of the two, where a single one stands for each channel."""
    count = max(weight.scale_count, bias.scale_count)
    rows = zip(range(count), cycle(weight.scales()), cycle(bias.scales()))
    return ((scale, own) for _, scale, own in rows)


def _is_near(scale: float, expected: float) -> bool:
    return abs(scale - expected) <= BIAS_TOLERANCE * expected


def _moved_bias(layer: _Layer, bias: Value, integers: Sequence[int]) -> Problem | None:
    """For the first channel that moves by more than one step of the output."""
    of_input, step = layer.data.scales()[0], layer.output.scales()[0]
    channels = zip(integers, cycle(_channels(layer.weight, bias)))
    for index, (integer, (of_weight, scale)) in enumerate(channels):
        product = of_input * of_weight
        if not _is_near(scale, product) and abs(integer * (scale - product)) > step:
            return Problem(
                (*bias.at, *FIELDS.scale, index % bias.scale_count),
                f"{described(bias, 'bias', layer.operator)} has the scale {scale:.7g}, "
                f"but its input's times its weight's is {product:.7g}",
                help="quantize the bias again with that product, in a copy for each layer",
                related=(Related(layer.data.at + FIELDS.scale, "the input's scale"),),
                group="bias",
            )
    return None
