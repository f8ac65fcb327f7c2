"""An ONNX model: every graph in it, with its names resolved."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from qlint.api import Context, Model, Neighbours, Path, Payload
from qlint.rules.dialects.onnx import MODEL_NAME
from qlint.rules.dialects.onnx.graph import Graph, Node, Value, declaration
from qlint.rules.dialects.onnx.inference import Clash, Contradiction, infer_types
from qlint.rules.dialects.onnx.specification import (
    BY_NAME,
    ElementTypeNames,
    attribute_kind,
    domain_name,
)
from qlint.rules.dialects.onnx.stored import EXTERNAL, StoredTensor

Entry = dict[str, Any]

#: Before this IR version, every initializer had to be listed as an input.
_IR_WITH_DEFAULTS = 4
#: By the kind of its attribute, without the "s" of a list.
_CONSTANT_TYPES = {"int": "int64", "float": "float32", "string": "string"}


class Onnx(Model):
    dtypes = ElementTypeNames()
    has_uniform_layers = False
    role = "weight"
    needs_payloads = True

    def __init__(self, context: Context) -> None:
        self.graphs: list[Graph] = []
        self.severities = {
            "unknown-dtype": "warning",
            "payload-path-unsafe": "error",
            "heads-indivisible": "warning",
        }
        self._valid = context.valid
        self.ir_version: int = context.data.get("ir_version", 0)
        self.stored: list[StoredTensor] = []
        self.type_faults: list[Clash | Contradiction] = []
        self._by_op_type: dict[str, list[Node]] = defaultdict(list)
        #: By domain and name.
        self.functions: dict[tuple[str, str], list[Graph]] = defaultdict(list)
        opsets = _opsets(context.data)
        self.main = self._read_graph(context.data["graph"], Graph(("graph",), "", opsets))
        for name, function in context.members(("functions",)).items():
            self._read_function(function, ("functions", name), opsets)
        del self._valid  # the context comes to refer to this model
        self.tensors = [each.as_tensor() for each in self.stored]
        #: The external tensors of each file.
        self.files: dict[str, list[StoredTensor]] = defaultdict(list)
        for each in self.stored:
            if file := each.file:
                self.files[file].append(each)
        self.payloads = [
            Payload(file, (*tensors[0].at, EXTERNAL, "location"), sha1s=_checksums(tensors))
            for file, tensors in self.files.items()
            if "\\" not in file  # such a path has a graver finding of its own
        ]

    def __del__(self) -> None:
        """Nodes and values refer to each other, and the command line does not collect cycles."""
        for node in self.all_nodes():
            node.inputs = node.outputs = []
        for graph in self.graphs:
            graph.subgraphs.clear()

    def nodes(self, *op_types: str) -> list[Node]:
        """The nodes of all graphs with one of these standard or onnxruntime operators."""
        found = (node for op_type in op_types for node in self._by_op_type.get(op_type, ()))
        return [node for node in found if node.is_a(*op_types)]

    def all_nodes(self) -> Iterator[Node]:
        return (node for graph in self.graphs for node in graph.nodes)

    def function_of(self, node: Node) -> list[Graph]:
        """The function that a node calls, with its overloads. Empty if it calls none."""
        return self.functions.get((node.domain, node.op_type), [])

    def running_graphs(self) -> list[Graph]:
        """All but the functions that nothing calls, which onnxruntime does not look into."""
        graphs, called = [self.main], set()
        for graph in graphs:
            graphs += graph.subgraphs
            for node in graph.nodes if self.functions else ():
                if (node.domain, node.op_type) not in called:
                    called.add((node.domain, node.op_type))
                    graphs += self.function_of(node)
        return graphs

    def _read_function(self, entry: Entry, at: Path, opsets: Mapping[str, int]) -> None:
        # onnxruntime puts the body in place of each call, where the model's opsets hold.
        graph = Graph(at, str(at[-1]), {**_opsets(entry), **opsets})
        as_graph = {
            side: {index: {"name": name} for index, name in enumerate(entry.get(side, ()))}
            for side in ("input", "output")
        }
        self._read_graph(entry | as_graph, graph)
        self.functions[domain_name(entry.get("domain", "")), entry.get("name", "")].append(graph)

    def _read_graph(self, entry: Entry, graph: Graph) -> Graph:
        at = graph.at
        self.graphs.append(graph)
        graph.inputs, graph.outputs, infos = (
            [declaration(each, (*at, field, key)) for key, each in entry.get(field, {}).items()]
            for field in ("input", "output", "value_info")
        )
        self._define_initializers(entry, at, graph)
        self._define_inputs(graph)
        for key, each in entry.get("node", {}).items():
            self._define_node(Node((*at, "node", key), each, graph), graph)
        # Of two declarations, onnxruntime goes by that of an input or an output.
        for declared in (*infos, *graph.outputs, *graph.inputs):
            value = graph.values.get(declared.name)
            if value and (declared.dtype or declared.shape is not None):
                value.declared = declared
                if not value.constant:
                    value.dtype = value.dtype if value.stored else declared.dtype
                    value.shape = declared.shape
        for node in graph.nodes:
            node.inputs = [
                graph.find(name) if name else None for name in node.entry.get("input", ())
            ]
        self.type_faults += infer_types(graph)
        for node in graph.nodes:
            self._read_subgraphs(node, graph)
        return graph

    def _define_initializers(self, entry: Entry, at: Path, graph: Graph) -> None:
        for key, each in entry.get("initializer", {}).items():
            value = _define(Value(each.get("name", ""), (*at, "initializer", key)), graph)
            _fill(value, self._store(value.name, value.at, each, graph))
        for key, each in entry.get("sparse_initializer", {}).items():
            name = each.get("values", {}).get("name", "")
            value = _define(Value(name, (*at, "sparse_initializer", key)), graph)
            self._store_sparse(name, value.at, each, graph)

    def _define_inputs(self, graph: Graph) -> None:
        listed = set()
        for declared in graph.inputs:
            default = graph.values.get(declared.name)
            if default is None or declared.name in listed:
                _define(Value(declared.name, declared.at), graph)
            elif self.ir_version >= _IR_WITH_DEFAULTS:
                default.constant = None
            listed.add(declared.name)

    def _define_node(self, node: Node, graph: Graph) -> None:
        graph.nodes.append(node)
        self._by_op_type[node.op_type].append(node)
        node.outputs = [
            _define(Value(name, (*node.at, "output", index), node), graph) if name else None
            for index, name in enumerate(node.entry.get("output", ()))
        ]
        constant = node.outputs[0] if node.outputs and node.is_a("Constant") else None
        for key, attribute in node.attributes.items():
            at = (*node.at, "attribute", key)
            name = constant.name if constant else f"{node.name}.{key}"
            stored = None
            if "t" in attribute:
                stored = self._store(name, (*at, "t"), attribute["t"], graph)
            if "sparse_tensor" in attribute:
                self._store_sparse(name, (*at, "sparse_tensor"), attribute["sparse_tensor"], graph)
            for index, each in enumerate(attribute.get("tensors", ())):
                self._store(f"{name}.{index}", (*at, "tensors", index), each, graph)
            is_first = key == next(iter(node.attributes))  # onnxruntime reads no other
            if constant and is_first and "ref_attr_name" not in attribute:
                kind = attribute_kind(attribute) or "tensor"
                constant.dtype = _CONSTANT_TYPES.get(kind.removesuffix("s"))
                if constant.dtype in (None, "float32"):
                    _fill(
                        constant,
                        stored if kind == "tensor" else _plain_floats(name, at, attribute, graph),
                    )

    def _read_subgraphs(self, node: Node, outer: Graph) -> None:
        for key, attribute in node.attributes.items():
            bodies: dict[Path, Entry] = {("g",): attribute["g"]} if "g" in attribute else {}
            for index, each in enumerate(attribute.get("graphs", ())):
                bodies["graphs", index] = each
            for place, body in bodies.items():
                label = "/".join(map(str, [outer.label, node.name, key, *place[1:]])).lstrip("/")
                at = (*node.at, "attribute", key, *place)
                inner = Graph(at, label, outer.opsets, outer, node)
                outer.subgraphs.append(self._read_graph(body, inner))

    def _store(self, name: str, at: Path, entry: Entry, graph: Graph) -> StoredTensor | None:
        if not self._valid(at):
            self.complete = False
            return None
        self.stored.append(StoredTensor(name, at, entry, graph.label))
        return self.stored[-1]

    def _store_sparse(self, name: str, at: Path, entry: Entry, graph: Graph) -> None:
        for part, label in (("values", name), ("indices", f"{name}.indices")):
            if part in entry:
                self._store(label, (*at, part), entry[part], graph)


def _checksums(tensors: list[StoredTensor]) -> list[tuple[str, Path]]:
    """Each tensor may state that of its whole file."""
    return [
        (each.external["checksum"], (*each.at, EXTERNAL, "checksum"))
        for each in tensors
        if each.external.get("checksum")
    ]


def _opsets(entry: Entry) -> dict[str, int]:
    """Of a domain that is imported twice, onnxruntime takes the last version."""
    imports = entry.get("opset_import", {})
    return {domain.partition("#")[0]: version for domain, version in imports.items()}


def _define(value: Value, graph: Graph) -> Value:
    first = graph.values.setdefault(value.name, value)
    if first is not value:
        graph.repeats.append((first, value))
    return value


def _fill(value: Value, stored: StoredTensor | None) -> None:
    if stored:
        value.stored = value.constant = stored
        value.dtype = stored.dtype if stored.dtype in BY_NAME else None
        value.shape = stored.shape


def _plain_floats(name: str, at: Path, attribute: Entry, graph: Graph) -> StoredTensor | None:
    """The `value_float` or `value_floats` of a Constant, as the tensor that it stands for."""
    if at[-1] not in ("value_float", "value_floats"):
        return None
    entry: Entry = {"data_type": "float32"}
    if at[-1] == "value_floats":
        runs = entry["float_data"] = attribute.get("floats", [])
        entry["dims"] = [sum(run["length"] // (4 if run["packed"] else 5) for run in runs)]
    stored = StoredTensor(name, at, entry, graph.label)
    stored.is_tensor = False
    stored.literal = None if "dims" in entry else attribute.get("f", 0.0)
    return stored


def model_names(neighbours: Neighbours) -> list[str]:
    """The ONNX files of the folder, in order."""

    def find() -> list[str]:
        return sorted(name for name in neighbours.names() if re.fullmatch(MODEL_NAME, name, re.I))

    return neighbours.remember(model_names, find)
