"""Sending a run's results to the terminal and the report file."""

import argparse
import sys

from qlint.api.wording import printable
from qlint.cli.terminal import wants_color, write_report, write_status
from qlint.outcome import Outcome
from qlint.reports import View, render
from qlint.reports.paths import terminal_path
from qlint.reports.summary import summary
from qlint.results import Report
from qlint.workspace import Workspace


def present(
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
        from qlint.cli.overwriting import save_output  # a plain check writes no file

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
            "\n".join(f"{terminal_path(path)}: {printable(what)}" for path, what in sorted(lines))
        )


def _report_text(format_name: str, report: Report, workspace: Workspace) -> str:
    text = render(format_name, report, View(workspace.configs.rule, uncapped=True))
    return text + summary(report, uncapped=True) + "\n" if format_name == "text" else text
