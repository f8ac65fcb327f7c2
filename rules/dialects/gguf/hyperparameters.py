"""A model's hyperparameters against each other."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Related, Stage, plural
from qlint.rules.checks.settings.hyperparameters import hyperparameter_invalid
from qlint.rules.checks.settings.rules import surplus_experts, too_few_experts, uneven_heads
from qlint.rules.dialects.gguf.keys import LAYERED_SETTINGS, key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import UNSOUND, GgufSettings, settings_of

_HEADS, _KV_HEADS = "attention.head_count", "attention.head_count_kv"
_ROTATE_WHOLE_HEADS = ("llama", "deci", "falcon")
#: As the tables name them.
_SIZE_A_HEAD = (
    "embedding_length",
    "attention_head_count",
    "attention_head_count_kv",
    "attention_key_length",
    "rope_dimension_count",
)


def _sound_settings(gguf: Gguf, context: Context) -> GgufSettings | None:
    return None if context.reported(UNSOUND) else settings_of(gguf, context)


@hyperparameter_invalid.also(on=Gguf, stage=Stage.LATE_VALUES)
def impossible_counts(gguf: Gguf, context: Context) -> Iterator[Problem]:
    if settings := _sound_settings(gguf, context):
        yield from list(_layers(settings)) or [*_heads(settings), *_experts(settings)]


def _problem(settings: GgufSettings, name: str, complaint: str, *others: str) -> Problem:
    key = settings.key(name)
    written = [settings.key(each) for each in others if settings.key(each) in settings.metadata]
    related = tuple(Related(key_at(each), each) for each in written)
    return Problem(key_at(key), f"{key} {complaint}", related=related, covers=(UNSOUND,))


def _layers(settings: GgufSettings) -> Iterator[Problem]:
    count = settings.integer("block_count")
    if count is None:
        return
    if count == 0:
        yield _problem(settings, "block_count", "is 0, but a model needs layers")
        return
    if (extra := settings.integer("nextn_predict_layers") or 0) > count:
        complaint = f"is {extra}, but they are counted among the {plural(count, 'layer')}"
        yield _problem(settings, "nextn_predict_layers", complaint, "block_count")
    for name in filter(settings.is_read, LAYERED_SETTINGS):
        length = settings.metadata.length(settings.key(name))
        if length is not None and length != count:
            complaint = f"has {plural(length, 'entry')}, but the model has {plural(count, 'layer')}"
            yield _problem(settings, name, complaint, "block_count")._replace(group=length)


def _heads(settings: GgufSettings) -> Iterator[Problem]:
    heads, kv_heads = settings.by_layer(_HEADS), settings.by_layer(_KV_HEADS)
    if not heads or not kv_heads:
        return
    for layer in range(max(len(heads), len(kv_heads))):
        count = settings.located(_HEADS, heads[layer % len(heads)])
        kv_count = settings.located(_KV_HEADS, kv_heads[layer % len(kv_heads)])
        if problem := next(uneven_heads(kv_count, count), None):
            where = f" in layer {layer}" if len(heads) > 1 or len(kv_heads) > 1 else ""
            covers = UNSOUND, Cause.setting(kv_count.key)
            yield problem._replace(message=problem.message + where, covers=covers)
            return


def _experts(settings: GgufSettings) -> Iterator[Problem]:
    experts, used = settings.integer("expert_count") or 0, settings.by_layer("expert_used_count")
    if experts and used and not any(used):
        complaint = f"is 0, so none of the {plural(experts, 'expert')} is used"
        yield _problem(settings, "expert_used_count", complaint, "expert_count")
    elif experts and not used:
        complaint = f"is {experts}, but {settings.key('expert_used_count')} is absent"
        yield _problem(settings, "expert_count", complaint)


@too_few_experts.also(on=Gguf, stage=Stage.RELATIONS)
def more_experts_used(gguf: Gguf, context: Context) -> Iterator[Problem]:
    settings = _sound_settings(gguf, context)
    if settings is None:
        return
    # To llama.cpp an absent count is 0, and one expert is not a dense model.
    experts = settings.located("expert_count", settings.integer("expert_count") or 0)
    most = max(settings.by_layer("expert_used_count"), default=0)
    used = settings.located("expert_used_count", most)
    for problem in surplus_experts(used, experts):
        related = problem.related if experts.key in settings.metadata else ()
        yield problem._replace(related=related, covers=(UNSOUND, Cause.setting(used.key)))


@hyperparameter_invalid.also(on=Gguf, stage=Stage.HINTS)
def head_size(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """It runs late, since a wrong width or head count, which the tensors show, upsets it too."""
    settings = _sound_settings(gguf, context)
    misshapen = (Cause.misshapen(item.name) for item in context.inventory(gguf).items)
    if settings is None or context.reported(*map(Cause.setting, _SIZE_A_HEAD), *misshapen):
        return
    heads, rotated = settings.by_layer(_HEADS), settings.integer("rope.dimension_count")
    if not heads or heads[0] < 1 or rotated is None or not settings.rotates:
        return
    size = settings.integer("attention.key_length")
    if size is None:
        size = (settings.integer("embedding_length") or 0) // heads[0]
    if rotated > size or (rotated < size and settings.architecture in _ROTATE_WHOLE_HEADS):
        complaint = f"is {rotated}, but a head has {plural(size, 'dimension')}"
        yield _problem(settings, "rope.dimension_count", complaint, "attention.key_length", _HEADS)
