"""Rules about mixture-of-experts layers."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from qlint.analysis.names import is_slip, name_pattern
from qlint.api import Cause, Context, Problem, listing, plural, quote, rule, to_pointer
from qlint.rules.dialects.inc_fp8.model import Calibration
from qlint.rules.dialects.inc_fp8.nodes import EXPERT, EXPERT_LISTS, MOE_KINDS, Node, misnamed_node

#: Among more nodes that fit nowhere, a similar name is chance.
_MOST_CANDIDATES = 32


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
    blocks: dict[str, list[Node]] = defaultdict(list)
    for node in model.of_kind(EXPERT) if model.complete else ():
        blocks[node.parent.rpartition(".")[0]].append(node)
    expected = {moe: _expected_names(moe, nodes) for moe, nodes in blocks.items()}
    absent = {
        moe: [name for name in names if name not in model.nodes] for moe, names in expected.items()
    }
    misnamed = _misnamed_experts(model, expected, absent) if any(absent.values()) else {}
    strays = {node.name for node in misnamed.values()}
    for moe, nodes in blocks.items():
        count, owner = len(expected[moe]) // len(EXPERT_LISTS), model.nodes.get(moe)
        if not owner and strays.issuperset(node.name for node in nodes):
            continue
        if absent[moe]:
            first = min(nodes, key=lambda node: not node.parent.endswith(EXPERT_LISTS[0]))
            yield _lacks(moe, count, absent[moe], owner or first, misnamed.get(moe))
        elif owner and count and (model.is_scale or model.is_measurement):
            slots = max(_expert_slots(owner, model), 0)
            if slots == 0 or count % slots:
                yield Problem(
                    owner.side_at("inputs" if model.is_scale else "outputs"),
                    f"{quote(moe)} has slots for {plural(slots, 'expert')}, "
                    f"but its lists have {count}",
                    on_key=True,
                )


def _expected_names(moe: str, nodes: list[Node]) -> list[str]:
    prefixes = [f"{moe}.{name}" if moe else name for name in EXPERT_LISTS]
    lengths = Counter(node.parent for node in nodes)
    count = max(lengths[prefix] for prefix in prefixes)
    return [f"{prefix}.{index}" for index in range(count) for prefix in prefixes]


def _misnamed_experts(
    model: Calibration, expected: dict[str, list[str]], absent: dict[str, list[str]]
) -> dict[str, Node]:
    """For a MoE node that lacks one expert, the node that is that expert under another name."""
    owners = [moe for moe in expected if moe in model.nodes]
    placed = {name for moe in owners for name in expected[moe]}
    patterns = Counter(map(name_pattern, model.nodes))
    strays = [
        node
        for name, node in model.nodes.items()
        if name not in placed and (node.kind == EXPERT or patterns[name_pattern(name)] == 1)
    ]
    return {
        moe: node
        for moe in owners
        for node in strays[:_MOST_CANDIDATES]
        if len(absent[moe]) == 1 and is_slip(node.name, absent[moe][0])
    }


def _lacks(moe: str, count: int, absent: list[str], anchor: Node, stray: Node | None) -> Problem:
    names = listing(list(map(quote, absent)), 2)
    problem = Problem(
        anchor.at,
        f"{quote(moe)} has {plural(count, 'expert')}, but no {names}",
        on_key=True,
        subject=to_pointer(anchor.at),
        covers=tuple(map(Cause.absent, absent)),
    )
    if stray is None:
        return problem
    return problem._replace(
        at=stray.at,
        help=f"did you mean {names}?",
        covers=(Cause.NAMES, misnamed_node(stray.name)),
    )
