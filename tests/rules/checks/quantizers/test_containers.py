"""A checkpoint in any container gets the checks, whatever that calls its dtypes."""

import pytest

from tests.rules.checks.quantizers.models import AT, SCHEMES, UP, tensors_of
from tests.support import found, lint, write

PLUGIN = """
from qlint.api import Dialect, Model, StateDict, Tensor

class Listing(Model):
    def __init__(self, context):
        self.tensors = [
            Tensor(name, ("listing", name), shape=tuple(entry["shape"]), dtype=entry["dtype"])
            for name, entry in context.members(("listing",)).items()
        ]

    def state_dict(self, context):
        return StateDict([self.item(tensor) for tensor in self.tensors])

listing = Dialect("listing", "", Listing, schema={}, names=r"listing\\.json")
"""
DTYPES = {"I32": "int32", "F16": "float16"}


def write_listing(settings=None, changes=None):
    layout, right = SCHEMES["gptq"]
    tensors = tensors_of(layout) | (changes or {})
    entries = {
        name: {"dtype": DTYPES[kind], "shape": dims} for name, (kind, dims) in tensors.items()
    }
    write({"p.py": PLUGIN, "listing.json": {"listing": entries}})
    write({"config.json": {"quantization_config": right | (settings or {})}})


@pytest.mark.parametrize(
    ("settings", "findings"),
    [
        ({}, []),
        ({"bits": 8}, [f"E quant-setting-mismatch {AT}/bits"]),
        (
            {"dynamic": {"-:.*up_proj": {}}},
            [f"E quant-skip-list-mismatch {AT}/dynamic/-:.*up_proj"],
        ),
    ],
)
def test_the_settings_are_held_against_its_tensors(settings, findings):
    write_listing(settings)
    assert found(plugins=["p.py"]) == findings


def test_a_dtype_is_named_as_the_container_names_it():
    write_listing(changes={f"{UP}.qweight": ("F16", [8, 96])})
    assert [finding.message for finding in lint(plugins=["p.py"]).findings] == [
        f'"{UP}.qweight" has dtype float16, but 4-bit GPTQ needs int32'
    ]
