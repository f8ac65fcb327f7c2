import pytest

from tests.builders import ai_hub, port
from tests.support import DELETE, edited, found_in

NAME = "metadata.json"
PROMPT, TOKEN = "/components/ar16_cl64_2_of_2", "/components/ar1_cl64_2_of_2"
FIRST = "/components/ar1_cl64_1_of_2"


def without_caches(graphs, layers, sides=("in", "out")):
    return {
        f"{graph}/{side}puts/past_{role}_{layer}_{side}": DELETE
        for graph in graphs
        for layer in layers
        for role in ("key", "value")
        for side in sides
    }


def renamed(side, old, new, entry):
    return {f"{side}/{old}": DELETE, f"{side}/{new}": entry}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({f"{TOKEN}/inputs/attention_mask": DELETE}, [f"W variant-outlier {TOKEN}"]),
        ({f"{TOKEN}/outputs/logits": DELETE}, [f"W variant-outlier {TOKEN}"]),
        ({f"{PROMPT}/outputs/logits": DELETE}, []),
        (without_caches([PROMPT], [1]), [f"W variant-outlier {PROMPT}"]),
        (without_caches([PROMPT], range(5), ["in"]), []),
        (
            without_caches([PROMPT, TOKEN], [1]),
            [f"W layer-tensor-missing {TOKEN}/outputs/past_value_2_out"],
        ),
        (without_caches([PROMPT, TOKEN], [1, 3]), []),
        (
            renamed(f"{FIRST}/inputs", "input_ids", "input_idss", port([1, 1], "int32", None)),
            [f"W variant-outlier {FIRST}/inputs/input_idss"],
        ),
        (
            renamed(f"{PROMPT}/outputs", "logits", "logts", port([1, 16, 100])),
            [f"W variant-outlier {PROMPT}/outputs/logts"],
        ),
        (
            renamed(f"{FIRST}/outputs", "hidden", "add_7", port([1, 1, 32]))
            | renamed(f"{TOKEN}/inputs", "hidden", "add_7", port([1, 1, 32])),
            [],
        ),
    ],
)
def test_one_variant_against_the_other(changes, expected):
    assert found_in(NAME, edited(ai_hub(layers=5), changes)) == expected


@pytest.mark.parametrize("heads", [1, 2])
def test_a_mask_has_the_axes_of_the_other_masks(heads):
    masks = {1: [1, heads, 1, 64], 4: [1, 1, 4, 64], 16: [1, 1, 16, 64]}
    graphs = {
        f"ar{tokens}_cl64_1_of_1": {"inputs": {"attention_mask": port(shape)}, "outputs": {}}
        for tokens, shape in masks.items()
    }
    odd = "W variant-outlier /components/ar1_cl64_1_of_1/inputs/attention_mask/shape/1"
    assert found_in(NAME, ai_hub() | {"components": graphs}) == [odd] * (heads > 1)
