"""The tensors that an adapter's or a quantizer's settings make unlike those of other layers."""

from qlint.api import Context
from qlint.rules.checks.architecture.whole_models import loaded_as
from qlint.rules.dialects.safetensors.model import Checkpoint, describe
from qlint.rules.dialects.safetensors.quantizer_settings import quantization_of


def checkpoint_sets_apart(checkpoint: Checkpoint, name: str, context: Context) -> bool:
    if context.derive(loaded_as, checkpoint) == "adapter":
        from qlint.rules.dialects.safetensors.peft.exceptions import find_exceptions

        exceptions = context.derive(find_exceptions, checkpoint)
        return exceptions is not None and exceptions.include(name)
    modules = context.derive(_modules_apart, checkpoint)
    return name.rpartition(".")[0] in modules or name.partition(".weight.")[0] in modules


def _modules_apart(checkpoint: Checkpoint, context: Context) -> set[str]:
    quantization = quantization_of(checkpoint, context)
    if quantization is None:
        return set()
    from qlint.rules.dialects.safetensors.schemes.modules import UnknownLayout
    from qlint.rules.dialects.safetensors.schemes.selection import Selection
    from qlint.rules.dialects.safetensors.schemes.survey import survey
    from qlint.rules.dialects.safetensors.schemes.table import schemes

    tensors = context.derive(describe, checkpoint)
    quantized = context.derive(survey, tensors).modules
    if not quantized:
        return set()
    try:
        selection = Selection(quantization.settings, schemes()[quantization.method], config=None)
        return selection.unlike_their_peers(tensors, quantized)
    except UnknownLayout:
        return set()
