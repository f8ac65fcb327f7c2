"""`--fix` and `--diff`."""

from qlint.api.wording import plural
from qlint.cli.terminal import write_report, write_status
from qlint.errors import UsageError, reason
from qlint.fixes.repair import Repair, text_before, unified_diff, write_repair
from qlint.reports.paths import terminal_path
from qlint.sources.source import Source


def make_repairs(repairs: list[Repair], source: Source, *, write: bool, quiet: bool) -> list[str]:
    """Write them, or print them as a patch. Returns what went wrong."""
    errors = []
    # Two links may lead to one file, as twin manifests do in a Hugging Face cache.
    distinct = {source.real_path(repair.path): repair for repair in reversed(repairs)}
    for repair in reversed(distinct.values()):
        shown = terminal_path(source.label(repair.path))
        try:
            if repair.obstacle:
                write_status(f"Not fixing {shown}: {repair.obstacle}.")
            elif write:
                write_repair(repair, source)
                if not quiet:
                    write_status(f"Fixed {plural(len(repair.replacements), 'value')} in {shown}.")
            else:
                write_report(unified_diff(shown, repair, text_before(repair, source)))
        except OSError as error:
            errors.append(f"cannot fix {source.label(repair.path)}: {reason(error)}")
        except UsageError as refusal:
            errors.append(str(refusal))
    return errors
