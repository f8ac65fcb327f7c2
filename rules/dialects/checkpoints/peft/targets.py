"""Whether PEFT will find a place for each tensor of an adapter, and a tensor for each place."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Item, Problem, Related, Stage, quote, rule
from qlint.rules.checks.architecture.whole_models import and_others, at_name
from qlint.rules.checks.tensors.parts import embeddings, modules_of, row_count, with_most_rows
from qlint.rules.checks.tokenizer.files import read_tokenizer
from qlint.rules.dialects.checkpoints import ADAPTER_CONFIG_NAME
from qlint.rules.dialects.checkpoints.model import Checkpoint
from qlint.rules.dialects.checkpoints.peft.adapter import (
    Adapter,
    endings,
    place_adapter,
    read_adapter,
)
from qlint.rules.dialects.checkpoints.roles import PEFT_PREFIX

_SAVED = "modules_to_save"
#: PEFT adds all of a task's names to the list, and a model has only some of them.
_CLASSIFIERS = ("classifier", "score", "pre_classifier")
_TASK_HEADS = {
    "SEQ_CLS": _CLASSIFIERS,
    "TOKEN_CLS": _CLASSIFIERS,
    "QUESTION_ANS": ("qa_outputs",),
}
#: A resized embedding is often padded to a multiple of this, or of less.
_MOST_PADDING = 128


@rule("adapter-tensor-misnamed", "error", topic="adapters", on=Checkpoint, stage=Stage.CONSEQUENCES)
def adapter_tensor_misnamed(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """An adapter's tensor lacks the prefix `base_model.model.`, or holds the adapter's own name.

    `PeftModel.from_pretrained` does not find it, only warns, and runs the base model unchanged.
    The name `default`, as in `lora_A.default.weight`, passes.

    Example adapter_config.json:
        {"peft_type": "IA3", "target_modules": ["k"]}
    Example adapter_model.safetensors:
      - {"k.ia3_l":
      + {"base_model.model.k.ia3_l":
          {"dtype": "F16", "shape": [4, 1], "data_offsets": [0, 8]}}
    """
    adapter = context.derive(read_adapter, checkpoint)
    if adapter is None or adapter.method is None or context.reported(Cause.NAMES):
        return
    items = [item for module in adapter.modules for item in module.parts.values()]
    bare = [item for item in items if not item.name.startswith(PEFT_PREFIX)]
    labelled = [(item, label) for item, label in adapter.labelled if label != "default"]
    if bare:
        first, count, fault = bare[0], len(bare), f"does not start with {quote(PEFT_PREFIX)}"
    elif labelled:
        (first, label), count = labelled[0], len(labelled)
        fault = f"holds the adapter's name, {quote(label)}"
    else:
        return
    message = f"{quote(first.name)} {fault}, and so will not be loaded{and_others(count)}"
    yield at_name(first, message)._replace(
        help="save the adapter with PeftModel.save_pretrained(), or rename the tensors",
        subject="prefix" if bare else "adapter name",
        covers=(Cause.NAMES,),
    )


@rule(
    "adapter-module-untargeted", "error", topic="adapters", on=Checkpoint, stage=Stage.ARCHITECTURE
)
def adapter_module_untargeted(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """An adapter has tensors for a module that `adapter_config.json` does not choose.

    PEFT builds no layer for them, and drops them without a word. The choice is made by
    `target_modules`, `target_parameters`, `exclude_modules`, `layers_to_transform` and
    `layers_pattern`.

    Example adapter_config.json:
      - {"peft_type": "IA3", "target_modules": ".*q"}
      + {"peft_type": "IA3", "target_modules": ".*k"}
    Example adapter_model.safetensors:
        {"base_model.model.k.ia3_l": {"dtype": "F16", "shape": [4, 1], "data_offsets": [0, 8]}}
    """
    placement = context.derive(place_adapter, checkpoint)
    if placement is None:
        return
    refused = [each for each in placement.placed or () if each.refusal]
    for key in dict.fromkeys(each.refusal or "" for each in refused):
        modules = [each.module for each in refused if each.refusal == key]
        first = modules[0]
        yield Problem(
            (key,),
            f"{key} leaves out {quote(first.name)}, "
            f"so its tensors will not be loaded{and_others(len(modules), 'module')}",
            help="restore the settings that the adapter was trained with",
            related=(Related(first.first.written.name_at, "stored here", first.first.file),),
            file=ADAPTER_CONFIG_NAME,
            on_key=True,
        )


@rule("adapter-setting-invalid", "error", topic="adapters", on=Checkpoint, stage=Stage.ARCHITECTURE)
def adapter_setting_invalid(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """A setting of `adapter_config.json` has the right type, but PEFT fails on it.

    The keys of `rank_pattern` and `alpha_pattern` must be regular expressions, and so must
    `layers_pattern`, and `target_modules` and `exclude_modules` when they are strings. Such a
    target cannot go with `layers_to_transform`, which `layers_pattern` needs. The rank must have no
    decimal point.

    Example adapter_config.json:
      - {"peft_type": "IA3", "target_modules": "*k"}
      + {"peft_type": "IA3", "target_modules": ".*k"}
    Example adapter_model.safetensors:
        {"base_model.model.k.ia3_l": {"dtype": "F16", "shape": [4, 1], "data_offsets": [0, 8]}}
    """
    placement = context.derive(place_adapter, checkpoint)
    if placement is None:
        return
    settings = placement.adapter.settings
    has_layers = settings.get("layers_to_transform") is not None
    if has_layers and isinstance(settings.get("target_modules"), str):
        message = "layers_to_transform cannot be used when target_modules is a string"
        yield Problem(("layers_to_transform",), message, file=ADAPTER_CONFIG_NAME, on_key=True)
    if settings.get("layers_pattern") and not has_layers and placement.adapter.method == "LORA":
        message = "layers_pattern cannot be used without layers_to_transform"
        yield Problem(("layers_pattern",), message, file=ADAPTER_CONFIG_NAME, on_key=True)
    if isinstance(rank := settings.get("r"), float):
        message = f"r is {rank}, and PEFT refuses a decimal point here"
        yield Problem(("r",), message, file=ADAPTER_CONFIG_NAME)
    if bad := placement.bad_pattern:
        is_key = len(bad.at) > 1
        what = f"this key of {bad.at[0]}" if is_key else bad.at[0]
        message = f"{what} is not a regular expression: {bad.reason}"
        yield Problem(bad.at, message, file=ADAPTER_CONFIG_NAME, on_key=is_key)


@rule("adapter-target-unused", "warning", topic="adapters", on=Checkpoint, stage=Stage.ARCHITECTURE)
def adapter_target_unused(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """An entry of `target_modules`, `rank_pattern` or `alpha_pattern` has no tensors.

    Either they were lost, or the base model has no such module, and it was never trained. A key of
    `alpha_pattern` that fits no module leaves the one that was meant at another strength.

    Example adapter_config.json:
      - {"peft_type": "IA3", "target_modules": ["k", "v"]}
      + {"peft_type": "IA3", "target_modules": ["k"]}
    Example adapter_model.safetensors:
        {"base_model.model.k.ia3_l": {"dtype": "F16", "shape": [4, 1], "data_offsets": [0, 8]}}
    """
    placement = context.derive(place_adapter, checkpoint)
    if placement is None or placement.placed is None:
        return
    if any(each.refusal for each in placement.placed):
        return  # the same edit explains both
    adapter = placement.adapter
    # A module that is saved whole or excluded gets no adapter, though a target names it.
    names = [module.name for module in adapter.modules]
    names += [item.name.rpartition(".")[0] for item in adapter.others]
    names += adapter.names("exclude_modules")
    used = {tail for name in names for tail in endings(name)}
    excludes_by_pattern = isinstance(adapter.settings.get("exclude_modules"), str)
    if excludes_by_pattern and adapter.modules:
        return
    for index, target in enumerate(adapter.names("target_modules")):
        if target not in used:
            yield Problem(
                ("target_modules", index),
                f"the adapter has no tensors for the target {quote(target)}",
                help="they were lost, or the base model has no module of that name",
                file=ADAPTER_CONFIG_NAME,
                subject=target,
                group="targets",
            )


@adapter_target_unused.also(on=Checkpoint, stage=Stage.LAST)
def pattern_key_unused(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    placement = context.derive(place_adapter, checkpoint)
    if placement is None or not placement.placed:
        return
    for setting, key in placement.idle_keys:
        if not context.reported(Cause.setting(setting)):
            yield Problem(
                (setting, key),
                f"the key {quote(key)} of {setting} fits no adapted module, so PEFT ignores it",
                help="a key must match the end of a module's name, from one of its dots",
                file=ADAPTER_CONFIG_NAME,
                on_key=True,
                subject=f"{setting}/{key}",
                group=setting,
            )


def _is_within(item: Item, modules: tuple[str, ...]) -> bool:
    """Older releases of PEFT match an ending that starts in the middle of a word."""
    return any(f"{module}." in item.name for module in modules)


def _task_heads(adapter: Adapter) -> tuple[str, ...]:
    return _TASK_HEADS.get(str(adapter.settings.get("task_type")), ())


@rule(
    "adapter-saved-module-missing",
    "warning",
    topic="adapters",
    on=Checkpoint,
    stage=Stage.ARCHITECTURE,
)
def adapter_saved_module_missing(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """`modules_to_save` names a module that the adapter does not hold.

    If the base model has that module, PEFT fails to load the adapter. If not, the name is a slip,
    and the module that was meant was never trained. Of the heads that PEFT lists for a
    classification task, one is enough.

    Example adapter_config.json:
      - {"peft_type": "IA3", "target_modules": ["k"], "modules_to_save": ["lm_head"]}
      + {"peft_type": "IA3", "target_modules": ["k"], "modules_to_save": null}
    Example adapter_model.safetensors:
        {"base_model.model.k.ia3_l": {"dtype": "F16", "shape": [4, 1], "data_offsets": [0, 8]}}
    """
    placement = context.derive(place_adapter, checkpoint)
    if placement is None:
        return
    adapter = placement.adapter
    heads = _task_heads(adapter)
    has_other_head = any(not _is_within(item, _vocabulary_modules()) for item in adapter.others)
    for index, name in enumerate(adapter.names(_SAVED)):
        is_held = any(_is_within(item, (name,)) for item in adapter.others)
        if not is_held and not (name in heads and has_other_head):
            yield Problem(
                (_SAVED, index),
                f"{_SAVED} names {quote(name)}, but the adapter holds no such module",
                help="PEFT fails to load this if the base model has a module of that name",
                file=ADAPTER_CONFIG_NAME,
                subject=name,
                group="absent",
            )


@rule(
    "adapter-saved-module-unlisted",
    "warning",
    topic="adapters",
    on=Checkpoint,
    stage=Stage.ARCHITECTURE,
)
def adapter_saved_module_unlisted(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """An adapter holds a whole weight that `modules_to_save` does not name.

    PEFT writes it over the base model's own, so it stays when the adapter is turned off or swapped.
    Biases and a task's head pass. So do the embedding and the head if they are adapted, or if the
    tokenizer beside them has added tokens in the last rows: PEFT then saves them unasked.
    `save_embedding_layers=True` alone leaves no trace, and gets this warning.

    Example adapter_config.json:
      - {"peft_type": "IA3", "target_modules": ["k"], "modules_to_save": null}
      + {"peft_type": "IA3", "target_modules": ["k"], "modules_to_save": ["norm"]}
    Example adapter_model.safetensors:
        {"base_model.model.k.ia3_l": {"dtype": "F16", "shape": [4, 1], "data_offsets": [0, 8]},
         "base_model.model.norm.weight": {"dtype": "F16", "shape": [4], "data_offsets": [8, 16]}}
    """
    placement = context.derive(place_adapter, checkpoint)
    if placement is None:
        return
    adapter = placement.adapter
    allowed = (*adapter.names(_SAVED), *_task_heads(adapter), "base_layer")
    if _trains_vocabulary(adapter):
        allowed += _vocabulary_modules()
    adapted = {f"{PEFT_PREFIX}{module.name}.weight" for module in adapter.modules}
    weights = (item for item in adapter.others if item.name.endswith(".weight"))
    unlisted = [i for i in weights if i.name not in adapted and not _is_within(i, allowed)]
    has_vocabulary = any(_is_within(item, _vocabulary_modules()) for item in unlisted)
    if has_vocabulary and _was_resized(checkpoint, context):
        unlisted = [item for item in unlisted if not _is_within(item, _vocabulary_modules())]
    if unlisted:
        first = unlisted[0]
        yield Problem(
            (_SAVED,) if _SAVED in adapter.settings else (),
            f"{_SAVED} does not name {quote(first.name)}, "
            f"which will overwrite the base model's own{and_others(len(unlisted))}",
            help=f"add its module to {_SAVED}, to keep it apart from the base model",
            related=(Related(first.written.name_at, "stored here", first.file),),
            file=ADAPTER_CONFIG_NAME,
            subject=_SAVED,
        )


def _trains_vocabulary(adapter: Adapter) -> bool:
    """PEFT then saves both the embedding and the head."""
    names = [*adapter.names(_SAVED), *(module.name for module in adapter.modules)]
    has_tokens = adapter.settings.get("trainable_token_indices")
    return bool(has_tokens) or any(name.endswith(_vocabulary_modules()) for name in names)


def _was_resized(checkpoint: Checkpoint, context: Context) -> bool:
    """Whether the tokenizer's added tokens take the last rows of the saved embedding."""
    embedding = with_most_rows(context.derive(embeddings, checkpoint))
    rows = row_count(embedding) if embedding else None
    tokenizer = context.derive(read_tokenizer, checkpoint)
    if rows is None or tokenizer is None or not tokenizer.vocabulary.added:
        return False
    last = tokenizer.vocabulary.last
    last_added = max(token.id for token in tokenizer.vocabulary.added.values())
    is_appended = last is None or last.id < last_added
    return is_appended and 0 < rows - last_added <= _MOST_PADDING


def _vocabulary_modules() -> tuple[str, ...]:
    return (*modules_of("embedding"), *modules_of("head"))
