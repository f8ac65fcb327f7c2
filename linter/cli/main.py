"""From arguments to an exit status."""

import argparse
import sys
from collections.abc import Sequence

from qlint.cli import INTERRUPTED
from qlint.cli.arguments import parse_arguments, to_options
from qlint.cli.inputs import Inputs, gather_inputs
from qlint.cli.output import present
from qlint.cli.terminal import (
    ProgressBar,
    announce_download,
    complain,
    is_terminal,
    write_report,
    write_status,
)
from qlint.errors import UsageError, reason
from qlint.outcome import Outcome
from qlint.runs import check_paths
from qlint.version import __version__
from qlint.workspace import Workspace

CLEAN, FINDINGS, TROUBLE = 0, 1, 2


def main(argv: Sequence[str]) -> int:
    try:
        return _dispatch(parse_arguments(argv))
    except KeyboardInterrupt:
        write_status("qlint: interrupted")
        return INTERRUPTED
    except UsageError as error:
        complain(str(error))
    except OSError as error:
        complain(reason(error))
    except Exception as error:
        complain(f"internal failure, which is a bug in qlint or a plugin: {reason(error)}")
    return TROUBLE


def _dispatch(arguments: argparse.Namespace) -> int:
    """Each mode is imported where it starts, so that a plain check pays for none."""
    if arguments.version:
        write_report(f"qlint {__version__}\n")
        return CLEAN
    if arguments.lsp:
        from qlint.lsp.server import serve

        serve(to_options(arguments))
        return CLEAN
    named = (arguments.explain, arguments.print_schema)
    if arguments.list_rules or arguments.list_dialects or named != (None, None):
        from qlint.cli.information import information

        write_report(information(arguments, Workspace(to_options(arguments))))
        return CLEAN

    inputs = gather_inputs(arguments)
    workspace = Workspace(to_options(arguments), inputs.source)
    if not arguments.quiet:
        workspace.announce = announce_download
        workspace.progress = ProgressBar() if is_terminal(sys.stderr) else None
    if arguments.show:
        from qlint.cli.showing import show_models

        return CLEAN if show_models(arguments, workspace, inputs) else TROUBLE
    outcome = _check(arguments, workspace, inputs)
    if not arguments.allow_empty:
        outcome.require_a_manifest(arguments.paths)
    report = outcome.report
    for error in report.errors:
        complain(error)
    present(report, outcome, arguments, workspace)
    if arguments.write_baseline and not report.errors:
        from qlint.cli.baselining import save_baseline

        save_baseline(arguments.write_baseline, workspace, outcome, quiet=arguments.quiet)
        return CLEAN
    return TROUBLE if report.errors else FINDINGS if report.failed else CLEAN


def _check(arguments: argparse.Namespace, workspace: Workspace, inputs: Inputs) -> Outcome:
    outcome = check_paths(workspace, inputs.paths, inputs.given)
    if not outcome.repairs or not (arguments.fix or arguments.diff):
        return outcome
    from qlint.cli.fixing import make_repairs

    write = not arguments.diff
    errors = make_repairs(outcome.repairs, workspace.source, write=write, quiet=arguments.quiet)
    if write:  # the report shows what is left
        workspace.invalidate()
        outcome = check_paths(workspace, inputs.paths, inputs.given)
    outcome.errors += errors
    return outcome
