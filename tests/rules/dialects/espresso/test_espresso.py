import struct

import pytest

from tests.builders import blob, espresso, espresso_net
from tests.support import DELETE, edited, found, found_in, lfs_pointer, skipped, write

SHAPE, NET, WEIGHTS = (f"model.espresso.{suffix}" for suffix in ("shape", "net", "weights"))
BLOB = "/layer_shapes/layer_3~1conv"


@pytest.mark.parametrize(
    ("changes", "alone", "with_graph"),
    [
        ({}, None, None),
        ({f"{BLOB}/k": 17}, f"W layer-outlier {BLOB}/k", f"E op-shape-mismatch {BLOB}/k"),
        ({f"{BLOB}/w": 9}, f"W layer-outlier {BLOB}/w", f"W op-shape-mismatch {BLOB}/w"),
        ({"/layer_shapes/image/k": 3}, None, "E op-shape-mismatch /layer_shapes/image/k"),
        ({f"{BLOB}/h": 0}, *[f"W empty-dimension {BLOB}/h"] * 2),
        ({f"{BLOB}/h": -1}, *[f"E schema-violation {BLOB}/h"] * 2),
        ({f"{BLOB}/seq": 2}, *[f"E rank-hides-dimension {BLOB}/seq"] * 2),
        ({f"{BLOB}/_rank": 2}, *[f"E rank-hides-dimension {BLOB}/_rank"] * 2),
        ({f"{BLOB}/_rank": 6}, *[f"E schema-violation {BLOB}/_rank"] * 2),
        ({f"{BLOB}/_rank": 0}, *[f"N schema-violation {BLOB}/_rank"] * 2),
        ({f"{BLOB}/_rank": DELETE}, *[f"W layer-outlier {BLOB}"] * 2),
        (
            {BLOB: DELETE},
            "W layer-tensor-missing /layer_shapes/layer_2~1conv",
            "E blob-missing-shape /layer_shapes",
        ),
        ({"/layer_shapes/old": blob()}, None, "W blob-unused /layer_shapes/old"),
    ],
)
def test_one_edit(changes, alone, with_graph):
    assert found_in(SHAPE, edited(espresso(), changes)) == [alone] * bool(alone)
    write({NET: espresso_net()})
    assert found_in(SHAPE, edited(espresso(), changes)) == [with_graph] * bool(with_graph)


@pytest.mark.parametrize("name", ["007", "", "+1", "12"])
def test_a_schema_fault_is_placed_under_any_name(name):
    data = {"layer_shapes": {"7": blob(), "1": blob(), name: blob(k="3")}}
    assert found_in(SHAPE, data) == [f"E schema-violation /layer_shapes/{name}/k"]


@pytest.mark.parametrize(
    ("layer", "bottoms", "good", "bad", "expected"),
    [
        (
            {"type": "inner_product", "nB": 8, "nC": 3},
            [blob(2, 1, 8)],
            blob(2, 1, 3),
            blob(2, 1, 4),
            "E y",
        ),
        (
            {"type": "elementwise"},
            [blob(4, 1, 8), blob(1, 2, 8)],
            blob(4, 2, 8),
            blob(4, 2, 9),
            "E y/w",
        ),
        (
            {"type": "reshape", "dst_k": -1, "dst_w": 0},
            [blob(4, 2, 8)],
            blob(8, 1, 8),
            blob(8, 2, 8),
            "E y",
        ),
        ({"type": "reshape", "dst_k": 8}, [blob(4, 2, 8)], blob(8, 1, 8), blob(4, 2, 8), "W y/k"),
        (
            {"type": "transpose", "axis_w": 1, "axis_h": 0},
            [blob(4, 2, 8)],
            blob(4, 8, 2),
            blob(4, 2, 8),
            "W y",
        ),
        ({"type": "concat"}, [blob(4, 2), blob(3, 2)], blob(7, 2), blob(8, 2), "E y/k"),
        (
            {"type": "general_concat", "axis": -1},
            [blob(w=2), blob(w=3)],
            blob(w=5, _rank=2),
            blob(w=6, _rank=2),
            "E y/w",
        ),
        ({"type": "softmax", "C": 2}, [blob(10)], blob(10), blob(9), "W y/k"),
        ({"type": "pool"}, [blob(4, 8, 8)], blob(4, 3, 3), blob(5, 3, 3), "W y/k"),
        (
            {"type": "convolution", "K": 4, "C": 4, "Nx": 3, "Ny": 1, "stride_x": 2, "pad_l": 1},
            [blob(4, 8, 8)],
            blob(4, 8, 4),
            blob(4, 8, 3),
            "W y/w",
        ),
    ],
)
def test_layer_types(layer, bottoms, good, bad, expected):
    inputs = dict(zip("ab", bottoms, strict=False))
    write({NET: {"layers": [{**layer, "name": "op", "bottom": ",".join(inputs), "top": "y"}]}})
    assert found_in(SHAPE, {"layer_shapes": {**inputs, "y": good}}) == []
    assert found_in(SHAPE, {"layer_shapes": {**inputs, "y": bad}}) == [
        f"{expected[0]} op-shape-mismatch /layer_shapes/{expected[2:]}"
    ]


POOL = {"type": "pool", "size_x": 3, "size_y": 2, "stride_x": 2, "stride_y": 3}
CONVOLUTION = {"type": "convolution", "Nx": 3, "Ny": 2, "stride_x": 2, "stride_y": 3}


@pytest.mark.parametrize(
    ("layer", "heights", "widths"),
    [
        (POOL, [3], [5]),
        ({**POOL, "pad_mode": 2}, [3], [5]),
        ({**POOL, "pad_mode": 1}, [4], [6]),
        ({**POOL, "pad_l": 1, "pad_r": 2, "pad_b": 1}, [4], [7]),
        ({**POOL, "top_shape_style": 2}, [3, 4], [5, 6]),
        ({**POOL, "is_global": 1}, [1], [1]),
        ({**POOL, "pad_mode": 7}, range(1, 9), range(1, 9)),
        ({**POOL, "pad_mode": 2, "pad_l": 1}, [3], range(1, 9)),
        ({**POOL, "stride_x": 0}, [3], range(1, 9)),
        ({**CONVOLUTION, "pad_mode": 2}, [3], [5]),
        ({**CONVOLUTION, "pad_mode": 1}, [4], [6]),
        ({**CONVOLUTION, "dilation_x": 2}, [3], [4]),
    ],
)
def test_the_sizes_that_a_window_can_give(layer, heights, widths):
    write({NET: {"layers": [{**layer, "name": "op", "bottom": "x", "top": "y"}]}})

    def check(height, width):
        shapes = {"x": blob(4, 10, 12), "y": blob(4, height, width)}
        return found_in(SHAPE, {"layer_shapes": shapes})

    for size in range(1, 9):
        wrong = "W op-shape-mismatch /layer_shapes/y/"
        assert check(size, widths[0]) == [f"{wrong}h"] * (size not in heights)
        assert check(heights[0], size) == [f"{wrong}w"] * (size not in widths)


def weights(*rows):
    table = b"".join(struct.pack("<QQ", *row) for row in rows)
    return struct.pack("<Q", len(rows)) + table + bytes(sum(length for _, length in rows))


WHOLE = weights((0, 0), (1, 16 * 16 * 9 * 4), (3, 64))


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (WHOLE, None),
        (lfs_pointer(len(WHOLE)), None),
        (WHOLE[:-1], f"E payload-size-mismatch {NET}#/storage"),
        (WHOLE[:20], f"E payload-size-mismatch {NET}#/storage"),
        (b"\xff" * 64, f"E payload-size-mismatch {NET}#/storage"),
        (weights((1, 8), (3, 64)), f"E weights-mismatch {NET}#/layers/0/blob_weights"),
        (weights((1, 9216), (3, 0)), f"E weights-mismatch {NET}#/layers/0/blob_biases"),
    ],
    ids=range(7),
)
def test_weights(content, expected):
    net = edited(espresso_net(), {"/layers/0/blob_weights": 1, "/layers/0/blob_biases": 3})
    write({SHAPE: espresso(), NET: net, WEIGHTS: content})
    assert found(WEIGHTS) == found(NET) == found() == [expected] * bool(expected)


@pytest.mark.parametrize(("name", "check"), [(SHAPE, "content"), (NET, "graph")])
def test_a_compressed_file_is_a_stated_skip(name, check):
    write({SHAPE: espresso(), name: b"pbze" + bytes(24) + b"bvx2\xff"})
    assert (found(), skipped()) == ([], {SHAPE: [check]})


def test_a_size_with_a_decimal_point_is_checked_like_any_other():
    def with_channels(channels):
        net = edited(espresso_net(), {"/layers/0/C": channels})
        write({"model.espresso.shape": espresso(), "model.espresso.net": net})
        return [each.split()[1] for each in found()]

    assert (with_channels(16.0), with_channels(17.0)) == ([], ["op-shape-mismatch"])


@pytest.mark.parametrize("key", ["rank", "_ank", "_arnk", "_ran", "_rannk", "_ramk", "_Rank"])
def test_a_misspelled_rank_needs_no_siblings(key):
    shapes = {"layer_shapes": {"x": blob(8) | {key: 3}}}
    assert found_in("model.espresso.shape", shapes) == [f"W misspelled-key /layer_shapes/x/{key}"]


@pytest.mark.parametrize("key", ["_rate", "_mark"])
def test_another_key_is_no_misspelled_rank(key):
    assert found_in("model.espresso.shape", {"layer_shapes": {"x": blob(8) | {key: 3}}}) == []


@pytest.mark.parametrize(("name", "place"), [("otu", "/otu"), ("result", "")])
def test_a_blob_that_the_graph_spells_otherwise_is_blamed(name, place):
    layer = {"name": "relu", "type": "activation", "bottom": "x", "top": "out"}
    write({NET: {"format_version": 200, "layers": [layer]}})
    shapes = {"layer_shapes": {"x": blob(8), name: blob(8)}}
    assert found_in(SHAPE, shapes) == [f"E blob-missing-shape /layer_shapes{place}"]
