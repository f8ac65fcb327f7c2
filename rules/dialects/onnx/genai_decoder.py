"""Rules that hold `genai_config.json` against the inputs and outputs of its decoder."""

import re
from collections.abc import Iterator

from qlint.api import (
    Cause,
    Context,
    Model,
    ModelSettings,
    Path,
    Problem,
    Shown,
    ShownSizes,
    Stage,
    did_you_mean,
    quote,
    rule,
)
from qlint.api.model import Orphan
from qlint.rules.checks.settings.reading import read_config
from qlint.rules.checks.settings.rules import (
    config_mismatch,
    size_problems,
    vocab_size_mismatch,
    vocabulary_problems,
)
from qlint.rules.dialects.onnx import GENAI_CONFIG
from qlint.rules.dialects.onnx.genai_config import DECODER, GenaiConfig, read_genai_config
from qlint.rules.dialects.onnx.graph import Declaration
from qlint.rules.dialects.onnx.kv_cache import (
    HEAD_SIZE,
    HEADS,
    SEQUENCE,
    CachePair,
    find_caches,
    layer_in,
    namings,
)
from qlint.rules.dialects.onnx.model import Onnx
from qlint.rules.dialects.onnx.specification import is_float

_INPUTS, _OUTPUTS = (*DECODER, "inputs"), (*DECODER, "outputs")


def _read(model: Model, context: Context) -> tuple[GenaiConfig, Onnx] | None:
    config = context.derive(read_genai_config, model)
    if config is None or config.decoder is None or config.is_transducer:
        return None
    return config, config.decoder


def _logits(config: GenaiConfig, decoder: Onnx) -> tuple[str, Declaration | None]:
    name = config.get(*_OUTPUTS, "logits") or "logits"
    return name, next((each for each in decoder.main.outputs if each.name == name), None)


@rule("genai-name-unmatched", "error", topic="settings", stage=Stage.RELATIONS)
def genai_name_unmatched(model: Model, context: Context) -> Iterator[Problem]:
    """A name in `genai_config.json` matches no input or output of its decoder.

    Generation fails. The token ids, the logits and the templates of the past and present caches are
    checked, with their defaults. Another input may be absent, unless the decoder has it under its
    usual name. A decoder that keeps its own cache passes.

    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1, 1, 8] x) => (float[1, 1, 8] scores) { scores = Identity(x) }
    Example genai_config.json:
        {"model": {"type": "llama", "context_length": 2048, "decoder": {
      -   "filename": "model.onnx", "outputs": {"logits": "logits"}}}}
      +   "filename": "model.onnx", "outputs": {"logits": "scores"}}}}
    """
    if (found := _read(model, context)) is None:
        return
    config, decoder = found
    context.verified(f"{GENAI_CONFIG} against its decoder")
    name, logits = _logits(config, decoder)
    unmatched: list[tuple[Path, str]] = [] if logits else [((*_OUTPUTS, "logits"), name)]
    caches = list(find_caches(decoder, config))
    unnamed = _unnamed_inputs(config, decoder, caches)
    unmatched += _absent_inputs(config, decoder, {each.name for each in unnamed})
    has_unnamed_cache = any(map(_looks_like_a_cache, unnamed))
    for naming in namings(config):
        own = [cache for cache in caches if cache.naming == naming]
        if not own and has_unnamed_cache:
            unmatched.append(((*_INPUTS, naming.past_key), naming.past))
        elif own and not any(cache.present for cache in own):
            unmatched.append(((*_OUTPUTS, naming.present_key), naming.present))
    for at, written in unmatched:
        if not config.is_faulty(*at):
            yield _unmatched(at, written, config, decoder)


def _absent_inputs(
    config: GenaiConfig, decoder: Onnx, unnamed: set[str]
) -> Iterator[tuple[Path, str]]:
    """An input's usual name is its key. The decoder needs the token ids, or their embeddings."""
    stated = config.get(*_INPUTS) or {}
    names = {"input_ids": "input_ids", "inputs_embeds": "inputs_embeds"}
    names |= {key: name for key, name in stated.items() if isinstance(name, str)}
    present = {each.name for each in decoder.main.inputs}
    has_integers = any(each.dtype in ("int32", "int64") for each in decoder.main.inputs)
    needs_ids = has_integers and present.isdisjoint((names["inputs_embeds"], "inputs_embeds"))
    for key, name in names.items():
        if name not in present and (key in unnamed or (key == "input_ids" and needs_ids)):
            yield (*_INPUTS, key), name


def _unmatched(at: Path, written: str, config: GenaiConfig, decoder: Onnx) -> Problem:
    side, key = at[-2], str(at[-1])
    declared = decoder.main.inputs if side == "inputs" else decoder.main.outputs
    names = [each.name for each in declared]
    templates = [re.sub(r"[0-9]+", "%d", name, count=1) for name in names]
    is_template = key.endswith("_names")
    is_default = config.get(*at) is None
    return Problem(
        config.nearest(*at),
        f"{key} is {quote(written)}{' by default' if is_default else ''}, "
        f"which matches none of the {side} of {quote(config.decoder_file or '')}",
        help=did_you_mean(written, templates if is_template else names),
        file=config.file,
        on_key=is_default,
        subject=key,
        group=(side, is_template or key),
        covers=(Cause.setting(key),),
    )


def _unnamed_inputs(
    config: GenaiConfig, decoder: Onnx, caches: list[CachePair]
) -> list[Declaration]:
    """Those that are no cache, and that no other template of the config names."""
    templates = [each for each in (config.get(*_INPUTS) or {}).values() if isinstance(each, str)]
    taken = {cache.past.name for cache in caches}.union(templates)
    return [
        each
        for each in decoder.main.inputs
        if each.name not in taken
        if all(layer_in(each.name, template) is None for template in templates)
    ]


def _looks_like_a_cache(declared: Declaration) -> bool:
    has_layer = re.search(r"[0-9]", declared.name) is not None
    is_other_state = re.search(r"conv|recurrent|ssm", declared.name) is not None
    return has_layer and not is_other_state and (declared.shape is None or len(declared.shape) >= 4)


class GenaiModel(Model):
    """A model that answers for the `genai_config.json` of its folder."""

    def read_settings(self, context: Context) -> ModelSettings | None:
        config = context.derive(read_genai_config, self)
        return read_config("genai", config.data, config.file) if config else None

    def shown_sizes(self, context: Context) -> ShownSizes:
        found, settings = _read(self, context), context.model_settings(self)
        if found is None or settings is None:
            return {}
        config, decoder = found
        shown = {
            field: [Shown(size, "the decoder's caches") for size in sorted(sizes)]
            for field, sizes in _cache_sizes(settings, decoder, list(find_caches(decoder, config)))
        }
        name, logits = _logits(config, decoder)
        if logits and logits.shape and isinstance(size := logits.shape[-1], int):
            shown["vocabulary"] = [Shown(size, f"the output {quote(name)}")]
        return shown


# A config whose decoder lies in a folder below it has no model to answer for it.
@config_mismatch.also(on=Orphan)
def lone_config_sizes(orphan: Orphan, context: Context) -> Iterator[Problem]:
    return size_problems(GenaiModel(), context)


@vocab_size_mismatch.also(on=Orphan)
def lone_config_vocabulary(orphan: Orphan, context: Context) -> Iterator[Problem]:
    return vocabulary_problems(GenaiModel(), context)


def _cache_sizes(
    settings: ModelSettings, decoder: Onnx, caches: list[CachePair]
) -> Iterator[tuple[str, set[int]]]:
    """The values that the graph allows for each setting, wherever it settles them."""
    layers = {cache.layer for cache in caches}
    if not layers:
        return
    # In a hybrid, some layers keep another state or none.
    has_other_state = any(
        re.search(r"[0-9]", each.name) and "cross" not in each.name
        for each in set(decoder.main.inputs) - {cache.past for cache in caches}
    )
    stated_layers = settings.layers.value if settings.layers else 0
    is_uniform = len(layers) == max(layers) + 1 and not has_other_state
    if is_uniform or stated_layers < len(layers):
        yield "layers", {len(layers)}
    shapes = [cache.past.shape or () for cache in caches]
    if any(len(shape) < 4 for shape in shapes):
        return
    # A paged cache has its heads where the sequence would be.
    stated_heads = settings.kv_heads.value if settings.kv_heads else None
    if not all(shape[SEQUENCE] == stated_heads for shape in shapes):
        yield "kv_heads", _fixed([shape[HEADS] for shape in shapes])
    if all(is_float(cache.past.dtype) for cache in caches):  # integers may be packed
        yield "head_size", _fixed([shape[HEAD_SIZE] for shape in shapes])


def _fixed(sizes: list[int | str | None]) -> set[int]:
    """Empty if any is dynamic."""
    fixed = [size for size in sizes if isinstance(size, int)]
    return set(fixed) if len(fixed) == len(sizes) else set()
