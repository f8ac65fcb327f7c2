"""A trained model through real converters gets no finding, and each planted mistake gets one."""

import os
import shutil
import sys
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import gguf
import numpy as np
import pytest

from tests.support import lint, succeed

_EXTRA = ("torch", "transformers", "bitsandbytes", "sentencepiece", "onnxruntime_genai")
pytestmark = pytest.mark.skipif(
    not all(map(find_spec, _EXTRA)), reason="the extra `conversions` is not installed"
)

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LAYERS, HEADS, KV_HEADS, TENSORS = 30, 9, 3, 272
# Resolved before any test changes the working folder.
_CONVERTER = Path(os.environ.get("QLINT_LLAMA_CPP", ""), "convert_hf_to_gguf.py").resolve()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    from huggingface_hub import snapshot_download

    folder = tmp_path_factory.mktemp("source")
    try:
        snapshot_download(MODEL, local_dir=folder, allow_patterns=["*.json", "*.safetensors"])
    except OSError as error:
        pytest.skip(f"{MODEL} cannot be downloaded: {error}")
    return folder


@pytest.fixture(scope="module")
def quantized(request, tmp_path_factory):
    """Gives the GGUF file of a type, which is made once."""
    if not (_CONVERTER.is_file() and shutil.which("llama-quantize")):
        pytest.skip("needs llama.cpp's source in QLINT_LLAMA_CPP, and llama-quantize on the PATH")
    source, folder = request.getfixturevalue("source"), tmp_path_factory.mktemp("gguf")

    @cache
    def make(kind):
        path = folder / f"{kind}.gguf"
        if kind == "F16":
            succeed(sys.executable, _CONVERTER, source, "--outtype", "f16", "--outfile", path)
        else:
            succeed("llama-quantize", make("F16"), path, kind, 1)
        return path

    return make


def assert_faithful(path, source, weights=TENSORS):
    """Silence counts only if all the weights were compared."""
    report = lint(path, against=str(source))
    assert [(each.rule, each.message) for each in report.findings] == []
    skips = [skip for file in report.files for skip in file.skips]
    assert [skip for skip in skips if skip.check in ("weights", "comparison")] == []
    verified = [each.partition(" against")[0] for file in report.files for each in file.verified]
    assert f"a sample of {weights} weights" in verified


@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q4_K_M", "Q2_K"])
def test_llama_cpp(quantized, source, kind):
    assert_faithful(quantized(kind), source)


def test_bitsandbytes(source):
    import transformers

    settings = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    transformers.AutoModelForCausalLM.from_pretrained(
        source, quantization_config=settings, device_map="cpu"
    ).save_pretrained("nf4")
    transformers.AutoTokenizer.from_pretrained(source).save_pretrained("nf4")
    assert_faithful("nf4", source)


def test_onnxruntime_genai(source):
    builder = (sys.executable, "-m", "onnxruntime_genai.models.builder")
    succeed(*builder, "-i", source, "-o", "int4", "-p", "int4", "-e", "cpu", "-c", "cache")
    assert_faithful("int4", source, weights=211)  # Q, K and V are joined


@pytest.mark.skipif(find_spec("mlx_lm") is None, reason="MLX is not made for this system")
def test_mlx(source):
    succeed(
        sys.executable, "-m", "mlx_lm", "convert", "--hf-path", source, "--mlx-path", "q4", "-q"
    )
    assert_faithful("q4", source)


class Draft:
    """The contents of a GGUF file, to be spoiled and written again."""

    def __init__(self, reader):
        self._fields = [each for each in reader.fields.values() if not each.name.startswith("GGUF")]
        self.keys = {field.name: field.contents() for field in self._fields}
        #: The stored bytes, row by row, and their type.
        self.tensors = {each.name: (each.data, each.tensor_type) for each in reader.tensors}

    def set(self, key, value):
        self.keys[key] = value

    def edit(self, key, change):
        self.keys[key] = change(self.keys[key])

    def move_rows(self, name, change):
        rows, kind = self.tensors[name]
        self.tensors[name] = change(rows), kind

    def requantize(self, name, change):
        rows, kind = self.tensors[name]
        values = np.ascontiguousarray(change(gguf.dequantize(rows, kind)))
        self.tensors[name] = gguf.quantize(values, kind), kind

    def replace(self, first, second, *, swaps):
        """The tensors whose names hold `first` get the values of those with `second`."""
        before = dict(self.tensors)
        for name in [name for name in before if first in name]:
            other = name.replace(first, second)
            self.tensors[name] = before[other]
            if swaps:
                self.tensors[other] = before[name]

    def write(self, path):
        writer = gguf.GGUFWriter(path, self.keys.pop("general.architecture"))
        for field in self._fields:
            if field.name in self.keys:
                writer.add_key_value(field.name, self.keys[field.name], *field.types)
        for name, (rows, kind) in self.tensors.items():
            writer.add_tensor(name, np.ascontiguousarray(rows), raw_dtype=kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()


@pytest.fixture(scope="module")
def reader(quantized):
    return gguf.GGUFReader(quantized("Q4_K_M"))


def regroup_heads(draft, *inner):
    for layer in range(LAYERS):
        for name, heads in (("attn_q", HEADS), ("attn_k", KV_HEADS)):
            rows, kind = draft.tensors[f"blk.{layer}.{name}.weight"]
            moved = rows.reshape(heads, *inner, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
            draft.tensors[f"blk.{layer}.{name}.weight"] = moved, kind


def change_all(draft, ending, change):
    for name in [name for name in draft.tensors if name.endswith(ending)]:
        draft.move_rows(name, change)


def drop_last_layer(draft):
    draft.set("llama.block_count", LAYERS - 1)
    for name in [name for name in draft.tensors if name.startswith(f"blk.{LAYERS - 1}.")]:
        del draft.tensors[name]


def swap_two(items):
    return [*items[:1000], items[1001], items[1000], *items[1002:]]


def zero_last_quarter(rows):
    return np.concatenate([rows[: -len(rows) // 4], np.zeros_like(rows[-len(rows) // 4 :])])


TOKENS, TEMPLATE = "tokenizer.ggml.tokens", "tokenizer.chat_template"
SETTING, TOKENIZER, WEIGHT = "settings-changed", "tokenizer-changed", "weight-differs-from-source"
#: How each is made, its rule, and words of its message.
MISTAKES = {
    "lost rope base": (lambda d: d.keys.pop("llama.rope.freq_base"), SETTING, "100000"),
    "default rope base": (lambda d: d.set("llama.rope.freq_base", 1e4), SETTING, "is 10000"),
    "wrong epsilon": (
        lambda d: d.set("llama.attention.layer_norm_rms_epsilon", 1e-6), SETTING, "1e-06",
    ),
    "short context": (lambda d: d.set("llama.context_length", 2048), SETTING, "is 2048"),
    "lost last layer": (drop_last_layer, "weight-not-converted", "layers.29"),
    "wrong end id": (lambda d: d.set("tokenizer.ggml.eos_token_id", 0), SETTING, "is 0"),
    "shifted vocabulary": (
        lambda d: d.edit(TOKENS, lambda old: [*old[:17], *old[18:], old[17]]), TOKENIZER, "17",
    ),
    "swapped tokens": (lambda d: d.edit(TOKENS, swap_two), TOKENIZER, "1000"),
    "lost merges": (
        lambda d: d.edit("tokenizer.ggml.merges", lambda old: old[:20000]), TOKENIZER, "merges",
    ),
    "lost template": (lambda d: d.keys.pop(TEMPLATE), "chat-template-changed", "template"),
    "edited template": (
        lambda d: d.edit(TEMPLATE, lambda old: old.replace("assistant\n", "model\n")),
        "chat-template-changed", "template",
    ),
    "Q and K not permuted": (
        lambda d: regroup_heads(d, -1, 2), WEIGHT, "not permuted within each head",
    ),
    "Q and K permuted twice": (lambda d: regroup_heads(d, 2, -1), WEIGHT, "once too often"),
    "transposed matrix": (
        lambda d: d.requantize("blk.7.attn_output.weight", np.transpose), WEIGHT, "is transposed",
    ),
    "scaled tensor": (
        lambda d: d.requantize("blk.12.ffn_up.weight", lambda old: old * 8),
        WEIGHT, "8 times too large",
    ),
    "halved tensor": (
        lambda d: d.requantize("blk.3.attn_v.weight", lambda old: old / 2),
        WEIGHT, "2 times too small",
    ),
    "norms with 1 added": (
        lambda d: change_all(d, "norm.weight", lambda old: old + 1), WEIGHT, "1 too large",
    ),
    "shifted embedding": (
        lambda d: d.move_rows("token_embd.weight", lambda old: np.roll(old, 1, axis=0)),
        WEIGHT, "shifted by one",
    ),
    "swapped layers": (
        lambda d: d.replace("blk.10.", "blk.11.", swaps=True), WEIGHT, "layers 10 and 11 swapped",
    ),
    "repeated layer": (
        lambda d: d.replace("blk.20.", "blk.19.", swaps=False), WEIGHT, "a copy of layer 19",
    ),
    "gate and up swapped": (
        lambda d: d.replace("ffn_gate", "ffn_up", swaps=True), WEIGHT, "swapped",
    ),
    "zeroed rows": (
        lambda d: d.move_rows("blk.15.ffn_down.weight", zero_last_quarter), WEIGHT, "all zeros",
    ),
    "another checkpoint": (
        lambda d: change_all(d, ".weight", np.random.default_rng(0).permutation),
        WEIGHT, "another checkpoint",
    ),
}  # fmt: skip


def test_a_rewritten_file_is_faithful(reader, source):
    Draft(reader).write("model.gguf")
    assert_faithful("model.gguf", source)


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_is_one_finding(reader, source, name):
    spoil, rule, words = MISTAKES[name]
    draft = Draft(reader)
    spoil(draft)
    draft.write("model.gguf")
    findings = lint("model.gguf", against=str(source)).findings
    os.remove("model.gguf")
    said = [(each.rule, words if words in each.message else each.message) for each in findings]
    assert said == [(rule, words)]
