"""`--for-commit`, on real repositories. tests/integration runs it through pre-commit."""

import json
import os
import shutil

import pytest

from tests.builders import espresso, header_of, safetensors_file, shard_files, tensor_cache, tfjs
from tests.repositories import committed, git
from tests.support import edited, found, lint, write

MANIFEST = edited(tfjs(), {"/weightsManifest/0/paths/0": "weights.bin"})
MODEL = {"m/model.json": MANIFEST, "m/weights.bin": bytes(12)}
DELETED = '"weights.bin" is deleted or renamed by this commit'
WEIGHTS = safetensors_file(header_of({"w": ("F16", [2, 2])}))
SHARD, INDEX = "model-00001-of-00001.safetensors", "model.safetensors.index.json"
CONFIG = {"config.json": {"model_type": "own"}}
#: Each starts with its config, and ends with the file that a loader opens first.
CHECKPOINTS = {
    "one file": {**CONFIG, "model.safetensors": WEIGHTS},
    "shards": {**CONFIG, SHARD: WEIGHTS, INDEX: {"metadata": {}, "weight_map": {"w": SHARD}}},
    "diffusers": {
        "config.json": {"_diffusers_version": "0.30.0"},
        "diffusion_pytorch_model.safetensors": WEIGHTS,
    },
    "adapter": {"adapter_config.json": {"peft_type": "OWN"}, "adapter_model.safetensors": WEIGHTS},
}
each_checkpoint = pytest.mark.parametrize("files", CHECKPOINTS.values(), ids=CHECKPOINTS)


@pytest.fixture
def judged(cli):
    def run(*paths):
        report = json.loads(cli("--for-commit", "--allow-empty", "--format", "json", *paths).out)
        assert report["errors"] == []
        return [(each["path"], each["rule"], each["help"]) for each in report["findings"]]

    return run


def test_a_payload_that_was_not_added(judged):
    git("init", "-q")
    write(MODEL)
    assert judged() == [], "with nothing staged, the working tree is judged"
    git("add", "m/model.json")
    advice = '"weights.bin" is on disk, but not in the commit: `git add` it, or have git ignore it'
    assert judged() == judged("m/model.json") == [("m/model.json", "payload-missing", advice)]
    write({".gitignore": "*.bin"})
    assert judged() == []


@pytest.mark.parametrize("change", ["rm -q m/weights.bin", "mv m/weights.bin m/other.dat"])
def test_a_payload_that_is_taken_away(judged, change):
    committed({**MODEL, "a.json": espresso()})
    git(*change.split())
    assert found() == []
    assert judged() == judged("a.json") == [("m/model.json", "payload-missing", DELETED)]


def test_a_payload_that_leaves_git_on_purpose(judged):
    committed(MODEL)
    git("rm", "-q", "m/weights.bin")
    write({".gitignore": "*.bin"})
    git("add", ".gitignore")
    assert judged() == []


def test_a_payload_that_was_added_although_git_ignores_its_kind(judged):
    committed({**MODEL, ".gitignore": "*.bin"})
    git("add", "-f", "m/weights.bin")
    committed({})
    git("rm", "-q", "--cached", "m/weights.bin")
    assert judged() == []
    os.unlink("m/weights.bin")
    assert judged() == [("m/model.json", "payload-missing", DELETED)]


def test_a_new_manifest_is_no_move_of_a_model_that_goes_whole(judged):
    committed(MODEL)
    git("rm", "-rq", "m")
    write({"n/model.json": {**MANIFEST, "generatedBy": "another"}})
    git("add", "n")
    assert judged() == []


def test_a_payload_behind_a_link(judged):
    write({"m/model.json": MANIFEST, "store/w": bytes(12)})
    os.symlink("../store/w", "m/weights.bin")
    os.symlink("m", "linked")
    committed({})
    git("rm", "-q", "--cached", "store/w")
    for folder in ("m", "linked"):
        assert [each[:2] for each in judged(folder)] == [
            (f"{folder}/model.json", "payload-missing")
        ]


def test_a_hook_that_changes_folder_still_reads_the_pending_index(judged, monkeypatch):
    committed(MODEL)
    shutil.copy(".git/index", ".git/before")
    git("rm", "-q", "m/weights.bin")
    os.rename(".git/index", ".git/pending")
    os.rename(".git/before", ".git/index")
    monkeypatch.setenv("GIT_INDEX_FILE", ".git/pending")
    monkeypatch.chdir("m")
    assert judged() == [("model.json", "payload-missing", DELETED)]


def test_a_submodule_may_hold_payloads_but_its_manifests_are_no_part_of_the_commit(judged):
    manifest = edited(MANIFEST, {"/weightsManifest/0/paths/0": "s/weights.bin"})
    write({"s/weights.bin": bytes(12), "model.json": manifest})
    git("init", "-q", "s")
    git("-C", "s", "add", "-A")
    git("-C", "s", "commit", "-qm", "weights")
    git("init", "-q")
    git("add", "-A")
    write({"s/tensor-cache.json": "{"})
    assert judged("--payloads", "require") == []


@pytest.mark.parametrize(
    ("config", "weights"),
    [("config.json", "model.safetensors"), ("adapter_config.json", "adapter_model.safetensors")],
)
def test_a_config_that_loses_its_only_weights(judged, config, weights):
    committed({f"m/{config}": {"model_type": "own"}, f"m/{weights}": "", "notes.md": ""})
    git("rm", "-q", f"m/{weights}")
    lost = [(f"m/{config}", "payload-missing", f'"{weights}" is deleted or renamed by this commit')]
    assert judged() == judged("notes.md") == lost
    write({"m/flax_model.msgpack": ""})
    git("add", "-A")
    assert judged() == []


@each_checkpoint
def test_weights_that_lose_their_config(judged, files):
    config, *_, weights = files
    committed(files)
    git("rm", "-q", config)
    lost = [(weights, "folder-incomplete", f'"{config}" is deleted or renamed by this commit')]
    assert judged() == judged("--no-default-path") == lost
    assert [rule for _, rule, _ in judged("--strict")].count("folder-incomplete") == 1


@each_checkpoint
def test_weights_whose_config_was_not_added(judged, files):
    config, *others = files
    committed({})
    write(files)
    git("add", *others)
    advice = f'"{config}" is on disk, but not in the commit: `git add` it, or have git ignore it'
    assert judged() == judged(*others) == [(others[-1], "folder-incomplete", advice)]
    os.unlink(config)
    assert judged() == [], "weights that never had a config"


@pytest.mark.parametrize(
    "files",
    [*CHECKPOINTS.values(), {**CONFIG, "pytorch_model.bin": b"PK"}],
    ids=[*CHECKPOINTS, "a pickle"],
)
def test_a_config_that_loses_all_its_weights(judged, files):
    config, *others = files
    committed(files)
    git("rm", "-q", *others)
    lost = [(config, "payload-missing", f'"{others[-1]}" is deleted or renamed by this commit')]
    assert judged() == judged("--no-default-path") == lost


def test_an_mlc_config_that_loses_its_cache(judged):
    cache = {"tensor-cache.json": tensor_cache(), **shard_files(tensor_cache())}
    committed({"mlc-chat-config.json": {}, **cache})
    git("rm", "-q", *cache)
    advice = '"tensor-cache.json" is deleted or renamed by this commit'
    lost = [("mlc-chat-config.json", "manifest-missing", advice)]
    assert judged() == judged("--no-default-path") == lost


@each_checkpoint
@pytest.mark.parametrize("ignored", ["", "*.safetensors"])
@pytest.mark.parametrize("change", ["rm -rq m", "rm -rq --cached m", "mv m n"])
def test_a_whole_model_may_go_or_move(judged, files, ignored, change):
    write(files, "m")
    committed({".gitignore": ignored})
    git(*change.split())
    assert judged() == judged("--no-default-path") == []


def test_a_file_that_stands_alone_needs_no_config(judged):
    committed({**CONFIG, "flux.safetensors": WEIGHTS})
    git("rm", "-q", "config.json")
    assert judged() == []


def test_without_the_default_path_only_deletions_are_checked(judged):
    committed({"tensor-cache.json": "{", "n/notes.md": ""})
    git("rm", "-q", "n/notes.md")
    assert judged("--no-default-path") == []
    assert [rule for _, rule, _ in judged()] == ["syntax-error"]


def test_a_config_that_never_had_weights_or_does_not_parse_is_left_alone(judged):
    git("init", "-q")
    write({"m/config.json": {"model_type": "own"}, "app/config.json": "{ // a comment"})
    git("add", "-A")
    assert judged() == judged("m/config.json", "app/config.json") == []


def test_the_configuration_of_an_excluded_folder_is_excluded_too(judged):
    committed({})
    write({"qlint.toml": 'exclude = ["third"]', "third/qlint.toml": ""})
    write({"third/tensor-cache.json": "{"})
    git("add", "-A")
    assert judged("--force-exclude", "third/qlint.toml", "third/tensor-cache.json") == []
    assert [rule for _, rule, _ in judged("third/qlint.toml")] == ["syntax-error"]


def test_a_baseline_that_lies_apart_from_its_configuration(judged):
    committed({"m/qlint.toml": 'baseline = "../ci/b.yaml"', "m/tensor-cache.json": "{"})
    write({"ci/b.yaml": "version: 1\nfindings: []", "ci/other.yaml": "version: 1"})
    git("add", "-A")
    assert [rule for _, rule, _ in judged("ci/b.yaml")] == ["syntax-error"]
    assert judged("ci/other.yaml") == []


@pytest.mark.parametrize("name", ["model.json", "graph.json"])
def test_a_manifest_that_moves_away_from_its_payload(judged, name):
    committed({**MODEL, "n/notes.md": ""})
    git("mv", "m/model.json", f"n/{name}")
    advice = '"weights.bin" was not moved along with the model, from m/model.json'
    assert judged() == judged(f"n/{name}") == [(f"n/{name}", "payload-missing", advice)]
    git("mv", "m/weights.bin", "n")
    assert judged() == []


def test_a_manifest_that_is_moved_renamed_and_edited_at_once(judged):
    committed(MODEL)
    git("rm", "-q", "m/model.json")
    write({"n/graph.json": {**MANIFEST, "generatedBy": "another"}})
    git("add", "n")
    advice = '"weights.bin" was not moved along with the model, from m/model.json'
    assert judged() == judged("n/graph.json") == [("n/graph.json", "payload-missing", advice)]
    git("mv", "m/weights.bin", "n")
    assert judged() == []


def test_a_deleted_file_that_did_not_name_the_payload_is_no_origin(judged):
    committed({**MODEL, "m/labels.json": ["cat"]})
    git("rm", "-q", "m/labels.json")
    write({"n/graph.json": MANIFEST})
    git("add", "n")
    assert judged() == []


def test_an_untracked_manifest_is_no_part_of_the_commit_unless_it_is_named(judged):
    committed({})
    write({"a.json": espresso(), "tensor-cache.json": "{"})
    git("add", "a.json")
    assert judged() == []
    assert [rule for _, rule, _ in judged("tensor-cache.json")] == ["syntax-error"]


def test_it_needs_a_repository(cli):
    assert cli("--for-commit") == (2, "", "qlint: error: --for-commit needs a Git work tree\n")


def test_present_wants_each_payload_as_a_file_or_a_pointer():
    write({"m/model.json": MANIFEST})
    assert found() == []
    assert found(payloads="present") == [
        "E payload-missing m/model.json#/weightsManifest/0/paths/0"
    ]


@pytest.mark.parametrize(
    ("name", "size", "is_renamed"),
    [
        ("group1-shard1of1.bin", 12, True),
        ("weights_v2.bin", 12, True),
        ("group1-shard1of1.bin", 13, False),
        ("vocabulary.bin", 12, False),
    ],
)
def test_a_spare_file_of_the_needed_size_is_a_renamed_payload(name, size, is_renamed):
    write({"model.json": MANIFEST, name: bytes(size)})
    advice = f'"{name}" is here and has the right size: rename it to "weights.bin"'
    for paths in (".", name):
        assert [each.help for each in lint(paths).findings] == ([advice] if is_renamed else [])


def test_another_manifests_payload_is_not_spare():
    write({"a.json": MANIFEST, "b.json": tfjs(), "group1-shard1of1.bin": bytes(12)})
    assert found() == []
    write({"c.json": MANIFEST, "a.json": tfjs()})
    assert found() == []


@pytest.mark.parametrize("name", ["qlint.toml", "ci/accepted.yaml"])
def test_naming_the_configuration_or_its_baseline_checks_what_they_govern(name):
    write({"qlint.toml": 'baseline = "ci/accepted.yaml"', "m/tensor-cache.json": "{"})
    write({"ci/accepted.yaml": "version: 1\nfindings: []", "pyproject.toml": "[project]"})
    assert found(name) == ["E syntax-error m/tensor-cache.json#"]
    os.unlink("qlint.toml")
    assert found(["ci/accepted.yaml", "pyproject.toml"]) == []
