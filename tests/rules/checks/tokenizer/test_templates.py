import json
import sys
from pathlib import Path

import jinja2
import pytest

from qlint.rules.checks.tokenizer.texts import LONGEST_TEMPLATE
from tests.rules.checks.tokenizer.test_tokenizers import SETTINGS, TOKENIZER, check, checkpoint
from tests.rules.dialects.gguf.builder import gguf_file
from tests.rules.dialects.gguf.models import BYTE_TOKENS, llama, tokenizer_keys
from tests.support import DELETE, found, lfs_pointer, lint, skipped, succeed, write

FILE, PROCESSOR = "chat_template.jinja", "chat_template.json"
TOOLS = "additional_chat_templates/tools.jinja"
IN_SETTINGS = f"{SETTINGS}#/chat_template"
INVALID, FILTER = "E template-invalid", "E template-unknown-filter"
FOREIGN, DEAF = "W template-foreign", "W template-ignores-messages"


def turns(body="{{ m.content }}"):
    return "{% for m in messages %}" + body + "{% endfor %}"


#: Each template with its finding. transformers fails on exactly those that have an error.
TEMPLATES = [
    (turns(), None),
    ("{% for m in messages %}", INVALID),
    (turns("{{ m.content }"), INVALID),
    (turns("{% generation %}{{ m.content }}{% endgeneration %}"), None),
    (turns("{% if m %}{% continue %}{% endif %}{% break %}"), None),
    (turns() + "{% break %}", INVALID),
    (turns("{% else %}{% continue %}"), INVALID),
    (turns("{% macro f() %}{% break %}{% endmacro %}"), INVALID),
    (turns("{% include 'turn.jinja' %}"), INVALID),
    (turns("{{ m | tojson }}{{ m is mapping }}"), None),
    (turns("{{ m | from_json }}"), FILTER),
    (turns("{{ m is dictionary }}"), FILTER),
    (turns("{% if m | from_json %}{% endif %}"), FILTER),
    (turns("{% if m.tool %}{{ m | from_json }}{% endif %}"), None),
    (turns("{% if m.tool and m | from_json %}{% endif %}"), None),
    (turns("{{ m | from_json if m.tool else '' }}"), None),
    (turns("{{ m.tool and m | from_json }}"), FILTER),
    ("{% if tools %}" + turns("{{ m | from_json }}") + "{% endif %}", FILTER),
    (turns("{% if m.tool %}{{ m | trimm }}{% endif %}"), "W template-unknown-filter"),
    (turns("{% if m.tool %}{{ m | trimm }}{% endif %}{{ m | trimm }}"), FILTER),
    ("{% macro f(a) %}{% if a | from_json %}{% endif %}{% endmacro %}" + turns(), None),
    ("", DEAF),
    ("{# messages #}<|im_start|>", DEAF),
    (turns("<|im_start|>"), FOREIGN),
    (turns("{{ '<\uff5cUser\uff5c>' }}"), FOREIGN),
    (turns("<start_of_turn>"), FOREIGN),
    (turns("<|turn>"), FOREIGN),
    (turns("<|user|>{{ eos_token }}"), None),
    (turns("<|user|></s>"), None),
    (turns("{{ '<|' + m.role + '|>' }}{# <|user|> #}<tools>[INST]"), None),
    (turns("{{ '<|%s|>' % m.role }}"), None),
]


@pytest.mark.parametrize(("text", "finding"), TEMPLATES)
def test_a_template(text, finding):
    assert check(checkpoint(), {f"/{FILE}": text}) == [f"{finding} {FILE}#"] * bool(finding)


BROKEN = "{{ messages"


def named(**templates):
    entries = [{"name": name, "template": text} for name, text in templates.items()]
    return {f"/{SETTINGS}/chat_template": entries}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        (named(default=turns(), tools=BROKEN), f"{INVALID} {IN_SETTINGS}/1/template"),
        ({f"/{SETTINGS}/chat_template": {"default": BROKEN}}, f"{INVALID} {IN_SETTINGS}/default"),
        ({f"/{PROCESSOR}": {"chat_template": BROKEN}}, f"{INVALID} {PROCESSOR}#/chat_template"),
        ({f"/{PROCESSOR}": "{"}, f"E syntax-error {PROCESSOR}#"),
        ({f"/{PROCESSOR}": {"chat_template": turns("image")}, f"/{FILE}": turns()}, None),
        (named(tools=turns()), f"W template-no-default {IN_SETTINGS}/0/template"),
        (named(default=turns()) | {f"/{FILE}": turns()}, None),
        (
            named(default=turns("a\n b")) | {f"/{FILE}": turns("\r\na\r\n {#c#}b") + "\n"},
            f"W template-copy-stale {IN_SETTINGS}/0/template",
        ),
        (named(default=turns("a\nb")) | {f"/{FILE}": turns("\r\na\r\n {#c#}b") + "\n"}, None),
        (
            named(default=turns("{{ m.a }}")) | {f"/{FILE}": turns("{{ m.b }}")},
            f"W template-copy-stale {IN_SETTINGS}/0/template",
        ),
        (
            named(default=BROKEN) | {f"/{FILE}": turns()},
            f"W template-copy-stale {IN_SETTINGS}/0/template",
        ),
        (
            named(default=turns(), tools=turns()) | {f"/{FILE}": turns()},
            f"W template-copy-stale {IN_SETTINGS}/1/template",
        ),
        (named(default=turns()) | {f"/{FILE}": ""}, f"{DEAF} {FILE}#"),
        (named(default=BROKEN) | {f"/{FILE}": lfs_pointer(9)}, None),
        ({f"/{FILE}": turns().encode("utf-16")}, f"E syntax-error {FILE}#"),
        ({f"/{FILE}": turns("<|user|>"), f"/{TOKENIZER}": DELETE}, None),
        (
            {f"/{FILE}": turns("<|user|><|end|>"), f"/{SETTINGS}/bos_token": "<|end|>"},
            f"{FOREIGN} {FILE}#",
        ),
        ({f"/{FILE}": turns("<|user|></s>"), f"/{SETTINGS}/bos_token": "</s>"}, None),
    ],
)
def test_where_templates_are_written(changes, expected):
    assert check(checkpoint(), changes) == [expected] * bool(expected)


def test_a_further_template_hides_those_in_the_settings():
    files = checkpoint() | {TOOLS: turns(), "additional_chat_templates/README.md": BROKEN}
    assert check(files, named(default=turns())) == [f"W template-no-default {TOOLS}#"]


@pytest.mark.parametrize("name", [FILE, TOOLS])
def test_naming_a_template_checks_its_model(name):
    write(checkpoint() | {FILE: turns(), name: BROKEN, "other/tools.jinja": BROKEN})
    assert found(name) == [f"{INVALID} {name}#"]
    assert found("other/tools.jinja") == []


JOINS = "{{ bos_token + 'a' }}"


@pytest.mark.parametrize(
    ("settings", "text", "fails"),
    [
        ({"bos_token": None}, JOINS, True),
        ({"bos_token": "a"}, JOINS, False),
        ({"tokenizer_class": "PreTrainedTokenizerFast"}, JOINS, True),
        ({"tokenizer_class": "LlamaTokenizer"}, JOINS, False),
        ({"bos_token": None}, "{{ bos_token }}{{ bos_token ~ 'a' }}", False),
        ({"bos_token": None}, "{% if bos_token %}" + JOINS + "{% endif %}", False),
        ({"bos_token": None}, "{% set bos_token = 'a' %}" + JOINS, False),
    ],
)
def test_a_token_that_is_not_set(settings, text, fails):
    findings = check(checkpoint(), {f"/{SETTINGS}": settings, f"/{FILE}": turns(text)})
    assert findings == [f"E template-unset-token {FILE}#"] * fails


def underlined():
    [finding] = lint().findings
    line = Path(finding.path).read_text("utf-8-sig").split("\n")[finding.line - 1]
    return line[finding.column - 1 : finding.end_column - 1]


@pytest.mark.parametrize(
    ("line", "part"), [("{{ a b }}", "{{ a b }}"), ("{{ messages | nope }}", "nope")]
)
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_a_finding_points_into_the_template(line, part, ending):
    text = ending.join(['\ufeff"nope" \\ \u00e9\U0001f600', "{{ messages }}", line, "end"])
    write(checkpoint() | {FILE: text})
    assert underlined() == part
    Path(FILE).unlink()
    for only_ascii in (True, False):
        write({SETTINGS: json.dumps({"chat_template": text}, ensure_ascii=only_ascii)})
        assert underlined() == part
        assert lint().findings[0].message.endswith("(line 3 of the template)")


def test_a_template_is_neither_compiled_nor_rendered(monkeypatch):
    monkeypatch.delattr(jinja2.Environment, "compile")
    assert check(checkpoint(), {f"/{FILE}": turns("{{ 9 ** 9 ** 9 ** 9 }}")}) == []


def test_jinja_is_imported_only_for_a_template():
    script = "import sys, qlint; qlint.lint('.'); print('jinja2' in sys.modules)"
    write(checkpoint())
    assert succeed(sys.executable, "-c", script).strip() == "False"
    write({FILE: turns()})
    assert succeed(sys.executable, "-c", script).strip() == "True"


@pytest.mark.parametrize(
    ("expression", "is_skipped"),
    [("(" * 5000 + "1" + ")" * 5000, True), ("9" * 5000, True), ("1" + "+1" * 3000, False)],
    ids=["nesting", "integer", "sum"],
)
def test_what_the_parser_cannot_take_is_a_stated_skip(expression, is_skipped):
    assert check(checkpoint(), {f"/{FILE}": turns("{{ " + expression + " }}")}) == []
    assert ("template" in skipped()["model.safetensors"]) == is_skipped


@pytest.mark.parametrize("excess", [0, 1])
def test_a_template_past_the_limit_is_refused(excess):
    text = turns().ljust(LONGEST_TEMPLATE + excess, ".")
    write(checkpoint() | {FILE: text}, "file")
    write(checkpoint() | {SETTINGS: {"chat_template": text}}, "json")
    write({"m.gguf": llama({KEY: text})})
    places = [f"file/{FILE}#", f"json/{IN_SETTINGS}", IN_GGUF]
    assert sorted(found()) == [f"E input-too-large {place}" for place in places] * excess


KEY, TYPES = "tokenizer.chat_template", "tokenizer.ggml.token_type"
IN_GGUF = f"m.gguf#/metadata/{KEY}"


def typed(kind, padding=0):
    """The last token is a marker of this type."""
    tokens = [*BYTE_TOKENS[:-1], *(f"t{number}" for number in range(padding)), "<|turn|>"]
    return {"tokenizer.ggml.tokens": tokens, TYPES: [1] * (len(tokens) - 1) + [kind]}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({KEY: BROKEN}, f"{INVALID} {IN_GGUF}"),
        ({KEY: "." * 70_000 + BROKEN}, f"{INVALID} {IN_GGUF}"),
        ({KEY: turns(), f"{KEY}.tools": BROKEN}, f"{INVALID} {IN_GGUF}.tools"),
        ({f"{KEY}.tools": turns()}, f"W template-no-default {IN_GGUF}.tools"),
        ({KEY: turns("{{ m | from_json }}")}, f"W template-unknown-filter {IN_GGUF}"),
        ({KEY: "mistral-v7"}, None),
        ({KEY: "../chat_template.jinja"}, f"{DEAF} {IN_GGUF}"),
        ({KEY: turns("<|turn|>")} | typed(3), None),
        ({KEY: turns("<|turn|>")} | typed(4), None),
        ({KEY: turns("<|turn|>")} | typed(1), f"W marker-not-special m.gguf#/metadata/{TYPES}"),
        ({KEY: turns("<|turn|>")} | typed(5), f"W marker-not-special m.gguf#/metadata/{TYPES}"),
        ({KEY: turns()} | typed(1), None),
        ({KEY: turns("<|user|>")} | typed(3), f"{FOREIGN} {IN_GGUF}"),
        (
            {KEY: turns("<|turn|>")} | typed(3) | {TYPES: [1]},
            f"E token-array-mismatch m.gguf#/metadata/{TYPES}",
        ),
    ],
)
def test_a_template_in_a_gguf_file(keys, expected):
    write({"m.gguf": llama(keys)})
    assert found() == [expected] * bool(expected)


def test_the_types_of_a_large_vocabulary_are_read_again():
    keys = {"general.architecture": "llama", KEY: turns("<|turn|>"), **tokenizer_keys()}
    write({"m.gguf": gguf_file(keys | typed(1, padding=2000), {})})
    assert found() == [f"W marker-not-special m.gguf#/metadata/{TYPES}"]
    assert "(token 2258)" in lint().findings[0].message
