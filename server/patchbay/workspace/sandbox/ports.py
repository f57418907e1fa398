"""What Linux tells of ports: which ones are listened on, and which one a confined process is about to connect to."""

from __future__ import annotations

import fcntl
import os
import select
import socket
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import islice, takewhile

if sys.platform != "linux":
    raise ImportError

_LISTENING = "0A"
# seccomp_unotify(2).
_RECEIVE, _SEND, _GO_ON = 0xC0502100, 0xC0182101, 1
_NOTIFICATION, _RESPONSE = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI")


def listening_ports(process: int | str = "self") -> set[int]:
    """In the network of that process. The kernel lists them before the connections, which may be very many."""
    ports = set[int]()
    for table in ("tcp", "tcp6"):
        with suppress(OSError), open(f"/proc/{process}/net/{table}") as lines:
            rows = takewhile(lambda row: row[3] == _LISTENING, map(str.split, islice(lines, 1, None)))
            ports.update(int(row[1].rpartition(":")[2], 16) for row in rows)
    return ports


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
