"""llama.cpp's vision projectors, by themselves and against the language models beside them."""

import re
from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any, NamedTuple

from qlint.api import Cause, Context, Problem, Related, Stage, Tensor, dims, quote, rule
from qlint.api.engine_rules import schema_violation
from qlint.rules.checks.architecture.description import CHECK, skip_architecture
from qlint.rules.checks.architecture.rules import tensor_missing
from qlint.rules.dialects.gguf import OLLAMA_BLOB, SUFFIX
from qlint.rules.dialects.gguf.keys import key_at
from qlint.rules.dialects.gguf.model import TENSORS, Gguf, parse_part_name
from qlint.rules.dialects.gguf.settings import UNSOUND, absences, wrong_types
from qlint.rules.tables import read_data_file

#: The second is for a file that has an audio encoder too.
_TYPE_KEYS = ("clip.projector_type", "clip.vision.projector_type")
_HAS_VISION = "clip.has_vision_encoder"
_HAS_AUDIO = ("clip.has_audio_encoder", "clip.has_gen_audio_encoder")
_BLOCK_COUNT = "clip.vision.block_count"
_OLLAMAS_DEFAULT_TYPE = "mlp"
_CONVERT_AGAIN = "llama.cpp refuses the projector, or crashes: convert it again"


class _Projector(NamedTuple):
    #: None if the file names none.
    type: str | None
    #: The table's entry for that type.
    needs: Mapping[str, Any]
    tensors: Mapping[str, Tensor]


class _LanguageModel(NamedTuple):
    file: str
    #: Where its width is written.
    key: str
    #: Of the rows that it takes from a projector, by that key and by its embedding.
    width: int
    embedding_width: int | None


@cache
def _table() -> dict[str, Any]:
    return read_data_file("projectors.toml")


def _is_blob(context: Context) -> bool:
    return re.fullmatch(OLLAMA_BLOB, context.name) is not None


def _read_projector(gguf: Gguf, context: Context) -> _Projector | None:
    if not gguf.is_projector:
        return None
    metadata = gguf.metadata
    tensors = {tensor.name: tensor for tensor in gguf.tensors}
    if gguf.is_split:
        skip_architecture(context, "The projector is split")
        return None
    if not metadata.value(_HAS_VISION) and any(map(metadata.value, _HAS_AUDIO)):
        skip_architecture(context, "The projector is for audio")
        return None
    named = next(filter(None, map(metadata.text, _TYPE_KEYS)), None)
    kind = named or (_OLLAMAS_DEFAULT_TYPE if _is_blob(context) else None)
    if kind is None:
        return _Projector(None, {}, tensors)
    needs = _table()["types"].get(kind)
    if needs is None or needs.get("unless") in tensors:
        skip_architecture(context, f"This kind of {quote(kind)} projector has no table")
        return None
    return _Projector(kind, needs, tensors)


@schema_violation.also(on=Gguf)
def projector_keys(gguf: Gguf, context: Context) -> Iterator[Problem]:
    projector = context.derive(_read_projector, gguf)
    if projector is None:
        return
    types = _table()["keys"] | projector.needs.get("keys", {})
    absent = [key for key in types if key not in gguf.metadata]
    is_mistyped = any(gguf.metadata.type(key) not in (None, "string") for key in _TYPE_KEYS)
    if projector.type is None and not is_mistyped:
        absent.insert(0, _TYPE_KEYS[0])
    if absent:
        yield from absences("projector", absent, _CONVERT_AGAIN)
    types |= dict.fromkeys(_TYPE_KEYS, "string")
    yield from wrong_types(gguf, {key: [kind] for key, kind in types.items()})


def _sound_projector(gguf: Gguf, context: Context) -> _Projector | None:
    projector = context.derive(_read_projector, gguf)
    is_sound = projector and gguf.complete and not context.reported(UNSOUND, Cause.NAMES)
    return projector if is_sound else None


@tensor_missing.also(on=Gguf)
def projector_tensors(gguf: Gguf, context: Context) -> Iterator[Problem]:
    projector = _sound_projector(gguf, context)
    if projector is None:
        return
    needs, tensors = projector.needs, projector.tensors
    required = [*_table()["tensors"], *needs.get("tensors", ()), needs["output"]]
    absent = [name for name in required if name not in tensors]
    count = gguf.metadata.integer(_BLOCK_COUNT) or 0
    for number in range(count):
        choices = [[f"v.blk.{number}.{name}" for name in each] for each in _table()["block"]]
        lacking = [names[0] for names in choices if tensors.keys().isdisjoint(names)]
        if len(lacking) == len(choices):
            message = f"{_BLOCK_COUNT} is {count}, but block {number} has no weights"
            yield Problem(key_at(_BLOCK_COUNT), message, help=_CONVERT_AGAIN, subject=_BLOCK_COUNT)
            break
        absent += lacking
    if not absent:
        context.verified(f"the keys and tensors that a {projector.type} projector needs")
    for name in absent:
        message = f"{quote(name)} is absent from the {projector.type} projector"
        yield Problem(TENSORS, message, help=_CONVERT_AGAIN, subject=name, group="absent")


@rule(
    "projector-width-mismatch",
    "error",
    topic="architecture",
    on=Gguf,
    stage=Stage.HINTS,
    needs=CHECK,
)
def projector_width_mismatch(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A vision projector (`mmproj`) fits none of the language models beside it.

    Its rows must be as wide as the model's embedding, or llama.cpp refuses the pair. It is usually
    the projector of another size of the model. One model that fits is enough, in the same folder
    or in one directly below. A projector by itself passes.

    Example model.gguf:
        <a tiny llama>
    Example mmproj.gguf:
        <a tiny projector>
      - mm.2.weight: F16 [48, 32]
      - mm.2.bias: F32 [48]
      + mm.2.weight: F16 [32, 32]
      + mm.2.bias: F32 [32]
    """
    projector = _sound_projector(gguf, context)
    output = projector.tensors.get(projector.needs["output"]) if projector else None
    if projector is None or output is None or _is_blob(context):
        return
    shape = output.shape or ()
    if len(shape) != 2 or context.reported(Cause.misshapen(output.name)):
        return
    width = shape[projector.needs["axis"]]
    if stacked := projector.needs.get("stacked"):
        width *= 1 + sum(re.fullmatch(stacked, name) is not None for name in projector.tensors)
    misfits = []
    for model in _language_models(context):
        if model is None:
            context.skip("projector", "A model beside it cannot be read", "checks of the width")
            return
        if width in (model.width, model.embedding_width):
            context.verified(f"the projector's width against {model.file}")
            return
        misfits.append(model)
    if misfits:
        first = misfits[0]
        others = ", and no other model beside it fits" if len(misfits) > 1 else ""
        yield Problem(
            output.shape_at,
            f"the projector gives rows of {width}, as {quote(output.name)} is {dims(shape)}, "
            f"but {quote(first.file)} takes {first.width}{others}",
            help="use the projector that was converted from the same model",
            related=(Related(key_at(first.key), "the model's width", first.file),),
            subject=output.name,
        )


def _language_models(context: Context) -> Iterator[_LanguageModel | None]:
    """Each is read only when it is asked for. None, last, if an unread file may be one."""
    has_unread = False
    for file in _first_parts(context):
        model = context.neighbours.peek(file)
        if not isinstance(model, Gguf):
            has_unread = True
        elif model.kind == "model" and (found := _language_model(model, file)):
            yield found
    if has_unread:
        yield None


def _first_parts(context: Context) -> Iterator[str]:
    """Publishers keep each split model in a folder of its own, below the projector."""
    neighbours = context.neighbours
    for folder in ("", *(f"{name}/" for name in sorted(neighbours.names()))):
        for name in sorted(neighbours.names(folder)):
            part = parse_part_name(name)
            is_gguf = name.lower().endswith(SUFFIX) and not name.startswith("._")
            if is_gguf and (part is None or part.number == 1):
                yield folder + name


def _language_model(model: Gguf, file: str) -> _LanguageModel | None:
    key = f"{model.architecture}.embedding_length"
    width = model.metadata.integer(key)
    if width is None:
        return None
    copies = 1 + (model.metadata.integer(f"{model.architecture}.n_deepstack_layers") or 0)
    shapes = (each.shape for each in model.tensors if each.name == "token_embd.weight")
    shape = next(shapes, None)
    return _LanguageModel(file, key, width * copies, shape[-1] * copies if shape else None)
