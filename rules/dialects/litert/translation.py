"""LiteRT models in the terms that the shared checks ask for."""

from collections.abc import Iterator

from qlint.api import DTYPES, Aspect, Context, Inventory, Item, Packing, Role, Setting, Values
from qlint.rules.dialects.litert.graph import Graph, Value, element
from qlint.rules.dialects.litert.model import Litert, Member, as_tensor, has_wrong_size
from qlint.rules.dialects.litert.reading import Entry

#: Plain integers of no more values than this are a shape or an index, and no weight.
_LARGEST_LITERAL = 64
#: The inventory holds this many scales of channels, so that it does not grow with the weights.
_MOST_SCALES = 1 << 18
_SIDES: dict[Role, str] = {"input": "inputs", "output": "outputs"}


class TranslatedLitert(Litert):
    def inventory(self, context: Context) -> Inventory:
        items = []
        room = _MOST_SCALES
        for member in self.models:
            signatures = _signatures(member)
            homes: dict[int, Graph] = {}
            for index, graph in enumerate(member.graphs):
                label = _label(member, index, signatures)
                packings = _packings(graph)
                for value in filter(None, graph.values):
                    # The graphs of a language model share their weights, which count once.
                    is_first = not value.nbytes or homes.setdefault(value.start, graph) is graph
                    if value.is_constant and is_first and not _is_literal(value):
                        room -= value.scale_count
                        item = self._item(value, label, has_room=room >= 0)
                        if value.nbytes:
                            item = item._replace(
                                nbytes=value.nbytes, payload=context.name, start=value.start
                            )
                        items.append(item._replace(packing=packings.get(value)))
                if index == 0 or index in signatures:
                    items += self._ports(graph, label, signatures.get(index, {}))
        return Inventory(items, complete=self.complete)

    def _item(self, value: Value, graph: str, *, has_room: bool = True) -> Item:
        has_encoding = value.is_quantized and (has_room or value.scale_count == 1)
        item = self.item(as_tensor(value), encoding=value.encoding() if has_encoding else None)
        return item._replace(graph=graph)

    def _ports(self, graph: Graph, label: str, signature: Entry) -> Iterator[Item]:
        """Under their names in the signature, which outlast those of the tensors."""
        for role, side in _SIDES.items():
            names = {
                each.get("tensor_index", 0): each.get("name") for each in signature.get(side, ())
            }
            for index in dict.fromkeys(graph.entry.get(side, ())):
                if value := element(graph.values, index):
                    item = self._item(value, label)
                    item = item._replace(name=names.get(index) or value.name, role=role)
                    if -1 in (sizes := value.entry.get("shape_signature", ())):
                        item = item._replace(shape=tuple(None if n < 0 else n for n in sizes))
                    yield item

    def siblings(self, context: Context) -> Inventory:
        """The converter merges equal constants and joins names, so no layer witnesses another."""
        return Inventory(())

    def locate_values(self, context: Context) -> Iterator[Values]:
        """A scalar is left out: it may be a bound or a filler. Shared bytes are read once."""
        weights = _weights(self)
        packings = {value: each for g in self.graphs for value, each in _packings(g).items()}
        end = 0
        for value in sorted(self.values, key=lambda value: value.start):
            length = value.needed_bytes
            if not value.nbytes or not length or value.elements < 2 or has_wrong_size(value):
                continue
            if value.start >= end and not context.reported((*value.at, "type")):
                end = value.start + length
                item = self.item(as_tensor(value))._replace(packing=packings.get(value))
                ranges = [(context.name, value.start, length)]
                yield Values(item, DTYPES[value.dtype], ranges, is_weight=value in weights)

    def aspects(self, context: Context) -> Iterator[Aspect]:
        for value in self.values:
            if size := value.quantization.get("details", {}).get("block_size"):
                at = (*value.quantization_at, "details", "block_size")
                yield Aspect("block_size", Setting(size, at), tensor=value.name)


def _signatures(member: Member) -> dict[int, Entry]:
    return {each.get("subgraph_index", 0): each for each in member.entry.get("signature_defs", ())}


def _label(member: Member, index: int, signatures: dict[int, Entry]) -> str:
    """Empty for the main graph of a plain model."""
    if index == 0 and len(signatures) < 2:
        return member.name
    own = signatures.get(index, {}).get("signature_key") or f"subgraph {index}"
    return f"{member.name}/{own}".lstrip("/")


def _is_literal(value: Value) -> bool:
    is_plain = value.dtype in ("int32", "int64") and not value.is_quantized
    return is_plain and value.elements <= _LARGEST_LITERAL


def _packings(graph: Graph) -> dict[Value, Packing]:
    """The scales and zero points of a blockwise weight are tensors of their own."""
    packings = {}
    for value in filter(None, graph.values):
        blocks = value.quantization.get("details")
        if blocks is not None and value.dtype in DTYPES:
            packings[value] = Packing(value.name, True, value.shape, DTYPES[value.dtype].bits)
            parts = graph.resolve([blocks.get("scales", 0), blocks.get("zero_points", 0)])
            packings |= {part: Packing(value.name) for part in parts if part and part.is_constant}
    return packings


def _weights(model: Litert) -> set[Value]:
    """By their use, since names say little. The factor of a LoRA may well be zero."""
    sources = {each.output: each.input(0) for each in model.operators if each.kind == "DEQUANTIZE"}
    used = [each.input(1) for each in model.operators if "channel_axis" in each.needs]
    weights = {sources.get(value) or value for value in used if value}
    for graph in model.graphs:
        weights.update(_packings(graph))
    return {value for value in weights if "lora" not in value.name.lower()}
