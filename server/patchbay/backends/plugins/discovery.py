"""Which backends a listed module registers. Only importing it can tell, so a worker does that, once."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from patchbay.backends.plugins.channel import open_worker
from patchbay.errors import PatchbayError

_RETRY_SECONDS = 30  # A module may be mended, but one that hangs must not hold up every request.


@dataclass(frozen=True)
class Listing:
    names: tuple[str, ...] = ()
    problem: str | None = None
    made: float = field(default_factory=time.monotonic)


_listings: dict[str, Listing] = {}


def listings(modules: Sequence[str]) -> Iterator[tuple[str, Listing]]:
    """Each module's listing, those that are known first: a caller that stops early waits for no other."""
    waiting = []
    for module in modules:
        known = _listings.get(module)
        if known and (known.names or time.monotonic() - known.made < _RETRY_SECONDS):
            yield module, known
        else:
            waiting.append(module)
    if waiting:
        with ThreadPoolExecutor(max_workers=4) as pool:
            _listings.update(zip(waiting, pool.map(_list, waiting), strict=True))
        yield from ((module, _listings[module]) for module in waiting)


def _list(module: str) -> Listing:
    try:
        with open_worker() as worker:
            names = worker.ask_briefly("names", module=module)
    except PatchbayError as error:
        return Listing(problem=f"The plug-in module {module} cannot be loaded: {error}")
    return Listing(tuple(names), None if names else f"The plug-in module {module} has no @register_agent.")
