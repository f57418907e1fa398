"""One MCP server, reached through the SDK, which is asynchronous and so gets a thread with an event loop."""

from __future__ import annotations

import asyncio
import json
import os
import tempfile
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, MCPError, types
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from patchbay import __version__, limits
from patchbay.backends.api.transport import async_client, refused_certificate
from patchbay.backends.interface import Emit, Warned, Workplace
from patchbay.errors import PatchbayError
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.process.child import Child, TextTail, start_child
from patchbay.process.network import certificate_remedy
from patchbay.process.secrets import Redactor
from patchbay.settings.model import McpServer
from patchbay.tools.tool import OutputLimits
from patchbay.workspace.base import Launch

START_SECONDS = 30.0
CALL_SECONDS = 300.0
_CLOSE_SECONDS = 2.0
_MOST_PAGES = 100
_QUOTED = 500


class McpConnection:
    """It starts at once, in the background."""

    def __init__(self, name: str, workplace: Workplace) -> None:
        self.name, self._workplace, self._server = name, workplace, workplace.mcp_servers[name]
        self.tools: list[types.Tool] = []
        self._launch: Launch | None = None
        self._stderr, self._closing = TextTail(), Cancel()
        self._ready: Future[tuple[Client, asyncio.AbstractEventLoop]] = Future()
        self._ended = in_background(self._live)  # Its result says why.

    def still_serves(self) -> bool:
        is_over = self._closing.reason or self._ended.done()
        return not is_over and (self._launch is None or self._workplace.files.still_serves(self._launch))

    def wait_until_ready(self, cancel: Cancel) -> None:
        self._wait_for(self._ready, START_SECONDS, cancel)
        if not self._ready.done():
            why = self._ended.result() if self._ended.done() else f"It did not answer in {START_SECONDS:g} seconds."
            raise PatchbayError(f"{why} Check mcp_servers.{self.name}.")

    def call(self, tool: str, arguments: Mapping[str, Any], cancel: Cancel, emit: Emit) -> str:
        """A fault of the server is a warning for the user, as well as an error for the model."""
        client, loop = self._ready.result()
        answer: Future[types.CallToolResult] = Future()
        with suppress(RuntimeError):  # The loop has just closed.
            if not self._ended.done():
                answer = asyncio.run_coroutine_threadsafe(client.call_tool(tool, dict(arguments)), loop)
        try:
            self._wait_for(answer, CALL_SECONDS, cancel)
        finally:
            answer.cancel()  # Unless it is done, the SDK then tells the server.
        error = None if answer.cancelled() else answer.exception()
        if not answer.cancelled() and error is None:
            return _text_of(answer.result())
        if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
            raise PatchbayError(self._quoted(error.message))
        if self._closing.reason or self._ended.done():
            why = self._ended.result()
        else:
            why = self._explained(error) if error else f"It did not answer in {CALL_SECONDS:g} seconds."
        told = f"The MCP server {self.name} failed in a call of {tool}. {why}"
        emit(Warned(told))
        raise PatchbayError(told)

    def close(self) -> None:
        self._closing.stop()
        wait([self._ended], _CLOSE_SECONDS)

    def _wait_for(self, future: Future[Any], seconds: float, cancel: Cancel) -> None:
        stopped: Future[Any] = Future()
        with cancel.on_stop(lambda: stopped.set_result(None)):
            wait([future, self._ended, stopped], seconds, FIRST_COMPLETED)
        cancel.check()

    def _live(self) -> str:
        try:
            asyncio.run(self._serve())
        except Exception as error:  # The SDK passes on those of HTTP, pydantic and anyio, singly and in groups.
            return self._explained(error)
        return self._explained(None)

    async def _serve(self) -> None:
        loop, scope = asyncio.get_running_loop(), anyio.CancelScope()

        def interrupt() -> None:
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(scope.cancel)

        with scope, self._closing.on_stop(interrupt):
            async with AsyncExitStack() as stack:
                about = types.Implementation(name="patchbay", version=__version__)
                client = Client(await self._transport(stack), client_info=about, validate_tool_results=False)
                await stack.enter_async_context(client)
                self.tools = await _listed_tools(client)
                self._ready.set_result((client, loop))
                await anyio.sleep_forever()

    async def _transport(self, stack: AsyncExitStack) -> Any:
        server = self._server
        if bool(server.command) == bool(server.url):
            raise PatchbayError(
                f"It has {'both' if server.url else 'neither'} `command` {'and' if server.url else 'nor'} `url`, "
                "and needs exactly one of them"
            )
        if server.url:
            http = await stack.enter_async_context(async_client(server.url, server.headers, os.environ))
            return streamable_http_client(server.url, http_client=http, max_sse_event_size=limits.LINE_BYTES)
        self._launch = _launch_in_copy(server, self._workplace)
        launch = self._launch or _launch_in(Path(stack.enter_context(tempfile.TemporaryDirectory())), server)
        child = stack.enter_context(start_child(launch.argv, cwd=launch.cwd, env=launch.env, cancel=self._closing))
        return _stdio_transport(child, self._stderr, self._closing.stop)

    def _explained(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error is None or self._closing.reason:
            last_words = self._quoted(str(self._stderr))
            return f"It has ended, and its last output was: {last_words}." if last_words else "It has ended."
        remedy = f" {certificate_remedy(os.environ)}" if refused_certificate(error) else ""
        return f"{self._quoted(str(error)) or type(error).__name__}.{remedy}"

    def _quoted(self, text: str) -> str:
        """The text without secrets. Any header may be a credential, and so may a part of the address."""
        server = self._server
        headers = {f"{number}_KEY": value for number, value in enumerate(server.headers.values())}
        text = Redactor(server.env, headers, {"URL_KEY": server.url or ""})(text)
        return " ".join(text.split())[-_QUOTED:].rstrip(".")


async def _listed_tools(client: Client) -> list[types.Tool]:
    tools: list[types.Tool] = []
    cursor = None
    for _ in range(_MOST_PAGES if client.server_capabilities.tools else 0):
        page = await client.list_tools(cursor=cursor)
        tools += page.tools
        if not (cursor := page.next_cursor):
            break
    return sorted({tool.name: tool for tool in tools}.values(), key=lambda tool: tool.name)


def _text_of(result: types.CallToolResult) -> str:
    text = "\n".join(map(_block_text, result.content))
    if not text and result.structured_content is not None:
        text = json.dumps(result.structured_content, ensure_ascii=False)
    text = OutputLimits().head(text)
    if result.is_error:
        raise PatchbayError(text or "The tool failed, and gave no reason.")
    return text


def _block_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
    return f"[Content of the kind '{block.type}' is left out: only text is passed on.]"


# An MCP server as a child process. The SDK's own transport would leave it running if Patchbay were killed.

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


def _launch_in_copy(server: McpServer, workplace: Workplace) -> Launch | None:
    """How to start the server in the copy. None where it has to start in an empty folder.

    That is so if there is no copy, and in an untrusted project, whose code `python -m` or `npx` would pick up there.
    """
    if not (workplace.is_copy and workplace.trusted):
        return None
    launch = _launch_in(Path(), server)
    return workplace.files.launch_outside(launch.argv, launch.env)


def _launch_in(folder: Path, server: McpServer) -> Launch:
    """It inherits only HOME, PATH and the like: any other variable might hold a model's key."""
    return Launch([server.command or "", *server.args], folder, {**get_default_environment(), **server.env})


@asynccontextmanager
async def _stdio_transport(child: Child, stderr: TextTail, on_end: Callable[[], object]) -> AsyncIterator[Streams]:
    to_session, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, from_session = anyio.create_memory_object_stream[SessionMessage]()
    last_words = asyncio.wrap_future(in_background(partial(_keep_stderr, child, stderr)))

    async def read() -> None:
        with to_session, suppress(anyio.BrokenResourceError):
            while line := await asyncio.wrap_future(in_background(partial(_read_line, child))):
                with suppress(ValueError):  # Many servers print a banner or a log there too.
                    await to_session.send(SessionMessage(jsonrpc_message_adapter.validate_json(line, by_name=False)))
            child.kill()
            await asyncio.wait([last_words], timeout=1)
            on_end()

    async def write() -> None:
        async for sent in from_session:
            line = sent.message.model_dump_json(by_alias=True, exclude_unset=True) + "\n"
            await asyncio.wrap_future(in_background(partial(_write, child, line.encode())))

    with incoming, outgoing, from_session:
        async with anyio.create_task_group() as pipes:
            pipes.start_soon(read)
            pipes.start_soon(write)
            try:
                yield incoming, outgoing
            finally:
                pipes.cancel_scope.cancel()


def _read_line(child: Child) -> bytes:
    """Empty at the end, and for a line past the limit: the call that it answers would wait in vain."""
    with suppress(OSError, ValueError):
        line = child.stdout.readline(limits.LINE_BYTES)
        return line if line.endswith(b"\n") else b""
    return b""


def _write(child: Child, line: bytes) -> None:
    with suppress(OSError, ValueError):  # The reader reports the end.
        child.stdin.write(line)
        child.stdin.flush()


def _keep_stderr(child: Child, kept: TextTail) -> None:
    with suppress(OSError, ValueError):
        while line := child.stderr.readline(limits.MIB):
            kept.add(line)
