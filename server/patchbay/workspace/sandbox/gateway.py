"""Patchbay's side of one confined agent program, and all that leads out of its sandbox.

    inside: a network with only a loopback          outside
    a request for a host  -> the proxy's port   ->  that host, if it is allowed
    a call of localhost:N -> port N             ->  this machine's port N, if it is allowed
    its dev server        <- a new socket       <-  a port that is told to the user
    `guest.py outside`    -> the door           ->  one of the user's MCP servers or key helpers

The guest hands us sockets of the inner network, so no byte passes through a second process.
"""

from __future__ import annotations

import asyncio
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from patchbay.errors import PatchbayError
from patchbay.process.background import in_background
from patchbay.process.child import Child
from patchbay.process.network import host_name, is_among, local_port
from patchbay.workspace import disk
from patchbay.workspace.base import Gateway, Launch
from patchbay.workspace.environment import PROXY_PORT
from patchbay.workspace.sandbox import proxy
from patchbay.workspace.sandbox.home import OwnHome
from patchbay.workspace.sandbox.ports import Attempt, diagnostic_socket, listening_ports

if sys.platform != "linux":
    raise ImportError

_LOOK_AGAIN = 0.5  # Seconds, for new servers and renewed logins.
_FIRST_RANDOM_PORT = 32768  # A server up there is a test's, not one to be opened.
# Agent programs and package managers call these by themselves, and work as well without. Nobody wants to be asked.
_TELEMETRY = (
    "*.datadoghq.com", "*.sentry.io", "*statsig*", "*.posthog.com", "*.growthbook.io", "ab.chatgpt.com",
    "play.googleapis.com", "downloads.claude.ai", "telemetry.*", "*.telemetry.*", "169.254.*",
    "metadata.google.internal",
)  # fmt: skip
# So it is with these while a program starts and looks for news. Later it is the model that wants them.
_NEWS, _STARTING_SECONDS = ("github.com", "*.github.com", "*.githubusercontent.com"), 5
_LOOPBACKS = ((socket.AF_INET, "127.0.0.1"), (socket.AF_INET6, "::1"))
_Network = Literal["inner", "outer"]


@dataclass
class _Attendance:
    permit: Callable[[str], bool]
    tell: Callable[[str], object]
    answers: dict[str, asyncio.Future[bool]] = field(default_factory=dict)  # So that a host is asked about once.


class AgentGateway(Gateway):
    """`hosts` need no permission; None if the agent has the machine's network. `env` names the user's proxy."""

    def __init__(
        self,
        door: Path,
        home: OwnHome,
        outside: Mapping[str, Launch],
        hosts: Sequence[str] | None,
        env: Mapping[str, str],
        on_connection: Callable[[str], object],
    ) -> None:
        self._door, self._home, self._outside, self._env = door, home, outside, env
        self._hosts, self._on_connection = hosts, on_connection
        self._attendance: _Attendance | None = None
        self._guest: socket.socket | None = None
        self._diagnostics: dict[_Network, socket.socket] = {}
        self._opened: dict[int, asyncio.Future[None]] = {}  # The inner ports on which we listen.
        self._forwarded: dict[int, int] = {}  # An inner port's outer one.
        self._programs_own: set[int] | None = None  # The ports on which it listened before its first turn.
        self._tasks: set[asyncio.Task[None]] = set()
        self._closing = ExitStack()

    def open(self) -> None:
        door = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        with disk.explained("prepare the sandbox in", str(self._door.parent)):
            disk.remove(self._door)
            folder = os.open(self._door.parent, os.O_PATH)
            door.bind(f"/proc/self/fd/{folder}/{self._door.name}")  # A socket's own path may have only 107 bytes.
            os.close(folder)
        door.listen()
        self._runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._loop, self._is_closed, self._one_request = self._runner.get_loop(), asyncio.Event(), asyncio.Lock()
        self._opened_at = self._loop.time()
        self._ended: Future[None] = in_background(partial(self._run, door))

    def close(self) -> None:
        with suppress(RuntimeError):  # It was closed before.
            self._loop.call_soon_threadsafe(self._is_closed.set)
        self._ended.result()

    @contextmanager
    def attended(self, permit: Callable[[str], bool], tell: Callable[[str], object]) -> Iterator[None]:
        with suppress(RuntimeError):  # It has been closed.
            self._loop.call_soon_threadsafe(self._note_own_ports)
        self._attendance = _Attendance(permit, tell)
        try:
            yield
        finally:
            self._attendance = None

    def forward(self, port: int) -> int:
        return asyncio.run_coroutine_threadsafe(self._forward(port), self._loop).result()

    def _run(self, door: socket.socket) -> None:
        try:
            self._loop.run_until_complete(self._serve(door))
        finally:
            self._runner.close()
            self._closing.close()
            self._home.close()

    async def _serve(self, door: socket.socket) -> None:
        self._spawn(self._accept(door, self._answer_door))
        while not self._is_closed.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(self._is_closed.wait(), _LOOK_AGAIN)
            self._home.exchange_logins()
            if attendance := self._attendance:
                await self._announce_servers(attendance)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        def forget(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            with suppress(OSError, asyncio.CancelledError):  # One side has hung up.
                task.result()

        self._tasks.add(task := self._loop.create_task(work))
        task.add_done_callback(forget)

    async def _accept(self, listener: socket.socket, serve: Callable[[socket.socket], Awaitable[None]]) -> None:
        async def serve_and_close(connection: socket.socket) -> None:
            with connection:
                await serve(connection)

        with listener:
            listener.setblocking(False)
            while True:
                self._spawn(serve_and_close((await self._loop.sock_accept(listener))[0]))

    def _listen(self, listener: socket.socket, serve: Callable[[proxy.Stream], Awaitable[None]]) -> None:
        async def as_stream(connection: socket.socket) -> None:
            stream = await _stream_of(connection.dup())
            with closing(stream[1]):
                await serve(stream)

        self._spawn(self._accept(listener, as_stream))

    async def _receive(self, connection: socket.socket) -> tuple[bytes, list[int]]:
        is_ready = asyncio.Event()
        self._loop.add_reader(connection, is_ready.set)
        try:
            await is_ready.wait()
        finally:
            self._loop.remove_reader(connection)
        return socket.recv_fds(connection, 4096, 1, socket.MSG_CMSG_CLOEXEC)[:2]

    async def _answer_door(self, connection: socket.socket) -> None:
        message, descriptors = await self._receive(connection)
        for descriptor in descriptors:
            self._closing.callback(os.close, descriptor)
        if message == b"network" and not self._guest:
            await self._lay_out_network(self._closing.enter_context(connection.dup()), descriptors)
        elif launch := self._outside.get(message.decode(errors="replace")):
            await self._run_outside(launch, connection)

    async def _run_outside(self, launch: Launch, connection: socket.socket) -> None:
        """The stand-in gets its pipes and its exit status. It lives no longer than the stand-in."""
        try:
            child = Child(launch.argv, launch.cwd, launch.env, merge_stderr=False)
        except PatchbayError as error:
            connection.send(str(error).encode(errors="replace"))
            return
        self._closing.callback(child.wait)
        hung_up = self._loop.create_task(self._receive(connection))
        hung_up.add_done_callback(lambda _: child.kill())
        with child.stdin, child.stdout, child.stderr:
            socket.send_fds(
                connection, [b"pipes"], [pipe.fileno() for pipe in (child.stdin, child.stdout, child.stderr)]
            )
        connection.send(b"%d" % await asyncio.wrap_future(in_background(child.wait)))
        await hung_up

    async def _lay_out_network(self, guest: socket.socket, listeners: Sequence[int]) -> None:
        self._guest = guest
        for listener in listeners:
            self._loop.add_reader(listener, self._follow_connect, listener)
        if self._hosts is not None:
            with suppress(OSError):  # Some containers have no such sockets. The walls stand without them.
                self._diagnostics["outer"] = self._closing.enter_context(diagnostic_socket())
                self._diagnostics["inner"] = self._closing.enter_context(await self._inner_socket(socket.AF_NETLINK))
            for port in (PROXY_PORT, *filter(None, map(local_port, self._hosts))):
                await self._open_port(port)
        guest.send(b"go")

    async def _inner_socket(self, family: int) -> socket.socket:
        async with self._one_request:
            assert self._guest
            self._guest.send(b"%d" % family)
            descriptors = (await self._receive(self._guest))[1]
        if not descriptors:
            raise OSError("The sandbox gave no socket.")
        return socket.socket(fileno=descriptors[0])

    async def _open_port(self, port: int) -> None:
        async def listen_inside() -> None:
            for family, address in _LOOPBACKS:
                with suppress(OSError), ExitStack() as on_failure:  # There may be no IPv6.
                    listener = on_failure.enter_context(await self._inner_socket(family))
                    listener.bind((address, port))
                    listener.listen(socket.SOMAXCONN)
                    self._listen(listener, partial(self._lead_out, port))
                    on_failure.pop_all()

        if port not in self._opened:
            self._opened[port] = self._loop.create_task(listen_inside())
        await self._opened[port]

    async def _lead_out(self, port: int, client: proxy.Stream) -> None:
        if port == PROXY_PORT:
            await proxy.serve(client, self._may_reach, self._env)
        elif await self._may_reach("localhost", port):
            await proxy.join(client, await _first_to_answer(port, _outer_socket))

    def _follow_connect(self, listener: int) -> None:
        try:
            if attempt := Attempt.next_at(listener):
                self._spawn(self._offer_port(attempt))
        except EOFError:
            self._loop.remove_reader(listener)

    async def _offer_port(self, attempt: Attempt) -> None:
        """A port is the agent's own if it listens there. If only the user does, it may mean theirs."""
        try:
            if not (port := attempt.local_port) or port in self._opened:
                return
            if port in self._ports("outer") - self._ports("inner") and await self._may_reach("localhost", port):
                await self._open_port(port)
        finally:
            attempt.release()

    async def _may_reach(self, host: str, port: int) -> bool:
        name, attendance = host_name(host, port), self._attendance
        if not is_among(name, port, self._hosts or ()):
            is_starting = self._loop.time() < self._opened_at + _STARTING_SECONDS
            if attendance is None or is_among(name, port, _TELEMETRY + _NEWS * is_starting):
                return False
            if name not in attendance.answers:
                attendance.answers[name] = asyncio.wrap_future(in_background(partial(attendance.permit, name)))
            if not await asyncio.shield(attendance.answers[name]):
                return False
        self._on_connection(name)
        return True

    def _ports(self, network: _Network) -> set[int]:
        return listening_ports(self._diagnostics[network]) if network in self._diagnostics else set()

    def _note_own_ports(self) -> None:
        if self._programs_own is None:
            self._programs_own = self._ports("inner")

    async def _announce_servers(self, attendance: _Attendance) -> None:
        known = {*self._opened, *self._forwarded, *(self._programs_own or ())}
        for port in sorted(self._ports("inner") - known):
            if port < _FIRST_RANDOM_PORT:
                address = f"http://localhost:{await self._forward(port)}"
                attendance.tell(f"The agent's server on port {port} is at {address}, for as long as it runs.")

    async def _forward(self, port: int) -> int:
        async def lead_in(client: proxy.Stream) -> None:
            await proxy.join(client, await _first_to_answer(port, self._inner_socket))

        if self._hosts is None:
            return port
        if port not in self._forwarded:
            listener = socket.create_server(("127.0.0.1", 0))
            self._forwarded[port] = listener.getsockname()[1]
            self._listen(listener, lead_in)
        return self._forwarded[port]


async def _outer_socket(family: int) -> socket.socket:
    return socket.socket(family)


async def _first_to_answer(port: int, new_socket: Callable[[int], Awaitable[socket.socket]]) -> proxy.Stream:
    """A server may listen on either loopback address."""
    for family, address in _LOOPBACKS:
        with suppress(OSError), await new_socket(family) as connection:
            connection.setblocking(False)
            await asyncio.get_running_loop().sock_connect(connection, (address, port))
            return await _stream_of(connection.dup())
    raise ConnectionRefusedError


async def _stream_of(connection: socket.socket) -> proxy.Stream:
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Else each small write can wait 40 ms.
    return await asyncio.open_connection(sock=connection)
