"""Rules about payload files: their names, sizes and headers. None reads their data."""

from collections.abc import Iterator

from qlint.analysis.byte_layout import analyse_layout
from qlint.analysis.payloads import (
    Found,
    Presence,
    Unfetched,
    locate_payloads,
    size_advice,
    unsafe_because,
    why_lost,
)
from qlint.api import (
    Cause,
    Context,
    Model,
    Payload,
    Problem,
    Stage,
    declare_rule,
    listing,
    plural,
    quote,
    rule,
    show,
)
from qlint.rules.readers.npy import HEAD_BYTES, npy_damage

weights_mismatch = declare_rule(
    "weights-mismatch",
    "error",
    """A Core ML weight file lacks a blob that the model cites, or has it at the wrong size.

    The weights come from another build of the model, or a part of the file was never written. Only
    the file's table or its records are read. In `coreml` it is reported once for a file.

    Example model.espresso.shape:
        {"layer_shapes": {"x": {"n": 1, "k": 1, "h": 1, "w": 1},
                          "y": {"n": 1, "k": 1, "h": 1, "w": 1}}}
    Example model.espresso.net:
        {"format_version": 200, "storage": "model.espresso.weights", "layers": [
          {"name": "fc", "type": "inner_product", "bottom": "x", "top": "y", "nB": 1, "nC": 1,
      -    "blob_weights": 3}]}
      +    "blob_weights": 1}]}
    Example model.espresso.weights:
        <hex 0100000000000000 0100000000000000 0400000000000000 0000803f>
    """,
    topic="payloads",
    stage=Stage.LATE_CONSEQUENCES,
    needs="payloads",
)

shard_sequence_gap = declare_rule(
    "shard-sequence-gap",
    "warning",
    """Shard names of the form K-of-M do not cover their set, or one name is out of sequence.

    A shard was dropped from the manifest, or two exports are mixed. A `safetensors` index may
    count from 0 or from 1. In `tfjs` the order matters too, because the files are joined. In a
    `tensor-cache`, one shard is not named after its position, and no file has its name, or
    a number is skipped where no total says whether tensors are lost.

    Example model.safetensors.index.json:
        {"metadata": {}, "weight_map": {
          "a": "model-00001-of-00003.safetensors",
      +   "b": "model-00002-of-00003.safetensors",
          "c": "model-00003-of-00003.safetensors"}}
    """,
    topic="payloads",
)


def _present(model: Model, context: Context) -> Iterator[tuple[Payload, Found]]:
    found = context.derive(locate_payloads, model).found
    return ((each, found[each.path]) for each in model.payloads if each.path in found)


@rule("payload-missing", "error", topic="payloads", stage=Stage.CONSEQUENCES, needs="payloads")
def payload_missing(model: Model, context: Context) -> Iterator[Problem]:
    """Some of a model's payload files are there, and others are not.

    The model cannot load. A folder with none of them is taken for a manifest-only repository and
    passes, unless a file is plainly one of them under another name, the commit being made loses
    them, or `--payloads` is `present` or `require`. A pointer of Git LFS or git-annex counts as
    present. Reported once for a manifest. The parts of a split `gguf` model are payloads, and an
    `onnx` model always needs its external data.

    Example ndarray-cache.json:
        {"records": [
          {"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []},
          {"dataPath": "b.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    Example a.bin:
        <0 bytes>
    Example b.bin:
      + <0 bytes>
    """
    presence = context.derive(locate_payloads, model)
    missing = presence.missing
    if presence.found and not missing:
        context.verified(f"the presence and size of {plural(len(presence.found), 'payload')}")
    if missing and not context.reported(Cause.PAYLOADS):
        total = len(missing) + len(presence.found)
        names = listing([quote(each.path) for each in missing[:3]], total=len(missing))
        count = f"{len(missing)} of {plural(total, 'payload')}"
        verb = "is" if len(missing) == 1 else "are"
        message = (
            f"{count} {verb} missing: {names}" if total > 1 else f"the payload {names} is missing"
        )
        advice = _advice(presence, model, context)
        # One finding, of which each file can still be ignored or baselined by itself.
        for each in missing:
            yield Problem(
                each.at,
                message,
                advice,
                file=each.file,
                subject=each.path,
                group="missing",
                sums_up=True,
            )


def _advice(presence: Presence, model: Model, context: Context) -> str:
    for payload in presence.missing:
        if found := presence.renamed.get(payload.path):
            return _rename_advice(payload, found)
    for payload in presence.missing:
        if fate := why_lost(payload, model, context):
            return f"{quote(payload.path)} {fate}"
    return "add the files, or export the model again"


def _rename_advice(payload: Payload, found: Found) -> str:
    name, size = quote(found.name), found.state.size
    if payload.size is None:
        return f"{name} is here: rename it to {quote(payload.path)}"
    if payload.size == size:
        return f"{name} is here and has the right size: rename it to {quote(payload.path)}"
    return f"{name} is here, but has {size} bytes, not {payload.size}"


@rule(
    "payload-size-mismatch", "error", topic="payloads", stage=Stage.CONSEQUENCES, needs="payloads"
)
def payload_size_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """A payload file is shorter or longer than the model says.

    It was cut short, re-saved as text, or taken from another export. Some loaders accept surplus
    bytes and then compute nonsense. For a Git LFS pointer, its `size` line is checked. Surplus
    bytes at the end of a `gguf` file are a warning.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "w", "shape": [4], "dtype": "int8", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <3 bytes>
      + <4 bytes>
    """
    ends = {each.shard.size_at: each.end for each in context.derive(analyse_layout, model).shards}
    for payload, (_, state) in _present(model, context):
        if payload.size in (None, state.size) or state.kind == "unreadable" or not state.has_size:
            continue
        at = payload.size_at or payload.at
        total_is_to_blame = context.reported(at) and ends.get(at) == state.size
        if not total_is_to_blame and not context.reported(Cause.shared(payload.path)):
            holds = f"is a {state.keeper} pointer to" if state.kind == "pointer" else "has"
            yield Problem(
                at,
                f"{quote(payload.path)} {holds} {plural(state.size, 'byte')}, "
                f"but the model needs {show(payload.size)}",
                help=size_advice(state.size, payload.size or 0),
                file=payload.file,
                subject=payload.path,
            )


@rule(
    "payload-not-downloaded", "error", topic="payloads", stage=Stage.CONSEQUENCES, needs="payloads"
)
def payload_not_downloaded(model: Model, context: Context) -> Iterator[Problem]:
    """Under `--payloads require`, a payload is only a pointer of Git LFS or git-annex.

    A folder that is about to ship needs the data itself. Reported once for a manifest.

    Options: --payloads require

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "w", "shape": [4], "dtype": "int8", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <Git LFS pointer to 4 bytes>
      + <4 bytes>
    """
    pointers = [
        (payload, found.state)
        for payload, found in _present(model, context)
        if found.state.kind == "pointer"
    ]
    if pointers and context.payloads == "require":
        first, state = pointers[0]
        names = listing([quote(each.path) for each, _ in pointers[:3]], total=len(pointers))
        verb = (
            f"is a {state.keeper} pointer" if len(pointers) == 1 else f"are {state.keeper} pointers"
        )
        yield Problem(
            first.at,
            f"{plural(len(pointers), 'payload')} {verb}: {names}",
            help=f"run `{state.fetch_command}`",
            file=first.file,
            subject="payloads",
        )


@payload_not_downloaded.also(on=Unfetched)
def model_is_a_pointer(model: Unfetched, context: Context) -> Iterator[Problem]:
    """The manifest of an export reports its own payloads."""
    if context.payloads == "require" and context.name not in context.neighbours.claimed():
        state = context.neighbours.state(context.name)
        size = f" to {state.size} bytes" if state.has_size else ""
        yield Problem(
            (),
            f"the file is a {state.keeper} pointer{size}, so its header was not checked",
            help=f"run `{state.fetch_command}`",
            span=(0, 0),
        )


@rule("payload-unreadable", "error", topic="payloads", stage=Stage.CONSEQUENCES, needs="payloads")
def payload_unreadable(model: Model, context: Context) -> Iterator[Problem]:
    """A payload cannot be opened, or is a damaged `.npy` file.

    A folder, a FIFO or a loop of links holds no data. A `.npy` file must have a valid header and
    as much data as that header declares. Nothing is ever unpickled.

    Example tensors.json:
        {"ids": {"int": "ids.npy",
                 "tensor_meta": {"is_emulated": false, "dtype": "torch.int64", "shape": [2]}}}
    Example ids.npy:
      - <16 bytes>
      + <npy array of 16 bytes>
    """
    for payload, found in _present(model, context):
        why = None
        if found.state.kind == "unreadable":
            why = f"cannot be read: {found.state.reason}"
        elif found.state.kind == "file" and payload.path.endswith(".npy"):
            why = npy_damage(context.neighbours.read(found.name, 0, HEAD_BYTES), found.state.size)
        if why:
            message = f"{quote(payload.path)} {why}"
            yield Problem(payload.at, message, file=payload.file, subject=payload.path)


@rule("payload-path-unsafe", "warning", topic="payloads")
def payload_path_unsafe(model: Model, context: Context) -> Iterator[Problem]:
    """A payload's path is absolute, climbs with `..`, or has a backslash.

    It works on one machine at best, and qlint does not open it. URLs pass, and are not followed.
    In a `safetensors` index the first two are errors, since transformers refuses them.

    Example ndarray-cache.json:
      - {"records": [{"dataPath": "../a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
      + {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 0, "records": []}]}
    """
    for payload in model.payloads:
        if why := unsafe_because(payload.path):
            leaves_folder = unsafe_because(payload.path.replace("\\", "/")) is not None
            yield Problem(
                payload.at,
                f"the path {quote(payload.path)} {why}",
                help="use a path below the model's folder, with forward slashes",
                severity=None if leaves_folder else "warning",
                file=payload.file,
                subject=payload.path,
            )
