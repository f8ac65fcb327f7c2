"""A qlint plugin with one rule, which works on every dialect that lists dtypes."""

from collections.abc import Iterator

from qlint.api import Context, Model, Problem, quote, rule


@rule("no-float64", "warning")
def no_float64(model: Model, context: Context) -> Iterator[Problem]:
    """A tensor is float64.

    Our phones have no 64-bit kernels, so the layer would fall back to the CPU.

    Example metadata.yaml:
        model_files:
      -   net.onnx: {inputs: {x: {shape: [4], dtype: float64}}, outputs: {}}
      +   net.onnx: {inputs: {x: {shape: [4], dtype: float32}}, outputs: {}}
    """
    for tensor in model.tensors:
        dtype = model.dtypes.get(tensor.dtype or "")
        if dtype and dtype.name == "float64":
            yield Problem(
                tensor.dtype_at,
                f"{quote(tensor.name)} is float64",
                help="convert it to float32 before exporting",
            )
