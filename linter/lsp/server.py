"""The protocol's messages, handed to an `Editor`."""

import gc
import os
import sys

from qlint.errors import UsageError
from qlint.options import Options
from qlint.sources.paths import tidy
from qlint.version import __version__

try:
    from lsprotocol import types
    from pygls.lsp.server import LanguageServer
    from pygls.protocol import LanguageServerProtocol
    from pygls.uris import to_fs_path
except ImportError:
    raise UsageError(
        '--lsp needs the extra "lsp": run `pip install ".[lsp]"` in a clone of qlint, '
        'or `pip install "pygls>=2"` beside it'
    ) from None

from qlint.lsp.diagnostics import Text
from qlint.lsp.editor import Buffer, Editor


class _Protocol(LanguageServerProtocol):
    """Edits are not left to pygls, which ends lines at characters where the protocol does not."""

    lsp_text_document__did_change = None  # type: ignore[assignment]


def serve(options: Options) -> None:
    """Speak the protocol on standard input and output, until the editor ends it."""
    gc.enable()  # the command turns it off, since a run is short
    server = LanguageServer("qlint", __version__, protocol_cls=_Protocol)

    def complain(message: str) -> None:
        server.window_log_message(types.LogMessageParams(types.MessageType.Error, message))

    options = options._replace(in_editor=True, deep=False, jobs=1)
    editor = Editor(options, server.text_document_publish_diagnostics, complain)
    _follow_files(server, editor)
    _answer_requests(server, editor)
    protocol_output = sys.stdout.buffer
    sys.stdout = sys.stderr  # a plugin that prints must not break the protocol
    server.start_io(sys.stdin.buffer, protocol_output)


def _path(uri: str) -> str:
    """Empty for what is no file, such as an untitled buffer."""
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return tidy(os.path.abspath(path)) if path else ""


def _follow_files(server: LanguageServer, editor: Editor) -> None:
    @server.feature(types.INITIALIZED)
    def initialized(_: types.InitializedParams) -> None:
        encoding = server.workspace.position_encoding or "utf-16"
        editor.encoding = getattr(encoding, "value", encoding)
        abilities = server.client_capabilities.workspace
        watching = abilities.did_change_watched_files if abilities else None
        if watching and watching.dynamic_registration:
            everything = types.DidChangeWatchedFilesRegistrationOptions(
                [types.FileSystemWatcher("**/*")]
            )
            method = types.WORKSPACE_DID_CHANGE_WATCHED_FILES
            registration = types.Registration("qlint-files", method, everything)
            server.client_register_capability(types.RegistrationParams([registration]))

    @server.feature(types.TEXT_DOCUMENT_DID_OPEN)
    def opened(params: types.DidOpenTextDocumentParams) -> None:
        document = params.text_document
        if path := _path(document.uri):
            text = Text(document.text, editor.encoding)
            editor.buffers[path] = Buffer(document.uri, document.version, text)
            editor.replaced(path)

    @server.feature(types.TEXT_DOCUMENT_DID_CHANGE)
    def changed(params: types.DidChangeTextDocumentParams) -> None:
        path = _path(params.text_document.uri)
        if buffer := editor.buffers.get(path):
            text = buffer.text
            for change in params.content_changes:
                text = text.changed(change)
            editor.buffers[path] = Buffer(buffer.uri, params.text_document.version, text)
            editor.edited(path)

    @server.feature(types.TEXT_DOCUMENT_DID_SAVE)
    def saved(params: types.DidSaveTextDocumentParams) -> None:
        if path := _path(params.text_document.uri):
            editor.replaced(path)

    @server.feature(types.TEXT_DOCUMENT_DID_CLOSE)
    def closed(params: types.DidCloseTextDocumentParams) -> None:
        path = _path(params.text_document.uri)
        if editor.buffers.pop(path, None):
            editor.replaced(path)

    @server.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)
    def changed_on_disk(params: types.DidChangeWatchedFilesParams) -> None:
        for path in filter(None, (_path(change.uri) for change in params.changes)):
            if "/.git/" not in path:
                editor.replaced(path)


def _answer_requests(server: LanguageServer, editor: Editor) -> None:
    @server.feature(
        types.TEXT_DOCUMENT_CODE_ACTION,
        types.CodeActionOptions(code_action_kinds=[types.CodeActionKind.QuickFix]),
    )
    async def code_action(params: types.CodeActionParams) -> list[types.CodeAction]:
        return await editor.quick_fixes(_path(params.text_document.uri), params.range)

    @server.feature(types.TEXT_DOCUMENT_HOVER)
    async def hover(params: types.HoverParams) -> types.Hover | None:
        text = await editor.hover(_path(params.text_document.uri), params.position)
        # As plain text, a tensor's name cannot become a link or an image.
        return types.Hover(types.MarkupContent(types.MarkupKind.PlainText, text)) if text else None
