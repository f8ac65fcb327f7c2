"""Rules about a header's own form, which hold for every kind of file."""

from collections.abc import Iterator
from math import prod

from qlint.api import Cause, Context, Problem, Related, dims, quote, rule, show
from qlint.api.engine_rules import duplicate_key
from qlint.rules.dialects.gguf.keys import ALIGNMENT, key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import settings_of

_SMALLEST_ALIGNMENT = 8
_LONGEST_NAME = 63
_HIGHEST_RANK = 4


@rule("big-endian", "note", topic="syntax", on=Gguf)
def big_endian(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A GGUF file is big-endian.

    llama.cpp reads only its host's byte order, so the file loads on IBM Z and the like, and on no
    x86 or Arm machine.

    Example data.gguf:
      - <big-endian>
        w: F32 [4]
    """
    if gguf.is_big_endian:
        yield Problem(
            ("byte_order",),
            "the file is big-endian, and loads only on big-endian machines",
            help="gguf-convert-endian makes a little-endian copy",
        )


@duplicate_key.also(on=Gguf)
def repeated_keys(gguf: Gguf, context: Context) -> Iterator[Problem]:
    for label, entry in gguf.metadata.entries.items():
        if label != entry["name"]:
            yield Problem(
                key_at(label),
                f"the key {quote(entry['name'])} appears more than once",
                help="llama.cpp refuses the file",
                related=(Related(key_at(entry["name"]), "first set here"),),
                on_key=True,
                subject=entry["name"],
            )


@rule("nested-array", "warning", topic="syntax", on=Gguf)
def nested_array(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A GGUF key holds an array of arrays.

    The format allows it and the `gguf` package reads it, but llama.cpp refuses the whole file.

    Example data.gguf:
      - sizes = [[1, 2], [3, 4]]
      + sizes = [1, 2, 3, 4]
    """
    for key in gguf.metadata.entries:
        if gguf.metadata.type(key) == "array[]":
            message = f"{quote(key)} is an array of arrays, which llama.cpp cannot read"
            yield Problem(key_at(key), message, help="flatten it, or store it as a string")


@rule("alignment-invalid", "error", topic="bytes", on=Gguf)
def alignment_invalid(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """`general.alignment` is not a power of two, stored as u32.

    Loaders then refuse the file, since they cannot tell where its data starts. An alignment below
    8 is a warning: it is read, and can crash llama.cpp.

    Example data.gguf:
      - general.alignment = 48
      + general.alignment = 64
        w: F32 [4]
    """
    kind, value = gguf.metadata.type(ALIGNMENT), gguf.metadata.value(ALIGNMENT)
    at, advice = key_at(ALIGNMENT), "write the file again with the usual alignment of 32"
    if kind not in (None, "u32"):
        yield Problem((*at, "type"), f"{ALIGNMENT} must be u32, but is {kind}", help=advice)
    elif gguf.alignment is None:
        yield Problem(at, f"{ALIGNMENT} is {show(value)}, which is no power of two", help=advice)
    elif gguf.alignment < _SMALLEST_ALIGNMENT:
        message = f"{ALIGNMENT} is {value}, and below {_SMALLEST_ALIGNMENT} llama.cpp can crash"
        yield Problem(at, message, help=advice, severity="warning")


@rule("tensor-limit-exceeded", "error", topic="tensors", on=Gguf)
def tensor_limit_exceeded(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A tensor is beyond what ggml can hold.

    Its element count must fit into 63 bits. In a language model, a name has at most 63 bytes and
    a shape at most four axes. Diffusion models have loaders that allow more.

    Example model.gguf:
        <a tiny llama>
      - blk.0.attn_q.weight: F32 [1, 1, 1, 32, 32]
      + blk.0.attn_q.weight: F32 [32, 32]
    """
    for tensor in gguf.tensors:
        name, shape = quote(tensor.name), tensor.shape or ()
        if prod(shape) >= 2**63:
            yield Problem(
                tensor.shape_at,
                f"the shape {dims(shape)} of {name} overflows a 64-bit count",
                covers=(Cause.SIZES, Cause.SHAPES),
            )
    if settings_of(gguf, context) is None:
        return
    for item in context.inventory(gguf).items:
        file, tensor = item.file, item.written
        name, shape = quote(tensor.name), tensor.shape or ()
        if (length := len(tensor.name.encode())) > _LONGEST_NAME:
            message = f"{name} has {length} bytes, and llama.cpp allows a name {_LONGEST_NAME}"
            yield Problem(tensor.name_at, message, file=file, covers=(Cause.NAMES,))
        elif len(shape) > _HIGHEST_RANK:
            message = f"{name} has {len(shape)} axes, and llama.cpp allows {_HIGHEST_RANK}"
            covers = (Cause.misshapen(tensor.name),)
            yield Problem(tensor.shape_at, message, file=file, covers=covers)
