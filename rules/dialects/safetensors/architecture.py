"""What `config.json` says that a checkpoint is, for the rules that hold it to its table."""

from typing import Any

from qlint.analysis.settings import is_size
from qlint.analysis.shapes import without_point
from qlint.api import Context, Description, Doubt, Key, quote, value_at
from qlint.rules.checks.architecture.description import skip_architecture
from qlint.rules.checks.quantizers.declared import AWQ_CONFIG_NAME, read_quantization
from qlint.rules.checks.quantizers.table import packed_endings
from qlint.rules.checks.settings.reading import TIE_KEYS, is_untied, tie_flags
from qlint.rules.companions import MODEL_CONFIG
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.roles import MODULES_NAME, has_own_code, is_mlx, lacks_config
from qlint.rules.dialects.safetensors.weight_names import is_loaded_by_name, loaded_instead

_OWN_CODE = Doubt("The model brings its own code")
# MLX's loaders reorder convolutions, rename layers and drop towers, and refuse what else is wrong.
_MLX = Doubt("MLX has laid the model out in its own way", "error", drops_tensors=True)
# What a language model holds besides its layers: the embedding, the final norm and the head.
_TRUNK = r"(?:(?:model|language_model|transformer|decoder|gpt_neox|backbone)\.){0,4}\w+\.weight"
_TRUNK_WITHOUT_HEAD = rf"(?!.*lm_head){_TRUNK}"
# EAGLE's draft models name the architecture of the model that they serve, and borrow its parts.
_DRAFT = Doubt("The model is a draft for speculative decoding", drops_tensors=True)
_DRAFT_NAMES = ("fc.weight", "model.fc.weight")


def describe_checkpoint(checkpoint: Checkpoint, context: Context) -> Description | None:
    if not checkpoint.is_whole_model or not is_loaded_by_name(context):
        return None
    if lacks_config(checkpoint, context):
        context.skip("config", f"There is no {CONFIG_NAME}", "config and architecture checks")
    config = context.neighbours.data(CONFIG_NAME, "config")
    if not isinstance(config, dict) or loaded_instead(context):
        return None
    architecture = config.get("model_type")
    if not isinstance(architecture, str):
        if isinstance(diffusers_class := config.get("_class_name"), str):
            skip_architecture(context, f"The class {quote(diffusers_class)} has no table")
        else:
            skip_architecture(context, f"{CONFIG_NAME} has no model_type")
        return None
    return Description(
        "transformers",
        architecture,
        config,
        file=CONFIG_NAME,
        classes=_classes(config),
        needs_head=MODULES_NAME not in context.neighbours.names(),  # sentence-transformers
        is_quantized=_is_quantized(checkpoint, context),
        doubt=_doubt(checkpoint, config, context),
        invalid=_invalid_settings(config, context),
        disputed=TIE_KEYS if True in tie_flags(config) else (),
    )


def _invalid_settings(config: dict[str, Any], context: Context) -> list[Key]:
    """A size that is only written with a point, as `4096.0`, still says what it means."""
    places = context.neighbours.validate(MODEL_CONFIG)
    values = {at: without_point(value_at(config, at)) for at in places}
    return [tuple(map(str, at)) for at, value in values.items() if not is_size(value)]


def _classes(config: dict[str, Any]) -> list[str]:
    names = config.get("architectures")
    if not names:
        # Release 4.57 wrote the class of the whole model here. Others write the text model's.
        nested = value_at(config, ("text_config", "architectures"))
        return [name for name in _strings(nested) if name.endswith("ForConditionalGeneration")]
    return _strings(names)


def _strings(value: Any) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _is_quantized(checkpoint: Checkpoint, context: Context) -> bool:
    if read_quantization(context) or AWQ_CONFIG_NAME in context.neighbours.names():
        return True
    # Packed tensors that nothing declares are one fault, and not many absent and surplus tensors.
    endings = packed_endings().quantized
    return any(tensor.name.endswith(endings) for tensor in checkpoint.tensors)


def _doubt(checkpoint: Checkpoint, config: dict[str, Any], context: Context) -> Doubt | None:
    if has_own_code(config) or has_own_code(config.get("text_config")):
        return _OWN_CODE
    has_draft_layer = any(each.name in _DRAFT_NAMES for each in checkpoint.tensors)
    if has_draft_layer or "draft_vocab_size" in config:
        return _DRAFT
    if not is_mlx(checkpoint, context):
        return None
    # Where the config does not say, many of MLX's classes tie a head that transformers does not.
    return _MLX._replace(keeps=_TRUNK if is_untied(config) else _TRUNK_WITHOUT_HEAD)
