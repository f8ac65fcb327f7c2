"""`--lsp`, through the protocol."""

import asyncio
import json
import sys
from pathlib import Path

import pytest
import pytest_lsp
from lsprotocol import types
from pytest_lsp import ClientServerConfig, LanguageClient

from tests.builders import blob, espresso, espresso_net, tensor_cache
from tests.support import QLINT, edited, spawn, write

pytestmark = pytest.mark.asyncio
NBYTES = "/records/1/records/0/nbytes"


class Files:
    """Opens and edits files as an editor would, and waits for the diagnostics of that version."""

    def __init__(self, client):
        self.client = client
        self.version = 0

    def uri(self, name):
        return Path(name).absolute().as_uri()

    async def open(self, name, content):
        text = content if isinstance(content, str) else json.dumps(content, indent=2)
        item = types.TextDocumentItem(self.uri(name), "json", self.version, text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        return await self.settled(name)

    def send(self, name, text, at=None):
        self.version += 1
        change = types.TextDocumentContentChangeWholeDocument(text)
        if at:
            change = types.TextDocumentContentChangePartial(at, text)
        document = types.VersionedTextDocumentIdentifier(version=self.version, uri=self.uri(name))
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    async def change(self, name, text, at=None):
        self.send(name, text, at)
        return await self.settled(name)

    async def actions(self, name, at):
        document, context = (
            types.TextDocumentIdentifier(self.uri(name)),
            types.CodeActionContext([]),
        )
        params = types.CodeActionParams(document, at, context)
        return await asyncio.wait_for(self.client.text_document_code_action_async(params), 60)

    async def settled(self, name):
        """The server answers a request for actions only once it has published all it has."""
        await self.actions(name, span(0, 0, 0))
        return self.shown(name)

    def shown(self, name):
        diagnostics = self.client.diagnostics.get(self.uri(name), ())
        return [
            (each.code, each.range.start.line, each.range.start.character) for each in diagnostics
        ]


def span(line, start, end):
    return types.Range(types.Position(line, start), types.Position(line, end))


@pytest_lsp.fixture(config=ClientServerConfig(server_command=[*QLINT, "--lsp"]))
async def client(lsp_client: LanguageClient):
    await lsp_client.initialize_session(types.InitializeParams(types.ClientCapabilities()))
    yield
    await lsp_client.shutdown_session()


@pytest.fixture
def files(client):
    return Files(client)


async def test_unsaved_text_is_checked_and_positions_count_code_units(files):
    write({"a.json": espresso()})
    line = '"😀é\u2028": {"n": 1, "k": 0, "h": 1, "w": 1}'
    column = line.index("0") + 1  # the emoji takes two units
    assert await files.open("a.json", f'{{"layer_shapes": {{\r\n{line}\r\n}}}}') == [
        ("empty-dimension", 1, column)
    ]
    assert await files.change("a.json", "2", span(1, column, column + 1)) == []
    assert await files.change("a.json", ",", span(1, column, column + 1)) == [
        ("syntax-error", 1, column)
    ]


async def test_a_byte_order_mark_takes_a_column_in_the_editor(files):
    text = "\ufeff" + json.dumps({"layer_shapes": {"x": blob(k=0)}})
    assert ("empty-dimension", 0, text.index("0")) in await files.open("a.json", text)


async def test_a_mistake_in_a_closed_configuration_is_shown_only_on_a_manifest(files):
    write({"qlint.toml": "?"})
    assert await files.open("package.json", "{}") == []
    assert await files.open("a.json", espresso()) == [(None, 0, 0)]


async def test_findings_are_not_folded_and_other_files_stay_silent(files):
    shapes = {"layer_shapes": {f"b{n}x": blob(k=0) for n in range(30)}}
    assert len(await files.open("a.json", shapes)) == 30
    assert await files.open("package.json", '{"name": ') == []
    assert await files.open("pyproject.toml", "[project") == []


async def test_editing_a_neighbour_updates_the_manifest(files):
    write({"m.espresso.net": espresso_net(1)})
    assert await files.open("m.espresso.shape", espresso(1)) == []
    await files.open("m.espresso.net", espresso_net(1))
    await files.change("m.espresso.net", json.dumps(edited(espresso_net(1), {"/layers/0/K": 3})))
    (shown,) = files.client.diagnostics[files.uri("m.espresso.shape")]
    related = [each.location.uri for each in shown.related_information]
    assert (shown.code, related) == ("op-shape-mismatch", [files.uri("m.espresso.net")])
    closed = types.TextDocumentIdentifier(files.uri("m.espresso.net"))
    files.client.text_document_did_close(types.DidCloseTextDocumentParams(closed))
    assert await files.settled("m.espresso.shape") == []


async def test_a_payload_that_changes_on_disk(files):
    await files.open("tensor-cache.json", tensor_cache())
    write({"params_shard_0.bin": b""})
    event = types.FileEvent(files.uri("params_shard_0.bin"), types.FileChangeType.Created)
    files.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
    shown = await files.settled("tensor-cache.json")
    assert [code for code, *_ in shown] == ["payload-size-mismatch", *["payload-missing"] * 4]


async def test_editing_the_configuration(files):
    assert len(await files.open("a.json", {"layer_shapes": {"x": blob(k=0)}})) == 1
    assert await files.open("qlint.toml", '[rules]\nempty-dimension = "off"') == []
    assert files.shown("a.json") == []
    assert await files.change("qlint.toml", "[rules]\nempty-dimension = ?\n") == [(None, 1, 18)]
    assert await files.change("qlint.toml", '[rules]\n  emty = "off"') == [(None, 1, 2)]
    assert await files.change("qlint.toml", "") == []
    assert files.shown("a.json") == [("empty-dimension", 4, 11)]


async def test_a_quick_fix_writes_what_fix_would(files):
    text = json.dumps(edited(tensor_cache(), {NBYTES: 7}), indent=2)
    ((_, line, column),) = await files.open("tensor-cache.json", text)
    assert list(await files.actions("tensor-cache.json", span(0, 0, 0))) == []
    (action,) = await files.actions("tensor-cache.json", span(line, 0, 0))
    (edit,) = action.edit.changes[files.uri("tensor-cache.json")]
    assert (edit.range, edit.new_text) == (span(line, column, column + 1), "128")
    assert await files.change("tensor-cache.json", edit.new_text, edit.range) == []


async def test_hover(files):
    text = json.dumps(tensor_cache(), indent=2)
    await files.open("tensor-cache.json", text)

    async def hover(line):
        document = types.TextDocumentIdentifier(files.uri("tensor-cache.json"))
        params = types.HoverParams(document, types.Position(line, 12))
        return await files.client.text_document_hover_async(params)

    line = text[: text.index("layers.0.wo.q_weight")].count("\n")
    assert (await hover(line)).contents.value.splitlines() == [
        "model.layers.0.wo.q_weight",
        "weight uint32 [48, 8]",
        "elements: 384",
        "bytes: 1536",
        "byte range: 128 to 1664 of params_shard_1.bin",
    ]
    assert await hover(1) is None


async def test_stale_work_is_dropped(files):
    published = []
    files.client.protocol.fm.features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = published.append
    large = json.dumps(espresso(3000))
    await files.open("a.json", large)
    for _ in range(100):
        files.send("a.json", " ", span(0, 0, 0))
    await files.settled("a.json")
    assert (published[-1].version, len(published) < 50) == (100, True)


async def test_without_its_extra_it_says_what_to_install():
    script = "import sys; sys.modules['pygls'] = None; import qlint.__main__ as m; m.run()"
    result = spawn(sys.executable, "-c", script, "--lsp")
    assert (result.returncode, 'pip install ".[lsp]"' in result.stderr) == (2, True)
