"""Layers models. tests/integration/test_real_tfjs.py holds the rules against the real loader."""

import pytest

from qlint.api.paths import to_pointer
from tests.fuzz.targets import all_paths
from tests.support import DELETE, edited, found_in, lint, skipped, write

NAME = "model.json"
LAYERS, WEIGHTS = "/modelTopology/config/layers", "/weightsManifest/0/weights"
INPUT, CONV, NORM, POOL, FLAT, DENSE = (f"{LAYERS}/{index}/config" for index in range(6))


def layer(class_name, name, **config):
    return {"class_name": class_name, "config": {"name": name, **config}}


def model_of(topology, shapes):
    weights = [{"name": name, "shape": shape, "dtype": "float32"} for name, shape in shapes.items()]
    return {
        "modelTopology": topology,
        "weightsManifest": [{"paths": ["w.bin"], "weights": weights}],
    }


def sequential(input_shape, *layers, name="net"):
    first = layer("InputLayer", f"{name}_input", batch_input_shape=[None, *input_shape])
    return layer("Sequential", name, layers=[first, *layers])


def classifier():
    topology = sequential(
        [8, 7, 3],
        layer("Conv2D", "block/conv", filters=4, kernel_size=[3, 2]),
        layer("BatchNormalization", "norm", axis=[3], center=False, scale=False),
        layer("MaxPooling2D", "pool", pool_size=[2, 2]),
        layer("Flatten", "flat"),
        layer("Dense", "out", units=5, activation="hard_sigmoid"),
    )
    shapes = {
        "block/conv/kernel": [3, 2, 3, 4],
        "block/conv/bias": [4],
        "norm/moving_mean": [4],
        "norm/moving_variance": [4],
        "out/kernel": [36, 5],
        "out/bias": [5],
    }
    return model_of(topology, shapes)


def misshapen(index):
    return f"E tensor-shape-mismatch {WEIGHTS}/{index}/shape"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({f"{DENSE}/units": 5.0}, None),
        ({f"{DENSE}/units": 6}, f"E tensor-shape-mismatch {DENSE}/units"),
        ({f"{CONV}/filters": 5}, f"E tensor-shape-mismatch {CONV}/filters"),
        ({f"{CONV}/kernel_size": 3}, misshapen(0)),
        ({f"{CONV}/kernel_size": DELETE, f"{CONV}/kernelSize": [3, 2]}, None),
        ({f"{INPUT}/batch_input_shape/3": 1}, misshapen(0)),
        ({f"{INPUT}/batch_input_shape/1": 16}, misshapen(4)),
        ({f"{CONV}/padding": "same"}, misshapen(4)),
        ({f"{CONV}/data_format": "channels_first"}, misshapen(0)),
        ({f"{CONV}/data_format": "channels_first", f"{INPUT}/batch_input_shape/1": 3}, None),
        ({f"{WEIGHTS}/2/shape": [5]}, misshapen(2)),
        ({f"{WEIGHTS}/5/shape": [5, 1]}, misshapen(5)),
        ({f"{WEIGHTS}/5": DELETE}, f"E tensor-missing {DENSE}/name"),
        ({f"{WEIGHTS}/5": DELETE, f"{DENSE}/use_bias": False}, None),
        ({f"{WEIGHTS}/5/shape": None}, f"E schema-violation {WEIGHTS}/5/shape"),
        ({f"{DENSE}/use_bias": False}, f"E topology-mismatch {WEIGHTS}/5/name"),
        ({f"{WEIGHTS}/5/name": "net/out/bias"}, f"E topology-mismatch {WEIGHTS}/5/name"),
        ({f"{WEIGHTS}/5/name": "out/offset"}, f"E topology-mismatch {WEIGHTS}/5/name"),
        ({f"{WEIGHTS}/5/name": "out/kernel"}, f"E duplicate-tensor {WEIGHTS}/5/name"),
        ({f"{WEIGHTS}/5/name": "out/cell/bias"}, None),
        ({f"{DENSE}/name": DELETE}, f"W topology-mismatch {WEIGHTS}/4/name"),
        ({"/weightsManifest": DELETE, "/format": "layers-model"}, None),
        (
            {f"{INPUT}/batch_input_shape": DELETE, f"{INPUT}/batch_shape": [None, 8, 7, 3]},
            f"E topology-mismatch {INPUT}/batch_shape",
        ),
        ({f"{INPUT}/batch_input_shape": DELETE}, f"E layer-unsupported {INPUT}/name"),
        ({f"{DENSE}/units": 0}, f"E layer-unsupported {DENSE}/units"),
        ({f"{CONV}/kernel_size": [3]}, f"E layer-unsupported {CONV}/kernel_size"),
        ({f"{CONV}/groups": 1}, None),
        ({f"{CONV}/groups": 3, f"{WEIGHTS}/0/shape/2": 1}, f"E layer-unsupported {CONV}/groups"),
        ({f"{LAYERS}/4/class_name": "Lambda"}, f"W layer-class-unknown {LAYERS}/4/class_name"),
        ({f"{LAYERS}/5/class_name": "Mine"}, f"W layer-class-unknown {LAYERS}/5/class_name"),
        ({f"{DENSE}/activation": "silu"}, f"W layer-class-unknown {DENSE}/activation"),
        ({f"{DENSE}/kernel_regularizer": {"class_name": "L1L2"}}, None),
        (
            {f"{DENSE}/kernel_regularizer": {"class_name": "L2"}},
            f"W layer-class-unknown {DENSE}/kernel_regularizer/class_name",
        ),
        ({f"{DENSE}/kernel_initializer": "glorot_uniform"}, None),
    ],
)
def test_one_edit(changes, expected):
    assert found_in(NAME, edited(classifier(), changes)) == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("layers", "key"),
    [
        ([layer("GRU", "a", units=2, reset_after=True)], "reset_after"),
        (
            [layer("SeparableConv2D", "a", filters=2, kernel_size=1, kernel_initializer="ones")],
            "kernel_initializer",
        ),
        ([layer("Dense", "my layer", units=2)], "name"),
        ([layer("Dense", "a", units=2), layer("Dense", "a", units=2)], "name"),
    ],
)
def test_what_the_loader_cannot_build(layers, key):
    model = {"format": "layers-model", "modelTopology": sequential([4, 4], *layers)}
    assert found_in(NAME, model) == [f"E layer-unsupported {LAYERS}/{len(layers)}/config/{key}"]


def wrapped():
    lstm = layer("LSTM", "lstm", units=2, return_sequences=True, use_bias=False)
    topology = sequential(
        [6, 3],
        layer("Bidirectional", "both", layer=lstm),
        layer("TimeDistributed", "each", layer=layer("Dense", "inner", units=5, use_bias=False)),
        sequential([6, 5], layer("Dense", "nested", units=7, use_bias=False), name="block"),
    )
    shapes = {
        f"both/{way}_lstm/lstm_cell/{name}": shape
        for way in ("forward", "backward")
        for name, shape in (("kernel", [3, 8]), ("recurrent_kernel", [2, 8]))
    }
    return model_of(topology, shapes | {"each/kernel": [4, 5], "nested/kernel": [5, 7]})


@pytest.mark.parametrize("index", range(6))
def test_wrappers_and_nested_models(index):
    assert found_in(NAME, wrapped()) == []
    assert found_in(NAME, edited(wrapped(), {f"{WEIGHTS}/{index}/shape/0": 9})) == [
        misshapen(index)
    ]


def functional():
    def called(each, *sources):
        calls = [[[name, 0, 0, {}] for name in sources]] if sources else []
        return {**each, "name": each["config"]["name"], "inbound_nodes": calls}

    layers = [
        called(layer("InputLayer", "x", batch_input_shape=[None, 3])),
        called(layer("Concatenate", "twice"), "x", "x"),
        called(layer("Dense", "out", units=2, use_bias=False), "twice"),
    ]
    ends = {"input_layers": [["x", 0, 0]], "output_layers": [["out", 0, 0]]}
    return model_of(layer("Functional", "net", layers=layers, **ends), {"out/kernel": [6, 2]})


CALLS = f"{LAYERS}/2/inbound_nodes"
OUTPUT = "/modelTopology/config/output_layers/0/0"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, None),
        ({f"{CALLS}/0/0/0": "x"}, misshapen(0)),
        ({f"{CALLS}/0/0/0": "gone"}, f"E layer-unsupported {CALLS}/0/0/0"),
        ({OUTPUT: "gone"}, f"E layer-unsupported {OUTPUT}"),
        ({f"{CALLS}/0": {"args": [], "kwargs": {}}}, f"E layer-unsupported {CALLS}"),
    ],
)
def test_a_functional_model(changes, expected):
    assert found_in(NAME, edited(functional(), changes)) == [expected] * bool(expected)


@pytest.mark.parametrize(
    ("kind", "other", "fits"),
    [
        ("Add", [1, 6], True),
        ("Add", [None, 6], True),
        ("Add", [4, 3], False),
        ("Concatenate", [4, 3], True),
        ("Concatenate", [1, 6], False),
    ],
)
def test_the_inputs_that_a_layer_joins(kind, other, fits):
    model = edited(functional(), {WEIGHTS: []})
    first, join, _ = model["modelTopology"]["config"]["layers"]
    second = edited(first, {"/name": "y", "/config/batch_input_shape": [None, *other]})
    first["config"]["batch_input_shape"] = [None, 4, 6]
    join = edited(join, {"/class_name": kind, "/inbound_nodes/0/1/0": "y"})
    model = edited(model, {LAYERS: [first, second, join], OUTPUT: "twice"})
    expected = [] if fits else [f"E op-shape-mismatch {LAYERS}/2/config/name"]
    assert found_in(NAME, model) == expected


@pytest.mark.parametrize(
    ("changes", "advice"),
    [
        ({f"{WEIGHTS}/5/name": "net/out/bias"}, 'remove "net/"'),
        ({f"{WEIGHTS}/5/name": "out/bais"}, 'did you mean "out/bias"?'),
        ({f"{DENSE}/use_bias": False}, "use_bias set to false"),
        ({f"{DENSE}/units": 6}, "its weights fit units = 5"),
    ],
)
def test_the_help_names_the_way_out(changes, advice):
    write({NAME: edited(classifier(), changes)})
    assert [advice in finding.help for finding in lint().findings] == [True]


@pytest.mark.parametrize(
    "changes", [{f"{WEIGHTS}/0/name": "block/conv/0"}, {f"{LAYERS}/5/class_name": "RNN"}]
)
def test_weights_that_are_not_worked_out_are_a_stated_skip(changes):
    write({NAME: classifier()})
    assert "layers" not in skipped()[NAME]
    assert found_in(NAME, edited(classifier(), changes)) == []
    assert "layers" in skipped()[NAME]


@pytest.mark.parametrize("build", [classifier, wrapped, functional])
def test_no_value_in_a_topology_crashes_a_rule(build):
    model = build()
    pointers = [to_pointer(at) for at in all_paths(model) if at[:1] == ("modelTopology",)]
    values = [DELETE, float("inf"), [[]], {}]
    edits = [{pointer: value} for pointer in pointers for value in values]
    write({f"{number}.json": edited(model, edit) for number, edit in enumerate(edits)})
    assert len(lint().files) == len(edits)


def test_a_custom_activation_does_not_hide_a_wrong_shape():
    changes = {f"{DENSE}/activation": "silu", f"{DENSE}/units": 6}
    assert found_in(NAME, edited(classifier(), changes)) == [
        f"E tensor-shape-mismatch {DENSE}/units",
        f"W layer-class-unknown {DENSE}/activation",
    ]
