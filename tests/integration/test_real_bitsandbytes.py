"""What bitsandbytes quantizes, decoded by qlint and by bitsandbytes itself."""

import numpy as np
import pytest

from tests.rules.weights import weights_of, whole
from tests.support import write

torch = pytest.importorskip("torch")
functional = pytest.importorskip("bitsandbytes.functional")
save_file = pytest.importorskip("safetensors.torch").save_file

NAME = "model.layers.0.mlp.up_proj"


def decoded(settings, parts):
    write({"config.json": {"quantization_config": settings}})
    save_file({f"{NAME}.{suffix}": part for suffix, part in parts.items()}, "model.safetensors")
    return whole(weights_of("model.safetensors")[f"{NAME}.weight"]).values


def source():
    return torch.randn(250, 96, generator=torch.Generator().manual_seed(0))


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize("is_double", [False, True])
@pytest.mark.parametrize("block", [64, 256])
def test_four_bits(kind, is_double, block):
    codes, state = functional.quantize_4bit(
        source(), blocksize=block, compress_statistics=is_double, quant_type=kind
    )
    parts = {f"weight.{key}": part for key, part in state.as_dict(packed=True).items()}
    values = decoded(
        {"load_in_4bit": True, "bnb_4bit_quant_type": kind}, {"weight": codes, **parts}
    )
    assert np.allclose(values, functional.dequantize_4bit(codes, state), atol=1e-3)


def test_eight_bits():
    codes, peaks, _ = functional.int8_vectorwise_quant(source().half())
    values = decoded({"load_in_8bit": True}, {"weight": codes, "SCB": peaks})
    assert np.allclose(values, functional.int8_vectorwise_dequant(codes, peaks), atol=1e-5)
