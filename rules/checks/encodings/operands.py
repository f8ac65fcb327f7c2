"""The ids under which each dialect checks the encodings of an operation's weight and bias."""

from qlint.api import Stage, declare_rule

#: A fused kernel allows this much between a bias's scale and the product.
BIAS_TOLERANCE = 0.01

bias_scale_mismatch = declare_rule(
    "bias-scale-mismatch",
    "warning",
    """The scale of an int32 bias is more than 1% from its input's scale times its weight's.

    A fused Conv or Gemm adds the integers as they are and ignores the declared scale, so the model
    is right unoptimized and wrong on a device. The usual cause is a bias that layers share. For
    Gemm, the product may be multiplied by `beta`. onnxruntime's quantizer does that and resets
    `beta`, which gives a note. In `litert`, the bias must also move by over one output step.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (int8[1, 2] xq, int8[2, 1] wq, int32[1] bq) => (float[1, 1] y)
      - <float xs = {0.5}, float ws = {0.25}, float bs = {0.25}> {
      + <float xs = {0.5}, float ws = {0.25}, float bs = {0.125}> {
          x = DequantizeLinear(xq, xs)
          w = DequantizeLinear(wq, ws)
          b = DequantizeLinear(bq, bs)
          y = Gemm(x, w, b)
        }
    """,
    topic="encodings",
    stage=Stage.LAST,
)

scale_axis_not_channel = declare_rule(
    "scale-axis-not-channel",
    "warning",
    """A weight has a scale for each input channel, where one for each output is expected.

    The two axes have the same length, so the model loads, and each scale multiplies the wrong
    values. In `onnx`, the output channel is axis 0 for Conv and for Gemm with `transB`, and else
    the last. An absent `axis` means 1. Blocked weights are left alone.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1, 2] x) => (float[1, 2] y)
        <int8[2, 2] q = {1, 2, 3, 4}, float[2] scale = {0.5, 0.25}> {
      -   w = DequantizeLinear<axis = 0>(q, scale)
      +   w = DequantizeLinear<axis = 1>(q, scale)
          y = MatMul(x, w)
        }
    """,
    topic="encodings",
    stage=Stage.HINTS,
)
