"""What a checkpoint is to its loader: a configured model, a PEFT adapter, or just tensors."""

from typing import Any

from qlint.api import Context, Severity
from qlint.rules.checks.folder.modules import listed_modules
from qlint.rules.checks.quantizers.declared import read_quantization
from qlint.rules.checks.settings.reading import has_own_code
from qlint.rules.companions import MODEL_CONFIG
from qlint.rules.dialects.checkpoints import CONFIG_NAME
from qlint.rules.dialects.checkpoints.model import Checkpoint, Header, Index, read_headers
from qlint.rules.dialects.checkpoints.weight_names import is_loaded_by_name, loaded_instead

PEFT_PREFIX = "base_model.model."
# These modules of sentence-transformers save weights, and have no config.json.
_WITHOUT_CONFIG = ("StaticEmbedding", "WordEmbeddings", "CNN", "LSTM")


def severity_under(config: Any) -> Severity | None:
    """For a fault that the model's own code could explain."""
    return "warning" if has_own_code(config) else None


def folder_config(context: Context) -> dict[str, Any] | None:
    """`config.json`, if transformers or diffusers wrote it. Many other tools use the name."""
    values = context.neighbours.data(CONFIG_NAME, "config")
    if isinstance(values, dict) and ("model_type" in values or "_class_name" in values):
        return values
    return None


def model_config(checkpoint: Checkpoint, context: Context) -> dict[str, Any] | None:
    """The config that a loader builds a model from, and then fills with these very tensors."""
    if not checkpoint.is_whole_model or not is_loaded_by_name(context):
        return None
    config = folder_config(context)
    if config is None or loaded_instead(context):
        return None
    context.neighbours.validate(MODEL_CONFIG)
    return config


def transformers_config(checkpoint: Checkpoint, context: Context) -> dict[str, Any] | None:
    config = context.derive(model_config, checkpoint)
    return config if config and "_class_name" not in config else None


def lacks_config(checkpoint: Checkpoint, context: Context) -> bool:
    """Under another name, a weight file may be a whole that needs none, as in ComfyUI."""
    if context.neighbours.state(context.neighbours.companion(CONFIG_NAME)).kind != "missing":
        return False
    return is_loaded_by_name(context) and not _is_module_without_config(checkpoint, context)


def _is_module_without_config(checkpoint: Checkpoint, context: Context) -> bool:
    """`modules.json` lies in the module's folder or above it, and does not list a router's."""
    if [tensor.name for tensor in checkpoint.tensors] == ["embedding.weight"]:
        return True
    neighbours = context.neighbours
    for root in ("", "../"):
        for module in listed_modules(context, root):
            has_no_config = module.kind in _WITHOUT_CONFIG
            if has_no_config and neighbours.names(root + module.folder) == neighbours.names():
                return True
    return False


def is_mlx(checkpoint: Checkpoint, context: Context) -> bool:
    quantization = read_quantization(context)
    if quantization and quantization.method == "mlx":
        return True
    if isinstance(checkpoint, Index):
        headers = context.derive(read_headers, checkpoint).values()
        return any(header.format == "mlx" for header in headers)
    return isinstance(checkpoint, Header) and checkpoint.format == "mlx"
