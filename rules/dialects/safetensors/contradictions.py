"""Settings of `config.json` that cannot all be right."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Related, Stage, plural, rule
from qlint.rules.checks.settings.configs import layer_count_difference
from qlint.rules.checks.settings.rules import too_few_experts
from qlint.rules.dialects.safetensors import CONFIG_NAME
from qlint.rules.dialects.safetensors.model import Checkpoint
from qlint.rules.dialects.safetensors.roles import Section, transformers_config

_LAYER_LISTS = ("layer_types", "mlp_layer_types")
_EXPERTS = ("num_local_experts", "num_experts", "n_routed_experts", "moe_num_experts")
_CHOSEN = ("num_experts_per_tok", "num_experts_per_token", "top_k_experts", "moe_topk", "moe_k")


def _against(section: Section, key: str, other: str, message: str) -> Problem:
    return Problem(
        (*section.at, key),
        message,
        related=(Related((*section.at, other), f"{other} is set here", CONFIG_NAME),),
        file=CONFIG_NAME,
        covers=(Cause.setting(key),),
    )


@rule("layer-types-mismatch", "error", topic="settings", on=Checkpoint, stage=Stage.RELATIONS)
def layer_types_mismatch(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """`layer_types` in `config.json` does not have one entry for each layer.

    transformers refuses the config. It happens when layers are pruned or stacked, and only
    `num_hidden_layers` is updated. Entries for multi-token prediction layers are allowed.

    Example config.json:
        {"model_type": "acme", "num_hidden_layers": 1,
      -  "layer_types": ["sliding_attention", "full_attention"]}
      +  "layer_types": ["full_attention"]}
    Example model.safetensors:
        {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    config = transformers_config(checkpoint, context)
    if config is None:
        return
    for section in config.sections():
        layers = section.size("num_hidden_layers")
        if layers is None:
            continue
        allowed = (layers, layers + (section.size("num_nextn_predict_layers") or 0))
        for key in _LAYER_LISTS:
            entries = section.values.get(key)
            if not isinstance(entries, list) or len(entries) in allowed:
                continue
            if section == config.text and layer_count_difference(checkpoint.tensors, config.values):
                continue  # the count is what is wrong, and config-mismatch says so
            message = (
                f"{key} has {plural(len(entries), 'entry')}, but num_hidden_layers is {layers}"
            )
            problem = _against(section, key, "num_hidden_layers", message)
            yield problem._replace(severity=config.severity, group=section.at)


@too_few_experts.also(on=Checkpoint)
def more_experts_used(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    config = transformers_config(checkpoint, context)
    if config is None:
        return
    for section in config.sections():
        totals = {key: count for key in _EXPERTS if (count := section.size(key))}
        if not totals:
            continue
        total_key = max(totals, key=totals.__getitem__)
        total = totals[total_key]
        key = next((key for key in _CHOSEN if (section.size(key) or 0) > total), None)
        # One expert is how some classes say that the model is dense.
        if key and total > 1 and not context.reported(*map(Cause.setting, totals)):
            message = f"{key} is {section.size(key)}, but {total_key} is only {total}"
            yield _against(section, key, total_key, message)._replace(severity=config.severity)


@rule("heads-indivisible", "error", topic="settings", on=Checkpoint, stage=Stage.HINTS)
def heads_indivisible(checkpoint: Checkpoint, context: Context) -> Iterator[Problem]:
    """The attention heads in `config.json` cannot be shared evenly among the key-value heads.

    Each key-value head is repeated a whole number of times, so the first forward pass fails.

    Example config.json:
      - {"model_type": "acme", "num_attention_heads": 8, "num_key_value_heads": 3}
      + {"model_type": "acme", "num_attention_heads": 8, "num_key_value_heads": 2}
    Example model.safetensors:
        {"head.weight": {"dtype": "F16", "shape": [2, 2], "data_offsets": [0, 8]}}
    """
    config = transformers_config(checkpoint, context)
    if config is None or context.reported(Cause.ARCHITECTURE):
        return
    text = config.text
    heads, shared = text.size("num_attention_heads"), text.size("num_key_value_heads")
    # Latent attention has no key-value heads, and its classes may leave a default here.
    if heads and shared and heads % shared and not text.size("kv_lora_rank"):
        message = f"num_key_value_heads is {shared}, which does not divide the {heads} heads"
        problem = _against(text, "num_key_value_heads", "num_attention_heads", message)
        yield problem._replace(severity=config.severity)
