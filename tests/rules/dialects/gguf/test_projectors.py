"""Vision projectors, and the lists of names. `test_real_llama_cpp.py` shows them to llama.cpp."""

import pytest

from qlint.rules.tables import read_data_file
from tests.rules.dialects.gguf.builder import Typed, Weight, gguf_file
from tests.rules.dialects.gguf.models import llama, split_llama
from tests.rules.dialects.gguf.projectors import TYPES, projector
from tests.rules.dialects.gguf.support import NAME, check, only_finding
from tests.support import DELETE, found, lfs_pointer, lint, skipped, write
from tools.llama_cpp_names import rope_scalings

TYPE, BLOCKS = "clip.projector_type", "clip.vision.block_count"
ABSENT_KEY, ABSENT_TENSOR = ["E schema-violation /metadata"], ["E tensor-missing /tensors"]
MISFIT = ["E projector-width-mismatch mmproj.gguf#/tensors/mm.2.weight/shape"]
BLOB = "sha256-" + "0" * 64


def model_of_width(width, **keys):
    keys = {"embedding_length": width, **keys}
    keys = {f"acme.{key}": value for key, value in keys.items()}
    return gguf_file({"general.architecture": "acme", **keys}, {"a": Weight((4,))})


@pytest.mark.parametrize("kind", TYPES)
def test_each_type_passes_beside_its_model_alone(kind):
    write({NAME: llama(), "mmproj.gguf": projector(kind=kind)})
    assert found(strict=True) == []
    write({"mmproj.gguf": projector(kind=kind, output=48)})
    (finding,) = lint().findings
    assert finding.message.startswith("the projector gives rows of 48, ")
    assert finding.message.endswith(f'but "{NAME}" takes 32')


@pytest.mark.parametrize(
    ("keys", "tensors", "expected"),
    [
        ({TYPE: DELETE}, {}, ABSENT_KEY),
        ({TYPE: DELETE, "general.type": DELETE}, {}, ABSENT_KEY),
        ({TYPE: DELETE, "clip.vision.projector_type": "mlp"}, {}, []),
        ({TYPE: 3}, {}, [f"E schema-violation /metadata/{TYPE}/type"]),
        ({"clip.has_vision_encoder": DELETE}, {}, ABSENT_KEY),
        ({"clip.vision.image_std": DELETE, BLOCKS: DELETE}, {}, ABSENT_KEY),
        ({BLOCKS: Typed("i32", 2)}, {}, [f"E schema-violation /metadata/{BLOCKS}/type"]),
        ({BLOCKS: 2**32 - 1}, {}, [f"E tensor-missing /metadata/{BLOCKS}"]),
        ({BLOCKS: 1}, {}, []),
        ({"clip.vision.projection_dim": 7}, {}, []),
        ({}, {"mm.2.weight": DELETE}, ABSENT_TENSOR),
        ({}, {"v.blk.1.attn_k.weight": DELETE, "mm.0.bias": DELETE}, ABSENT_TENSOR),
        ({}, {"v.blk.1.ln1.weight": DELETE, "v.blk.0.ffn_up.bias": DELETE}, []),
    ],
)
def test_keys_and_tensors(keys, tensors, expected):
    assert check(projector(keys, tensors)) == expected


def test_a_type_may_need_a_key_of_its_own():
    write({NAME: projector({"clip.vision.n_wa_pattern": DELETE}, kind="qwen2.5vl_merger")})
    assert only_finding().subject == "clip.vision.n_wa_pattern"


@pytest.mark.parametrize(
    ("keys", "tensors"),
    [
        ({TYPE: "resampler"}, {}),
        ({}, {"mm.3.weight": Weight((32, 32))}),
        ({"clip.has_vision_encoder": DELETE, "clip.has_audio_encoder": True, TYPE: DELETE}, {}),
        ({"split.count": Typed("u16", 2)}, {}),
    ],
)
def test_a_projector_without_a_table_is_a_skipped_check(keys, tensors):
    write({"mmproj": projector(keys, tensors | {"mm.2.weight": DELETE})})
    (file,) = lint("mmproj").files
    assert found("mmproj") == []
    assert "architecture" in file.skipped_checks
    assert "Ollama" not in str(file)


def test_a_plain_clip_model_is_no_projector():
    tensors = dict.fromkeys(["mm.0.weight", "mm.0.bias", "mm.2.weight", "mm.2.bias"], DELETE)
    assert check(projector({"general.type": DELETE, TYPE: DELETE}, tensors)) == []


def test_ollama_has_a_default_type_and_pairs_by_its_own_manifests():
    write({BLOB: projector({TYPE: DELETE}, output=48), NAME: llama()})
    assert found() == []
    assert len(lint().files) == 2


@pytest.mark.parametrize(
    ("beside", "expected"),
    [
        ({}, []),
        ({"other.gguf": projector(), "imatrix.gguf": gguf_file()}, []),
        ({NAME: llama()}, MISFIT),
        (split_llama(), MISFIT),
        ({NAME: llama(), "z.gguf": model_of_width(48)}, []),
        ({NAME: llama(), "Q4/z.gguf": model_of_width(48)}, []),
        ({NAME: llama(), "z.gguf": model_of_width(64)}, MISFIT),
    ],
)
def test_one_model_that_fits_is_enough(beside, expected):
    write({"mmproj.gguf": projector(output=48), **beside})
    assert found() == expected


def test_a_model_that_cannot_be_read_may_be_the_right_one():
    write({"mmproj.gguf": projector(output=48), NAME: llama(), "a.gguf": lfs_pointer(9000)})
    assert found("mmproj.gguf") == []
    assert list(skipped("mmproj.gguf")["mmproj.gguf"]) == ["projector"]


def test_a_model_whose_own_width_is_wrong_does_not_blame_the_projector():
    write({"mmproj.gguf": projector(), NAME: llama({"llama.embedding_length": 64})})
    assert [each.path for each in lint().findings] == [NAME]


@pytest.mark.parametrize(("layers", "expected"), [(1, []), (0, MISFIT)])
def test_deepstack_layers_widen_both_sides(layers, expected):
    stacked = {"v.deepstack.0.fc1.weight": Weight((64, 64))}
    write({"mmproj.gguf": projector(tensors=stacked, kind="qwen3vl_merger")})
    write({NAME: model_of_width(32, n_deepstack_layers=layers)})
    assert found() == expected


def test_the_rope_scalings_are_those_of_the_gguf_package():
    stale = "run tools/llama_cpp_names.py"
    assert read_data_file("llama-cpp-names.toml")["rope_scalings"] == rope_scalings(), stale
