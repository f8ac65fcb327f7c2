"""`genie_config.json` against the `config.json` of the model that was exported."""

import re
from collections.abc import Iterator
from math import isclose
from typing import Any, NamedTuple

from qlint.analysis.settings import is_number
from qlint.api import Cause, Context, Path, Problem, Related, Setting, Stage, rule, show, value_at
from qlint.rules.checks.settings.reading import first_written, read_config
from qlint.rules.checks.tokenizer.files import read_tokenizer
from qlint.rules.dialects.ai_hub import GENIE_CONFIG
from qlint.rules.dialects.ai_hub.genie_config import BACKEND, CONTEXT, POSITIONS
from qlint.rules.dialects.ai_hub.model import AiHub

_CONFIG = "config.json"
_SCALING = (*POSITIONS, "rope-scaling")
_SCALING_KEYS = (
    "factor",
    "low-freq-factor",
    "high-freq-factor",
    "original-max-position-embeddings",
)
_END_OF_TURN = re.compile(r"end|eo[stm]|</s>|return", re.IGNORECASE)


class _Conflict(NamedTuple):
    at: Path
    genie_says: str
    config_at: Path
    config_says: str


@rule(
    "genie-setting-mismatch",
    "warning",
    topic="settings",
    on=AiHub,
    stage=Stage.LAST,
)
def genie_setting_mismatch(model: AiHub, context: Context) -> Iterator[Problem]:
    """A value in `genie_config.json` differs from the one in the `config.json` beside it.

    Genie computes the rope tables from its own file, so a wrong theta or scaling loads and then
    degrades the output, and a wrong end token never stops it. The vocabulary, the head size and
    the start token are compared too. It is a warning, since Genie does not read `config.json`.

    Example metadata.yaml:
        model_files:
          part1_of_1.bin: {inputs: {input_ids: {shape: [1, 1], dtype: int32}}, outputs: {}}
    Example config.json:
        {"model_type": "llama", "rope_theta": 500000.0}
    Example genie_config.json:
      - {"dialog": {"engine": {"backend": {"QnnHtp": {"rope-theta": 10000}}}}}
      + {"dialog": {"engine": {"backend": {"QnnHtp": {"rope-theta": 500000}}}}}
    """
    genie = model.genie_config
    # A file that does not fit the export is another model's, and all else follows from that.
    if genie is None or context.reported(Cause.setting("n-vocab"), Cause.setting("kv-dim")):
        return
    config = context.neighbours.data(_CONFIG, "config")
    if not isinstance(config, dict):
        return
    source = read_config("transformers", config, _CONFIG)
    context.verified(f"{GENIE_CONFIG} against {_CONFIG}")
    conflicts = [
        *_number(genie, (*CONTEXT, "n-vocab"), source.vocabulary),
        *_number(genie, (*BACKEND, "kv-dim"), source.head_size),
        *_rope(genie, config, source.rope_base),
        *_start_token(genie, config),
        *_end_tokens(genie, config, _end_of_turn_ids(model, context)),
    ]
    for conflict in conflicts:
        if conflict.at in model.genie_faults:
            continue
        yield Problem(
            conflict.at,
            f"{conflict.genie_says}, but {_CONFIG} has {conflict.config_says}",
            help=f"if {_CONFIG} is this model's, copy its value",
            related=(Related(conflict.config_at, conflict.config_says, _CONFIG),),
            file=GENIE_CONFIG,
            subject=str(conflict.at[-1]),
            group=_CONFIG,
        )


def _is_moderate(value: Any) -> bool:
    return is_number(value) and abs(value) < 2**63


def _find(config: Any, *spellings: str) -> Setting | None:
    return first_written("transformers", config, _CONFIG, *spellings)


def _conflict(at: Path, value: Any, expected: Setting) -> _Conflict:
    says = f"{at[-1]} is {_spelled(value)}"
    return _Conflict(at, says, expected.at, f"{expected.key} {_spelled(expected.value)}")


def _spelled(value: Any) -> str:
    return f"[{', '.join(map(show, value[:8]))}]" if isinstance(value, list) else show(value)


def _number(
    genie: Any, at: Path, expected: Setting | None, *, may_be_truncated: bool = False
) -> Iterator[_Conflict]:
    value = value_at(genie, at)
    if not is_number(value) or expected is None or not _is_moderate(expected.value):
        return
    if may_be_truncated and value == int(expected.value):
        return
    if not isclose(value, expected.value, rel_tol=1e-7):
        yield _conflict(at, value, expected)


def _rope(genie: Any, config: Any, theta: Setting | None) -> Iterator[_Conflict]:
    for section in (BACKEND, POSITIONS):
        # The exporter writes theta as an integer.
        yield from _number(genie, (*section, "rope-theta"), theta, may_be_truncated=True)
    if conflict := _scaling_type(genie, config):
        yield conflict
        return
    for key in _SCALING_KEYS:
        name = key.replace("-", "_")
        expected = _find(config, f"rope_scaling/{name}", f"rope_parameters/{name}")
        yield from _number(genie, (*_SCALING, key), expected)


def _scaling_type(genie: Any, config: Any) -> _Conflict | None:
    """Only Llama 3's scaling is compared: the exporter leaves out or renames the other kinds."""
    type_at = (*_SCALING, "rope-type")
    kind = value_at(genie, type_at)
    expected = _find(
        config, "rope_scaling/rope_type", "rope_scaling/type", "rope_parameters/rope_type"
    )
    if expected is None:
        theta = _find(config, "rope_theta")
        if theta is None or kind != "llama3":
            return None
        return _Conflict(type_at, 'rope-type is "llama3"', theta.at, "no rope scaling")
    if (kind == "llama3") == (expected.value == "llama3"):
        return None
    if isinstance(kind, str):
        return _conflict(type_at, kind, expected)
    if kind is not None or not isinstance(value_at(genie, _SCALING, {}), dict):
        return None  # the schema reports it
    for section in (POSITIONS, BACKEND):
        theta_at = (*section, "rope-theta")
        if value_at(genie, theta_at) is not None:
            return _Conflict(theta_at, "the rope is not scaled", expected.at, 'rope_type "llama3"')
    return None


def _start_token(genie: Any, config: Any) -> Iterator[_Conflict]:
    at = (*CONTEXT, "bos-token")
    # -1 leaves it to the prompt.
    if value_at(genie, at) != -1:
        yield from _number(genie, at, _find(config, "bos_token_id", "/bos_token_id"))


def _end_tokens(genie: Any, config: Any, turn_ends: set[int]) -> Iterator[_Conflict]:
    at = (*CONTEXT, "eos-token")
    value = value_at(genie, at)
    expected = _find(config, "eos_token_id", "/eos_token_id")
    stops = _ids(value)
    if not stops or expected is None or not _ids(expected.value):
        return
    stops |= _ids(value_at(genie, (*CONTEXT, "eot-token")))
    if stops.isdisjoint(_ids(expected.value)) and stops.isdisjoint(turn_ends):
        yield _conflict(at, value, expected)


def _ids(value: Any) -> set[int]:
    values = value if isinstance(value, list) else [value]
    return set(values) if all(_is_moderate(each) for each in values) else set()


def _end_of_turn_ids(model: AiHub, context: Context) -> set[int]:
    """A chat model stops at the end of a turn, which its `config.json` often leaves out."""
    tokenizer = context.derive(read_tokenizer, model)
    added = tokenizer.vocabulary.added.values() if tokenizer else ()
    return {token.id for token in added if _END_OF_TURN.search(token.text)}
