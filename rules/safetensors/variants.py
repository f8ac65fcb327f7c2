"""Which single file of weights a `config.json` describes."""

import re

from qlint.api import Neighbours
from qlint.rules.safetensors.weight_names import is_gptq_name

_SINGLE_FILE = r"((?:diffusion_pytorch_)?model)(?:\.(\w+))?\.safetensors"
_SAME_LAYOUT = (None, "fp16", "bf16", "fp32", "ema", "non_ema")


def is_described_by_config(name: str, neighbours: Neighbours) -> bool:
    """A variant such as `model.fp8.safetensors` may be packed unlike the main weights beside it."""
    match = re.fullmatch(_SINGLE_FILE, name)
    if match is None:
        return is_gptq_name(name, neighbours)
    stem, variant = match.groups()
    main_files = (f"{stem}.safetensors", f"{stem}.safetensors.index.json")
    return variant in _SAME_LAYOUT or neighbours.names().isdisjoint(main_files)
