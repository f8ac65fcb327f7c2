"""Changes to the tiny Llama, with what qlint says of each. llama.cpp is shown them too."""

from typing import NamedTuple

from tests.rules.dialects.gguf.builder import Typed, Weight
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama
from tests.support import DELETE

TOKENS = "tokenizer.ggml.tokens"
_COUNT = len(BYTE_TOKENS)
_BPE = {"tokenizer.ggml.model": "gpt2", TOKENS: ["a", "b", "Ċ", "ab", *BYTE_TOKENS[4:]]}
_MERGES, _PRE = {"tokenizer.ggml.merges": ["a b"]}, {"tokenizer.ggml.pre": "gpt-2"}
_BOS, _NO_TOKEN = "tokenizer.ggml.bos_token_id", Typed("u32", 2**32 - 1)
_ROTARY = {"llama.rope.dimension_count": 8}
_EPSILON = "llama.attention.layer_norm_rms_epsilon"
_KV_HEADS = "llama.attention.head_count_kv"


class Change(NamedTuple):
    keys: dict
    tensors: dict
    findings: list
    #: Whether llama.cpp generates a token all the same.
    runs: bool

    def file(self):
        return llama(self.keys, self.tensors)


def _healthy(keys=None, tensors=None):
    return Change(keys, tensors, [], runs=True)


def _key(key, value, finding, *, runs=False, beside=None):
    """A {} in the finding stands for the key's pointer."""
    keys = {**(beside or {}), key: value}
    return Change(keys, {}, [finding.format(f"/metadata/{key}")], runs)


def _tensor(name, weight, finding):
    return Change({}, {name: weight}, [finding.format(f"/tensors/{name}")], runs=False)


_ABSENT, _MISTYPED = "E schema-violation /metadata", "E schema-violation {}/type"
_INVALID, _MISSHAPEN = "E hyperparameter-invalid {}", "E tensor-shape-mismatch {}"
_FUSED = {f"blk.0.attn_{each}.weight": DELETE for each in "qkv"}
_FUSED["blk.0.attn_qkv.weight"] = Weight((64, 32))
_INCOMPLETE = "tokenizer-incomplete /metadata/tokenizer.ggml.model"
_UNKNOWN = "tokenizer-name-unknown {}"

CHANGES = {
    "nothing": _healthy(),
    "a rope scaling": _healthy({"llama.rope.scaling.type": "yarn"}),
    "an unknown rope scaling": _key("llama.rope.scaling.type", "dynamic", _INVALID),
    "an unknown tokenizer": _key("tokenizer.ggml.model", "unigram", f"W {_UNKNOWN}"),
    "an empty tokenizer": _key("tokenizer.ggml.model", "", f"W {_UNKNOWN}"),
    "a tokenizer in capitals": _key("tokenizer.ggml.model", "Llama", f"E {_UNKNOWN}"),
    "an unknown pre-tokenizer": _key(
        "tokenizer.ggml.pre", "smollm2", f"W {_UNKNOWN}", beside=_BPE | _MERGES
    ),
    "a misspelled pre-tokenizer": _key(
        "tokenizer.ggml.pre", "lama-bpe", f"E {_UNKNOWN}", beside=_BPE | _MERGES
    ),
    "a pre-tokenizer that is not read": _healthy({"tokenizer.ggml.pre": "smollm2"}),
    "a separate output": _healthy(tensors={"output.weight": Weight((_COUNT, 32), "F16")}),
    "rope factors": _healthy(tensors={"rope_freqs.weight": Weight((4,))}),
    "a bias": _healthy(tensors={"blk.1.attn_q.bias": Weight((32,))}),
    "a leading axis of 1": _healthy(tensors={"output_norm.weight": Weight((1, 32))}),
    "fused attention": _healthy(tensors=_FUSED),
    "heads by layer": _healthy(
        {_KV_HEADS: [2, 2], "llama.attention.head_count": Typed("u32", [4, 4])}
    ),
    "anything in a key that is not read": _healthy({"llama.attention.layer_norm_epsilon": "no"}),
    "a wrong label": _healthy({"general.file_type": 15}),
    "an epsilon of 0": _healthy({_EPSILON: 0.0}),
    "whole rotary heads": _healthy(_ROTARY),
    "the last token as the end": _healthy({"tokenizer.ggml.eos_token_id": _COUNT - 1}),
    "two empty tokens": _healthy({TOKENS: ["", "", *BYTE_TOKENS[2:]]}),
    "a complete BPE": _healthy(_BPE | _MERGES | _PRE),
    "no context length": _key("llama.context_length", DELETE, _ABSENT),
    "no width": _key("llama.embedding_length", DELETE, _ABSENT),
    "no layer count": _key("llama.block_count", DELETE, _ABSENT),
    "no epsilon": _key(_EPSILON, DELETE, _ABSENT),
    "no tokenizer": _key("tokenizer.ggml.model", DELETE, _ABSENT),
    "no tokens": _key(TOKENS, DELETE, _ABSENT),
    "another architecture's keys": _key("general.architecture", "qwen2", _ABSENT),
    "a signed count": _key("llama.block_count", Typed("i32", 2), _MISTYPED),
    "a count in words": _key("llama.attention.head_count", "four", _MISTYPED),
    "a wide epsilon": _key(_EPSILON, Typed("f64", 1e-5), _MISTYPED),
    "a wide part count": _key("split.count", 0, _MISTYPED),
    "no layers": _key("llama.block_count", 0, _INVALID),
    "a negative epsilon": _key(_EPSILON, -1e-5, _INVALID),
    "a huge epsilon": _key(_EPSILON, 1e5, "W hyperparameter-invalid {}", runs=True),
    "an epsilon of NaN": _key(_EPSILON, float("nan"), _INVALID),
    "a rotary base of 0": _key("llama.rope.freq_base", 0.0, _INVALID, runs=True),
    "heads for three layers": _key(_KV_HEADS, [2, 2, 2], _INVALID),
    "no heads": _key("llama.attention.head_count", 0, "E size-impossible {}"),
    "heads that do not divide": _key(_KV_HEADS, 3, _INVALID),
    "heads that do not divide in one layer": _key(_KV_HEADS, [2, 3], _INVALID),
    "partly rotary heads": _key("llama.rope.dimension_count", 4, _MISSHAPEN),
    "experts and none used": _key("llama.expert_count", 4, _INVALID),
    "0 experts used": _key(
        "llama.expert_used_count", 0, _INVALID, beside={"llama.expert_count": 4}
    ),
    "5 of 4 experts": _key(
        "llama.expert_used_count", 5, "E too-few-experts {}", beside={"llama.expert_count": 4}
    ),
    "a wrong width": _key("llama.embedding_length", 64, _MISSHAPEN, beside=_ROTARY),
    "a wrong MLP": _key("llama.feed_forward_length", 128, _MISSHAPEN),
    "wrong key heads": _key(_KV_HEADS, 4, _MISSHAPEN, beside=_ROTARY),
    "wrong heads": _key("llama.attention.head_count", 8, _MISSHAPEN, beside=_ROTARY),
    "a wrong head size": _key(
        "llama.rope.dimension_count", 8, _INVALID, beside={"llama.attention.key_length": 16}
    ),
    "a layer too many": _key("llama.block_count", 3, "E tensor-missing {}"),
    "a layer too few": _key("llama.block_count", 1, "E tensor-unexpected {}"),
    "a lost tensor": _tensor("blk.1.ffn_up.weight", DELETE, "E tensor-missing /tensors"),
    "a strange tensor, and a wrong head size": Change(
        _ROTARY | {"llama.attention.key_length": 16},
        {"blk.1.extra.weight": Weight((8,))},
        [
            "E hyperparameter-invalid /metadata/llama.rope.dimension_count",
            "W tensor-unexpected /tensors/blk.1.extra.weight/name",
        ],
        runs=False,
    ),
    "a strange tensor": _tensor("blk.1.extra.weight", Weight((8,)), "W tensor-unexpected {}/name"),
    "a transposed weight": _tensor("blk.1.ffn_up.weight", Weight((32, 96)), _MISSHAPEN + "/shape"),
    "a norm in F16": _tensor(
        "output_norm.weight", Weight((32,), "F16"), "W norm-not-float32 {}/type"
    ),
    "a token too many": _key(TOKENS, [*BYTE_TOKENS, "new"], _MISSHAPEN),
    "a token too few": _key(
        TOKENS,
        BYTE_TOKENS[:-1],
        _MISSHAPEN,
        beside={
            "llama.vocab_size": _COUNT,
            "tokenizer.ggml.scores": [0.0] * _COUNT,
            "tokenizer.ggml.eos_token_id": _COUNT - 1,
        },
    ),
    "a wrong vocab_size": _key("llama.vocab_size", 300, "W vocab-size-mismatch {}", runs=True),
    "too few scores": _key("tokenizer.ggml.scores", [0.0], "E token-array-mismatch {}"),
    "too many types": _key(
        "tokenizer.ggml.token_type", [1] * 300, "W token-array-mismatch {}", runs=True
    ),
    "a repeated token": _key(TOKENS, ["<s>", *BYTE_TOKENS[1:]], "E token-duplicate {}"),
    "an end beyond the tokens": _key(
        "tokenizer.ggml.eos_token_id", _COUNT, "E token-out-of-range {}", runs=True
    ),
    "a start beyond the tokens": _key(_BOS, _COUNT, "E token-out-of-range {}", runs=True),
    "a start beyond the tokens that is never added": _key(
        _BOS,
        _COUNT,
        "W token-out-of-range {}",
        runs=True,
        beside={"tokenizer.ggml.add_bos_token": False},
    ),
    "padding beyond the tokens": _key(
        "tokenizer.ggml.padding_token_id", _COUNT, "W token-out-of-range {}", runs=True
    ),
    "a mask token of none": _healthy({"tokenizer.ggml.mask_token_id": _NO_TOKEN}),
    "an end token of none": _key(
        "tokenizer.ggml.eos_token_id", _NO_TOKEN, "W token-out-of-range {}", runs=True
    ),
    "an unread id beyond the tokens": _key(
        "tokenizer.ggml.image_token_id", _COUNT, "W token-out-of-range {}", runs=True
    ),
    "no merges": Change(_BPE | _PRE, {}, [f"E {_INCOMPLETE}"], runs=False),
    "no pre-tokenizer": Change(_BPE | _MERGES, {}, [f"W {_INCOMPLETE}"], runs=True),
    "Kimi without merges": _healthy({**_BPE, "tokenizer.ggml.pre": "kimi-k2"}),
}
