"""qlint's verdicts on tokenizers and chat templates, against what transformers does."""

import json
from pathlib import Path

import pytest

pytest.importorskip("torch", reason="needs the transformers extra")
pytest.importorskip("transformers", reason="needs the transformers extra")

import jinja2
import tokenizers
import transformers

from tests.rules.checks.tokenizer.test_templates import JOINS, TEMPLATES, turns
from tests.support import DELETE, edited, found, lint, write

pytestmark = pytest.mark.filterwarnings("ignore")

CHAT = [{"role": "user", "content": "ab"}]


@pytest.fixture(autouse=True)
def saved_model():
    bpe = tokenizers.models.BPE({"a": 0, "b": 1, "ab": 2, "c": 3}, [("a", "b")])
    backend = tokenizers.Tokenizer(bpe)
    backend.add_special_tokens(["</s>", "<|end|>"])
    tokenizer = transformers.TokenizersBackend(tokenizer_object=backend, eos_token="</s>")
    tokenizer.save_pretrained(".")
    sizes = {"vocab_size": 6, "n_embd": 4, "n_head": 1, "n_layer": 1, "n_positions": 8}
    config = transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=4)
    transformers.GPT2LMHeadModel(config).save_pretrained(".")
    assert found() == []


def edit(name, changes):
    write({name: edited(json.loads(Path(name).read_text()), changes)})


def load():
    return transformers.AutoTokenizer.from_pretrained(".")


def rules():
    return [each.rule for each in lint().findings]


@pytest.mark.parametrize("text", [*(text for text, _ in TEMPLATES), turns(JOINS)])
def test_a_template_has_an_error_just_if_it_fails(text):
    write({"chat_template.jinja": text})
    try:
        load().apply_chat_template(CHAT, tokenize=False)
    except (jinja2.TemplateError, SyntaxError, TypeError):
        expected = 1
    else:
        expected = 0
    assert [each.severity for each in lint().findings].count("error") == expected


def test_a_merge_that_makes_no_token_is_refused():
    edit("tokenizer.json", {"/model/merges/0": ["a", "c"]})
    with pytest.raises(Exception, match="out of vocabulary"):
        load()
    assert rules() == ["merge-invalid"]


@pytest.mark.parametrize(
    "changes",
    [
        {"/model/vocab/c": DELETE},
        {"/added_tokens/1/id": 4},
        {"/added_tokens/0/id": 5, "/added_tokens/1/id": 4},
        {"/added_tokens/1/content": "c"},
    ],
)
def test_an_added_token_gets_the_id_that_is_predicted(changes):
    edit("tokenizer.json", changes)
    [finding] = [each for each in lint().findings if each.severity == "error"]
    actual = tokenizers.Tokenizer.from_file("tokenizer.json").token_to_id(finding.subject)
    assert finding.message.endswith(f"the loader gives it {actual}")


def test_an_unknown_end_token_is_appended():
    edit("tokenizer_config.json", {"/eos_token": "<|new|>"})
    [finding] = lint().findings
    assert f"appended as {load().eos_token_id}," in finding.message


@pytest.mark.parametrize("generation", [{}, {"_from_model_config": True}])
def test_the_end_id_does_not_fall_back_on_the_config(generation):
    write({"generation_config.json": generation})
    model = transformers.AutoModelForCausalLM.from_pretrained(".")
    assert (model.config.eos_token_id, model.generation_config.eos_token_id) == (4, None)
    assert rules() == ["end-token-unlisted"]
