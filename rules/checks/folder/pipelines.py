"""The components of a diffusers pipeline, against its index and each other."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.settings import is_size
from qlint.api import Context, Model, Problem, Setting, Stage, listing, quote, rule
from qlint.rules.checks.folder.links import has_weights, is_belied, is_own_folder, mismatch
from qlint.rules.checks.folder.rules import folder_incomplete
from qlint.rules.checks.settings.saved import loader_table, read_section
from qlint.rules.companions import MODEL_CONFIG, PIPELINE

_INDEX = f"../{PIPELINE.name}"


class _Pipeline(NamedTuple):
    class_name: str
    #: Those that are not null. Each is loaded from the folder of its name.
    components: list[str]


def _own_pipeline(model: Model, context: Context) -> _Pipeline | None:
    """The pipeline that this model is a component of. Each of them raises its problems."""
    index = read_section(context, _INDEX) if model.saved_folder(context) else None
    if index is None or "_class_name" not in index.values:
        return None
    components = [name for name, entry in index.values.items() if _is_component(name, entry)]
    if not any(is_own_folder(f"../{name}", context) for name in components):
        return None
    if context.neighbours.validate(PIPELINE._replace(name=_INDEX)):
        return None
    return _Pipeline(str(index.get("_class_name")), components)


def _is_component(name: str, entry: object) -> bool:
    """An entry is a library and a class. The index also holds plain settings."""
    if not re.fullmatch(r"[A-Za-z]\w*", name) or not isinstance(entry, list) or len(entry) != 2:
        return False
    return all(isinstance(each, str) for each in entry)


@folder_incomplete.also(on=Model)
def components_absent(model: Model, context: Context) -> Iterator[Problem]:
    pipeline = context.derive(_own_pipeline, model)
    if pipeline is None or not (has_weights(model, context) or context.strict):
        return
    for name in pipeline.components:
        if not context.neighbours.names(f"../{name}"):
            yield Problem(
                (name,),
                f"the folder of the component {quote(name)} is absent or empty",
                help="add the folder, or write [null, null] if the pipeline can do without it",
                file=_INDEX,
                on_key=True,
                subject=name,
            )


@rule("pipeline-mismatch", "error", topic="folder", views=("saved_folder",), stage=Stage.HINTS)
def pipeline_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """Two components of a diffusers pipeline do not fit each other.

    One was taken from another model. The pipeline loads, and raises when it runs. In Stable
    Diffusion and SDXL, the UNet must attend to the width of the text encoders together, and give
    the VAE's latent channels.

    Example model_index.json:
        {"_class_name": "StableDiffusionPipeline",
         "unet": ["diffusers", "OnnxRuntimeModel"], "vae": ["diffusers", "OnnxRuntimeModel"]}
    Example unet/config.json:
        {"out_channels": 4}
    Example vae/config.json:
      - {"latent_channels": 16}
      + {"latent_channels": 4}
    Example unet/model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1] x) => (float[1] y) { y = Identity(x) }
    """
    pipeline = context.derive(_own_pipeline, model)
    if pipeline is None:
        return
    for row in loader_table()["pipelines"]:
        if re.fullmatch(row["classes"], pipeline.class_name):
            for link in row["links"]:
                takes = _settings(link["takes"], pipeline, context)
                yield from _broken_link(takes, _settings(link["given"], pipeline, context), context)


def _settings(places: list[str], pipeline: _Pipeline, context: Context) -> list[Setting]:
    """One for each place whose component the pipeline has, with None for an unknown value."""
    settings = []
    for component, key in (place.split("/") for place in places):
        if component in pipeline.components:
            file = f"../{component}/{MODEL_CONFIG.name}"
            config = read_section(context, file)
            settings.append(Setting(config.get(key) if config else None, (key,), file))
    return settings


def _broken_link(takes: list[Setting], given: list[Setting], context: Context) -> Iterator[Problem]:
    taken = next((each for each in takes if each.value is not None), None)
    if taken is None or not given or not all(is_size(each.value) for each in (taken, *given)):
        return
    total = sum(each.value for each in given)
    if total == taken.value or any(is_belied(each, context) for each in (taken, *given)):
        return
    sources = listing([f"{each.key} of {str(each.file).split('/')[1]}" for each in given])
    verb = "add up to" if len(given) > 1 else "is"
    message = f"{taken.key} is {taken.value}, but {sources} {verb} {total}"
    yield mismatch(taken, message, given, "take both components from the same pipeline")
