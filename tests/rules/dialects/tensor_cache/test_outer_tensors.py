"""The embedding, the last norm and the head of a cache that has no config."""

import pytest

from tests.builders import cache_of
from tests.support import edited, found_in

EMBEDDING, HEAD = "/records/0/records/0", "/records/0/records/1"


def cache():
    outer = [(f"{name}.weight", [100, 8], "float16") for name in ("model.embed_tokens", "output")]
    norms = [(f"model.layers.{layer}.norm.weight", [8], "float16") for layer in range(8)]
    return cache_of(outer, norms)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, []),
        ({f"{EMBEDDING}/shape": [8, 100]}, [f"W weight-transposed {EMBEDDING}/shape"]),
        ({f"{HEAD}/shape": [8, 100]}, [f"W weight-transposed {HEAD}/shape"]),
        ({f"{HEAD}/shape": [8, 100], f"{HEAD}/name": "projector.output.weight"}, []),
        ({f"{HEAD}/shape": [4, 200]}, []),
        ({f"{HEAD}/name": "output.wieght"}, [f"W layer-tensor-missing {HEAD}/name"]),
        ({f"{HEAD}/name": "output.weights"}, []),
        ({f"{HEAD}/name": "output.qweight"}, []),
        (
            {"/records/1/records/3/name": "model.layers.3.norm.wieght"},
            ["W layer-tensor-missing /records/1/records/3/name"],
        ),
    ],
)
def test_one_edit(changes, expected):
    assert found_in("tensor-cache.json", edited(cache(), changes)) == expected
