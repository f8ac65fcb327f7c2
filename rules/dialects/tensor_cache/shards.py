"""Rules that hold a cache's shard records against each other, and against its totals."""

from collections.abc import Iterator

from qlint.analysis.byte_layout import analyse_layout
from qlint.analysis.names import is_typo
from qlint.analysis.payloads import is_local, is_there
from qlint.analysis.voting import majority
from qlint.api import (
    Cause,
    Context,
    Former,
    Payload,
    Problem,
    Related,
    Stage,
    Total,
    listing,
    quote,
    rule,
    show,
    to_pointer,
)
from qlint.rules.checks.payloads.files import shard_sequence_gap
from qlint.rules.dialects.tensor_cache.model import TensorCache, shard_file, shard_number

_LEAST_WITNESSES = 3


@rule("shard-record-missing", "error", topic="bytes", on=TensorCache)
def shard_record_missing(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """A cache has lost the record of a whole shard, and with it the shard's tensors.

    Every total in `metadata` counts more than is listed, and there is a second sign: another such
    total, a gap in the shards' numbers, or a file with the next number. `--fix` leaves the totals
    alone, since they are the evidence.

    Example ndarray-cache.json:
        {"metadata": {"ParamSize": 2, "ParamBytes": 8.0}, "records": [
      +   {"dataPath": "params_shard_0.bin", "format": "raw-shard", "nbytes": 4, "records": [
      +     {"name": "v", "shape": [4], "dtype": "int8", "format": "raw",
      +      "nbytes": 4, "byteOffset": 0}]},
          {"dataPath": "params_shard_1.bin", "format": "raw-shard", "nbytes": 4, "records": [
            {"name": "w", "shape": [4], "dtype": "int8", "format": "raw",
             "nbytes": 4, "byteOffset": 0}]}]}
    """
    if problem := _find_lost_record(cache, context):
        yield problem


def _find_lost_record(cache: TensorCache, context: Context) -> Problem | None:
    totals = cache.tally(context).totals
    if not totals or any(total.declared <= total.listed for total in totals):
        return None
    position = _first_skipped(cache)
    name, records = shard_file(position), len(cache.shards)
    if position < records or is_there(name, context):
        lost = f"{quote(name)} has no record"
    elif len(totals) > 1 and _is_filled(cache, context):
        lost = "the record of a shard, probably the last, is gone"
    else:
        return None
    # The nearest line to the deletion: the record that took its place, or else the last one.
    nearest = cache.shards[min(position, records - 1)].at if records else None
    return Problem(
        (*nearest, "dataPath") if nearest else ("records",),
        f"{lost}: {listing([_shortfall(total) for total in totals])}",
        help="restore it, or convert the weights again. If tensors were removed on purpose, "
        "lower the totals",
        related=(Related(totals[0].at, "the total"),),
        subject=name,
        covers=(Cause.NAMES,),
        formerly=tuple(map(_entry_for, totals)),
    )


def _first_skipped(cache: TensorCache) -> int:
    """The first number that the shards' names leap over, or else the one after the last shard."""
    numbers = [shard_number(shard.name) for shard in cache.shards]
    known = set(numbers)
    for position, number in enumerate(numbers):
        # If the next shard is in its place again, this one only has a wrong name.
        is_misnamed = numbers[position + 1 : position + 2] == [position + 1]
        if position not in known and (number or 0) > position and not is_misnamed:
            return position
    return len(numbers)


def _is_filled(cache: TensorCache, context: Context) -> bool:
    """Whether the listed shards have no room for the tensors that the totals miss."""
    layout = context.derive(analyse_layout, cache)
    return not layout.has_holes and not layout.confirmed


def _shortfall(total: Total) -> str:
    return f"{total.at[-1]} counts {show(int(total.declared) - total.listed)} more than is listed"


def _entry_for(total: Total) -> Former:
    rule_id = "param-bytes-mismatch" if total.at[-1] == "ParamBytes" else "param-count-mismatch"
    return Former(rule_id, to_pointer(total.at))


@shard_sequence_gap.also(on=TensorCache, stage=Stage.HINTS)
def shards_out_of_sequence(cache: TensorCache, context: Context) -> Iterator[Problem]:
    is_listed = cache.complete and len(cache.payloads) == len(cache.shards)
    if not is_listed or context.reported(Cause.NAMES):
        return
    if problem := _uncounted_gap(cache, context) or _wrong_name(cache, context):
        yield problem


def _uncounted_gap(cache: TensorCache, context: Context) -> Problem | None:
    """Without totals, nothing says whether the shard was lost or removed on purpose."""
    position = _first_skipped(cache)
    if position == len(cache.shards) or cache.tally(context).totals:
        return None
    shard, name = cache.shards[position], shard_file(position)
    at = (*shard.at, "dataPath")
    if shard_number(shard.name) != position + 1 or context.reported(at, Cause.ARCHITECTURE):
        return None
    message = f"{quote(shard.name)} has a record, but {quote(name)} has none"
    return Problem(at, message, help="it may have been lost in an edit or a merge", subject=name)


def _wrong_name(cache: TensorCache, context: Context) -> Problem | None:
    names = [shard.name for shard in cache.shards]
    odd = [index for index, name in enumerate(names) if shard_number(name) != index]
    if len(odd) != 1 or len(names) <= _LEAST_WITNESSES:
        return None
    index = odd[0]
    name, meant, at = names[index], shard_file(index), (*cache.shards[index].at, "dataPath")
    if names.count(name) > 1 or context.reported(at):
        return None
    # Fine-tuning scripts append a shard with a name of their own.
    is_appended = index == len(names) - 1 and shard_number(name) is None
    if not is_local(name) or is_there(name, context) or (is_appended and not is_typo(name, meant)):
        return None
    return Problem(
        at,
        f"shard {index} is {quote(name)}, but every other is named after its position",
        help=f"did you mean {quote(meant)}?",
    )


@rule("checksum-missing", "warning", topic="payloads", on=TensorCache, stage=Stage.LAST)
def checksum_missing(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """One shard has no `md5sum`, and the three or more others all have one.

    The writer gives one to every shard or to none, so it was lost in an edit, and MLC's download
    no longer checks that file. A shard that was added under a name of its own may go without.

    Example ndarray-cache.json:
        {"records": [
          {"dataPath": "params_shard_0.bin", "format": "raw-shard", "nbytes": 0, "records": [],
           "md5sum": "d41d8cd98f00b204e9800998ecf8427e"},
          {"dataPath": "params_shard_1.bin", "format": "raw-shard", "nbytes": 0, "records": [],
           "md5sum": "d41d8cd98f00b204e9800998ecf8427e"},
          {"dataPath": "params_shard_2.bin", "format": "raw-shard", "nbytes": 0, "records": [],
           "md5sum": "d41d8cd98f00b204e9800998ecf8427e"},
          {"dataPath": "params_shard_3.bin", "format": "raw-shard", "nbytes": 0,
      +    "md5sum": "d41d8cd98f00b204e9800998ecf8427e",
           "records": []}]}
    """
    without = [shard for shard in cache.shards if "md5sum" not in context.members(shard.at)]
    if len(without) != 1 or len(cache.shards) <= _LEAST_WITNESSES:
        return
    shard, others = without[0], len(cache.shards) - 1
    if shard_number(shard.name) is not None and not context.reported((*shard.at, "md5sum")):
        message = f"{quote(shard.name)} has no md5sum, but the {others} other shards have one"
        yield Problem((*shard.at, "dataPath"), message)


@rule("duplicate-checksum", "warning", topic="payloads", on=TensorCache, stage=Stage.LAST)
def duplicate_checksum(cache: TensorCache, context: Context) -> Iterator[Problem]:
    """Two shards of different sizes have the same `md5sum`.

    One of the two is wrong, and MLC's download fails on it. `--deep` reads the files and says
    which. Shards of one size may well be equal, as an embedding and a head can be.

    Example ndarray-cache.json:
        {"records": [
          {"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": [],
           "md5sum": "d41d8cd98f00b204e9800998ecf8427e"},
          {"dataPath": "b.bin", "format": "raw-shard", "nbytes": 1,
      -    "md5sum": "d41d8cd98f00b204e9800998ecf8427e",
      +    "md5sum": "93b885adfe0da089cdf634904fd59f71",
           "records": [{"name": "w", "shape": [1], "dtype": "int8", "format": "raw",
                        "nbytes": 1, "byteOffset": 0}]}]}
    """
    by_md5: dict[str, list[Payload]] = {}
    for payload in cache.payloads:
        if payload.md5 and payload.size is not None:
            by_md5.setdefault(payload.md5.lower(), []).append(payload)
    for alike in by_md5.values():
        if len({each.size for each in alike}) == 1 or _is_explained(alike, context):
            continue
        usual_size = majority(each.size for each in alike)
        usual = next(each for each in alike if each.size == usual_size)
        for odd in (each for each in alike if each.size != usual_size):
            yield Problem(
                odd.md5_at or odd.at,
                f"{quote(odd.path)} has {odd.size} bytes and {quote(usual.path)} has "
                f"{usual.size}, but their md5sum is the same",
                help="one of the two is wrong: --deep says which, where the files are present",
                related=(Related(usual.md5_at or usual.at, "the same md5sum"),),
                group=usual.md5,
            )


def _is_explained(payloads: list[Payload], context: Context) -> bool:
    return any(context.reported(each.at, each.size_at, each.md5_at) for each in payloads)
