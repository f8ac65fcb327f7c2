"""The open files of an editor, and the one thread that checks them."""

import asyncio
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import NamedTuple, TypeVar

from lsprotocol import types

from qlint.errors import UsageError, reason
from qlint.lsp.checker import Checker
from qlint.lsp.diagnostics import Text, diagnostic, quick_fixes, trouble_diagnostic, uri_of
from qlint.lsp.hover import describe_tensor_at
from qlint.options import Options
from qlint.reports import most_severe
from qlint.sources.disk import read_local
from qlint.syntax.decoding import decode

T = TypeVar("T")
_MOST_DIAGNOSTICS = 2000


class Buffer(NamedTuple):
    #: As the editor spells it.
    uri: str
    version: int
    text: Text


class Editor:
    """Its methods run on the event loop, which stays free to take further edits."""

    def __init__(
        self,
        options: Options,
        publish: Callable[[types.PublishDiagnosticsParams], None],
        complain: Callable[[str], None],
    ) -> None:
        self.buffers: dict[str, Buffer] = {}
        self.encoding = "utf-16"
        self._publish = publish
        self._complain = complain
        self._checker = Checker(options)
        self._thread = ThreadPoolExecutor(max_workers=1)
        self._edited: set[str] = set()
        self._replaced: set[str] = set()
        self._checking: asyncio.Task[None] | None = None

    def edited(self, path: str) -> None:
        self._edited.add(path)
        self._start_checking()

    def replaced(self, path: str) -> None:
        self._replaced.add(path)
        self._start_checking()

    def _start_checking(self) -> None:
        if self._checking is None or self._checking.done():
            self._checking = asyncio.ensure_future(self._catch_up())

    async def _catch_up(self) -> None:
        """Edits that come during a check are taken together, and its stale result is not shown."""
        touched: set[str] = set()
        while self._edited or self._replaced:
            edited, replaced, texts = self._edited, self._replaced, self._texts()
            self._edited, self._replaced = set(), set()
            try:
                touched |= await self._in_thread(self._checker.update, texts, edited, replaced)
            except Exception as error:
                self._complain(f"qlint failed, which is a bug in it or a plugin: {reason(error)}")
        text_of = cache(self._text_of)
        for path in sorted(touched):
            self._publish(self._diagnostics(path, text_of))

    async def _in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def _texts(self) -> dict[str, str]:
        return {path: buffer.text.content for path, buffer in self.buffers.items()}

    def _text_of(self, path: str) -> Text:
        if buffer := self.buffers.get(os.path.abspath(path)):
            return buffer.text
        try:
            return Text(decode(read_local(path)).text, self.encoding)
        except OSError:
            return Text("", self.encoding)

    def _diagnostics(
        self, path: str, text_of: Callable[[str], Text]
    ) -> types.PublishDiagnosticsParams:
        findings = most_severe(self._checker.findings_in(path), _MOST_DIAGNOSTICS)
        diagnostics = [diagnostic(finding, text_of) for finding in findings]
        if trouble := self._checker.trouble_in(path):
            diagnostics.append(trouble_diagnostic(trouble, text_of(path)))
        if buffer := self.buffers.get(os.path.abspath(path)):
            return types.PublishDiagnosticsParams(buffer.uri, diagnostics, buffer.version)
        return types.PublishDiagnosticsParams(uri_of(path), diagnostics)

    async def _settled(self) -> None:
        while self._checking and not self._checking.done():
            await asyncio.shield(self._checking)

    async def quick_fixes(self, path: str, asked: types.Range) -> list[types.CodeAction]:
        await self._settled()  # an edit for older text would land in the wrong place
        if path not in self.buffers:
            return []
        findings = self._checker.findings_in(path)
        return quick_fixes(findings, asked, self.buffers[path].uri, cache(self._text_of))

    async def hover(self, path: str, position: types.Position) -> str | None:
        if path not in self.buffers:
            return None
        texts, text = self._texts(), self.buffers[path].text
        offset = text.offset(position) - text.mark_length
        try:
            return await self._in_thread(
                lambda: describe_tensor_at(self._checker.workspace(texts), path, offset)
            )
        except UsageError:
            return None  # a diagnostic says what is wrong with the configuration
