"""One module's record, and which of its slots affect inference."""

import re
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

from qlint.api import Path

EXPERT_LISTS = ("w13_list", "w2_list")
MOE_KINDS = ("moe_op", "MoeOp", "hpu_fused_moe")
BLOCK_MAPPINGS = ("batch2block_matmul", "block2batch_matmul")
ATTENTION = "fused_scaled_dot_product_attention"
EXPERT = "expert"
_EXPERT_NUMBER = re.compile(rf"\.(?:{'|'.join(EXPERT_LISTS)}|experts)\.([0-9]+)(?![^.])")


class Expert(NamedTuple):
    #: The module that holds the experts.
    block: str
    number: str


def expert_of(name: str) -> Expert | None:
    """The single expert that a node belongs to, whether in a fused MoE's list or a module."""
    match = _EXPERT_NUMBER.search(name)
    return Expert(name[: match.start()], match[1]) if match else None


def wrong_arity(node: str) -> str:
    """The cause by which a wrong number of slots silences the rules on their values."""
    return f"arity {node}"


def misnamed_node(node: str) -> str:
    """The cause by which a wrong name silences the rules that go by a node's kind."""
    return f"misnamed {node}"


class Slot(NamedTuple):
    node: str
    at: Path
    #: A number, or a list for a value per channel.
    value: Any

    @property
    def label(self) -> str:
        return "the weight" if self.at[2] == "params" else f"{self.at[2]}[{[*self.at[3:], 0][0]}]"


class Node:
    """The file does not record a module's type, so the last part of its name stands for it."""

    def __init__(self, name: str, raw: dict[str, Any]) -> None:
        self.name = name
        self.at: Path = "Nodes", name
        self.raw = raw
        self.parent, _, self.kind = name.rpartition(".")
        if self.parent.endswith(EXPERT_LISTS) and self.kind.isdecimal():
            self.kind = EXPERT
        self.is_of_expert = _EXPERT_NUMBER.search(name) is not None
        self.inputs: list[Any] = raw["inputs"] if "inputs" in raw else raw["input"]
        self.outputs: Any = raw["outputs"] if "outputs" in raw else raw.get("output")
        self.params: dict[str, Any] = raw.get("params") or {}
        self.weight, self.weight_steps = _unwrapped(self.params.get("weight"))

    def key(self, plural: str) -> str:
        """Old files say `input` and `output`."""
        return plural if plural in self.raw else plural[:-1]

    def side_at(self, plural: str) -> Path:
        """The place of the inputs or outputs, or of the node if it has none."""
        key = self.key(plural)
        return (*self.at, key) if key in self.raw else self.at

    def input(self, index: int) -> Slot | None:
        if index >= len(self.inputs):
            return None
        return self._slot(self.inputs[index], (self.key("inputs"), index))

    def output_slots(self, is_scale: bool) -> list[Slot]:
        outputs, key = self.outputs, self.key("outputs")
        if outputs is None:
            return []
        if self._has_bare_output(is_scale):
            return [self._slot(outputs, (key,))]
        return [self._slot(value, (key, index)) for index, value in enumerate(outputs)]

    def count_outputs(self, is_scale: bool) -> int:
        if self.outputs is None:
            return 0
        return 1 if self._has_bare_output(is_scale) else len(self.outputs)

    def _has_bare_output(self, is_scale: bool) -> bool:
        if not isinstance(self.outputs, list):
            return True
        return not is_scale and _is_one_tensor(self.outputs)

    def sides(self, is_scale: bool) -> list[Slot]:
        """Every input and output, dead or not."""
        key = self.key("inputs")
        inputs = [self._slot(value, (key, index)) for index, value in enumerate(self.inputs)]
        return inputs + self.output_slots(is_scale)

    def live_slots(self, is_scale: bool) -> Iterator[Slot]:
        """All but the dead slots: placeholders, uninitialised memory, and what no reader uses."""
        kind = self.kind
        if kind != EXPERT:  # the fused kernel takes only an expert's weight
            outputs = self.output_slots(is_scale)
            dead_input = 0 if kind == "softmax" else None
            if kind in BLOCK_MAPPINGS and outputs and not is_scale:
                dead_input = 1
            key = self.key("inputs")
            for index, value in enumerate(self.inputs):
                if index != dead_input:
                    yield self._slot(value, (key, index))
            yield from outputs[:1] if "weight" in self.params and not is_scale else outputs
        yield from self.param_slots()

    def param_slots(self) -> Iterator[Slot]:
        for name, value in self.params.items():
            for step, part in value.items() if isinstance(value, dict) else [(None, value)]:
                yield self._slot(part, ("params", name) if step is None else ("params", name, step))

    def values(self) -> list[Any]:
        """What the live slots hold, among others. Far quicker than slots, which have places."""
        values = []
        for key, each in self.params.items():
            values.append(self.weight if key == "weight" else each)
        if self.kind != EXPERT:
            outputs = self.outputs if type(self.outputs) is list else [self.outputs]
            values += [_unwrapped(each)[0] for each in self.inputs + outputs if each is not None]
        return values

    def form(self, is_scale: bool) -> Hashable:
        """The same for nodes that have the same slots in the same places."""
        outputs = self.count_outputs(is_scale), isinstance(self.outputs, list)
        return tuple(self.raw), len(self.inputs), outputs, tuple(self.params), self.weight_steps

    def _slot(self, value: Any, steps: Path) -> Slot:
        value, inner = _unwrapped(value)
        return Slot(self.name, ("Nodes", self.name, *steps, *inner), value)


def _unwrapped(value: Any) -> tuple[Any, Path]:
    """A lone number without the lists around it, and the steps that lead to it."""
    depth = 0
    while type(value) is list and len(value) == 1:
        value = value[0]
        depth += 1
    return value, (0,) * depth


def _is_one_tensor(outputs: list[Any]) -> bool:
    """2024 files have a bare `[[x]]` where later ones have a list of them."""
    first = outputs[0] if outputs else [[]]
    return not isinstance(first, list) or (bool(first) and not isinstance(first[0], list))
