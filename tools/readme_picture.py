"""As a program, prints docs/images/model.svg."""

import tempfile

from tests.builders import cache_of
from tests.support import QLINT, succeed, write

_WIDTH, _LAYERS = 2048, 28


def _linear(name, rows, columns, is_quantized=True):
    return [(f"{name}.weight", [rows, columns], "float8_e4m3fn" if is_quantized else "float16")]


def _layer(index):
    """Layer 19 has lost a tensor, and layer 9 was left out of the quantization."""
    prefix, is_quantized = f"model.layers.{index}", index != 9
    tensors = [
        (f"{prefix}.input_layernorm.weight", [_WIDTH], "float32"),
        *_linear(f"{prefix}.self_attn.qkv_proj", 2 * _WIDTH, _WIDTH, is_quantized),
        *_linear(f"{prefix}.self_attn.o_proj", _WIDTH, _WIDTH, is_quantized),
        *_linear(f"{prefix}.mlp.gate_up_proj", 6 * _WIDTH, _WIDTH, is_quantized),
        *_linear(f"{prefix}.mlp.down_proj", _WIDTH, 3 * _WIDTH, is_quantized),
    ]
    return tensors[:-1] if index == 19 else tensors


def picture():
    embedding = _linear("model.embed_tokens", 64000, _WIDTH, is_quantized=False)
    with tempfile.TemporaryDirectory() as folder:
        write(
            {"model/tensor-cache.json": cache_of(embedding, *map(_layer, range(_LAYERS)))}, folder
        )
        return succeed(*QLINT, "--isolated", "--show", "--format", "svg", "model", cwd=folder)


if __name__ == "__main__":
    print(picture(), end="")
