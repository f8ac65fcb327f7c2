"""The whole modules that an adapter carries, against `modules_to_save`."""

from collections.abc import Iterator

from qlint.api import Context, Item, Problem, Related, Stage, quote, rule
from qlint.rules.checks.architecture.whole_models import and_others
from qlint.rules.checks.tensors.parts import embeddings, modules_of, row_count, with_most_rows
from qlint.rules.checks.tokenizer.files import read_tokenizer
from qlint.rules.dialects.safetensors import ADAPTER_CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.peft.adapter import Adapter
from qlint.rules.dialects.safetensors.peft.matching import compare
from qlint.rules.dialects.safetensors.roles import PEFT_PREFIX

_KEY = "modules_to_save"
#: PEFT adds all of a task's names to the list, and a model has only some of them.
_CLASSIFIERS = ("classifier", "score", "pre_classifier")
_TASK_HEADS = {
    "SEQ_CLS": _CLASSIFIERS,
    "TOKEN_CLS": _CLASSIFIERS,
    "QUESTION_ANS": ("qa_outputs",),
}
#: A resized embedding is often padded to a multiple of this, or of less.
_MOST_PADDING = 128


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
    comparison = context.derive(compare, checkpoint)
    if comparison is None:
        return
    adapter = comparison.adapter
    heads = _task_heads(adapter)
    has_other_head = any(not _is_within(item, _vocabulary_modules()) for item in adapter.others)
    for index, name in enumerate(adapter.names(_KEY)):
        is_held = any(_is_within(item, (name,)) for item in adapter.others)
        if not is_held and not (name in heads and has_other_head):
            yield Problem(
                (_KEY, index),
                f"{_KEY} names {quote(name)}, but the adapter holds no such module",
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
    comparison = context.derive(compare, checkpoint)
    if comparison is None:
        return
    adapter = comparison.adapter
    allowed = (*adapter.names(_KEY), *_task_heads(adapter), "base_layer")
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
            (_KEY,) if _KEY in adapter.settings else (),
            f"{_KEY} does not name {quote(first.name)}, "
            f"which will overwrite the base model's own{and_others(len(unlisted))}",
            help=f"add its module to {_KEY}, to keep it apart from the base model",
            related=(Related(first.written.name_at, "stored here", first.file),),
            file=ADAPTER_CONFIG_NAME,
            subject=_KEY,
        )


def _trains_vocabulary(adapter: Adapter) -> bool:
    """PEFT then saves both the embedding and the head."""
    names = [*adapter.names(_KEY), *(module.name for module in adapter.modules)]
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
