"""Rules about a file's name, and the files that belong with it."""

from collections.abc import Iterator

from qlint.api import Cause, Context, Problem, Stage, quote, rule, show
from qlint.rules.dialects.inc_fp8.model import NODES, Calibration


@rule("file-name-mismatch", "warning", topic="folder", on=Calibration)
def file_name_mismatch(model: Calibration, context: Context) -> Iterator[Problem]:
    """The rank, world size or mode in the file's name disagrees with its content.

    Loaders and scripts go by the name alone, so a copied or renamed file feeds one rank the
    calibration of another.

    Example fp8_hooks_maxabs_0_2.json:
      - {"LocalRank": 1, "Mode": "DynamicRange", "Nodes": {}}
      + {"LocalRank": 0, "Mode": "DynamicRange", "Nodes": {}}
    """
    name = model.file_name
    if name is None:
        return
    if model.mode and model.is_scale != bool(name.method):
        has = f"has the scale method {name.method}" if name.method else "has no scale method"
        yield Problem(("Mode",), f"Mode is {model.mode}, but the file's name {has}")
    if name.world is None:
        return
    at, stated = ("LocalRank",), context.get(("LocalRank",), name.rank)
    if not name.has_valid_rank and (name.rank, name.world) != (-1, 1):
        yield Problem(at, f"the file's name has rank {name.rank}, in a world of {name.world}")
    elif stated != name.rank and not (name.world == 1 and stated in (-1, None)):
        yield Problem(at, f"LocalRank is {show(stated)}, but the file's name has rank {name.rank}")


@rule("module-list-mismatch", "warning", topic="folder", on=Calibration, stage=Stage.RELATIONS)
def module_list_mismatch(model: Calibration, context: Context) -> Iterator[Problem]:
    """A measured node is not in `_mod_list.json`, or a Scale node has no measurement.

    The files come from different runs or models. A listed module without a node is normal.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {"fc": {"inputs": [[[2.5]]]}}}
    Example fp8_hooks_maxabs_mod_list.json:
      - ["head"]
      + ["fc", "head"]
    """
    name = model.file_name
    if name is None:
        return
    if name.method:
        other = name.measurement
        measured = context.neighbours.model(other, "measurement")
        known = (
            set(measured.names) if isinstance(measured, Calibration) and measured.complete else None
        )
    else:
        other = f"{name.stem}_mod_list.json"
        known = _module_list(other, context)
    if known is None:
        return
    for node in model.names:
        if node not in known:
            yield Problem(
                (*NODES, node),
                f"{quote(node)} is not in {other}",
                help="the two files may come from different runs",
                on_key=True,
                group="unlisted",
                covers=(Cause.NAMES,),
            )


def _module_list(file: str, context: Context) -> set[str] | None:
    listed = context.neighbours.data(file, "module")
    if isinstance(listed, list) and all(isinstance(name, str) for name in listed):
        return set(listed)
    if listed is not None:
        context.skip("module", f"{file} is not a list of names", "module checks")
    return None
