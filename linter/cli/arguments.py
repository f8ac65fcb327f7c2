"""What the command line asks for."""

from collections.abc import Sequence

from qlint.api.neighbours import PayloadMode
from qlint.errors import UsageError
from qlint.options import FailOn, Options
from qlint.reports import FORMATS, SHOW_FORMATS
from qlint.sources.places import REMOTE_PREFIX

_HOOK_SWITCHES = {
    "--allow-empty": "allow_empty",
    "--force-exclude": "force_exclude",
    "--for-commit": "for_commit",
    "--no-default-path": "no_default_path",
}


class Arguments:
    """Each option's default. `parser.py` describes the options."""

    paths: Sequence[str] = ()
    select: list[str] | None = None
    ignore: list[str] | None = None
    dialect: str | None = None
    stdin_filename: str | None = None
    payloads: PayloadMode | None = None
    deep = False
    strict = False
    exclude: list[str] | None = None
    force_exclude = False
    for_commit = False
    no_default_path = False
    show = False
    against: str | None = None
    format = "text"
    output: str | None = None
    fail_on: FailOn | None = None
    allow_empty = False
    color = "auto"
    quiet = False
    verbose = False
    fix = False
    diff = False
    baseline: str | None = None
    write_baseline: str | None = None
    config: str | None = None
    isolated = False
    plugin: list[str] | None = None
    lsp = False
    jobs: int | None = None
    list_rules = False
    list_dialects = False
    explain: str | None = None
    print_schema: str | None = None
    version = False


def parse_arguments(argv: Sequence[str]) -> Arguments:
    """argparse takes a tenth of a small run, so plain paths and the hooks go without it."""
    arguments = Arguments()
    others = [word for word in argv if word not in _HOOK_SWITCHES]
    if any(word.startswith("-") for word in others):
        from qlint.cli.parser import parse_into

        parse_into(arguments, argv)
    else:
        arguments.paths = others
        for switch, name in _HOOK_SWITCHES.items():
            setattr(arguments, name, switch in argv)
    if not arguments.no_default_path:
        arguments.paths = arguments.paths or ["-" if arguments.stdin_filename else "."]
    if arguments.output == "-":
        arguments.output = None
    _refuse_conflicts(arguments)
    return arguments


def _refuse_conflicts(arguments: Arguments) -> None:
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


def to_options(arguments: Arguments) -> Options:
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
