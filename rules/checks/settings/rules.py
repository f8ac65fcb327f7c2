"""The rules on a model's settings, for every dialect that reads them."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from qlint.api import (
    Cause,
    Context,
    Former,
    Model,
    Path,
    Problem,
    Related,
    Setting,
    Severity,
    Shown,
    Stage,
    declare_rule,
    plural,
    rule,
)
from qlint.rules.checks.architecture.verdict import examine
from qlint.rules.checks.settings.shown import misfit, shown_sizes
from qlint.rules.companions import MODEL_CONFIG

#: A setting, and the size that the model has in its place.
_Mismatch = tuple[Setting, Shown]


#: How a message says the fields of `ModelSettings` that it does not count.
_WORDS = {"width": "hidden size"}
_COUNTED = {"layers": "layer", "heads": "head", "kv_heads": "key-value head", "experts": "expert"}


class Difference(NamedTuple):
    config_says: str
    manifest_has: str
    at: Path
    config_at: Path


def _mismatches(model: Model, context: Context) -> dict[str, _Mismatch]:
    """By field. Where the architecture's table reads a setting, the table alone decides."""
    settings = context.model_settings(model)
    if settings is None:
        return {}
    found = {}
    for field, shown in context.derive(shown_sizes, model).items():
        setting = getattr(settings, field)
        if (other := misfit(setting, shown)) is None:
            continue
        verdict = context.derive(examine, model)
        if field in verdict.fitting:
            fitting = other._replace(size=verdict.fitting[field], severity=verdict.severity)
            found[field] = setting, fitting
        elif setting.at not in verdict.judged and not context.reported(Cause.setting(setting.key)):
            found[field] = setting, other
    return found


label_count_mismatch = declare_rule(
    "label-count-mismatch",
    "error",
    """A classifier has not one label for each of its scores.

    Its writer accepts that, and the runtime fails once it classifies. In `litert`, empty lines at
    the end do not count, and labels that fit another output are left alone. In a `coreml` network,
    the scores are counted at the inner product that only softmax layers follow.

    Example model.tflite:
        tensors: {x: {shape: [1, 3]}, y: {shape: [1, 3]}}
        operators: [SOFTMAX x -> y]
        metadata: {outputs: [{labels: labels.txt}]}
      - files: {labels.txt: [cat, dog]}
      + files: {labels.txt: [cat, dog, fox]}
    """,
    topic="settings",
    stage=Stage.RELATIONS,
)


@rule("config-mismatch", "warning", topic="settings", stage=Stage.HINTS, needs="config")
def config_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """The configuration beside a model describes another one.

    One of the two was copied from elsewhere. `mlc-chat-config.json` and `config.json` are compared
    on quantization, layer count and hidden size, and `genie_config.json` on context size,
    vocabulary, head size, rope size and the number of parts. `genai_config.json` is held against
    the caches of its ONNX decoder.

    It is an error where the architecture's table shows a wrong layer count or hidden size, and
    where `config.json` says nothing of a checkpoint's packed tensors.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 64, "records": [
          {"name": "model.embed_tokens.weight", "shape": [4, 8], "dtype": "float16",
           "format": "raw", "nbytes": 64, "byteOffset": 0}]}]}
    Example mlc-chat-config.json:
      - {"quantization": "q0f16", "model_config": {"hidden_size": 16}}
      + {"quantization": "q0f16", "model_config": {"hidden_size": 8}}
    """
    yield from size_problems(model, context)
    if not context.reported(Cause.CONFIG):
        yield from config_disagreement(model, context)


def size_problems(model: Model, context: Context) -> Iterator[Problem]:
    """Those that the manifest has no place for, and so lie at their settings."""
    for field, (setting, shown) in context.derive(_mismatches, model).items():
        if field != "vocabulary" and not _is_in_manifest(setting, shown):
            yield _at_setting(setting, shown)._replace(subject=setting.key)


def _is_in_manifest(setting: Setting, shown: Shown) -> bool:
    return shown.at is not None and setting.file is not None


def config_disagreement(
    model: Model,
    context: Context,
    other: Difference | None = None,
    severity: Severity | None = None,
) -> Iterator[Problem]:
    """One problem for the sizes that the manifest belies, and for another difference if given."""
    differences = []
    file = str(MODEL_CONFIG.name)
    covers: list[Hashable] = [Cause.CONFIG]
    formerly: tuple[Former, ...] = ()
    for field, (setting, shown) in context.derive(_mismatches, model).items():
        if field == "vocabulary" or not _is_in_manifest(setting, shown):
            continue
        differences.append(size_difference(field, setting, [shown]))
        file = str(setting.file)
        covers.append(Cause.setting(setting.key))
        if shown.severity == "error":
            severity = "error"
        if field == "width":
            # A baseline may hold a wrong width under the rule of the table that showed it.
            formerly = (Former("tensor-shape-mismatch", ".".join(map(str, setting.at)), (file,)),)
    for problem in disagreement(file, [*differences, other], severity):
        yield problem._replace(covers=tuple(covers), formerly=formerly)


def _at_setting(setting: Setting, shown: Shown) -> Problem:
    return Problem(
        setting.at,
        f"{setting.key} is {setting.value}, but it is {shown.size} in {shown.by}",
        help=f"if the config is this model's, set {setting.key} to {shown.size}",
        related=() if shown.at is None else (Related(shown.at, shown.by),),
        severity=shown.severity,
        file=setting.file,
        subject=shown.subject,
        covers=(Cause.setting(setting.key),),
    )


@rule("vocab-size-mismatch", "error", topic="settings", stage=Stage.SETTINGS)
def vocab_size_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """`vocab_size` in a model's config is not the number of rows in its token embedding.

    The embedding was resized and the old `config.json` or `mlc-chat-config.json` kept. transformers
    refuses such a model. Extra rows pass if the output head has `vocab_size` rows, or if another
    setting of `config.json` accounts for them. Where the architecture has a table,
    `tensor-shape-mismatch` reports this. `genai_config.json` is held against the logits of its ONNX
    decoder. In `gguf` it is a warning, for a `vocab_size` that is not the length of the token list.

    Example config.json:
      - {"model_type": "acme", "vocab_size": 3}
      + {"model_type": "acme", "vocab_size": 4}
    Example model.safetensors:
        {"model.embed_tokens.weight": {"dtype": "F16", "shape": [4, 2], "data_offsets": [0, 16]}}
    """
    return vocabulary_problems(model, context)


def vocabulary_problems(model: Model, context: Context) -> Iterator[Problem]:
    settings, mismatches = context.model_settings(model), context.derive(_mismatches, model)
    if settings is None or "vocabulary" not in mismatches:
        return
    is_another_models = "width" in mismatches
    if not is_another_models and not context.reported(Cause.ARCHITECTURE):
        problem = _at_setting(*mismatches["vocabulary"])
        yield problem._replace(severity=problem.severity or settings.severity)


def contradiction(
    setting: Setting, other: Setting, complaint: str, severity: Severity | None = None
) -> Problem:
    """A problem at one setting that cannot be right beside another."""
    return Problem(
        setting.at,
        f"{setting.key} {complaint}",
        related=(Related(other.at, f"{other.key} is set here", other.file),),
        severity=severity,
        file=setting.file,
    )


@rule("too-few-experts", "error", topic="settings", stage=Stage.HINTS)
def too_few_experts(model: Model, context: Context) -> Iterator[Problem]:
    """A model sends each token to more experts than it has.

    transformers loads the model, which fails at its first forward pass.

    Example config.json:
      - {"model_type": "acme", "num_local_experts": 2, "num_experts_per_tok": 4}
      + {"model_type": "acme", "num_local_experts": 2, "num_experts_per_tok": 2}
    Example model.safetensors:
        {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    settings = context.model_settings(model)
    if settings is None:
        return
    for tower in (settings, *settings.towers):
        used, experts = tower.experts_used, tower.experts
        # One expert is how some classes say that the model is dense.
        if used is None or experts is None or experts.value == 1:
            continue
        if not context.reported(Cause.setting(used.key), Cause.setting(experts.key)):
            yield from surplus_experts(used, experts, settings.severity)


def surplus_experts(
    used: Setting, experts: Setting, severity: Severity | None = None
) -> Iterator[Problem]:
    if used.value > experts.value:
        complaint = f"is {used.value}, but the model has {plural(experts.value, 'expert')}"
        yield contradiction(used, experts, complaint, severity)


@rule("heads-indivisible", "error", topic="settings", stage=Stage.LAST)
def heads_indivisible(model: Model, context: Context) -> Iterator[Problem]:
    """A model's attention heads cannot be shared evenly among its key-value heads.

    Each key-value head is repeated a whole number of times, so the first forward pass fails. It is
    a warning in `genai_config.json`, since the graph has its own counts. For a GGUF model whose
    architecture has a table, `hyperparameter-invalid` reports this.

    Example config.json:
      - {"model_type": "acme", "num_attention_heads": 8, "num_key_value_heads": 3}
      + {"model_type": "acme", "num_attention_heads": 8, "num_key_value_heads": 2}
    Example model.safetensors:
        {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    settings = context.model_settings(model)
    # The classes with latent attention may leave a default for the key-value heads.
    if settings is None or settings.latent_rank:
        return
    kv_heads, heads = settings.kv_heads, settings.heads
    if kv_heads and heads and not context.reported(Cause.ARCHITECTURE, Cause.setting(kv_heads.key)):
        yield from uneven_heads(kv_heads, heads, settings.severity)


def uneven_heads(
    kv_heads: Setting, heads: Setting, severity: Severity | None = None
) -> Iterator[Problem]:
    if kv_heads.value and heads.value % kv_heads.value:
        complaint = f"is {kv_heads.value}, which does not divide the {plural(heads.value, 'head')}"
        yield contradiction(kv_heads, heads, complaint, severity)


def size_difference(
    field: str, setting: Setting | None, shown: Sequence[Shown]
) -> Difference | None:
    found = misfit(setting, shown)
    if setting is None or found is None:
        return None
    says, has = _worded(field, setting.value), _worded(field, found.size)
    return Difference(says, has, found.at or (), setting.at)


def _worded(field: str, size: int) -> str:
    if field in _COUNTED:
        return plural(size, _COUNTED[field])
    return f"{_WORDS.get(field, field.replace('_', ' '))} {size}"


def disagreement(
    config_name: str, found: Iterable[Difference | None], severity: Severity | None = None
) -> Iterator[Problem]:
    """One problem for all the differences, since they have one cause."""
    differences = [each for each in found if each]
    if differences:
        says = " and ".join(each.config_says for each in differences)
        has = " and ".join(each.manifest_has for each in differences)
        yield Problem(
            differences[0].at,
            f"{config_name} says {says}, but the model has {has}",
            help="one of the two files probably belongs to another model or export",
            related=tuple(
                Related(each.config_at, each.config_says, config_name) for each in differences
            ),
            severity=severity,
            subject=config_name,
        )
