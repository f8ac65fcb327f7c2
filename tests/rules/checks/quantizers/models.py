"""A tiny model of two layers, as each quantizer stores it."""

import json

import numpy

from tests.builders import header_of
from tests.support import write

MODEL, INDEX = "model.safetensors", "model.safetensors.index.json"
AT = "config.json#/quantization_config"
#: Outputs and inputs.
LINEARS = {"self_attn.k_proj": (32, 64), "mlp.up_proj": (96, 64), "mlp.down_proj": (64, 96)}
MODULES = {f"model.layers.{n}.{name}": size for n in (0, 1) for name, size in LINEARS.items()}
UP, DOWN = "model.layers.1.mlp.up_proj", "model.layers.1.mlp.down_proj"


def plain(n, k):
    return {".weight": ("F16", [n, k])}


def gptq(n, k, bits=4):
    return {
        ".qweight": ("I32", [k * bits // 32, n]),
        ".qzeros": ("I32", [k // 32, n * bits // 32]),
        ".scales": ("F16", [k // 32, n]),
    }


def awq(n, k):
    return gptq(n, k) | {".qweight": ("I32", [k, n // 8])}


def mlx(n, k):
    grid = ("F16", [n, k // 32])
    return {".weight": ("U32", [n, k // 8]), ".scales": grid, ".biases": grid}


def bnb(n, k):
    return {
        ".weight": ("U8", [n * k // 2, 1]),
        ".weight.absmax": ("F32", [n * k // 64]),
        ".weight.quant_map": ("F32", [16]),
        ".weight.quant_state.bitsandbytes__nf4": ("U8", [9]),
    }


def packed(n, k, group=32):
    return {
        ".weight_packed": ("I32", [n, k // 8]),
        ".weight_scale": ("F16", [n, k // group if group else 1]),
        ".weight_shape": ("I32", [2], [n, k]),
    }


def fp8(n, k):
    scalar = ("F32", [1])
    return {".weight": ("F8_E4M3", [n, k]), ".weight_scale": scalar, ".input_scale": scalar}


def fbgemm(n, k):
    return {".weight": ("F8_E4M3", [n, k]), ".weight_scale": ("F32", [n, 1])}


def mxfp8(n, k):
    return {".weight": ("F8_E4M3", [n, k]), ".weight_scale": ("U8", [n, k // 32])}


def nvfp4(n, k):
    return {
        ".weight": ("U8", [n, k // 2]),
        ".weight_scale": ("F8_E4M3", [n, k // 16]),
        ".weight_scale_2": ("F32", []),
        ".input_scale": ("F32", []),
    }


def torchao(n, k):
    return {"._weight_qdata": ("I8", [n, k]), "._weight_scale": ("F32", [n, 1])}


def compressed(**groups):
    return {"quant_method": "compressed-tensors", "config_groups": groups, "ignore": ["lm_head"]}


INT4 = {
    "format": "pack-quantized",
    "targets": ["Linear"],
    "weights": {"num_bits": 4, "strategy": "group", "group_size": 32, "symmetric": True},
}
FP8 = {
    "format": "float-quantized",
    "targets": ["Linear"],
    "weights": {"num_bits": 8, "strategy": "tensor"},
    "input_activations": {"dynamic": False},
}
MXFP8 = {"format": "mxfp8-quantized", "weights": INT4["weights"] | {"num_bits": 8}}
GROUPED = {"bits": 4, "group_size": 32}
SCHEMES = {
    "gptq": (gptq, {"quant_method": "gptq", **GROUPED}),
    "awq": (awq, {"quant_method": "awq", **GROUPED}),
    "auto-round": (gptq, {"quant_method": "auto-round", **GROUPED}),
    "mlx": (mlx, GROUPED),
    "bnb": (
        bnb,
        {
            "quant_method": "bitsandbytes",
            "load_in_4bit": True,
            "load_in_8bit": False,
            "bnb_4bit_quant_type": "nf4",
        },
    ),
    "ct": (packed, compressed(a=INT4)),
    "ct-fp8": (fp8, compressed(a=FP8)),
    "ct-mxfp8": (mxfp8, compressed(a=MXFP8)),
    "fp8": (fp8, {"quant_method": "fp8", "activation_scheme": "static"}),
    "fbgemm-fp8": (fbgemm, {"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0}),
    "modelopt": (nvfp4, {"quant_method": "modelopt", "quant_algo": "NVFP4"}),
}


def tensors_of(layout, others=None):
    """`others` gives single modules another layout, or adds them."""
    layouts = dict.fromkeys(MODULES, layout) | (others or {})
    return {
        module + suffix: part
        for module, each in layouts.items()
        for suffix, part in each(*MODULES.get(module, (64, 64))).items()
    }


def file_of(tensors, metadata=None):
    """A tensor is a dtype, a shape and perhaps its bytes or integers. The rest hold ones."""
    header = header_of({name: part[:2] for name, part in tensors.items()})
    data = b""
    for name, (_, _, *content) in tensors.items():
        start, end = header[name]["data_offsets"]
        values = content[0] if content else b"\1"
        raw = values if isinstance(values, bytes) else numpy.array(values, "<i4").tobytes()
        data += raw * ((end - start) // len(raw))
    text = json.dumps(header | ({"__metadata__": metadata} if metadata else {})).encode()
    return len(text).to_bytes(8, "little") + text + data


def write_model(tensors, settings, **config):
    key = "quantization" if settings.keys() >= {"bits"} and "quant_method" not in settings else None
    config[key or "quantization_config"] = settings
    write({MODEL: file_of(tensors), "config.json": config})


def write_shards(*shards, metadata=None):
    names = [f"model-0000{n + 1}-of-0000{len(shards)}.safetensors" for n in range(len(shards))]
    files = dict(zip(names, shards, strict=True))
    weight_map = {tensor: name for name, held in files.items() for tensor in held}
    write({name: file_of(held, metadata) for name, held in files.items()})
    write({INDEX: {"metadata": {}, "weight_map": weight_map}})
    return names
