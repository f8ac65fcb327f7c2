"""Reading `genai_config.json`, and deciding which model of its folder answers for it."""

import posixpath
from collections.abc import Iterator
from typing import Any

from qlint.analysis.payloads import is_local
from qlint.api import Context, Model, Path, value_at
from qlint.rules.dialects.onnx import GENAI, GENAI_CONFIG, SUFFIX
from qlint.rules.dialects.onnx.model import Onnx, model_names

DECODER = ("model", "decoder")
_CHECK = "genai"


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
