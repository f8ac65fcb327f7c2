"""A GGUF file against its source: each mistake is named once, and its near miss passes."""

from pathlib import Path

import gguf
import numpy as np
import pytest

from qlint.api import Skipped, Weight
from qlint.rules.checks.conversion.comparison.source import comparable
from tests.linter.sources.test_hub import MODEL, hub, remote  # noqa: F401
from tests.rules.checks.conversion.models import (
    EXPERTS,
    HEADS,
    RULE,
    assert_faithful,
    checkpoint,
    config,
    gguf_tensors,
    interleave,
    report,
    said,
    save,
    save_gguf,
    skip_causes,
)
from tests.rules.dialects.gguf.support import manifest_of
from tests.support import lfs_pointer, write

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

SOURCE = checkpoint()
TENSORS = gguf_tensors(SOURCE)
UP, OUT, NORM = "blk.1.ffn_up.weight", "blk.1.attn_output.weight", "blk.1.ffn_norm.weight"
NOISE = np.random.default_rng(9).normal(0, 0.1, TENSORS[UP].shape)


@pytest.fixture(autouse=True)
def source():
    save("source", SOURCE, config())


def about(name, phrase):
    return [f'/tensors/{name}/name: "{name}" {phrase}']


def without(tensors, name):
    return {key: values for key, values in tensors.items() if key != name}


@pytest.mark.parametrize("kind", ["F32", "F16", "BF16", "Q8_0", "Q5_1", "Q4_0", "MXFP4"])
def test_a_faithful_conversion_passes(kind):
    save_gguf(TENSORS, kind)
    assert_faithful(30)


def test_a_split_model_is_compared_as_a_whole():
    save_gguf(TENSORS | {UP: TENSORS[UP] * 8}, split_max_tensors=12)
    (finding,) = report().findings
    assert (finding.path, finding.pointer) == ("dist/m-00002-of-00003.gguf", f"/tensors/{UP}/name")


def test_chosen_values_are_those_of_the_whole_tensor():
    save_gguf(TENSORS, "Q4_1")
    manifest = manifest_of("dist/m.gguf")
    weights = {each.name: each for each in manifest.model.weights(manifest.context)}
    stored = next(each for each in gguf.GGUFReader("dist/m.gguf").tensors if "down" in each.name)
    rows, columns = [63, 2, 2], [95, 0, 70]
    expected = gguf.dequantize(stored.data, stored.tensor_type)[np.ix_(rows, columns)]
    assert weights[stored.name].read(rows, columns).values.tolist() == expected.tolist()


MISTAKES = {
    "is transposed": (OUT, lambda values: values.T),
    "is 8 times too large": (UP, lambda values: values * 8),
    "is 2 times too small": (NORM, lambda values: values / 2),
    "has the opposite signs": (UP, lambda values: -values),
    "is 1 too large": (NORM, lambda values: values + 1),
    "has a copy of layer 0 in place of layer 1": (UP, lambda _: TENSORS["blk.0.ffn_up.weight"]),
    "has its two halves swapped": (UP, lambda values: np.roll(values, 48, 0)),
    "has its rows shifted by one": ("token_embd.weight", lambda values: np.roll(values, 1, 0)),
    "repeats the first half of its rows in the second": (UP, lambda v: np.tile(v[:48], (2, 1))),
    "has values that do not resemble those of its source": (UP, lambda _: NOISE),
    "has rows that are all zeros: 8 of 32 sampled, such as row 73": (
        UP,
        lambda values: values * (np.arange(96) < 72)[:, None],
    ),
    "has rows that are permuted within each head once too often": (
        "blk.1.attn_q.weight",
        lambda values: interleave(values, HEADS),
    ),
}


@pytest.mark.parametrize("kind", ["F16", "Q4_0"])
@pytest.mark.parametrize("phrase", MISTAKES)
def test_a_mistake_is_named(phrase, kind):
    name, mistake = MISTAKES[phrase]
    save_gguf(TENSORS | {name: mistake(TENSORS[name])}, kind)
    assert said() == about(name, phrase)


def test_a_lost_permutation_is_one_finding():
    save_gguf(gguf_tensors(SOURCE, permutes=False))
    others = '(likewise "blk.0.attn_k.weight" and 4 more, in all 3 layers)'
    phrase = f"has rows that are not permuted within each head {others}"
    assert said() == about("blk.0.attn_q.weight", phrase)


def test_qwen_wants_no_permutation():
    save("source", SOURCE, config("qwen2"))
    save_gguf(gguf_tensors(SOURCE, permutes=False), architecture="qwen2")
    assert_faithful(30)


def test_two_causes_are_two_findings():
    save_gguf(TENSORS | {OUT: TENSORS[OUT].T, UP: TENSORS[UP] * 8})
    assert said() == about(OUT, "is transposed") + about(UP, "is 8 times too large")


@pytest.mark.parametrize("added", [1, 0])
def test_gemma_has_1_added_to_its_norms(added):
    source = without(SOURCE, "lm_head.weight")
    save("source", source, config("gemma") | {"tie_word_embeddings": True})
    tensors = gguf_tensors(source, permutes=False)
    save_gguf({n: v + added * (v.ndim == 1) for n, v in tensors.items()}, architecture="gemma")
    phrase = 'lacks the added 1 (likewise "blk.0.attn_norm.weight" and 5 more, in all 3 layers)'
    assert said() == ([] if added else about("output_norm.weight", phrase))


@pytest.mark.parametrize("order", [[0, 1, 2, 3], [0, 2, 1, 3]])
def test_stacked_experts_keep_their_order(order):
    source = checkpoint(experts=EXPERTS)
    save("source", source, config("mixtral"))
    tensors, name = gguf_tensors(source), "blk.1.ffn_up_exps.weight"
    save_gguf(tensors | {name: tensors[name][order]})
    assert said() == ([] if order[1] == 1 else about(name, "has experts 1 and 2 swapped"))


def test_another_checkpoint_is_one_finding():
    save_gguf(gguf_tensors(checkpoint(seed=1)))
    assert said() == [
        "/tensors/token_embd.weight/name: these are the weights of another checkpoint than "
        '"source/model.safetensors": 23 of 23 matrices do not resemble their source'
    ]


@pytest.mark.parametrize(("kind", "is_seen"), [("F16", True), ("Q4_0", False)])
def test_a_merged_adapter_is_one_finding_unless_rounding_hides_it(kind, is_seen):
    save_gguf(TENSORS | {n: v + 0.02 * NOISE for n, v in TENSORS.items() if "_up" in n}, kind)
    expected = (
        "/tensors/blk.0.ffn_up.weight/name: these are the weights of a checkpoint close to "
        '"source/model.safetensors", such as a fine-tuned one: 3 tensors are off by up to 2.1%'
    )
    assert said() == ([expected] if is_seen else [])


def test_a_head_may_be_absent_only_if_it_is_the_embedding():
    save_gguf(without(TENSORS, "output.weight"))
    assert said() == ["weight-not-converted"]
    save("source", SOURCE | {"lm_head.weight": SOURCE["model.embed_tokens.weight"]}, config())
    assert_faithful(29)


def test_a_tied_head_may_be_written_out():
    save("source", without(SOURCE, "lm_head.weight"), config() | {"tie_word_embeddings": True})
    save_gguf(TENSORS | {"output.weight": TENSORS["token_embd.weight"]})
    assert_faithful(30)


def test_a_lost_bias_is_found_and_a_vision_tower_is_skipped():
    save_gguf(TENSORS)
    save("source", SOURCE | {"vision_tower.fc.weight": SOURCE["lm_head.weight"]}, config())
    assert (said(), skip_causes()) == ([], ['No counterpart is known of "vision_tower.fc.weight"'])
    bias = {"model.layers.0.self_attn.o_proj.bias": SOURCE["model.norm.weight"]}
    save("source", SOURCE | bias, config())
    assert said() == ["weight-not-converted"]


def test_an_unknown_conversion_is_skipped():
    save("source", SOURCE, config("novel"))
    save_gguf(TENSORS | {UP: NOISE})
    assert skip_causes() == ['The conversion from "novel" to "llama" has no table']
    assert said(select=["conversion"]) == []


def test_a_shape_is_held_against_the_source_unless_it_is_reported():
    save_gguf(TENSORS | {UP: TENSORS[UP].T})
    assert said() == ["tensor-shape-mismatch"]
    save_gguf(TENSORS)
    name = "model.layers.1.mlp.up_proj.weight"
    save("source", SOURCE | {name: SOURCE[name][:64]}, config())
    assert said() == about(UP, f'is [96, 64], but "{name}" of the source gives [64, 64]')


def test_what_another_rule_reports_is_not_reported_again():
    save_gguf(TENSORS | {UP: TENSORS[UP] * np.nan, OUT: TENSORS[OUT] + np.inf}, "F16")
    assert said() == ["payload-non-finite"]
    save_gguf(TENSORS | {UP: TENSORS[UP] * 0})
    assert said(deep=True) == ["payload-all-zero"]
    save_gguf(without(TENSORS, UP))
    assert said() == ["tensor-missing"]
    save_gguf(TENSORS)
    write({"dist/m.gguf": Path("dist/m.gguf").read_bytes()[:-5000]})
    assert len(said()) == 1


def test_values_that_are_not_finite_are_found_where_no_other_rule_looks(monkeypatch):
    monkeypatch.setattr("qlint.rules.checks.values.rules.has_overflow", lambda *_: False)
    save_gguf(TENSORS | {UP: TENSORS[UP] * np.nan}, "F16")
    assert said() == about(UP, "holds NaN or Infinity where its source has numbers")


def test_a_damaged_source_is_no_finding():
    save_gguf(TENSORS)
    odd = {"model.norm.weight": SOURCE["model.norm.weight"] * np.nan, "empty": np.zeros((0, 4))}
    save("source", SOURCE | odd, config())
    assert_faithful(30)
    data = Path("source/model.safetensors").read_bytes()
    write({"source/model.safetensors": data[:-50000]})
    assert (said(), skip_causes()) == ([], ["In the source, a weight file is cut short"])
    write({"source/model.safetensors": lfs_pointer(len(data))})
    assert said() == []


def test_an_impossible_shape_is_not_sampled():
    with pytest.raises(Skipped, match="impossible shape"):
        comparable([Weight(None, "w", (2**40, 2**30), "F16", None)])


@pytest.mark.parametrize(("rows", "rule"), [(0, "payload-all-zero"), (48, RULE)])
def test_zeros_in_a_later_part_are_one_finding(rows, rule):
    save_gguf(TENSORS | {UP: TENSORS[UP] * (np.arange(96) < rows)[:, None]}, split_max_tensors=12)
    assert [each.rule for each in report(deep=True).findings] == [rule]


def test_a_remote_source_is_read_in_three_layers(hub, remote):  # noqa: F811
    source = checkpoint(layers=7)
    save("source", source, config(layers=7))
    hub.hold({path.name: path.read_bytes() for path in Path("source").iterdir()})
    tensors = gguf_tensors(source)
    save_gguf({name: v * 8 if "_up" in name else v for name, v in tensors.items()}, layers=7)
    output = remote("dist", "--against", MODEL).stdout
    assert '"blk.3.ffn_up.weight" and "blk.6.ffn_up.weight", in all 3 layers' in output
    assert "weight comparisons in all but 3 layers were skipped" in output


def test_a_lost_last_layer_is_one_finding():
    save_gguf({name: values for name, values in TENSORS.items() if "blk.2." not in name}, layers=2)
    assert said() == ["weight-not-converted"]
