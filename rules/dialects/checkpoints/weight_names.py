"""How loaders name weight files, and which of them they load."""

import re

from qlint.api import Context, Neighbours, value_at
from qlint.rules.checks.quantizers.declared import GPTQ_CONFIG_NAME
from qlint.rules.dialects.checkpoints import CONFIG_NAME, SUFFIX

# Each loader takes the first of its names that exists.
_TRANSFORMERS_ORDER = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_DIFFUSERS_ORDER = (
    "diffusion_pytorch_model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
)
_SHARD_NUMBER = r"-\d+-of-\d+"
_STANDARD_NAME = r"(?:model|(?:diffusion_)?pytorch_model)\..*"
_FORMAT_WORDS = ("safetensors", "bin", "index", "json")

_SINGLE_FILES = (
    r"((?:diffusion_pytorch_)?model)(?:\.(\w+))?\.(safetensors)",
    r"((?:diffusion_)?pytorch_model)(?:\.(\w+))?\.(bin)",
)
_SAME_LAYOUT = (None, "fp16", "bf16", "fp32", "ema", "non_ema")


def without_shard_number(name: str) -> str:
    return re.sub(_SHARD_NUMBER, "", name)


def variant_of(name: str) -> str | None:
    """The "fp16" of `model.fp16.safetensors` or of its index. "" for none, None for other names."""
    name = without_shard_number(name)
    if not re.fullmatch(_STANDARD_NAME, name) or not name.endswith(_FORMAT_WORDS):
        return None
    return ".".join(word for word in name.split(".")[1:] if word not in _FORMAT_WORDS)


def is_gptq_name(name: str, neighbours: Neighbours) -> bool:
    """Whether GPTQ's own loaders look for this file or index, going by `quantize_config.json`."""
    settings = neighbours.data(GPTQ_CONFIG_NAME, "config")
    if not isinstance(settings, dict):
        return False
    usual = f"gptq_model-{settings.get('bits')}bit-{settings.get('group_size', -1)}g"
    base_name = name.removesuffix(".index.json").removesuffix(SUFFIX).removesuffix(".bin")
    return base_name in (usual, settings.get("model_file_base_name"))


def is_loaded_by_name(context: Context) -> bool:
    """Whether a loader that is given the folder finds this manifest by its name."""
    return variant_of(context.name) is not None or is_gptq_name(context.name, context.neighbours)


def _with_variant(name: str, variant: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return f"{stem}.{variant}.{suffix}" if variant else name


def loaded_instead(context: Context) -> str | None:
    """The file that is loaded in place of this one, if there is one."""
    return _loaded_in_place_of(context.name, context.neighbours)


def _loaded_in_place_of(own: str, neighbours: Neighbours) -> str | None:
    names = _DIFFUSERS_ORDER if own.startswith("diffusion_") else _TRANSFORMERS_ORDER
    order = [_with_variant(name, variant_of(own) or "") for name in names]
    if own not in order:
        return None
    chosen = value_at(neighbours.data(CONFIG_NAME, "config"), ("transformers_weights",))
    candidates = [chosen] if isinstance(chosen, str) else order
    for name in candidates:
        if name == own:
            break
        if name in neighbours.names():
            return name
    return None


def is_superseded(name: str, neighbours: Neighbours) -> bool:
    """Whether this is a pickle, or an index of pickles, beside safetensors that are taken first."""
    if SUFFIX in name:
        return False
    if name.removesuffix(".bin") + SUFFIX in neighbours.names():
        return True
    return SUFFIX in (_loaded_in_place_of(name, neighbours) or "")


def single_file_of(index_name: str) -> str:
    """The name that the same checkpoint has when it is not sharded."""
    single = index_name.partition(".index.")[0]
    return _with_variant(single, variant_of(index_name) or "")


def index_name_of(single_file: str) -> str:
    """The index that the same checkpoint has when it is sharded."""
    stem, suffix = single_file.partition(".")[0], single_file.rpartition(".")[2]
    return _with_variant(f"{stem}.{suffix}.index.json", variant_of(single_file) or "")


def is_described_by_config(name: str, neighbours: Neighbours) -> bool:
    """A variant such as `model.fp8.safetensors` may be packed unlike the main weights beside it."""
    match = next(filter(None, (re.fullmatch(each, name) for each in _SINGLE_FILES)), None)
    if match is None:
        return is_gptq_name(name, neighbours)
    stem, variant, suffix = match.groups()
    main_files = (f"{stem}.{suffix}", f"{stem}.{suffix}.index.json")
    return variant in _SAME_LAYOUT or neighbours.names().isdisjoint(main_files)
