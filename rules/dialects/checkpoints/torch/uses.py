"""What a pickle is for, going by its name and its folder."""

import re

from qlint.api import Neighbours
from qlint.rules.dialects.checkpoints import ADAPTER_WEIGHTS
from qlint.rules.dialects.checkpoints.container import index_of
from qlint.rules.dialects.checkpoints.weight_names import (
    is_described_by_config,
    is_superseded,
    without_shard_number,
)

_TRAINER_STATE = (
    r"(?:training_args|optimizer|scheduler|scaler|rng_state|random_states)(?:[-_]\d+)*\.\w+"
    r"|.*optim_states\.pt"
)


def is_trainer_state(name: str) -> bool:
    return re.fullmatch(_TRAINER_STATE, name) is not None


def is_for_loader(name: str, neighbours: Neighbours) -> bool:
    """Whether transformers, diffusers or PEFT would open it, when given the folder."""
    if index := index_of(name, neighbours):
        return not is_superseded(index, neighbours)
    whole = without_shard_number(name)
    is_named_so = re.fullmatch(ADAPTER_WEIGHTS, whole) or is_described_by_config(whole, neighbours)
    return bool(is_named_so) and not is_superseded(whole, neighbours)
