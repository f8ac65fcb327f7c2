"""Models that transformers builds on the meta device, where they take no memory."""

import copy
import json
from typing import NamedTuple

import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion

transformers.logging.set_verbosity(transformers.logging.CRITICAL)


class Built(NamedTuple):
    #: As `save_pretrained` writes it.
    config: dict
    #: Shapes by name, as saved by default and with `save_original_format=False`.
    layouts: list[dict]


def make_config(written):
    config_class = transformers.CONFIG_MAPPING[written["model_type"]]
    return config_class.from_dict(copy.deepcopy(written))


def classes_of(table):
    """The classes that the table knows and that transformers has for its architecture."""
    names = [prefix + head for head in table.heads for prefix in table.classes]
    return [name for name in names if hasattr(transformers, name)]


def build(written):
    """None if transformers refuses the configuration."""
    try:
        config = make_config(written)
        with torch.device("meta"):
            model = getattr(transformers, written["architectures"][0])(config)
        tied = model.all_tied_weights_keys
        tensors = {name: each for name, each in model.state_dict().items() if name not in tied}
        layouts = [revert_weight_conversion(model, dict(tensors)), tensors]
    except Exception:
        return None
    shapes = [{name: tuple(each.shape) for name, each in layout.items()} for layout in layouts]
    return Built(json.loads(config.to_json_string()), shapes)
