import pytest

from tests.rules.dialects.gguf.architectures import FORMS, sample
from tests.rules.dialects.gguf.builder import Weight, gguf_file
from tests.rules.dialects.gguf.examples import shipped_examples
from tests.rules.dialects.gguf.faults import CHANGES, TOKENS
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama, llama_keys, llama_tensors
from tests.rules.dialects.gguf.support import NAME, check, only_finding
from tests.support import DELETE, EXAMPLES, skipped, write


@pytest.mark.parametrize("name", CHANGES)
def test_one_change_gets_one_finding_at_its_place(name):
    assert check(CHANGES[name].file(), deep=True) == CHANGES[name].findings


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("a wrong MLP", "llama.feed_forward_length is 128, but the tensors fit 96"),
        ("a token too many", f"the length of {TOKENS} is 260, but the tensors fit 259"),
        ("another architecture's keys", "check general.architecture"),
        ("a layer too few", "set it to 2"),
    ],
)
def test_a_finding_names_the_value_that_would_fit(name, words):
    check(CHANGES[name].file())
    finding = only_finding()
    assert words in f"{finding.message} {finding.help}"


@pytest.mark.parametrize("form", FORMS)
def test_each_table_takes_its_model_and_misses_a_tensor(form):
    model = sample(form)
    assert check(model.file(model.required | model.optional)) == []
    assert skipped() == {NAME: []}
    lost = {**model.required}
    del lost[max(name for name in lost if name.startswith("blk.0."))]
    assert [each.split()[:2] for each in check(model.file(lost))] == [["E", "tensor-missing"]]


@pytest.mark.parametrize(
    "keys",
    [
        {"general.architecture": "not-yet-known"},
        {"general.architecture": "../transformers/llama"},
        {"general.architecture": DELETE},
        {"general.architecture": 7},
        {"general.architecture": "clip"},
        {"general.type": "mmproj"},
        {"llama.vision.block_count": 2},
        {"llama.expert_count": 1, "llama.expert_used_count": 1},
    ],
)
def test_what_has_no_table_is_a_skipped_check(keys):
    assert check(llama(keys, {"blk.1.ffn_up.weight": DELETE})) == []
    assert skipped() == {NAME: ["architecture"]}


def test_the_tokenizer_of_an_unknown_architecture_gets_warnings_and_ollamas_none():
    fault = {TOKENS: ["a", "a"]}
    assert check(llama({**fault, "general.architecture": "not-yet-known"})) == [
        f"W token-duplicate /metadata/{TOKENS}"
    ]
    assert check(llama({**fault, "llama.vision.block_count": 2})) == []


def test_a_vocabulary_needs_no_tensor_and_no_hyperparameter():
    keys = {"general.architecture": "llama", "tokenizer.ggml.model": "gpt2", TOKENS: ["a", "aa"]}
    assert check(gguf_file({**keys, "tokenizer.ggml.merges": ["a a"]})) == []
    assert skipped() == {NAME: ["architecture"]}
    assert check(gguf_file(keys)) == ["E tokenizer-incomplete /metadata/tokenizer.ggml.model"]


def test_without_a_token_list_vocab_size_counts():
    keys = {"tokenizer.ggml.model": "none", TOKENS: DELETE}
    assert check(llama({**keys, "llama.vocab_size": len(BYTE_TOKENS)})) == []
    assert check(llama({**keys, "llama.vocab_size": 300})) == [
        "E tensor-shape-mismatch /metadata/llama.vocab_size"
    ]


@pytest.mark.parametrize(
    ("layers", "extra", "expected"),
    [
        ((0, 1, 2), 1, []),
        ((0, 1), 1, []),
        ((2,), 1, []),
        ((0, 2), 1, ["E tensor-missing /tensors"]),
        ((2,), 0, ["E tensor-missing /tensors"]),
        ((0, 1, 2), 4, ["E hyperparameter-invalid /metadata/llama.nextn_predict_layers"]),
    ],
)
def test_a_model_may_have_its_trunk_its_predicting_layers_or_both(layers, extra, expected):
    kept = ("token_embd", "output", *(f"blk.{layer}." for layer in layers))
    tensors = {
        name: each for name, each in llama_tensors(layers=3).items() if name.startswith(kept)
    }
    if extra and 2 in layers:
        tensors["blk.2.nextn.eh_proj.weight"] = Weight((32, 64))
    keys = {**llama_keys(layers=3), "llama.nextn_predict_layers": extra}
    assert check(gguf_file(keys, tensors)) == expected


@pytest.mark.parametrize(
    ("form", "setting", "value", "is_fault"),
    [
        ("qwen3", "rope.dimension_count", 12, False),
        ("qwen3", "rope.dimension_count", 24, False),
        ("qwen3", "rope.dimension_count", 26, True),
        ("bert", "rope.dimension_count", 26, False),
        ("bert", "rope.freq_base", 0.0, False),
    ],
)
def test_rotary_settings_outside_llama(form, setting, value, is_fault):
    model, key = sample(form), f"{form}.{setting}"
    content = model._replace(keys={**model.keys, key: value}).file(model.required)
    assert check(content) == [f"E hyperparameter-invalid /metadata/{key}"] * is_fault


def test_a_table_of_the_users_own_brings_all_the_model_rules():
    table = 'name = "acme"\nscheme = "gguf"\nextends = ["llama"]\n'
    write({"qlint.toml": 'architectures = ["acme.toml"]', "acme.toml": table})
    keys = {key.replace("llama.", "acme."): value for key, value in llama_keys().items()}
    keys["general.architecture"] = "acme"
    assert check(gguf_file(keys, llama_tensors())) == []
    assert skipped() == {NAME: []}
    keys["acme.context_length"] = DELETE
    assert check(gguf_file(keys, llama_tensors())) == ["E schema-violation /metadata"]


def test_the_shipped_examples_are_current():
    for name, content in shipped_examples().items():
        assert (EXAMPLES / name).read_bytes() == content, (
            "run `python -m tests.rules.dialects.gguf.examples`"
        )


def test_without_a_table_a_gap_in_the_layers_still_shows():
    tensors = {name: each for name, each in llama_tensors(layers=4).items() if ".2." not in name}
    assert check(gguf_file({"general.architecture": "flux"}, tensors)) == []
    findings = check(gguf_file({"general.architecture": "acme", "acme.block_count": 4}, tensors))
    assert findings == ["W numbering-gap /tensors/blk.3.attn_k.weight/name"]


def test_an_adapter_needs_tensors():
    assert check(gguf_file({"general.type": "adapter"})) == ["E no-tensors"]


@pytest.mark.parametrize(("form", "is_needed"), [("deci", True), ("gpt2", True), ("mamba", False)])
def test_no_heads_is_one_finding_where_the_architecture_needs_some(form, is_needed):
    model, key = sample(form), f"{form}.attention.head_count"
    model.keys[key] = 0
    assert check(model.file(model.required)) == [f"E size-impossible /metadata/{key}"] * is_needed
