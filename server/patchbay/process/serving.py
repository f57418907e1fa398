"""Preparing this process: its garbage collector and, in a server, its standard streams."""

from __future__ import annotations

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

_USUAL = gc.get_threshold()
_YOUNG_ONLY = (10_000, 1_000_000)


def take_standard_streams() -> tuple[BinaryIO, BinaryIO]:
    """Take stdin and stdout for the protocol alone: whatever a library prints or reads goes elsewhere."""
    reader, writer = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with open(os.devnull, "rb") as nothing:
        os.dup2(nothing.fileno(), 0)
    return reader, writer


@contextmanager
def loading() -> Iterator[None]:
    """Keep the garbage collector away from the code and tables that the block loads, which stay for good.

    Walking them would slow the imports, and then stall every full collection.
    The young are still collected: attrs makes each of lsprotocol's classes twice, which is 9 MB of garbage.
    """
    gc.set_threshold(*_YOUNG_ONLY)
    try:
        yield
    finally:
        gc.collect(0)
        gc.freeze()
        gc.set_threshold(*_USUAL)
