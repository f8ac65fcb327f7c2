"""`genai_config.json` in itself: which model of its folder answers for it, and what it names."""

import posixpath
from collections.abc import Iterator
from typing import Any

from qlint.analysis.names import bare, is_typo
from qlint.analysis.payloads import is_local
from qlint.api import (
    Context,
    Model,
    Path,
    Problem,
    Related,
    did_you_mean,
    quote,
    rule,
    value_at,
)
from qlint.rules.checks.payloads.files import payload_missing
from qlint.rules.dialects.onnx import GENAI, GENAI_CONFIG, SUFFIX
from qlint.rules.dialects.onnx.model import Onnx, model_names
from qlint.rules.tables import read_generated

DECODER = ("model", "decoder")
_CHECK = "genai"

_TYPE = ("model", "type")
_CONTEXT, _MOST = ("model", "context_length"), ("search", "max_length")


class GenaiConfig:
    def __init__(self, data: Any, faulty: list[Path], file: str) -> None:
        self.data = data
        self._faulty = faulty
        #: For `Problem.file`.
        self.file = file
        #: The model that generates the tokens, if it could be read.
        self.decoder: Onnx | None = None

    def get(self, *at: str | int) -> Any:
        """None if the value is absent or failed the schema."""
        return None if self.is_faulty(*at) else value_at(self.data, at)

    def is_faulty(self, *at: str | int) -> bool:
        return any(at[: len(path)] == path for path in self._faulty)

    def nearest(self, *at: str | int) -> Path:
        """A path, or the object that should hold it if it is left at its default."""
        while at and value_at(self.data, at) is None:
            at = at[:-1]
        return at

    @property
    def is_transducer(self) -> bool:
        """Such a speech model has no context, and its logits come from a joiner."""
        return self.get("model", "joiner") is not None

    @property
    def decoder_file(self) -> str | None:
        name = self.get(*DECODER, "filename")
        return posixpath.normpath(name) if name and not self.get(*DECODER, "pipeline") else None

    def filenames(self) -> Iterator[tuple[Path, str]]:
        """Those of the decoder, of its pipeline's stages, and of its encoder and the like."""
        return _filenames(self.get("model"), ("model",))


def _filenames(value: Any, at: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _filenames(each, (*at, index))
    elif isinstance(value, dict):
        name = value.get("filename")
        if isinstance(name, str) and name and not value.get("pipeline"):
            yield (*at, "filename"), name
        for key, each in value.items():
            if key != "session_options":
                yield from _filenames(each, (*at, key))


def read_genai_config(model: Model, context: Context) -> GenaiConfig | None:
    """None if there is none, or if another model of the folder answers for it."""
    neighbours = context.neighbours
    is_alone = not isinstance(model, Onnx)
    # Where the config stands in for a model, its own name would point into that absent model.
    file = f"./{GENAI_CONFIG}" if is_alone else GENAI_CONFIG
    if neighbours.state(neighbours.companion(GENAI_CONFIG)).kind == "missing":
        return None
    data = neighbours.data(file, _CHECK)
    if data is None:
        return None
    decoder_name = value_at(data, (*DECODER, "filename"))
    if not is_alone and _answering_model(decoder_name, context) != context.name:
        return None
    config = GenaiConfig(data, neighbours.validate(GENAI._replace(name=file)), file)
    name = config.decoder_file
    if name == context.name:
        decoder: Model | None = model
    else:
        is_model = name and is_local(name) and name.lower().endswith(SUFFIX)
        decoder = neighbours.model(name, _CHECK) if name and is_model else None
    if isinstance(decoder, Onnx):
        config.decoder = decoder
    else:
        context.skip(_CHECK, f"{GENAI_CONFIG} names no one readable decoder", "graph checks")
    return config


def _answering_model(decoder_name: Any, context: Context) -> str:
    """The decoder, or else the first model, so that a fault in the config is reported once."""
    names = model_names(context.neighbours)
    decoder = posixpath.normpath(decoder_name) if isinstance(decoder_name, str) else ""
    return decoder if decoder in names else next(iter(names), context.name)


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
        {"model": {"type": "llama", "context_length": 2048, "decoder": {"filename": "model.onnx"}},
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


@rule("genai-type-unknown", "error", topic="settings")
def genai_type_unknown(model: Model, context: Context) -> Iterator[Problem]:
    """`model.type` in `genai_config.json` is missing, or is none that onnxruntime-genai has.

    It refuses the model. A name that is no misspelling of a known one gives a warning, since a
    later release may have it.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1, 1, 8] x) => (float[1, 1, 8] logits) { logits = Identity(x) }
    Example genai_config.json:
        {"model": {"context_length": 2048, "decoder": {"filename": "model.onnx"},
      -   "type": "Llama"}}
      +   "type": "llama"}}
    """
    config = context.derive(read_genai_config, model)
    if config is None or config.is_faulty(*_TYPE):
        return
    written, table = config.get(*_TYPE), read_generated("genai-model-types.json")
    if written in table["types"]:
        return
    release = f"onnxruntime-genai {table['onnxruntime-genai']}"
    # A letter more at the end may well name a new model, as in phi3 and phi3v.
    meant = [
        name
        for name in (table["types"] if written else ())
        if bare(written) == bare(name) or (is_typo(written, name) and not written.startswith(name))
    ]
    yield Problem(
        config.nearest(*_TYPE),
        f"{release} has no model type {quote(written)}" if written else "the model has no type",
        help=f"did you mean {quote(meant[0])}?" if meant else 'a plain language model is "decoder"',
        severity="warning" if written and not meant else None,
        file=config.file,
        on_key=written is None,
        subject="type",
    )
