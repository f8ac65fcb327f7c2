"""The ids under which each dialect checks its own kind of graph."""

from qlint.api import Stage, declare_rule

ir_version_too_old = declare_rule(
    "ir-version-too-old",
    "warning",
    """A model holds a type or an opset that is newer than the version of its format.

    onnxruntime runs it, but `onnx.checker` and the tools that call it refuse it. Float8 needs IR
    version 9, and int4 needs 10. Reported once for a model. In `coreml` it is an error: the opset
    `CoreML7` needs specification version 8, and so on.

    Example model.onnx:
      - <ir_version: 9, opset_import: ["": 21]>
      + <ir_version: 10, opset_import: ["": 21]>
        net () => (uint4[2] w) <uint4[2] w = {33}> {}
    """,
    topic="graphs",
    stage=Stage.RELATIONS,
)

op_shape_mismatch = declare_rule(
    "op-shape-mismatch",
    "error",
    """The operands and the result of an operation do not fit.

    In `espresso`, each layer of the `.net` is checked against the shapes of its blobs: channels,
    inner products, broadcasts, concatenations and element counts. In `mx-dump`, operations are
    recovered from the names `input`, `weight`, `other` and `output`. In `onnx`, the bias of a
    QLinearConv is checked. Checks that an unseen variant of the operation could fail, such as a
    convolution's output size or a norm, are warnings.

    Example model.espresso.net:
        {"format_version": 200, "layers": [
          {"name": "fc", "type": "inner_product", "bottom": "x", "top": "y", "nB": 8, "nC": 4}]}
    Example model.espresso.shape:
        {"layer_shapes": {
          "x": {"n": 1, "k": 8, "h": 1, "w": 1},
      -   "y": {"n": 1, "k": 5, "h": 1, "w": 1}}}
      +   "y": {"n": 1, "k": 4, "h": 1, "w": 1}}}
    """,
    topic="graphs",
    stage=Stage.CONSEQUENCES,
    needs="graph",
)

value_info_mismatch = declare_rule(
    "value-info-mismatch",
    "warning",
    """A constant or a value of a graph is declared with another shape or type than it has.

    The declaration is left over from before an edit. `onnx.checker` refuses the model. onnxruntime
    ignores it in `value_info`, but refuses it on an input, which makes it an error. An empty shape
    in `value_info` passes, since writers use it for one that they do not state. In `openvino`,
    a port differs from its constant or from the other end of its edge. OpenVINO ignores ports.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[2] x) => (float[2] y)
      - <float[2] bias = {1.0, 2.0}, float[3] bias>
      + <float[2] bias = {1.0, 2.0}, float[2] bias>
        { y = Add(x, bias) }
    """,
    topic="graphs",
    stage=Stage.LAST,
)

kv_pair_missing = declare_rule(
    "kv-pair-missing",
    "error",
    """A cache tensor lacks its other half: an `_in` its `_out`, or a key its value.

    The runtime cannot carry that layer's cache from one step to the next. A prefill variant with
    cache outputs and no cache inputs at all is fine. Whisper's `k_cache_*` and `v_cache_*` are
    checked too. In `onnx`, a past input has no present output: a warning, unless
    `genai_config.json` names them.

    Example metadata.yaml:
        model_files:
          part1_of_1.bin:
            inputs:
              past_key_0_in: {shape: [2, 1, 8, 15], dtype: uint8}
              past_value_0_in: {shape: [2, 1, 15, 8], dtype: uint8}
            outputs:
              past_key_0_out: {shape: [2, 1, 8, 1], dtype: uint8}
      +       past_value_0_out: {shape: [2, 1, 1, 8], dtype: uint8}
    """,
    topic="graphs",
    stage=Stage.RELATIONS,
)

kv_shape_mismatch = declare_rule(
    "kv-shape-mismatch",
    "error",
    """A cache tensor has the wrong past length, output length or layout.

    Values are [heads, 1, length, head size], and keys have the last two axes swapped. An output
    holds the new tokens only. An input holds the context less the new tokens, or the whole context
    if the cache is updated in place. In Whisper, an output has the shape of its input. In `onnx` it
    is a warning, for a past and a present that differ in heads or head size.

    Example metadata.yaml:
        model_files:
          ar1_cl16_1_of_1:
            inputs:
      -       past_key_0_in: {shape: [2, 1, 15, 8], dtype: uint8}
      +       past_key_0_in: {shape: [2, 1, 8, 15], dtype: uint8}
              past_value_0_in: {shape: [2, 1, 15, 8], dtype: uint8}
            outputs:
              past_key_0_out: {shape: [2, 1, 8, 1], dtype: uint8}
              past_value_0_out: {shape: [2, 1, 1, 8], dtype: uint8}
    """,
    topic="graphs",
    stage=Stage.CONSEQUENCES,
)

input_undefined = declare_rule(
    "input-undefined",
    "error",
    """A node or graph output reads a value that nothing provides.

    It is no input, initializer or node result of its graph or of one around it, or the nodes form
    a cycle. The model does not load. The usual cause is an edit that renamed or removed a node.
    In `litert`, the order of the operators counts, and a weight may have lost its data.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[4] x) => (float[4] y) {
          hidden = Relu(x)
      -   y = Neg(hiden)
      +   y = Neg(hidden)
        }
    """,
    topic="graphs",
    stage=Stage.LATE_VALUES,
)
