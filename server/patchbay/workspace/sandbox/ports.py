"""What Linux tells of ports: which ones are listened on, and which one a confined process is about to connect to."""

from __future__ import annotations

import fcntl
import os
import select
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address

if sys.platform != "linux":
    raise ImportError

# sock_diag(7).
_SOCK_DIAG, _BY_FAMILY, _DUMP, _LISTENING = 4, 20, 0x301, 1 << 10
_REQUEST, _PORT = struct.Struct("IHH8xBBxxI48x"), slice(20, 22)
# seccomp_unotify(2).
_RECEIVE, _SEND, _GO_ON = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


def diagnostic_socket() -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG)


def listening_ports(diagnostics: socket.socket) -> set[int]:
    """In the network where that socket was made. /proc/net/tcp says the same, but takes 12 ms against 0.05."""
    return {port for family in (socket.AF_INET, socket.AF_INET6) for port in _listening(diagnostics, family)}


def _listening(diagnostics: socket.socket, family: int) -> Iterator[int]:
    diagnostics.send(_REQUEST.pack(_REQUEST.size, _BY_FAMILY, _DUMP, family, socket.IPPROTO_TCP, _LISTENING))
    while replies := diagnostics.recv(65536):
        while replies:
            size, kind = struct.unpack_from("IH", replies)
            if kind != _BY_FAMILY:  # The end of the list.
                return
            yield int.from_bytes(replies[_PORT], "big")
            replies = replies[size:]


@dataclass(frozen=True)
class Attempt:
    """A call of `connect` that waits for `release`. It only prompts a question: the network's walls do the refusing."""

    listener: int
    id: int
    local_port: int | None

    @classmethod
    def next_at(cls, listener: int) -> Attempt | None:
        """Raises EOFError once no process is left."""
        poll, received = select.poll(), bytearray(_NOTIFICATION.size)
        poll.register(listener, select.POLLIN)
        if (events := dict(poll.poll(0)).get(listener, 0)) & select.POLLHUP:
            raise EOFError
        with suppress(OSError):  # A signal has ended the call.
            if events:
                fcntl.ioctl(listener, _RECEIVE, received)
                number, process, *_, descriptor, address, _, _, _, _ = _NOTIFICATION.unpack(received)
                return cls(listener, number, _local_port(process, descriptor, address))
        return None

    def release(self) -> None:
        with suppress(OSError):
            fcntl.ioctl(self.listener, _SEND, _RESPONSE.pack(self.id, 0, 0, _GO_ON))


def _local_port(process: int, descriptor: int, address: int) -> int | None:
    """From a `sockaddr` in that process's memory.

    Only TCP counts. To sort the addresses on which a server may listen, `getaddrinfo` connects to each by UDP.
    """
    with suppress(OSError, KeyError, ValueError, OverflowError, struct.error):
        if b"TCP" not in os.getxattr(f"/proc/{process}/fd/{descriptor}", "system.sockprotoname"):
            return None
        with open(f"/proc/{process}/mem", "rb", buffering=0) as memory:
            memory.seek(address)
            data = memory.read(24)
        host = ip_address({socket.AF_INET: data[4:8], socket.AF_INET6: data[8:24]}[struct.unpack_from("H", data)[0]])
        host = getattr(host, "ipv4_mapped", None) or host
        if host.is_loopback or host.is_unspecified:
            return int.from_bytes(data[2:4], "big")
    return None
