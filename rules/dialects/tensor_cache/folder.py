"""With `--strict`: the files that a cache needs beside it."""

from collections.abc import Iterator

from qlint.analysis.payloads import is_local, is_there
from qlint.api import Context, Problem, listing, quote, value_at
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
    if absent:
        listed = listing([quote(name) for name in absent])
        yield Problem(
            (_KEY, min(absent.values())),
            f"{_KEY} names {listed}, which the folder lacks",
            help="WebLLM and the phone apps fetch the tokenizer by this list",
            file=CONFIG_NAME,
            subject=_KEY,
        )
    elif not any(is_there(name, context) for name in _TOKENIZERS):
        yield Problem(
            (_KEY,),
            f"{_KEY} names no tokenizer, and the folder has none",
            help="add the model's tokenizer.json, and list it here",
            file=CONFIG_NAME,
            subject=_KEY,
        )
