"""The windows of attention in `mlc-chat-config.json`, as WebLLM needs them."""

from collections.abc import Iterator

from qlint.api import Context, Problem, rule, value_at
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.model import TensorCache

_CONTEXT, _SLIDING, _SINK = "context_window_size", "sliding_window_size", "attention_sink_size"
_UNSET = -1
#: How the types start for which MLC's own `gen_config` writes both windows, or neither.
_WRITTEN_WITH_BOTH = ("gemma3", "gemma4")
_WRITTEN_WITH_NEITHER = ("rwkv", "medusa")


@rule("window-conflict", "warning", topic="settings", on=TensorCache, needs="config")
def window_conflict(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """`mlc-chat-config.json` sets both windows or neither, or a sliding one without a sink.

    WebLLM refuses to load such a model, unless the application overrides these values. MLC's own
    engine accepts it. It is a note where MLC itself writes the config so, as for Gemma 3 and RWKV.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    Example mlc-chat-config.json:
      - {"context_window_size": 4096, "sliding_window_size": 1024}
      + {"context_window_size": 4096, "sliding_window_size": -1}
    """
    whole, sliding, sink = (_size(cache, key) for key in (_CONTEXT, _SLIDING, _SINK))
    if whole is None or sliding is None:
        return
    model_type = cache.architecture or ""
    if _UNSET not in (whole, sliding):
        key, is_usual = _SLIDING, model_type.startswith(_WRITTEN_WITH_BOTH)
        message = f"{_SLIDING} is {sliding} and {_CONTEXT} is {whole}, but WebLLM takes only one"
        advice = "set the other to -1"
    elif whole == sliding:
        key, is_usual = _CONTEXT, model_type.startswith(_WRITTEN_WITH_NEITHER)
        message = f"{_CONTEXT} and {_SLIDING} are both -1, but WebLLM needs one"
        advice = "give one of them a size"
    elif whole == _UNSET and _lacks_a_sink(cache, sink):
        key, is_usual = _SLIDING if sink is None else _SINK, False
        message = f"{_SLIDING} is {sliding}, and WebLLM then needs an {_SINK} of 0 or more"
        advice = f"set {_SINK} to 0 for no sink"
    else:
        return
    yield Problem(
        (key,),
        message,
        help=f"{advice}, here or in the application's overrides",
        severity="note" if is_usual else None,
        file=CONFIG_NAME,
    )


def _size(cache: TensorCache, key: str) -> int | None:
    value = value_at(cache.config, (key,))
    is_sound = isinstance(value, int | float) and (key,) not in cache.config_faults
    return int(value) if is_sound else None


def _lacks_a_sink(cache: TensorCache, sink: int | None) -> bool:
    return (_SINK,) not in cache.config_faults and (sink is None or sink < 0)
