"""A whole run: discover the files, check them, and check whatever they lead to."""

import os
from collections.abc import Callable, Iterable

from qlint.checking.check import check
from qlint.checking.outcome import Outcome
from qlint.checking.session import Session
from qlint.discovery.detection import TEXT_SUFFIXES
from qlint.discovery.job import Job
from qlint.discovery.walk import Discovery

# Below this, starting workers costs about what they would save.
_WORTH_WORKERS_BYTES = 6 << 20
_BYTES_PER_FILE = 20 << 10


def run(
    session: Session,
    paths: Iterable[str],
    given: Iterable[Job] = (),
    before_check: Callable[[list[Job]], None] | None = None,
) -> Outcome:
    """`given` adds files that are already read. `before_check` sees each batch of files first."""
    options = session.options
    discovery = Discovery(
        session.detector, session.configs, session.exclude, force_exclude=options.force_exclude
    )
    paths = list(paths)
    if options.dialect:
        for path in paths:
            folder = path if os.path.isdir(path) else os.path.dirname(path)
            session.dialect(options.dialect, session.configs.for_folder(os.path.abspath(folder)))
    discovery.add(paths)
    outcome = Outcome()
    outcome.errors += discovery.errors
    outcome.passed_over += discovery.passed_over
    pending = discovery.jobs | {os.path.abspath(job.path): job for job in given}
    seen: set[tuple[str, str | None]] = set()
    while pending:
        seen.update((path, job.anchor_of) for path, job in pending.items())
        jobs = [pending[path] for path in sorted(pending, key=os.path.split)]
        if before_check:
            before_check(jobs)
        _check_all(session, jobs, outcome)
        found = ((os.path.abspath(job.path), job) for job in outcome.follow_ups)
        pending = {path: job for path, job in found if (path, job.anchor_of) not in seen}
        outcome.follow_ups = []
    return outcome


def _check_all(session: Session, jobs: list[Job], outcome: Outcome) -> None:
    weights = [_weight(job) for job in jobs]
    workers = session.options.jobs
    if workers == 0:
        # --deep draws its progress bar from this process.
        worthwhile = sum(weights) >= _WORTH_WORKERS_BYTES and not session.options.deep
        workers = _usable_cores() if worthwhile else 1
    if min(workers, len(jobs)) > 1:
        from qlint.checking.workers import check_in_workers

        outcomes = check_in_workers(session, jobs, weights, min(workers, len(jobs)))
    else:
        outcomes = (check(session, job) for job in jobs)
    for each in outcomes:
        outcome.merge(each)


def _weight(job: Job) -> int:
    """Of a payload or a binary manifest, only the head is read."""
    name = os.path.basename(job.path)
    is_text = name.lower().endswith(TEXT_SUFFIXES)
    return _BYTES_PER_FILE + (job.size if is_text else min(job.size, _BYTES_PER_FILE))


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return min(os.cpu_count() or 1, 60)  # Windows allows no more
