"""Keeping the garbage collector away from code and tables that stay for good."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_USUAL = gc.get_threshold()
_YOUNG_ONLY = (10_000, 1_000_000)


@contextmanager
def loading() -> Iterator[None]:
    """Walking what imports have made would slow them, and then stall every full collection.

    The young are still collected: attrs makes each of lsprotocol's classes twice, which is 9 MB of garbage.
    """
    gc.set_threshold(*_YOUNG_ONLY)
    try:
        yield
    finally:
        gc.collect(0)
        gc.freeze()
        gc.set_threshold(*_USUAL)
