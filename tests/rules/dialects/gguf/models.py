"""A tiny Llama, written out by hand so that it owes nothing to the architecture tables."""

from tests.rules.dialects.gguf.builder import Weight, gguf_file, split_keys

#: The least that llama.cpp can tokenize any text with.
BYTE_TOKENS = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]


def tokenizer_keys(tokens=BYTE_TOKENS):
    return {"tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": list(tokens)}


def llama_keys(tokens=BYTE_TOKENS, layers=2):
    return {
        "general.architecture": "llama",
        "llama.context_length": 64,
        "llama.embedding_length": 32,
        "llama.block_count": layers,
        "llama.feed_forward_length": 96,
        "llama.attention.head_count": 4,
        "llama.attention.head_count_kv": 2,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        **tokenizer_keys(tokens),
    }


def llama_tensors(tokens=BYTE_TOKENS, layers=2, matrices="Q8_0"):
    tensors = {
        "token_embd.weight": Weight((len(tokens), 32), matrices),
        "output_norm.weight": Weight((32,)),
    }
    for layer in range(layers):
        shapes = {
            "attn_norm": (32,),
            "attn_q": (32, 32),
            "attn_k": (16, 32),
            "attn_v": (16, 32),
            "attn_output": (32, 32),
            "ffn_norm": (32,),
            "ffn_gate": (96, 32),
            "ffn_up": (96, 32),
            "ffn_down": (32, 96),
        }
        for name, shape in shapes.items():
            kind = matrices if len(shape) > 1 else "F32"
            tensors[f"blk.{layer}.{name}.weight"] = Weight(shape, kind)
    return tensors


def llama(keys=None, tensors=None, **options):
    """With some keys and tensors replaced, added, or set to `DELETE`."""
    return gguf_file(llama_keys() | (keys or {}), llama_tensors() | (tensors or {}), **options)


def part_name(number, count=3):
    return f"m-{number:05d}-of-{count:05d}.gguf"


def split_llama(keys=None, tensors=None):
    """Three files by name. The changes are by the part's number."""
    weights = list(llama_tensors().items())
    files = {}
    for number, share in enumerate((weights[:2], weights[2:11], weights[11:]), start=1):
        own = (llama_keys() if number == 1 else {}) | split_keys(number, 3, len(weights))
        files[part_name(number)] = gguf_file(
            own | (keys or {}).get(number, {}), dict(share) | (tensors or {}).get(number, {})
        )
    return files
