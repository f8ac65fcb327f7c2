import pytest

from tests.builders import blob, cache_of, dumped, inc_fp8, mx_dump
from tests.support import DELETE, edited, found, found_in, write

CACHE, SHAPE, RUN = "tensor-cache.json", "model.espresso.shape", "run_hooks_maxabs.json"
PARTS = {"up.weight": [64, 16], "down.weight": [16, 64], "norm.weight": [16]}
DECLARED = """
[[dialect]]
name = "acme"
files = ["*.acme.json"]
[dialect.tensors]
each = "/items/*"
role = "weight"
name = "id"
shape = "dims"
dtype = "type"
scale = "scale"
"""


def weights(changes):
    """Eight layers. `changes` has a new (name, shape, dtype), or None, for each old name."""
    usual = [(f"layers.{n}.{part}", PARTS[part], "float16") for n in range(8) for part in PARTS]
    return cache_of(list(filter(None, (changes.get(each[0], each) for each in usual))))


def blobs(first="block_0"):
    scopes = [first, *(f"block_{n}" for n in range(1, 8))]
    parts = {"norm": 16, "up": 64, "out": 16}
    shapes = {f"{scope}:{part}": blob(parts[part], _rank=3) for scope in scopes for part in parts}
    return {"layer_shapes": shapes}


@pytest.mark.parametrize("layer", [0, 3, 7])
@pytest.mark.parametrize(
    ("name", "shape", "dtype", "rule", "key"),
    [
        ("layers.{}.up.weight", [16, 64], "float16", "layer-outlier", "shape"),
        ("layers.{}.up.weight", [64, 16], "bfloat16", "layer-outlier", "dtype"),
        ("layers.{}.up.wieght", [64, 16], "float16", "layer-tensor-missing", "name"),
        ("layrs.{}.up.weight", [64, 16], "float16", "layer-tensor-missing", "name"),
        ("layers.11{}.up.weight", [64, 16], "float16", "layer-tensor-missing", "name"),
        ("layers.8.up.weight", [64, 16], "float16", "layer-tensor-missing", "name"),
    ],
)
def test_a_slip_is_reported_where_it_is(layer, name, shape, dtype, rule, key):
    cache = weights({f"layers.{layer}.up.weight": (name.format(layer), shape, dtype)})
    assert found_in(CACHE, cache) == [f"W {rule} /records/0/records/{3 * layer}/{key}"]


@pytest.mark.parametrize(
    "changes",
    [
        {"layers.0.norm.weight": None},
        {"layers.0.up.weight": ("layers.0.up.weight", [64, 8], "float16")},
        {"layers.7.up.weight": ("layers.7.up.weight", [64, 16], "float32")},
        {"layers.7.up.weight": ("layers.7.head.weight", [64, 16], "float16")},
        {
            "layers.3.up.weight": ("layers.3.conv.weight", [4], "float16"),
            "layers.3.down.weight": ("layers.3.state.weight", [4], "float16"),
        },
        {
            "layers.0.up.weight": ("layers.0.up.weight", [16, 64], "float16"),
            "layers.0.down.weight": ("layers.0.down.weight", [64, 16], "float16"),
        },
    ],
)
def test_a_layer_may_really_differ(changes):
    assert found_in(CACHE, weights(changes)) == []


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"block_7:up/k": 46}, "layer-outlier block_7:up/k"),
        ({"block_7:up/k": 46, "block_7:out/k": 10}, None),
        ({"block_7:up/_rank": 4}, "layer-outlier block_7:up/_rank"),
        ({"block_3:up/_rank": 4, "block_4:up/_rank": 4}, None),
        ({"block_3:up/_rank": DELETE, "block_3:up/rnk": 3}, "layer-outlier block_3:up/rnk"),
        ({"block_7:out": DELETE}, "layer-tensor-missing block_6:out"),
        ({"block_7:out": DELETE, "result": blob(16)}, None),
        ({"block:up": DELETE}, "layer-tensor-missing block_1:up"),
        ({"block:norm": DELETE, "block:nrom": blob(16)}, "layer-tensor-missing block:nrom"),
    ],
)
def test_activations_at_the_ends_and_their_ranks(changes, expected):
    data = edited(blobs("block"), {f"/layer_shapes/{at}": new for at, new in changes.items()})
    findings = [f"W {expected.replace(' ', ' /layer_shapes/')}"] if expected else []
    assert found_in(SHAPE, data) == findings


def renamed_blob(old, new):
    shapes = blobs("block")["layer_shapes"]
    return {"layer_shapes": {new if name == old else name: shapes[name] for name in shapes}}


@pytest.mark.parametrize(
    ("name", "typo"),
    [
        ("block:out", "blcok:out"),
        ("block_3:out", "lock_3:out"),
        ("block_3:out", "block3_:out"),
        ("block_3:out", "block_:out"),
        ("block_7:out", "bloc_k7:out"),
        ("block_7:out", "block_7:ut"),
    ],
)
def test_any_slip_in_the_name_of_an_activation_is_reported_there(name, typo):
    expected = [f"W layer-tensor-missing /layer_shapes/{typo}"]
    assert found_in(SHAPE, renamed_blob(name, typo)) == expected


@pytest.mark.parametrize(("usual", "last"), [("add_1", "add_11"), ("fc1", "fc2")])
def test_another_number_in_the_last_layer_is_no_slip(usual, last):
    data = blobs()
    data["layer_shapes"] |= {f"block_{n}:{usual if n < 7 else last}": blob(8) for n in range(8)}
    assert found_in(SHAPE, data) == []


def test_a_weight_of_the_first_layer_may_have_another_initial():
    changes = {"layers.0.up.weight": ("layers.0.up.qweight", [64, 16], "float16")}
    assert found_in(CACHE, weights(changes)) == []


@pytest.mark.parametrize(("part", "is_lost"), [("norm/abs", True), ("mlp/add", False)])
def test_a_step_within_an_entry_is_not_what_leaves_the_stack(part, is_lost):
    data = blobs()
    data["layer_shapes"] |= {f"block_{n}:{part}": blob(16) for n in range(7)} | {"result": blob(16)}
    place = f"/layer_shapes/block_6:{part.replace('/', '~1')}"
    assert found_in(SHAPE, data) == [f"W layer-tensor-missing {place}"] * is_lost


NODE = "/Nodes/model.layers.7.self_attn.o_proj"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({f"{NODE}/params": DELETE}, [f"W layer-outlier {NODE}"]),
        ({f"{NODE}/params": {"wait": [[0.25]]}}, [f"W layer-outlier {NODE}/params/wait"]),
        ({f"{NODE}/params/weight": [[256.0]]}, [f"W layer-outlier {NODE}/params/weight/0/0"]),
        ({f"{NODE}/params/weight": [[2**-12]]}, [f"W layer-outlier {NODE}/params/weight/0/0"]),
        ({f"{NODE}/params/weight": [[4.0]]}, []),
        ({f"{NODE}/inputs": [[[8192.0]]]}, []),
        ({NODE: DELETE}, [f"W layer-tensor-missing {NODE.replace('7', '6')}"]),
    ],
)
def test_the_slots_of_a_measurement(changes, expected):
    assert found_in(RUN, edited(inc_fp8(), changes)) == expected


@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        ({"scale": 500.0}, ["W layer-outlier /items/3/scale"]),
        ({"dims": [8, 4]}, ["W layer-outlier /items/3/dims/1"]),
        ({"type": "int16", "scale": 0.001}, []),
    ],
)
def test_a_declared_dialect_is_compared_too(odd, expected):
    items = [{"id": f"h.{n}.w", "dims": [8, 8], "type": "int8", "scale": 0.5} for n in range(8)]
    items[3] |= odd
    write({"qlint.toml": DECLARED})
    assert found_in("m.acme.json", {"items": items}) == expected


def test_a_dump_may_mix_precisions_and_leave_out_an_operation():
    dump = mx_dump(8) | dumped("layers.3.fc.weight", [128, 64], -1)
    dump["layers.3.fc.weight"]["tensor_meta"]["dtype"] = "emulated_mxint4"
    dump = {name: entry for name, entry in dump.items() if not name.startswith("layers.4.add")}
    assert found_in("tensors.json", dump) == []


@pytest.mark.parametrize("layers", [[0], [0, 1]])
def test_only_a_lone_dtype_under_a_payload_key_is_reported(layers):
    changes = {f"/layers.{n}.fc.output/tensor_meta/dtype": "torch.float32" for n in layers}
    expected = [f"W payload-key-mismatch {at}" for at in changes] if len(layers) == 1 else []
    assert found_in("tensors.json", edited(mx_dump(), changes)) == expected


LAYERED_PLUGIN = """
from qlint.api import Dialect, Model, Tensor

class Widths(Model):
    def __init__(self, context):
        self.tensors = [Tensor("other", ())]
        widths = context.members(("widths",))
        self.layered = [Tensor(name, ("widths", name), shape=(n,)) for name, n in widths.items()]

widths = Dialect(name="widths", description="", build=Widths, schema={}, names="widths.json")
"""


def test_a_plugin_may_name_the_tensors_to_compare():
    widths = {f"layers.{layer}.norm": 9 if layer == 3 else 8 for layer in range(8)}
    write({"layered_plugin.py": LAYERED_PLUGIN, "widths.json": {"widths": widths}})
    assert found(plugins=["layered_plugin.py"]) == [
        "W layer-outlier widths.json#/widths/layers.3.norm/shape/0"
    ]
