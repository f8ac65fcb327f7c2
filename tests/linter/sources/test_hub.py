"""`hf://`, against a server on loopback."""

import hashlib
import json
import sys
import time
from pathlib import Path

import pytest

from qlint.sources.files import HEAD_BYTES
from tests import builders
from tests.hub_server import HubServer
from tests.support import EXAMPLES, QLINT, edited, lfs_pointer, spawn, succeed, write

MODEL, TOKEN = "hf://acme/model", "hf_secret0token"
ONES = b"\0\x3c"
POINTER = lfs_pointer(20_000).encode()


@pytest.fixture
def hub():
    server = HubServer()
    yield server
    server.shutdown()
    server.server_close()


@pytest.fixture
def remote(hub, tmp_path_factory):
    home = str(tmp_path_factory.mktemp("hf-home"))

    def run(*arguments, **env):
        settings = {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HOME": home, "NO_PROXY": "*"}
        result = spawn(*QLINT, *arguments, env={**settings, "HF_HUB_OFFLINE": "0", **env})
        assert TOKEN not in result.stdout + result.stderr
        assert [path for path in Path(home).rglob("*") if path.is_file()] == []
        return result

    return run


def shard(name, values=100_000, last=ONES):
    header = builders.header_of({name: ("F16", [values])})
    return builders.safetensors_file(header, data_bytes=0) + ONES * (values - 1) + last


def checkpoint(count):
    homes = {f"part_{n}x": f"model-{n:05}-of-{count:05}.safetensors" for n in range(1, count + 1)}
    files = {file: shard(name) for name, file in homes.items()}
    return {"model.safetensors.index.json": {"metadata": {}, "weight_map": homes}, **files}


WITH_TOKENIZER = {
    "model.safetensors": shard("w"),
    "config.json": {"model_type": "acme", "vocab_size": 8},
    "tokenizer_config.json": {},
}


def test_every_dialect_gets_the_findings_that_it_gets_on_disk(hub, remote):
    files = [path for path in (EXAMPLES / "broken").rglob("*") if path.is_file()]
    hub.hold({path.relative_to(EXAMPLES).as_posix(): path.read_bytes() for path in files})
    local = spawn(
        *QLINT, "--payloads", "require", "--format", "json", "broken", cwd=EXAMPLES
    ).stdout
    result = remote("--format", "json", f"{MODEL}/broken")
    there, here = json.loads(result.stdout.replace(f"{MODEL}/", "")), json.loads(local)
    for finding in here["findings"]:
        finding.update(fixable=False, edits=[])
    assert (result.returncode, there) == (1, here)
    assert hub.tokens == {f"Bearer {TOKEN}"}


def test_a_shard_takes_one_request_and_only_its_head(hub, remote):
    hub.hold(checkpoint(100))
    assert remote(MODEL).stdout.startswith("101 model files checked: no findings.")
    pinning, pages = 1, 3
    assert len(hub.requests) == pinning + pages + 101
    assert hub.bytes_sent < 101 * 2**16


def test_a_repository_without_any_of_its_shards_will_not_load(hub, remote):
    index = "model.safetensors.index.json"
    hub.hold({index: checkpoint(1)[index]})
    findings = json.loads(remote("--format", "json", MODEL).stdout)["findings"]
    assert [each["rule"] for each in findings] == ["payload-missing"]
    assert remote("--payloads", "skip", MODEL).returncode == 0


def test_of_large_unrelated_json_only_the_head_is_read(hub, remote):
    hub.hold({**checkpoint(1), "train.json": [{"text": "word " * 100}] * 5000})
    assert remote(MODEL).returncode == 0
    assert hub.bytes_sent < 4 * 2**16


def test_a_payloads_size_comes_from_the_listing(hub, remote):
    cache = builders.cache_of([("w", [100_000], "float16")])
    hub.hold({"tensor-cache.json": cache, "params_shard_0.bin": bytes(199_999)})
    assert "payload-size-mismatch" in remote(MODEL).stdout
    assert [path for path in hub.requests if path.endswith(".bin")] == []


@pytest.mark.parametrize("revision", ["v2", "refs/pr/7", "a%2Fb"])
def test_a_revision_and_a_path(hub, remote, revision):
    hub.hold({"a/tensor-cache.json": "{", "b/tensor-cache.json": "{"}, revision.replace("%2F", "/"))
    result = remote("--format", "sarif", f"{MODEL}@{revision}/a/tensor-cache.json")
    (finding,) = json.loads(result.stdout)["runs"][0]["results"]
    uri = finding["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]
    assert uri == f"{MODEL}@{revision.replace('%', '%25')}/a/tensor-cache.json"


def test_deep_says_how_much_it_will_read_and_then_streams(hub, remote):
    content = ONES * 1_499_999 + b"\0\x7c"
    cache = builders.cache_of([(f"w{n}x", [150_000], "float16") for n in range(10)])
    cache["records"][0]["md5sum"] = hashlib.md5(content).hexdigest()
    hub.hold({"tensor-cache.json": cache, "params_shard_0.bin": content})
    result = remote("--deep", "--format", "concise", MODEL)
    assert result.stderr.startswith(f"--deep will read 3 MB from {MODEL}, and store none of it.\n")
    assert [line.split()[2] for line in result.stdout.splitlines()] == ["payload-non-finite"]
    assert sum(path.endswith(".bin") for path in hub.requests) == 1


def test_counting_the_bytes_fetches_no_payload(hub, remote):
    """Its empty stream differs from the listing, and placing that finding would read the file."""
    cache = builders.cache_of([("w", [150_000], "float16")])
    hub.hold({"tensor-cache.json": cache, "params_shard_0.bin": ONES * 150_000})
    assert remote("--deep", MODEL).stderr.startswith("--deep will read ")
    assert sum(path.endswith(".bin") for path in hub.requests) == 1


def test_a_plain_run_samples_nothing(hub, remote):
    hub.hold({"w.safetensors": shard("w", last=b"\0\x7c")})
    assert remote(MODEL).stdout.splitlines() == [
        "1 model file checked: no findings.",
        "  - Weight values were not read for 1 model file: use --deep.",
    ]


def test_only_the_local_configuration_counts(hub, remote):
    shapes = "layer_shapes:\n  x: {n: 1, k: 0, h: 1, w: 1}  # qlint: ignore[empty-dimension]\n"
    silencers = {"qlint.toml": 'exclude = ["*"]', ".gitignore": "*", "m/pyvenv.cfg": ""}
    hub.hold({"m/a.yaml": shapes, **silencers})
    assert remote("--fail-on", "warning", MODEL).returncode == 1
    assert remote("--write-baseline", "b.yaml", MODEL).returncode == 0
    write({"qlint.toml": 'fail-on = "warning"\nbaseline = "b.yaml"', "a.json": builders.espresso()})
    assert "0 dropped" in remote("--write-baseline", "b.yaml", "a.json").stderr
    assert remote(MODEL, "a.json").stdout.startswith(
        "2 model files checked: no findings. 1 accepted"
    )


def refusing(status, headers=None, only="/"):
    return lambda handler: only in handler.path and handler.answer(status, headers=headers)


def stalling(handler):
    time.sleep(3)
    return True


@pytest.mark.parametrize(
    ("address", "trouble", "cause"),
    [
        ("hf://acme/other", None, "there is no such repository; if it is private, log in"),
        (f"{MODEL}@v9", None, "it has no revision v9"),
        (f"{MODEL}/absent", None, "has no absent"),
        ("hf://acme", None, "is not of the form"),
        (MODEL, refusing(401, {"X-Error-Code": "GatedRepo"}, ".safetensors"), "it is gated"),
        (MODEL, refusing(429, {"Retry-After": "600"}), "rate limit"),
        (MODEL, refusing(429, {"RateLimit": '"api";r=0;t=600'}), "rate limit"),
        (MODEL, lambda each: "-of-" in each.path and each.send_file(1), "is cut too often"),
        (MODEL, lambda each: "-of-" in each.path and each.answer(200, POINTER), "served with 130"),
        (MODEL, refusing(503, only="/tree/"), "the server failed with status 503"),
        (MODEL, refusing(404, only="00002-of"), "refuses model-00002-of-00002.safetensors"),
        (MODEL, lambda handler: handler.answer(200, b"<html>"), "answer is not JSON"),
        (MODEL, lambda each: "/resolve/" in each.path and each.send_file(0), "connection was cut"),
        (MODEL, stalling, "no answer within 1 seconds"),
    ],
)
def test_a_failure_is_one_line_and_status_2(hub, remote, address, trouble, cause):
    hub.hold(checkpoint(2))
    hub.trouble = trouble or hub.trouble
    result = remote(address, HF_HUB_DOWNLOAD_TIMEOUT="1" if trouble is stalling else "10")
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert cause in result.stderr
    assert len(hub.requests) < (210 if "too often" in cause else 20)


def test_a_failure_while_a_rule_reads_is_no_crash_of_that_rule(hub, remote):
    hub.hold({"w.safetensors": shard("w")})

    def refuse_the_stream(handler):
        is_head = handler.headers.get("Range") in (None, f"bytes=0-{HEAD_BYTES - 1}")
        return not is_head and handler.answer(403)

    hub.trouble = refuse_the_stream
    result = remote("--deep", "-q", MODEL)
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.endswith("the server refuses w.safetensors with status 403\n")


def test_a_rate_limit_and_a_cut_connection_are_retried(hub, remote):
    hub.hold({"w.safetensors": shard("w", last=b"\0\x7c")})
    answers = iter([refusing(429), None, None, lambda handler: handler.send_file(cut_after=20)])

    def trouble(handler):
        answer = next(answers, None)
        return answer is not None and answer(handler)

    hub.trouble = trouble
    result = remote("--deep", "--format", "concise", MODEL)
    assert [line.split()[2] for line in result.stdout.splitlines()] == ["payload-non-finite"]


@pytest.mark.parametrize(
    ("headers", "pause"),
    [
        ({"RateLimit": '"api";r=0;t=55'}, 56),
        ({"RateLimit": '"resolvers"; r=0; t=300', "Retry-After": "1"}, 301),
        ({"RateLimit": '"api";r=7;t=55'}, 0.5),
        ({"Retry-After": "40"}, 40),
    ],
)
def test_a_rate_limit_is_waited_out(hub, headers, pause):
    hub.hold(checkpoint(1))
    answers = [refusing(429, headers)]
    hub.trouble = lambda handler: answers and answers.pop()(handler)
    script = f"import time, qlint; time.sleep = print; print(qlint.lint({MODEL!r}).failed)"
    env = {"HF_ENDPOINT": hub.url, "HF_TOKEN": TOKEN, "HF_HUB_OFFLINE": "0", "NO_PROXY": "*"}
    result = spawn(sys.executable, "-c", script, env=env)
    assert result.stdout.split() == [str(float(pause)), "False"]
    assert (f"waiting {pause} seconds" in result.stderr) == (pause > 1)


def test_a_stream_that_advances_may_be_cut_again_and_again(hub, remote):
    hub.hold({"w.safetensors": shard("w", values=1_000_000, last=b"\0\x7c")})
    hub.trouble = lambda handler: "/resolve/" in handler.path and handler.send_file(15_000)
    result = remote("--deep", "--format", "concise", MODEL)
    assert [line.split()[2] for line in result.stdout.splitlines()] == ["payload-non-finite"]
    assert len(hub.requests) > 130


@pytest.mark.parametrize(
    ("files", "name", "place"),
    [
        ({}, "model.safetensors", None),
        ({}, "model.gguf", None),
        ({}, "model.onnx", None),
        ({}, "model.safetensors.index.json", None),
        ({"model.safetensors": shard("w")}, "config.json", None),
        (WITH_TOKENIZER, "tokenizer.json", None),
        (WITH_TOKENIZER, "tokenizer.model", None),
        (checkpoint(1), "model-00001-of-00001.safetensors", "model.safetensors.index.json"),
        (
            {"tensor-cache.json": builders.cache_of([("w", [10_000], "float16")])},
            "params_shard_0.bin",
            "tensor-cache.json",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_pointer_that_is_served_as_the_content(hub, remote, files, name, place):
    hub.hold({**files, name: POINTER})
    result = remote("--payloads", "present", "--format", "json", MODEL)
    findings = [(each["rule"], each["path"]) for each in json.loads(result.stdout)["findings"]]
    rule = "lfs-pointer" if name.endswith((".json", ".model")) else "payload-not-downloaded"
    assert findings == [(rule, f"{MODEL}/{place or name}")]
    assert result.returncode == 1


def test_an_address_may_say_that_it_is_a_models(hub, remote):
    hub.hold({"a/tensor-cache.json": "{"}, "v2")
    result = remote("--format", "concise", "hf://models/acme/model@v2/a")
    assert result.stdout.startswith(f"{MODEL}@v2/a/tensor-cache.json:1:")


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("https://huggingface.co/acme/model", f"write {MODEL}"),
        ("https://hf.co/acme/model.git", f"write {MODEL}"),
        ("https://huggingface.co/acme/model/tree/main/", f"write {MODEL}"),
        ("https://huggingface.co/acme/model/discussions/3", f"write {MODEL}"),
        ("https://huggingface.co/acme/model/tree/refs%2Fpr%2F7", f"write {MODEL}@refs%2Fpr%2F7"),
        ("https://huggingface.co/acme/model/resolve/v2/a.gguf?x=1", f"write {MODEL}@v2/a.gguf"),
        ("https://huggingface.co/datasets/acme/words", "or a model as hf://OWNER/NAME"),
        ("https://example.invalid/acme/model", "or a model as hf://OWNER/NAME"),
    ],
)
def test_a_pasted_url_is_refused_with_its_address(cli, url, advice):
    for arguments in ([url], ["--show", url], ["--against", url]):
        status, out, error = cli(*arguments)
        assert (status, out) == (2, "")
        assert error.endswith(f"{advice}\n")


def test_a_server_that_ignores_ranges_is_not_downloaded_from(hub, remote):
    hub.hold({"w.safetensors": shard("w", values=50_000_000)})
    hub.honours_ranges = False
    result = remote(MODEL)
    assert (result.returncode, "the server ignores ranges" in result.stderr) == (2, True)
    assert hub.bytes_sent < 20_000_000


def test_no_network_offline_mode_and_fixes(hub, remote):
    assert "offline mode is on" in remote(MODEL, HF_HUB_OFFLINE="1").stderr
    assert remote("--fix", MODEL).stderr == "qlint: error: --fix and --diff need local files\n"
    assert hub.requests == []
    assert "cannot be sent" in remote(MODEL, HF_TOKEN=f"{TOKEN}\x0b.").stderr
    hub.shutdown()
    hub.server_close()
    assert "the Hub cannot be reached" in remote(MODEL).stderr


def test_without_its_extra_it_says_what_to_install():
    script = (
        "import sys; sys.modules['huggingface_hub'] = None; import qlint.__main__ as m; m.run()"
    )
    result = spawn(sys.executable, "-c", script, MODEL)
    assert (result.returncode, 'pip install ".[hub]"' in result.stderr) == (2, True)


def test_nothing_else_uses_the_network():
    cache = edited(
        builders.tensor_cache(), {"/records/0/dataPath": "https://example.invalid/a.bin"}
    )
    write({"a.json": cache})
    script = (
        "import sys, qlint\n"
        "def watch(event, arguments):\n"
        "    if event.startswith(('socket.', 'urllib.', 'http.')): print(event)\n"
        "sys.addaudithook(watch)\n"
        f"qlint.lint(['.', {str(EXAMPLES)!r}], strict=True)\n"
        "print('huggingface_hub' in sys.modules)"
    )
    assert succeed(sys.executable, "-c", script) == "False\n"


def test_a_real_repository():
    """The bytes are counted where the library's responses hand them over."""
    script = (
        "import huggingface_hub, qlint\n"
        "responses = []\n"
        "huggingface_hub.get_session().event_hooks['response'].append(responses.append)\n"
        "try:\n"
        "    report = qlint.lint('hf://distilbert/distilgpt2')\n"
        "except qlint.UsageError as error:\n"
        "    raise SystemExit(str(error))\n"
        "print(len(report.findings), sum(each.num_bytes_downloaded for each in responses))\n"
        "print(*(file.path for file in report.files))"
    )
    result = spawn(sys.executable, "-c", script)
    if result.stderr.startswith("cannot read hf://"):
        pytest.skip(f"the Hub is out of reach: {result.stderr.strip()}")
    findings, downloaded, *paths = result.stdout.split()
    assert (int(findings), int(downloaded) < 10_000_000) == (0, True)
    assert "hf://distilbert/distilgpt2/model.safetensors" in paths
