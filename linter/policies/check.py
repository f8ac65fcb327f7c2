"""Holding a manifest against one policy."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from qlint.analysis.patterns import TOO_MANY_STEPS
from qlint.analysis.subjects import Subject, described_model, files, tensors
from qlint.api import Context, Model, Orphan, Path, Problem, value_at


class Condition(NamedTuple):
    field: str
    #: Each faulty place in a value, with a phrase such as "must be at most 3, but is 4".
    complain: Callable[[Any], list[tuple[Path, str]]]


class Terms(NamedTuple):
    id: str
    each: str
    where: Sequence[Condition]
    require: Sequence[Condition]
    message: str | None


def check_policy(terms: Terms, dialect: str, model: Model, context: Context) -> Iterator[Problem]:
    unknown: dict[str, None] = {}
    for subject in _subjects(terms, dialect, model, context):
        if not all(_matches(subject, condition, terms.id, context) for condition in terms.where):
            continue
        for field, complain in terms.require:
            if subject.values[field] is None:
                unknown[field] = None
                continue
            for inside, complaint in complain(subject.values[field])[:1]:
                yield _breach(subject, field, inside, complaint, context)._replace(
                    help=terms.message
                )
    for field in unknown:
        cause = f"The {terms.each} field `{field}` is unknown"
        context.skip(terms.id, cause, f"{terms.id} checks")


def _subjects(terms: Terms, dialect: str, model: Model, context: Context) -> list[Subject]:
    if isinstance(model, Orphan):
        return []  # a config without its manifest is no model
    if terms.each == "file":
        return context.derive(files, model)
    if terms.each == "tensor":
        return context.derive(tensors, model)
    if context.inventory(model).whole:
        return []  # the manifest of the whole model answers for its parts
    subject = context.derive(described_model, model)
    return [subject._replace(values={**subject.values, "dialect": dialect})]


def _matches(subject: Subject, condition: Condition, policy: str, context: Context) -> bool:
    value = subject.values[condition.field]
    if value is None:
        return False
    complaints = condition.complain(value)
    if any(complaint == TOO_MANY_STEPS for _, complaint in complaints):
        context.skip(policy, "A regular expression is too costly to run", f"{policy} checks")
    return not complaints


def _breach(
    subject: Subject, field: str, inside: Path, complaint: str, context: Context
) -> Problem:
    at, file = subject.places.get(field, subject.at), subject.file
    if field in subject.settings:
        setting = subject.settings[field][int(inside[0]) if inside else 0]
        at, file = setting.at, setting.file
    # The inventory may have gathered a list from several places.
    elif subject.file or value_at(context.data, at) == subject.values[field]:
        at += inside
    indexes = "".join(f"[{index}]" for index in inside)
    return Problem(
        at,
        f"{field}{indexes} of {subject.label} {complaint}",
        file=file,
        on_key=at == subject.at and subject.is_named_by_key,
        subject=subject.key,
    )
