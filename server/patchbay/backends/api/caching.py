"""Paying for a conversation's words once: marks for a service's cache, and a history that outlasts its agent.

A cache matches a request from its start. So the tools and the instructions are the same in every turn, and a history
only grows at its end.
"""

from __future__ import annotations

import pickle
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from patchbay.backends.api.messages import CacheLifetime, ModelHistory
from patchbay.settings.folders import private_folder, private_opener, state_folder

_LONGEST_LIFETIME = 3600  # Seconds. After that, retelling a conversation costs less than its whole history.


def mark(blocks: Iterable[dict[str, Any]], lifetime: CacheLifetime) -> None:
    """Claude caches only what leads up to a marked block.

    Give it the instructions, which all runs share, and the ends of the last two prompts. The earlier one is where the
    last request wrote, which the service finds by itself only within twenty blocks.
    """
    for block in blocks if lifetime != "off" else ():
        block["cache_control"] = {"type": "ephemeral"} | ({"ttl": "1h"} if lifetime == "1h" else {})


def put_aside(history: ModelHistory) -> None:
    """For the next agent of its conversation, in whichever process."""
    with suppress(OSError):
        for old in _folder().iterdir():
            if old.stat().st_mtime < time.time() - _LONGEST_LIFETIME:
                old.unlink()
    with suppress(OSError), open(_folder() / history.id, "wb", opener=private_opener) as file:
        pickle.dump(history, file)


def take_back(name: str) -> ModelHistory | None:
    """Only once: from then on the file would lack turns."""
    with suppress(Exception):  # Another version's may raise anything.
        file = _folder() / bytes.fromhex(name).hex()
        data, is_fresh = file.read_bytes(), time.time() - file.stat().st_mtime < _LONGEST_LIFETIME
        file.unlink()
        return pickle.loads(data) if is_fresh else None
    return None


def _folder() -> Path:
    return private_folder(state_folder() / "model-histories")
