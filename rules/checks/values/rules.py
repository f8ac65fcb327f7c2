"""With `--deep`: the values that payloads hold."""

from collections.abc import Iterator, Sequence

from qlint.api import Context, Model, Problem, Stage, Tensor, listing, quote, rule
from qlint.rules.checks.values.scan import is_mask, scan_values
from qlint.rules.checks.values.zeros import kind_of

_ZERO_CAUSES = {
    "weight": "it may have been saved while it was offloaded, or the file is not fully written",
    "scale": "the quantizer's calibration may never have reached it",
}


@rule(
    "payload-non-finite", "warning", topic="values", stage=Stage.HINTS, deep=True, needs="payloads"
)
def payload_non_finite(model: Model, context: Context) -> Iterator[Problem]:
    """With `--deep`: a float tensor holds NaN or Infinity.

    One such weight spreads to every output. The usual cause is an overflow when converting to
    float16. Reported once for a manifest. Packed integers in float storage are left alone. So is
    a mask: a tensor that is not named as a weight or a scale, in which -Infinity makes up at least
    half of the values other than zero. In `gguf` it is an error, and covers the scales of blocks.

    Options: --deep

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 2, "records": [
          {"name": "w", "shape": [], "dtype": "float16", "format": "raw",
           "nbytes": 2, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <hex 00 7c>
      + <hex ff 7b>
    """
    scanned = context.derive(scan_values, model)
    affected = [each for each, facts in scanned if facts.non_finite and not is_mask(each, facts)]
    if affected:
        yield _at_first(
            affected,
            f"NaN or Infinity in the data of {_names(affected)}",
            "look for an overflow in training or in the conversion",
        )


@rule("payload-all-zero", "warning", topic="values", stage=Stage.HINTS, deep=True, needs="payloads")
def payload_all_zero(model: Model, context: Context) -> Iterator[Problem]:
    """With `--deep`: a weight matrix, or a quantizer's scale, holds nothing but zeros.

    The model loads, and that layer does nothing. Weights and scales are known by their names, so
    biases, norms and zero points may be zero. Each of the two kinds is reported once for a
    manifest.

    Options: --deep

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 16, "records": [
          {"name": "fc.weight", "shape": [4, 4], "dtype": "int8", "format": "raw",
           "nbytes": 16, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <16 bytes>
      + <hex 03 ff 00 12 7f 05 e0 00 01 09 f4 22 00 80 11 06>
    """
    blank = [each for each, facts in context.derive(scan_values, model) if not facts.has_non_zero]
    for kind, cause in _ZERO_CAUSES.items():
        if affected := [tensor for tensor in blank if kind_of(tensor) == kind]:
            noun, verb = (kind, "is") if len(affected) == 1 else (f"{kind}s", "are")
            yield _at_first(affected, f"the {noun} {_names(affected)} {verb} all zeros", cause)


@rule(
    "adapter-untrained", "warning", topic="values", stage=Stage.HINTS, deep=True, needs="payloads"
)
def adapter_untrained(model: Model, context: Context) -> Iterator[Problem]:
    """With `--deep`: every `lora_B` matrix is still all zeros, so the adapter changes nothing.

    Training starts them at zero. Some may stay there, as in a vision tower that saw no image.

    Options: --deep

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "fc.lora_B.weight", "shape": [2, 1], "dtype": "float16", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <4 bytes>
      + <hex 1f 21 a0 9c>
    """
    scanned = context.derive(scan_values, model)
    blank = [
        each for each, facts in scanned if not facts.has_non_zero and kind_of(each) == "adapter"
    ]
    if blank and len(blank) == sum(kind_of(tensor) == "adapter" for tensor in model.tensors):
        yield _at_first(
            blank,
            f"the adapter changes nothing: there are only zeros in {_names(blank)}",
            "it was saved before training, or without the trained values",
        )


def _names(tensors: Sequence[Tensor]) -> str:
    return listing([quote(tensor.name) for tensor in tensors[:3]], total=len(tensors))


def _at_first(tensors: Sequence[Tensor], message: str, help: str) -> Problem:
    return Problem(tensors[0].name_at, message, help=help, on_key=not tensors[0].fields.name)
