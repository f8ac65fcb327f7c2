"""The modules that a quantizer's settings leave out, against those that it left out."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from qlint.analysis.names import INDEX, layer_of, module_pattern, runs_of
from qlint.analysis.patterns import Patterns
from qlint.api import (
    Cause,
    Context,
    Model,
    Path,
    Problem,
    Severity,
    Stage,
    listing,
    quote,
    rule,
    value_at,
)
from qlint.rules.checks.quantizers.declared import Quantization, quantization_of
from qlint.rules.checks.quantizers.modules import Settings, Stored, UnknownLayout
from qlint.rules.checks.quantizers.names import GRAMMARS, NameList, last_name
from qlint.rules.checks.quantizers.overrides import Groups, read_overrides
from qlint.rules.checks.quantizers.renames import Renames
from qlint.rules.checks.quantizers.survey import survey
from qlint.rules.checks.quantizers.table import module_names, schemes
from qlint.rules.checks.settings.reading import is_untied

_HEAD = "lm_head"
_PLAIN_DTYPES = {None, "float16", "bfloat16", "float32"}
_TOWERS = ("vision", "visual", "audio")
_SHARED_EXPERT = re.compile(r"\.shared_experts?\.")


class _Selection:
    """Each method raises UnknownLayout for a regular expression that cannot be used."""

    def __init__(self, quantization: Quantization, stored: Stored) -> None:
        settings, scheme = quantization.settings, schemes()[quantization.method]
        self._stored = stored
        self._settings = settings
        self._scheme = scheme
        skips = scheme.skips
        self._renames = Renames(stored.config if skips.in_memory else None)
        entries = [each for key in skips.keys for each in _entries(settings, key)]
        grammar = GRAMMARS[skips.grammar]
        patterns = Patterns()
        self._listed = NameList((text, grammar(text, patterns), at) for text, at in entries)
        self._listed_loosely = NameList(
            (part, GRAMMARS["anywhere"](part, patterns), at)
            for text, at in entries
            if (part := _from_layers(text) if skips.grammar == "exact" else text)
        )
        self._listed_towers = {word for word in _TOWERS for text, _ in entries if word in text}
        self._overrides = read_overrides(skips.overrides, settings)
        self._groups = Groups(settings) if skips.has_targets else None
        self._blocks = tuple(name for key in skips.within for name in _words(settings.get(key)))

    def excluded(self, modules: Sequence[str]) -> dict[str, Path]:
        """The modules that are surely left out, each with the entry that does it."""
        if not self._listed and not self._overrides:
            return {}
        return {module: at for module in modules if (at := self._excluded_by(module))}

    def _excluded_by(self, module: str) -> Path | None:
        override = self._overrides.find(module)
        if override and override.settings is None:
            return override.at
        # An entry that misses the name in memory has no effect, on saving or on loading.
        places = [self._listed.find(name) for name in self._renames.names_of(module)]
        return places[-1] if all(places) else None

    def doubtful(self, entries: Iterable[Path]) -> set[Path]:
        """The entries that left nothing plain, where the names in memory are unknown."""
        if self._renames.are_known:
            return set()
        return set(entries).difference(map(self._listed.find, self._plain_modules))

    def lacking(self, quantized: Sequence[str]) -> Iterator[tuple[str, Severity]]:
        """The plain modules that a loader will take for quantized ones."""
        skips = self._scheme.skips
        if self._settings.get(skips.unless):
            return
        roles = self._roles_of(quantized)
        indexes = (index for index, _ in runs_of(quantized, INDEX.search) if index)
        stacks = {index.string[: index.start()] for index in indexes}
        for module in self._plain_modules:
            layer = layer_of(module)
            by_peers = skips.by_peers or (skips.plain_experts and ".experts." in module)
            is_linear = last_name(module) in module_names().linear and not by_peers
            severity: Severity | None = None
            if skips.overrides == "modules":
                severity = "warning" if isinstance(self._settings.get(module), dict) else None
            elif layer and layer.stack in stacks:
                is_loaded = self._stored.is_counted(layer.number)
                is_expected = is_linear or module_pattern(module) in roles
                if is_loaded and is_expected and not self._may_be_last(module):
                    severity = skips.lacking
                elif is_loaded and self._is_unlike_routed_experts(module, roles):
                    severity = "warning"
            elif skips.has_targets and last_name(module) == _HEAD:
                severity = "error" if is_untied(self._stored.config) else None
            elif is_linear and skips.lacking and self._is_in_unlisted_tower(module):
                severity = "warning"  # a loader may leave the whole tower out
            if severity and self._is_surely_chosen(module):
                yield module, severity

    def _is_unlike_routed_experts(self, module: str, roles: set[str]) -> bool:
        """Whether it is part of a shared expert, and that part of the others is quantized."""
        routed = _SHARED_EXPERT.sub(".experts.0.", module)
        is_by_choice = self._settings.get("modules_in_block_to_quantize")
        return routed != module and module_pattern(routed) in roles and not is_by_choice

    def _is_in_unlisted_tower(self, module: str) -> bool:
        """Loaders rename towers, so any entry that mentions one may well be meant for it."""
        words = [word for word in _TOWERS if word in module]
        if self._scheme.skips.has_targets:
            return bool(words)
        return bool(words) and self._listed_towers.isdisjoint(words)

    def unlike_their_peers(self, quantized: Sequence[str]) -> set[str]:
        """The modules with settings of their own, and the plain ones among quantized ones."""
        roles = self._roles_of(quantized)
        plain = {module for module in self._plain_modules if module_pattern(module) in roles}
        return plain | {module for module in quantized if self._overrides.find_alias(module)}

    def _roles_of(self, quantized: Sequence[str]) -> set[str]:
        """Only of those that end as some plain module does, which thousands of experts do not."""
        plain = {module_pattern(last_name(module)) for module in self._plain_modules}
        endings = {name for name in set(map(last_name, quantized)) if module_pattern(name) in plain}
        return {module_pattern(module) for module in quantized if last_name(module) in endings}

    @cached_property
    def _plain_modules(self) -> list[str]:
        suffixes = (*self._scheme.values, *self._scheme.companions)
        tensors, plain = self._stored.tensors, []
        for name, tensor in tensors.items():
            if not name.endswith(".weight") or self._stored.dtype(name) not in _PLAIN_DTYPES:
                continue
            module = name.removesuffix(".weight")
            is_matrix = tensor.shape is None or len(tensor.shape) == 2
            if is_matrix and not any(module + suffix in tensors for suffix in suffixes):
                plain.append(module)
        return plain

    def _may_be_last(self, module: str) -> bool:
        """Without a list, transformers leaves out a model's last module, which may end a list."""
        skips = self._scheme.skips
        if not skips.in_memory or self._listed:
            return False
        layer = layer_of(module)
        if layer is None or module != f"{layer.stack}{layer.number}":
            return False
        return f"{layer.stack}{layer.number + 1}.weight" not in self._stored.tensors

    def _is_surely_chosen(self, module: str) -> bool:
        """False if the module is left out under any loader's name for it, or way of matching."""
        for name in self._renames.names_of(module):
            if self._listed_loosely.find_alias(name) or self._listed.find_alias(name):
                return False
        override = self._overrides.find_alias(module)
        if override:
            return override.settings is not None
        if self._groups:
            group = self._groups.of(module)
            return group is not None and bool(value_at(group.settings, ("weights",)))
        return not self._blocks or f"{module}.".startswith(self._blocks)


@rule("quant-skip-list-mismatch", "error", topic="quantizers", stage=Stage.CONSEQUENCES)
def quant_skip_list_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """The quantizer's settings leave out a module that is quantized, or omit one that is not.

    A loader builds each layer from the settings and not from the tensors, so it fills such a layer
    with noise. The lists are `ignore`, `modules_to_not_convert`, `llm_int8_skip_modules` and
    `exclude_modules`, and the entries for single modules in `dynamic`, `extra_config` and MLX's
    settings. Where some loaders cope with an omitted module, as with a whole vision tower, it gives
    a warning. bitsandbytes may leave all experts plain, and its entries must match the names in
    transformers' memory.

    Example config.json:
        {"quantization_config": {"quant_method": "awq",
      -   "modules_to_not_convert": ["fc", "lm_head"]}}
      +   "modules_to_not_convert": ["lm_head"]}}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"fc.qweight": "a.safetensors",
          "fc.qzeros": "a.safetensors", "fc.scales": "a.safetensors"}}
    """
    quantization = quantization_of(model, context)
    if quantization is None or context.reported(Cause.NAMES):
        return
    found = context.derive(survey, model)
    if not found.modules or found.stored is None:
        return
    try:
        selection = _Selection(quantization, found.stored)
        excluded = selection.excluded(found.modules)
        doubtful = selection.doubtful(excluded.values())
        lacking = dict(selection.lacking(found.modules))
    except UnknownLayout:
        cause = "A pattern in the quantization config is invalid or too costly to run"
        context.skip("skip-list", cause, "checks of the modules left out")
        return
    if doubtful:
        cause = "The loader's names for the modules are unknown"
        context.skip("skip-list", cause, "checks of the modules left out")
    if surely := {module: at for module, at in excluded.items() if at not in doubtful}:
        yield _wrongly_listed(surely, quantization)
    if lacking:
        yield _not_listed(lacking, quantization)


def _wrongly_listed(excluded: dict[str, Path], quantization: Quantization) -> Problem:
    at = next(iter(excluded.values()))
    in_list = isinstance(at[-1], int)
    return Problem(
        quantization.place(at),
        f"{at[0] if len(at) > 1 else 'this entry'} leaves out {_some(excluded)}, "
        f"which {'is' if len(excluded) == 1 else 'are'} quantized",
        help="remove the entry, or quantize the model again with it",
        file=quantization.file,
        on_key=not in_list,
        subject="quantized modules",
    )


def _not_listed(lacking: dict[str, Severity], quantization: Quantization) -> Problem:
    first, skips = next(iter(lacking)), schemes()[quantization.method].skips
    verb, them = ("is", "it") if len(lacking) == 1 else ("are", "them")
    keys = [first] if skips.overrides == "modules" else [*skips.keys, skips.overrides or ""]
    written = [key for key in keys if key in quantization.settings]
    key = (written or [each for each in keys if each])[0]
    says = "the settings say otherwise" if key == first else f"{key} does not leave {them} out"
    return Problem(
        quantization.place(tuple(written[:1])),
        f"{_some(lacking)} {verb} not quantized, but {says}",
        help=f"remove the entry for {them}" if key == first else f"add {them} to {key}",
        severity="error" if "error" in lacking.values() else "warning",
        file=quantization.file,
        on_key=True,
        subject="plain modules",
    )


def _some(modules: Iterable[str]) -> str:
    return listing([quote(module) for module in modules], limit=2)


def quantizer_sets_apart(model: Model, name: str, context: Context) -> bool:
    """Whether the quantizer's settings make a tensor unlike that of other layers."""
    modules = context.derive(_modules_apart, model)
    return name.rpartition(".")[0] in modules or name.partition(".weight.")[0] in modules


def _modules_apart(model: Model, context: Context) -> set[str]:
    quantization = quantization_of(model, context)
    found = context.derive(survey, model)
    if quantization is None or not found.modules or found.stored is None:
        return set()
    try:
        return _Selection(quantization, found.stored).unlike_their_peers(found.modules)
    except UnknownLayout:
        return set()


def _entries(settings: Settings, key: str) -> list[tuple[str, Path]]:
    listed = settings.get(key)
    numbered = enumerate(listed) if isinstance(listed, list) else ()
    return [(text, (key, index)) for index, text in numbered if text and isinstance(text, str)]


def _from_layers(entry: str) -> str | None:
    """A whole name without the steps before its stack of layers, which loaders change."""
    layer = None if entry.startswith("re:") else layer_of(entry)
    if layer is None or last_name(entry) not in module_names().linear:
        return None
    return entry[layer.stack.rstrip(".").rfind(".") + 1 :]


def _words(value: Any) -> list[str]:
    """The names in a string with commas, or in a list or a list of lists, each with a last dot."""
    lists = value if isinstance(value, list) else [value]
    texts = [text for each in lists for text in (each if isinstance(each, list) else [each])]
    return [
        f"{word.strip()}." for text in texts if isinstance(text, str) for word in text.split(",")
    ]
