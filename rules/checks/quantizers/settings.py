"""A quantizer's settings against the tensors that it wrote."""

from collections.abc import Iterable, Iterator

from qlint.api import (
    Cause,
    Context,
    Former,
    Model,
    PackedWeight,
    Problem,
    Related,
    Stage,
    dims,
    listing,
    plural,
    quote,
    rule,
    show,
    value_at,
)
from qlint.rules.checks.quantizers.declared import (
    CONFIG_NAME,
    GPTQ_CONFIG_NAME,
    UNKNOWN_METHOD,
    is_whole_checkpoint,
    quantization_of,
    read_quantization,
)
from qlint.rules.checks.quantizers.layouts.torchao import VALUES, described_weights, key_of
from qlint.rules.checks.quantizers.renames import Renames
from qlint.rules.checks.quantizers.survey import survey
from qlint.rules.checks.settings.rules import config_mismatch

_SHARED_SETTINGS = ("bits", "group_size", "desc_act", "sym", "mode")


@rule("quant-setting-mismatch", "error", topic="quantizers", stage=Stage.RELATIONS)
def quant_setting_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """One setting of the quantizer, such as its bits or group size, does not fit the tensors.

    The packed weights are sound under another value, which the finding names. A loader that goes
    by the setting crashes or decodes noise. A setting that the loader infers from the tensors
    gives a warning.

    Example config.json:
      - {"quantization": {"bits": 4, "group_size": 32, "fc": {"bits": 4, "group_size": 64}}}
      + {"quantization": {"bits": 4, "group_size": 32, "fc": {"bits": 4, "group_size": 32}}}
    Example model.safetensors:
        {"fc.weight": {"dtype": "U32", "shape": [1, 4], "data_offsets": [0, 16]},
         "fc.scales": {"dtype": "F16", "shape": [1, 1], "data_offsets": [16, 18]},
         "fc.biases": {"dtype": "F16", "shape": [1, 1], "data_offsets": [18, 20]}}
    """
    corrections = context.derive(survey, model).corrections
    if not corrections or not (quantization := read_quantization(context)):
        return
    for correction in corrections:
        *parent, key = correction.at
        holder = value_at(quantization.settings, tuple(parent))
        if isinstance(holder, dict) and key in holder:
            at, says = quantization.place(correction.at), f"{key} is {_spelled(holder[key])}"
        else:
            # Another object or file may well have the key, so this says where it is absent.
            at = quantization.place(tuple(parent))
            says = f"{quote(str(at[-1])) if at else quantization.file} has no {key}"
        example = correction.weights[correction.mended[0]].main
        weights, rival = plural(len(correction.mended), "packed weight"), correction.rival
        yield Problem(
            at,
            f"{says}, but the tensors of {weights} fit {_spelled(correction.value)}",
            help=f"{rival[0]} {_spelled(rival[1])} would fit them too" if rival else None,
            related=(
                Related(
                    example.name_at,
                    f"{quote(example.name)} is one of them",
                    model.file_of(example, context) or context.name,
                ),
            ),
            severity=correction.severity,
            file=quantization.file,
            subject=correction.subject,
            group=(key, _spelled(value_at(holder, (key,))), _spelled(correction.value)),
            covers=(Cause.setting(str(key)), *([Cause.SHAPES] if rival else [])),
            formerly=tuple(_entries_for_each(correction.faulty, model, context)),
        )


def _entries_for_each(
    weights: Iterable[PackedWeight], model: Model, context: Context
) -> Iterator[Former]:
    """Version 0.1 blamed each weight, and not the setting."""
    for weight in weights:
        # Which part it blamed, and so which shard, went by its own order of checks.
        parts = [weight.main, *(each.tensor for each in weight.expected)]
        files = tuple(model.file_of(part, context) for part in parts)
        if weight.absent:
            yield Former("quant-companion-missing", weight.main.name, files)
        if weight.first_misfit():
            yield Former("quant-shape-mismatch", weight.main.name, files)


def _spelled(value: object) -> str:
    is_pair = isinstance(value, list) and [type(each) for each in value] == [int, int]
    return dims(value) if isinstance(value, list) and is_pair else show(value)


@rule("quant-method-missing", "error", topic="quantizers", stage=Stage.RELATIONS)
def quant_method_missing(model: Model, context: Context) -> Iterator[Problem]:
    """`quantization_config` does not say which quantizer it is for.

    transformers and diffusers refuse such a model. A model that brings its own code gives a
    warning.

    Example config.json:
      - {"quantization_config": {"bits": 4}}
      + {"quantization_config": {"bits": 4, "quant_method": "gptq"}}
    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"fc.qweight": "a.safetensors",
          "fc.qzeros": "a.safetensors", "fc.scales": "a.safetensors"}}
    """
    quantization = quantization_of(model, context)
    if quantization is None or quantization.at[-1:] != ("quantization_config",):
        return
    if quantization.method == UNKNOWN_METHOD and quantization.settings.get("quant_method") is None:
        has_own_code = value_at(context.neighbours.data(CONFIG_NAME, "config"), ("auto_map",))
        yield Problem(
            quantization.at,
            "quantization_config has no quant_method",
            help='name the quantizer, such as "gptq" or "awq"',
            severity="warning" if has_own_code else None,
            file=CONFIG_NAME,
            on_key=True,
        )


@rule("quant-metadata-missing", "error", topic="quantizers", stage=Stage.RELATIONS)
def quant_metadata_missing(model: Model, context: Context) -> Iterator[Problem]:
    """A torchao checkpoint has lost the metadata that says how its weights are put together.

    torchao keeps it in the header's `__metadata__`, which tools that save the tensors again tend
    to drop. The model then does not load.

    Example config.json:
      - {"quantization_config": {"quant_method": "torchao"}}
      + {}
    Example model.safetensors:
      - {"fc._weight_qdata": {"dtype": "I8", "shape": [1, 4], "data_offsets": [0, 4]},
      -  "fc._weight_scale": {"dtype": "F32", "shape": [1, 1], "data_offsets": [4, 8]}}
      + {"fc.weight": {"dtype": "F16", "shape": [1, 4], "data_offsets": [0, 8]}}
    """
    quantization = quantization_of(model, context)
    if quantization is None or quantization.method != "torchao":
        return

    packed = [tensor for tensor in model.tensors if tensor.name.endswith(VALUES)]
    stored = context.derive(survey, model).stored
    if not packed or stored is None or stored.metadata is None:
        return
    described, renames = described_weights(stored.metadata), Renames(stored.config)
    lost = [
        tensor
        for tensor in packed
        if key_of(tensor.name.removesuffix(VALUES), described, renames) not in described
    ]
    if lost and not renames.are_known and len(described) >= len(packed):
        cause = "torchao's metadata has other names than the tensors"
        context.skip("quantization", cause, "packed weight checks")
    elif lost:
        examples = listing([quote(each.name) for each in lost[:1]], total=len(lost))
        yield Problem(
            lost[0].name_at,
            f"__metadata__ does not describe {examples}, so torchao cannot load the model",
            help="save the model again with save_pretrained, or copy the original's metadata",
            on_key=True,
        )


@config_mismatch.also(on=Model)
def copies_disagree(model: Model, context: Context) -> Iterator[Problem]:
    """GPTQ and MLX each write their settings twice, and loaders differ in which they read."""
    if not is_whole_checkpoint(model, context):
        return
    config = context.neighbours.data(CONFIG_NAME, "config")
    if not isinstance(config, dict):
        if config is not None:
            context.skip("config", f"{CONFIG_NAME} is not an object", "config checks")
        return
    main = ("quantization_config",)
    copies = [
        (GPTQ_CONFIG_NAME, (), context.neighbours.data(GPTQ_CONFIG_NAME, "config")),
        (CONFIG_NAME, ("quantization",), config.get("quantization")),
    ]
    for file, at, copy in copies:
        for key in _SHARED_SETTINGS:
            ours, theirs = value_at(config, (*main, key)), value_at(copy, (key,))
            if None not in (ours, theirs) and ours != theirs:
                yield Problem(
                    (*main, key),
                    f"{key} is {show(ours)} here, but {show(theirs)} in {at[0] if at else file}",
                    related=(Related((*at, key), "the other copy", file),),
                    file=CONFIG_NAME,
                )
