"""A PEFT adapter as its loader reads it: the modules, and where the settings place each."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from qlint.analysis.names import indexes_in, module_pattern
from qlint.analysis.patterns import Patterns, Undecidable
from qlint.api import Cause, Context, Item, Path, plural
from qlint.rules.checks.architecture.whole_models import loaded_as
from qlint.rules.checks.tensors.parts import is_part
from qlint.rules.dialects.checkpoints import ADAPTER_CONFIG, ADAPTER_CONFIG_NAME
from qlint.rules.dialects.checkpoints.model import Checkpoint
from qlint.rules.dialects.checkpoints.roles import PEFT_PREFIX

#: The methods whose tensor names are known.
_METHODS = ("LORA", "ADALORA", "IA3", "LOHA", "LOKR")
_PARAMETER = (
    r"\.(lora_(?:embedding_)?[ABE]|lora_magnitude_vector|ia3_l|(?:hada|lokr)_[wt][12](?:_[ab])?)"
    r"(?:\.(?!weight$|bias$)([^.]+))?(?:\.weight|(\.bias))?$"
)

_DEFAULT_RANK = 8
_LONGEST_NAME = 300


class AdaptedModule(NamedTuple):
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
    modules: list[AdaptedModule]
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


class _BadPattern(Exception):
    """A setting is no regular expression."""

    def __init__(self, at: Path, reason: str) -> None:
        self.at, self.reason = at, reason


class _Targets:
    def __init__(self, adapter: Adapter) -> None:
        self._settings = adapter.settings
        self._patterns = Patterns()
        self._listed = {
            key: set(adapter.names(key)) for key in ("target_modules", "exclude_modules")
        }
        parameters = adapter.names("target_parameters")
        self._owners = {name.rpartition(".")[0] for name in parameters}

    def has_parameter(self, module: str) -> bool:
        """Whether `target_parameters` may name a parameter of this module itself."""
        module = re.sub(r"(?:\.base_layer)+$", "", module)
        # A bare name fits any module, but only fused experts hold parameters with such names.
        if "" in self._owners and module.endswith("experts"):
            return True
        return not self._owners.isdisjoint(endings(module))

    def refusal(self, module: str) -> str | None:
        """The setting that keeps PEFT from adapting a module, if one does."""
        if self.has_parameter(module):
            return None
        # torch's MultiheadAttention is adapted together with the projection inside it.
        module = module.partition(".base_layer")[0]
        if self.chooses("exclude_modules", module):
            return "exclude_modules"
        targets = self._settings.get("target_modules")
        # Both leave the choice to the base model, which is not here.
        if targets is None or targets == "all-linear":
            return None
        if not self.chooses("target_modules", module):
            return "target_modules"
        is_named_in_full = isinstance(targets, str) or module in self._listed["target_modules"]
        layers = self._settings.get("layers_to_transform")
        if is_named_in_full or layers is None or layers == []:
            return None
        # Which number is the layer's depends on PEFT's release.
        if set(indexes_in(module)).isdisjoint(layers if isinstance(layers, list) else [layers]):
            return "layers_to_transform"
        return None if self._is_in_a_named_stack(module) else "layers_pattern"

    def chooses(self, key: str, module: str) -> bool:
        value = self._settings.get(key)
        if isinstance(value, str):
            return _matches(self._patterns, value, module, (key,))
        return not self._listed[key].isdisjoint(endings(module))

    def _is_in_a_named_stack(self, module: str) -> bool:
        stacks = self._settings.get("layers_pattern")
        return not stacks or any(
            _matches(self._patterns, rf"(?:.*\.)?(?:{stack})\.\d+\..*", module, ("layers_pattern",))
            for stack in ([stacks] if isinstance(stacks, str) else stacks)
        )


class _Ranks:
    def __init__(self, adapter: Adapter) -> None:
        self._default: int = adapter.settings.get("r", _DEFAULT_RANK)
        self._pattern: dict[str, int] = adapter.settings.get("rank_pattern") or {}
        self._order = {key: position for position, key in enumerate(self._pattern)}
        # Some tools write a key for every module, so plain names are looked up and not matched.
        self._expressions = [key for key in self._pattern if not _is_plain(key)]
        self._patterns = Patterns()

    def possible(self) -> set[int]:
        return {self._default, *self._pattern.values()}

    def of(self, module: str) -> tuple[int, Path]:
        """The rank, and where it is set. The first key of `rank_pattern` that fits wins."""
        keys = [tail for tail in endings(module) if tail in self._pattern]
        for key in self._expressions:
            if _key_fits(self._patterns, ("rank_pattern", key), module):
                keys.append(key)
                break
        if not keys:
            return self._default, ("r",)
        key = min(keys, key=self._order.__getitem__)
        return self._pattern[key], ("rank_pattern", key)


class PlacedModule(NamedTuple):
    module: AdaptedModule
    #: The setting that keeps the module from being adapted, if one does.
    refusal: str | None
    #: The ranks that would load, if it is a LoRA, and where they are set.
    ranks: set[int]
    rank_at: Path
    #: True if it adapts a bare parameter. Its rank axis then holds the ranks of all experts.
    is_parameter: bool


class Placement(NamedTuple):
    adapter: Adapter
    #: None if a regular expression could not be run.
    placed: list[PlacedModule] | None
    bad_pattern: _BadPattern | None = None
    #: The places of the keys of `rank_pattern` and `alpha_pattern` that fit no module.
    idle_keys: tuple[tuple[str, str], ...] = ()


class _ModulesApart:
    """Those that the settings treat otherwise than the modules of the other layers."""

    def __init__(self, adapter: Adapter, placed: list[PlacedModule]) -> None:
        self._targets = _Targets(adapter)
        self._saved_whole = {item.name for item in adapter.others}
        self._kinds = {
            each.module.name: (module_pattern(each.module.name), frozenset(each.ranks))
            for each in placed
        }
        self._counts = Counter(self._kinds.values())

    def include(self, tensor: str) -> bool:
        """Whether the tensor's module has a rank of its own, or is meant to have no adapter."""
        module = _module_of(tensor)
        if module is None:
            return False
        if module in self._kinds:
            return self._counts[self._kinds[module]] == 1
        if f"{PEFT_PREFIX}{module}.weight" in self._saved_whole:
            return True
        try:
            return self._targets.refusal(module) is not None
        except (_BadPattern, Undecidable):
            return False


def read_adapter(checkpoint: Checkpoint, context: Context) -> Adapter | None:
    if context.derive(loaded_as, checkpoint) != "adapter":
        return None
    settings = _read_settings(context)
    inventory = context.inventory(checkpoint)
    if not inventory.complete:
        return None
    modules: dict[str, AdaptedModule] = {}
    others, labelled = [], []
    find_parameter = re.compile(_PARAMETER).search
    for item in sorted(inventory.items, key=lambda item: item.name):
        found = find_parameter(item.name)
        if found is None:
            others.append(item)
            continue
        parameter, label, bias = found.groups()
        name = item.name[: found.start()].removeprefix(PEFT_PREFIX)
        modules.setdefault(name, AdaptedModule(name, {})).parts[parameter + (bias or "")] = item
        if label:
            labelled.append((item, label))
    return Adapter(settings, list(modules.values()), others, labelled)


def _module_of(tensor: str) -> str | None:
    """The module that a tensor adapts. None for a whole weight."""
    found = re.search(_PARAMETER, tensor)
    return tensor[: found.start()].removeprefix(PEFT_PREFIX) if found else None


def _read_settings(context: Context) -> dict[str, Any]:
    settings = context.neighbours.data(ADAPTER_CONFIG_NAME, "adapter")
    if settings is None:
        if context.neighbours.state(ADAPTER_CONFIG_NAME).kind == "missing":
            _skip_adapter(context, f"There is no {ADAPTER_CONFIG_NAME}")
        return {}
    # MLX and others give the same name to settings of their own.
    if isinstance(settings, dict) and settings.keys().isdisjoint(("peft_type", "target_modules")):
        _skip_adapter(context, f"{ADAPTER_CONFIG_NAME} is not PEFT's")
        return {}
    faults = context.neighbours.validate(ADAPTER_CONFIG)
    if any(at != ("task_type",) for at in faults):
        _skip_adapter(context, f"{ADAPTER_CONFIG_NAME} is invalid")
        return {}
    if settings["peft_type"] not in _METHODS:
        _skip_adapter(context, f"The layout of {settings['peft_type'][:40]} adapters is unknown")
    return dict(settings)


def _skip_adapter(context: Context, cause: str) -> None:
    context.skip("adapter", cause, "adapter checks")


def endings(name: str) -> Iterator[str]:
    """The name itself, and what follows each of its dots."""
    steps = name[-_LONGEST_NAME:].split(".")
    return (".".join(steps[start:]) for start in range(len(steps)))


def _matches(patterns: Patterns, pattern: str, name: str, at: Path) -> bool:
    if len(name) > _LONGEST_NAME:
        raise Undecidable
    try:
        return patterns.matches(pattern, name, "fullmatch")
    except re.error as error:
        raise _BadPattern(at, error.msg) from None


def _is_plain(key: str) -> bool:
    return re.fullmatch(r"[\w.]+", key) is not None


def _key_fits(patterns: Patterns, at: tuple[str, str], module: str) -> bool:
    """Whether a key of `rank_pattern` or `alpha_pattern` matches the end of a module's name."""
    key = at[1]
    candidates = [module] if key.startswith("^") else endings(module)
    return any(_matches(patterns, key, tail, at) for tail in candidates)


def _idle_keys(adapter: Adapter) -> Iterator[tuple[str, str]]:
    # The name of an adapted parameter is in none of its tensors' names.
    if adapter.method != "LORA" or adapter.names("target_parameters"):
        return
    modules = [module.name.partition(".base_layer")[0] for module in adapter.modules]
    tails, patterns = {tail for module in modules for tail in endings(module)}, Patterns()
    for setting in ("rank_pattern", "alpha_pattern"):
        for key in adapter.settings.get(setting) or ():
            fits = (_key_fits(patterns, (setting, key), module) for module in modules)
            if key not in tails and (_is_plain(key) or not any(fits)):
                yield setting, key


def place_adapter(checkpoint: Checkpoint, context: Context) -> Placement | None:
    """None unless the names are sound and the method is known. For stages after `RELATIONS`."""
    adapter = context.derive(read_adapter, checkpoint)
    if adapter is None or adapter.method not in _METHODS or context.reported(Cause.NAMES):
        return None
    try:
        placed, idle_keys = _place(adapter), tuple(_idle_keys(adapter))
    except _BadPattern as error:
        return Placement(adapter, None, error)
    except Undecidable:
        _skip_adapter(context, "A regular expression is too costly to run")
        return Placement(adapter, None)
    context.verified(f"{plural(len(placed), 'adapted module')} against {ADAPTER_CONFIG_NAME}")
    return Placement(adapter, placed, idle_keys=idle_keys)


def _place(adapter: Adapter) -> list[PlacedModule]:
    targets = _Targets(adapter)
    ranks = _Ranks(adapter) if adapter.method == "LORA" else None
    placed = []
    is_tied = adapter.settings.get("ensure_weight_tying")
    for module in adapter.modules:
        follows_embedding = is_tied and is_part(module.name, "head")
        refusal = None if follows_embedding else targets.refusal(module.name)
        is_parameter = targets.has_parameter(module.name)
        if ranks is None:
            placed.append(PlacedModule(module, refusal, set(), (), is_parameter))
        elif is_parameter or follows_embedding:
            placed.append(PlacedModule(module, refusal, ranks.possible(), ("r",), is_parameter))
        else:
            rank, at = ranks.of(module.name.partition(".base_layer")[0])
            placed.append(PlacedModule(module, refusal, {rank}, at, is_parameter))
    return placed


def adapter_sets_apart(checkpoint: Checkpoint, name: str, context: Context) -> bool:
    if context.derive(loaded_as, checkpoint) != "adapter":
        return False
    apart = context.derive(_find_modules_apart, checkpoint)
    return apart is not None and apart.include(name)


def _find_modules_apart(checkpoint: Checkpoint, context: Context) -> _ModulesApart | None:
    placement = context.derive(place_adapter, checkpoint)
    if placement is None or placement.placed is None:
        return None
    return _ModulesApart(placement.adapter, placement.placed)
