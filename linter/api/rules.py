"""Declaring rules."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from qlint.api.model import Context, Model
from qlint.api.problems import Problem, Severity

M = TypeVar("M", bound=Model)
Check = Callable[[M, Context], Iterable[Problem]]

_PLUGINS = "plugins"


class Stage:
    """When a rule runs. `Context.reported` tells it what earlier stages have found."""

    VALUES = 10  # one entry's own values
    LATE_VALUES = 11  # the same, once those are known to be sound
    RELATIONS = 20  # entries against each other
    CONSEQUENCES = 30  # what a fault of the earlier kinds would also upset
    LATE_CONSEQUENCES = 31  # what those would upset in turn
    ARCHITECTURE = 35  # a whole model against what its config implies
    SETTINGS = 36  # a setting against the model, once its table has spoken
    HINTS = 40  # heuristics
    LAST = 41  # what any other finding would explain better
    COPIES = 50  # a manifest against its copy, once each has been judged by itself


class Rule(NamedTuple):
    id: str
    severity: Severity
    doc: str
    check: Check[Any] | None = None
    #: The class of model, or the name of the dialect, that it is limited to.
    on: type[Model] | str = Model
    stage: int = Stage.VALUES
    #: True for a rule that reads whole payloads, and so runs only with `--deep`.
    deep: bool = False
    #: The skipped check that silences this rule, for one that the model's builder records.
    needs: str | None = None
    #: False for a further check under an id that is declared elsewhere.
    declares: bool = True
    #: For a plugin's rule, a regular expression for files that it reads and the dialect does not
    #: list as companions. Naming one checks the manifest.
    reads: str | None = None
    #: Its category, such as "encodings".
    topic: str = _PLUGINS
    #: The members of `Model` of which it needs one, by which its dialects are listed.
    views: tuple[str, ...] = ()

    def applies_to(self, dialect: str, kind: type[Model]) -> bool:
        if isinstance(self.on, str):
            return self.on == dialect
        return issubclass(kind, self.on)

    def also(
        self, on: type[Model] | str, stage: int | None = None, *, reads: str | None = None
    ) -> Callable[[Check[M]], "Rule"]:
        """Report more problems under this rule's id, for one kind of model."""
        return lambda check: self._replace(
            check=check, on=on, stage=stage or self.stage, declares=False, reads=reads
        )


def rule(
    id: str,
    severity: Severity,
    *,
    topic: str = _PLUGINS,
    views: tuple[str, ...] = (),
    on: type[Model] | str = Model,
    stage: int = Stage.VALUES,
    deep: bool = False,
    needs: str | None = None,
    reads: str | None = None,
) -> Callable[[Check[M]], Rule]:
    """Make a rule of a generator. Its docstring becomes the rule's documentation."""
    return lambda check: Rule(
        id,
        severity,
        check.__doc__ or "",
        check,
        on,
        stage,
        deep,
        needs,
        reads=reads,
        topic=topic,
        views=views,
    )


def declare_rule(
    id: str,
    severity: Severity,
    doc: str,
    *,
    topic: str = _PLUGINS,
    stage: int = Stage.VALUES,
    needs: str | None = None,
) -> Rule:
    """Declare an id whose problems come from the readers, or from checks added with `also`."""
    return Rule(id, severity, doc, stage=stage, needs=needs, topic=topic)
