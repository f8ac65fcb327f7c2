"""Rules about `genai_config.json` in itself, and about the files that it names."""

from collections.abc import Iterator

from qlint.analysis.payloads import is_local
from qlint.api import (
    Context,
    Model,
    Problem,
    Related,
    did_you_mean,
    quote,
    rule,
)
from qlint.rules.checks.payloads.files import payload_missing
from qlint.rules.dialects.onnx import SUFFIX
from qlint.rules.dialects.onnx.genai_config import read_genai_config
from qlint.rules.dialects.onnx.model import Onnx

_CONTEXT, _MOST = ("model", "context_length"), ("search", "max_length")


@payload_missing.also(on=Model)
def named_model_is_absent(model: Model, context: Context) -> Iterator[Problem]:
    config = context.derive(read_genai_config, model)
    if config is None:
        return
    states = [
        (at, name, context.neighbours.state(name))
        for at, name in config.filenames()
        if is_local(name)
    ]
    missing = [(at, name) for at, name, state in states if state.kind == "missing"]
    has_sign = isinstance(model, Onnx) or any(s.kind != "missing" or s.reason for *_, s in states)
    if missing and (context.payloads == "skip" or (context.payloads == "auto" and not has_sign)):
        context.skip("payloads", "Payloads not present", "file checks")
        return
    named = {name for _, name, _ in states}
    spare = [name for name in context.neighbours.names() - named if name.endswith(SUFFIX)]
    for at, name in missing:
        yield Problem(
            at,
            f"the model {quote(name)} is missing",
            help=did_you_mean(name, sorted(spare)) or "add the file, or correct its name",
            file=config.file,
            subject=name,
            group="genai",
        )


@rule("context-length-invalid", "error", topic="settings")
def context_length_invalid(model: Model, context: Context) -> Iterator[Problem]:
    """`genai_config.json` has no `context_length`, or a `max_length` above it.

    onnxruntime-genai refuses to load the model, or to make a generator for it.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1, 1, 8] x) => (float[1, 1, 8] logits) { logits = Identity(x) }
    Example genai_config.json:
        {"model": {"context_length": 2048, "decoder": {"filename": "model.onnx"}},
      -  "search": {"max_length": 4096}}
      +  "search": {"max_length": 2048}}
    """
    config = context.derive(read_genai_config, model)
    if config is None or config.is_transducer or config.is_faulty(*_CONTEXT):
        return
    length, most = config.get(*_CONTEXT), config.get(*_MOST)
    if not length:
        yield Problem(
            config.nearest(*_CONTEXT),
            "context_length is 0" if length == 0 else "the model has no context_length",
            help="give the most tokens that the model can attend to",
            file=config.file,
            on_key=length is None,
            subject="context_length",
        )
    elif most and most > length:
        yield Problem(
            _MOST,
            f"max_length is {most}, but context_length is only {length}",
            related=(Related(_CONTEXT, "the context", config.file),),
            file=config.file,
        )
