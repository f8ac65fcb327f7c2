"""Rules about the files of one distributed run. Each member reports the same problems."""

from collections.abc import Iterator
from itertools import pairwise

from qlint.analysis.numbering import list_absent
from qlint.analysis.voting import majority
from qlint.api import Cause, Context, Problem, Related, Stage, listing, plural, quote, rule
from qlint.rules.dialects.inc_fp8.model import NODES, Calibration

#: For each node, how many inputs, outputs and parameters it has.
Outline = dict[str, tuple[int, int, int]]


@rule("rank-missing", "error", topic="folder", on=Calibration, needs="ranks")
def rank_missing(model: Calibration, context: Context) -> Iterator[Problem]:
    """Some ranks of a distributed run are absent from the folder.

    Each process loads the file of its own rank, and fails without it. A lone rank is taken for a
    sample, and is a skipped check.

    Example fp8_hooks_maxabs_0_3.json:
        {"LocalRank": 0, "Mode": "DynamicRange", "Nodes": {}}
    Example fp8_hooks_maxabs_1_3.json:
        {"LocalRank": 1, "Mode": "DynamicRange", "Nodes": {}}
    Example fp8_hooks_maxabs_2_3.json:
      + {"LocalRank": 2, "Mode": "DynamicRange", "Nodes": {}}
    """
    world = (model.file_name.world if model.file_name else None) or 1
    present = {name.rank for name in model.ranks}
    if world > 1 and len(present) == 1:
        context.skip("ranks", "Only one rank present", "checks across ranks")
    elif 1 < len(present) < world:
        yield Problem(
            ("LocalRank",),
            f"this run has {world} ranks, but the folder has no file for rank "
            f"{list_absent(range(world), present, 8)}",
            help="with several hosts, gather the files of all of them",
            file=model.ranks[0].text,
            subject=f"{len(present)} of {world} ranks",
        )


@rule(
    "rank-mismatch",
    "warning",
    topic="siblings",
    on=Calibration,
    stage=Stage.RELATIONS,
    needs="ranks",
)
def rank_mismatch(model: Calibration, context: Context) -> Iterator[Problem]:
    """The ranks of a run differ in their nodes, or in the number of slots of a node.

    They come from different runs, and cannot be unified. Under pipeline parallelism, ranks differ
    by design.

    Example fp8_hooks_maxabs_0_2.json:
        {"LocalRank": 0, "Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[2.5]]]}}}
    Example fp8_hooks_maxabs_1_2.json:
      - {"LocalRank": 1, "Mode": "DynamicRange", "Nodes": {"head": {"inputs": [[[1.5]]]}}}
      + {"LocalRank": 1, "Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[1.5]]]}}}
    """
    if len(model.ranks) > 1:
        key = "ranks", model.ranks[0].text
        for problem in context.neighbours.remember(key, lambda: list(_compare(model, context))):
            # The rank at fault has no need to hear of its lost node from the layer rules too.
            yield problem._replace(covers=(Cause.NAMES,) if problem.file == context.name else ())


def _outline(model: Calibration) -> Outline:
    return {
        name: (len(node.inputs), _length(node.outputs), len(node.params))
        for name, node in model.nodes.items()
    }


def _length(outputs: object) -> int:
    return len(outputs) if isinstance(outputs, list) else int(outputs is not None)


def _compare(model: Calibration, context: Context) -> Iterator[Problem]:
    outlines = {}
    for name in (rank.text for rank in model.ranks):
        other = model if name == context.name else context.neighbours.model(name, "rank")
        if isinstance(other, Calibration) and other.complete:
            outlines[name] = _outline(other)
    if all(first == second for first, second in pairwise(outlines.values())):
        return
    forms = {name: frozenset(outline.items()) for name, outline in outlines.items()}
    # Of two ranks that disagree, the one with fewer nodes has more likely lost some.
    usual_form = majority(forms.values(), {each: len(each) for each in forms.values()})
    usual_file = next(name for name, form in forms.items() if form == usual_form)
    expected = outlines[usual_file]
    for file, outline in outlines.items():
        if outline != expected:
            yield _difference(file, outline, usual_file, expected)


def _difference(file: str, outline: Outline, usual_file: str, expected: Outline) -> Problem:
    differing = sorted({name for name, _ in outline.items() ^ expected.items()})
    node = differing[0]
    here, there = outline.get(node), expected.get(node)
    return Problem(
        (*NODES, node) if here else NODES,
        f"{quote(node)} {_describe(here)} here, but {_describe(there)} in {usual_file}",
        help=f"the two ranks differ in {plural(len(differing), 'node')}",
        related=(Related((*NODES, node) if there else NODES, "the other rank", usual_file),),
        file=file,
        on_key=True,
        subject=node,
    )


def _describe(slots: tuple[int, int, int] | None) -> str:
    if slots is None:
        return "is absent"
    return f"has {listing(list(map(plural, slots, ('input', 'output', 'parameter'))))}"
