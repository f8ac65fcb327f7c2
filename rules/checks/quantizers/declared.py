"""Which quantization a checkpoint declares."""

from typing import Any, NamedTuple

from qlint.api import Context, Model, Path, StateDict, value_at
from qlint.rules.companions import (
    AWQ_CONFIG,
    GPTQ_CONFIG,
    MODEL_CONFIG,
    MODELOPT_CONFIG,
    QUANTO_MAP,
)

CONFIG_NAME = MODEL_CONFIG.name
AWQ_CONFIG_NAME = AWQ_CONFIG.name
GPTQ_CONFIG_NAME = GPTQ_CONFIG.name
UNKNOWN_METHOD = "unknown"

_PLACES: list[Path] = [
    ("quantization",),
    ("quantization_config",),
    ("text_config", "quantization_config"),
    ("compression_config",),
]


class Quantization(NamedTuple):
    method: str
    settings: dict[str, Any]
    #: Where the settings are in `config.json`. Empty if they are in a file of their own.
    at: Path
    file: str = CONFIG_NAME

    def place(self, at: Path) -> Path:
        """Where something within the settings is in `file`."""
        root = ("quantization",) if self.file == MODELOPT_CONFIG.name else self.at
        return (*root, *at)


def read_quantization(context: Context) -> Quantization | None:
    config = context.neighbours.data(CONFIG_NAME, "config")
    for at in _PLACES:
        if isinstance(settings := value_at(config, at), dict) and settings:
            if expert_dtype := value_at(config, ("expert_dtype",)):  # where DeepSeek-V4 keeps it
                settings = {"expert_dtype": expert_dtype, **settings}
            method = _method(settings, at)
            if method in (UNKNOWN_METHOD, "modelopt") and "quant_algo" not in settings:
                return _modelopt_file(context) or Quantization(method, settings, at)
            return Quantization(method, settings, at)
    settings = context.neighbours.data(GPTQ_CONFIG_NAME, "config")
    if isinstance(settings, dict):
        context.neighbours.validate(GPTQ_CONFIG)
        method = str(settings.get("quant_method", "gptq"))
        return Quantization(method, settings, (), GPTQ_CONFIG_NAME)
    if QUANTO_MAP.name in context.neighbours.names():
        return Quantization("quanto", {}, (), QUANTO_MAP.name)
    return _modelopt_file(context)


def _modelopt_file(context: Context) -> Quantization | None:
    exported = context.neighbours.data(MODELOPT_CONFIG.name, "config")
    if exported is not None:
        context.neighbours.validate(MODELOPT_CONFIG)
    settings = value_at(exported, ("quantization",))
    if not isinstance(settings, dict):
        return None
    return Quantization("modelopt", settings, (), MODELOPT_CONFIG.name)


def _method(settings: dict[str, Any], at: Path) -> str:
    if isinstance(method := settings.get("quant_method"), str):
        return method.lower().replace("_", "-").removeprefix("intel/")
    if settings.get("load_in_4bit") or settings.get("load_in_8bit"):
        return "bitsandbytes"
    if "quant_algo" in settings:
        return "modelopt"
    return "mlx" if at == ("quantization",) and "group_size" in settings else UNKNOWN_METHOD


def quantization_name(context: Context) -> str | None:
    """The method, for `Inventory.quantization`."""
    quantization = read_quantization(context)
    return quantization.method if quantization else None


def state_dict_of(model: Model, context: Context) -> StateDict | None:
    return context.derive(type(model).state_dict, model)


def is_whole_checkpoint(model: Model, context: Context) -> bool:
    """Whether `config.json` describes these very tensors, and all of them are known."""
    return bool(model.complete and model.tensors and state_dict_of(model, context))


def quantization_of(model: Model, context: Context) -> Quantization | None:
    return read_quantization(context) if is_whole_checkpoint(model, context) else None
