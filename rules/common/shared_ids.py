"""Ids under which several dialects report, each with a check of its own."""

from qlint.api import Stage, declare_rule

config_mismatch = declare_rule(
    "config-mismatch",
    "warning",
    """The configuration beside a manifest describes another model.

    One of the two was copied from elsewhere. `mlc-chat-config.json` and `config.json` are compared
    on quantization, layer count and hidden size, and `genie_config.json` on context size,
    vocabulary, head size, rope size and the number of parts. `genai_config.json` is held against
    its ONNX decoder. Reported once for a manifest.

    It is an error where the architecture's table confirms a wrong layer count or hidden size, and
    where `config.json` says nothing of a checkpoint's packed tensors.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 64, "records": [
          {"name": "model.embed_tokens.weight", "shape": [4, 8], "dtype": "float16",
           "format": "raw", "nbytes": 64, "byteOffset": 0}]}]}
    Example mlc-chat-config.json:
      - {"quantization": "q0f16", "model_config": {"hidden_size": 16}}
      + {"quantization": "q0f16", "model_config": {"hidden_size": 8}}
    """,
    stage=Stage.HINTS,
    needs="config",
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
    stage=Stage.CONSEQUENCES,
    needs="graph",
)

shard_sequence_gap = declare_rule(
    "shard-sequence-gap",
    "warning",
    """Shard names of the form K-of-M do not cover their set.

    A shard was dropped from the manifest, or two exports are mixed. A `safetensors` index may
    count from 0 or from 1. In `tfjs` the order matters too, because the files are joined.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "a": "model-00001-of-00003.safetensors",
      +   "b": "model-00002-of-00003.safetensors",
          "c": "model-00003-of-00003.safetensors"}}
    """,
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
    stage=Stage.LATE_CONSEQUENCES,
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
    stage=Stage.CONSEQUENCES,
)

too_few_experts = declare_rule(
    "too-few-experts",
    "error",
    """A model sends each token to more experts than it has.

    transformers loads the model, which fails at its first forward pass.

    Example config.json:
      - {"model_type": "acme", "num_local_experts": 2, "num_experts_per_tok": 4}
      + {"model_type": "acme", "num_local_experts": 2, "num_experts_per_tok": 2}
    Example model.safetensors:
        {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """,
    stage=Stage.HINTS,
)

adapter_pair_mismatch = declare_rule(
    "adapter-pair-mismatch",
    "error",
    """A module's `lora_A` has no `lora_B`, or the reverse, or the two differ in rank.

    An absent half keeps its initial values, so the module's training is lost. With unequal ranks
    the adapter does not load. `gguf` calls the halves `lora_a` and `lora_b`.

    Example adapter_model.safetensors:
        {"base_model.model.q.lora_A.weight":
          {"dtype": "F16", "shape": [1, 4], "data_offsets": [0, 8]}
      + ,"base_model.model.q.lora_B.weight":
      +   {"dtype": "F16", "shape": [4, 1], "data_offsets": [8, 16]}
        }
    """,
    stage=Stage.ARCHITECTURE,
)
