"""`--show`."""

import argparse
import codecs
import shutil
import sys

from qlint.cli.arguments import Inputs
from qlint.cli.saving import save_output
from qlint.cli.terminal import complain, wants_color, write_report
from qlint.outcome import nothing_found
from qlint.reports.paths import terminal_path
from qlint.showing.render import Display, render
from qlint.showing.survey import Survey
from qlint.workspace import Workspace


def show_models(arguments: argparse.Namespace, workspace: Workspace, inputs: Inputs) -> bool:
    """Returns whether all could be shown."""
    survey = Survey(workspace, inputs.paths, inputs.given)
    if not (survey.models or survey.errors or arguments.allow_empty):
        survey.errors.append(nothing_found(arguments.paths))
    for error in survey.errors:
        complain(error)
    plain = Display(is_verbose=arguments.verbose)
    if arguments.output and (survey.models or not survey.errors):
        text = render(arguments.format, survey, plain, terminal_path)
        save_output(arguments.output, text, survey.files, arguments, workspace)
    encoding = codecs.lookup(getattr(sys.stdout, "encoding", None) or "utf-8").name
    display = plain._replace(
        width=shutil.get_terminal_size((plain.width, 0)).columns or plain.width,
        has_color=wants_color(arguments.color),
        has_unicode=encoding.startswith("utf"),
    )
    if not (arguments.output and arguments.quiet):
        shown_format = "text" if arguments.output else arguments.format
        write_report(render(shown_format, survey, display, terminal_path))
    return not survey.errors
