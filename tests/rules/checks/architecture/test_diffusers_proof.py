"""The written tables of diffusers against the models that it builds."""

import json

import pytest

pytest.importorskip("torch", reason="needs the transformers extra")
pytest.importorskip("diffusers", reason="needs the transformers extra")

import diffusers
import torch

from qlint.rules.checks.architecture.comparison import Expectation
from qlint.rules.checks.architecture.library import Library, written_names
from qlint.rules.checks.architecture.stored import Stored

LIBRARY = Library("diffusers")
PLAIN_DOWN, CROSS_DOWN = "DownBlock2D", "CrossAttnDownBlock2D"
PLAIN_UP, CROSS_UP = "UpBlock2D", "CrossAttnUpBlock2D"
SDXL = {
    "block_out_channels": [320, 640, 1280],
    "down_block_types": [PLAIN_DOWN, CROSS_DOWN, CROSS_DOWN],
    "up_block_types": [CROSS_UP, CROSS_UP, PLAIN_UP],
    "attention_head_dim": [5, 10, 20],
    "transformer_layers_per_block": [1, 2, 10],
    "cross_attention_dim": 2048,
    "use_linear_projection": True,
    "addition_embed_type": "text_time",
    "addition_time_embed_dim": 256,
    "projection_class_embeddings_input_dim": 2816,
}
ODD_SIZES = {
    "block_out_channels": [64, 96, 96, 160],
    "layers_per_block": [1, 3, 2, 4],
    "cross_attention_dim": [11, 13, 17, 19],
    "attention_head_dim": [3, 5, 7, 9],
    "transformer_layers_per_block": [2, 1, 3, 2],
    "in_channels": 5,
    "out_channels": 6,
    "conv_in_kernel": 7,
    "conv_out_kernel": 1,
    "time_embedding_dim": 23,
}
PROJECTED = {"projection_class_embeddings_input_dim": 29}
UNETS = {
    "SD 1.5": {"cross_attention_dim": 768},
    "SD 1.5 inpainting": {"cross_attention_dim": 768, "in_channels": 9},
    "SD 2": {
        "cross_attention_dim": 1024,
        "attention_head_dim": [5, 10, 20, 20],
        "use_linear_projection": True,
    },
    "SDXL": SDXL,
    "SDXL, distilled for consistency": SDXL | {"time_cond_proj_dim": 256},
    "SD upscaler": {
        "block_out_channels": [256, 512, 512, 1024],
        "down_block_types": [PLAIN_DOWN, CROSS_DOWN, CROSS_DOWN, CROSS_DOWN],
        "up_block_types": [CROSS_UP, CROSS_UP, CROSS_UP, PLAIN_UP],
        "only_cross_attention": [True, True, True, False],
        "num_class_embeds": 1000,
        "in_channels": 7,
    },
    "odd sizes": ODD_SIZES,
    "no middle": ODD_SIZES | {"mid_block_type": None, "only_cross_attention": True},
    "shifted": ODD_SIZES | {"resnet_time_scale_shift": "scale_shift", "act_fn": "gelu"},
    "timestep": ODD_SIZES | {"class_embed_type": "timestep", "use_linear_projection": True},
    "identity": ODD_SIZES | {"class_embed_type": "identity", "cross_attention_norm": "layer_norm"},
    "projection": ODD_SIZES | PROJECTED | {"class_embed_type": "projection"},
    "joined": ODD_SIZES
    | PROJECTED
    | {"class_embed_type": "simple_projection", "class_embeddings_concat": True},
}
SD_VAE = {
    "block_out_channels": [128, 256, 512, 512],
    "down_block_types": ["DownEncoderBlock2D"] * 4,
    "up_block_types": ["UpDecoderBlock2D"] * 4,
    "layers_per_block": 2,
}
VAES = {
    "defaults": {},
    "SD": SD_VAE,
    "Flux": SD_VAE | {"latent_channels": 16, "use_quant_conv": False, "use_post_quant_conv": False},
    "odd sizes": SD_VAE
    | {"block_out_channels": [32, 96, 64, 160], "in_channels": 5, "out_channels": 7}
    | {"layers_per_block": 3, "mid_block_add_attention": False, "use_quant_conv": False},
}
FLUXES = {
    "schnell": {},
    "dev": {"guidance_embeds": True},
    "fill": {"guidance_embeds": True, "in_channels": 384, "out_channels": 64},
    "odd sizes": {"patch_size": 2, "in_channels": 5, "num_layers": 3, "num_single_layers": 4}
    | {"attention_head_dim": 14, "num_attention_heads": 11, "joint_attention_dim": 13}
    | {"pooled_projection_dim": 17},
}
CONFIGS = {"UNet2DConditionModel": UNETS, "AutoencoderKL": VAES, "FluxTransformer2DModel": FLUXES}


def test_each_written_table_is_proved():
    assert written_names("diffusers") == sorted(CONFIGS)


@pytest.mark.parametrize(("name", "case"), [(n, case) for n in CONFIGS for case in CONFIGS[n]])
def test_the_table_has_each_tensor_and_shape_and_no_other(name, case):
    given = CONFIGS[name][case]
    with torch.device("meta"):
        model = getattr(diffusers, name)(**given)
    shapes = {key: tuple(tensor.shape) for key, tensor in model.state_dict().items()}
    for config in (given, json.loads(model.to_json_string())):
        expectation = Expectation(LIBRARY, LIBRARY.find(name), config, name)
        assert expectation.settings().uncovered() is None
        found = expectation.compare(Stored(shapes))
        assert (found.faults(), found.unknowns, found.claimed) == ([], {}, shapes.keys())
        assert expectation.compare(Stored(dict.fromkeys(shapes, (0,)))).misshapen.keys() == set(
            shapes
        )
