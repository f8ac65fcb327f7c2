"""What llama.cpp's tools write is clean, and what its loader refuses has a finding."""

import os
import shutil

import numpy
import pytest

from qlint.analysis.names import module_pattern
from tests.rules.dialects.gguf.architectures import FORMS, sample
from tests.rules.dialects.gguf.builder import Typed, Weight, gguf_file
from tests.rules.dialects.gguf.faults import CHANGES
from tests.rules.dialects.gguf.models import (
    BYTE_TOKENS,
    llama,
    llama_keys,
    llama_tensors,
    part_name,
    split_llama,
)
from tests.rules.dialects.gguf.projectors import TYPES, projector, projector_keys, projector_tensors
from tests.rules.dialects.gguf.support import NAME, check, inventory_of
from tests.support import DELETE, EXAMPLES, found, lint, skipped, spawn, succeed, write

pytestmark = pytest.mark.skipif(
    shutil.which("llama-simple") is None, reason="llama.cpp's programs are not on the PATH"
)

#: The tables allow these, which came after release b9222.
_NEWER = {"gpt2": ("output.bias",), "mistral3": ("ada_down.weight", "ada_up.weight")}


@pytest.fixture(autouse=True)
def _quick_aborts(monkeypatch):
    monkeypatch.setenv("GGML_NO_BACKTRACE", "1")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


def runs(path=NAME):
    return spawn("llama-simple", "-m", path, "-n", 1, "a", errors="replace").returncode == 0


@pytest.mark.parametrize("name", CHANGES)
def test_what_llama_cpp_does_with_each_change(name):
    change = CHANGES[name]
    write({NAME: change.file()})
    assert runs() == change.runs
    assert change.runs or lint().findings


_NORM = Weight((32,))
_DAMAGED = {
    "cut in the header": llama()[:900],
    "cut in the data": llama()[:-100],
    "an empty key": llama({"": 1}),
    "a repeated key": gguf_file([*llama_keys().items(), ("a", 1), ("a", 1)], llama_tensors()),
    "a repeated tensor": gguf_file(
        llama_keys(), [*llama_tensors().items(), ("output_norm.weight", _NORM)]
    ),
    "an alignment of 48": llama({"general.alignment": 48}),
    "a wide alignment": llama({"general.alignment": Typed("u64", 32)}, alignment=32),
    "an overlap": llama(tensors={"output_norm.weight": _NORM._replace(offset=0)}),
    "a partial block": llama(tensors={"blk.0.attn_q.weight": Weight((32, 32), "Q4_K")}),
    "five axes": llama(tensors={"output_norm.weight": Weight((1, 1, 1, 1, 32))}),
}


@pytest.mark.parametrize("name", _DAMAGED)
def test_a_container_that_it_refuses_is_one_error(name):
    assert [each[0] for each in check(_DAMAGED[name])] == ["E"]
    assert not runs()


@pytest.mark.parametrize(
    ("keys", "is_loaded"),
    [
        ({}, True),
        ({2: {"split.count": Typed("u16", 4)}}, True),
        ({2: {"split.tensors.count": Typed("i32", 9)}}, True),
        ({1: {"split.tensors.count": Typed("i32", 9)}}, False),
        ({1: {"split.tensors.count": DELETE}}, False),
        ({2: {"split.no": Typed("u16", 2)}}, False),
        ({2: {"split.no": DELETE}}, False),
        ({2: {"split.no": 1}}, False),
    ],
)
def test_a_set_has_an_error_exactly_if_it_is_refused(keys, is_loaded):
    write(split_llama(keys))
    assert runs(part_name(1)) == is_loaded
    assert [each[0] for each in found()].count("E") == (0 if is_loaded else 1)


@pytest.mark.parametrize("form", FORMS)
def test_each_table_asks_for_the_tensors_that_llama_cpp_does(form):
    model = sample(form)
    newer = _NEWER.get(form, ())
    optional = {name: shape for name, shape in model.optional.items() if not name.endswith(newer)}
    for shapes in (model.required, model.required | optional):
        assert check(model.file(shapes)) == []
        assert runs()
    one_of_each = {module_pattern(name): name for name in model.required}.values()
    for lost in one_of_each:
        write({NAME: model.file({**model.required, lost: None})})
        assert not runs(), lost


def random_model(form):
    """Its rows are wide enough for the blocks of 256."""
    model = sample(form, {"embedding_length": 256, "feed_forward_length": 256})
    random = numpy.random.default_rng(0)
    tensors = {
        name: Weight(shape, data=random.normal(0, 0.1, shape).astype("<f4").tobytes())
        for name, shape in model.required.items()
    }
    write({"f32.gguf": gguf_file(model.keys, tensors)})


@pytest.mark.parametrize(
    ("form", "kind"),
    [
        *(("qwen2", kind) for kind in ("BF16", "Q4_1", "Q2_K", "Q3_K_M", "Q4_K_M", "Q5_K_M")),
        *(("qwen2", kind) for kind in ("IQ4_XS", "IQ4_NL", "TQ1_0", "TQ2_0", "Q1_0")),
        ("llama/experts", "MXFP4_MOE"),
    ],
)
def test_what_the_quantizer_writes_is_clean(form, kind):
    random_model(form)
    succeed("llama-quantize", "f32.gguf", NAME, kind, errors="replace")
    assert found(deep=True) == []
    assert skipped() == {"f32.gguf": [], NAME: []}
    assert inventory_of(NAME).quantization == kind


def test_what_the_splitter_writes_is_clean():
    write({NAME: llama()})
    succeed("llama-gguf-split", "--split-max-tensors", 8, NAME, "m")
    succeed("llama-gguf-split", "--merge", part_name(1), "merged.gguf")
    assert found(deep=True) == []
    assert list(skipped().values()) == [[]] * 5
    os.remove(part_name(2))
    assert [each.rule for each in lint().findings] == ["payload-missing"]
    assert not runs(part_name(1))


def test_the_examples_are_what_they_are_called():
    assert runs(EXAMPLES / "healthy/gguf/model.gguf")
    assert not runs(EXAMPLES / "broken/gguf/model.gguf")


def sees_an_image(content):
    tokens = [*BYTE_TOKENS, "<fake_token_around_image>", "<global-img>", "\n\n"]
    model = gguf_file(llama_keys(tokens), llama_tensors(tokens))
    write({NAME: model, "mmproj.gguf": content, "a.ppm": b"P6 32 32 255\n" + b"\x80" * 3072})
    files = "-m", NAME, "--mmproj", "mmproj.gguf", "--image", "a.ppm"
    small = "-n", 1, "-t", 1, "-c", 1024, "--image-min-tokens", 4, "--image-max-tokens", 16
    chat = "-p", "a", "--chat-template", "chatml", "--no-warmup"
    return spawn("llama-mtmd-cli", *files, *small, *chat, errors="replace").returncode == 0


@pytest.mark.parametrize("kind", TYPES)
def test_a_projector_with_an_error_is_refused(kind):
    assert sees_an_image(projector(kind=kind))
    assert found() == []
    assert not sees_an_image(projector(kind=kind, output=48))
    assert [each.split()[1] for each in found()] == ["projector-width-mismatch"]
    # What all types share is tried on one.
    keys = [key for key in projector_keys(kind) if kind == "gemma3" or key not in projector_keys()]
    untried = "v.blk.0." if kind == "gemma3" else "v.blk."
    tensors = [name for name in projector_tensors(kind) if not name.startswith(untried)]
    losses = [projector({key: DELETE}, kind=kind) for key in keys]
    losses += [projector(tensors={name: DELETE}, kind=kind) for name in tensors]
    for content in losses:
        write({"mmproj.gguf": content})
        if findings := [each.message for each in lint("mmproj.gguf").findings]:
            assert not sees_an_image(content), findings
