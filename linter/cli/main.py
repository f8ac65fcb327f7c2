"""From arguments to a report and an exit status."""

import argparse
import sys
from collections.abc import Sequence

from qlint.api.wording import readable
from qlint.cli import INTERRUPTED
from qlint.cli.arguments import Inputs, gather_inputs, parse_arguments, to_options
from qlint.cli.terminal import (
    ProgressBar,
    announce_download,
    complain,
    is_terminal,
    wants_color,
    write_report,
    write_status,
)
from qlint.errors import UsageError, reason
from qlint.outcome import Outcome
from qlint.reports import View, render
from qlint.reports.paths import terminal_path
from qlint.reports.text import summary
from qlint.results import Report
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
    lists = arguments.list_rules or arguments.list_dialects or arguments.list_architectures
    if lists or named != (None, None):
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
    _present(report, outcome, arguments, workspace)
    if arguments.write_baseline and not report.errors:
        from qlint.cli.saving import save_baseline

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


def _present(
    report: Report, outcome: Outcome, arguments: argparse.Namespace, workspace: Workspace
) -> None:
    if arguments.verbose:
        _list_files(report, outcome)
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    view = View(workspace.configs.rule, wants_color(arguments.color), arguments.verbose, encoding)
    shown_format = "text" if arguments.output else arguments.format
    shows_findings = not arguments.diff and not (
        arguments.write_baseline and shown_format == "text"
    )
    if shows_findings:
        write_report(render(shown_format, report, view))
    if (report.files or report.unchecked) and not arguments.quiet:
        if shows_findings and shown_format in ("text", "github"):
            write_report(summary(report, arguments.verbose) + "\n")
        else:
            write_status(summary(report, arguments.verbose))
    if arguments.output:
        from qlint.cli.saving import save_output  # a plain check writes no file

        read = [*outcome.model_files, *outcome.baselines]
        text = _report_text(arguments.format, report, workspace)
        save_output(arguments.output, text, read, arguments, workspace)


def _list_files(report: Report, outcome: Outcome) -> None:
    manifests = {file.path for file in report.files}
    others = {path: f"skipped: {why}" for path, why in outcome.passed_over.items()}
    others |= {path: f"companion of {owner}" for path, owner in outcome.companions.items()}
    lines = [(path, what) for path, what in others.items() if path not in manifests]
    for file in report.files:
        skips = [f"{skip.cause}, so its {skip.what} were skipped" for skip in file.skips]
        verified = [f"verified {', '.join(file.verified)}"] if file.verified else []
        lines.append((file.path, "; ".join([file.dialect, *verified, *skips])))
    if lines:
        write_status(
            "\n".join(f"{terminal_path(path)}: {readable(what)}" for path, what in sorted(lines))
        )


def _report_text(format_name: str, report: Report, workspace: Workspace) -> str:
    text = render(format_name, report, View(workspace.configs.rule, uncapped=True))
    return text + summary(report, uncapped=True) + "\n" if format_name == "text" else text
