"""Values in a model's configs that its loader refuses, or that ruin its output."""

import math
import re
from collections.abc import Collection, Iterator

from qlint.analysis.names import is_slip
from qlint.analysis.settings import is_number
from qlint.api import (
    Cause,
    Context,
    Model,
    ModelSettings,
    Problem,
    Setting,
    Severity,
    Stage,
    listing,
    plural,
    quote,
    rule,
    show,
)
from qlint.api.wording import unknown
from qlint.rules.checks.settings.reading import has_own_code, read_config
from qlint.rules.checks.settings.rules import contradiction
from qlint.rules.checks.settings.saved import (
    GENERATIVE_CLASSES,
    SavedConfig,
    Section,
    known_names,
    loader_table,
    read_section,
    saved_config,
    transformers_table,
)
from qlint.rules.companions import GENERATION_CONFIG, MODULES

#: Real models stay a hundred times below it.
_HUGE_EPSILON = 0.1
_FACTOR_LISTS = ("short_factor", "long_factor")


@rule(
    "hyperparameter-invalid",
    "error",
    topic="settings",
    views=("read_settings", "saved_folder"),
    stage=Stage.LAST,
)
def hyperparameter_invalid(model: Model, context: Context) -> Iterator[Problem]:
    """A hyperparameter is impossible, by itself or beside another.

    The rotary base must be above 0. A norm's epsilon of 0.1 or more is a warning, and so is a
    negative one, except in GGUF. Such a model runs, and its output is wrong.

    In `config.json`, transformers raises on an activation or a rope type that it lacks, a rope type
    without its factors, longrope lists that do not fit a head, and an epsilon that is an integer.
    An unknown name is a warning where MLX or a newer release may know it.

    A GGUF model must have layers, and an array needs one entry for each. The key and value heads
    must divide the heads, and a model with experts must use some. The rotary dimensions must fit
    into a head, and fill it in `llama`, `deci` and `falcon`. llama.cpp refuses or aborts on these,
    and on an unknown rope scaling.

    Example model.gguf:
        <a tiny llama>
      - llama.rope.freq_base = 0.0
      + llama.rope.freq_base = 10000.0
    """
    problems: list[Problem] = []
    if settings := context.model_settings(model):
        for tower in (settings, *settings.towers):
            problems += _reals(tower, settings.severity)
    if config := context.derive(saved_config, model):
        problems += _config_problems(config, context)
    # The settings may be those of the saved config, and a value gets one finding.
    for problem in {(each.file, each.at): each for each in problems}.values():
        if problem.file or not context.reported(problem.at):
            yield problem


def _refused(setting: Setting, complaint: str, help: str, severity: Severity | None) -> Problem:
    message = f"{setting.key} is {_shown(setting.value)}, {complaint}"
    return Problem(setting.at, message, help=help, severity=severity, file=setting.file)


def _shown(value: object) -> str:
    """GGUF's 32-bit floats would get many digits."""
    return f"{value:g}" if isinstance(value, float) else show(value)


def _reals(settings: ModelSettings, severity: Severity | None) -> Iterator[Problem]:
    if settings.rope_base:
        yield from _rope_base(settings.rope_base, severity)
    epsilon, help = settings.epsilon, "usual values are from 1e-12 to 1e-05"
    if epsilon is None:
        return
    if not 0 <= epsilon.value < math.inf:
        is_fatal = settings.checks_epsilon or not -math.inf < epsilon.value < 0
        complaint = "but must be finite and not negative"
        yield _refused(epsilon, complaint, help, severity if is_fatal else "warning")
    elif epsilon.value >= _HUGE_EPSILON:
        yield _refused(epsilon, "which drowns the values that it normalizes", help, "warning")


def _rope_base(base: Setting, severity: Severity | None) -> Iterator[Problem]:
    if is_number(base.value) and not 0 < base.value < math.inf:
        help = "the model loads, and its output is wrong"
        yield _refused(base, "but must be above 0", help, severity)


def _config_problems(config: SavedConfig, context: Context) -> Iterator[Problem]:
    severity: Severity | None = "warning" if config.is_foreign else None
    for tower, model_type in _towers(config.root, config.model_type):
        settings = _settings_of(tower)
        yield from _reals(settings, None)
        if config.root.at:
            continue  # a converter's own layout, which transformers never reads
        epsilon = settings.epsilon
        if epsilon and type(tower.get(epsilon.key)) is int and not config.is_foreign:
            help = "transformers refuses an integer here: write a float, such as 1e-05"
            yield _refused(epsilon, "but must be a float", help, None)
        for key in transformers_table()["activation_keys"]:
            if model_type in known_names(key, "activation_keys"):
                names = known_names("activations")
                yield from _unknown_name("activation", tower.setting(key), names, config)
        if model_type in known_names("rotary"):
            for rope in _rope_sections(tower):
                for problem in _rope(rope, tower, model_type, config, context):
                    yield problem._replace(severity=problem.severity or severity)


def _settings_of(tower: Section) -> ModelSettings:
    return read_config("transformers", tower.values, tower.file, within=tower.at, section=())


def _towers(section: Section, model_type: str, depth: int = 3) -> Iterator[tuple[Section, str]]:
    """The config and those in it. One that names no type belongs to its parent's code."""
    yield section, model_type
    for key in section.values if depth else ():
        inner = section.inner(key) if key.endswith(("_config", "coder")) else None
        if inner and not has_own_code(inner.values):
            yield from _towers(inner, str(inner.get("model_type") or model_type), depth - 1)


def _unknown_name(
    kind: str, name: Setting, known: Collection[str], config: SavedConfig
) -> Iterator[Problem]:
    if not isinstance(name.value, str) or name.value in known:
        return
    version = transformers_table()["version"]
    is_misspelt = any(name.value.lower() == each or is_slip(name.value, each) for each in known)
    is_covered = () < _release(config.root.get("transformers_version")) <= _release(version)
    yield Problem(
        name.at,
        unknown(kind, name.value, sorted(known)),
        help=f"transformers {version} cannot build the model",
        severity="error" if is_misspelt or (is_covered and not config.is_foreign) else "warning",
        file=name.file,
    )


def _release(version: object) -> tuple[int, ...]:
    match = re.match(r"(\d{1,9})\.(\d{1,9})", str(version))
    return tuple(map(int, match.groups())) if match else ()


def _rope_sections(tower: Section) -> list[Section]:
    """One for the whole model, or one for each type of layer. The older key wins."""
    rope = tower.inner("rope_scaling" if tower.get("rope_scaling") else "rope_parameters")
    if rope is None:
        return []
    return [inner for key in rope.values if (inner := rope.inner(key))] or [rope]


def _rope(
    rope: Section, tower: Section, model_type: str, config: SavedConfig, context: Context
) -> Iterator[Problem]:
    table, named = loader_table()["rope"], rope.first("rope_type", "type")
    yield from _rope_base(rope.setting("rope_theta"), None)
    known = [*known_names("rope_types"), *table["other_types"]]
    yield from _unknown_name("rope type", named, known, config)
    rope_type = table["renamed"].get(model_type, {}).get(str(named.value), str(named.value))
    required = table["required"].get(rope_type, ())
    if absent := [quote(key) for key in required if key not in rope.values]:
        yield Problem(
            rope.at,
            f"the rope type {quote(named.value)} lacks {listing(absent)}",
            help="transformers refuses the config: copy the section from the source model",
            file=rope.file,
            on_key=True,
        )
        return
    for factor in map(rope.setting, required):
        is_computed = factor.value is None and rope_type == "yarn"
        is_positive = is_number(factor.value) and factor.value > 0
        if factor.key not in _FACTOR_LISTS and not is_computed and not is_positive:
            help = "the rotary frequencies are divided by it"
            yield _refused(factor, "but must be a number above 0", help, None)
    if rope_type == "longrope" and not context.reported(Cause.ARCHITECTURE, Cause.CONFIG):
        yield from _factor_lists(rope, tower, model_type)


def _factor_lists(rope: Section, tower: Section, model_type: str) -> Iterator[Problem]:
    settings = _settings_of(tower)
    size = settings.head_size
    share = rope.get("partial_rotary_factor", tower.get("partial_rotary_factor"))
    if model_type in loader_table()["rope"]["whole_heads"]:
        share = 1 if share is None else share
        if size is None and settings.width and settings.heads:
            size = settings.heads._replace(value=settings.width.value // settings.heads.value)
    if size is None or settings.latent_rank or not (is_number(share) and 0 < share <= 1):
        return
    pairs = int(size.value * share) // 2
    for factors in map(rope.setting, _FACTOR_LISTS):
        is_list = isinstance(factors.value, list)
        if not is_list or len(factors.value) != pairs:
            has = f"has {plural(len(factors.value), 'entry')}" if is_list else "is no array"
            complaint = f"{has}, but a head rotates {plural(pairs, 'pair')} of dimensions"
            yield contradiction(factors, size, complaint)._replace(group=rope.at)


@rule("sampling-invalid", "error", topic="settings", views=("saved_folder",), stage=Stage.HINTS)
def sampling_invalid(model: Model, context: Context) -> Iterator[Problem]:
    """`generation_config.json` has a value on which `generate()` raises.

    `num_beams` and `repetition_penalty` must be above 0. With `do_sample`, so must `temperature`
    and `typical_p`, and `top_k` and `top_p` must not be negative. Without it they are not read.

    Example config.json:
        {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
    Example generation_config.json:
      - {"do_sample": true, "temperature": 0.0}
      + {"do_sample": false, "temperature": 0.0}
    Example model.onnx:
        <ir_version: 10, opset_import: ["": 21]>
        net (float[1] x) => (float[1] y) { y = Identity(x) }
    """
    config = context.derive(saved_config, model)
    if config is None or not config.has_class(*GENERATIVE_CLASSES, "EncoderDecoderModel"):
        return
    only_encodes = MODULES.name in context.neighbours.names(config.folder)
    generation = read_section(context, config.folder + GENERATION_CONFIG.name)
    if generation is None or only_encodes:
        return
    for key, bound in loader_table()["generation"].items():
        setting, when_sampling = generation.setting(key), bound.get("when_sampling")
        if not is_number(setting.value) or (when_sampling and not generation.get("do_sample")):
            continue
        if "above" in bound and setting.value <= bound["above"]:
            complaint = f"but must be above {bound['above']}"
        elif "at_least" in bound and setting.value < bound["at_least"]:
            complaint = f"but must be at least {bound['at_least']}"
        else:
            continue
        help = "generate() raises on it: remove the key"
        if when_sampling:
            help += ", or set do_sample to false for greedy search"
        yield _refused(setting, complaint, help, "warning" if config.is_foreign else None)
