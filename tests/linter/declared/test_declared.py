"""In-house formats, declared in the configuration."""

import hashlib
import json
import struct
from pathlib import Path

import pytest

from tests.builders import cache_of, header_of, safetensors_file
from tests.support import DELETE, edited, found, found_in, lfs_pointer, lint, skipped, write

HEAD = '[[dialect]]\nname = "a"\nfiles = ["m.json"]\n'


def declare(*tables, head=""):
    """Each table is its keys, separated by commas."""
    write({"qlint.toml": f"{HEAD}{head}\ntensors = [{', '.join(f'{{{t}}}' for t in tables)}]"})


def check(data, changes=(), **options):
    return found_in("m.json", edited(data, dict(changes)), **options)


DATA = bytes(range(1, 57))
ALIGNED = {
    "data": "w.bin",
    "bytes": 56,
    "sum": hashlib.sha256(DATA).hexdigest(),
    "type": "int8",
    "t": [
        {"id": "a", "dims": [2, 5], "n": 10, "at": 16},
        {"id": "b", "dims": [3], "type": "int32", "n": 12, "at": 32},
        {"id": "c", "dims": [8], "n": 8, "at": 48},
    ],
}
TABLE = (
    'each = "/t/*", name = "id", shape = "dims", dtype.inherit = "type", nbytes = "n", '
    'offset = "at", file.inherit = "data", alignment.value = 16, start.value = 4'
)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/t/0/n": 16}, []),
        ({"/sum": ALIGNED["sum"][:16].upper()}, []),
        ({"/sum": f"sha256:{ALIGNED['sum']}"}, []),
        ({"/sum": "0" * 64}, ["E checksum-mismatch /sum"]),
        ({"/sum": "none"}, ["E schema-violation /sum"]),
        ({"/t/0/n": 11}, ["E nbytes-mismatch /t/0/n"]),
        ({"/t/1/at": 33}, ["E offset-not-contiguous /t/1/at"]),
        ({"/t/1/at": 16}, ["E offset-not-contiguous /t/1/at"]),
        ({"/t/1": DELETE}, ["E offset-not-contiguous /t/1/at"]),
        ({"/t/2": DELETE}, ["E shard-total-mismatch /bytes"]),
        ({"/bytes": 57}, ["E shard-total-mismatch /bytes"]),
        ({"/bytes": 64}, ["E payload-size-mismatch /bytes"]),
        ({"/type": "itn8"}, ["E unknown-dtype /type"]),
        ({"/type": 8}, ["E schema-violation /type"]),
        ({"/t/1/dims": ["3"]}, ["E schema-violation /t/1/dims/0"]),
        ({"/t/1/bytes": 12}, ["E schema-violation /t/1/bytes"]),
        ({"/data": "../w.bin"}, ["W payload-path-unsafe /data"]),
    ],
)
def test_an_aligned_table_with_a_payload(changes, expected):
    declare(f'{TABLE}, file-size.inherit = "bytes", sha256.inherit = "sum"')
    write({"w.bin": DATA})
    assert check(ALIGNED, changes, deep=True) == expected


@pytest.mark.parametrize(
    ("content", "changes", "expected"),
    [
        (bytes(56), {}, []),
        (bytes(64), {}, []),
        (lfs_pointer(64), {}, []),
        (bytes(55), {}, ["E payload-size-mismatch /data"]),
        (bytes(60), {}, ["E payload-size-mismatch /data"]),
        (lfs_pointer(55), {}, ["E payload-size-mismatch /data"]),
        (bytes(56), {"/t/2": DELETE}, ["E payload-size-mismatch /data"]),
        (bytes(56), {"/t/2/at": 49}, ["E offset-not-contiguous /t/2/at"]),
        (None, {}, ["E payload-missing /data"]),
    ],
)
def test_the_tensors_imply_the_size_of_their_file(content, changes, expected):
    declare(TABLE)
    write({"w.bin": content} if content else {})
    assert check(ALIGNED, changes, payloads="present") == expected


def test_naming_a_payload_checks_its_manifest():
    declare(TABLE)
    write({"m.json": ALIGNED, "w.bin": bytes(3)})
    assert found("w.bin") == ["E payload-size-mismatch m.json#/data"]


@pytest.mark.parametrize("padding", [0, 8])
def test_values_are_scanned(padding):
    declare('each = "/*", shape = "s", dtype.value = "f32", file.value = "{stem}.bin", '
            "alignment.value = 16")  # fmt: skip
    manifest = {"a": {"s": [1]}, "b": {"s": [2]}}
    for value, expected in ((1.0, []), (float("nan"), ["W payload-non-finite /b"])):
        write({"m.bin": struct.pack("<f12xff", 1, 1, value) + bytes(padding)})
        assert check(manifest, deep=True) == expected


def test_md5():
    declare('each = "/*", file = "f", file-size = "n", md5 = "sum"')
    manifest = [{"f": "w.bin", "n": 56, "sum": hashlib.md5(DATA).hexdigest()}]
    write({"w.bin": DATA})
    assert (check(manifest, deep=True), skipped(deep=True)) == ([], {"m.json": []})
    assert check(manifest, {"/0/sum": "0" * 32}, deep=True) == ["E checksum-mismatch /0/sum"]
    assert check(manifest, {"/0/sum": "0" * 32}) == []


LAYERS = [{"w": "w0", "ws": [2, 3], "b": "b0", "bs": [2]}, {"w": "w1", "ws": [4]}]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/0/bs": [3]}, ["E payload-size-mismatch /0/b"]),
        ({"/0/bs": "3"}, ["E schema-violation /0/bs"]),
        ({"/1/w": "w2"}, ["E payload-missing /1/w"]),
        ({"/1/w": "./w0"}, ["E duplicate-payload-path /1/w"]),
        ({"/1/w": "w0", "/1/ws": [6]}, ["E duplicate-payload-path /1/w"]),
    ],
)
def test_two_tensors_in_one_entry_each_with_a_file(changes, expected):
    declare(
        'each = "/*", shape = "ws", dtype.value = "i8", file = "w"',
        'each = "/*", shape = "bs", dtype.value = "i32", file = "b"',
    )
    write({"w0": bytes(6), "b0": bytes(8), "w1": bytes(4)})
    assert check(LAYERS, changes) == expected


def test_ranges_are_contiguous_across_tables():
    keys = 'name = "id", nbytes = "n", offset = "at", file.value = "w.bin"'
    declare(f'each = "/w/*", {keys}', f'each = "/b/*", {keys}')
    manifest = {
        "w": [{"id": "x", "n": 4, "at": 0}, {"id": "y", "n": 4, "at": 6}],
        "b": [{"id": "x", "n": 2, "at": 4}],
    }
    assert check(manifest) == []
    assert check(manifest, {"/b/0/at": 3}) == ["E offset-not-contiguous /b/0/at"]
    assert check(manifest, {"/w/1/id": "x"}) == ["E duplicate-tensor /w/1/id"]


def test_files_named_after_their_tensors_from_the_root():
    table = 'each = "/*", except = ["v"], shape = "s", dtype.value = "u8", file.value = "m/{name}"'
    write({".git/HEAD": "", "m/a": bytes(2), "m/b": bytes(2)})
    write({"m/m.json": {"v": 1, "a": {"s": [2]}, "b": {"s": [3]}}})
    declare(table, head="payloads-from-parents = true")
    assert found() == ["E payload-size-mismatch m/m.json#/b"]
    declare(table)
    assert (found(), skipped()) == ([], {"m/m.json": ["payloads"]})


COUNTED = [{"s": [2, 3], "n": 6, "at": 0}, {"s": [2], "n": 2, "at": 6}, {"s": [1], "n": 1, "at": 8}]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({"/1/s": [3]}, ["E nbytes-mismatch /1/s"]),
        ({"/1/n": 3}, ["E nbytes-mismatch /1/n"]),
        ({"/1/at": 24}, ["E offset-not-contiguous /1/at"]),
    ],
)
def test_counts_and_offsets_in_elements_are_checked_but_never_fixed(changes, expected):
    declare('each = "/*", shape = "s", dtype.value = "f32", elements = "n", offset = "at", '
            'offset-unit = "elements"')  # fmt: skip
    assert check(COUNTED, changes) == expected
    assert not any(each.fixable for each in lint().findings)


def test_an_inherited_byte_count_is_never_fixed():
    declare('each = "/t/*", shape = "s", dtype.value = "u8", nbytes.inherit = "n", offset = "at"')
    tensors = [{"s": [4], "at": 0}, *({"s": [4], "n": 4, "at": at} for at in (4, 8, 12))]
    assert check({"n": 5, "t": tensors}) == ["E nbytes-mismatch /n"]
    assert not lint().findings[0].fixable


def test_a_range_as_start_and_end_and_dtypes_as_codes(cli):
    declare(
        'each = "/*", shape = "s", dtype = "t", offset = "/r/0", end = "/r/1"',
        head='dtypes = { 1 = "fp16", 2 = "i8" }',
    )
    manifest = [{"s": [2], "t": 1, "r": [n, n + 4]} for n in (0, 4, 8, 12)]
    assert check(manifest) == []
    assert check(manifest, {"/1/t": 3}) == ["E unknown-dtype /1/t"]
    assert check(manifest, {"/1/r/1": "8"}) == ["E schema-violation /1/r/1"]
    assert check(manifest, {"/1/r/1": 9}) == ["E nbytes-mismatch /1/r/1"]
    assert cli("--fix").status == 0
    assert json.loads(Path("m.json").read_text()) == manifest


def test_tied_tensors():
    table = 'each = "/*", nbytes = "n", offset = "at"'
    manifest = [{"n": 4, "at": 0}, {"n": 2, "at": 4}, {"n": 4, "at": 0}]
    declare(table)
    assert check(manifest) == ["E offset-not-contiguous /2/at"]
    declare(f"{table}, shared = true")
    assert check(manifest) == []
    assert check(manifest, {"/2/n": 3}) == ["E offset-not-contiguous /0/at"]


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"t": "q4", "n": 144}, None),
        ({"t": "q4", "n": 128}, "nbytes-mismatch /w/n"),
        ({"t": "q4", "s": [3, 16], "n": 36}, "block-not-dividing /w/s"),
        ({"axis": 0, "scale": [1, 1, 1, 1], "zero": [0, 0, 0, 0]}, None),
        ({"axis": 0, "scale": [[1], [1], [1], [1]], "zero": 0}, None),
        ({"axis": 0, "scale": [1]}, None),
        ({"axis": 0, "scale": []}, "scale-count-mismatch /w/scale"),
        ({"axis": -1, "scale": [1, 1, 1, 1]}, "scale-count-mismatch /w/scale"),
        ({"axis": 0, "scale": [1, 1, 1], "zero": [0, 0, 0]}, "scale-count-mismatch /w/scale"),
        ({"axis": 0, "scale": [1, 1, 1, 1], "zero": [0, 0]}, "scale-count-mismatch /w/zero"),
        ({"axis": 2, "scale": [1, 1]}, "schema-violation /w/axis"),
        ({"axis": 0, "s": [2, "n"], "scale": [1, 1, 1]}, "scale-count-mismatch /w/scale"),
        ({"axis": 1, "s": [2, -1], "scale": [1, 1, 1]}, None),
        ({"block": 32, "scale": [[1, 1]] * 4}, None),
        ({"block": 32, "scale": [1] * 4}, "scale-count-mismatch /w/scale"),
        ({"block": 32, "s": [1, 64], "scale": [[1]]}, "scale-count-mismatch /w/scale"),
        ({"block": 32, "s": [1, 64], "scale": 1, "zero": [[0]]}, "scale-count-mismatch /w/zero"),
        ({"block": 32, "s": [1, 32], "scale": [[1]]}, None),
        ({"block": 32, "s": [1, 64], "scale": [1]}, None),
        ({"block": -1, "scale": [1] * 4}, None),
        ({"block": [2, 0], "scale": [1, 1]}, None),
        ({"block": [2, 32], "scale": [1, 1]}, "scale-count-mismatch /w/scale"),
        ({"block": [2, 24], "scale": [1, 1]}, "block-not-dividing /w/block"),
        ({"block": [1, 2, 32], "scale": [1, 1]}, "block-axis-out-of-range /w/block"),
        ({"block": [2, 32], "scale": [[1, 1], [1, 0]]}, "scale-invalid /w/scale/1/1"),
        ({"zero": [[0], [200]]}, "zero-point-out-of-range /w/zero/1/0"),
        ({"scale": [[1], ["1"]]}, "schema-violation /w/scale/1/0"),
    ],
)
def test_blocks_and_scales(entry, expected):
    declare(
        'each = "/*", shape = "s", dtype = "t", nbytes = "n", block-size = "block", '
        'scale = "scale", zero-point = "zero", scale-axis = "axis"',
        head="dtypes.q4 = { elements = 32, bytes = 18 }",
    )
    manifest = {"w": {"s": [4, 64], "t": "int8", **entry}}
    assert check(manifest) == ([f"E {expected}"] if expected else [])


def test_pairs_are_matched_within_their_graph():
    keys = 'dtype = "t", scale = "s"'
    declare(
        f'each = "/*/in/*", role = "input", {keys}',
        f'each = "/*/out/*", role = "output", {keys}',
        head='pairs = { input = "past_*", output = "present_*" }',
    )
    manifest = {
        graph: {
            "in": {"past_k": {"t": "u8", "s": scale}},
            "out": {"present_k": {"t": "uint8", "s": scale}, "present_v": {"t": "i8", "s": 9}},
        }
        for graph, scale in (("a", 0.5), ("b", 0.25))
    }
    assert check(manifest) == []
    assert check(manifest, {"/b/out/present_k/s": 0.5}) == ["E io-pair-mismatch /b/out/present_k/s"]
    assert check(manifest, {"/a/out/present_k/t": "i8"}) == [
        "E io-pair-mismatch /a/out/present_k/t"
    ]


@pytest.mark.parametrize(
    ("table", "entry", "checks"),
    [
        ('shape = "s", nbytes = "n", dtype = "t"', {}, []),
        ('shape = "s", nbytes = "n"', {}, ["dtype"]),
        ('shape = "s", nbytes = "n", dtype = "t"', {"s": ["batch", -1, None]}, ["shape"]),
        ('shape = "s", dtype = "t"', {"s": ["batch"]}, []),
        ('shape = "s", offset = "at"', {}, ["offset"]),
        ('shape = "s", offset = "at", offset-unit = "elements"', {}, ["offset"]),
        ('shape = "s", file.value = "w"', {}, ["payload-sizes"]),
        ('shape = "s", dtype = "t", file = "f"', {"f": "w.npy"}, ["payload-sizes", "payloads"]),
    ],
)
def test_checks_that_a_declaration_cannot_make_are_named(table, entry, checks):
    declare(f'each = "/*", {table}')
    write({"w": bytes(2)})
    assert check([{"s": [2], "n": 2, "t": "u8", "at": 0, **entry}]) == []
    assert skipped() == {"m.json": checks}


CACHE = cache_of([("w", [4], "int8"), ("b", [4], "int8")])
HOUSE = {
    "properties": {
        "records": {"items": {"properties": {"records": {"items": {"required": ["by"]}}}}}
    }
}
RECORD = "/records/0/records/0"


def test_a_house_schema_hides_nothing_from_the_dialect_that_it_extends():
    write({"qlint.toml": f'{HEAD}extends = "tensor-cache"\nschema = "s.json"', "s.json": HOUSE})
    signed = edited(CACHE, {f"/records/0/records/{n}/by": "me" for n in (0, 1)})
    assert check(signed) == []
    assert [(file.dialect, file.skipped_checks) for file in lint().files] == [("a", ["payloads"])]
    assert check(signed, {f"{RECORD}/by": DELETE, f"{RECORD}/nbytes": 5}) == [
        f"E schema-violation {RECORD}",
        f"E nbytes-mismatch {RECORD}/nbytes",
    ]
    assert check(signed, {f"{RECORD}/shape": "4"}) == [f"E schema-violation {RECORD}/shape"]
    assert check(signed, {"/metadata/ParamSize": 1}) == [
        "W param-count-mismatch /metadata/ParamSize"
    ]


def test_a_binary_dialect_can_be_extended():
    config = HEAD.replace("m.json", "*.safetensors") + 'extends = "safetensors"\nschema = "s.json"'
    write({"qlint.toml": config, "s.json": {"required": ["__metadata__"]}})
    write({"w.safetensors": safetensors_file(header_of({"w": ("F16", [2])}))})
    assert found() == ["E schema-violation w.safetensors#"]


def test_the_summary_names_the_dialects_that_a_table_displaces(cli):
    table = f'{HEAD}schema = "s.json"\n'
    write({"qlint.toml": table + table.replace('"a"', '"b"'), "s.json": {}, "m.json": CACHE})
    assert cli().out.splitlines()[1:] == [
        "  - The dialect a shadows b for 1 model file, so its b checks were skipped.",
        '  - The dialect a lacks `extends = "tensor-cache"` for 1 model file, '
        "so its tensor-cache checks were skipped.",
    ]
    write({"qlint.toml": table, "m.json": {"other": 1}})
    assert skipped() == {"m.json": []}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            'extends = "tensorcache"\nschema = "s.json"',
            'extends: unknown dialect "tensorcache"; did',
        ),
        ('extends = "tfjs"\ntensors.each = "/*"', "tensors: tfjs has its own; remove either"),
        ('tensors = { each = "/*", alignmnet = "a" }', 'did you mean "alignment"?'),
        ('tensors = [{ each = "/*", dtype.inhert = "a" }]', 'did you mean "inherit"?'),
        ('tensors = { each = "/*", alignment = 64 }', "must be a string or an object"),
        (
            'tensors = { each = "/*", alignment.value = 0 }',
            "alignment: the value must be at least 1",
        ),
        ('tensors = { each = "/*", dtype.value = "flaot32" }', 'did you mean "float32"?'),
        ('tensors = { each = "/*", sha256 = "s" }', 'lacks the required key "file"'),
        ('tensors.each = "/*"\ndtypes.h = "flaot16"', 'dtypes.h: unknown dtype "flaot16"; did you'),
        ('tensors.each = "/*"\ndtypes.q = { elements = 0, bytes = 1 }', "must be at least 1"),
        ('tensors.each = "/*"\npairs = { input = "_in", output = "*" }', "a name with one *"),
    ],
)
def test_mistakes(cli, keys, message):
    write({"qlint.toml": HEAD + keys, "s.json": {}})
    status, _, err = cli()
    assert status == 2
    assert err.startswith("qlint: error: qlint.toml: ")
    assert message in err
