"""Single edits of onnx's own test models, judged by qlint, `onnx.checker` and onnxruntime.

As a program, takes the number of edits for each model and prints the figures for all of them.
"""

import importlib
import random
import sys
import tempfile
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from itertools import islice
from pathlib import Path

import numpy
import onnx
import onnxruntime
from onnx import AttributeProto, TensorProto, helper
from onnx.backend.test.case import node as node_cases

import qlint

VALUES = [1, 0.5, "a", [1], [0.5], ["a"]]
DTYPES = [helper.np_dtype_to_tensor_dtype(numpy.dtype(code)) for code in "fedbq?"]
_SCHEMAS = onnx.defs.get_all_schemas_with_history()
#: The outcomes that are faults of qlint's.
WRONG = ("missed", "false alarm")


def node_models(*modules):
    """By name. Importing a module of onnx's makes its cases."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for name in modules:
            importlib.import_module(f"{node_cases.__name__}.{name}")
        cases = node_cases._NodeTestCases if modules else node_cases.collect_testcases(None)
    return {case.name: case.model for case in cases}


def stored_models():
    folder = Path(onnx.__file__).parent / "backend" / "test" / "data"
    return {
        str(path.relative_to(folder)): onnx.load(path) for path in sorted(folder.rglob("*.onnx"))
    }


def in_function(model):
    """The same model, with its nodes in a function."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    graph = result.graph
    inputs = list(dict.fromkeys(each.name for each in [*graph.input, *graph.initializer]))
    outputs = [each.name for each in graph.output]
    body = helper.make_function("local", "Body", inputs, outputs, graph.node, model.opset_import)
    result.functions.append(body)
    result.opset_import.add(domain="local", version=1)
    result.ir_version = max(result.ir_version, 8)
    del graph.node[:]
    graph.node.append(helper.make_node("Body", inputs, outputs, domain="local"))
    return result


def _graphs(graph):
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from _graphs(attribute.g)


@cache
def _attribute_names(op_type):
    """In any opset."""
    return sorted({name for each in _SCHEMAS if each.name == op_type for name in each.attributes})


class Edits:
    """Each method makes one edit. It raises IndexError if the model has no place for it."""

    def __init__(self, model, rng):
        self.model, self.rng, self.pick = model, rng, rng.choice
        self.graphs = list(_graphs(model.functions[0] if model.functions else model.graph))
        self.graph = self.pick(self.graphs)
        self.node = self.pick(self.graph.node)

    def _place(self, values):
        return self.pick(range(len(values)))

    def _any_name(self):
        graph = self.pick(self.graphs)
        inputs = [getattr(each, "name", each) for each in graph.input]
        return self.pick(inputs + [name for node in graph.node for name in node.output])

    def _declaration(self):
        graph = self.graph if isinstance(self.graph, onnx.GraphProto) else self.model.graph
        return self.pick(self.pick([graph.input, graph.output]))

    def attribute_added(self):
        name = self.pick([*_attribute_names(self.node.op_type), "extra", "__note"])
        self.node.attribute.append(helper.make_attribute(name, self.pick(VALUES)))

    def attribute_dropped(self):
        del self.node.attribute[self._place(self.node.attribute)]

    def attribute_retyped(self):
        attribute = self.pick(self.node.attribute)
        attribute.CopyFrom(helper.make_attribute(attribute.name, self.pick(VALUES)))

    def attribute_mislabelled(self):
        self.pick(self.node.attribute).type = self.rng.randrange(9)

    def attribute_emptied(self):
        attribute = self.pick(self.node.attribute)
        attribute.CopyFrom(AttributeProto(name=attribute.name, type=attribute.type))

    def attribute_repeated(self):
        self.node.attribute.append(self.pick(self.node.attribute))

    def input_dropped(self):
        del self.node.input[self._place(self.node.input)]

    def input_omitted(self):
        self.node.input[self._place(self.node.input)] = ""

    def input_added(self):
        self.node.input.append(self.pick([*self.node.input, ""]))

    def input_renamed(self):
        self.node.input[self._place(self.node.input)] = self.pick(["lost", self._any_name()])

    def input_retyped(self):
        tensors = [each for each in self.model.graph.input if each.type.HasField("tensor_type")]
        self.pick(tensors).type.tensor_type.elem_type = self.pick(DTYPES)

    def output_dropped(self):
        del self.node.output[self._place(self.node.output)]

    def output_added(self):
        self.node.output.append(self.pick(["extra", ""]))

    def name_taken(self):
        """A value gets the name of another, also where it is read."""
        old, new = self.pick(self.node.output), self._any_name()
        for graph in _graphs(self.graph):
            for names in (side for node in graph.node for side in (node.input, node.output)):
                names[:] = [new if name == old else name for name in names]
            for each in graph.output:
                if getattr(each, "name", None) == old:
                    each.name = new

    def result_renamed(self):
        self.pick(self.pick(self.graphs[1:]).output).name = self._any_name()

    def operator_renamed(self):
        self.node.op_type += "s"

    def nodes_reversed(self):
        self.graph.node.reverse()

    def graph_unnamed(self):
        self.pick(self.graphs[1:] or [self.model.graph]).name = ""

    def declaration_untyped(self):
        self._declaration().ClearField("type")

    def declaration_without_dtype(self):
        self._declaration().type.tensor_type.elem_type = TensorProto.UNDEFINED

    def declaration_repeated(self):
        self.graph.input.append(self.pick(self.graph.input))

    def unnamed_input_added(self):
        graph = self.model.graph
        graph.input.append(helper.make_tensor_value_info("", TensorProto.FLOAT, [1]))

    def unnamed_initializer_added(self):
        graph = self.pick(self.graphs[1:] or [self.model.graph])
        graph.initializer.append(helper.make_tensor("", TensorProto.FLOAT, [1], [1]))

    def opset_lowered(self):
        self._set_opset(self.pick(range(7, self.model.opset_import[0].version)))

    def opset_raised(self):
        self._set_opset(self.pick(range(self.model.opset_import[0].version + 1, 26)))

    def function_opset_lowered(self):
        imported = self.pick(self.model.functions).opset_import[0]
        imported.version = self.pick(range(7, imported.version))

    def function_calls_itself(self):
        self.pick(self.model.functions).node.append(
            helper.make_node("Body", self.model.functions[0].input, ["again"], domain="local")
        )
        self.model.functions[0].opset_import.add(domain="local", version=1)

    def _set_opset(self, version):
        for owner in (self.model, *self.model.functions):
            if owner.opset_import[0].domain:
                raise IndexError
            owner.opset_import[0].version = version


EDITS = [name for name in vars(Edits) if not name.startswith("_")]


def checker_refusal(model):
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:
        return str(error)
    return None


def runtime_refusal(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:
        return str(error)
    return None


def errors(model, folder):
    path = Path(folder, "model.onnx")
    path.write_bytes(model.SerializeToString())
    report = qlint.lint(str(path))
    assert report.errors == []
    return [each.rule for each in report.findings if each.severity == "error"]


def edited(model, edit, rng):
    """None if the edit has no place in the model."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    try:
        getattr(Edits(result, rng), edit)()
    except IndexError:
        return None
    return result


def outcome(model, folder):
    found, by_runtime = errors(model, folder), runtime_refusal(model)
    if by_runtime is None:
        # These faults show only once the model runs.
        at_run = {"scale-count-mismatch", "quant-shape-mismatch", "block-axis-out-of-range"}
        if found == ["duplicate-tensor"]:
            return "loads, with one of two values of a name"
        return "false alarm" if set(found) - at_run else "loads"
    if checker_refusal(model):
        return "both refuse" if found else "missed"
    return "only onnxruntime refuses, " + ("found" if found else "not found")


def trials(name, model, edits, folder):
    """Each edit with its outcome. None unless both accept the model as it is."""
    if checker_refusal(model) or runtime_refusal(model):
        return []
    rng = random.Random(name)
    results = ((edit, edited(model, edit, rng)) for edit in rng.sample(EDITS, len(EDITS)))
    made = islice((each for each in results if each[1]), edits)
    return [(edit, outcome(result, folder)) for edit, result in made]


def main(edits):
    models, counts = node_models() | stored_models(), Counter()
    with tempfile.TemporaryDirectory() as folder:
        blocked = {name: rules for name in models if (rules := errors(models[name], folder))}
        print(len(models), "models, with errors in", blocked, flush=True)
        models |= {f"{name} in a function": in_function(models[name]) for name in list(models)[::8]}
        pool = ProcessPoolExecutor(1)  # some edits crash onnxruntime
        for name, model in models.items():
            try:
                results = pool.submit(trials, name, model, edits, folder).result()
            except BrokenProcessPool:
                pool, results = ProcessPoolExecutor(1), [("", "onnxruntime crashed")]
            for edit, result in results:
                counts[result] += 1
                if result in WRONG:
                    print(result, name, edit, flush=True)
        pool.shutdown()
    print(dict(counts))


if __name__ == "__main__":
    main(int(sys.argv[1]))
