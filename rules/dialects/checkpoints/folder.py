"""For `--strict` and for a commit: the files that belong together in a folder."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

from qlint.analysis.payloads import is_lost, is_there
from qlint.api import Context, Model, Orphan, Path, Problem, quote, value_at
from qlint.rules.checks.folder.rules import folder_incomplete
from qlint.rules.checks.payloads.files import payload_missing
from qlint.rules.dialects.checkpoints import ADAPTER_CONFIG_NAME, CONFIG_NAME
from qlint.rules.dialects.checkpoints.model import Checkpoint
from qlint.rules.dialects.checkpoints.roles import lacks_config
from qlint.rules.dialects.checkpoints.translation import TranslatedCheckpoint
from qlint.rules.tables import read_data_file

_ADAPTER_WEIGHTS = r"adapter_model[.-].*"
_WHOLE_WEIGHTS = ("model.safetensors", "diffusion_pytorch_model.safetensors", "pytorch_model.bin")
#: The files that a loader looks for beside each config.
_ENTRY_FILES = {
    CONFIG_NAME: [*_WHOLE_WEIGHTS, *(f"{name}.index.json" for name in _WHOLE_WEIGHTS)],
    ADAPTER_CONFIG_NAME: ["adapter_model.safetensors", "adapter_model.bin"],
}
_TRAINER_STATE = r"(?:training_args|optimizer|scheduler|scaler|rng_state).*"
_EXPORT_FOLDERS = ("onnx", "openvino", "coreml")
_WITH_AUTO_MAP = (
    CONFIG_NAME,
    "tokenizer_config.json",
    "preprocessor_config.json",
    "processor_config.json",
)


def is_named_as_adapter(model: Model, context: Context) -> bool:
    return isinstance(model, TranslatedCheckpoint) and bool(
        re.fullmatch(_ADAPTER_WEIGHTS, context.name)
    )


def needs_model_config(model: Model, context: Context) -> bool:
    if not isinstance(model, TranslatedCheckpoint) or is_named_as_adapter(model, context):
        return False
    return lacks_config(model, context)


@folder_incomplete.also(on=TranslatedCheckpoint)
def named_files_absent(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    if not context.strict or context.inventory(checkpoint).scope != "model":
        return
    for file in _WITH_AUTO_MAP:
        yield from _code_absent(file, context)


@folder_incomplete.also(on=Orphan)
def weights_absent(orphan: Orphan, context: Context) -> Iterator[Problem]:
    if context.strict and _lacks_weights(context) and not _lost_weights(context):
        yield Problem(
            (),
            f"{context.name} describes a model, but its folder has no weights",
            help="add the weight files that were saved with it",
            subject="weights",
        )


@payload_missing.also(on=Orphan)
def weights_lost(orphan: Orphan, context: Context) -> Iterator[Problem]:
    if (name := _lost_weights(context)) and _lacks_weights(context):
        yield Problem(
            (),
            f"{context.name} describes a model, but {quote(name)} is missing",
            help=f"{quote(name)} {context.neighbours.state(name).reason}",
            subject=name,
        )


def _lost_weights(context: Context) -> str | None:
    """The file that a commit is known to lose."""
    lost = [name for name in _ENTRY_FILES[context.name] if is_lost(name, context)]
    return lost[0] if lost and context.payloads != "skip" else None


def _lacks_weights(context: Context) -> bool:
    names = context.neighbours.names()
    weights = (name for name in names if not re.fullmatch(_TRAINER_STATE, name))
    if _has_any("checkpoints", weights) or _has_export(context):
        return False
    config = context.neighbours.data(context.name, "config")
    # Many tools have a config.json, and so do the weightless modules of sentence-transformers.
    keys = ("model_type", "architectures", "peft_type", "_diffusers_version")
    return isinstance(config, dict) and not config.keys().isdisjoint(keys)


def _has_any(kind: str, names: Iterable[str]) -> bool:
    formats = read_data_file("formats.toml")[kind]
    suffixes = (*formats["suffixes"], *formats["weak_suffixes"])
    return any(name.lower().endswith(suffixes) for name in names)


def _has_export(context: Context) -> bool:
    """Exporters copy config.json along, and often put the model in a folder below it."""
    names = context.neighbours.names()
    if not names.isdisjoint(_EXPORT_FOLDERS):
        return True
    below = (name for folder in names for name in context.neighbours.names(folder))
    return _has_any("exports", chain(names, below))


def _code_absent(file: str, context: Context) -> Iterator[Problem]:
    classes = value_at(context.neighbours.data(file, "config"), ("auto_map",))
    for at, reference in _references(classes, ("auto_map",)):
        module = reference.rpartition(".")[0]
        is_in_another_repository = "--" in module
        name = f"{module}.py"
        if module and not is_in_another_repository and not is_there(name, context):
            yield Problem(
                at,
                f"auto_map names {quote(reference)}, but there is no {name}",
                help="add the file, or remove the entry if the class is part of transformers",
                file=file,
                subject=name,
                group=name,
            )


def _references(value: Any, at: Path) -> Iterator[tuple[Path, str]]:
    """A tokenizer's entry is a pair of a slow and a fast class, and either may be null."""
    if isinstance(value, str):
        yield at, value
    elif isinstance(value, dict | list):
        for step, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _references(child, (*at, step))
