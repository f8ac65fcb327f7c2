"""Modules that read one tensor, and so must record one maximum for it."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator

from qlint.analysis.names import name_pattern
from qlint.analysis.voting import majority
from qlint.api import Context, Former, Path, Problem, Related, Stage, quote, rule, show, to_pointer
from qlint.rules.dialects.inc_fp8.model import Calibration
from qlint.rules.dialects.inc_fp8.modules import sound_input
from qlint.rules.dialects.inc_fp8.nodes import EXPERT, MOE_KINDS, Node, Slot
from qlint.rules.dialects.inc_fp8.suspects import oddness, typical_maxima

#: Modules of one parent that read one tensor in every model.
_ALWAYS_TOGETHER = (
    ("q_proj", "k_proj", "v_proj"),
    ("gate_proj", "up_proj"),
    ("q_a_proj", "kv_a_proj_with_mqa"),
    ("to_k", "to_v"),
    ("add_q_proj", "add_k_proj", "add_v_proj"),
)
_ROUTER = r"gate|router|shared_expert_gate"
_EXPERTS = rf"(?:experts\.(?:\w+\.)?)?(?:{'|'.join(MOE_KINDS)})"
_SHARED_EXPERT = r"shared_(?:experts?|mlp)\.(?:gate_up_proj|gate_proj|up_proj)"
#: Endings of modules that do so in most models. Experts may also get the tokens of other ranks,
#: and `to_q` reads another tensor in cross-attention.
_OFTEN_TOGETHER = tuple(
    re.compile(rf"\.(?:{ending})$")
    for ending in (
        f"{_ROUTER}|{_EXPERTS}|{_SHARED_EXPERT}",
        r"attn\.to_[qkv]|to_[qkv]|proj_mlp",
        r"norm1(?:_context)?\.linear",
        r"q_proj|kv_a_proj_with_mqa",
        r"batch2block_matmul|matmul_qk",
    )
)


@rule(
    "shared-input-mismatch", "warning", topic="encodings", on=Calibration, stage=Stage.CONSEQUENCES
)
def shared_input_mismatch(model: Calibration, context: Context) -> Iterator[Problem]:
    """Modules that are fed by one tensor record different maxima for it.

    The file mixes runs or was edited. The groups are the q, k and v projections of self-attention,
    the gate and up projections, and their counterparts in MLA and diffusion models. A router, its
    experts and the shared expert are one too, if they agree in the file's other layers.

    Example fp8_hooks_maxabs.json:
        {"Mode": "DynamicRange", "Nodes": {
          "mlp.gate_proj": {"inputs": [[[2.5]]]},
      -   "mlp.up_proj": {"inputs": [[[25.0]]]}}}
      +   "mlp.up_proj": {"inputs": [[[2.5]]]}}}
    """
    if not model.is_measurement:
        return
    certain = [slots for slots in _certain_groups(model, context) if _disagree(slots)]
    by_order = {slot.at: _first_outvoted(slots) for slots in certain for slot in slots}
    judged: set[Path] = set()
    # The wider groups come first, as they have more votes.
    for slots in (*_broken_habits(model, context), *certain):
        if not judged.isdisjoint(slot.at for slot in slots):
            continue
        judged.update(slot.at for slot in slots)
        typical = context.derive(typical_maxima, model)
        ranked = sorted(slots, key=lambda slot: oddness(slot, typical))
        expected = majority(slot.value for slot in ranked)
        usual = next(slot for slot in slots if slot.value == expected)
        odd = next(slot for slot in slots if slot.value != expected)
        former = by_order.get(odd.at, odd)
        yield Problem(
            odd.at,
            f"{quote(odd.node)} has a maximum of {show(odd.value)}, "
            f"but {quote(usual.node)} measures the same tensor and has {show(expected)}",
            related=(Related(usual.at, "the other measurement"),),
            formerly=(Former("shared-input-mismatch", to_pointer(former.at)),),
        )


def _disagree(slots: list[Slot]) -> bool:
    return any(slot.value != slots[0].value for slot in slots)


def _first_outvoted(slots: list[Slot]) -> Slot:
    """Where a baseline may have the finding."""
    expected = majority(slot.value for slot in slots)
    return next(slot for slot in slots if slot.value != expected)


def _certain_groups(model: Calibration, context: Context) -> Iterator[list[Slot]]:
    for kinds in _ALWAYS_TOGETHER:
        siblings: dict[str, list[Slot]] = defaultdict(list)
        for node in model.of_kind(*kinds):
            is_cross = any(word in node.parent for word in ("cross", "encoder_attn"))
            if is_cross and node.kind == "q_proj":
                continue
            slot = sound_input(node, 0, context)
            if slot and not isinstance(slot.value, list):
                siblings[node.parent].append(slot)
        yield from siblings.values()


def _shared_slot(node: Node, context: Context) -> Slot | None:
    if node.kind != "batch2block_matmul":
        return sound_input(node, 0, context)
    # Its result is the query of the product that follows.
    results = node.output_slots(False)
    return results[0] if results and not context.reported(node.at) else None


def _broken_habits(model: Calibration, context: Context) -> Iterator[list[Slot]]:
    """The groups that disagree, where nearly all their counterparts in other layers agree."""
    nodes = [node for node in model.nodes.values() if node.kind != EXPERT]
    for ending in _OFTEN_TOGETHER:
        blocks: dict[str, list[Slot]] = defaultdict(list)
        for node in nodes:
            if match := ending.search(node.name):
                slot = _shared_slot(node, context)
                if slot and not isinstance(slot.value, list):
                    blocks[node.name[: match.start()]].append(slot)
        agreeing: Counter[str] = Counter()
        broken: dict[str, list[list[Slot]]] = defaultdict(list)
        for block, slots in blocks.items():
            if _disagree(slots):
                broken[name_pattern(block)].append(slots)
            elif len(slots) > 1:
                agreeing[name_pattern(block)] += 1
        for pattern, groups in broken.items():
            if agreeing[pattern] >= 2 and len(groups) <= max(1, agreeing[pattern] // 10):
                yield from groups
