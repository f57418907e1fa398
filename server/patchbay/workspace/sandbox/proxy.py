"""The HTTP proxy of a confined agent. It reads a request's first lines, and passes all other bytes on unread."""

from __future__ import annotations

import asyncio
import base64
from collections.abc import Awaitable, Callable, Mapping
from contextlib import closing, suppress
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from patchbay.process.network import proxy_for, tls_context

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]

_CHUNK = 256 * 1024
_FOR_ONE_HOP = (b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive", b"host")


async def serve(client: Stream, may_reach: Callable[[str, int], Awaitable[bool]], env: Mapping[str, str]) -> None:
    """One connection of the agent's. `env` names the user's own proxy and certificates."""
    reader, writer = client
    try:
        request, target, early_bytes = await _read_request(reader)
        host, port, is_tunnel = target.hostname or "", target.port or 80, request.method == b"CONNECT"
        if not await may_reach(host, port):
            return _refuse(writer, 403, f"{host} needs the user's permission, or an entry in Patchbay's allow.hosts")
        named = proxy_for(f"{'https' if is_tunnel else 'http'}://{target.netloc}", env)
        proxy = urlsplit(named) if named else None
        if proxy and proxy.scheme.startswith("http") and not is_tunnel:  # Most refuse a tunnel to port 80.
            server, head = await _connect_to(proxy, env), _head(request, target, proxy)
        else:
            server = await (_tunnel(proxy, host, port, env) if proxy else asyncio.open_connection(host, port))
            head = b"" if is_tunnel else _head(request, target, None)
    except (h11.ProtocolError, ValueError, OSError) as error:
        return _refuse(writer, 502, f"Patchbay's proxy cannot pass the request on: {error}")
    writer.write(b"HTTP/1.1 200 Connected\r\n\r\n" if is_tunnel else b"")
    server[1].write(head + early_bytes)
    return await join(client, server)


async def join(client: Stream, server: Stream) -> None:
    """Until the server has said all. The client may close its own direction before that."""
    sending = asyncio.create_task(_pump(client[0], server[1]))
    with closing(server[1]):
        try:
            await _pump(server[0], client[1])
        finally:
            sending.cancel()


async def _pump(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    try:
        while data := await source.read(_CHUNK):
            target.write(data)
            await target.drain()
        target.write_eof()
    except (OSError, NotImplementedError):  # TLS cannot close one direction.
        target.close()


async def _read_request(reader: asyncio.StreamReader) -> tuple[h11.Request, SplitResult, bytes]:
    connection = h11.Connection(h11.SERVER)
    while (request := connection.next_event()) is h11.NEED_DATA:
        connection.receive_data(await reader.read(_CHUNK))
    if not isinstance(request, h11.Request):
        raise ValueError("there is none")
    target = urlsplit(("http://" if request.method == b"CONNECT" else "") + request.target.decode())
    if target.scheme != "http" or not target.hostname or "@" in target.netloc:
        raise ValueError("it names no host")
    return request, target, connection.trailing_data[0]


def _head(request: h11.Request, target: SplitResult, proxy: SplitResult | None) -> bytes:
    """For one exchange: the next request on this connection could be for another host."""
    headers = [(name, value) for name, value in request.headers.raw_items() if name.lower() not in _FOR_ONE_HOP]
    is_upgrade = b"upgrade" in dict(request.headers)
    headers += [(b"Host", target.netloc.encode()), (b"Connection", b"upgrade, close" if is_upgrade else b"close")]
    if proxy and proxy.username:
        login = f"{unquote(proxy.username)}:{unquote(proxy.password or '')}"
        headers.append((b"Proxy-Authorization", b"Basic " + base64.b64encode(login.encode())))
    path = target.geturl() if proxy else target._replace(scheme="", netloc="", path=target.path or "/").geturl()
    lines = [b"%b %b HTTP/%b" % (request.method, path.encode(), request.http_version), *map(b": ".join, headers)]
    return b"\r\n".join([*lines, b"", b""])


async def _connect_to(proxy: SplitResult, env: Mapping[str, str]) -> Stream:
    tls = tls_context(env) if proxy.scheme == "https" else None
    return await asyncio.open_connection(proxy.hostname, _port_of(proxy), ssl=tls)


async def _tunnel(proxy: SplitResult, host: str, port: int, env: Mapping[str, str]) -> Stream:
    from python_socks import ProxyError, ProxyType
    from python_socks.async_.asyncio.v2 import Proxy

    kind = ProxyType.HTTP if proxy.scheme.startswith("http") else ProxyType.SOCKS5
    name, password = unquote(proxy.username or ""), unquote(proxy.password or "")
    tls = tls_context(env) if proxy.scheme == "https" else None
    try:
        stream = await Proxy(kind, proxy.hostname or "", _port_of(proxy), name, password, True, tls).connect(host, port)
    except ProxyError as error:
        raise OSError(f"your proxy answered {error}") from None
    return stream.reader, stream.writer


def _port_of(proxy: SplitResult) -> int:
    return proxy.port or {"http": 80, "https": 443}.get(proxy.scheme, 1080)


def _refuse(writer: asyncio.StreamWriter, status: int, reason: str) -> None:
    """Of a refused tunnel, programs show only the status line."""
    line = " ".join(reason.split()).encode("ascii", "replace")
    with suppress(OSError):
        writer.write(b"HTTP/1.1 %d %b\r\nConnection: close\r\n\r\n%b.\n" % (status, line, line))
