import pytest

from tests.rules.dialects.gguf.builder import Typed, Weight, gguf_file
from tests.rules.dialects.gguf.models import llama
from tests.rules.dialects.gguf.support import NAME, bytes_of, check, only_finding
from tests.support import skipped

ROW = Weight((8,))  # 32 bytes
DIFFUSION = {"general.architecture": "flux"}


def test_a_repeated_key():
    content = gguf_file([("a", 1), ("b", 1), ("a", 2)])
    assert check(content) == ["E duplicate-key /metadata/a@58"]
    assert bytes_of(only_finding()) == b"a"


def test_a_repeated_tensor():
    content = gguf_file({}, [("w", ROW), ("w", ROW)])
    assert check(content) == ["E duplicate-tensor /tensors/w@57/name"]


def test_an_array_of_arrays_is_read_past():
    content = gguf_file({"deep": [[["a"], ["b", "c"]], [[1.0]]]}, {"w": ROW})
    assert check(content) == ["W nested-array /metadata/deep"]


@pytest.mark.parametrize(
    ("stated", "laid_out", "expected"),
    [
        (8, 8, []),
        (4096, 4096, []),
        (4, 4, ["W alignment-invalid /metadata/general.alignment"]),
        (0, 32, ["E alignment-invalid /metadata/general.alignment"]),
        (48, 48, ["E alignment-invalid /metadata/general.alignment"]),
        (Typed("u64", 32), 32, ["E alignment-invalid /metadata/general.alignment/type"]),
        ("32", 32, ["E alignment-invalid /metadata/general.alignment/type"]),
        (64, 32, ["E offset-not-contiguous /tensors/blk.0.attn_v.weight/offset"]),
    ],
)
def test_alignment(stated, laid_out, expected):
    content = llama({"general.alignment": stated}, alignment=laid_out)
    assert check(content, deep=True) == expected


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        (Weight(()), []),
        (Weight((2, 2, 2, 2, 2)), []),
        (Weight((4, 0)), ["W empty-dimension /tensors/w/shape/1"]),
        (Weight((2**63, 1), data=b"1"), ["E schema-violation /tensors/w/shape/0"]),
        (Weight((2**32, 2**31), data=b"1"), ["E tensor-limit-exceeded /tensors/w/shape"]),
        (Weight((2, 48), "Q8_0"), ["E block-not-dividing /tensors/w/shape/1"]),
        (Weight((8, 32), "Q4_K"), ["E block-not-dividing /tensors/w/shape/1"]),
        (Weight((), "Q4_0"), ["E block-not-dividing /tensors/w/shape"]),
        (Weight((3, 256), "Q4_K"), []),
    ],
)
def test_shapes_outside_a_language_model(weight, expected):
    assert check(gguf_file(DIFFUSION, {"w": weight, "n" * 150: ROW}), deep=True) == expected


def test_llama_cpps_limits_hold_for_a_language_model():
    assert check(llama(tensors={"é" * 29 + ".scale": ROW})) == [
        f"E tensor-limit-exceeded /tensors/{'é' * 29}.scale/name"
    ]
    assert check(llama(tensors={"n" * 57 + ".scale": ROW})) == []
    assert check(llama(tensors={"output_norm.weight": Weight((1, 1, 1, 32))})) == []
    assert check(llama(tensors={"output_norm.weight": Weight((2, 1, 1, 1, 32))})) == [
        "E tensor-limit-exceeded /tensors/output_norm.weight/shape"
    ]


@pytest.mark.parametrize(("id", "words"), [(31, "has removed"), (140, "a fork's")])
def test_an_unknown_type_is_one_warning_and_its_size_is_not_judged(id, words):
    strange = Weight((64,), id, b"x" * 70)
    content = gguf_file({}, {"a": strange, "b": ROW, "c": strange})
    assert check(content, deep=True) == ["W unknown-dtype /tensors/a/type"]
    assert words in only_finding().message
    assert "sizes" in skipped()[NAME]


def test_a_tensor_of_unknown_type_must_still_begin_in_its_place():
    strange = Weight((64,), 140, b"x" * 70)
    assert check(gguf_file({}, {"a": ROW, "b": strange})[:-96]) == [
        "E payload-size-mismatch /tensors/b",
        "W unknown-dtype /tensors/b/type",
    ]
    assert check(gguf_file({}, {"a": strange, "b": ROW._replace(offset=0)})) == [
        "E offset-not-contiguous /tensors/b/offset",
        "W unknown-dtype /tensors/a/type",
    ]


@pytest.mark.parametrize(
    ("offsets", "severity", "blamed"),
    [
        ((0, 0, 64), "E", "b"),
        ((0, 40, 96), "E", "b"),
        ((0, 64, 32), "W", "b"),
        ((0, 64, 96), "W", "b"),
        ((32, 64, 96), "W", "a"),
    ],
)
def test_only_the_first_wrong_offset_is_reported(offsets, severity, blamed):
    tensors = {name: ROW._replace(offset=at) for name, at in zip("abc", offsets, strict=True)}
    content = gguf_file(DIFFUSION, tensors) + bytes(max(offsets) - 64)
    assert check(content) == [f"{severity} offset-not-contiguous /tensors/{blamed}/offset"]


def test_another_order_is_an_error_in_a_language_model():
    tensors = {"a.scale": ROW._replace(offset=2**20), "b.scale": ROW}
    assert check(llama(tensors=tensors)) == ["E offset-not-contiguous /tensors/a.scale/offset"]


def test_a_gap_that_is_only_a_warning_does_not_hide_a_cut():
    assert check(gguf_file(DIFFUSION, {"a": ROW, "b": ROW._replace(offset=64)})) == [
        "W offset-not-contiguous /tensors/b/offset",
        "E payload-size-mismatch /tensors/b",
    ]


def test_a_shape_that_was_edited_without_its_data_is_one_finding():
    edited = Weight((16, 32), "Q8_0")._replace(
        shape=(32, 32), data=Weight((16, 32), "Q8_0").content()
    )
    assert check(llama(tensors={"blk.0.attn_k.weight": edited})) == [
        "E offset-not-contiguous /tensors/blk.0.attn_v.weight/offset"
    ]


@pytest.mark.parametrize(("kind", "is_contested"), [("MXFP4", True), ("Q4_0", False)])
def test_a_wrong_size_of_a_contested_type_mentions_forks(kind, is_contested):
    check(gguf_file({}, {"a": Weight((4, 32), kind, b"x" * 32), "b": ROW}))
    assert ("fork" in only_finding().help) == is_contested


def test_the_end_of_the_file():
    content = gguf_file({}, {"a": ROW, "b": Weight((5,))})
    assert check(content[:-12]) == []
    assert check(content[:-13]) == ["E payload-size-mismatch /tensors/b"]
    assert check(content + b"more") == ["W payload-size-mismatch"]
    assert bytes_of(only_finding()) == b"more"


def test_a_bare_header_may_be_padded_or_not():
    header = gguf_file({"a": 1})
    assert check(header) == []
    assert check(header.ljust(64, b"\0")) == []
    assert check(header.ljust(65, b"\0")) == ["W payload-size-mismatch"]


def test_comfyuis_original_shape_must_hold_as_many_values():
    tensors, key = {"w": Weight((2, 256), "Q4_K")}, "comfy.gguf.orig_shape.w"
    assert check(gguf_file({**DIFFUSION, key: [8, 4, 4, 4]}, tensors)) == []
    assert check(gguf_file({**DIFFUSION, key: [8, 4, 3, 3]}, tensors)) == [
        f"E tensor-shape-mismatch /metadata/{key}"
    ]


LORA = {"general.architecture": "llama", "general.type": "adapter", "adapter.type": "lora"}
IMATRIX = {"general.type": "imatrix"}


@pytest.mark.parametrize(
    ("keys", "shapes", "expected"),
    [
        (LORA, {"q.lora_a": (4, 32), "q.lora_b": (16, 4), "n_norm.weight": (32,)}, []),
        (LORA, {"q.lora_a": (32,), "q.lora_b": (16, 1)}, []),
        (LORA, {"exps.lora_a": (5, 4, 32), "exps.lora_b": (5, 16, 4)}, []),
        (LORA, {"token_embd.weight.lora_a": (99, 4), "token_embd.weight.lora_b": (32, 4)}, []),
        (LORA, {"q.lora_a": (4, 32), "q.lora_b": (4, 16)}, ["q.lora_b/shape"]),
        (LORA, {"q.lora_a": (4, 32)}, ["q.lora_a/name"]),
        (LORA, {"q.lora_b": (16, 4)}, ["q.lora_b/name"]),
        (IMATRIX, {"q.in_sum2": (32,), "q.counts": (1,)}, []),
        (IMATRIX, {"q.in_sum2": (32,)}, ["q.in_sum2/name"]),
        (IMATRIX, {"q.counts": (1,)}, ["q.counts/name"]),
        (DIFFUSION, {"q.lora_a": (4, 32), "q.counts": (1,)}, []),
    ],
)
def test_pairs(keys, shapes, expected):
    content = gguf_file(keys, {name: Weight(shape) for name, shape in shapes.items()})
    rule = "imatrix-pair-mismatch" if keys is IMATRIX else "adapter-pair-mismatch"
    assert check(content) == [f"E {rule} /tensors/{each}" for each in expected]
