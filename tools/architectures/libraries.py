"""What the derivation needs of transformers and of diffusers: settings, classes and builds."""

import copy
import dataclasses
import inspect
import json
import re
import sys
from collections import Counter
from contextlib import contextmanager
from typing import Any, NamedTuple

import diffusers
import torch
import transformers
from transformers.core_model_loading import revert_weight_conversion
from transformers.models.auto import modeling_auto

from tools.architectures.symbols import is_model_code, symbol, symbolic

TIE = "tie_word_embeddings"
_TYPE = ".model_type"
#: Saving hundreds of experts one by one is slow, and shows no more than saving a few.
_EXPERTS = r"(?:.*\.)?(?:moe_)?(?:num|n)_(?:routed_|local_)?experts"
_FEW_EXPERTS = 4
_RESNET = {"model_type": "resnet", "out_features": ["stage4"]}
#: For the types that have no default configuration, or one that needs timm.
_STARTS = {
    "conditional_detr": {"backbone_config": _RESNET},
    "detr": {"backbone_config": _RESNET},
    "table-transformer": {"backbone_config": _RESNET},
    "vision-encoder-decoder": {
        "encoder": {"model_type": "vit"},
        "decoder": {"model_type": "trocr", "cross_attention_hidden_size": 768},
    },
}
#: Published models do without these: the pooler, and what only pretraining uses.
_OFTEN_ABSENT = [r"(?:^|\.)pooler\.", r"mask_token$", r"masked_spec_embed$"]


class Setting(NamedTuple):
    value: Any
    #: False if the library works the value out when the configuration leaves it out.
    is_default: bool = True
    #: The annotation, as text.
    kind: str = ""
    aliases: tuple = ()
    #: For a list with an entry for each layer, the setting that counts the layers.
    length: str | None = None


class Built(NamedTuple):
    #: Under the names that `save_pretrained` writes, with those that it leaves out.
    tensors: dict
    #: The names that a healthy checkpoint may lack.
    optional: set


class Transformers:
    """One `model_type`."""

    scheme = "transformers"
    release = f"transformers {transformers.__version__}"
    bases = ("families/generated",)

    def __init__(self, name):
        self.name = name
        self._config = transformers.CONFIG_MAPPING[name](**copy.deepcopy(_STARTS.get(name, {})))
        self.classes = _classes_of(name)
        self.settings = dict(_settings_of(self._config))
        self.start = {
            key: _FEW_EXPERTS
            for key, setting in self.settings.items()
            if re.fullmatch(_EXPERTS, key) and type(setting.value) is int and setting.value > 4
        }
        types = {key: each.value for key, each in self.settings.items() if key.endswith(_TYPE)}
        #: By class, the settings that its code has read. Ties are made outside of it.
        ties = [key for key in self.settings if key.endswith(TIE)]
        self.read = {each: {*types, *ties} for each in self.classes}
        # What a build imports would escape the tracer.
        for model_type in (name, *types.values()):
            for each in _classes_of(model_type):
                getattr(transformers, each)
        self._saved_names = {each: {} for each in self.classes}

    @staticmethod
    def names():
        return [name for name in transformers.CONFIG_MAPPING if _classes_of(name)]

    def build(self, class_name, changes, *, is_traced):
        config = copy.deepcopy(self._config)
        for key, value in changes.items():
            *sections, last = key.split(".")
            members = vars(config)
            for section in sections:
                inner = members[section]
                members = inner if isinstance(inner, dict) else vars(inner)
            members[last] = copy.deepcopy(value)
        if is_traced:
            self._make_symbolic(config, "")
        with _noting_reads(self.settings, self.read[class_name]):
            model = getattr(transformers, class_name)(config)
        tensors = model.state_dict(keep_vars=True)
        optional = _optional_tensors(model, tensors)
        saved = _as_saved(model, tensors, self._saved_names[class_name])
        return Built(saved, {name for name, tensor in saved.items() if id(tensor) in optional})

    def _make_symbolic(self, config, section):
        members = vars(config)
        for key, value in members.items():
            setting = self.settings.get(section + key)
            if isinstance(value, transformers.PreTrainedConfig):
                self._make_symbolic(value, f"{section}{key}.")
            elif not key.startswith("_") and not (setting and setting.length):
                members[key] = symbolic(value, section + key)
        members["_section"] = section


class Diffusers:
    """One class."""

    scheme = "diffusers"
    release = f"diffusers {diffusers.__version__}"
    bases = ()

    def __init__(self, name):
        self.name = name
        self.classes = [name]
        self.start = {}
        self._class = getattr(diffusers.models, name)
        parameters = inspect.signature(self._class).parameters
        if any(each.default is each.empty for each in parameters.values()):
            raise ValueError("it has no default configuration")
        self._defaults = {key: each.default for key, each in parameters.items()}
        self.settings = {
            key: Setting(_as_json(each.default), kind=str(each.annotation))
            for key, each in parameters.items()
        }
        self.read = {name: set(self.settings)}

    @staticmethod
    def names():
        members = {name: getattr(diffusers.models, name) for name in dir(diffusers.models)}
        classes = {name: each for name, each in members.items() if isinstance(each, type)}
        return [name for name, each in classes.items() if issubclass(each, diffusers.ModelMixin)]

    def build(self, class_name, changes, *, is_traced):
        values = copy.deepcopy(self._defaults | changes)
        if is_traced:
            values = {key: symbolic(value, key) for key, value in values.items()}
        model = self._class(**values)
        tensors = model.state_dict(keep_vars=True)
        optional = _optional_tensors(model, tensors)
        return Built(tensors, {name for name, tensor in tensors.items() if id(tensor) in optional})


LIBRARIES = {each.scheme: each for each in (Transformers, Diffusers)}


@contextmanager
def _noting_reads(settings, read):
    base = transformers.PreTrainedConfig
    original = base.__getattribute__

    def noting(config, key):
        section = object.__getattribute__(config, "__dict__").get("_section")
        if section is None or key.startswith("_"):
            return original(config, key)
        if key == "num_labels":
            return symbol(original(config, key), "labels")
        key = type(config).attribute_map.get(key, key)
        is_setting = section + key in settings or not hasattr(type(config), key)
        if is_setting and is_model_code(sys._getframe(1)):
            read.add(section + key)
        return original(config, key)

    base.__getattribute__ = noting
    try:
        yield
    finally:
        base.__getattribute__ = original


def _as_saved(model, tensors, known_names):
    """The conversion is slow, so the tensors that it has only renamed before do not go through."""
    saved = {known_names[name]: each for name, each in tensors.items() if name in known_names}
    others = {name: each for name, each in tensors.items() if name not in known_names}
    converted = revert_weight_conversion(model, dict(others))
    uses = Counter(map(id, converted.values()))
    by_id = {id(each): name for name, each in converted.items() if uses[id(each)] == 1}
    known_names |= {name: by_id[id(each)] for name, each in others.items() if id(each) in by_id}
    return dict(sorted((saved | converted).items()))


def _as_json(value):
    return json.loads(json.dumps(value))


def _classes_of(model_type):
    classes = []
    for name, mapping in vars(modeling_auto).items():
        if name.startswith("MODEL_") and name.endswith("_NAMES") and "BACKBONE" not in name:
            listed = mapping.get(model_type, ())
            classes += [listed] if isinstance(listed, str) else listed
    return list(dict.fromkeys(classes))


def _settings_of(config, section=""):
    fields = {field.name: field for field in dataclasses.fields(config)}
    layers = config.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    for key, value in config.to_dict().items():
        inner = vars(config).get(key)
        if isinstance(inner, transformers.PreTrainedConfig):
            yield from _settings_of(inner, f"{section}{key}.")
        elif key.startswith("_") or key in ("id2label", "label2id", "architectures"):
            continue
        elif type(inner) is int and inner != value and key != "sliding_window":
            raise ValueError(f"{section}{key} is saved with another value than the model reads")
        elif isinstance(value, dict) and value and all(str(each).isidentifier() for each in value):
            yield from _members_of(_as_json(value), f"{section}{key}.")
        else:
            value, field = _as_json(value), fields.get(key)
            is_worked_out = field is None or (field.default is None and value is not None)
            aliases = [section + alias for alias, to in config.attribute_map.items() if to == key]
            is_by_layer = isinstance(value, list) and len(value) == vars(config).get(layers)
            length = section + layers if is_by_layer and len(value) > 4 else None
            kind = str(field.type) if field else ""
            yield section + key, Setting(value, not is_worked_out, kind, tuple(aliases), length)


def _members_of(members, section):
    for key, value in members.items():
        if isinstance(value, dict) and value and all(each.isidentifier() for each in value):
            yield from _members_of(value, f"{section}{key}.")
        else:
            yield section + key, Setting(value)


def _optional_tensors(model, tensors):
    """The ids of those that are tied, that the loader does without, or that it can work out."""
    patterns = [
        *_OFTEN_ABSENT,
        *(getattr(model, "_keys_to_ignore_on_load_missing", None) or ()),
        *(getattr(model, "_keys_to_ignore_on_save", None) or ()),
    ]
    ties = getattr(model, "all_tied_weights_keys", {})
    tied = {*ties, *ties.values()}
    optional, seen = set(), set()
    for name, tensor in tensors.items():
        is_buffer = not isinstance(tensor, torch.nn.Parameter) and "running_" not in name
        is_listed = any(re.search(pattern, name) for pattern in patterns)
        if name in tied or id(tensor) in seen or is_buffer or is_listed:
            optional.add(id(tensor))
        seen.add(id(tensor))
    return optional
