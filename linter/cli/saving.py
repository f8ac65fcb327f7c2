"""The files that `--output` and `--write-baseline` write, and what they may not replace."""

import argparse
import os
from collections.abc import Iterable
from functools import partial

from qlint.api import Skipped
from qlint.api.wording import plural
from qlint.cli.terminal import write_status
from qlint.config.finder import CONFIG_NAMES
from qlint.discovery.arguments import named_job
from qlint.discovery.owners import follow_ups
from qlint.errors import UsageError, reason
from qlint.loading.detector import match_companion
from qlint.outcome import Outcome
from qlint.privacy import outside_if_linked
from qlint.reports.paths import terminal_path
from qlint.runs import is_settled
from qlint.sources.disk import Disk
from qlint.syntax.decoding import decode
from qlint.workspace import Workspace
from qlint.writing import stream_behind, write_named_file

#: The settings and templates of loaders that qlint does not know.
_PRECIOUS_ENDINGS = ("config.json", ".jinja")


def _refuse_overwriting(flag: str, path: str, inputs: Iterable[str], workspace: Workspace) -> None:
    """`inputs` are the files that the run has read, and the payloads that they name."""
    if stream_behind(path) is not None:
        return
    read = [*inputs, *workspace.options.plugins, *workspace.configs.by_path]
    target = os.path.realpath(path)
    if os.path.basename(path) in CONFIG_NAMES or target in map(os.path.realpath, read):
        raise UsageError(f"{flag} would overwrite {path}, which qlint reads")
    if not os.path.isfile(path):
        return
    on_disk = workspace.on(Disk())
    if _holds_no_text(path, on_disk) or any(
        _is_of_a_model(each, on_disk) for each in {path, target}
    ):
        raise UsageError(f"{flag} would overwrite {path}, which looks like a model's file")


def _holds_no_text(path: str, workspace: Workspace) -> bool:
    """Then it is no earlier report or baseline, whichever model it belongs to."""
    state = workspace.files.look_at(path)
    if state.kind != "file":
        return state.kind == "pointer"
    text, _, failure = decode(workspace.files.head(path))
    has_stray_bytes = failure is not None and "\ufffd" in text[:-1]  # the head may cut the last
    return has_stray_bytes or "\0" in text


def _is_of_a_model(path: str, workspace: Workspace) -> bool:
    """Also of one that this run did not check."""
    name, dialects = os.path.basename(path), workspace.registry.dialects.values()
    if name.endswith(_PRECIOUS_ENDINGS) or any(match_companion(each, name) for each in dialects):
        return True
    job = named_job(path, workspace.source)
    try:
        workspace.load(job.leading_to(job.path))
    except Skipped:
        return bool(follow_ups(workspace, job, []))
    except OSError:
        return False
    return True


def save_output(
    path: str, text: str, read: list[str], arguments: argparse.Namespace, workspace: Workspace
) -> None:
    """Write the file that `--output` names, unless it is an input or belongs to a model."""
    inputs = [*read, *workspace.baselines.by_path]
    inputs += filter(None, [arguments.config, arguments.write_baseline, arguments.against])
    _refuse_overwriting("--output", path, inputs, workspace)
    try:
        write_named_file(path, text.encode(errors="backslashreplace"))
    except OSError as error:
        raise UsageError(f"cannot write {path}: {reason(error)}") from None


def save_baseline(path: str, workspace: Workspace, outcome: Outcome, *, quiet: bool) -> None:
    from qlint.baseline.writing import write_baseline  # it brings PyYAML

    _refuse_overwriting("--write-baseline", path, outcome.model_files, workspace)
    if stream_behind(path) is None and outside_if_linked(path):  # before it is read, and quoted
        raise UsageError(
            f"cannot write {path}: it is a link out of the checked tree: name its target"
        )
    change = write_baseline(path, outcome.reported, partial(is_settled, workspace, outcome))
    if not quiet:
        counts = f"{change.added} added, {change.dropped} dropped"
        write_status(f"{terminal_path(path)} has {plural(change.total, 'entry')}: {counts}.")
