from qlint.api import DTYPES, Item, Packing, Tensor
from qlint.rules.checks.architecture.stored import gather_weights


def item(name, shape, dtype, packing=None, role="weight", nbytes=None):
    written = Tensor(name, (name,))
    return Item(
        name, role, written, shape=shape, dtype=DTYPES[dtype], nbytes=nbytes, packing=packing
    )


def gathered(*items, is_quantized=True):
    return gather_weights(items, is_quantized=is_quantized)[0]


def test_the_parts_of_a_packed_weight_become_one_in_any_order():
    values = item("a.qweight", (8, 32), "int32", Packing("a.weight", True, (32, 64), 4))
    scales = item("a.scales", (2, 32), "float16", Packing("a.weight"))
    assert gathered(values, scales).shapes == {"a.weight": (32, 64)}
    assert gathered(scales, values).shapes == {"a.weight": (32, 64)}
    assert gathered(scales).shapes == {"a.weight": None}


def test_a_column_of_packed_values_gives_their_number():
    stored = gathered(item("w", (16, 1), "bfloat16", Packing("w", True, None, 4), nbytes=32))
    assert (stored.shapes, stored.flattened) == ({"w": (64,)}, {"w"})


def test_only_a_quantized_model_may_hide_a_shape():
    items = [item("i", (4, 2), "uint8"), item("c", (4, 1), "float16"), item("f", (4, 2), "float16")]
    assert gathered(*items).shapes == {"i": None, "c": None, "f": (4, 2)}
    assert gathered(*items, is_quantized=False).shapes == {"i": (4, 2), "c": (4, 1), "f": (4, 2)}


def test_only_weights_count_and_a_dynamic_axis_is_unknown():
    items = [item("w", ("vocab", 2), "float16"), item("x", (1,), "float16", role="input")]
    assert gathered(*items).shapes == {"w": (None, 2)}
