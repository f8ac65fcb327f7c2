"""Running the rules on a model, stage by stage."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from qlint.api import Context, Model, Problem, Related, Rule, Skip
from qlint.api.problems import SEVERITIES, Raised, SettingError
from qlint.errors import SourceError, reason


class RuleRun(NamedTuple):
    rules: Sequence[Rule]
    #: Those of rules that are turned off too. They are dropped later.
    raised: list[Raised]
    #: The ids of the rules that did not run, or from which something was withheld.
    doubted: set[str]
    errors: list[str]


def run_rules(
    rules: Sequence[Rule],
    model: Model,
    context: Context,
    known: list[Raised],
    is_enabled: Callable[[str], bool],
    label: str,
) -> RuleRun:
    """`known` is what the reader and the schema found. A rule that crashes stops no other.

    A rule that is turned off still runs, to keep later rules from reporting its consequences.
    """
    run = RuleRun(rules, [], set(), [])
    context._restart()
    context._finish_stage(each.problem for each in known if each.rule != "yaml-ambiguous-number")
    checks = [rule for rule in rules if rule.check]
    last_stage = max((rule.stage for rule in checks if is_enabled(rule.id)), default=0)
    for stage, members in groupby(checks, key=lambda rule: rule.stage):
        first = len(run.raised)
        for rule in members:
            if is_enabled(rule.id) and (context.deep or not rule.deep):
                run.errors.extend(_run_rule(rule, model, context, run, label))
                continue
            run.doubted.add(rule.id)
            if stage < last_stage and not rule.deep:
                _run_rule(rule, model, context, run, label)  # turning it off silences a crash too
        context._finish_stage(each.problem for each in run.raised[first:])
    if context._strict:
        run.raised.extend(map(skip_as_problem, dict.fromkeys(context._skips)))
    else:
        run.doubted.add("check-skipped")
    return run


def skip_as_problem(skip: Skip) -> Raised:
    message = f"{skip.what} were skipped: {skip.cause}"
    return Raised("check-skipped", Problem((), message, subject=skip.check, span=(0, 0)))


def _run_rule(rule: Rule, model: Model, context: Context, run: RuleRun, label: str) -> list[str]:
    doubts_before = context._doubts.count
    errors = []
    try:
        run.raised.extend(_problems(rule, model, context))
    except SourceError:
        raise
    except SettingError as error:
        errors.append(str(error))
    except OSError as error:
        errors.append(f"{rule.id} cannot read {error.filename or label}: {reason(error)}")
    except (Exception, SystemExit) as error:
        errors.append(f"rule {rule.id} crashed on {label}: {reason(error)} ({_origin(error)})")
    context._adopt_skips()
    if errors or context._doubts.count > doubts_before:
        run.doubted.add(rule.id)
    return errors


def _problems(rule: Rule, model: Model, context: Context) -> Iterator[Raised]:
    problems = rule.check(model, context) if rule.check else None
    for problem in problems or ():
        if not _is_well_formed(problem):
            raise TypeError("it must yield Problem(path as a tuple, message as a string)")
        yield Raised(rule.id, problem)


def _is_well_formed(problem: object) -> bool:
    return (
        isinstance(problem, Problem)
        and isinstance(problem.at, tuple)
        and isinstance(problem.message, str)
        and problem.severity in (None, *SEVERITIES)
        and all(isinstance(place, Related) for place in problem.related)
    )


def _origin(error: BaseException) -> str:
    """The file and line that raised an exception, for whoever has to mend it."""
    trace = error.__traceback__
    while trace and trace.tb_next:
        trace = trace.tb_next
    return f"{trace.tb_frame.f_code.co_filename}:{trace.tb_lineno}" if trace else "unknown"
