"""`genie_config.json` against the `config.json` of the model that was exported."""

import re
from collections.abc import Iterator
from math import isclose
from typing import Any, NamedTuple

from qlint.api import Cause, Context, Path, Problem, Related, Stage, rule, show, value_at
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


class _Source(NamedTuple):
    config: dict[str, Any]

    def find(self, *keys: Path) -> tuple[Path, Any]:
        """The first of these settings that is written. The text model's own come first."""
        for root in (("text_config",), ()):
            for key in keys:
                if (value := value_at(self.config, (*root, *key))) is not None:
                    return (*root, *key), value
        return (), None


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
    source = _Source(config)
    context.verified(f"{GENIE_CONFIG} against {_CONFIG}")
    conflicts = [
        *_number(genie, (*CONTEXT, "n-vocab"), source, ("vocab_size",)),
        *_number(genie, (*BACKEND, "kv-dim"), source, ("head_dim",)),
        *_rope(genie, source),
        *_start_token(genie, source),
        *_end_tokens(genie, source, _end_of_turn_ids(model, context)),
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


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 2**63


def _conflict(at: Path, value: Any, config_at: Path, expected: Any) -> _Conflict:
    says = f"{at[-1]} is {_spelled(value)}"
    return _Conflict(at, says, config_at, f"{config_at[-1]} {_spelled(expected)}")


def _spelled(value: Any) -> str:
    return f"[{', '.join(map(show, value[:8]))}]" if isinstance(value, list) else show(value)


def _number(
    genie: Any, at: Path, source: _Source, *keys: Path, may_be_truncated: bool = False
) -> Iterator[_Conflict]:
    value = value_at(genie, at)
    config_at, expected = source.find(*keys)
    if type(value) not in (int, float) or not _is_number(expected):
        return
    if may_be_truncated and value == int(expected):
        return
    if not isclose(value, expected, rel_tol=1e-7):
        yield _conflict(at, value, config_at, expected)


def _rope(genie: Any, source: _Source) -> Iterator[_Conflict]:
    theta_keys = ("rope_theta",), ("rope_parameters", "rope_theta")
    for section in (BACKEND, POSITIONS):
        # The exporter writes theta as an integer.
        yield from _number(
            genie, (*section, "rope-theta"), source, *theta_keys, may_be_truncated=True
        )
    if conflict := _scaling_type(genie, source):
        yield conflict
        return
    for key in _SCALING_KEYS:
        name = key.replace("-", "_")
        keys = ("rope_scaling", name), ("rope_parameters", name)
        yield from _number(genie, (*_SCALING, key), source, *keys)


def _scaling_type(genie: Any, source: _Source) -> _Conflict | None:
    """Only Llama 3's scaling is compared: the exporter leaves out or renames the other kinds."""
    type_at = (*_SCALING, "rope-type")
    kind = value_at(genie, type_at)
    config_at, expected = source.find(
        ("rope_scaling", "rope_type"), ("rope_scaling", "type"), ("rope_parameters", "rope_type")
    )
    if (kind == "llama3") == (expected == "llama3"):
        return None
    if expected is None:
        theta_at, theta = source.find(("rope_theta",))
        has_rope = theta is not None
        says = 'rope-type is "llama3"'
        return _Conflict(type_at, says, theta_at, "no rope scaling") if has_rope else None
    if isinstance(kind, str):
        return _conflict(type_at, kind, config_at, expected)
    if kind is not None or not isinstance(value_at(genie, _SCALING, {}), dict):
        return None  # the schema reports it
    for section in (POSITIONS, BACKEND):
        theta_at = (*section, "rope-theta")
        if value_at(genie, theta_at) is not None:
            return _Conflict(theta_at, "the rope is not scaled", config_at, 'rope_type "llama3"')
    return None


def _start_token(genie: Any, source: _Source) -> Iterator[_Conflict]:
    at = (*CONTEXT, "bos-token")
    # -1 leaves it to the prompt.
    if value_at(genie, at) != -1:
        yield from _number(genie, at, source, ("bos_token_id",))


def _end_tokens(genie: Any, source: _Source, turn_ends: set[int]) -> Iterator[_Conflict]:
    at = (*CONTEXT, "eos-token")
    value = value_at(genie, at)
    config_at, expected = source.find(("eos_token_id",))
    stops = _ids(value)
    if not stops or not _ids(expected):
        return
    stops |= _ids(value_at(genie, (*CONTEXT, "eot-token")))
    if stops.isdisjoint(_ids(expected)) and stops.isdisjoint(turn_ends):
        yield _conflict(at, value, config_at, expected)


def _ids(value: Any) -> set[int]:
    values = value if isinstance(value, list) else [value]
    return set(values) if all(_is_number(each) for each in values) else set()


def _end_of_turn_ids(model: AiHub, context: Context) -> set[int]:
    """A chat model stops at the end of a turn, which its `config.json` often leaves out."""
    tokenizer = context.derive(read_tokenizer, model)
    added = tokenizer.vocabulary.added.values() if tokenizer else ()
    return {token.id for token in added if _END_OF_TURN.search(token.text)}
