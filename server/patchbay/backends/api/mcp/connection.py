"""One MCP server, reached through the SDK, which is asynchronous and so gets a thread with an event loop."""

from __future__ import annotations

import asyncio
import json
import os
import tempfile
from base64 import b64decode
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlsplit

import anyio
import httpx2
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.stdio import get_default_environment
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import ListenNotSupportedError, SubscriptionLost
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from patchbay import __version__, limits
from patchbay.backends.api.failure import SessionExpired
from patchbay.backends.api.mcp.login import login_at
from patchbay.backends.api.messages import WithImages, parsed
from patchbay.backends.api.transport import async_client, refused_certificate
from patchbay.backends.interface import AttachedImage, Emit, Warned, Workplace, image_in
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
_NOT_STREAMABLE = {400, 404, 405}  # How a server of the older transport answers the newer one.
_Answer = TypeVar("_Answer")


class McpConnection:
    """It starts at once, in the background."""

    def __init__(self, name: str, workplace: Workplace) -> None:
        self.name, self._workplace, self._server = name, workplace, workplace.mcp_servers[name]
        self.tools: list[types.Tool] = []
        self.instructions, self.has_new_tools, self.wants_login = "", False, False
        self._statuses: list[int] = []  # Of its answers over HTTP, until it is ready. The SDK's errors leave them out.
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
        answer = self._ask(lambda client: client.call_tool(tool, dict(arguments)), CALL_SECONDS, cancel)
        error = None if answer.cancelled() else answer.exception()
        if not answer.cancelled() and error is None:
            return _output_of(tool, answer.result())
        if isinstance(error, SessionNotFoundError):
            self.close()
            raise SessionExpired(f"The MCP server {self.name} has ended its session.")
        if isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED:
            raise PatchbayError(self._quoted(error.message))
        if self._closing.reason or self._ended.done():
            why = self._ended.result()
        else:
            why = self._explained(error) if error else f"It did not answer in {CALL_SECONDS:g} seconds."
        told = f"The MCP server {self.name} failed in a call of {tool}. {why}"
        emit(Warned(told))
        raise PatchbayError(told)

    def list_tools_again(self, cancel: Cancel) -> None:
        """If that fails, the list stays as it was."""
        self.has_new_tools = False
        answer = self._ask(_listed_tools, START_SECONDS, cancel)
        if not (answer.cancelled() or answer.exception()):
            self.tools = answer.result()

    def _ask(
        self, request: Callable[[Client], Coroutine[Any, Any, _Answer]], seconds: float, cancel: Cancel
    ) -> Future[_Answer]:
        """The future is cancelled if no answer has come."""
        client, loop = self._ready.result()
        answer: Future[_Answer] = Future()
        with suppress(RuntimeError):  # The loop has just closed.
            if not self._ended.done():
                answer = asyncio.run_coroutine_threadsafe(request(client), loop)
        try:
            self._wait_for(answer, seconds, cancel)
        finally:
            answer.cancel()  # Unless it is done, the SDK then tells the server.
        return answer

    def close(self) -> None:
        self._closing.stop()
        wait([self._ended], _CLOSE_SECONDS)

    def _wait_for(self, future: Future[Any], seconds: float, cancel: Cancel) -> None:
        stopped: Future[Any] = Future()
        with cancel.on_stop(lambda: stopped.set_result(None)):
            wait([future, self._ended, stopped], seconds, FIRST_COMPLETED)
        cancel.check()

    def _live(self, is_older: bool = False) -> str:
        try:
            asyncio.run(self._serve(is_older))
        except Exception as error:  # The SDK passes on those of HTTP, pydantic and anyio, singly and in groups.
            cause = self._explained(error)
            if is_older or self._ready.done() or _NOT_STREAMABLE.isdisjoint(self._statuses[-1:]):
                return cause
            later_cause = self._live(is_older=True)
            return later_cause if self._ready.done() else cause
        return self._explained(None)

    async def _serve(self, is_older: bool) -> None:
        loop, scope = asyncio.get_running_loop(), anyio.CancelScope()

        def interrupt() -> None:
            with suppress(RuntimeError):  # The loop has just closed.
                loop.call_soon_threadsafe(scope.cancel)

        async def hear(message: object) -> None:
            self.has_new_tools |= isinstance(message, types.ToolListChangedNotification)

        with scope, self._closing.on_stop(interrupt):
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack, is_older),
                    client_info=types.Implementation(name="patchbay", version=__version__),
                    validate_tool_results=False,
                    message_handler=hear,
                    cache=None,
                )
                await stack.enter_async_context(client)
                changes = None
                with suppress(ListenNotSupportedError, MCPError, SubscriptionLost):  # An older server tells unasked.
                    if (offered := client.server_capabilities.tools) and offered.list_changed:
                        changes = await stack.enter_async_context(client.listen(tools_list_changed=True))
                self.tools, self.instructions = await _listed_tools(client), client.instructions or ""
                self._ready.set_result((client, loop))
                with suppress(SubscriptionLost):
                    if changes:
                        async for _ in changes:
                            self.has_new_tools = True
                await anyio.sleep_forever()

    async def _transport(self, stack: AsyncExitStack, is_older: bool) -> Any:
        """`is_older` asks for the transport that came before streamable HTTP."""
        server = self._server
        if bool(server.command) == bool(server.url):
            raise PatchbayError(
                f"It has {'both' if server.url else 'neither'} `command` {'and' if server.url else 'nor'} `url`, "
                "and needs exactly one of them"
            )
        if server.url and not server.url.lower().startswith(("http://", "https://")):
            raise PatchbayError("Its `url` has to start with http:// or https://")
        if server.url:
            http = async_client(server.url, server.headers, os.environ)
            http.event_hooks["response"].append(self._note_status)
            if not _has_own_credential(server):
                http.auth = login_at(server.url)
            if is_older:
                return sse_client(server.url, httpx_client_factory=lambda *_, **__: http)
            await stack.enter_async_context(http)
            return streamable_http_client(server.url, http_client=http, max_sse_event_size=limits.LINE_BYTES)
        self._launch = _launch_in_copy(server, self._workplace)
        launch = self._launch or _launch_in(Path(stack.enter_context(tempfile.TemporaryDirectory())), server)
        child = stack.enter_context(start_child(launch.argv, cwd=launch.cwd, env=launch.env, cancel=self._closing))
        return _stdio_transport(child, self._stderr, self._closing.stop)

    async def _note_status(self, response: httpx2.Response) -> None:
        if not self._ready.done():
            self._statuses.append(response.status_code)

    def _explained(self, error: BaseException | None) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if error is None or self._closing.reason:
            last_words = self._quoted(str(self._stderr))
            return f"It has ended, and its last output was: {last_words}." if last_words else "It has ended."
        if isinstance(error, AuthorizationRequiredError):
            self.wants_login = True
            return f"It wants a login. Run `patchbay login {self.name}`, or give it a token in `headers`."
        if not self._ready.done() and (status := next(reversed(self._statuses), 0)) >= httpx2.codes.BAD_REQUEST:
            is_about_key = status in (httpx2.codes.UNAUTHORIZED, httpx2.codes.FORBIDDEN)
            return f"It {'refused the credentials' if is_about_key else 'is no MCP server, or failed'} (HTTP {status})."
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


def _has_own_credential(server: McpServer) -> bool:
    return "authorization" in map(str.lower, server.headers) or "@" in urlsplit(server.url or "").netloc


def _output_of(tool: str, result: types.CallToolResult) -> str:
    images: list[AttachedImage] = []
    texts = [_block_text(block, tool, images) for block in result.content]
    if result.structured_content is not None and not _repeats(texts, result.structured_content):
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    output = WithImages(OutputLimits().head("\n".join(texts)))
    if result.is_error:
        raise PatchbayError(output or "The tool failed, and gave no reason.")
    output.images = images
    return output


def _repeats(texts: list[str], structured: object) -> bool:
    """Most servers give the same data twice. Python's wraps what is no object, and gives a list item by item."""
    values = list(map(parsed, texts))
    return structured in (*values, *({"result": each} for each in (*texts, *values, texts, values)))


def _block_text(block: types.ContentBlock, tool: str, images: list[AttachedImage]) -> str:
    """An image is added to `images`."""
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return f"{block.name}: {block.uri}"
        case types.ImageContent(data=data) | types.EmbeddedResource(resource=types.BlobResourceContents(blob=data)):
            with suppress(ValueError):
                image = image_in(f"{len(images) + 1} from {tool}", b64decode(data))
                if image and len(image.data) <= limits.IMAGE_BYTES and len(images) < limits.ATTACHMENTS:
                    images.append(image)
                    return f"[The image {image.name} follows.]"
    return f"[Content of the kind '{block.type}' is left out: it is too large, or neither text nor a usual image.]"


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
