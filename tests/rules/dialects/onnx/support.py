"""Writing a model, and asking qlint and onnxruntime what they make of it."""

import numpy
import onnx
import onnxruntime

from tests.rules.dialects.onnx.examples import parse
from tests.support import found, write

NAME = "model.onnx"
#: What onnxruntime does with a model. A fault that it runs is a silent one.
RUNS, FAILS = True, False
#: Which faults it runs differs between releases, and Python 3.10 has none after 1.23.
IS_RECENT = tuple(map(int, onnxruntime.__version__.split(".")[:2])) >= (1, 32)


def model(graph, opset=21, ir=10, microsoft=True):
    """From a graph in ONNX's text syntax, without its name."""
    imports = f'"": {opset}' + ', "com.microsoft": 1' * microsoft
    return parse(f"<ir_version: {ir}, opset_import: [{imports}]> net {graph}")


def tensor(dtype, shape, name, value=1):
    """An initializer that repeats one value, in the text syntax."""
    count = int(numpy.prod(shape))
    count = (count + 1) // 2 if dtype.endswith("int4") else count
    dims = str(list(shape)) if shape else ""
    return f"{dtype}{dims} {name} = {{{', '.join([str(value)] * count)}}}"


def save(content, name=NAME):
    if isinstance(content, str):
        content = model(content)
    write({name: content if isinstance(content, bytes) else content.SerializeToString()})


def findings(content=None, **options):
    """Those of the working folder, as "E rule pointer", with the file only if it is another."""
    if content is not None:
        save(content)
    return [each.replace(f"{NAME}#", "").rstrip() for each in found(**options)]


def run(path=NAME, optimized=False):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    if not optimized:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    feeds = {}
    for each in session.get_inputs():
        type_id = onnx.TensorProto.DataType.Value(each.type[len("tensor(") : -1].upper())
        shape = [size if isinstance(size, int) else 1 for size in each.shape]
        feeds[each.name] = numpy.ones(shape, onnx.helper.tensor_dtype_to_np_dtype(type_id))
    return session.run(None, feeds)


def runs(path=NAME):
    try:
        run(path)
    except Exception as error:
        if not type(error).__module__.startswith("onnxruntime") and type(error) is not RuntimeError:
            raise
        return False
    return True


def check(content, expected, outcome=None):
    """`expected` is one finding, or None for a clean model, which onnxruntime must run."""
    assert findings(content) == ([expected] if expected else [])
    if not expected:
        assert runs()
    elif IS_RECENT:
        assert runs() is outcome
