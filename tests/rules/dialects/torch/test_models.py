"""A pickled model gets what its safetensors get."""

import json
import shutil

import numpy
import pytest
from safetensors.numpy import load, save

from tests.hub_server import HubServer
from tests.repositories import committed, git
from tests.rules.dialects.torch.builder import Saved, from_safetensors, legacy_file, zip_file
from tests.support import EXAMPLES, QLINT, found, lint, spawn, write

BIN = "pytorch_model.bin"
CONFIG = json.loads((EXAMPLES / "checkpoint/config.json").read_text())
CONFIG["num_key_value_heads"] = 2  # the example has this wrong on purpose
WEIGHTS = load((EXAMPLES / "checkpoint/model.safetensors").read_bytes())
UP = "model.layers.1.mlp.up_proj.weight"
LORA = "base_model.model.fc.lora_{}.weight"
ONES = numpy.ones((2, 2), "f4")


def pickled(weights, container=zip_file):
    return container(from_safetensors(save(weights)))


def as_files(weights, name, dump, shards):
    if shards == 1:
        return {name: dump(weights)}
    stem, suffix = name.split(".")
    homes = {key: f"{stem}-0000{n % 2 + 1}-of-00002.{suffix}" for n, key in enumerate(weights)}
    files = {
        home: dump({key: weights[key] for key in weights if homes[key] == home})
        for home in set(homes.values())
    }
    return {**files, f"{name}.index.json": {"metadata": {}, "weight_map": homes}}


def said(folder, **options):
    report = lint(folder, **options)
    assert report.errors == []
    # A dtype is quoted as its format spells it.
    return sorted((f.rule, f.severity, f.message.replace("I8", "int8")) for f in report.findings)


def config(**changes):
    return {"config.json": CONFIG | changes}


FAULTS = {
    "tensor-missing": ({key: WEIGHTS[key] for key in WEIGHTS if key != UP}, {}),
    "tensor-shape-mismatch": (WEIGHTS, config(intermediate_size=32)),
    "tensor-name-wrapped": ({f"module.{key}": WEIGHTS[key] for key in WEIGHTS}, {}),
    "weight-empty": (WEIGHTS | {UP: WEIGHTS[UP].ravel()[:0]}, {}),
    "payload-non-finite": (WEIGHTS | {UP: WEIGHTS[UP] * numpy.nan}, {}),
    "weight-dtype-undeclared": (WEIGHTS | {UP: numpy.ones_like(WEIGHTS[UP], "i1")}, {}),
    "tied-head-differs": (WEIGHTS | {"lm_head.weight": -WEIGHTS["model.embed_tokens.weight"]}, {}),
    "special-id-out-of-range": (WEIGHTS, config(pad_token_id=99)),
    "hyperparameter-invalid": (WEIGHTS, config(hidden_act="siluu")),
    "token-out-of-range": (
        WEIGHTS,
        {"added_tokens.json": {"<a>": 99}, "tokenizer_config.json": {}},
    ),
    "sampling-invalid": (WEIGHTS, {"generation_config.json": {"num_beams": 0}}),
    "adapter-beside-model": (WEIGHTS, {"adapter_config.json": {"peft_type": "LORA"}}),
    "quant-method-missing": (WEIGHTS, config(quantization_config={"bits": 4})),
}


@pytest.mark.parametrize("shards", [1, 2])
@pytest.mark.parametrize("rule", [None, *FAULTS])
def test_the_same_fault_gets_the_same_finding(rule, shards):
    weights, others = FAULTS.get(rule, (WEIGHTS, {}))
    for folder, name, dump in (("a", "model.safetensors", save), ("b", BIN, pickled)):
        write(config() | others | as_files(weights, name, dump, shards), folder)
    findings = said("a", deep=True)
    assert [each[0] for each in findings] == ([rule] if rule else [])
    assert said("b", deep=True) == findings
    if others:
        shutil.copytree("b", "a", dirs_exist_ok=True)
        assert said("a", deep=True) == findings, "once, where a folder has both"


def test_an_adapter():
    weights = {LORA.format("A"): ONES, LORA.format("B"): ONES}
    settings = {"adapter_config.json": {"peft_type": "LORA", "r": 4, "target_modules": ["fc"]}}
    write({**settings, "adapter_model.safetensors": save(weights)}, "a")
    write({**settings, "adapter_model.bin": pickled(weights, legacy_file)}, "b")
    assert found("b") == ["E adapter-rank-mismatch b/adapter_config.json#/r"]
    assert said("b") == said("a")
    write({"adapter_model.bin": zip_file({"state_dict": {"w": Saved((1,))}})}, "b")
    assert found("b") == ["E tensor-name-wrapped b/adapter_model.bin#/wrapper"]


def test_tied_weights_and_old_buffers(cli):
    saved = from_safetensors(save(WEIGHTS))
    embedding = saved["model.embed_tokens.weight"]._replace(key="tied")
    saved |= dict.fromkeys(["model.embed_tokens.weight", "lm_head.weight"], embedding)
    saved |= {f"model.layers.{n}.self_attn.rotary_emb.inv_freq": Saved((2,)) for n in (0, 1)}
    write({**config(), BIN: zip_file(saved)})
    assert found(deep=True, strict=True) == []
    (shown,) = json.loads(cli("--show", "--format", "json").out)["models"]
    assert shown["parameters"] == sum(each.size for each in WEIGHTS.values()) + 4


@pytest.mark.parametrize("shards", [1, 2])
def test_a_pickle_that_is_not_loaded_need_not_fit_the_config(shards):
    stale = {key: WEIGHTS[key][..., :2].copy() for key in WEIGHTS}
    write(config() | as_files(stale, BIN, pickled, shards))
    assert found() != []
    write({"model.safetensors": save(WEIGHTS)})
    assert found(strict=True) == []


def test_a_shard_against_its_index():
    files = as_files(WEIGHTS, BIN, pickled, 2)
    homes = files[f"{BIN}.index.json"]["weight_map"]
    kept = {key: WEIGHTS[key] for key in WEIGHTS if homes[key] == homes[UP] and key != UP}
    write(config() | files | {homes[UP]: pickled(kept)})
    expected = [f"E index-header-mismatch {BIN}.index.json#/weight_map/{UP}"]
    assert found() == found(homes[UP]) == found("config.json") == expected
    assert found(payloads="skip") == []


def test_findings_about_a_shard_s_tensor_lie_in_the_index():
    write(config() | as_files(WEIGHTS | {UP: ONES}, BIN, pickled, 2))
    assert found() == [f"E tensor-shape-mismatch {BIN}.index.json#/weight_map/{UP}"]


def test_a_lost_config():
    committed({**config(), BIN: pickled(WEIGHTS)})
    git("rm", "-q", "config.json")
    expected = [f"E folder-incomplete {BIN}#"]
    assert found(strict=True, ignore=["check-skipped"]) == expected
    assert "folder-incomplete" in spawn(*QLINT, "--for-commit", "--no-default-path").stdout


@pytest.mark.parametrize("shards", [1, 2])
def test_as_the_source_of_a_conversion_with_transposed_storages(shards):
    def by_columns(weights):
        saved = from_safetensors(save(weights))
        for key in (key for key in weights if weights[key].ndim == 2):
            data, rows = weights[key].T.tobytes(), len(weights[key])
            saved[key] = saved[key]._replace(data=data, strides=(1, rows))
        return zip_file(saved)

    random = numpy.random.default_rng(1)
    weights = {key: random.normal(size=each.shape).astype("f4") for key, each in WEIGHTS.items()}
    write(config() | as_files(weights, BIN, by_columns, shards), "source")
    write({**config(), "model.safetensors": save(weights)}, "new")
    assert found("new", against="source", strict=True, deep=True) == []
    write({"model.safetensors": save(weights | {UP: -weights[UP]})}, "new")
    assert found("new", against="source", deep=True) == [
        f"E weight-differs-from-source new/model.safetensors#/{UP}"
    ]


def test_against_an_old_version():
    write({"w.pt": zip_file({"w": Saved((2, 2))})}, "old")
    write({"w.pt": zip_file({"w": Saved((2, 3))})}, "new")
    assert [each.rule for each in lint("new", against="old").findings] == ["tensors-changed"]


def test_policies_baselines_and_recorded_checksums(cli):
    policy = '[[policy]]\nid = "half"\neach = "tensor"\nrequire = { dtype = "float16" }\n'
    write({"w.pt": zip_file({"w": Saved((2,))}), "qlint.toml": policy})
    write({"SHA256SUMS": "0" * 64 + "  w.pt\n"})
    assert sorted(each.rule for each in lint(deep=True).findings) == ["checksum-mismatch", "half"]
    cli("--write-baseline", "accepted.yaml")
    write({"w.pt": legacy_file({"step": 1, "w": Saved((2,))})})
    report = lint(baseline="accepted.yaml")
    assert (report.findings, report.baselined) == ([], 1)


@pytest.mark.parametrize("container", [legacy_file, lambda saved: zip_file(saved, aligned=True)])
def test_on_the_hub_it_takes_few_requests(container, tmp_path_factory):
    saved = {f"part_{n}x": Saved((10_000,)) for n in range(100)}
    hub = HubServer()
    hub.hold({"w.pt": container(saved | {"last": Saved((2,), offset=1)})})
    home = str(tmp_path_factory.mktemp("hf-home"))
    env = {"HF_ENDPOINT": hub.url, "HF_HOME": home, "NO_PROXY": "*", "HF_HUB_OFFLINE": "0"}
    try:
        result = spawn(*QLINT, "--format", "json", "hf://acme/model", env=env)
        requests, sent = len(hub.requests), hub.bytes_sent
        deep = spawn(*QLINT, "--format", "json", "--deep", "hf://acme/model", env=env)
    finally:
        hub.shutdown()
        hub.server_close()
    for each in (result, deep):
        assert [f["rule"] for f in json.loads(each.stdout)["findings"]] == ["view-out-of-range"]
    assert requests < 12
    assert sent < 600_000


def test_a_trainer_s_state_is_not_compared():
    state = {"w": Saved((2, 2))}
    write(dict.fromkeys(["w.pt", "optimizer.pt", "scheduler.pt"], zip_file(state)), "old")
    write({"w.pt": zip_file(state), "optimizer.pt": zip_file({})}, "new")
    assert found("new", against="old") == []
