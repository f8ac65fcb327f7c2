"""Putting a model's faults into words, each at its place."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from typing import Any, Literal

from qlint.analysis.names import indexes_in
from qlint.api import Cause, Context, Former, Model, Problem, Related, Tensor, listing, quote, show
from qlint.rules.checks.architecture.comparison import Gap
from qlint.rules.checks.architecture.stored import Shape
from qlint.rules.checks.architecture.verdict import Faults, examine

Kind = Literal["missing", "unexpected", "misshapen"]
_CONSEQUENCES: dict[Kind, str] = {
    "missing": "a loader refuses the model, or fills what is absent with random values",
    "unexpected": "a loader refuses the model, or runs it without these tensors",
    "misshapen": "the tensors and the configuration may come from different models or exports",
}


def problems_of(kind: Kind, model: Model, context: Context) -> list[Problem]:
    """A problem for each fault, or one under the first fault's kind if a setting explains all."""
    faults = context.derive(examine, model).faults
    if faults is None:
        return []
    wording = _Wording(faults, model, context)
    if not faults.blames:
        return list(wording.each(kind))
    if context.reported(*(Cause.setting(blame.setting.key[-1]) for blame in faults.blames)):
        return []
    kinds: tuple[Kind, ...] = ("misshapen", "missing", "unexpected")
    for first in kinds:
        if problem := next(wording.each(first), None):
            return [wording.blamed(problem)] if first == kind else []
    return []


class _Wording:
    def __init__(self, faults: Faults, model: Model, context: Context) -> None:
        self._faults = faults
        self._found = faults.found
        self._context = context
        self._model = model
        self._architecture = faults.description.architecture

    @cached_property
    def _entries(self) -> dict[str, Tensor]:
        return {tensor.name: tensor for tensor in self._model.tensors}

    def each(self, kind: Kind) -> Iterator[Problem]:
        wordings = {
            "missing": self._missing,
            "unexpected": self._unexpected,
            "misshapen": self._misshapen,
        }
        for problem in wordings[kind]():
            yield problem._replace(
                help=problem.help or _CONSEQUENCES[kind],
                severity=self._faults.severity,
                group=kind,
                covers=(Cause.ARCHITECTURE, *problem.covers),
                formerly=self._formerly(str(problem.subject)),
            )

    def _formerly(self, name: str) -> tuple[Former, ...]:
        """A baseline may hold an odd embedding, or a stray layer, as a wrong size in the config."""
        belied = self._faults.belied
        if "width" in belied or ("layers" in belied and self._found.is_beyond_a_run(name)):
            return (Former("config-mismatch", str(self._faults.description.file)),)
        return ()

    def blamed(self, first: Problem) -> Problem:
        description = self._faults.description
        blame, *others = self._faults.blames
        key = blame.setting.key
        name, value = description.label(key), show(blame.setting.value)
        says = f"{name} is {value}" if blame.setting.is_written else f"{name} defaults to {value}"
        fits = show(blame.fits)
        example = first.message
        if more := len(self._found.faults()) - 1:
            example += f" (and {more} more)"
        options = [f"{description.label(each.setting.key)} {show(each.fits)}" for each in others]
        alternative = f" ({listing(options)} would fit too)" if options else ""
        # An absent tensor is as likely lost as it is wrongly asked for.
        is_absence = not (self._found.misshapen or self._found.unexpected)
        advice = (
            "restore what is absent, or if the model never had it,"
            if is_absence
            else "if the tensors are the right ones,"
        )
        return Problem(
            description.place(key if blame.setting.is_written else key[:-1]),
            f"{says}, but the tensors fit {fits}: {example}",
            help=f"{advice} set {name} to {fits}{alternative}",
            related=(Related(first.at, first.message, first.file),),
            severity=self._faults.severity,
            file=description.file,
            subject=name,
            covers=(
                Cause.ARCHITECTURE,
                Cause.setting(key[-1]),
                *map(Cause.absent, self._found.missing),
            ),
            formerly=first.formerly,
        )

    def _missing(self) -> Iterator[Problem]:
        found = self._found
        some_name = next(iter(self._faults.items))
        entry, file = self._entry(some_name)
        # What is absent has no place, so it is shown where the tensors are listed.
        listed: dict[str, Any] = {"at": entry.at[:-1][:1], "on_key": True, "file": file}
        if not found.claimed:
            message = f"no tensor has a name that {self._architecture} uses"
            wanted = quote((found.missing or [gap.name for gap in found.gaps] or ["?"])[0])
            names = f"it looks for names such as {wanted}, and these are like {quote(some_name)}"
            yield Problem(**listed, message=message, help=names, subject=self._architecture)
            return
        for gap in found.gaps:
            if not self._context.reported(Cause.absent(gap.name)):
                covers = (Cause.absent(gap.name),)
                yield Problem(**listed, message=_describe(gap), subject=gap.name, covers=covers)
        hint = None
        if self._is_misnamed():
            hint = f"it may be there under the wrong name: see {quote(found.unexpected[0])}"
        for name in found.missing:
            if not self._context.reported(Cause.absent(name)):
                message, covers = f"{quote(name)} is absent", (Cause.absent(name),)
                yield Problem(**listed, message=message, help=hint, subject=name, covers=covers)

    def _unexpected(self) -> Iterator[Problem]:
        if not self._found.claimed or self._is_misnamed():
            return
        for name in self._found.unexpected:
            # Beside a packed weight that lacks a part, this is that part under a wrong name.
            is_lost_part = self._context.reported(Cause.absent(f"{name.rpartition('.')[0]}.weight"))
            if not is_lost_part and not self._is_reported(name):
                entry, file = self._entry(name)
                yield Problem(
                    entry.name_at,
                    f"{quote(entry.name)} is not a tensor of this {self._architecture} model",
                    file=file,
                    on_key=not entry.fields.name,
                    subject=name,
                )

    def _misshapen(self) -> Iterator[Problem]:
        if self._context.reported(Cause.SHAPES):
            return
        stored = self._faults.stored
        for name, expected in self._found.misshapen.items():
            if self._is_reported(name):
                continue
            actual = stored.shapes[name] or ()
            if name in stored.flattened:
                has = f"holds {actual[0]} values, not {expected[0]}"
            else:
                verb = "has" if self._faults.items[name].shape == actual else "unpacks to"
                has = f"{verb} shape {_dims(actual)}, not {_dims(expected)}"
            entry, file = self._entry(name)
            covers = (Cause.misshapen(name), Cause.misshapen(entry.name))
            message = f"{quote(name)} {has}"
            at = entry.at if entry.shape is None else entry.shape_at
            yield Problem(at, message, file=file, subject=name, covers=covers)

    def _is_misnamed(self) -> bool:
        """Whether each absent tensor has a surplus one in its layer, which may be itself."""
        found = self._found
        if found.gaps or not found.missing or len(found.missing) != len(found.unexpected):
            return False
        absent = Counter(tuple(indexes_in(name)) for name in found.missing)
        return absent == Counter(tuple(indexes_in(name)) for name in found.unexpected)

    def _is_reported(self, name: str) -> bool:
        item = self._faults.items[name]
        causes = Cause.misshapen(name), Cause.misshapen(item.name)
        return self._context.reported(*causes, item.written.shape_at)

    def _entry(self, name: str) -> tuple[Tensor, str | None]:
        """The manifest's own entry if it has one, so that many shards still give one finding."""
        item = self._faults.items[name]
        if item.file is not None and item.name in self._entries:
            return self._entries[item.name], None
        return item.written, item.file


def _describe(gap: Gap) -> str:
    if gap.size == 1:
        return f"all of {quote(gap.name)} is absent"
    last = f"{gap.prefix}{gap.first + gap.size - 1}"
    return f"all of {quote(gap.name)} to {quote(last)} is absent"


def _dims(shape: Shape) -> str:
    sizes = ["?" if size is None else str(size) for size in shape[:8]]
    return f"[{', '.join(sizes)}{', ...' if len(shape) > 8 else ''}]"
