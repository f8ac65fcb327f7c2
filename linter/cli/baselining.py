"""`--write-baseline`."""

from functools import partial

from qlint.api.wording import plural
from qlint.baseline.writing import write_baseline
from qlint.cli.overwriting import refuse_overwriting
from qlint.cli.terminal import tell
from qlint.outcome import Outcome
from qlint.privacy import outside_if_linked, withholding
from qlint.reports.paths import terminal_path
from qlint.runs import is_settled
from qlint.workspace import Workspace
from qlint.writing import stream_behind


def save_baseline(path: str, workspace: Workspace, outcome: Outcome, *, quiet: bool) -> None:
    refuse_overwriting("--write-baseline", path, outcome.model_files, workspace)
    is_stream = stream_behind(path) is not None
    with withholding([] if is_stream else outside_if_linked(path)):
        change = write_baseline(path, outcome.reported, partial(is_settled, workspace, outcome))
    if not quiet:
        counts = f"{change.added} added, {change.dropped} dropped"
        tell(f"{terminal_path(path)} has {plural(change.total, 'entry')}: {counts}.")
