"""A checkpoint in `source/`, and `model.gguf`, which is faithful to it and mixed as Q4_K_M is.

The gguf package cannot write K types. So the blocks are random, and the source is made from them.
"""

import os
from collections.abc import Iterator
from functools import cache
from itertools import chain, islice, product
from math import prod
from string import ascii_lowercase
from typing import Any, BinaryIO, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind

from benchmarks.inputs.checkpoints import chat_template
from qlint.rules.checks.values.sampling import pick_rows
from tests import builders
from tests.support import write


class Sizes(NamedTuple):
    tokens: int
    width: int
    inner: int
    heads: int
    kv_heads: int
    layers: int
    experts: int = 0
    is_tied: bool = True


class Planned(NamedTuple):
    name: str
    #: One for each expert.
    sources: list[str]
    #: Of each source.
    shape: tuple[int, ...]
    kind: Kind
    #: Set if its rows are interleaved within so many heads.
    heads: int = 0


#: Where a block has its float16 scales.
_SCALES = {Kind.Q4_K: (0, 2), Kind.Q6_K: (208,), Kind.Q5_0: (0,), Kind.Q8_0: (0,)}
_DISTINCT_ROWS = 256


def small_conversion() -> None:
    """The sizes of SmolLM2-135M."""
    _write_both(Sizes(49152, 576, 1536, heads=9, kv_heads=3, layers=30))


def sparse_conversion() -> None:
    """The sizes of Llama 3 8B. Only the rows that qlint compares take room."""
    _write_both(Sizes(128256, 4096, 14336, 32, 8, layers=32, is_tied=False), is_sparse=True)


def narrow_conversion(layers: str, experts: str) -> None:
    _write_both(Sizes(256, 256, 64, 4, 2, int(layers), int(experts)))


def _plan(sizes: Sizes) -> Iterator[Planned]:
    width, inner = sizes.width, sizes.inner
    keys = width // sizes.heads * sizes.kv_heads

    def matrix(name: str, sources: list[str], rows: int, columns: int, heads: int = 0) -> Planned:
        is_fine = name.endswith(("token_embd", "attn_v")) or "ffn_down" in name
        kinds = (Kind.Q5_0, Kind.Q8_0) if columns % 256 else (Kind.Q4_K, Kind.Q6_K)
        return Planned(name, sources, (rows, columns), kinds[is_fine], heads)

    yield matrix("token_embd", ["model.embed_tokens"], sizes.tokens, width)
    if not sizes.is_tied:
        yield matrix("output", ["lm_head"], sizes.tokens, width)
    for number in range(sizes.layers):
        block, layer = f"blk.{number}", f"model.layers.{number}"
        for name, source in (("attn", "input"), ("ffn", "post_attention")):
            norm = f"{layer}.{source}_layernorm"
            yield Planned(f"{block}.{name}_norm", [norm], (width,), Kind.F32)
        for name, rows, heads in (
            ("q", width, sizes.heads),
            ("k", keys, sizes.kv_heads),
            ("v", keys, 0),
            ("output", width, 0),
        ):
            projection = f"{layer}.self_attn.{name[0]}_proj"
            yield matrix(f"{block}.attn_{name}", [projection], rows, width, heads)
        if sizes.experts:
            yield matrix(f"{block}.ffn_gate_inp", [f"{layer}.mlp.gate"], sizes.experts, width)
        experts = [f"{layer}.mlp.experts.{each}" for each in range(sizes.experts)]
        for name, *shape in (("gate", inner, width), ("up", inner, width), ("down", width, inner)):
            sources = [f"{module}.{name}_proj" for module in experts or [f"{layer}.mlp"]]
            yield matrix(f"{block}.ffn_{name}{'_exps' if experts else ''}", sources, *shape)
    yield Planned("output_norm", ["model.norm"], (width,), Kind.F32)


def _write_both(sizes: Sizes, is_sparse: bool = False) -> None:
    plan, random = list(_plan(sizes)), np.random.default_rng(0)
    words = chain.from_iterable(product(ascii_lowercase, repeat=n) for n in range(1, 5))
    tokens = ["<|end|>", *map("".join, islice(words, sizes.tokens - 1))]
    merges = [f"{token[:-1]} {token[-1]}" for token in tokens[1:] if len(token) > 1]
    _write_source_header(sizes, plan, tokens, merges)
    _write_gguf_header(sizes, plan, tokens, merges)
    with open("model.gguf", "r+b") as converted, open("source/model.safetensors", "r+b") as source:
        source.seek(0, os.SEEK_END)
        converted.seek(0, os.SEEK_END)
        for tensor in plan:
            converted.seek(-converted.tell() % gguf.GGUF_DEFAULT_ALIGNMENT, os.SEEK_CUR)
            *outer, width = tensor.shape
            height = prod(outer)
            stored, values = _distinct_rows(tensor.kind, width)
            for name in tensor.sources:
                rows = np.arange(height)
                if is_sparse:
                    sampled = pick_rows(f"{name.removeprefix('model.')}.weight", height, 8, 4)
                    rows = np.array([*chain(*sampled)])
                drawn = random.integers(_DISTINCT_ROWS, size=len(rows))
                _write_rows(converted, rows, stored[drawn], height)
                if tensor.heads:
                    order = np.arange(height).reshape(tensor.heads, 2, -1).swapaxes(1, 2)
                    rows = order.ravel()[rows]
                _write_rows(source, rows, values[drawn], height)


@cache
def _distinct_rows(kind: Kind, width: int) -> tuple[Any, Any]:
    """As GGUF stores them, and as bfloat16."""
    random = np.random.default_rng(width)
    if kind == Kind.F32:
        stored = random.uniform(0.5, 1.5, (_DISTINCT_ROWS, width)).astype("float32").view("uint8")
    else:
        elements, size = gguf.GGML_QUANT_SIZES[kind]
        blocks = random.integers(256, size=(_DISTINCT_ROWS, width // elements, size), dtype="uint8")
        for start in _SCALES[kind]:
            blocks[..., start : start + 2] = np.array([0.001], "float16").view("uint8")
        stored = blocks.reshape(_DISTINCT_ROWS, -1)
    values = gguf.dequantize(stored, kind)
    if kind != Kind.F32:
        values *= random.normal(1, 0.02, values.shape)
    return stored, gguf.quantize(values, Kind.BF16)


def _write_rows(file: BinaryIO, rows: Any, data: Any, height: int) -> None:
    """Leaves the file at the tensor's end."""
    start, row_bytes = file.tell(), data.shape[1]
    if len(rows) == height:
        file.write(data[np.argsort(rows)])
        return
    for row, content in zip(rows.tolist(), data, strict=True):
        file.seek(start + row * row_bytes)
        file.write(content)
    file.seek(start + height * row_bytes)


def _write_source_header(
    sizes: Sizes, plan: list[Planned], tokens: list[str], merges: list[str]
) -> None:
    config = {
        "model_type": "mixtral" if sizes.experts else "llama",
        "vocab_size": sizes.tokens,
        "hidden_size": sizes.width,
        "intermediate_size": sizes.inner,
        "num_hidden_layers": sizes.layers,
        "num_attention_heads": sizes.heads,
        "num_key_value_heads": sizes.kv_heads,
        "tie_word_embeddings": sizes.is_tied,
        "eos_token_id": 0,
    }
    vocabulary = {token: number for number, token in enumerate(tokens)}
    shapes = {f"{name}.weight": ("BF16", each.shape) for each in plan for name in each.sources}
    files = {
        "config.json": config,
        "tokenizer.json": {"model": {"type": "BPE", "vocab": vocabulary, "merges": merges}},
        "chat_template.jinja": chat_template(roles=3),
        "model.safetensors": builders.safetensors_file(builders.header_of(shapes), data_bytes=0),
    }
    write(files, "source")


def _write_gguf_header(
    sizes: Sizes, plan: list[Planned], tokens: list[str], merges: list[str]
) -> None:
    writer = gguf.GGUFWriter("model.gguf", "llama")
    writer.add_context_length(8192)
    writer.add_embedding_length(sizes.width)
    writer.add_feed_forward_length(sizes.inner)
    writer.add_block_count(sizes.layers)
    writer.add_head_count(sizes.heads)
    writer.add_head_count_kv(sizes.kv_heads)
    writer.add_layer_norm_rms_eps(1e-5)
    if sizes.experts:
        writer.add_expert_count(sizes.experts)
        writer.add_expert_used_count(2)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (len(tokens) - 1))
    writer.add_token_merges(merges)
    writer.add_eos_token_id(0)
    writer.add_chat_template(chat_template(roles=3))
    for name, sources, shape, kind, _ in plan:
        stacked = shape if len(sources) == 1 else (len(sources), *shape)
        in_bytes = gguf.quant_shape_to_byte_shape(stacked, kind)
        writer.add_tensor_info(f"{name}.weight", in_bytes, np.dtype("uint8"), prod(in_bytes), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()
