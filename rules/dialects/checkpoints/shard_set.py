"""An index against the weight files of its folder."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator

from qlint.analysis.numbering import Numbered, list_absent, parse_numbered
from qlint.analysis.payloads import is_local, locate_payloads
from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Former, Payload, Problem, Stage, listing, plural, quote, rule
from qlint.rules.checks.payloads.files import shard_sequence_gap
from qlint.rules.dialects.checkpoints import SUFFIX
from qlint.rules.dialects.checkpoints.container import is_shard, shards_by_index
from qlint.rules.dialects.checkpoints.model import WEIGHT_MAP, Header, Index, WeightFile
from qlint.rules.dialects.checkpoints.roles import folder_config, is_mlx
from qlint.rules.dialects.checkpoints.weight_names import (
    index_name_of,
    is_superseded,
    loaded_instead,
    single_file_of,
    variant_of,
    without_shard_number,
)

_WEIGHT_SUFFIXES = (SUFFIX, ".bin", ".pt", ".pth")
# Trainers' state, adapters, and the second copies that publishers ship on purpose.
_NOT_A_SHARD = (
    r"(?:\._|training_args|optimizer|scheduler|scaler|rng_state|random_states|tokenizer|adapter"
    r"|consolidated|openvino|value_head).*|.*\.(?:fp16|bf16|fp32|non_ema|ema)[.-].*"
)


def _unclaimed_weights(index: Index, context: Context) -> list[str]:
    claimed = {each.path.removeprefix("./") for each in index.payloads}
    for shards in shards_by_index(context.neighbours).values():
        if shards is None:
            return []  # a broken index may be the owner of any of them
        claimed |= shards
    names = sorted(context.neighbours.names() - claimed)
    return [name for name in names if _could_be_shard(name, context.name)]


def _could_be_shard(name: str, index_name: str) -> bool:
    if not name.endswith(_WEIGHT_SUFFIXES):
        return False
    variant = variant_of(name)
    if variant is not None:
        return variant == (variant_of(index_name) or "")
    return not re.fullmatch(_NOT_A_SHARD, name)


def _has_all_shards(index: Index, context: Context) -> bool:
    found = context.derive(locate_payloads, index).found
    return bool(found) and len(found) == len(index.payloads) and index.complete


@rule("index-stale", "error", topic="folder", on=Index, stage=Stage.RELATIONS)
def index_stale(index: Index, context: Context) -> Iterator[Problem]:
    """None of the shards that an index names exists, but other weight files do.

    The index was copied along from the model that this one was converted from. Loaders follow it,
    and fail. This is a warning where the index is never read: beside a whole set of MLX's files,
    and beside a file that the loader takes first, such as `model.safetensors`.

    Example model.safetensors.index.json:
      - {"metadata": {}, "weight_map": {"w": "model-00001-of-00001.safetensors"}}
      + {"metadata": {}, "weight_map": {"w": "model-4bit.safetensors"}}
    Example model-4bit.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    """
    presence = context.derive(locate_payloads, index)
    if presence.found or presence.renamed or context.payloads == "skip":
        return
    is_all_local = index.payloads and all(is_local(each.path) for each in index.payloads)
    if others := _unclaimed_weights(index, context) if is_all_local else []:
        is_unread = is_mlx(index, context) or _are_written_by_mlx(others, context)
        advice = "delete the index, or write one for these files"
        if loaded := loaded_instead(context):
            advice = f"delete the index: the loader ignores it, and takes {quote(loaded)}"
        yield Problem(
            index.payloads[0].at,
            f"the index names {plural(len(index.payloads), 'shard')} and none is here, "
            f"but the folder has {listing([quote(name) for name in others])}",
            help=advice,
            severity="warning" if loaded or (is_unread and _is_whole_set(others)) else None,
            subject="shards",
            covers=(Cause.PAYLOADS,),
        )


def _are_written_by_mlx(names: list[str], context: Context) -> bool:
    headers = (context.neighbours.model(name, "header") for name in names if name.endswith(SUFFIX))
    return any(isinstance(header, Header) and header.format == "mlx" for header in headers)


def _is_whole_set(names: list[str]) -> bool:
    """Without an index, only the numbers in the files' names can show that one is lost."""
    numbered = list(filter(None, map(parse_numbered, names)))
    counts = Counter((each.series, each.of) for each in numbered)
    return all(count >= total for (_, total), count in counts.items())


@rule("index-shadowed", "error", topic="folder", on=Index, stage=Stage.RELATIONS, needs="payloads")
def index_shadowed(index: Index, context: Context) -> Iterator[Problem]:
    """A single weight file lies beside a complete set of shards, and is loaded in their place.

    transformers takes `model.safetensors` before its index, and `pytorch_model.bin` likewise.
    Saving in shards does not remove the single file, so the old weights load without a word.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"w": "model-00001-of-00001.safetensors"}}
    Example model-00001-of-00001.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    Example model.safetensors:
      - {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    """
    if single := _shadowing_file(index, context):
        yield Problem(
            WEIGHT_MAP,
            f"transformers will load the old weights in {quote(single)}, "
            f"and not the {plural(len(index.payloads), 'shard')} of this index",
            help=f"delete {quote(single)}, or the index and its shards if they are the older ones",
            on_key=True,
            subject=single,
            formerly=(Former("shard-unreferenced", single),),
        )


def _shadowing_file(index: Index, context: Context) -> str | None:
    single = single_file_of(context.name)
    if not _has_all_shards(index, context) or single not in _unclaimed_weights(index, context):
        return None
    return single if loaded_instead(context) == single else None


@rule(
    "shard-unreferenced",
    "warning",
    topic="folder",
    on=Index,
    stage=Stage.RELATIONS,
    needs="payloads",
)
def shard_unreferenced(index: Index, context: Context) -> Iterator[Problem]:
    """A weight file lies beside a complete set of shards, and no index names it.

    It is left over from another export. A loader that ignores the index, as MLX does, reads it
    too. Adapters, trainer state, `consolidated` copies and other variants, such as
    `model.fp8.safetensors`, pass.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"w": "model-1.safetensors"}}
    Example model-1.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    Example model-2.safetensors:
      - {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    """
    if not _has_all_shards(index, context):
        return
    shadowing = _shadowing_file(index, context)
    # Anything can be a .bin file, so those must also be named like the index.
    is_safetensors, stem = index.payloads[0].path.endswith(SUFFIX), context.name.partition(".")[0]
    for name in _unclaimed_weights(index, context):
        if is_safetensors:
            is_same_format = name.endswith(SUFFIX)
        else:
            is_same_format = name.startswith(stem) and name.endswith(".bin")
        if is_same_format and name != shadowing:
            yield Problem(
                WEIGHT_MAP,
                f"{quote(name)} lies beside the shards, but the index does not name it",
                help="delete it if it is left over from another export",
                on_key=True,
                subject=name,
                group="unreferenced",
            )


@shard_sequence_gap.also(on=Index)
def gaps_in_index(index: Index, context: Context) -> Iterator[Problem]:
    series: dict[str, list[tuple[Numbered, Payload]]] = defaultdict(list)
    for payload in index.payloads if index.complete else ():
        if numbered := parse_numbered(payload.path):
            series[numbered.series].append((numbered, payload))
    for members in series.values():
        total = majority(numbered.of for numbered, _ in members)
        numbers = {numbered.number for numbered, _ in members}
        misfits = [
            each for numbered, each in members if not numbered.number <= numbered.of == total
        ]
        if misfits:
            message = f"{quote(misfits[0].path)} does not belong in a set of {total}"
            yield Problem(misfits[0].at, message, subject=misfits[0].path)
        elif absent := _absent_shards(numbers, total):
            message = f"no tensor is mapped to shard {absent} of {total}"
            yield Problem(WEIGHT_MAP, message, on_key=True, subject="sequence")


def _absent_shards(present: Collection[int], total: int) -> str:
    """Writers count 1 to M, 0 to M, or 0 to M - 1."""
    return list_absent(range(total) if 0 in present else range(1, total + 1), present, 5)


@rule("index-missing", "warning", topic="folder", on=WeightFile)
def index_missing(header: WeightFile, context: Context) -> Iterator[Problem]:
    """A model's shards are numbered K-of-M, and no index names them.

    transformers and diffusers find shards only through their index, and fail. Loaders that read
    every file, such as MLX's, still work. It is an error if a shard of the set is absent too.

    Example config.json:
        {"model_type": "acme"}
    Example model-00001-of-00001.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    Example model.safetensors.index.json:
      + {"metadata": {}, "weight_map": {"w": "model-00001-of-00001.safetensors"}}
    """
    own, single = parse_numbered(context.name), without_shard_number(context.name)
    if own is None or single == context.name or variant_of(single) is None:
        return
    names, index = context.neighbours.names(), index_name_of(single)
    if single in names or index in names or is_shard(context.name, context.neighbours):
        return
    if folder_config(context) is None or is_superseded(single, context.neighbours):
        return
    shards = context.neighbours.remember(_numbered_sets, lambda: _numbered_sets(names))
    present = shards.get((own.series, own.of), {own.number: context.name})
    absent = _absent_shards(present, own.of)
    if not absent and header.format == "mlx":
        return
    message = f"the set of {plural(own.of, 'shard')} has no {quote(index)}"
    # Every shard raises the same problem, so that naming any one of them shows it.
    first = present[min(present)]
    yield Problem(
        (),
        f"{message}, and lacks shard {absent}" if absent else message,
        help="copy the rest of the export here: loaders find the shards through the index",
        severity="error" if absent else None,
        file=None if first == context.name else first,
        subject=index,
    )


def _numbered_sets(names: frozenset[str]) -> dict[tuple[str, int], dict[int, str]]:
    sets: dict[tuple[str, int], dict[int, str]] = {}
    for name in sorted(names):
        if numbered := parse_numbered(name):
            sets.setdefault((numbered.series, numbered.of), {})[numbered.number] = name
    return sets
