"""Makes single faults in healthy manifests, blind to the rules, and counts those that are found.

python -m benchmarks.mutation [--sample N] [--misses] [PATH ...]
"""

import argparse
import json
import random
import shutil
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice, zip_longest
from pathlib import Path
from typing import NamedTuple

import qlint
from benchmarks.faults import Fault, Steps, faults_by_class
from qlint.api.paths import split_pointer, to_pointer
from qlint.syntax.decoding import decode
from qlint.syntax.parsing import parse

DIALECTS = ("ai-hub", "espresso", "inc-fp8", "mx-dump", "tensor-cache")
_EXAMPLES = Path(__file__).parent.parent / "examples/healthy"


class Trial(NamedTuple):
    #: The kind of fault and the class of its field.
    label: str
    change: str
    new_findings: int
    is_at_entry: bool


def sample(classes: dict[str, list[Fault]], size: int, generator: random.Random) -> list[Fault]:
    """One fault of each class in turn, so that a long list does not crowd out the rest."""
    shuffled = [generator.sample(faults, len(faults)) for faults in classes.values()]
    generator.shuffle(shuffled)
    in_turn = (fault for turn in zip_longest(*shuffled) for fault in turn if fault)
    return list(islice(in_turn, size))


def trials(manifest: Path, dialect: str, size: int, seed: int) -> Iterator[Trial]:
    """`manifest` is overwritten, with JSON, which is YAML too."""
    generator = random.Random(seed)
    data = parse(decode(manifest.read_bytes()), manifest.name)[0].data
    healthy = json.dumps(data)

    def findings(text: str) -> list[qlint.Finding]:
        manifest.write_text(text, "utf-8")
        report = qlint.lint(manifest, isolated=True, allow_empty=True)
        if report.errors:
            raise SystemExit(f"{manifest.name}: {report.errors[0]}")
        return report.findings

    before = Counter(map(_identity, findings(healthy)))
    for fault in sample(faults_by_class(data, dialect), size, generator):
        spoilt = json.loads(healthy)
        edit = fault.apply(spoilt, generator)
        unmatched, new = before.copy(), []
        for finding in findings(json.dumps(spoilt)):
            unmatched[_identity(finding)] -= 1
            if unmatched[_identity(finding)] < 0:
                new.append(finding)
        is_at_entry = any(
            Path(finding.path).name == manifest.name and _lies_in(finding.pointer, edit.entry)
            for finding in new
        )
        yield Trial(fault.label, f"{to_pointer(fault.at)}: {edit.words}", len(new), is_at_entry)
    manifest.write_text(healthy, "utf-8")


def _identity(finding: qlint.Finding) -> tuple[str, str, str]:
    """As in a baseline, so a finding that has only moved is not new."""
    return finding.path, finding.rule, finding.subject


def _lies_in(pointer: str, entry: Steps) -> bool:
    return list(split_pointer(pointer))[: len(entry)] == [str(step) for step in entry]


def run(paths: list[Path], dialects: list[str], size: int, seed: int) -> dict[str, list[Trial]]:
    """Each manifest is spoilt in a copy of its folder, with its companions and payloads."""
    results: dict[str, list[Trial]] = defaultdict(list)
    for file in qlint.lint(paths, isolated=True).files:
        if file.dialect in dialects:
            source = Path(file.path).absolute()
            with tempfile.TemporaryDirectory() as scratch:
                folder = Path(scratch, source.parent.name)
                # `copyfile` leaves out the permissions, so a read-only manifest can be spoilt.
                shutil.copytree(source.parent, folder, copy_function=shutil.copyfile)
                results[file.dialect] += trials(folder / source.name, file.dialect, size, seed)
    return results


def print_shares(results: dict[str, list[Trial]]) -> None:
    print("| Dialect | Faults | Found | As one finding | At the edited entry |")
    print("|---|---|---|---|---|")
    for dialect, done in sorted(results.items()):
        counts = (
            sum(trial.new_findings > 0 for trial in done),
            sum(trial.new_findings == 1 for trial in done),
            sum(trial.is_at_entry for trial in done),
        )
        shares = " | ".join(f"{count / len(done):.0%}" for count in counts)
        print(f"| `{dialect}` | {len(done):,} | {shares} |")


def print_misses(results: dict[str, list[Trial]]) -> None:
    for dialect, done in sorted(results.items()):
        print(f"\n{dialect}")
        tried = Counter(trial.label for trial in done)
        misses = defaultdict(list)
        for trial in done:
            if not trial.new_findings:
                misses[trial.label].append(trial.change)
        for label, changes in sorted(misses.items()):
            print(f"  {len(changes)} of {tried[label]} missed: {label}\n      such as {changes[0]}")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("paths", nargs="*", type=Path, default=[_EXAMPLES], metavar="PATH")
    parser.add_argument("--dialect", action="append", choices=DIALECTS, help="default: all")
    parser.add_argument("--sample", type=int, default=200, help="faults for each manifest")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--misses", action="store_true", help="list the misses by class")
    options = parser.parse_args(arguments)
    if options.sample < 1:
        parser.error("--sample must be at least 1")
    results = run(options.paths, options.dialect or list(DIALECTS), options.sample, options.seed)
    if not results:
        parser.error("the paths hold no manifest of these dialects")
    print_shares(results)
    if options.misses:
        print_misses(results)


if __name__ == "__main__":
    main()
