"""The modules that an adapter's settings treat otherwise than those of the other layers."""

from collections import Counter

from qlint.analysis.names import module_pattern
from qlint.analysis.patterns import Undecidable
from qlint.api import Context
from qlint.rules.checks.architecture.whole_models import loaded_as
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.peft.adapter import Adapter, module_of
from qlint.rules.dialects.safetensors.peft.matching import BadPattern, Placed, Targets, compare
from qlint.rules.dialects.safetensors.roles import PEFT_PREFIX


class Exceptions:
    def __init__(self, adapter: Adapter, placed: list[Placed]) -> None:
        self._targets = Targets(adapter)
        self._saved_whole = {item.name for item in adapter.others}
        self._kinds = {
            each.module.name: (module_pattern(each.module.name), frozenset(each.ranks))
            for each in placed
        }
        self._counts = Counter(self._kinds.values())

    def include(self, tensor: str) -> bool:
        """Whether the tensor's module has a rank of its own, or is meant to have no adapter."""
        module = module_of(tensor)
        if module is None:
            return False
        if module in self._kinds:
            return self._counts[self._kinds[module]] == 1
        if f"{PEFT_PREFIX}{module}.weight" in self._saved_whole:
            return True
        try:
            return self._targets.refusal(module) is not None
        except (BadPattern, Undecidable):
            return False


def adapter_sets_apart(checkpoint: Checkpoint, name: str, context: Context) -> bool:
    if context.derive(loaded_as, checkpoint) != "adapter":
        return False
    exceptions = context.derive(_find_exceptions, checkpoint)
    return exceptions is not None and exceptions.include(name)


def _find_exceptions(checkpoint: Checkpoint, context: Context) -> Exceptions | None:
    comparison = context.derive(compare, checkpoint)
    if comparison is None or comparison.placed is None:
        return None
    return Exceptions(comparison.adapter, comparison.placed)
