"""One file, from its path to its findings."""

from functools import partial

from qlint.api import Skipped
from qlint.api.problems import Raised
from qlint.discovery.owners import follow_ups
from qlint.errors import UsageError, reason
from qlint.findings.grading import Graded, grade, suppress
from qlint.findings.grouping import group, ungrouped
from qlint.findings.locating import locate
from qlint.fixes import Judged, plan_fixes
from qlint.loading.job import Job
from qlint.loading.manifest import Manifest
from qlint.outcome import Outcome
from qlint.plugins.runner import RuleRun, run_rules
from qlint.sources.overlay import Overlay
from qlint.sources.paths import folder_of
from qlint.workspace import Workspace


def check_file(workspace: Workspace, job: Job) -> Outcome:
    """Nothing that goes wrong here stops another file."""
    outcome = Outcome()
    label = workspace.source.label(job.path)
    try:
        workspace.enter(folder_of(job.path))
        manifests = _load(workspace, job, outcome)
        if workspace.attach_earlier:
            outcome.follow_ups += workspace.attach_earlier(manifests)
        outcome.follow_ups += _attach_sources(workspace, manifests)
        judged = [(manifest, _judge(workspace, manifest, outcome)) for manifest in manifests]
        if any(problems for _, problems in judged) and not workspace.is_rehearsal:
            _report(workspace, job, judged, outcome)
        outcome.follow_ups += follow_ups(workspace, job, manifests)
        workspace.release(manifests)
    except UsageError:
        raise
    except OSError as error:
        outcome.errors.append(f"cannot read {label}: {reason(error)}")
    except MemoryError:
        outcome.errors.append(f"cannot check {label}: out of memory")
    except Exception as error:
        outcome.errors.append(f"cannot check {label}: {reason(error)}")
    return outcome


def report_unchecked(workspace: Workspace, job: Job, fault: Raised, outcome: Outcome) -> None:
    """A fault of a path that is not read. The configuration and the baseline apply as to any."""
    manifest = workspace.load_unchecked(job, fault)
    if manifest.config.baseline:
        outcome.baselines.add(manifest.config.baseline)
    if problems := _unaccepted(workspace, manifest, manifest.raised, outcome):
        _report(workspace, job, [(manifest, problems)], outcome)


def _load(workspace: Workspace, job: Job, outcome: Outcome) -> list[Manifest]:
    """Detect, read, validate and build."""
    if job.is_gone:
        return []
    if job.anchor_of:
        return workspace.load_orphan(job, workspace.registry.dialects[job.anchor_of])
    try:
        return workspace.load(job)
    except Skipped as skipped:
        outcome.add_skipped(workspace.source.label(job.path), skipped)
        return []


def _attach_sources(workspace: Workspace, manifests: list[Manifest]) -> list[Job]:
    """An editor would read the source on every keystroke, and a remote model is not the user's."""
    if workspace.options.in_editor or workspace.source.is_remote:
        return []
    jobs = []
    for manifest in manifests:
        named = manifest.config.source
        if named and not (manifest.context._is_paired or manifest.job.anchor_of):
            from qlint.compare.configured import attach_configured  # a plain run does without

            jobs += attach_configured(workspace, manifest, named)
    return jobs


def _judge(workspace: Workspace, manifest: Manifest, outcome: Outcome) -> list[Graded]:
    """Run the rules, grade their problems, and suppress those that the user has accepted."""
    config, registry = manifest.config, workspace.registry
    run = _run_rules(workspace, manifest)
    raised = [*manifest.raised, *run.raised, *manifest.neighbours.faults]
    commented = manifest.document_with_ignores
    if commented and not workspace.source.is_remote:
        from qlint.findings.inline_ignores import apply_inline_ignores  # it brings PyYAML

        raised = apply_inline_ignores(commented, raised, config, registry)
    outcome.add_run(workspace, manifest, run, workspace.censor(manifest))
    workspace.accepted_by(config)  # a broken baseline must fail here, where it is not quoted
    return _unaccepted(workspace, manifest, raised, outcome)


def _unaccepted(
    workspace: Workspace, manifest: Manifest, raised: list[Raised], outcome: Outcome
) -> list[Graded]:
    config, registry = manifest.config, workspace.registry
    baseline = workspace.accepted_by(config)
    problems, accepted = suppress(
        grade(manifest, raised, registry, workspace.censor(manifest)), config, baseline
    )
    outcome.count(reported=[each.key for each in problems], accepted=accepted)
    return problems


def _run_rules(workspace: Workspace, manifest: Manifest) -> RuleRun:
    model = manifest.model
    if model is None:
        return RuleRun((), [], set(), [])
    rules = workspace.rules_for(manifest)
    label = workspace.source.label(manifest.job.path)
    is_enabled = manifest.config.is_enabled
    return run_rules(rules, model, manifest.context, manifest.raised, is_enabled, label)


def _report(workspace: Workspace, job: Job, judged: Judged, outcome: Outcome) -> None:
    """Plan the fixes, group the problems, and locate them."""
    judge_trial = partial(_judge_trial, workspace, job, judged[0][0])
    plan = plan_fixes(job, judged, workspace.source, judge_trial)
    if plan.repair:
        outcome.repairs.append(plan.repair)
    for (manifest, problems), edits in zip(judged, plan.edits, strict=True):
        groups = ungrouped(problems) if workspace.options.in_editor else group(problems)
        findings = locate(manifest, groups, edits, workspace.source.label)
        outcome.add_findings(findings, manifest.config.fail_on)


def _judge_trial(workspace: Workspace, job: Job, original: Manifest, content: bytes) -> Judged:
    """What would be reported if the file had this content."""
    trial = workspace.on(Overlay(workspace.source, {job.path: content}))
    # No fix depends on the payloads' content.
    config = original.config._replace(deep=False, may_sample=False)
    manifests = trial.load(job, like=original._replace(config=config))
    judged = [(manifest, _judge(trial, manifest, Outcome())) for manifest in manifests]
    trial.invalidate()  # its manifests refer back to it
    return judged
