"""A model's processor, which prepares its images and sound, against its config."""

from collections.abc import Iterator
from typing import Any

from qlint.analysis.payloads import is_there
from qlint.analysis.settings import is_number, is_size
from qlint.api import Companion, Context, Model, Problem, Stage, dims, plural, quote, rule, show
from qlint.api.paths import split_pointer
from qlint.rules.checks.folder.links import is_belied, mismatch
from qlint.rules.checks.folder.rules import folder_incomplete
from qlint.rules.checks.settings.saved import (
    SavedConfig,
    Section,
    known_names,
    loader_table,
    read_section,
    saved_config,
)
from qlint.rules.checks.tokenizer.files import read_tokenizer
from qlint.rules.companions import PIPELINE, PREPROCESSOR, PROCESSOR, TOKENIZER_CONFIG

_VIEWS = ("saved_folder",)
_HELP = "take the processor and the config from the same model"
_STRATEGY = "vision_feature_select_strategy"
_EXTRA_TOKENS = "num_additional_image_tokens"
#: By the name of each part of a processor, its settings.
_Parts = dict[str, Section]


def _table() -> dict[str, Any]:
    table: dict[str, Any] = loader_table()["processors"]
    return table


def _read_parts(model: Model, context: Context) -> _Parts:
    """A section of processor_config.json takes the place of preprocessor_config.json."""
    config = context.derive(saved_config, model)
    if config is None:
        return {}
    processor = _read_file(PROCESSOR, config.folder, context)
    parts = {"processor": processor}
    for name in ("image_processor", "feature_extractor"):
        if processor and name in processor.values:
            parts[name] = processor.inner(name)
        elif processor or not is_there(config.folder + PROCESSOR.name, context):
            parts[name] = _read_file(PREPROCESSOR, config.folder, context)
    return {name: part for name, part in parts.items() if part and not part.get("auto_map")}


def _read_file(companion: Companion, folder: str, context: Context) -> Section | None:
    file = folder + companion.name
    values = context.neighbours.data(file, "processor")
    if values is None or (isinstance(values, dict) and values.get("auto_map")):
        return None
    faults = context.neighbours.validate(companion._replace(name=file))
    return None if faults else Section(values, file)


def _vision_tower(config: SavedConfig) -> Section:
    return config.root.inner("vision_config") or config.root.inner("encoder") or config.root


@rule("normalization-invalid", "error", topic="folder", views=_VIEWS, stage=Stage.HINTS)
def normalization_invalid(model: Model, context: Context) -> Iterator[Problem]:
    """An image processor divides by 0, or has not one mean and one deviation for each channel.

    A 0 in `image_std` makes the output NaN, and a list of another length makes the processor raise.
    Neither counts if `do_normalize` is off. In `litert`, the values are those of the metadata.

    Example config.json:
        {"model_type": "vit"}
    Example preprocessor_config.json:
      - {"do_normalize": true, "image_std": [0.5, 0.0, 0.5]}
      + {"do_normalize": true, "image_std": [0.5, 0.5, 0.5]}
    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1] x) => (float[1] y) { y = Identity(x) }
    """
    config = context.derive(saved_config, model)
    images = context.derive(_read_parts, model).get("image_processor")
    if config is None or images is None or not images.get("do_normalize", True):
        return
    mean, deviation = images.setting("image_mean"), images.setting("image_std")
    is_list = isinstance(deviation.value, list)
    if 0 in (deviation.value if is_list else [deviation.value]):
        yield Problem(
            (*deviation.at, deviation.value.index(0)) if is_list else deviation.at,
            "image_std has a 0, and the pixels are divided by it",
            help="take the values that the model was trained with",
            file=images.file,
        )
    channels = _vision_tower(config).get("num_channels")
    channels = channels if is_size(channels) else 3
    for setting in (mean, deviation):
        # One value serves all channels, and a model may add channels to an image's three.
        if isinstance(setting.value, list) and len(setting.value) not in (1, 3, channels):
            has = f"{setting.key} has {plural(len(setting.value), 'entry')}"
            message = f"{has}, but an image has {plural(channels, 'channel')}"
            yield Problem(setting.at, message, file=images.file, group="length")


@rule("processor-mismatch", "error", topic="folder", views=_VIEWS, stage=Stage.HINTS)
def processor_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """A model's processor prepares its input in a way that the model does not take.

    Both load, and the first forward pass raises. `preprocessor_config.json` and
    `processor_config.json` are held to the config's mel bins, its patch and merge sizes, its image
    token, the number of tokens that LLaVA needs for an image, and the image size of a model that
    takes no other, such as ViT or CLIP.

    Example config.json:
        {"model_type": "whisper", "num_mel_bins": 80}
    Example preprocessor_config.json:
      - {"feature_size": 128}
      + {"feature_size": 80}
    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1] x) => (float[1] y) { y = Identity(x) }
    """
    config, parts = context.derive(saved_config, model), context.derive(_read_parts, model)
    if config is None or not parts:
        return
    sizes = [*_unequal_keys(config, parts), *_image_size(config, parts)]
    if sizes and not is_belied(config.root.setting(), context):
        yield from sizes
    yield from _token_count(config, parts)
    yield from _image_token(config, parts, model, context)


def _unequal_keys(config: SavedConfig, parts: _Parts) -> Iterator[Problem]:
    for row in _table()["equal"]:
        if config.model_type not in row["model_types"] or row["part"] not in parts:
            continue
        for key, pointer in row["keys"].items():
            ours = parts[row["part"]].setting(key)
            theirs = config.root.setting(*split_pointer(pointer))
            if is_number(ours.value) and is_size(theirs.value) and ours.value != theirs.value:
                message = (
                    f"{key} is {show(ours.value)}, but the model's {theirs.key} is {theirs.value}"
                )
                yield mismatch(ours, message, [theirs], _HELP)


def _image_size(config: SavedConfig, parts: _Parts) -> Iterator[Problem]:
    tower, images = _vision_tower(config), parts.get("image_processor")
    model_type = config.model_type
    if model_type in _table()["sized_by_tower"]:
        model_type = tower.get("model_type")
    if images is None or model_type not in _table()["fixed_size"]:
        return
    taken = tower.setting("image_size")
    expected = _sides(taken.value)
    made = [images.setting(key) for key in _final_size_keys(images)]
    sides = [_sides(each.value) for each in made]
    if expected and sides and all(each and each != expected for each in sides):
        message = (
            f"{made[0].key} makes images of {dims(sides[0])}, but the model takes {dims(expected)}"
        )
        yield mismatch(made[0], message, [taken], _HELP)


def _final_size_keys(images: Section) -> list[str]:
    """Several, where the default of the processor's class decides whether it crops."""
    crops = images.get("do_center_crop", None if "crop_size" in images.values else False)
    if images.get("pad_size"):
        return []
    if crops:
        return ["crop_size"]
    if not images.get("do_resize", True):
        return []
    return ["crop_size", "size"] if crops is None and images.get("crop_size") else ["size"]


def _sides(size: Any) -> list[int]:
    """The height and the width, for a square image. Empty if the size does not tell."""
    if isinstance(size, dict):
        size = size.get("shortest_edge") or [size.get("height"), size.get("width")]
    sides = size if isinstance(size, list) else [size, size]
    return sides if len(sides) == 2 and all(map(is_size, sides)) else []


def _token_count(config: SavedConfig, parts: _Parts) -> Iterator[Problem]:
    """Both sides count the patches and the class token, and the default strategy drops one."""
    processor, tower = parts.get("processor"), _vision_tower(config)
    class_tokens = _table()["class_tokens"].get(str(tower.get("model_type")))
    if processor is None or class_tokens is None or config.model_type not in _table()["counting"]:
        return
    extra = processor.get(_EXTRA_TOKENS, 0)
    # Without a patch size, the releases that saved it left the counting to the model.
    if not is_size(processor.get("patch_size")) or type(extra) is not int:
        return
    ours, theirs = processor.get(_STRATEGY), config.root.get(_STRATEGY, "default")
    surplus = (extra - (ours == "default")) - (class_tokens - (theirs == "default"))
    if surplus == 0:
        return
    key, value = (_STRATEGY, theirs) if extra == class_tokens else (_EXTRA_TOKENS, class_tokens)
    count = f"{plural(abs(surplus), 'token')} too {'many' if surplus > 0 else 'few'}"
    message = f"the processor writes {count} for each image"
    problem = mismatch(processor.setting(key), message, [], f"set {key} to {show(value)}")
    yield problem if key in processor.values else problem._replace(at=(), subject=key)


def _image_token(
    config: SavedConfig, parts: _Parts, model: Model, context: Context
) -> Iterator[Problem]:
    tokens = _table()["image_tokens"]
    text = next((token for token, types in tokens.items() if config.model_type in types), None)
    stated = config.root.first("image_token_index", "image_token_id")
    if text is None or type(stated.value) is not int:
        return
    tokenizer = context.derive(read_tokenizer, model)
    if tokenizer is None:
        return
    named = read_section(context, config.folder + TOKENIZER_CONFIG.name)
    # Of the files that name the token, the last wins.
    for section in (parts.get("processor"), named and named.inner("extra_special_tokens"), named):
        if section and (written := section.get("image_token")):
            text = written.get("content") if isinstance(written, dict) else written
    token = tokenizer.vocabulary.added.get(str(text))
    if token and token.id != stated.value:
        writes = f"the processor writes {quote(token.text)}, whose id is {token.id}"
        message = f"{stated.key} is {show(stated.value)}, but {writes}"
        yield mismatch(stated, message, [], f"set {stated.key} to {token.id}")


@folder_incomplete.also(on=Model)
def preprocessor_absent(model: Model, context: Context) -> Iterator[Problem]:
    config = context.derive(saved_config, model)
    # A converter's own layout has the preprocessing built in.
    if config is None or config.root.at or not _needs_preprocessor(config) or not context.strict:
        return
    # A pipeline keeps the preprocessors of its components in folders of their own.
    places = (
        config.folder + PREPROCESSOR.name,
        config.folder + PROCESSOR.name,
        f"../{PIPELINE.name}",
    )
    if not any(is_there(name, context) for name in places):
        yield Problem(
            ("model_type",),
            f"there is no {PREPROCESSOR.name} for this {config.model_type} model",
            help="transformers needs it to prepare the model's input: save the processor too",
            severity="warning",
            file=config.root.file,
            subject=PREPROCESSOR.name,
        )


def _needs_preprocessor(config: SavedConfig) -> bool:
    if config.model_type in _table()["not_preprocessed"]:
        return False
    if config.has_class("ForCausalLM", "TextModel", "TextModelWithProjection"):
        return False
    return config.model_type in (*known_names("preprocessed"), *_table()["also_preprocessed"])
