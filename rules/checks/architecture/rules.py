"""A model's tensors against those that its configuration implies."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Model, Problem, Stage, rule
from qlint.rules.checks.architecture.description import CHECK, description_of
from qlint.rules.checks.architecture.problems import problems_of
from qlint.rules.checks.architecture.verdict import examine


@rule("tensor-missing", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def tensor_missing(model: Model, context: Context) -> list[Problem]:
    """The configuration implies a tensor that the model lacks.

    transformers only warns, and fills the tensor with random values, so the model loads and gives
    wrong output. If one setting explains every difference, the finding names it with the value that
    would fit. The tensors are known from a table for the architecture, and in a TensorFlow.js model
    from its layers.

    Example config.json:
        {"model_type": "olmo", "architectures": ["OlmoForCausalLM"], "num_hidden_layers": 1,
         "tie_word_embeddings": true}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "model.embed_tokens.weight": "model-1.safetensors",
          "model.layers.0.self_attn.q_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.k_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.v_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.o_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.gate_proj.weight": "model-1.safetensors",
      +   "model.layers.0.mlp.up_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.down_proj.weight": "model-1.safetensors"}}
    """
    return problems_of("missing", model, context)


@rule("tensor-unexpected", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def tensor_unexpected(model: Model, context: Context) -> list[Problem]:
    """The model holds a tensor that its configuration has no place for.

    transformers only warns, and runs the model without it. The usual causes are a wrong
    `model_type`, a switch such as `attention_bias`, and too few layers or experts. Old buffers,
    tied copies, the heads of other classes and layers for multi-token prediction are allowed. One
    `model.` too many before every name is a warning, since transformers 5 drops it. In `gguf` the
    rule is a warning, except for a layer beyond `block_count`.

    Example config.json:
        {"model_type": "olmo", "architectures": ["OlmoForCausalLM"], "num_hidden_layers": 1,
         "tie_word_embeddings": true}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "model.embed_tokens.weight": "model-1.safetensors",
          "model.layers.0.self_attn.q_proj.weight": "model-1.safetensors",
      -   "model.layers.0.self_attn.q_norm.weight": "model-1.safetensors",
          "model.layers.0.self_attn.k_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.v_proj.weight": "model-1.safetensors",
          "model.layers.0.self_attn.o_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.gate_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.up_proj.weight": "model-1.safetensors",
          "model.layers.0.mlp.down_proj.weight": "model-1.safetensors"}}
    """
    return problems_of("unexpected", model, context)


@rule("tensor-shape-mismatch", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def tensor_shape_mismatch(model: Model, context: Context) -> list[Problem]:
    """A tensor has another shape than the configuration implies.

    The loader refuses the model. A quantized weight is compared by the shape that it unpacks to. If
    one setting explains every difference, the finding names it with the value that would fit. A
    shard index has no shapes, so this needs the shards. In a TensorFlow.js model, each layer's
    settings and its input give the shapes.

    Example config.json:
        {"model_type": "olmo", "architectures": ["OlmoModel"], "num_hidden_layers": 0,
      -  "hidden_size": 4, "vocab_size": 6}
      +  "hidden_size": 4, "vocab_size": 8}
    Example model.safetensors:
        {"embed_tokens.weight": {"dtype": "F16", "shape": [8, 4], "data_offsets": [0, 64]}}
    """
    return problems_of("misshapen", model, context)


@rule("size-impossible", "error", topic="architecture", stage=Stage.ARCHITECTURE, needs=CHECK)
def size_impossible(model: Model, context: Context) -> Iterator[Problem]:
    """A size that the architecture builds its tensors from is negative, or it has no heads.

    The loader cannot make the model. A setting that the architecture's table does not compute
    with passes, as the head count of 0 does in a Mamba model.

    Example model.gguf:
        <a tiny llama>
      - llama.attention.head_count = 0
      + llama.attention.head_count = 4
    """
    description = description_of(model, context)
    if description is None:
        return
    for setting in context.derive(examine, model).impossible:
        name = description.label(setting.key)
        if not context.reported(Cause.setting(setting.key[-1])):
            yield Problem(
                description.place(setting.key),
                f"{name} is {setting.value}, but {description.architecture} needs it above 0",
                file=description.file,
                subject=name,
                covers=(Cause.ARCHITECTURE, Cause.setting(setting.key[-1])),
            )
