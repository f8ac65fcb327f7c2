"""Keys whose value is one of the names that llama.cpp has."""

from collections.abc import Iterator
from functools import cache
from typing import Any

from qlint.analysis.names import is_typo
from qlint.api import Context, Problem, Stage, quote, rule
from qlint.rules.checks.settings.hyperparameters import hyperparameter_invalid
from qlint.rules.dialects.gguf import keys
from qlint.rules.dialects.gguf.keys import key_at
from qlint.rules.dialects.gguf.model import Gguf
from qlint.rules.dialects.gguf.settings import settings_of
from qlint.rules.tables import read_data_file

#: For any other tokenizer, llama.cpp does not look at the pre-tokenizer.
_WITH_PRE_TOKENIZER = ("gpt2", "hybriddna", "whitespace")


@cache
def _table() -> dict[str, Any]:
    return read_data_file("llama-cpp-names.toml")


@hyperparameter_invalid.also(on=Gguf, stage=Stage.LATE_VALUES)
def rope_scaling_unknown(gguf: Gguf, context: Context) -> Iterator[Problem]:
    settings = settings_of(gguf, context)
    if settings is None:
        return
    key = settings.key("rope.scaling.type")
    name = gguf.metadata.text(key)
    if name is not None and name not in (known := _table()["rope_scalings"]):
        yield Problem(
            key_at(key),
            f"{key} is {quote(name)}, which llama.cpp does not have",
            help=f"it aborts, unless the name is one of {', '.join(known)}",
        )


@rule(
    "tokenizer-name-unknown",
    "warning",
    topic="tokenizer",
    on=Gguf,
    stage=Stage.LATE_VALUES,
    needs="architecture",
)
def tokenizer_name_unknown(gguf: Gguf, context: Context) -> Iterator[Problem]:
    """A GGUF model names a tokenizer or a pre-tokenizer that llama.cpp does not have.

    llama.cpp refuses the model. Each release knows more names, so this is a warning. It is an
    error if the name differs from a known one only in case, or by a typo.

    Example model.gguf:
        <a tiny llama>
      - tokenizer.ggml.model = "sentencepiece"
      + tokenizer.ggml.model = "llama"
    """
    if settings_of(gguf, context) is None:
        return
    lists = {keys.TOKENIZER: "tokenizers"}
    if gguf.metadata.text(keys.TOKENIZER) in _WITH_PRE_TOKENIZER:
        lists[keys.PRE_TOKENIZER] = "pre_tokenizers"
    for key, kind in lists.items():
        name, known = gguf.metadata.text(key), _table()[kind]
        is_default = key == keys.PRE_TOKENIZER and name == ""
        if name is None or is_default or name in known:
            continue
        problem = Problem(
            key_at(key),
            f"{key} is {quote(name)}, which llama.cpp {_table()['llama_cpp']} does not have",
            help="it refuses the model: use a release that has the name, or convert it again",
        )
        slips = (each for each in known if each == name.lower() or is_typo(name, each))
        if meant := next(slips, None):
            problem = problem._replace(help=f"did you mean {quote(meant)}?", severity="error")
        yield problem
