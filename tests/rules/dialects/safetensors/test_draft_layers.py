"""Layers for multi-token prediction, against the config that declares them."""

import pytest

from tests.builders import header_of, safetensors_file
from tests.support import found, write

LAYER = "model.layers.0.fc.weight"


def check(text, names):
    config = {"model_type": "acme", "text_config": {"num_hidden_layers": 1, **text}}
    header = header_of(dict.fromkeys(names, ("F16", [2, 2])))
    write({"config.json": config, "model.safetensors": safetensors_file(header)})
    return found()


@pytest.mark.parametrize(
    ("key", "draft"),
    [
        ("num_nextn_predict_layers", "model.layers.1.fc.weight"),
        ("mtp_num_hidden_layers", "mtp.fc.weight"),
    ],
)
def test_declared_layers_that_are_absent_are_a_note(key, draft):
    assert check({key: 1}, [LAYER]) == [f"N draft-layers-absent config.json#/text_config/{key}"]
    assert check({key: 1}, [LAYER, draft]) == []
    assert check({key: 0}, [LAYER]) == []


def test_they_may_have_a_file_of_their_own():
    write({"mtp.safetensors": safetensors_file(header_of({"fc.weight": ("F16", [2, 2])}))})
    assert check({"mtp_num_hidden_layers": 1}, [LAYER]) == []
