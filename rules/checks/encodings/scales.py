"""Rules about scales and zero points."""

from collections.abc import Iterator
from math import isfinite

from qlint.analysis.encodings import (
    aspect_at,
    aspect_label,
    contrast,
    count_numbers,
    failing_numbers,
    is_positive,
    is_reported,
    signature,
)
from qlint.api import (
    Context,
    Encoding,
    Former,
    Grouping,
    Model,
    Path,
    Problem,
    Related,
    Stage,
    declare_rule,
    plural,
    quote,
    rule,
    show,
    to_pointer,
)

encoding_mismatch = declare_rule(
    "encoding-mismatch",
    "error",
    """One tensor is written with one encoding and read with another.

    In `ai-hub`, the parts and variants of an LLM share its buffer, so one of them reads it on the
    wrong grid. The finding points at the minority. `logits` is exempt. In `onnx` it is a warning,
    for a node that disagrees with the one that quantized its input.

    Example metadata.yaml:
        model_files:
          ar1_cl16_1_of_1:
            inputs: {}
            outputs:
              y: {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.5, zero_point: 0}}
          ar4_cl16_1_of_1:
            inputs: {}
            outputs:
      -       y: {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.6, zero_point: 0}}
      +       y: {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.5, zero_point: 0}}
    """,
    topic="encodings",
    stage=Stage.LATE_CONSEQUENCES,
)


@rule("scale-invalid", "error", topic="encodings", views=("encodings",))
def scale_invalid(model: Model, context: Context) -> Iterator[Problem]:
    """A scale is not a finite, positive number.

    Quantizing divides by it, so values become infinite, NaN or all alike. This is a warning for
    the per-expert slots of `inc-fp8`, and for a finite scale in `tfjs`, which load all the same.

    Example metadata.yaml:
        model_files:
          net.onnx:
            inputs: {}
            outputs:
      -       y: {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.0, zero_point: 0}}
      +       y: {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.5, zero_point: 0}}
    """
    for encoding in model.doubtful_encodings():
        for place, scale in failing_numbers(encoding.scale, is_positive):
            yield Problem(
                encoding.at + encoding.fields.scale + place,
                f"{quote(encoding.name)} has the scale {show(scale)}, "
                "but a scale must be finite and above 0",
                help="calibrate again, with data that reaches this tensor",
                severity=encoding.severity,
                subject=encoding.name,
                group=encoding.at if place else None,
            )


@rule("zero-point-out-of-range", "error", topic="encodings", views=("encodings",))
def zero_point_out_of_range(model: Model, context: Context) -> Iterator[Problem]:
    """An offset or zero point lies outside the range of its dtype.

    Zero cannot be represented, and the runtime wraps or clamps the value. The usual cause is the
    sign: an `offset` is added to the integer, and a `zero_point` is subtracted from it. In
    `aimet` it must also be whole, unless all of a tensor's are shifted by half a step.

    Example metadata.yaml:
        model_files:
          net.onnx:
            inputs: {}
            outputs:
      -       y: {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.5, zero_point: -9}}
      +       y: {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.5, zero_point: 9}}
    """
    low = high = 0

    def fits(zero: float) -> bool:
        return low <= zero <= high

    for encoding in model.doubtful_encodings():
        if encoding.zero_range is None:
            continue
        low, high = encoding.zero_range
        for place, zero in failing_numbers(encoding.zero_point, fits):
            label = aspect_label(encoding, "zero_point")
            flipped = isfinite(zero) and fits(-zero)
            yield Problem(
                encoding.at + encoding.fields.zero_point + place,
                f"{quote(encoding.name)} has {label} {show(zero)}, "
                f"but {encoding.dtype} allows {low} to {high}",
                help=f"{show(-zero)} would fit: the sign is probably flipped" if flipped else None,
                severity=encoding.severity,
                subject=encoding.name,
                group=encoding.at if place else None,
                formerly=former_violation(encoding, place, zero),
            )


@rule(
    "scale-count-mismatch",
    "error",
    topic="encodings",
    views=("groupings",),
    stage=Stage.CONSEQUENCES,
)
def scale_count_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """A tensor does not have one scale and one zero point for each of its channels or blocks.

    The runtime refuses the tensor, or reads scales past the end of the list. A single value
    passes, alone or in a flat list, since it holds for the whole tensor. A nested list lays out
    the blocks, and must have them all. In `aimet` the shape is that in the graph beside the file,
    and a single value passes only where the encoding does not claim to have channels.

    Example qlint.toml:
        [[dialect]]
        name = "acme"
        files = ["model.json"]
        tensors = { each = "/*", shape = "shape", scale = "scales", scale-axis = "axis" }
    Example model.json:
      - {"fc": {"shape": [3, 8], "axis": 0, "scales": [0.5, 0.25]}}
      + {"fc": {"shape": [3, 8], "axis": 0, "scales": [0.5, 0.25, 0.5]}}
    """
    for grouping in model.groupings:
        encoding, needed = grouping.encoding, grouping.scale_count
        shape_at = encoding.at + encoding.fields.shape
        if needed is None or context.reported(grouping.at, shape_at):
            continue
        for aspect, noun in (("scale", "scale"), ("zero_point", "zero point")):
            value = getattr(encoding, aspect)
            count = count_numbers(value)
            at = aspect_at(encoding, aspect)
            if count != needed and not _is_single(value) and not context.reported(at):
                yield Problem(
                    at,
                    describe_miscount(grouping, count, noun),
                    related=(Related(shape_at, "the shape"),),
                    subject=encoding.name,
                )
                break


def describe_miscount(grouping: Grouping, count: int, noun: str) -> str:
    return (
        f"{quote(grouping.encoding.name)} has {plural(count, noun)}, "
        f"but needs {show(grouping.scale_count)}: one for each {_unit_of(grouping)}"
    )


def _is_single(value: object) -> bool:
    if isinstance(value, list):
        return len(value) == 1 and not isinstance(value[0], list)
    return True


def _unit_of(grouping: Grouping) -> str:
    divided = [axis for axis, size in enumerate(grouping.block) if size]
    if len(divided) == 1 and grouping.block[divided[0]] == 1:
        return f"index of axis {divided[0]}"
    sizes = zip(grouping.block, grouping.shape, strict=True)
    return "block of " + " x ".join(str(size or length or "all") for size, length in sizes)


@rule("io-pair-mismatch", "error", topic="encodings", views=("pairs",), stage=Stage.RELATIONS)
def io_pair_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """`X_in` and `X_out` differ in dtype, scale or offset.

    The runtime copies the output's bytes back into the input, so the cache is read on another grid
    than it was written on, and the model talks nonsense. This is a warning in `aimet`, because only
    some runtimes tie the two. In `onnx`, a past and its present differ in type. In `litert`, they
    are the input and the output of an operator that does not rescale, such as a pooling.

    Example metadata.yaml:
        model_files:
          part1_of_1.bin:
            inputs:
              state_in:
                {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.5, zero_point: 128}}
            outputs:
              state_out:
      -         {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.25, zero_point: 128}}
      +         {shape: [4], dtype: uint8, quantization_parameters: {scale: 0.5, zero_point: 128}}
    """
    for usual, odd, witnesses, severity, reason in model.pairs:
        pair = usual, odd
        if signature(usual) == signature(odd) or any(is_reported(e, context, pair) for e in pair):
            continue
        votes = list(map(signature, witnesses))
        if votes.count(signature(odd)) > votes.count(signature(usual)):
            usual, odd = odd, usual
        aspect, odd_text, usual_text = contrast(odd, usual)
        yield Problem(
            aspect_at(odd, aspect),
            f"{quote(odd.name)} has {odd_text}, but {quote(usual.name)} has {usual_text}",
            help=f"{reason}, so both need one encoding",
            related=(Related(aspect_at(usual, aspect), "the other half of the pair"),),
            severity=severity,
            covers=(odd.at + odd.fields.scale,),
        )


def former_violation(encoding: Encoding, place: Path, zero: float) -> tuple[Former, ...]:
    """In version 0.1, an `offset` with a fraction failed AIMET's schema."""
    if encoding.fields.zero_point != ("offset",) or zero % 1 == 0:
        return ()
    return (Former("schema-violation", to_pointer((*encoding.at, "offset", *place))),)
