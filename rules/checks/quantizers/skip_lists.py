"""The modules that a quantizer's settings leave out, against those that it left out."""

from collections.abc import Iterable, Iterator

from qlint.api import Cause, Context, Model, Path, Problem, Severity, Stage, listing, quote, rule
from qlint.rules.checks.quantizers.declared import Quantization, quantization_of
from qlint.rules.checks.quantizers.modules import UnknownLayout
from qlint.rules.checks.quantizers.selection import Selection
from qlint.rules.checks.quantizers.survey import survey
from qlint.rules.checks.quantizers.table import Skips, schemes


@rule("quant-skip-list-mismatch", "error", topic="quantizers", stage=Stage.CONSEQUENCES)
def quant_skip_list_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """The quantizer's settings leave out a module that is quantized, or omit one that is not.

    A loader builds each layer from the settings and not from the tensors, so it fills such a layer
    with noise. The lists are `ignore`, `modules_to_not_convert`, `llm_int8_skip_modules` and
    `exclude_modules`, and the entries for single modules in `dynamic`, `extra_config` and MLX's
    settings. Where some loaders cope with an omitted module, it gives a warning. bitsandbytes may
    leave all experts plain, and its entries must match the names in transformers' memory.

    Example config.json:
        {"quantization_config": {"quant_method": "awq",
      -   "modules_to_not_convert": ["fc", "lm_head"]}}
      +   "modules_to_not_convert": ["lm_head"]}}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"fc.qweight": "a.safetensors",
          "fc.qzeros": "a.safetensors", "fc.scales": "a.safetensors"}}
    """
    quantization = quantization_of(model, context)
    if quantization is None or context.reported(Cause.NAMES):
        return
    found = context.derive(survey, model)
    if not found.modules or found.stored is None:
        return
    scheme = schemes()[quantization.method]
    try:
        selection = Selection(quantization.settings, scheme, found.stored)
        excluded = selection.excluded(found.modules)
        doubtful = selection.doubtful(excluded.values())
        lacking = dict(selection.lacking(found.modules))
    except UnknownLayout:
        cause = "A pattern in the quantization config is invalid or too costly to run"
        context.skip("skip-list", cause, "checks of the modules left out")
        return
    if doubtful:
        cause = "The loader's names for the modules are unknown"
        context.skip("skip-list", cause, "checks of the modules left out")
    if surely := {module: at for module, at in excluded.items() if at not in doubtful}:
        yield _wrongly_listed(surely, quantization)
    if lacking:
        yield _not_listed(lacking, quantization, scheme.skips)


def _wrongly_listed(excluded: dict[str, Path], quantization: Quantization) -> Problem:
    at = next(iter(excluded.values()))
    in_list = isinstance(at[-1], int)
    return Problem(
        quantization.place(at),
        f"{at[0] if len(at) > 1 else 'this entry'} leaves out {_some(excluded)}, "
        f"which {'is' if len(excluded) == 1 else 'are'} quantized",
        help="remove the entry, or quantize the model again with it",
        file=quantization.file,
        on_key=not in_list,
        subject="quantized modules",
    )


def _not_listed(lacking: dict[str, Severity], quantization: Quantization, skips: Skips) -> Problem:
    first = next(iter(lacking))
    verb, them = ("is", "it") if len(lacking) == 1 else ("are", "them")
    keys = [first] if skips.overrides == "modules" else [*skips.keys, skips.overrides or ""]
    written = [key for key in keys if key in quantization.settings]
    key = (written or [each for each in keys if each])[0]
    says = "the settings say otherwise" if key == first else f"{key} does not leave {them} out"
    return Problem(
        quantization.place(tuple(written[:1])),
        f"{_some(lacking)} {verb} not quantized, but {says}",
        help=f"remove the entry for {them}" if key == first else f"add {them} to {key}",
        severity="error" if "error" in lacking.values() else "warning",
        file=quantization.file,
        on_key=True,
        subject="plain modules",
    )


def _some(modules: Iterable[str]) -> str:
    return listing([quote(module) for module in modules], limit=2)


def quantizer_sets_apart(model: Model, name: str, context: Context) -> bool:
    """Whether the quantizer's settings make a tensor unlike that of other layers."""
    modules = context.derive(_modules_apart, model)
    return name.rpartition(".")[0] in modules or name.partition(".weight.")[0] in modules


def _modules_apart(model: Model, context: Context) -> set[str]:
    quantization = quantization_of(model, context)
    found = context.derive(survey, model)
    if quantization is None or not found.modules or found.stored is None:
        return set()
    try:
        selection = Selection(quantization.settings, schemes()[quantization.method], found.stored)
        return selection.unlike_their_peers(found.modules)
    except UnknownLayout:
        return set()
