"""Every type as transformers saves it, plain and quantized. What it loads again gets no error."""

import pytest

pytest.importorskip("torch", reason="needs the transformers extra")
pytest.importorskip("transformers", reason="needs the transformers extra")
pytest.importorskip("bitsandbytes", reason="needs the transformers extra")
pytest.importorskip("torchao", reason="needs the transformers extra")

import torch
import transformers
from safetensors import safe_open
from torchao.quantization import Int8WeightOnlyConfig

from qlint.rules.checks.quantizers.renames import Renames
from tests.rules.checks.architecture import real
from tests.rules.checks.architecture.support import LIBRARY, table_names
from tests.rules.checks.architecture.tiny import tiny
from tests.support import found

pytestmark = pytest.mark.filterwarnings("ignore")

TYPES = [name for name in table_names() if LIBRARY.find(name).classes]
QUANTIZERS = {
    "bitsandbytes-4": lambda: transformers.BitsAndBytesConfig(load_in_4bit=True),
    "bitsandbytes-8": lambda: transformers.BitsAndBytesConfig(load_in_8bit=True),
    "torchao": lambda: transformers.TorchAoConfig(Int8WeightOnlyConfig()),
}


def errors_in(folder):
    return [each for each in found(folder) if each.startswith("E")]


def reloads(model_class, folder):
    try:
        _, report = model_class.from_pretrained(folder, device_map="cpu", output_loading_info=True)
    except Exception:
        return False
    return not any(report.values())


@pytest.fixture(scope="module", params=TYPES)
def plain(request, tmp_path_factory):
    """The class of a model, and the folder that it is saved in."""
    config = tiny(LIBRARY.find(request.param))
    model_class = getattr(transformers, config["architectures"][0])
    folder = tmp_path_factory.mktemp(request.param)
    torch.manual_seed(0)
    model_class(real.make_config(config)).to(torch.bfloat16).save_pretrained(folder)
    return model_class, folder


def test_a_plain_model(plain):
    assert reloads(*plain)
    assert errors_in(plain[1]) == []


@pytest.mark.parametrize("quantizer", QUANTIZERS)
def test_a_quantized_model(plain, quantizer):
    model_class, folder = plain
    settings = QUANTIZERS[quantizer]()
    try:
        model = model_class.from_pretrained(folder, device_map="cpu", quantization_config=settings)
        model.save_pretrained(quantizer)
    except Exception as error:
        pytest.skip(f"transformers cannot save it: {type(error).__name__}")
    if not reloads(model_class, quantizer):
        pytest.skip("transformers does not load what it saved")
    assert errors_in(quantizer) == []


def test_the_names_in_memory(plain):
    model_class, folder = plain
    model = model_class.from_pretrained(folder)
    renames = Renames(model.config.to_dict())
    in_memory = {name for name, each in model.named_modules() if type(each) is torch.nn.Linear}
    tied = {name.removesuffix(".weight") for name in model.all_tied_weights_keys}
    with safe_open(folder / "model.safetensors", "pt") as file:
        stored = [name.removesuffix(".weight") for name in file.offset_keys()]
    assert in_memory - tied - {renames.names_of(name)[-1] for name in stored} == set()
