"""What the command line asks for, and where its files come from."""

import argparse
import os
import sys
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, NoReturn, get_args

from qlint.api.files import PayloadMode
from qlint.api.wording import did_you_mean
from qlint.errors import UsageError
from qlint.loading.job import Job
from qlint.options import FailOn, Options
from qlint.reports import FORMATS, SHOW_FORMATS
from qlint.sources.disk import Disk
from qlint.sources.overlay import Overlay
from qlint.sources.places import REMOTE_PREFIX
from qlint.sources.source import Source

_NAMELESS = "<stdin>"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see qlint --help)")


class _Strict(argparse.Action):
    """It stands for several flags, so it overrides earlier ones, and later ones override it."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: object,
        option_string: str | None = None,
    ) -> None:
        implied = Options(strict=True).with_strict_defaults()
        for name in ("strict", "payloads", "deep", "fail_on"):
            setattr(namespace, name, getattr(implied, name))


class Inputs(NamedTuple):
    source: Source
    paths: list[str]
    #: Standard input without a name, which has no neighbours to discover.
    given: list[Job]


def parse_arguments(argv: Sequence[str]) -> argparse.Namespace:
    arguments = _parse_words(argv)
    if not arguments.no_default_path:
        arguments.paths = arguments.paths or ["-" if arguments.stdin_filename else "."]
    if arguments.output == "-":
        arguments.output = None
    _refuse_conflicts(arguments)
    return arguments


def _refuse_conflicts(arguments: argparse.Namespace) -> None:
    reads_stdin = "-" in arguments.paths
    is_remote = any(path.startswith(REMOTE_PREFIX) for path in arguments.paths)
    writes = arguments.fix or arguments.diff or arguments.write_baseline
    for conflict, message in (
        (arguments.show and writes, "--show runs no rules, so it has nothing to fix or accept"),
        (
            arguments.show and arguments.format not in SHOW_FORMATS,
            f"--show has the formats {', '.join(SHOW_FORMATS)}",
        ),
        (
            not arguments.show and arguments.format not in FORMATS,
            f"--format {arguments.format} needs --show",
        ),
        (is_remote and (arguments.fix or arguments.diff), "--fix and --diff need local files"),
        (arguments.stdin_filename and not reads_stdin, "--stdin-filename needs - as a path"),
        (arguments.fix and not arguments.diff and reads_stdin, "--fix needs a file: try --diff"),
        (
            arguments.diff and arguments.format != "text" and not arguments.output,
            "--diff takes standard output: send the report elsewhere with --output",
        ),
    ):
        if conflict:
            raise UsageError(message)


def to_options(arguments: argparse.Namespace) -> Options:
    return Options(
        select=tuple(arguments.select) if arguments.select else None,
        ignore=tuple(arguments.ignore or ()),
        fail_on=arguments.fail_on,
        dialect=arguments.dialect,
        payloads=arguments.payloads,
        deep=arguments.deep,
        strict=arguments.strict,
        against=arguments.against,
        baseline=arguments.baseline,
        use_baseline=not arguments.write_baseline,
        config=arguments.config,
        isolated=arguments.isolated,
        exclude=tuple(arguments.exclude or ()),
        force_exclude=arguments.force_exclude,
        plugins=tuple(arguments.plugin or ()),
        jobs=arguments.jobs or 0,
    )


def _rule_ids(text: str) -> list[str]:
    ids = [word.strip() for word in text.split(",") if word.strip()]
    if not ids:
        raise argparse.ArgumentTypeError("expected rule ids")
    return ids


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("expected a whole number of 1 or more")
    return int(text)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="qlint",
        usage="qlint [OPTIONS] [PATH ...]",
        description="Check a model's files against each other, without loading the model.",
        epilog="Exit status: 0 clean, 1 findings, 2 could not check, 130 interrupted.",
        allow_abbrev=False,
        formatter_class=partial(argparse.HelpFormatter, width=100, max_help_position=34),
    )
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="files, folders or hf://OWNER/NAME (default: .); - reads stdin",
    )

    add = parser.add_argument_group("what to check").add_argument
    for flag, purpose in (("--select", "run only"), ("--ignore", "do not run")):
        add(
            flag,
            type=_rule_ids,
            action="extend",
            metavar="RULES",
            help=f"{purpose} these rules, by id, pattern or topic",
        )
    add("--dialect", metavar="NAME", help="skip detection for the named files")
    add("--stdin-filename", metavar="PATH", help="the name and folder of standard input")
    add("--payloads", choices=get_args(PayloadMode), help="when data files must be present")
    add("--deep", action="store_true", help="read every value, and verify checksums")
    add("--strict", action=_Strict, nargs=0, default=False, help="the gate before a release")
    add("--exclude", action="append", metavar="GLOB", help="leave out matching paths")
    add("--force-exclude", action="store_true", help="apply configured excludes to named files")
    add("--for-commit", action="store_true", help="judge the commit being made, as a hook must")
    add("--no-default-path", action="store_true", help="without a PATH, walk no folder")

    add = parser.add_argument_group("reviewing").add_argument
    add("--show", action="store_true", help="describe and draw each model, and run no rules")
    add(
        "--against",
        metavar="OLD",
        help="compare with an old version, or a conversion with its source: a path, a Git revision"
        " or hf://OWNER/NAME",
    )

    add = parser.add_argument_group("output").add_argument
    add(
        "--format",
        choices=list(dict.fromkeys(FORMATS + SHOW_FORMATS)),
        default="text",
        help="the report's format (default: text); markdown and svg are for --show",
    )
    add("--output", metavar="FILE", help="write the report there, and text to the terminal")
    add(
        "--fail-on", choices=get_args(FailOn), help="the least severity that fails (default: error)"
    )
    add("--allow-empty", action="store_true", help="succeed when no model is found")
    add("--color", choices=("auto", "always", "never"), default="auto", help="default: auto")
    add("-q", "--quiet", action="store_true", help="print findings only")
    add("-v", "--verbose", action="store_true", help="list every file, and cap nothing")

    add = parser.add_argument_group("fixes and baselines").add_argument
    add("--fix", action="store_true", help="correct numbers that the rest of the file proves wrong")
    add("--diff", action="store_true", help="show those corrections without making them")
    add("--baseline", metavar="FILE", help="accept the findings listed there")
    add("--write-baseline", metavar="FILE", help="accept today's findings")

    add = parser.add_argument_group("setup").add_argument
    add("--config", metavar="FILE", help="use this configuration for every file")
    add("--isolated", action="store_true", help="use no configuration")
    add("--plugin", action="append", metavar="FILE", help="load a Python plugin")
    add("--lsp", action="store_true", help="run as a language server, for an editor")
    add("--jobs", type=_positive, metavar="N", help="processes (default: as many as pay off)")

    add = parser.add_argument_group("information").add_argument
    add("--list-rules", action="store_true", help="list the rules, or the selected ones")
    add("--list-dialects", action="store_true", help="list the dialects")
    add("--list-architectures", action="store_true", help="list the architectures with a table")
    add("--explain", metavar="RULE", help="describe a rule, with examples")
    add("--print-schema", metavar="DIALECT", help="print a dialect's JSON Schema, or `config`")
    add("--version", action="store_true", help="print the version")
    return parser


def _parse_words(argv: Sequence[str]) -> argparse.Namespace:
    parser = build_parser()
    flags = parser._option_string_actions
    words, paths = list(argv), []
    if "--" in words:
        words, paths = words[: words.index("--")], words[words.index("--") + 1 :]
    # pre-commit puts no `--` before file names, and one may start with a dash.
    words = [
        f"./{word}" if word[1:] and word[0] == "-" and _is_file_name(word, flags) else word
        for word in words
    ]
    arguments, unknown = parser.parse_known_intermixed_args(words)
    if unknown:
        advice = did_you_mean(unknown[0].partition("=")[0], flags)
        parser.error("; ".join(filter(None, [f"unknown option {unknown[0]}", advice])))
    arguments.paths = [*arguments.paths, *paths]
    return arguments


def _is_file_name(word: str, flags: dict[str, argparse.Action]) -> bool:
    return word.partition("=")[0] not in flags and os.path.lexists(word)


def gather_inputs(arguments: argparse.Namespace) -> Inputs:
    paths = [path for path in arguments.paths if path != "-"]
    source: Source = Disk()
    if arguments.for_commit:
        from qlint.sources.commit import commit_source  # a plain run does without

        source = commit_source(paths)
    if "-" not in arguments.paths:
        return Inputs(source, paths, [])
    content = sys.stdin.buffer.read() if sys.stdin else b""
    name = arguments.stdin_filename
    source = Overlay(source, {name or _NAMELESS: content})
    if name:
        return Inputs(source, [*paths, name], [])
    if any(path.startswith(REMOTE_PREFIX) for path in paths):
        raise UsageError("with hf://, standard input needs --stdin-filename")
    return Inputs(source, paths, [Job(_NAMELESS, None, named=True)])
