"""Each module of an adapter beside what the settings say of it."""

from typing import NamedTuple

from qlint.api import Cause, Context, Path, plural
from qlint.rules.analysis.patterns import Undecidable
from qlint.rules.safetensors import ADAPTER_CONFIG_NAME
from qlint.rules.safetensors.model import Checkpoint
from qlint.rules.safetensors.peft.adapter import (
    METHODS,
    Adapter,
    Module,
    read_adapter,
    skip_adapter,
)
from qlint.rules.safetensors.peft.matching import BadPattern, Ranks, Targets

HEADS = ("lm_head", "embed_out")


class Placed(NamedTuple):
    module: Module
    #: The setting that keeps the module from being adapted, if one does.
    refusal: str | None
    #: The ranks that would load, if it is a LoRA, and where they are set.
    ranks: set[int]
    rank_at: Path
    #: True if it adapts a bare parameter. Its rank axis then holds the ranks of all experts.
    is_parameter: bool


class Comparison(NamedTuple):
    adapter: Adapter
    #: None if a regular expression could not be run.
    placed: list[Placed] | None
    bad_pattern: BadPattern | None = None


def compare(checkpoint: Checkpoint, context: Context) -> Comparison | None:
    """None unless the names are sound and the method is known. For stages after `RELATIONS`."""
    adapter = context.derive(read_adapter, checkpoint)
    if adapter is None or adapter.method not in METHODS or context.reported(Cause.NAMES):
        return None
    try:
        placed = _place(adapter)
    except BadPattern as error:
        return Comparison(adapter, None, error)
    except Undecidable:
        skip_adapter(context, "A regular expression is too costly to run")
        return Comparison(adapter, None)
    context.verified(f"{plural(len(placed), 'adapted module')} against {ADAPTER_CONFIG_NAME}")
    return Comparison(adapter, placed)


def _place(adapter: Adapter) -> list[Placed]:
    targets = Targets(adapter)
    ranks = Ranks(adapter) if adapter.method == "LORA" else None
    placed = []
    is_tied = adapter.settings.get("ensure_weight_tying")
    for module in adapter.modules:
        follows_embedding = is_tied and module.name.endswith(HEADS)
        refusal = None if follows_embedding else targets.refusal(module.name)
        is_parameter = targets.has_parameter(module.name)
        if ranks is None:
            placed.append(Placed(module, refusal, set(), (), is_parameter))
        elif is_parameter or follows_embedding:
            placed.append(Placed(module, refusal, ranks.possible(), ("r",), is_parameter))
        else:
            rank, at = ranks.of(module.name.partition(".base_layer")[0])
            placed.append(Placed(module, refusal, {rank}, at, is_parameter))
    return placed
