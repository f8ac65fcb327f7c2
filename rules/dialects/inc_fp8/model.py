"""A measurement file, with the greatest value seen in each slot, or the scales made from one."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from math import inf, isnan
from statistics import median
from typing import Any

from qlint.analysis.voting import majority
from qlint.api import (
    Context,
    Encoding,
    Fields,
    FileState,
    Inventory,
    Item,
    Model,
    Payload,
    Tensor,
    Trait,
)
from qlint.rules.dialects.inc_fp8.file_names import FileName, parse_file_name, rank_sets
from qlint.rules.dialects.inc_fp8.nodes import MOE_KINDS, Expert, Node, Slot, expert_of

NODES = ("Nodes",)
_BARE_SCALE = Fields(scale=())

_BARE_VALUE = Fields(shape=(), dtype=(), scale=())


class Calibration(Model):
    has_values = False
    describes_source = True

    def __init__(self, context: Context) -> None:
        self.severities = {"byte-order-mark": "error"}
        self.file_name = parse_file_name(context.name)
        self.mode: str | None = context.get(("Mode",))
        self.is_scale = self.mode == "Scale"
        # The shape observer's files can be labelled DynamicRange, but hold dimensions.
        holds_shapes = self.file_name is not None and self.file_name.observer == "shape"
        self.is_measurement = self.mode == "DynamicRange" and not holds_shapes
        #: Those that failed the schema too.
        self.names = context.members(NODES).keys()
        self.complete = context.get(NODES) is not None
        self.nodes = {
            name: Node(name, raw)
            for name, raw in context.members(NODES).items()
            if self.complete or context.valid((*NODES, name))
        }
        self.by_kind: dict[str, list[Node]] = defaultdict(list)
        for node in self.nodes.values():
            self.by_kind[node.kind].append(node)
        self.ranks = self._rank_set(context)
        if self.is_measurement and not (self.file_name and self.file_name.method):
            self.payloads = [self._npz_twin(rank) for rank in self._ranks_to_look_at(context)]

    def _rank_set(self, context: Context) -> list[FileName]:
        """The files of this run that are in the folder, lowest rank first."""
        own = self.file_name
        if own is None or not own.has_valid_rank:
            return [own] if own else []
        sets = context.neighbours.remember(rank_sets, lambda: rank_sets(context.neighbours.names()))
        ranks = sets.get(own.set_key, [])
        return ranks if context.name in context.neighbours.names() else [own]

    def _ranks_to_look_at(self, context: Context) -> list[FileName]:
        """If all is well with the run's `.npz` files, each rank need only name its own."""
        if len(self.ranks) < 2 or self.file_name is None:
            return self.ranks
        key = "twins", self.ranks[0].text, context.payloads
        is_well = context.neighbours.remember(key, lambda: self._has_all_twins_or_none(context))
        return [self.file_name] if is_well else self.ranks

    def _has_all_twins_or_none(self, context: Context) -> bool:
        states = {context.neighbours.state(f"{rank.stem}.npz") for rank in self.ranks}
        if all(state.kind == "file" for state in states):
            return True
        has_no_sign = not any(".npz" in name.lower() for name in context.neighbours.names())
        return has_no_sign and states == {FileState("missing")} and context.payloads == "auto"

    def _npz_twin(self, rank: FileName) -> Payload:
        """All are reported at the first rank, so that the set gets one finding."""
        return Payload(f"{rank.stem}.npz", ("Mode",), file=self.ranks[0].text)

    def rank_files(self, context: Context) -> list[str]:
        return [rank.text for rank in self.ranks]

    def siblings(self, context: Context) -> Inventory:
        """This rank's nodes. Their slots are their traits."""
        items = [
            Item(name, "activation", Tensor(name, node.at)) for name, node in self.nodes.items()
        ]
        if self.is_scale:
            items = [each._replace(encoding=Encoding(each.name, each.written.at)) for each in items]
        return Inventory(items, complete=self.complete)

    def traits(self, item: Item, context: Context) -> dict[str, Trait]:
        return self._traits[item.name]

    @cached_property
    def _traits(self) -> dict[str, dict[str, Trait]]:
        """Both the layers and the ranks are compared by them. Nodes of one form share theirs."""
        forms = [node.form(self.is_scale) for node in self.nodes.values()]
        examples = dict(zip(forms, self.nodes.values(), strict=True))
        traits = {form: self._traits_of(node) for form, node in examples.items()}
        return {name: traits[form] for name, form in zip(self.nodes, forms, strict=True)}

    def _traits_of(self, node: Node) -> dict[str, Trait]:
        traits = {key: Trait(("params", key)) for key in node.params}
        for slot in node.sides(self.is_scale):
            traits[_slot_name(slot)] = Trait(slot.at[2:4])
        if self.is_measurement and "weight" in node.params:
            traits["weight"] = Trait(("params", "weight", *node.weight_steps), has_magnitude=True)
        return traits

    def magnitude(self, item: Item) -> float | None:
        node = self.nodes[item.name]
        if not _is_positive(node.weight):
            return None
        # Training may leave an expert unused, and then its weights decay to nearly 0.
        weight: float = node.weight
        return max(weight, self._usual_expert_weight) if node.is_of_expert else weight

    def sets_apart(self, name: str, context: Context) -> bool:
        """A layer may have fewer experts, and an expert is only recorded if a token reached it."""
        if name not in self.nodes:
            expert = expert_of(name)
            return expert is not None and expert not in self._experts
        return name in self._unusual_blocks

    @cached_property
    def _experts(self) -> set[Expert]:
        return set(filter(None, map(expert_of, self.nodes)))

    @cached_property
    def _unusual_blocks(self) -> set[str]:
        """The modules that have another number of experts than most."""
        counts = Counter(expert.block for expert in self._experts)
        usual = majority(counts.values()) if counts else 0
        return {block for block, count in counts.items() if count != usual}

    @cached_property
    def _usual_expert_weight(self) -> float:
        weights = (node.weight for node in self.nodes.values() if node.is_of_expert)
        return float(median(filter(_is_positive, weights)))

    def of_kind(self, *kinds: str) -> list[Node]:
        return [node for kind in kinds for node in self.by_kind.get(kind, ())]

    def live_slots(self) -> Iterator[Slot]:
        for node in self.nodes.values():
            yield from node.live_slots(self.is_scale)

    @cached_property
    def unusual_slots(self) -> list[Slot]:
        """The live slots that are not plainly one positive number. Most files have none."""
        return [
            slot
            for node, values in zip(self.nodes.values(), self.values, strict=True)
            if not all(map(_is_positive, values))
            for slot in node.live_slots(self.is_scale)
            if not _is_positive(slot.value)
        ]

    @cached_property
    def values(self) -> list[list[Any]]:
        """Those of each node."""
        return [node.values() for node in self.nodes.values()]

    def is_per_expert(self, slot: Slot) -> bool:
        """A fused MoE has a slot for each expert after its own."""
        side = "input" if self.is_scale else "output"
        at = slot.at
        is_moe = self.nodes[slot.node].kind in MOE_KINDS
        return is_moe and str(at[2]).startswith(side) and at[3:4] not in ((), (0,))

    def encodings(self) -> Iterator[Encoding]:
        return self._encodings_of(self.live_slots())

    def doubtful_encodings(self) -> Iterator[Encoding]:
        return self._encodings_of(self.unusual_slots)

    def _encodings_of(self, slots: Iterable[Slot]) -> Iterator[Encoding]:
        if not self.is_scale:
            return
        for slot in slots:
            per_expert = self.is_per_expert(slot)
            yield Encoding(
                slot.node,
                slot.at,
                _BARE_SCALE,
                slot.value,
                severity="warning" if per_expert else None,
            )

    def inventory(self, context: Context) -> Inventory:
        """The first rank's holds the whole run, with a graph for each rank."""
        if self.ranks and self.ranks[0].text != context.name:
            return Inventory(self._items(None), "part", self.complete, self.ranks[0].text)
        items, complete = self._items(None), self.complete
        for rank in self.ranks[1:]:
            other = context.neighbours.model(rank.text, "rank")
            if isinstance(other, Calibration):
                items += other._items(rank.text)
            complete &= isinstance(other, Calibration) and other.complete
        return Inventory(items, complete=complete, quantization="fp8")

    def _items(self, file: str | None) -> list[Item]:
        if not self.is_scale and not self.is_measurement:
            return []
        name = self.file_name
        graph = f"rank {name.rank}" if name and (name.world or 1) > 1 else ""
        return list(slot_items(self.live_slots(), is_scale=self.is_scale, graph=graph, file=file))


def slot_items(
    slots: Iterable[Slot], *, is_scale: bool, graph: str, file: str | None
) -> Iterator[Item]:
    for slot in slots:
        name = f"{slot.node}.{_slot_name(slot)}"
        yield Item(
            name=name,
            role="weight" if slot.at[2] == "params" else "activation",
            written=Tensor(name, slot.at, _BARE_VALUE),
            graph=graph,
            encoding=Encoding(name, slot.at, _BARE_VALUE, slot.value) if is_scale else None,
            measured=None if is_scale else measured_range(slot.value),
            file=file,
        )


def _slot_name(slot: Slot) -> str:
    """The same for old files, which say `input` and `output`, and may have a bare output."""
    side, *steps = slot.at[2:]
    if side == "params":
        return ".".join(step for step in steps if isinstance(step, str))
    return f"{str(side).removesuffix('s')}s[{steps[0] if steps else 0}]"


def _is_positive(value: Any) -> bool:
    return type(value) is float and 0 < value < inf


def measured_range(value: Any) -> tuple[float, float] | None:
    """The observer keeps only the greatest magnitude, of the tensor or of each channel."""
    numbers = [number for number in _numbers(value) if not isnan(number)]
    return (-max(numbers), max(numbers)) if numbers else None


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, list):
        for each in value:
            yield from _numbers(each)
    elif type(value) in (int, float):
        yield value
