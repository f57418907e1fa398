"""Answers and steering for a run that lives in another process, such as an editor's when the user is in a terminal.

A message is a file in the run's folder. Whoever removes that file has the message, so it arrives exactly once.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from patchbay.records import FileState
from patchbay.store.store import Store
from patchbay.workspace import disk

LOOK_AGAIN = 0.1  # Seconds.
_SUFFIX = ".message"
_PATIENCE = 5  # Seconds.


def send(store: Store, run: str, **message: str | None) -> bool:
    """Whether the run's process has taken it. If not, it never will."""
    folder, name = store.folder_of(run), f"{time.time_ns()}-{os.getpid()}{_SUFFIX}"
    disk.write_state(folder, name, FileState(json.dumps(message).encode()))
    deadline = time.monotonic() + _PATIENCE
    while (folder / name).exists() and time.monotonic() < deadline:
        if (record := store.get(run)) is None or record.outcome != "running":
            break
        time.sleep(LOOK_AGAIN / 4)
    try:
        (folder / name).unlink()
    except FileNotFoundError:
        return True
    return False


def receive(folder: Path) -> Iterator[dict[str, Any]]:
    for file in sorted(folder.glob(f"*{_SUFFIX}")):
        with suppress(FileNotFoundError):
            message = json.loads(file.read_bytes())
            file.unlink()
            yield message
