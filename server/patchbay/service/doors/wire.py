"""A door's address and key, and the messages that pass through it.

A door is a socket in a private folder, or a named pipe on Windows. Each side proves that it knows the key, which lies
where only this user can read it, and where no sandbox shows it.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, answer_challenge, deliver_challenge
from pathlib import Path
from typing import Any

from patchbay.records import FileState
from patchbay.workspace import disk

FAULTS = (OSError, EOFError, ValueError, AuthenticationError, AssertionError)
_GREETING_SECONDS = 3  # A server that takes longer has been stopped, together with its editor.


def write_sign(sign: Path, address: str, key: bytes) -> None:
    disk.write_state(sign.parent, sign.name, FileState(json.dumps([address, key.hex()]).encode()))


@contextmanager
def knocking(sign: Path) -> Iterator[Any]:
    address, key = json.loads(sign.read_bytes())
    with Client(address) as connection:
        if not connection.poll(_GREETING_SECONDS):
            raise TimeoutError
        answer_challenge(connection, bytes.fromhex(key))
        deliver_challenge(connection, bytes.fromhex(key))
        yield connection


def admit(connection: Any, key: bytes) -> None:
    deliver_challenge(connection, key)
    answer_challenge(connection, key)


def send(connection: Any, message: object) -> None:
    connection.send_bytes(json.dumps(message, default=str).encode())  # Not `send`, as reading a pickle runs code.


def receive(connection: Any) -> Any:
    return json.loads(connection.recv_bytes())
