"""What `--strict` asks of a folder that is about to ship."""

from collections.abc import Iterator

from qlint.analysis.payloads import is_lost, is_there
from qlint.api import (
    Companion,
    Context,
    Model,
    Orphan,
    Problem,
    Severity,
    Stage,
    declare_rule,
    quote,
    rule,
)
from qlint.rules.companions import MODEL_CONFIG, PREPROCESSOR, TOKENIZER_CONFIG

manifest_missing = declare_rule(
    "manifest-missing",
    "error",
    """The files of a model lack the manifest that describes them.

    Without it, no loader knows what they hold. MLC shards beside `mlc-chat-config.json` need their
    cache, and the hooks also report a commit that keeps the config and loses the cache. A Core ML
    package needs `Manifest.json`, and a compiled folder with weights needs `model.mil`.

    Example mlc-chat-config.json:
        {"quantization": "q0f16"}
    Example params_shard_0.bin:
        <0 bytes>
    Example tensor-cache.json:
      + {"records": [
      +   {"dataPath": "params_shard_0.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    """,
    topic="folder",
)


@rule(
    "folder-incomplete",
    "error",
    topic="folder",
    views=("required companions", "saved_folder"),
    stage=Stage.RELATIONS,
)
def folder_incomplete(model: Model, context: Context) -> Iterator[Problem]:
    """The folder lacks a file that its model needs in order to load. Mostly with `--strict`.

    Weights need a config or an adapter config, unless they are a static embedding or the like. A
    config needs weights, in any format. The files that `auto_map`, `modules.json` and
    `tokenizer_files` name must be there. A plain run does not ask, because a repository often holds
    only a part of a model. The hooks report weights whose config the commit deletes or leaves out.
    That is a warning where the model loads without it, as GGUF and a lone graph do.
    A speech or vision model without its preprocessor's config is a warning.

    Every run reports weights that have lost a component of their diffusers pipeline, or the config
    of a Pooling or Dense module of sentence-transformers.

    Options: --strict --payloads auto --ignore check-skipped

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"w": "model-00001-of-00001.safetensors"}}
    Example config.json:
      + {"model_type": "acme"}
    """
    for companion in context.companions:
        name = companion.name
        if not companion.required or is_there(context.neighbours.companion(name), context):
            continue
        if not _is_needed(companion, model, context):
            continue
        if context.strict:
            yield Problem(
                (),
                f"there is no {name} beside these weights",
                help="without it, a loader cannot build the model that they belong in",
                subject=name,
            )
        elif is_lost(name, context):
            yield Problem(
                (),
                f"this commit leaves these weights without their {name}",
                help=f"{quote(name)} {context.neighbours.state(name).reason}",
                subject=name,
            )


@folder_incomplete.also(on=Model)
def export_loses_config(model: Model, context: Context) -> Iterator[Problem]:
    """A checkpoint requires its config, and so has reported that already."""
    saved = model.saved_folder(context)
    required = [each.name for each in context.companions if each.required]
    if saved and saved.config == MODEL_CONFIG.name and saved.config not in required:
        severity: Severity = "error" if _is_loaded_by_config(saved.folder, context) else "warning"
        yield from lost_config(saved.folder + saved.config, severity, context)


def _is_loaded_by_config(folder: str, context: Context) -> bool:
    """Whether it is an export of transformers, and has no config of another runtime."""
    others = (each.name for each in context.companions if each.implies_manifest == "always")
    saved = (folder + each.name for each in (TOKENIZER_CONFIG, PREPROCESSOR))
    has_other_config = any(name.endswith(".json") and is_there(name, context) for name in others)
    return not has_other_config and any(is_there(name, context) for name in saved)


def lost_config(name: str, severity: Severity, context: Context) -> Iterator[Problem]:
    """For a format that can do without it. All the models of a folder report one place."""
    if is_lost(name, context):
        yield Problem(
            (),
            f"this commit leaves a model without its {MODEL_CONFIG.name}",
            help=f"{quote(MODEL_CONFIG.name)} {context.neighbours.state(name).reason}",
            severity=severity,
            file=name,
            subject=MODEL_CONFIG.name,
        )


def _is_needed(companion: Companion, model: Model, context: Context) -> bool:
    from pkgutil import resolve_name  # slow to import, and most folders lack nothing

    if isinstance(companion.required, str) and not resolve_name(companion.required)(model, context):
        return False
    return not isinstance(model, Orphan) and context.inventory(model).scope == "model"
