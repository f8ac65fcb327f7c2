"""What training leaves in a checkpoint, or beside it, when the model is saved as it was run."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from qlint.api import Cause, Context, Item, Problem, Stage, quote, rule, value_at
from qlint.rules.checks.architecture.description import description_of
from qlint.rules.checks.architecture.rules import tensor_unexpected
from qlint.rules.checks.architecture.whole_models import and_others, at_name, loaded_as
from qlint.rules.dialects.checkpoints import ADAPTER_CONFIG_NAME
from qlint.rules.dialects.checkpoints.model import Checkpoint
from qlint.rules.dialects.checkpoints.roles import (
    PEFT_PREFIX,
    model_config,
    severity_under,
    transformers_config,
)

#: Steps that no model gives to a module of its own, with what adds them.
_INNER_WRAPPERS = {
    "_orig_mod.": "torch.compile",
    "_checkpoint_wrapped_module.": "activation checkpointing",
    "_fsdp_wrapped_module.": "FSDP",
    "_forward_module.": "Lightning Fabric",
}
#: These could be a model's own modules, unless they stand before every name.
_OUTER_WRAPPERS = {
    "model": {"module.": "DistributedDataParallel", PEFT_PREFIX: "PEFT"},
    "adapter": {"module.": "DistributedDataParallel", PEFT_PREFIX * 2: "applying PEFT twice"},
}
_LORA_STEP = r"\.(?:lora_(?:embedding_)?[AB]|base_layer)(?:\.|$)"

_PREFIX = "model."
_DOUBLED = "model.model.layers."


def _has_own_lora(config: dict[str, Any]) -> bool:
    """Some designs keep an adapter apart on purpose. Latent attention only borrows the word."""
    keys = (key for key, value in config.items() if value)
    return any("lora" in key and not key.endswith("_lora_rank") for key in keys)


def _unmerged(items: Sequence[Item]) -> list[Item]:
    suspects = (item for item in items if ".lora_" in item.name or ".base_layer." in item.name)
    return [item for item in suspects if re.search(_LORA_STEP, item.name)]


@rule("tensor-name-wrapped", "error", topic="architecture", on=Checkpoint, stage=Stage.RELATIONS)
def tensor_name_wrapped(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """Tensor names hold a step that a training wrapper added, such as `_orig_mod.` or `module.`.

    The wrapper was saved in place of the model inside it. The loader finds none of these tensors,
    only warns, and runs with random weights. Applies to transformers and diffusers models, and to
    PEFT adapters.

    Example config.json:
        {"model_type": "acme"}
    Example model.safetensors:
      - {"_orig_mod.head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
      + {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    whole = context.derive(loaded_as, checkpoint)
    if whole is None:
        return
    items = context.inventory(checkpoint).items
    suspects = [item for item in items if "_mod" in item.name]
    for step, source in _INNER_WRAPPERS.items():
        if wrapped := [item for item in suspects if f".{step}" in f".{item.name}"]:
            yield _wrapped(wrapped, step, source)
            return
    config = context.derive(model_config, checkpoint)
    for step, source in _OUTER_WRAPPERS[whole].items():
        if items and all(item.name.startswith(step) for item in items):
            yield _wrapped(items, step, source)._replace(severity=severity_under(config))


def _wrapped(items: Sequence[Item], step: str, source: str) -> Problem:
    first = min(items, key=lambda item: item.name)
    message = (
        f"{quote(first.name)} has {quote(step)} in its name, "
        f"and so will not be loaded{and_others(len(items))}"
    )
    advice = f"this comes from {source}: save the model inside the wrapper, or rename the tensors"
    if step == PEFT_PREFIX:
        advice = "this comes from PEFT: save the result of merge_and_unload()"
    return at_name(first, message)._replace(help=advice, subject=step, covers=(Cause.NAMES,))


@rule("lora-not-merged", "error", topic="adapters", on=Checkpoint, stage=Stage.CONSEQUENCES)
def lora_not_merged(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """A full model's checkpoint still has the `lora_A`, `lora_B` and `base_layer` names of PEFT.

    The loader drops the adapter, finds no weight for any adapted layer, and only warns. A model
    whose config has LoRA settings of its own passes.

    Example config.json:
        {"model_type": "acme"}
    Example model.safetensors:
      - {"head.base_layer.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
      + {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    config = context.derive(model_config, checkpoint)
    if config is None or _has_own_lora(config) or context.reported(Cause.NAMES):
        return
    if unmerged := _unmerged(context.inventory(checkpoint).items):
        first = min(unmerged, key=lambda item: item.name)
        message = (
            f"{quote(first.name)} belongs to a LoRA layer that was not merged, "
            f"and will not be loaded{and_others(len(unmerged))}"
        )
        yield at_name(first, message)._replace(
            help="save the result of merge_and_unload(), or save the adapter alone",
            severity=severity_under(config),
            subject="lora",
            covers=(Cause.NAMES,),
        )


@rule("adapter-beside-model", "warning", topic="adapters", on=Checkpoint)
def adapter_beside_model(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """A PEFT adapter lies in the folder of a full model.

    Wherever PEFT is installed, transformers applies it on load without a word. If the model is the
    result of merging that adapter, it is applied twice. A model whose config has LoRA settings of
    its own passes.

    Example config.json:
        {"model_type": "acme"}
    Example model.safetensors:
        {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    Example adapter_config.json:
      - {"peft_type": "LORA", "r": 8, "target_modules": ["head"]}
    """
    config = transformers_config(checkpoint, context)
    if config is None or _has_own_lora(config):
        return
    if value_at(context.neighbours.data(ADAPTER_CONFIG_NAME, "adapter"), ("peft_type",)):
        yield Problem(
            ("peft_type",),
            "transformers will apply this adapter on top of the full model in the same folder",
            help="if the model is already merged, move the adapter to a folder of its own",
            file=ADAPTER_CONFIG_NAME,
            on_key=True,
            subject="adapter",
        )


@tensor_unexpected.also(on=Checkpoint, stage=Stage.LATE_CONSEQUENCES)
def doubled_prefix(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    if not checkpoint.is_whole_model:
        return
    if not all(tensor.name.startswith(_PREFIX) for tensor in checkpoint.tensors):
        return
    first = next((each for each in checkpoint.tensors if each.name.startswith(_DOUBLED)), None)
    if first is None or context.reported(Cause.NAMES):
        return
    description = description_of(checkpoint, context)
    if description is not None and description.doubt is None:
        yield Problem(
            first.name_at,
            f"every name has one {quote(_PREFIX)} too many, as in {quote(first.name)}",
            help="transformers 5 drops it, but transformers 4 loads none of these tensors",
            severity="warning",
            on_key=True,
            subject=_PREFIX,
            covers=(Cause.NAMES,),
        )
