"""The ids under which each dialect holds its settings against the model."""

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
    topic="settings",
    stage=Stage.HINTS,
    needs="config",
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
    topic="settings",
    stage=Stage.HINTS,
)

vocab_size_mismatch = declare_rule(
    "vocab-size-mismatch",
    "error",
    """`vocab_size` in a model's config is not the number of rows in its token embedding.

    The embedding was resized and the old `config.json` or `mlc-chat-config.json` kept. transformers
    refuses such a model. There, extra rows pass if the output head has `vocab_size` rows, or if
    another setting accounts for them. Where the architecture has a table, `tensor-shape-mismatch`
    reports this. `genai_config.json` is held against its ONNX decoder. In `gguf` it is a warning,
    for a `vocab_size` that is not the length of the token list.

    Example config.json:
      - {"model_type": "acme", "vocab_size": 3}
      + {"model_type": "acme", "vocab_size": 4}
    Example model.safetensors:
        {"model.embed_tokens.weight": {"dtype": "F16", "shape": [4, 2], "data_offsets": [0, 16]}}
    """,
    topic="settings",
    stage=Stage.HINTS,
)
