"""Keeping the garbage collector away from code and tables that stay for good."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def loading() -> Iterator[None]:
    """Importing makes many objects and little garbage. Walking them would slow it, and stall every full collection."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
