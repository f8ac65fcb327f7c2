"""A pickle against its storages, and against what its loader takes."""

import zlib
from collections.abc import Iterator

from qlint.analysis.payloads import size_advice
from qlint.api import Cause, Context, Problem, Severity, Stage, dims, plural, quote, rule
from qlint.api.files import Chunks
from qlint.rules.checks.architecture.completeness import weight_empty
from qlint.rules.checks.bytes.ranges import nbytes_mismatch
from qlint.rules.checks.payloads.files import payload_missing, payload_size_mismatch
from qlint.rules.checks.values.rules import checksum_mismatch
from qlint.rules.dialects.checkpoints.torch.model import Pickled, View
from qlint.rules.dialects.checkpoints.training_leftovers import tensor_name_wrapped
from qlint.rules.readers.file_kinds import COPY_AGAIN


def _severity(model: Pickled) -> Severity:
    """For what `torch.load` takes, and transformers does not."""
    return "error" if model.is_for_transformers else "warning"


def _first_views(model: Pickled, context: Context) -> dict[str, View]:
    """By its key, the tensor that stands for a storage in findings."""
    views: dict[str, View] = {}
    for view in model.views:
        if view.storage is not None:
            views.setdefault(view.storage, view)
    return views


@payload_size_mismatch.also(on=Pickled, stage=Stage.VALUES)
def file_length(model: Pickled, context: Context) -> Iterator[Problem]:
    actual, needed = context.neighbours.state(context.name).size, context.data["end"]
    if actual != needed:
        yield Problem(
            ("end",),
            f"the file has {plural(actual, 'byte')}, but its checkpoint takes {needed}",
            help=size_advice(actual, needed) if actual < needed else "the rest is never loaded",
            severity=None if actual < needed else "warning",
            subject="the file",
            covers=(Cause.truncated(context.name),),
        )


@payload_missing.also(on=Pickled, stage=Stage.VALUES)
def storage_missing(model: Pickled, context: Context) -> Iterator[Problem]:
    for key, view in context.derive(_first_views, model).items():
        if "size" not in model.storages[key]:
            message = f"the file lacks storage {quote(key)}, which holds {quote(view.tensor.name)}"
            yield Problem(view.tensor.at, message, help=COPY_AGAIN, group="storages")


@nbytes_mismatch.also(on=Pickled, stage=Stage.VALUES)
def storage_size(model: Pickled, context: Context) -> Iterator[Problem]:
    for key, view in context.derive(_first_views, model).items():
        declared, size = model.storages[key]["nbytes"], model.storages[key].get("size")
        if size is not None and declared not in (None, size):
            yield Problem(
                view.tensor.at,
                f"the storage of {quote(view.tensor.name)} has {plural(size, 'byte')}, "
                f"but the pickle says {declared}",
                help="torch refuses the file, and transformers may load wrong values",
                group="storages",
            )


@rule("view-out-of-range", "error", topic="bytes", on=Pickled, stage=Stage.LATE_VALUES)
def view_out_of_range(model: Pickled, context: Context) -> Iterator[Problem]:
    """A PyTorch tensor's offset, shape and strides reach past the end of its storage.

    `torch.load` refuses the file. FSDP and DeepSpeed leave such tensors when they have freed the
    storage before the save. Tensors may share a storage, and leave parts of it unused.

    Example model.pt:
      - w: float32 [2, 3] of 4 elements
      + w: float32 [2, 3] of 6 elements
    """
    for tensor, key, reach in model.views:
        size = None if key is None else model.storages[key]["nbytes"]
        if size is not None and reach > size and not context.reported(tensor.at):
            yield Problem(
                tensor.at,
                f"{quote(tensor.name)} is {dims(tensor.shape or ())} of {tensor.dtype} and needs "
                f"{plural(reach, 'byte')} of its storage, which has {size}",
                group="views",
            )


@rule("storage-compressed", "warning", topic="bytes", on=Pickled)
def storage_compressed(model: Pickled, context: Context) -> Iterator[Problem]:
    """A PyTorch checkpoint was zipped again, with compression.

    With `mmap=True`, torch takes the compressed bytes for the values, without a word. It is an
    error in a file that transformers loads, since that maps it.

    Example model.pt:
      - <deflated>
        w: float32 [2, 3]
    """
    if count := sum(bool(each.get("compressed")) for each in model.storages.values()):
        context.skip("values", "Storages are compressed", "value checks")
        yield Problem(
            ("storages",),
            f"the file has {plural(count, 'compressed storage')}, "
            "which a loader that maps it reads as wrong values",
            help="load it with torch.load and save it again, or zip it without compression",
            severity=_severity(model),
            subject="storages",
        )


@weight_empty.also(on=Pickled, stage=Stage.VALUES)
def on_meta_device(model: Pickled, context: Context) -> Iterator[Problem]:
    for tensor, key, reach in model.views:
        if key is None and reach:
            yield Problem(
                tensor.at,
                f"{quote(tensor.name)} was saved from the meta device, and so has no values",
                help="load the offloaded weights before saving",
                severity=_severity(model),
                group="meta",
            )


@rule("needs-full-unpickling", "note", topic="syntax", on=Pickled)
def needs_full_unpickling(model: Pickled, context: Context) -> Iterator[Problem]:
    """A PyTorch checkpoint has a class or a pickle opcode that `torch.load` refuses by default.

    It loads only with `weights_only=False`. That is an error in a file that transformers loads,
    and normal for a trainer's state, which passes. This says whether the file loads, and nothing
    about whether it is safe to load.

    Example model.pt:
        w: float32 [2, 3]
      - args: argparse.Namespace
    """
    if (refused := context.data["refused"]) and not model.is_auxiliary:
        yield Problem(
            ("refused",),
            f"the pickle uses {refused}, which torch.load refuses by default",
            help="save only a state dict of tensors, with the default pickle protocol",
            severity="error" if model.is_for_transformers else None,
            subject="pickle",
        )


@tensor_name_wrapped.also(on=Pickled, stage=Stage.VALUES)
def state_dict_nested(model: Pickled, context: Context) -> Iterator[Problem]:
    if model.is_for_transformers and model.wrapper is not None:
        yield Problem(
            ("wrapper",),
            f"the tensors lie under {quote(model.wrapper)}, where the loader does not look",
            help="save the model's state dict alone",
            subject=f"{model.wrapper}.",
            covers=(Cause.NAMES,),
        )


@checksum_mismatch.also(on=Pickled)
def crc_mismatch(model: Pickled, context: Context) -> Iterator[Problem]:
    if context.payloads == "skip":
        return
    advice = f"no loader checks this: {COPY_AGAIN}"
    if not context.data.get("is_pickle_intact", True):
        message = "the pickle differs from its CRC in the zip archive"
        yield Problem(("is_pickle_intact",), message, help=advice, subject="pickle")
    stated = [
        (model.storages[key], view.tensor)
        for key, view in context.derive(_first_views, model).items()
        if model.storages[key].get("crc") and not model.storages[key]["compressed"]
        if not context.reported(view.tensor.at)
    ]
    ranges = [(context.name, storage["start"], storage["size"]) for storage, _ in stated]
    if sum(size for _, _, size in ranges) > context.neighbours.state(context.name).size:
        context.skip("checksums", "The records of a zip archive overlap", "checksum checks")
        return
    (crcs,) = context.neighbours.stream_groups("CRC check", [ranges], lambda _, each: _crcs(each))
    for number, (storage, tensor) in enumerate(stated):
        if crcs.get(number, 0) != storage["crc"]:
            message = f"the storage of {quote(tensor.name)} differs from its CRC in the zip archive"
            yield Problem(tensor.at, message, help=advice, group="storages")


def _crcs(chunks: Chunks) -> dict[int, int]:
    crcs: dict[int, int] = {}
    for number, chunk in chunks:
        crcs[number] = zlib.crc32(chunk, crcs.get(number, 0))
    return crcs
