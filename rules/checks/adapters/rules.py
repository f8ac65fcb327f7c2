"""The ids under which each dialect checks its adapters."""

from qlint.api import Stage, declare_rule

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
    topic="adapters",
    stage=Stage.ARCHITECTURE,
)
