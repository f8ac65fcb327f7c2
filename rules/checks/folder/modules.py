"""The modules of a sentence-transformers model, against the model and each other."""

import posixpath
import re
from collections.abc import Iterator
from typing import NamedTuple

from qlint.analysis.payloads import is_local, is_there
from qlint.analysis.settings import is_size
from qlint.api import Context, Model, Problem, Setting, Stage, quote, rule, value_at
from qlint.rules.checks.folder.links import has_weights, is_belied, is_own_folder, mismatch
from qlint.rules.checks.folder.rules import folder_incomplete
from qlint.rules.checks.settings.reading import has_own_code, text_section
from qlint.rules.checks.settings.saved import Section, known_names, loader_table, read_section
from qlint.rules.companions import MODEL_CONFIG, MODULES, SENTENCE_CONFIG

_LIBRARY = "sentence_transformers."
# These save nothing, and git keeps no empty folder.
_WITHOUT_FILES = ("Normalize",)
_WITH_CONFIG = ("Pooling", "Dense")
_KEEP_WIDTH = ("Normalize", "Dropout", "LayerNorm")
#: The settings by which a model may project its output to another width than its own.
_PROJECTION = r"proj|embed\w*_(?:size|dim)|output"
_HELP = "save the modules and the model together again"


class Module(NamedTuple):
    position: int
    #: As the list writes it.
    folder: str
    #: The last name of its class, whose path differs between releases.
    kind: str
    is_built_in: bool
    #: Leads from the manifest to the folder of the list.
    root: str

    def file(self, name: str = MODEL_CONFIG.name) -> str:
        return posixpath.normpath(posixpath.join(self.root, self.folder, name))


def listed_modules(context: Context, root: str) -> list[Module]:
    entries = context.neighbours.data(root + MODULES.name, "module")
    modules = []
    for index, entry in enumerate(entries if isinstance(entries, list) else ()):
        if isinstance(folder := value_at(entry, ("path",)), str):
            path = str(entry.get("type"))
            kind = path.rpartition(".")[2]
            modules.append(Module(index, folder, kind, path.startswith(_LIBRARY), root))
    return modules


def _own_modules(model: Model, context: Context) -> list[Module]:
    """Those of the list that this model is one of. Each of them raises the list's problems."""
    saved = model.saved_folder(context)
    if saved is None:
        return []
    modules = listed_modules(context, saved.folder)
    if not modules:
        above = listed_modules(context, "../")
        if any(each.folder and is_own_folder(each.file(""), context) for each in above):
            modules = above
    if any(each.is_built_in for each in modules):
        file = modules[0].root + MODULES.name
        if context.neighbours.validate(MODULES._replace(name=file)):
            return []
    return modules


@folder_incomplete.also(on=Model)
def modules_absent(model: Model, context: Context) -> Iterator[Problem]:
    for module in context.derive(_own_modules, model):
        if not module.folder or not is_local(module.folder) or module.kind.endswith(_WITHOUT_FILES):
            continue
        needs_config = module.is_built_in and module.kind in _WITH_CONFIG
        if not context.neighbours.names(module.file("")):
            fault = "is absent or empty"
        elif needs_config and not is_there(module.file(), context):
            fault = f"has no {MODEL_CONFIG.name}"
        else:
            continue
        if (needs_config and has_weights(model, context)) or context.strict:
            yield Problem(
                (module.position, "path"),
                f"{MODULES.name} names the folder {quote(module.folder)}, which {fault}",
                help="sentence-transformers loads each module from its folder",
                file=module.root + MODULES.name,
                subject=posixpath.normpath(module.folder),
            )


class _Output(NamedTuple):
    """The width of the embedding after a module, and the setting that it comes from."""

    width: int
    setting: Setting
    #: The width that the module claims to give, which differs if it has a wrong setting.
    claimed: int


@rule("module-mismatch", "error", topic="folder", views=("saved_folder",), stage=Stage.HINTS)
def module_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """A module of sentence-transformers does not fit the model, or the module before it.

    A Dense module must take the width that it is given, which is the model's for each pooling mode.
    `max_seq_length` must not exceed the positions that the model has learned, or a long text
    raises. A wrong width in the pooling's config alone is a warning: the model runs, and reports a
    dimension that its embeddings do not have.

    Example config.json:
        {"model_type": "bert", "max_position_embeddings": 512}
    Example modules.json:
        [{"name": "0", "path": "", "type": "sentence_transformers.models.Transformer"}]
    Example sentence_bert_config.json:
      - {"max_seq_length": 1024}
      + {"max_seq_length": 512}
    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1] x) => (float[1] y) { y = Identity(x) }
    """
    for problem, config in _chain_problems(context.derive(_own_modules, model), context):
        if not is_belied(config, context):
            yield problem


def _chain_problems(modules: list[Module], context: Context) -> Iterator[tuple[Problem, Setting]]:
    """Each with the setting that it takes for right."""
    encoder: Section | None = None
    output: _Output | None = None
    wrong_pooling: tuple[Problem, Setting] | None = None
    for module in modules:
        if module.is_built_in and module.kind in _KEEP_WIDTH:
            continue
        given, output = output, None
        tokens_from, encoder = encoder, None
        config = _read_config(module, context)
        if config is None:
            continue
        if module.kind == "Transformer":
            encoder = _text_model(config)
            if encoder:
                yield from _too_long(module, encoder, context)
        elif module.kind == "Pooling":
            stated = config.first("embedding_dimension", "word_embedding_dimension")
            width = _token_width(tokens_from, stated)
            if is_size(stated.value) and width.value != stated.value:
                message = (
                    f"{stated.key} is {stated.value}, but the model's {width.key} is {width.value}"
                )
                problem = mismatch(stated, message, [width], _HELP)
                wrong_pooling = problem._replace(severity="warning"), width
            if is_size(stated.value) and (modes := _count_modes(config)):
                output = _Output(width.value * modes, width, stated.value * modes)
        elif config.get("module_input_name", "sentence_embedding") == "sentence_embedding":
            taken, made = config.setting("in_features"), config.setting("out_features")
            if given and is_size(taken.value) and taken.value != given.width:
                if wrong_pooling and taken.value == given.claimed:
                    wrong_pooling = None  # both are another model's, which this finding says
                message = (
                    f"in_features is {taken.value}, but the module before it gives {given.width}"
                )
                yield mismatch(taken, message, [given.setting], _HELP), given.setting
            if is_size(made.value):
                output = _Output(made.value, made, made.value)
    if wrong_pooling:
        yield wrong_pooling


def _read_config(module: Module, context: Context) -> Section | None:
    is_known = module.is_built_in and module.kind in ("Transformer", *_WITH_CONFIG)
    if not is_known or (module.folder and not is_local(module.folder)):
        return None
    if module.kind == "Transformer":
        return read_section(context, module.file())
    return _read_settings(module.file(), context)


def _read_settings(file: str, context: Context) -> Section | None:
    """The files that sentence-transformers itself writes have one schema."""
    settings = read_section(context, file)
    if settings and context.neighbours.validate(SENTENCE_CONFIG._replace(name=file)):
        return None
    return settings


def _text_model(config: Section) -> Section | None:
    """None unless transformers has its code."""
    if has_own_code(config.values) or str(config.get("model_type")) not in known_names(
        "model_types"
    ):
        return None
    at = text_section("transformers", config.values)
    return Section(value_at(config.values, at), config.file, at)


def _token_width(encoder: Section | None, stated: Setting) -> Setting:
    """The pooling's own word counts where the model's config does not tell."""
    if encoder is None:
        return stated
    width = encoder.first("hidden_size", "d_model", "n_embd", "dim")
    projected = [value for key, value in encoder.values.items() if re.search(_PROJECTION, key)]
    return width if is_size(width.value) and stated.value not in projected else stated


def _count_modes(pooling: Section) -> int:
    """Older releases write a flag for each mode, and newer ones the names. 0 if it is unclear."""
    if named := pooling.get("pooling_mode"):
        return len(named) if isinstance(named, list) else 1
    if "pooling_mode_mean_tokens" not in pooling.values:
        return 0
    flags = [key for key in pooling.values if key.startswith("pooling_mode_")]
    return sum(bool(pooling.get(key)) for key in flags)


def _too_long(
    module: Module, encoder: Section, context: Context
) -> Iterator[tuple[Problem, Setting]]:
    settings = _read_settings(module.file(SENTENCE_CONFIG.name), context)
    reserved = loader_table()["reserved_positions"].get(str(encoder.get("model_type")))
    is_learned = encoder.get("position_embedding_type", "absolute") == "absolute"
    if settings is None or reserved is None or not is_learned:
        return
    length, positions = (
        settings.setting("max_seq_length"),
        encoder.setting("max_position_embeddings"),
    )
    if not is_size(length.value) or not is_size(positions.value):
        return
    longest = positions.value - reserved
    if length.value > longest:
        message = (
            f"max_seq_length is {length.value}, but the model has positions for {longest} tokens"
        )
        help = f"a longer text raises: set it to {longest} or less"
        yield mismatch(length, message, [positions], help), positions
