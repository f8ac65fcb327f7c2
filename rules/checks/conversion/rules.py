"""What a conversion's weights show when they are held against their source."""

from collections.abc import Iterator

from qlint.api import Context, Model, Problem, Stage, rule
from qlint.api.fidelity import WEIGHTS, uncompared
from qlint.rules.checks.conversion import DIFFERS, NOT_CONVERTED


def skip_weights(context: Context, cause: str) -> None:
    context.skip(*uncompared(cause))


@rule(DIFFERS, "error", topic="conversion", stage=Stage.LAST, needs=WEIGHTS)
def weight_differs_from_source(model: Model, context: Context) -> Iterator[Problem]:
    """With `--against` a checkpoint: a weight is further from its source than rounding explains.

    The model loads, and gives worse answers or nonsense. A fixed sample of each weight is decoded,
    and held against the source as the converter should have permuted, joined or transposed it.
    Each cause is reported once, and is named where a test can tell: a lost permutation, a wrong
    scale or zero point, swapped experts, rows of zeros, or another checkpoint.

    The rescaling of SmoothQuant and AWQ is allowed for. An architecture without a conversion
    table is skipped, as is a declared rotation. Damage between the sampled rows goes unseen.

    Options: --against source

    Example source/config.json:
        {"model_type": "llama"}
    Example source/model.safetensors:
        {"model.norm.weight": {"dtype": "F16", "shape": [2], "data_offsets": [0, 4]}}
        <hex 00 38 00 3e>
    Example mlc-chat-config.json:
        {"model_type": "llama", "quantization": "q0f16"}
    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "model.norm.weight", "shape": [2], "dtype": "float16", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <hex 00 44 00 4a>
      + <hex 00 38 00 3e>
    """
    return _raised(DIFFERS, model, context)


@rule(NOT_CONVERTED, "error", topic="conversion", stage=Stage.LAST, needs=WEIGHTS)
def weight_not_converted(model: Model, context: Context) -> Iterator[Problem]:
    """With `--against` a checkpoint: a tensor of the source has no counterpart.

    Loaders do without some tensors in silence: they take the embedding for a lost head, and zeros
    for a lost bias. A tied head may be absent. A part that converters leave out, or that qlint
    cannot place, such as a vision tower, is a skipped check.

    Options: --against source

    Example source/config.json:
        {"model_type": "llama"}
    Example source/model.safetensors:
        {"model.norm.weight": {"dtype": "F16", "shape": [2], "data_offsets": [0, 4]},
      -  "lm_head.weight": {"dtype": "F16", "shape": [1, 2], "data_offsets": [4, 8]}}
      +  "model.norm.inv_freq": {"dtype": "F16", "shape": [2], "data_offsets": [4, 8]}}
        <hex 00 38 00 3e 00 3c 00 40>
    Example mlc-chat-config.json:
        {"model_type": "llama", "quantization": "q0f16"}
    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "model.norm.weight", "shape": [2], "dtype": "float16", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    Example a.bin:
        <hex 00 38 00 3e>
    """
    return _raised(NOT_CONVERTED, model, context)


def _raised(rule_id: str, model: Model, context: Context) -> Iterator[Problem]:
    return (each.problem for each in context.fidelity(model).differences if each.rule == rule_id)
