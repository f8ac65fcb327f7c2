"""A checkpoint that was saved from a module which holds the model as its attribute `model`."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Stage, quote
from qlint.rules.architecture.description import description_of
from qlint.rules.common.architecture import tensor_unexpected
from qlint.rules.safetensors.model import Checkpoint

_PREFIX = "model."
_DOUBLED = "model.model.layers."


@tensor_unexpected.also(on=Checkpoint, stage=Stage.LATE_CONSEQUENCES)
def doubled_prefix(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    if not checkpoint.is_whole_model:
        return
    if not all(tensor.name.startswith(_PREFIX) for tensor in checkpoint.tensors):
        return
    first = next((each for each in checkpoint.tensors if each.name.startswith(_DOUBLED)), None)
    if first is None or context.reported(Cause.NAMES):
        return
    description = description_of(checkpoint, context)
    if description is not None and description.doubt is None:
        yield Problem(
            first.name_at,
            f"every name has one {quote(_PREFIX)} too many, as in {quote(first.name)}",
            help="transformers 5 drops it, but transformers 4 loads none of these tensors",
            severity="warning",
            on_key=True,
            subject=_PREFIX,
            covers=(Cause.NAMES,),
        )
