"""An index against the weight files of its folder."""

import re
from collections import defaultdict
from collections.abc import Iterator

from qlint.api import Context, Payload, Problem, Stage, listing, plural, quote, rule
from qlint.rules.common.numbering import Numbered, list_absent, parse_numbered, shard_sequence_gap
from qlint.rules.common.presence import is_local, locate_payloads
from qlint.rules.common.voting import majority
from qlint.rules.safetensors import SUFFIX
from qlint.rules.safetensors.container import shards_by_index
from qlint.rules.safetensors.model import WEIGHT_MAP, Index
from qlint.rules.safetensors.quantization import read_quantization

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
    return [n for n in names if n.endswith(_WEIGHT_SUFFIXES) and not re.fullmatch(_NOT_A_SHARD, n)]


@rule("index-stale", "error", on=Index, stage=Stage.RELATIONS)
def index_stale(index: Index, context: Context) -> Iterator[Problem]:
    """None of the shards that an index names exists, but other weight files do.

    The index was copied along from the model that this one was converted from. Loaders follow it,
    and fail. This is a warning for MLX, whose loader ignores the index.

    Example model.safetensors.index.json:
      - {"metadata": {}, "weight_map": {"w": "model-00001-of-00001.safetensors"}}
      + {"metadata": {}, "weight_map": {"w": "model.safetensors"}}
    Example model.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    """
    presence = context.derive(locate_payloads, index)
    if presence.found or presence.renamed or context.payloads == "skip":
        return
    is_all_local = index.payloads and all(is_local(each.path) for each in index.payloads)
    if others := _unclaimed_weights(index, context) if is_all_local else []:
        quantization = read_quantization(context)
        is_mlx = quantization is not None and quantization.method == "mlx"
        yield Problem(
            index.payloads[0].at,
            f"the index names {plural(len(index.payloads), 'shard')} and none is here, "
            f"but the folder has {listing([quote(name) for name in others])}",
            help="delete the index, or write one for these files",
            severity="warning" if is_mlx else None,
            subject="shards",
            covers=() if is_mlx else ("payloads",),
        )


@rule("shard-unreferenced", "warning", on=Index, stage=Stage.RELATIONS, needs="payloads")
def shard_unreferenced(index: Index, context: Context) -> Iterator[Problem]:
    """A weight file lies beside a complete set of shards, and no index names it.

    It is left over from another export. A loader that ignores the index, as MLX does, reads it
    too. Adapters, trainer state and `consolidated` or `.fp16` copies pass.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {"w": "model-1.safetensors"}}
    Example model-1.safetensors:
        {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    Example model-2.safetensors:
      - {"w": {"dtype": "F16", "shape": [4], "data_offsets": [0, 8]}}
    """
    found = context.derive(locate_payloads, index).found
    if not found or len(found) < len(index.payloads) or not index.complete:
        return
    # Anything can be a .bin file, so those must also be named like the index.
    is_safetensors, stem = index.payloads[0].path.endswith(SUFFIX), context.name.partition(".")[0]
    for name in _unclaimed_weights(index, context):
        if (
            name.endswith(SUFFIX)
            if is_safetensors
            else name.startswith(stem) and name[-4:] == ".bin"
        ):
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
        strangers = [
            each for numbered, each in members if not numbered.number <= numbered.of == total
        ]
        # Writers count 1 to M, 0 to M, or 0 to M - 1.
        wanted = range(total) if 0 in numbers else range(1, total + 1)
        if strangers:
            message = f"{quote(strangers[0].path)} does not belong in a set of {total}"
            yield Problem(strangers[0].at, message, subject=strangers[0].path)
        elif absent := list_absent(wanted, numbers, 5):
            message = f"no tensor is mapped to shard {absent} of {total}"
            yield Problem(WEIGHT_MAP, message, on_key=True, subject="sequence")
