"""A whole run: discover the files, check them, and check whatever they lead to."""

import os
from collections.abc import Iterable, Iterator

from qlint.api.engine_rules import model_removed
from qlint.api.problems import Problem, Raised
from qlint.baseline.reading import Key
from qlint.discovery.arguments import discover, named_job
from qlint.discovery.walk import Found
from qlint.loading.detector import TEXT_SUFFIXES
from qlint.loading.job import Job
from qlint.options import usable_cores
from qlint.outcome import Outcome
from qlint.pipeline import check_file, report_unchecked
from qlint.plugins.runner import skip_as_problem
from qlint.results import UncheckedPath
from qlint.sources.overlay import StreamTally
from qlint.sources.places import open_places
from qlint.sources.source import Source
from qlint.workspace import Workspace

# Below this, starting workers costs about what they would save.
_WORTH_WORKERS_BYTES = 6 << 20
_BYTES_PER_FILE = 20 << 10


def check_paths(workspace: Workspace, paths: Iterable[str], given: Iterable[Job] = ()) -> Outcome:
    """`given` adds files that are not to be discovered, such as nameless standard input."""
    outcome = Outcome()
    places = open_places(paths, workspace.source, workspace.progress, deep=workspace.options.deep)
    for source, inside in places:
        if source.is_remote:
            _announce_streams(workspace, source, inside)
            outcome.merge(_check_place(workspace.on(source), inside, []))
        else:
            outcome.merge(_check_place(workspace, inside, list(given)))
    outcome.unmatched = _count_unmatched(workspace, outcome)
    return outcome


def _announce_streams(workspace: Workspace, source: Source, paths: list[str]) -> None:
    """Only the rules know what they will read, so they are run once with empty streams."""
    if workspace.options.deep and workspace.announce:
        tally = StreamTally(source)
        rehearsal = workspace.on(tally)
        rehearsal.progress = None
        rehearsal.is_rehearsal = True
        _check_source(rehearsal, paths, ())
        workspace.announce(source.label(paths[0]), tally.total)


def _check_place(workspace: Workspace, paths: list[str], given: list[Job]) -> Outcome:
    if workspace.options.against is None:
        return _check_source(workspace, paths, given)
    from qlint.compare.earlier import open_earlier, without_old_folder  # a plain run does without

    paths = without_old_folder(workspace, paths)
    with open_earlier(workspace, [*paths, *(job.path for job in given)]) as earlier:
        comparing = workspace.on(workspace.source)
        comparing.attach_earlier = earlier.attach
        outcome = _check_source(comparing, paths, given)
        outcome.errors += earlier.errors()
        for path, old_path, dialect in earlier.removed():
            problem = Problem((), f"the {dialect} model is gone: it was {old_path}", span=(0, 0))
            fault = Raised(model_removed.id, problem._replace(subject=dialect))
            report_unchecked(workspace, named_job(path, workspace.source), fault, outcome)
        return outcome


def _check_source(workspace: Workspace, paths: list[str], given: Iterable[Job]) -> Outcome:
    found = discover(workspace, paths)
    outcome = Outcome()
    outcome.errors += found.errors
    outcome.passed_over |= found.passed_over
    pending = found.jobs | {os.path.abspath(job.path): job for job in given}
    seen: set[tuple[str, str | None]] = set()
    workspace.configs.prepare(job.path for job in pending.values())
    while pending:
        seen.update((path, job.anchor_of) for path, job in pending.items())
        jobs = [pending[path] for path in sorted(pending, key=os.path.split)]
        for each in _check_all(workspace, jobs):
            outcome.merge(each)
        reached = ((os.path.abspath(job.path), job) for job in outcome.follow_ups)
        pending = {path: job for path, job in reached if (path, job.anchor_of) not in seen}
        outcome.follow_ups = []
        workspace.configs.prepare(job.path for job in pending.values())
    _add_unchecked(workspace, found, outcome)
    return outcome


def _add_unchecked(workspace: Workspace, found: Found, outcome: Outcome) -> None:
    """A plugin or a declared dialect may have read a file after all. So may a bundle be read."""
    checked = {path for path, _ in outcome.files}
    checked |= {path[:end] for path in checked for end, mark in enumerate(path) if mark == "/"}
    for job, skip, suffix in found.unchecked():
        label = workspace.source.label(job.path)
        if label in checked:
            continue
        outcome.unchecked.append(UncheckedPath(label, skip, suffix))
        outcome.passed_over.setdefault(label, skip.cause)
        if workspace.options.strict:
            report_unchecked(workspace, job, skip_as_problem(skip), outcome)


def is_settled(workspace: Workspace, outcome: Outcome, key: Key) -> bool:
    """Whether a baseline entry that the run did not match is known to be of no more use."""
    if not outcome.coverage.would_have_found(key):
        return workspace.baselines.is_gone(key.file)
    config = workspace.configs.for_file(key.file)
    is_known = key.rule in config.policies or key.rule in workspace.registry.catalogue()
    return is_known and config.is_enabled(key.rule)


def _count_unmatched(workspace: Workspace, outcome: Outcome) -> int:
    return sum(
        count
        for path in outcome.baselines
        for key, count in (workspace.baselines.accepted_by(path) - outcome.accepted).items()
        if is_settled(workspace, outcome, key)
    )


def _check_all(workspace: Workspace, jobs: list[Job]) -> Iterator[Outcome]:
    weights = [_weight(job) for job in jobs]
    # A connection, or a pipe from git, cannot be shared between processes.
    is_connected = workspace.source.is_remote or workspace.attach_earlier
    workers = 1 if is_connected else workspace.options.jobs
    if workers == 0:
        # --deep draws its progress bar from this process.
        is_worthwhile = sum(weights) >= _WORTH_WORKERS_BYTES and not workspace.options.deep
        workers = usable_cores() if is_worthwhile else 1
    workers = min(workers, len(jobs))
    if workers > 1:
        from qlint.parallel import check_in_workers  # multiprocessing is heavy

        return check_in_workers(workspace, jobs, weights, workers)
    return (check_file(workspace, job) for job in jobs)


def _weight(job: Job) -> int:
    """Of a payload or a binary manifest, only the head is read."""
    is_text = job.path.lower().endswith(TEXT_SUFFIXES)
    return _BYTES_PER_FILE + (job.size if is_text else min(job.size, _BYTES_PER_FILE))
