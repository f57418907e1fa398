"""An MCP server as a child process. The SDK's own transport would leave it running if Patchbay were killed."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp.client.stdio import get_default_environment
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from patchbay import limits
from patchbay.backends.interface import Workplace
from patchbay.process.background import in_background
from patchbay.process.child import Child
from patchbay.process.tail import TextTail
from patchbay.settings.model import McpServer
from patchbay.workspace.base import Launch

Streams = tuple[MemoryObjectReceiveStream[SessionMessage | Exception], MemoryObjectSendStream[SessionMessage]]


def launch_in_copy(server: McpServer, workplace: Workplace) -> Launch | None:
    """None where it has to start in an empty folder.

    That is so if there is no copy, and in an untrusted project, whose code `python -m` or `npx` would pick up there.
    """
    if not (workplace.is_copy and workplace.trusted):
        return None
    launch = launch_in(Path(), server)
    return workplace.files.launch_agent(launch.argv, launch.env)


def launch_in(folder: Path, server: McpServer) -> Launch:
    """It inherits only HOME, PATH and the like: any other variable might hold a model's key."""
    return Launch([server.command or "", *server.args], folder, {**get_default_environment(), **server.env})


@asynccontextmanager
async def stdio_transport(child: Child, stderr: TextTail, on_end: Callable[[], object]) -> AsyncIterator[Streams]:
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
