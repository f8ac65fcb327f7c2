"""`--write-baseline`."""

from functools import partial

from qlint.api.wording import plural
from qlint.baseline.writing import write_baseline
from qlint.cli.overwriting import refuse_overwriting
from qlint.cli.terminal import write_status
from qlint.errors import UsageError
from qlint.outcome import Outcome
from qlint.privacy import outside_if_linked
from qlint.reports.paths import terminal_path
from qlint.runs import is_settled
from qlint.workspace import Workspace
from qlint.writing import stream_behind


def save_baseline(path: str, workspace: Workspace, outcome: Outcome, *, quiet: bool) -> None:
    refuse_overwriting("--write-baseline", path, outcome.model_files, workspace)
    if stream_behind(path) is None and outside_if_linked(path):  # before it is read, and quoted
        raise UsageError(
            f"cannot write {path}: it is a link out of the checked tree: name its target"
        )
    change = write_baseline(path, outcome.reported, partial(is_settled, workspace, outcome))
    if not quiet:
        counts = f"{change.added} added, {change.dropped} dropped"
        write_status(f"{terminal_path(path)} has {plural(change.total, 'entry')}: {counts}.")
