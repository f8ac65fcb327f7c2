"""Rules about the metadata by which MediaPipe and the Task Library feed and read a model."""

from collections import Counter
from collections.abc import Iterator
from math import isfinite
from typing import NamedTuple

from qlint.api import Context, Path, Problem, Related, did_you_mean, plural, quote, rule
from qlint.rules.checks.folder.processors import normalization_invalid
from qlint.rules.checks.settings.rules import label_count_mismatch
from qlint.rules.dialects.litert.graph import Value
from qlint.rules.dialects.litert.model import Litert, Member
from qlint.rules.dialects.litert.reading import METADATA, Entry

_FILES = "associated_files"
_AXIS_LABELS = 2
_MOST_LABEL_BYTES = 1 << 24
_MOST_SUGGESTIONS = 3


class _Side(NamedTuple):
    """What the metadata says of the inputs or of the outputs of the main graph."""

    name: str
    at: Path
    entries: list[Entry]
    values: list[Value | None]

    def matched(self) -> Iterator[tuple[Path, Entry, Value]]:
        """Nothing if the counts differ, since then no entry is known to be of its tensor."""
        if len(self.entries) == len(self.values):
            for index, (entry, value) in enumerate(zip(self.entries, self.values, strict=True)):
                if value:
                    yield (*self.at, index), entry, value


def _side(member: Member, name: str) -> _Side:
    subgraphs = member.entry.get(METADATA, {}).get("subgraph_metadata") or [{}]
    key, graph = f"{name}_tensor_metadata", member.graphs[0]
    at = (*member.at, METADATA, "subgraph_metadata", 0, key)
    return _Side(
        name, at, subgraphs[0].get(key, []), graph.resolve(graph.entry.get(f"{name}s", ()))
    )


def _named_files(value: object, at: Path) -> Iterator[tuple[Path, str]]:
    if isinstance(value, list):
        for index, each in enumerate(value):
            yield from _named_files(each, (*at, index))
    elif isinstance(value, dict):
        if at[-2:-1] == (_FILES,) and value.get("name"):
            yield (*at, "name"), value["name"]
        for key, each in value.items():
            yield from _named_files(each, (*at, key))


@rule("associated-file-missing", "error", topic="payloads", on=Litert)
def associated_file_missing(model: Litert, context: Context) -> Iterator[Problem]:
    """The metadata of a LiteRT model names a file that is not packed with it, or is compressed.

    Labels and vocabularies lie in a zip archive that follows the model. A tool that rewrites the
    model drops it. LiteRT still runs the model, but MediaPipe refuses it.

    Example model.tflite:
        tensors: {x: {shape: [1, 2]}, y: {shape: [1, 2]}}
        operators: [SOFTMAX x -> y]
        metadata: {outputs: [{labels: labels.txt}]}
      + files: {labels.txt: [cat, dog]}
    """
    for member in model.models:
        files = member.entry.get("files", {})
        places = _named_files(member.entry.get(METADATA), (*member.at, METADATA))
        faulty = {
            name: at for at, name in places if name not in files or files[name]["is_compressed"]
        }
        for number, (name, at) in enumerate(faulty.items()):
            advice = None
            if name in files:
                fault, advice = "it is compressed", "MediaPipe reads only files that are stored"
            elif files:
                fault = "the zip archive after the model lacks it"
                advice = did_you_mean(name, files) if number < _MOST_SUGGESTIONS else None
            else:
                fault = "no whole zip archive follows the model"
            yield Problem(
                at,
                f"the metadata names {quote(name)}, but {fault}",
                help=advice or "write the metadata again, with its files",
                subject=name,
                group=(member.at, fault),
            )


@rule("metadata-count-mismatch", "error", topic="settings", on=Litert)
def metadata_count_mismatch(model: Litert, context: Context) -> Iterator[Problem]:
    """The metadata of a LiteRT model describes more or fewer inputs or outputs than it has.

    MediaPipe refuses the model. The usual cause is metadata for a detector with four outputs, on
    a model that was exported with one.

    Example model.tflite:
        tensors: {x: {shape: [1, 2]}, y: {shape: [1, 2]}}
        operators: [SOFTMAX x -> y]
      - metadata: {outputs: [{}, {}]}
      + metadata: {outputs: [{}]}
    """
    for member in model.models:
        for name, at, entries, values in (_side(member, "input"), _side(member, "output")):
            if entries and len(entries) != len(values):
                yield Problem(
                    at,
                    f"the metadata describes {plural(len(entries), name)}, "
                    f"but the model has {len(values)}",
                    help="write the metadata for this export",
                    related=(Related((*member.graphs[0].at, f"{name}s"), f"the {name}s"),),
                    subject=f"{member.name} {name}s".strip(),
                )


@label_count_mismatch.also(on=Litert)
def labels_do_not_fit_the_scores(model: Litert, context: Context) -> Iterator[Problem]:
    """A file that opens with a brace holds an exporter's settings, and is left alone."""
    room = _MOST_LABEL_BYTES
    for member in model.models:
        outputs = _side(member, "output")
        widths = Counter(map(_scores_of, outputs.values))
        for at, value, name, file in _label_files(outputs, member):
            room -= file["count"]
            if room < 0:
                context.skip("labels", "Label files too large", "label checks")
                return
            text = model.pages.take(file["start"], file["count"])
            labels = text.rstrip(b"\r\n").count(b"\n") + bool(text.strip())
            # An empty line at the end may also be the label of the last class.
            fits = labels <= value.shape[1] <= max(labels, text.count(b"\n"))
            # MediaPipe's own models list their outputs out of order, with one score for two labels.
            fits_another = widths[labels] or (labels == 2 and widths[1] and len(outputs.values) > 1)
            if not (fits or fits_another or text.lstrip().startswith(b"{")):
                yield Problem(
                    at,
                    f"{quote(name)} has {plural(labels, 'label')}, but the output "
                    f"{quote(value.name)} has {plural(value.shape[1], 'score')}",
                    help="pack the labels that the model was trained with",
                    related=(Related((*value.at, "shape"), "the output's shape"),),
                    subject=name,
                )


def _scores_of(value: Value | None) -> int | None:
    """None unless it is one row of a fixed length."""
    if value is None or len(value.shape) != 2 or value.shape[0] != 1:
        return None
    return None if -1 in value.entry.get("shape_signature", ())[1:] else value.shape[1]


def _label_files(outputs: _Side, member: Member) -> Iterator[tuple[Path, Value, str, Entry]]:
    for at, entry, value in outputs.matched():
        for index, named in enumerate(entry.get(_FILES, ()) if _scores_of(value) else ()):
            file = member.entry["files"].get(named.get("name"))
            if named.get("type") == _AXIS_LABELS and file and not file["is_compressed"]:
                yield (*at, _FILES, index, "name"), value, named["name"], file


@normalization_invalid.also(on=Litert)
def input_cannot_be_normalized(model: Litert, context: Context) -> Iterator[Problem]:
    for member in model.models:
        for at, entry, value in _side(member, "input").matched():
            for index, unit in enumerate(entry.get("process_units", ())):
                if "options" in unit and (fault := _normalization_fault(unit["options"], value)):
                    key, text = fault
                    yield Problem(
                        (*at, "process_units", index, "options", key),
                        f"the normalization of {quote(value.name)} has {text}",
                        subject=value.name,
                    )


def _normalization_fault(options: Entry, value: Value) -> tuple[str, str] | None:
    mean, std = options.get("mean", []), options.get("std", [])
    for key, numbers in (("mean", mean), ("std", std)):
        if not all(map(isfinite, numbers)):
            return key, f"a {key} that is not finite"
        # The channels of an image come last, or else right after the batch.
        if len(value.shape) == 4 and len(numbers) not in (1, value.shape[3], value.shape[1]):
            count = plural(len(numbers), "value")
            return key, f"{count} for {key}, but the image has {plural(value.shape[3], 'channel')}"
    if len(mean) != len(std):
        return "std", f"{plural(len(std), 'value')} for std, but {len(mean)} for mean"
    return ("std", "a std of 0, which it would divide by") if 0 in std else None
