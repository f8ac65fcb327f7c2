"""Nothing that qlint prints or writes has text from a file outside the checked tree."""

import os
from pathlib import Path

import pytest

from qlint.lsp.checker import Checker
from qlint.options import Options
from qlint.reports import FORMATS
from tests.builders import espresso
from tests.rules.checks.tokenizer.test_tokenizers import checkpoint, mlc_folder
from tests.support import found, lint, write

SECRET = "hunter2"
SECRETS = [
    f"{SECRET}\n",
    f"{SECRET} = 1\n",
    f"[{SECRET}]\n[{SECRET}]\n",
    f'[rules]\n{SECRET} = "off"\n',
    f'[tool.qlint]\nfail-on = "{SECRET}"\n',
    f'{{"type": "{SECRET}"}}',
    f'{{"$ref": "#/{SECRET}"}}',
    f'{{"required": ["{SECRET}"]}}',
    f'{{"{SECRET}": 1, "{SECRET}": "{SECRET}"}}',
]
DIALECT = '[[dialect]]\nname = "own"\nfiles = ["a.json"]\n'
POLICY = '[[policy]]\nid = "own"\neach = "tensor"\n'


def printed(cli, *arguments):
    """The output of a run in every format, and in every mode."""
    modes = [["--format", name] for name in FORMATS]
    modes += [["--show"], ["--show", "--format", "json"], ["--diff"], ["--strict"]]
    results = [cli("tree", "-v", *arguments, *mode) for mode in modes]
    results.append(cli("tree", *arguments, "--write-baseline", "accepted.yaml"))
    written = Path("accepted.yaml").read_text() if Path("accepted.yaml").exists() else ""
    return written + "".join(each.out + each.err for each in results)


@pytest.mark.parametrize("secret", SECRETS)
@pytest.mark.parametrize(
    "config",
    [
        'baseline = "../secret"',
        'extend = "../secret"',
        'architectures = ["../secret"]',
        DIALECT + 'schema = "../secret"',
        DIALECT + 'schema = "link"',
        DIALECT + 'schema = "refers.json"',
        POLICY + 'require.name = {"$ref" = "URI"}',
    ],
)
def test_a_file_that_the_configuration_names(cli, config, secret):
    uri = Path("secret").absolute().as_uri()
    write({"secret": secret, "tree/qlint.toml": config.replace("URI", uri)})
    write({"tree/a.json": espresso(), "tree/refers.json": {"$ref": uri}})
    os.symlink("../secret", "tree/link")
    _, out, err = cli("tree", "--format", "sarif")
    assert SECRET not in out + err


@pytest.mark.parametrize("secret", SECRETS[:5])
@pytest.mark.parametrize("name", ["qlint.toml", "pyproject.toml"])
def test_a_configuration_that_is_a_link(cli, name, secret):
    write({"secret": secret, "tree/a.json": espresso()})
    os.symlink("../secret", f"tree/{name}")
    assert SECRET not in printed(cli)


@pytest.mark.parametrize(
    ("secret", "place"),
    [
        (f"\n{SECRET}", ""),
        (f"\n{SECRET}\n", " at line 2, column 8"),
        ("fail-on = 1", " at /fail-on"),
    ],
)
def test_a_mistake_is_located(cli, secret, place):
    write({"secret": secret, "tree/qlint.toml": 'extend = "../secret"'})
    status, _, err = cli("tree")
    assert status == 2
    assert f"extend: secret cannot be used{place}; it is outside the checked tree" in err


def test_the_folder_of_git_is_no_part_of_the_tree(cli):
    write({"tree/.git/token": SECRET, "tree/qlint.toml": 'baseline = ".git/token"'})
    write({"tree/a.json": espresso()})
    assert SECRET not in printed(cli)


@pytest.mark.parametrize("flag", ["--config", "--baseline", "--write-baseline"])
def test_a_file_in_a_flag_is_quoted_unless_a_link_leads_out_to_it(cli, flag, monkeypatch):
    write({"secret": f"{SECRET} = 1", "tree/a.json": espresso()})
    monkeypatch.chdir("tree")
    os.symlink("../secret", "link")
    assert SECRET in cli(flag, "../secret").err
    status, _, err = cli(flag, "link")
    assert (status, SECRET in err) == (2, False)


def test_a_file_in_the_named_folder_is_quoted(cli):
    write({"tree/base.toml": f"{SECRET} = 1", "tree/m/qlint.toml": 'extend = "../base.toml"'})
    write({"tree/m/a.json": espresso()})
    assert SECRET in cli("tree").err


def test_a_declared_dialect_does_not_make_a_manifest_of_a_link(cli):
    mapping = '[dialect.tensors]\neach = "/*"\nshape = "shape"\ndtype = "dtype"\n'
    entries = {SECRET: {"shape": [2], "dtype": SECRET}, "other": {"shape": [2], "dtype": "int8"}}
    write({"secret": entries, "tree/qlint.toml": DIALECT + mapping})
    os.symlink("../secret", "tree/a.json")
    assert [each.pointer for each in lint("tree").findings] == ["/<withheld>/dtype"]
    assert SECRET not in printed(cli)


@pytest.mark.parametrize("name", ["a.gguf", "a.onnx", "a.encodings", "a.safetensors.index.json"])
@pytest.mark.parametrize("secret", [f"{SECRET} " * 9, SECRETS[-1], f"\x08\x07:\x20{SECRET * 9}"])
def test_a_link_that_is_only_named_like_a_manifest(cli, name, secret):
    write({"secret": secret, "tree/a.json": espresso()})
    os.symlink("../secret", f"tree/{name}")
    assert SECRET[:4] not in printed(cli)


def cached(files):
    """A model as a Hugging Face cache holds it: every file is a link to a blob."""
    os.mkdir("tree")
    for number, (name, content) in enumerate(files.items()):
        write({f"blobs/{number}": content})
        os.symlink(f"../blobs/{number}", f"tree/{name}")


@pytest.mark.parametrize(
    ("folder", "name", "content"),
    [
        (checkpoint, "added_tokens.json", {SECRET: SECRET}),
        (checkpoint, "added_tokens.json", {f'a {SECRET}\n"' * 40: 9}),
        (checkpoint, "added_tokens.json", f'{{"a": {{"{SECRET}": 1, "{SECRET}": 1}}, "a": 1}}'),
        (checkpoint, "tokenizer_config.json", {"added_tokens_decoder": {SECRET: SECRET}}),
        (checkpoint, "tokenizer.json", {"model": {"vocab": {SECRET: 9}}}),
        (checkpoint, "generation_config.json", {"eos_token_id": SECRET}),
        (checkpoint, "config.json", {"model_type": SECRET.upper(), "hidden_size": SECRET}),
        (
            checkpoint,
            "config.json",
            {
                "model_type": SECRET,
                "quantization_config": {"quant_method": SECRET},
                "vocab_size": 9,
            },
        ),
        (
            mlc_folder,
            "mlc-chat-config.json",
            {"model_type": SECRET, "quantization": SECRET, "tokenizer_files": [SECRET]},
        ),
    ],
)
def test_a_linked_companion(cli, folder, name, content):
    files = folder() | {name: content}
    write(files, "plain")
    assert SECRET in cli("plain", "-v", "--strict").out.lower()
    cached(files)

    def places(path):
        return [(each.rule, each.line, each.column) for each in lint(path).findings]

    assert places("tree") == places("plain")
    assert SECRET not in printed(cli).lower()
    editor = Checker(Options())
    other = "tokenizer_config.json" if name == "tokenizer.json" else "tokenizer.json"
    opened = os.path.abspath(f"tree/{other}")
    touched = editor.update({opened: Path(opened).read_text()}, [], [opened])
    shown = [finding for path in touched for finding in editor.findings_in(path)]
    assert len(shown) == len(places("plain"))
    assert SECRET not in repr(shown).lower()


def test_a_cache_keeps_its_places_numbers_and_wording():
    files = checkpoint() | {"added_tokens.json": {SECRET: 9}}
    files["tokenizer.json"]["model"]["vocab"] = {"the": 0, "token": 1, "has": 2, "id": 3}
    files["tokenizer.json"]["model"]["merges"] = []
    write(files, "plain")
    cached(files)
    [plain], [linked] = lint("plain").findings, lint("tree").findings
    assert linked.message == plain.message.replace(SECRET, "<withheld>")
    assert found("tree") == ["W token-out-of-range tree/added_tokens.json#/<withheld>"]


def test_a_baseline_matches_with_or_without_what_is_withheld(cli):
    files = checkpoint() | {"added_tokens.json": {SECRET: SECRET}}
    cached(files)
    cli("tree", "--write-baseline", "accepted.yaml")
    assert found("tree", baseline="accepted.yaml") == []
    write({"full.yaml": Path("accepted.yaml").read_text().replace("<withheld>", SECRET)})
    assert found("tree", baseline="full.yaml") == []
    assert found("tree") == ["E schema-violation tree/added_tokens.json#/<withheld>"]


@pytest.mark.parametrize("text", ["secret", "the-value-of-the-file", "The value of no file"])
def test_a_string_of_common_words_is_withheld_too(cli, text):
    cached(mlc_folder() | {"mlc-chat-config.json": {"model_type": text}})
    assert "<withheld>" in cli("tree", "--show").out
    assert text not in printed(cli)
