"""What `--against` finds in a model's tensors."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from qlint.api import Context, Model, Problem, Stage, rule

if TYPE_CHECKING:
    from qlint.rules.checks.changes.inventories import Compared


@rule("io-changed", "error", topic="changes", stage=Stage.LAST)
def io_changed(model: Model, context: Context) -> Iterable[Problem]:
    """With `--against`: an input or an output is not what it was.

    It is gone or renamed, or has another shape or dtype, or there is a new input. An app that was
    written for the old model fails with this one. Another scale or zero point is a warning, since
    an app may read those from the model. A new output, a new graph, and another name for a
    dynamic axis are not reported.

    Options: --against old

    Example old/metadata.yaml:
        model_files:
          net.tflite:
            inputs:
              image: {shape: [1, 224, 224, 3], dtype: float32}
            outputs:
              scores: {shape: [1, 10], dtype: float32}
    Example metadata.yaml:
        model_files:
          net.tflite:
            inputs:
      -       pixels: {shape: [1, 224, 224, 3], dtype: float32}
      +       image: {shape: [1, 224, 224, 3], dtype: float32}
            outputs:
              scores: {shape: [1, 10], dtype: float32}
    """
    return _compared(model, context).of_ports() if context.earlier else ()


@rule("tensors-changed", "warning", topic="changes", stage=Stage.LAST)
def tensors_changed(model: Model, context: Context) -> Iterable[Problem]:
    """With `--against`: tensors are gone, renamed or reshaped.

    Names that differ only in their numbers get one finding, and so does a whole layer or a common
    rename. New tensors and other dtypes are not reported, and `--show` lists them.

    Options: --against old

    Example old/model.safetensors:
        {"a": {"dtype": "F16", "shape": [2, 4], "data_offsets": [0, 16]}}
    Example model.safetensors:
      - {"a": {"dtype": "F16", "shape": [4, 2], "data_offsets": [0, 16]}}
      + {"a": {"dtype": "BF16", "shape": [2, 4], "data_offsets": [0, 16]}}
    """
    return _compared(model, context).of_tensors() if context.earlier else ()


@rule("range-jump", "warning", topic="changes", stage=Stage.LAST)
def range_jump(model: Model, context: Context) -> Iterable[Problem]:
    """With `--against`: a scale or a measured maximum moved more than 16 times, or to 0.

    Calibrating again moves a range a little. A jump points to an outlier in the data, or to a
    layer that the data did not reach. `range-jump-factor` in the configuration sets the factor.
    Slots that nothing reads are exempt, and so is a tensor whose dtype has changed.

    Options: --against old

    Example old/run_hooks_maxabs.json:
        {"GlobalRank": null, "LocalRank": null, "Mode": "DynamicRange", "Nodes": {
          "lm_head": {"inputs": [[[6.5]]], "params": {"weight": [[0.25]]}}}}
    Example run_hooks_maxabs.json:
        {"GlobalRank": null, "LocalRank": null, "Mode": "DynamicRange", "Nodes": {
      -   "lm_head": {"inputs": [[[416.0]]], "params": {"weight": [[0.25]]}}}}
      +   "lm_head": {"inputs": [[[7.5]]], "params": {"weight": [[0.25]]}}}}
    """
    if context.earlier is None:
        return ()
    return _compared(model, context).of_ranges(context.settings["range-jump-factor"])


def _compared(model: Model, context: Context) -> "Compared":
    from qlint.rules.checks.changes.inventories import Compared

    return context.derive(Compared, model)
