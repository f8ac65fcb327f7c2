"""An adapter's tensors by the module that they adapt, and the settings beside them."""

import re
from typing import Any, NamedTuple

from qlint.api import Context, Item
from qlint.rules.checks.architecture.whole_models import loaded_as
from qlint.rules.dialects.safetensors import ADAPTER_CONFIG, ADAPTER_CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.roles import PEFT_PREFIX

#: The methods whose tensor names are known.
METHODS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR")
_PARAMETER = (
    r"\.(lora_(?:embedding_)?[ABE]|lora_magnitude_vector|ia3_l|(?:hada|lokr)_[wt][12](?:_[ab])?)"
    r"(?:\.(?!weight$|bias$)([^.]+))?(?:\.weight|(\.bias))?$"
)


class Module(NamedTuple):
    #: As the base model names it.
    name: str
    #: By "lora_A", "lora_B.bias" and so on.
    parts: dict[str, Item]

    @property
    def first(self) -> Item:
        return self.parts[min(self.parts)]


class Adapter(NamedTuple):
    #: Empty without a config of PEFT's, and if that fails its schema.
    settings: dict[str, Any]
    modules: list[Module]
    #: Whole weights, and the tensors of other methods.
    others: list[Item]
    #: Tensors that still carry the name that the adapter had in memory, with that name.
    labelled: list[tuple[Item, str]]

    @property
    def method(self) -> str | None:
        return self.settings.get("peft_type")

    def names(self, key: str) -> list[str]:
        value = self.settings.get(key)
        return value if isinstance(value, list) else []


def read_adapter(checkpoint: Checkpoint, context: Context) -> Adapter | None:
    if context.derive(loaded_as, checkpoint) != "adapter":
        return None
    settings = _read_settings(context)
    inventory = context.inventory(checkpoint)
    if not inventory.complete:
        return None
    modules: dict[str, Module] = {}
    others, labelled = [], []
    find_parameter = re.compile(_PARAMETER).search
    for item in sorted(inventory.items, key=lambda item: item.name):
        found = find_parameter(item.name)
        if found is None:
            others.append(item)
            continue
        parameter, label, bias = found.groups()
        name = item.name[: found.start()].removeprefix(PEFT_PREFIX)
        modules.setdefault(name, Module(name, {})).parts[parameter + (bias or "")] = item
        if label:
            labelled.append((item, label))
    return Adapter(settings, list(modules.values()), others, labelled)


def module_of(tensor: str) -> str | None:
    """The module that a tensor adapts. None for a whole weight."""
    found = re.search(_PARAMETER, tensor)
    return tensor[: found.start()].removeprefix(PEFT_PREFIX) if found else None


def _read_settings(context: Context) -> dict[str, Any]:
    settings = context.neighbours.data(ADAPTER_CONFIG_NAME, "adapter")
    if settings is None:
        if context.neighbours.state(ADAPTER_CONFIG_NAME).kind == "missing":
            skip_adapter(context, f"There is no {ADAPTER_CONFIG_NAME}")
        return {}
    # MLX and others give the same name to settings of their own.
    if isinstance(settings, dict) and settings.keys().isdisjoint(("peft_type", "target_modules")):
        skip_adapter(context, f"{ADAPTER_CONFIG_NAME} is not PEFT's")
        return {}
    faults = context.neighbours.validate(ADAPTER_CONFIG)
    if any(at != ("task_type",) for at in faults):
        skip_adapter(context, f"{ADAPTER_CONFIG_NAME} is invalid")
        return {}
    if settings["peft_type"] not in METHODS:
        skip_adapter(context, f"The layout of {settings['peft_type'][:40]} adapters is unknown")
    return dict(settings)


def skip_adapter(context: Context, cause: str) -> None:
    context.skip("adapter", cause, "adapter checks")
