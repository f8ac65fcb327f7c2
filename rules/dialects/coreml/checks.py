"""Rules about a model's weight files, its description and its labels."""

import re
from collections.abc import Iterator
from math import prod

from qlint.api import (
    Cause,
    Context,
    Path,
    Problem,
    Related,
    Stage,
    dims,
    listing,
    plural,
    quote,
    rule,
)
from qlint.rules.checks.graphs.rules import ir_version_too_old
from qlint.rules.checks.payloads.files import (
    payload_size_mismatch,
    payload_unreadable,
    weights_mismatch,
)
from qlint.rules.checks.settings.rules import label_count_mismatch
from qlint.rules.dialects.coreml.model import CoreMl, Part, descriptions, read_weight_files
from qlint.rules.dialects.coreml.network import score_layer
from qlint.rules.dialects.coreml.program import Function


@payload_unreadable.also(on=CoreMl)
def weight_file_header(model: CoreMl, context: Context) -> Iterator[Problem]:
    return map(_explaining_its_checksum, context.derive(read_weight_files, model).unreadable)


@payload_size_mismatch.also(on=CoreMl)
def weight_file_size(model: CoreMl, context: Context) -> Iterator[Problem]:
    return map(_explaining_its_checksum, context.derive(read_weight_files, model).too_short)


@weights_mismatch.also(on=CoreMl, stage=Stage.CONSEQUENCES)
def weight_file_records(model: CoreMl, context: Context) -> Iterator[Problem]:
    for problem in context.derive(read_weight_files, model).mismatches:
        constant_at = problem.at[:-2]
        if not context.reported(constant_at):
            yield _explaining_its_checksum(problem)


def _explaining_its_checksum(problem: Problem) -> Problem:
    return problem._replace(covers=(Cause.truncated(problem.subject or ""),))


@ir_version_too_old.also(on=CoreMl)
def opset_newer_than_the_model(model: CoreMl, context: Context) -> Iterator[Problem]:
    for part in model.parts:
        at = *part.at, "specification_version"
        needs = [
            (int(found[1]) + 1, function)
            for function in part.functions.values()
            if (found := re.fullmatch(r"CoreML([0-9]{1,9})", function.opset))
        ]
        if not needs or (version := context.get(at)) is None:
            continue
        needed, function = max(needs, key=lambda each: each[0])
        if version < needed:
            yield Problem(
                at,
                f"the specification version is {version}, but {function.opset} needs {needed}",
                help="convert the model again with the deployment target that you want",
                related=(Related((*function.at, "opset"), "the opset"),),
            )


@rule("interface-mismatch", "error", topic="graphs", on=CoreMl, stage=Stage.RELATIONS)
def interface_mismatch(model: CoreMl, context: Context) -> Iterator[Problem]:
    """A Core ML model describes a function, an input or an output that its program does not have.

    An app sees only the description. The usual cause is a name or a shape that was edited there
    and not in the program. Shapes are compared only if both are fixed.

    Example model.mlmodel:
        {"specification_version": 8,
      -  "description": {"output": {"scores": {}}},
      +  "description": {"output": {"logits": {}}},
         "program": {"functions": {"main": {
           "opset": "CoreML7", "inputs": {"logits": {"dtype": "float16", "shape": [4]}},
           "blocks": {"CoreML7": {"outputs": ["logits"]}}}}}}
    """
    for part in model.parts:
        if "program" not in part.entry:
            continue
        described, known = descriptions(part, context), list(part.functions)
        for name, at in described.items():
            if name not in part.functions:
                yield _unknown(at, "function", name, known)
            elif context.valid(at) and context.valid(part.functions[name].at):
                yield from _unlike_its_description(part.functions[name], at, context)
        default_at = *part.at, "description", "default_function"
        default = context.get(default_at)
        if default and default not in described and default not in part.functions:
            yield _unknown(default_at, "function", default, known)


def _unknown(at: Path, kind: str, name: str, known: list[str]) -> Problem:
    names = listing([quote(each) for each in known[:3]], total=len(known))
    return Problem(
        at,
        f"the {kind} {quote(name)} is described, but the program does not have it",
        help=f"the program has {names}: rename it in both places" if known else None,
        subject=name,
    )


def _unlike_its_description(function: Function, at: Path, context: Context) -> Iterator[Problem]:
    inputs, outputs = set(function.inputs), set(function.outputs)
    for side, names in {"input": inputs, "state": inputs, "output": outputs}.items():
        described = context.members((*at, side))
        spare = sorted(names - described.keys())
        for name, entry in described.items():
            value, shape = function.values.get(name), tuple(entry.get("shape", ()))
            if name not in names:
                yield _unknown((*at, side, name), side, name, spare)
            elif (
                shape
                and value
                and value.shape not in (None, (), shape)
                and "is_flexible" not in entry
            ):
                yield Problem(
                    (*at, side, name, "shape"),
                    f"the {side} {quote(name)} is described as {dims(shape)}, "
                    f"but the program has {dims(value.shape or ())}",
                    related=(Related((*value.at, "shape"), "in the program"),),
                    subject=name,
                )


@label_count_mismatch.also(on=CoreMl)
def labels_against_scores(model: CoreMl, context: Context) -> Iterator[Problem]:
    for part in model.parts:
        for at, labels, scores_at, scores in _classifiers(part, context):
            if labels != scores and not context.reported(scores_at):
                yield Problem(
                    at,
                    f"the classifier has {plural(labels, 'label')}, but {plural(scores, 'score')}",
                    help="give one label for each score, in the order of training",
                    related=(Related(scores_at, "the scores"),),
                    subject="labels",
                )


def _classifiers(part: Part, context: Context) -> Iterator[tuple[Path, int, Path, int]]:
    """The place and the number of the labels, and then of the scores."""
    at = *part.at, "network"
    network = context.members(at)
    if "labels" in network and (name := score_layer(network)) is not None:
        layer_at = *at, "layers", name, "inner_product"
        scores = context.members(layer_at).get("outputs", 0)
        yield (*at, "labels"), network["labels"].get("entries", 0), layer_at, scores
    for function in part.functions.values():
        for operation in function.operations:
            if operation.type != "classify":
                continue
            labels = function.operand(operation, "classes")
            given = function.operand(operation, "probabilities")
            if labels and "entries" in labels.entry and given and given.shape is not None:
                yield labels.at, labels.entry["entries"], given.at, prod(given.shape)
