"""With `--strict`: the files that a cache needs beside it."""

from collections.abc import Iterator

from qlint.analysis.payloads import is_local, is_there
from qlint.api import Context, Path, Problem, listing, quote, value_at
from qlint.rules.checks.folder.rules import folder_incomplete
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.model import TensorCache

_KEY = "tokenizer_files"
# What the engine builds a tokenizer from. RWKV's `tokenizer_model` is never listed.
_TOKENIZERS = ("tokenizer.json", "tokenizer.model", "vocab.json", "tokenizer_model")


@folder_incomplete.also(on=TensorCache)
def tokenizer_absent(cache: TensorCache, context: Context) -> Iterator[Problem]:
    names = value_at(cache.config, (_KEY,))
    if not isinstance(names, list) or not context.strict:
        return
    absent = {
        name: index
        for index, name in enumerate(names)
        if isinstance(name, str) and is_local(name) and not is_there(name, context)
    }
    at: Path = (_KEY,)
    if absent:
        at += (min(absent.values()),)
        listed = listing([quote(name) for name in absent])
        message = f"{_KEY} names {listed}, which the folder lacks"
        advice = "WebLLM and the phone apps fetch the tokenizer by this list"
    elif not any(is_there(name, context) for name in _TOKENIZERS):
        message = f"{_KEY} names no tokenizer, and the folder has none"
        advice = "add the model's tokenizer.json, and list it here"
    else:
        return
    yield Problem(at, message, help=advice, file=CONFIG_NAME, subject=_KEY)
