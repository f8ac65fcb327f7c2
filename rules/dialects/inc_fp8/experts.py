"""Rules about mixture-of-experts layers."""

from collections import defaultdict
from collections.abc import Iterator

from qlint.api import Context, Problem, listing, plural, quote, rule
from qlint.rules.dialects.inc_fp8.model import Calibration
from qlint.rules.dialects.inc_fp8.nodes import EXPERT, EXPERT_LISTS, MOE_KINDS, Node


def _expert_slots(node: Node, model: Calibration) -> int:
    return (len(node.inputs) if model.is_scale else node.count_outputs(False)) - 1


@rule("expert-unreached", "note", topic="encodings", on=Calibration)
def expert_unreached(model: Calibration, context: Context) -> Iterator[Problem]:
    """Some experts got no token during calibration.

    Their scales will be placeholders, and hurt accuracy once real traffic reaches them. Reported
    once for a file, with the share.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {
      -   "mlp.moe_op": {"inputs": [[[1.5]]], "outputs": [[[4.0]], [[2.0]], [[0.0]]]}}}
      +   "mlp.moe_op": {"inputs": [[[1.5]]], "outputs": [[[4.0]], [[2.0]], [[3.0]]]}}}
    """
    slots = model.unusual_slots if model.is_measurement else ()
    if idle := [slot for slot in slots if slot.value == 0 and model.is_per_expert(slot)]:
        total = sum(max(_expert_slots(node, model), 0) for node in model.of_kind(*MOE_KINDS))
        yield Problem(
            idle[0].at,
            f"{len(idle)} of {plural(total, 'expert')} ({len(idle) / total:.0%}) got no token",
            help="calibrate with more, and more varied, samples",
            subject=plural(len(idle), "expert"),
        )


@rule("expert-list-mismatch", "error", topic="graphs", on=Calibration)
def expert_list_mismatch(model: Calibration, context: Context) -> Iterator[Problem]:
    """`w13_list`, `w2_list` and their MoE node disagree on the experts.

    Both lists must number the experts from 0 with no gap. The node needs a slot for each, or for
    an equal share of them if the file was expanded over several ranks.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {
          "mlp.moe_op": {"inputs": [[[1.5]]], "outputs": [[[4.0]], [[2.0]]]},
      +   "mlp.moe_op.w2_list.0": {"inputs": [[[0.0]]], "params": {"weight": [[0.5]]}},
          "mlp.moe_op.w13_list.0": {"inputs": [[[0.0]]], "params": {"weight": [[0.5]]}}}}
    """
    lists: dict[str, list[Node]] = defaultdict(list)
    for node in model.of_kind(EXPERT) if model.complete else ():
        lists[node.parent].append(node)
    for moe in dict.fromkeys(name.rpartition(".")[0] for name in lists):
        prefixes = [f"{moe}.{name}" if moe else name for name in EXPERT_LISTS]
        first, second = (lists.get(prefix, []) for prefix in prefixes)
        count = max(len(first), len(second))
        names = [f"{prefix}.{index}" for index in range(count) for prefix in prefixes]
        owner = model.nodes.get(moe)
        if absent := [quote(name) for name in names if name not in model.nodes]:
            anchor = owner or (first or second)[0]
            message = f"{quote(moe)} has {plural(count, 'expert')}, but no {listing(absent, 2)}"
            yield Problem(anchor.at, message, on_key=True)
        elif owner and count and (model.is_scale or model.is_measurement):
            slots = max(_expert_slots(owner, model), 0)
            if slots == 0 or count % slots:
                yield Problem(
                    owner.side_at("inputs" if model.is_scale else "outputs"),
                    f"{quote(moe)} has slots for {plural(slots, 'expert')}, "
                    f"but its lists have {count}",
                    on_key=True,
                )
