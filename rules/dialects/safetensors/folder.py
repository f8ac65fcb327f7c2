"""For `--strict` and for a commit: the files that belong together in a folder."""

import posixpath
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

from qlint.analysis.payloads import is_local, is_lost, is_there
from qlint.api import Context, Orphan, Path, Problem, quote, value_at
from qlint.rules.checks.folder.rules import folder_incomplete
from qlint.rules.checks.payloads.files import payload_missing
from qlint.rules.dialects.safetensors import ADAPTER_CONFIG_NAME, CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.roles import MODULES_NAME, lacks_config

_ADAPTER_WEIGHTS = r"adapter_model[.-].*"
_WHOLE_WEIGHTS = ("model.safetensors", "diffusion_pytorch_model.safetensors", "pytorch_model.bin")
#: The files that a loader looks for beside each config.
_ENTRY_FILES = {
    CONFIG_NAME: [*_WHOLE_WEIGHTS, *(f"{name}.index.json" for name in _WHOLE_WEIGHTS)],
    ADAPTER_CONFIG_NAME: ["adapter_model.safetensors", "adapter_model.bin"],
}
_CHECKPOINT = r"(?i).*\.(?:safetensors|bin|pth?|ckpt|h5|msgpack|npz|ot)"
# Exporters copy config.json along, and often put the model in a folder below it.
_EXPORT = (
    r"(?i).*\.(?:dlc|engine|ggml|gguf|hef|keras|litertlm|llamafile|mlmodelc?|mlpackage|mnn|nemo"
    r"|onnx|ort|pb|pdiparams|pdmodel|pdparams|pt2|pte|ptl|rkllm|rknn|task|tflite|torchscript)"
)
_TRAINER_STATE = r"(?:training_args|optimizer|scheduler|scaler|rng_state).*"
_EXPORT_FOLDERS = ("onnx", "openvino", "coreml")
_WITH_AUTO_MAP = (
    CONFIG_NAME,
    "tokenizer_config.json",
    "preprocessor_config.json",
    "processor_config.json",
)
# These sentence-transformers modules save nothing, and git keeps no empty folder.
_WITHOUT_FILES = ("Normalize",)


@folder_incomplete.also(on=Checkpoint, reads=r"modules\.json|(?:pre)?processor_config\.json")
def companions_absent(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    if not context.strict or context.inventory(checkpoint).scope != "model":
        return
    yield from _config_absent(checkpoint, context)
    for file in _WITH_AUTO_MAP:
        yield from _code_absent(file, context)
    yield from _modules_absent(context)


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


@folder_incomplete.also(on=Checkpoint)
def config_lost(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    is_adapter = re.fullmatch(_ADAPTER_WEIGHTS, context.name)
    name = ADAPTER_CONFIG_NAME if is_adapter else CONFIG_NAME
    needs_config = is_adapter or lacks_config(checkpoint, context)
    if not needs_config or not is_lost(name, context):
        return
    # `--strict` asks for the config whatever became of it.
    if not context.strict and context.inventory(checkpoint).scope == "model":
        yield Problem(
            (),
            f"this commit leaves these weights without their {name}",
            help=f"{quote(name)} {context.neighbours.state(name).reason}",
            subject=name,
        )


def _lost_weights(context: Context) -> str | None:
    """The file that a commit is known to lose."""
    lost = [name for name in _ENTRY_FILES[context.name] if is_lost(name, context)]
    return lost[0] if lost and context.payloads != "skip" else None


def _lacks_weights(context: Context) -> bool:
    names = context.neighbours.names()
    has_weights = any(
        re.fullmatch(_CHECKPOINT, name) and not re.fullmatch(_TRAINER_STATE, name) for name in names
    )
    if has_weights or _has_export(context):
        return False
    config = context.neighbours.data(context.name, "config")
    # Many tools have a config.json, and so do the weightless modules of sentence-transformers.
    keys = ("model_type", "architectures", "peft_type", "_diffusers_version")
    return isinstance(config, dict) and not config.keys().isdisjoint(keys)


def _has_export(context: Context) -> bool:
    names = context.neighbours.names()
    if not names.isdisjoint(_EXPORT_FOLDERS):
        return True
    below = (name for folder in names for name in context.neighbours.names(folder))
    return any(re.fullmatch(_EXPORT, name) for name in chain(names, below))


def _config_absent(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    if re.fullmatch(_ADAPTER_WEIGHTS, context.name):
        needed = ADAPTER_CONFIG_NAME
    elif lacks_config(checkpoint, context):
        needed = CONFIG_NAME
    else:
        return
    if not is_there(needed, context):
        yield Problem(
            (),
            f"there is no {needed} beside these weights",
            help="without it, a loader cannot build the model that they belong in",
            subject=needed,
        )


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


def _modules_absent(context: Context) -> Iterator[Problem]:
    modules = context.neighbours.data(MODULES_NAME, "module")
    if not isinstance(modules, list):
        return
    for index, module in enumerate(modules):
        folder, kind = value_at(module, ("path",)), str(value_at(module, ("type",)))
        if not isinstance(folder, str) or not folder or not is_local(folder):
            continue
        if kind.endswith(_WITHOUT_FILES) or context.neighbours.names(folder):
            continue
        yield Problem(
            (index, "path"),
            f"{MODULES_NAME} names the folder {quote(folder)}, which is absent or empty",
            help="sentence-transformers loads each module from its folder",
            file=MODULES_NAME,
            subject=posixpath.normpath(folder),
        )
