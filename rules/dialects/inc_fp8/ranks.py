"""The files that a distributed run must have. Each member reports the same problem."""

from collections.abc import Iterator

from qlint.analysis.numbering import list_absent
from qlint.api import Context, Problem, rule
from qlint.rules.dialects.inc_fp8.model import Calibration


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
