"""Rules about the other files of a cache's folder."""

import re
from collections.abc import Iterator

from qlint.analysis.payloads import is_local, is_lost, is_there
from qlint.analysis.shapes import without_point
from qlint.api import (
    Context,
    Orphan,
    Path,
    Problem,
    Related,
    Stage,
    listing,
    plural,
    quote,
    rule,
    show,
    value_at,
)
from qlint.rules.checks.folder.rules import folder_incomplete, manifest_missing
from qlint.rules.dialects.tensor_cache import CONFIG_NAME
from qlint.rules.dialects.tensor_cache.model import TensorCache

# Each name, and the manifest that it is a copy of.
_ORIGINALS = {
    "ndarray-cache.json": "tensor-cache.json",
    "ndarray-cache-b16.json": "ndarray-cache.json",
    "tensor-cache-b16.json": "tensor-cache.json",
}
_MANIFESTS = ("tensor-cache.json", "ndarray-cache.json")
_CHECKED_ALONE = ("ParamSize", "ParamBytes")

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


@manifest_missing.also(on=Orphan)
def cache_without_manifest(orphan: Orphan, context: Context) -> Iterator[Problem]:
    if context.name != CONFIG_NAME:
        return
    names = context.neighbours.names()
    if shards := sum(bool(re.fullmatch(r"params_shard_\d+\.bin", name)) for name in names):
        yield Problem(
            (),
            f"this folder has {plural(shards, 'shard file')}, "
            "but no tensor-cache.json or ndarray-cache.json",
            help="add the manifest that was written with them",
            subject="manifest",
        )
    elif lost := [name for name in _MANIFESTS if is_lost(name, context)]:
        yield Problem(
            (),
            f"{CONFIG_NAME} describes a model, but {quote(lost[0])} is missing",
            help=f"{quote(lost[0])} {context.neighbours.state(lost[0]).reason}",
            subject="manifest",
        )


@rule("twin-mismatch", "warning", topic="folder", on=TensorCache, stage=Stage.COPIES, needs="twin")
def twin_mismatch(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """The `-b16` twin of a cache, or its copy under the other file name, disagrees with it.

    Which of the two a loader opens depends on its version, so a stale copy breaks only some
    users. The twin must be the same but for relabelling halved float32 tensors as bfloat16.
    While only one of the two has a finding of its own, that finding stands alone.

    Example tensor-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    Example ndarray-cache.json:
      - {"records": [{"dataPath": "old.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
      + {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    """
    for copy_name, original_name in _ORIGINALS.items():
        if context.name in (copy_name, original_name):
            copy, original = (
                cache if name == context.name else context.neighbours.model(name, "twin")
                for name in (copy_name, original_name)
            )
            if isinstance(copy, TensorCache) and isinstance(original, TensorCache):
                yield from _compare(copy, copy_name, original, original_name, context)


def original_of(cache: TensorCache, context: Context) -> str | None:
    """The manifest that this one is a copy of, if that has the same tensors in the same places."""
    places = [(tensor.name, tensor.at) for tensor in cache.tensors]
    name, found = context.name, None
    while name in _ORIGINALS:
        name = _ORIGINALS[name]
        original = context.neighbours.model(name, "twin")
        if original and [(tensor.name, tensor.at) for tensor in original.tensors] == places:
            found = name
    return found


def _compare(
    copy: TensorCache, copy_name: str, original: TensorCache, original_name: str, context: Context
) -> Iterator[Problem]:
    if not (copy.complete and original.complete):
        return
    relabel = "-b16" in copy_name
    ours, theirs = _facts(copy, relabel=False), _facts(original, relabel=relabel)
    differing = [
        key
        for key in {**theirs, **ours}
        if key not in ours or key not in theirs or ours[key][0] != theirs[key][0]
    ]
    # A fault in only one of the two is the sharper finding, and says which of them is wrong.
    neighbours = context.neighbours
    if differing and not neighbours.unshared_problems(copy_name, original_name, Stage.COPIES):
        what = differing[0]
        (value, at), (expected, original_at) = (
            facts.get(what, ("absent", ("records",))) for facts in (ours, theirs)
        )
        yield Problem(
            at,
            f"{what} is {value} here, but {expected} in {original_name}",
            help=f"the two differ in {plural(len(differing), 'value')}: one is stale",
            related=(Related(original_at, "in the twin", original_name),),
            file=copy_name,
            subject=original_name,
        )


def _facts(cache: TensorCache, *, relabel: bool) -> dict[str, tuple[str, Path]]:
    """Each value that twins share, by a description of it."""
    facts: dict[str, tuple[str, Path]] = {}
    for shard in cache.shards:
        facts[f"the file of shard {shard.at[-1]}"] = quote(shard.name), (*shard.at, "dataPath")
        for tensor in shard.tensors:
            name = quote(tensor.name)
            dtype = "bfloat16" if relabel and tensor.stored_as == "bfloat16" else tensor.dtype
            facts[f"the shape of {name}"] = str(list(tensor.shape or ())), tensor.shape_at
            facts[f"the dtype of {name}"] = str(dtype), tensor.dtype_at
            place = f"byte {tensor.offset} of {shard.name}"
            facts[f"the place of {name}"] = place, tensor.at + tensor.fields.offset
    for payload in cache.payloads:
        if payload.md5 and payload.md5_at:
            facts[f"the md5sum of {quote(payload.path)}"] = payload.md5, payload.md5_at
    for key, value in cache.metadata.items():
        if not key.endswith(_CHECKED_ALONE):
            facts[f"metadata {quote(key)}"] = show(without_point(value)), ("metadata", key)
    return facts
