"""What the payloads hold."""

from collections.abc import Iterator, Sequence
from itertools import takewhile
from posixpath import basename

from qlint.api import (
    Cause,
    Context,
    Model,
    Path,
    Problem,
    Stage,
    Values,
    listing,
    plural,
    quote,
    rule,
)
from qlint.api.files import RecordedChecksum
from qlint.rules.checks.values.checksums import CHECK, recorded_checksums, stated_checksums
from qlint.rules.checks.values.holes import find_holes
from qlint.rules.checks.values.kinds import has_overflow, is_adapter, is_weight_or_scale, kind_of
from qlint.rules.checks.values.scan import scan
from qlint.rules.checks.values.spot_check import may_name_another, survey

_ALGORITHMS = {"md5": "MD5", "sha1": "SHA-1", "sha256": "SHA-256", "git-sha1": "Git hash"}
_UNFINISHED = "the download may not have finished: resume it, or compare the file's checksum"
_ZERO_CAUSES = {
    "weight": "it may have been saved while it was offloaded, or the download did not finish",
    "scale": "the quantizer's calibration may never have reached it",
}


@rule(
    "checksum-mismatch",
    "error",
    topic="values",
    views=("tensors", "shards", "payloads", "encodings"),
    stage=Stage.HINTS,
    deep=True,
    needs="payloads",
)
def checksum_mismatch(model: Model, context: Context) -> Iterator[Problem]:
    """With `--deep`: a file of the model differs from its checksum.

    The file is corrupt, or from another export. No loader checks this, so the model would run and
    talk nonsense. A manifest may state an MD5, SHA-1 or SHA-256 for each payload. The manifest,
    its payloads and its companions are also held to `SHA256SUMS`, to the Hub's listing, cache and
    download records, and to the names of Ollama's blobs. A PyTorch zip is held to its own CRCs.

    Options: --deep

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 1,
                      "md5sum": "93b885adfe0da089cdf634904fd59f71", "records": [
          {"name": "w", "shape": [1], "dtype": "int8", "format": "raw",
           "nbytes": 1, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <hex 01>
      + <hex 00>
    """
    digests = context.derive(scan, model).digests
    reported = set()
    for checksum in context.derive(stated_checksums, model):
        digest = digests[checksum.file, checksum.algorithm]
        if checksum.matches(digest) or (checksum.file, checksum.algorithm) in reported:
            continue
        reported.add((checksum.file, checksum.algorithm))
        yield Problem(
            checksum.at,
            f"{quote(checksum.path)} has the {_ALGORITHMS[checksum.algorithm]} {digest}, "
            f"not the stated {checksum.stated[:80]}",
            help="the file is corrupt, or comes from another export",
            subject=checksum.path,
            group=checksum.path,
            sums_up=True,
        )
    faulty = {file for file, _ in reported}
    recorded = context.derive(recorded_checksums, model)
    matching = 0
    for file, checksums in recorded.items():
        differing = [each for each in checksums if digests[file, each.algorithm] != each.digest]
        binding = [each for each in differing if not each.may_be_outdated]
        if not differing:
            matching += 1
        elif not binding:
            context.skip(CHECK, "A file was changed after its download", "checksum checks")
        elif file not in faulty and not _fails_to_parse(file, context):
            yield _differs_from_record(file, binding[0], digests[file, binding[0].algorithm])
    if matching:
        context.verified(f"the recorded checksums of {plural(matching, 'file')}")


def _fails_to_parse(file: str, context: Context) -> bool:
    """That is reported in its place. The manifest itself has been parsed."""
    is_json = file != context.name and file.endswith(".json")
    return is_json and context.neighbours.data(file, CHECK) is None


def _differs_from_record(file: str, checksum: RecordedChecksum, digest: str) -> Problem:
    """It is the same from every manifest that has the file, so that it is shown once."""
    return Problem(
        (),
        f"the file has the {_ALGORITHMS[checksum.algorithm]} {digest}, "
        f"but {checksum.keeper} says {checksum.digest}",
        help="unless it was changed on purpose, fetch it again, and not from a cache",
        file=file,
        subject=basename(file),
        span=(0, 0),
    )


@rule("payload-non-finite", "error", topic="values", stage=Stage.HINTS, needs="payloads")
def payload_non_finite(model: Model, context: Context) -> Iterator[Problem]:
    """A float tensor holds NaN or Infinity.

    One such weight spreads to every output. The usual cause is an overflow when converting to
    float16. It is an error in a weight, in a scale, be it inside a block, and anywhere in `gguf`.
    In other tensors it is a warning. Reported once for a manifest. Packed integers in float storage
    are left alone. So is a mask: a tensor that is no weight matrix or scale, in which -Infinity
    makes up at least half of the values other than zero.

    A plain run looks at a sample of a local model, scales first. `--deep` reads every value.

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 2, "records": [
          {"name": "w", "shape": [], "dtype": "float16", "format": "raw",
           "nbytes": 2, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <hex 00 7c>
      + <hex ff 7b>
    """
    tensors = context.derive(survey, model).tensors
    affected = [each for each in tensors if has_overflow(*each)]
    if not affected:
        return
    values, facts = affected[0]
    index, block = facts.first_non_finite or (0, b"")
    where = f"the scale of block {index}" if values.dtype.scales else f"value {index}"
    problem = _problem(
        values,
        f"NaN or Infinity in the data of {_names([each.values for each in affected])}, "
        f"first in {where}",
        "look for an overflow in training or in the conversion, or download the model again",
        (index * len(block), len(block)),
    )
    if any(is_weight_or_scale(each.values) for each in affected):
        problem = problem._replace(covers=(Cause.NON_FINITE,))
    else:
        problem = problem._replace(severity=model.severities.get("payload-non-finite", "warning"))
    yield _with_stand_ins(problem, [each.values for each in affected], model, context)


@rule("payload-all-zero", "warning", topic="values", stage=Stage.HINTS, needs="payloads")
def payload_all_zero(model: Model, context: Context) -> Iterator[Problem]:
    """A weight matrix or a quantizer's scale is all zeros, or a file has a hole.

    The model loads, and that layer does nothing. Weights and scales are known by their names, and
    in `onnx` by their use, so biases, norms and zero points may be zero. A hole, as a broken
    download leaves it, is a run of zeros that takes 512 bytes or more from the ends of weights: it
    goes from one into the next, or stops in the middle of a row. Padded rows and pruned matrices
    are none. Weights, scales and holes are each reported once for a manifest.

    Without `--deep`, this is found only in a local model with a file that ends in zeros, after
    real weights.

    Options: --deep

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 16, "records": [
          {"name": "fc.weight", "shape": [4, 4], "dtype": "int8", "format": "raw",
           "nbytes": 16, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <16 bytes>
      + <hex 03 ff 00 12 7f 05 e0 00 01 09 f4 22 00 80 11 06>
    """
    tensors, _, shows_zeros = context.derive(survey, model)
    if not shows_zeros:
        return
    blank = [values for values, facts in tensors if facts.is_blank]
    for kind, cause in _ZERO_CAUSES.items():
        if affected := [values for values in blank if kind_of(values) == kind]:
            noun, verb = (kind, "is") if len(affected) == 1 else (f"{kind}s", "are")
            message = f"the {noun} {_names(affected)} {verb} all zeros"
            problem = _problem(affected[0], message, cause)._replace(covers=(Cause.ZEROS,))
            yield _with_stand_ins(problem, affected, model, context, kind)
    if holes := list(find_holes(tensors)):
        cuts = holes[0]
        ends = [
            f"the {'last' if cut.start else 'first'} {plural(cut.length, 'byte')} "
            f"of {quote(cut.values.item.name)}"
            for cut in cuts
        ]
        first = cuts[0]
        message = f"a hole of zeros takes {' and '.join(ends)}"
        problem = _problem(first.values, message, _UNFINISHED, (first.start, first.length))
        problem = problem._replace(covers=(Cause.ZEROS,))
        affected = [cut.values for hole in holes for cut in hole]
        yield _with_stand_ins(problem, affected, model, context, "weight")


@rule(
    "adapter-untrained", "warning", topic="values", stage=Stage.HINTS, deep=True, needs="payloads"
)
def adapter_untrained(model: Model, context: Context) -> Iterator[Problem]:
    """With `--deep`: every `lora_B` matrix is still all zeros, so the adapter changes nothing.

    Training starts them at zero. Some may stay there, as in a vision tower that saw no image.

    Options: --deep

    Example ndarray-cache.json:
        {"records": [{"dataPath": "a.bin", "format": "raw-shard", "nbytes": 4, "records": [
          {"name": "fc.lora_B.weight", "shape": [2, 1], "dtype": "float16", "format": "raw",
           "nbytes": 4, "byteOffset": 0}
        ]}]}
    Example a.bin:
      - <4 bytes>
      + <hex 1f 21 a0 9c>
    """
    tensors = context.derive(scan, model).tensors
    blank = [values for values, facts in tensors if facts.is_blank and kind_of(values) == "adapter"]
    if not blank:
        return
    # A matrix that could not be read may be trained.
    items = [item for item in context.inventory(model).items if item.file is None]
    if len(blank) == sum(map(is_adapter, items)):
        yield _problem(
            blank[0],
            f"the adapter changes nothing: there are only zeros in {_names(blank)}",
            "it was saved before training, or without the trained values",
        )


def _names(tensors: Sequence[Values]) -> str:
    return listing([quote(values.item.name) for values in tensors[:3]], total=len(tensors))


def _with_stand_ins(
    problem: Problem,
    affected: list[Values],
    model: Model,
    context: Context,
    kind: str | None = None,
) -> Problem:
    """In a large model, a sample may find the fault in a later tensor than `--deep` does."""
    tensors = context.derive(survey, model).tensors
    if not context.deep:
        earlier = takewhile(lambda each: each.values is not affected[0], tensors)
        unseen = [values for values, facts in earlier if not facts.is_whole]
        others = [values for values in unseen if kind is None or kind_of(values) == kind]
    elif may_name_another(model, context, tensors):
        others = affected[1:]
    else:
        return problem
    return problem._replace(stand_ins=tuple((_place(each), each.subject) for each in others))


def _place(values: Values) -> Path:
    return values.at or values.item.written.name_at


def _problem(
    values: Values, message: str, help: str, part: tuple[int, int] | None = None
) -> Problem:
    """`part` is the start and the length of the faulty bytes in the tensor, if not all are."""
    tensor = values.item.written
    problem = Problem(_place(values), message, help=help, subject=values.subject)
    if values.shows_bytes:
        offset, length = part or (0, values.nbytes)
        start = values.ranges[0][1] + offset
        return problem._replace(span=(start, start + length))
    return problem._replace(on_key=values.at is None and not tensor.fields.name)
