"""Our end of a worker process, which may print, crash or hang without harm to the server."""

from __future__ import annotations

import json
import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from patchbay import limits
from patchbay.backends.programs.output import tail
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.background import in_background, thread_pool
from patchbay.process.caller import cached_by_caller, callers_python
from patchbay.process.cancel import Cancel
from patchbay.process.child import Child, start_child
from patchbay.workspace.base import Launch

LOAD_SECONDS = 20.0
_START = "import sys; sys.path[:] = sys.argv[1:]; from patchbay.backends.plugins.worker import main; main()"


def worker_command() -> list[str]:
    # It imports what the caller would import. -P: never a module that merely lies in the project.
    python, import_path = callers_python()
    return [python, "-P", "-B", "-u", "-c", _START, *import_path]


class Channel:
    def __init__(self, child: Child, cancel: Cancel, log: Callable[[str], None]) -> None:
        self._child, self._cancel = child, cancel
        self._printed: deque[str] = deque(maxlen=12)
        self._reader = in_background(lambda: self._read_prints(log))

    def ask(self, method: str, handlers: Mapping[str, Callable[..., None]] | None = None, **arguments: Any) -> Any:
        """The worker's answer. `handlers` take what it reports on the way."""
        with suppress(OSError):  # It has died: that shows below.
            self._child.stdin.write(json.dumps([method, arguments], default=str).encode() + b"\n")
            self._child.stdin.flush()
        while line := self._child.stdout.readline(limits.PROPOSAL_BYTES):
            if not line.endswith(b"\n"):
                self._child.kill()
                break
            kind, *values = json.loads(line)
            if kind == "return":
                return values[0]
            if kind == "raise":
                raise PatchbayError(values[0])
            if handlers:
                handlers[kind](*values)
        status = self._child.wait()
        self._cancel.check()
        wait([self._reader], 1)
        raise PatchbayError(f"Its process ended with status {status}. {tail(''.join(self._printed))}".strip())

    def ask_briefly(self, method: str, **arguments: Any) -> Any:
        """Make a request that does no real work. A worker that hangs in it is killed."""
        clock = Cancel()
        limit = PatchbayError(f"It did not answer within {LOAD_SECONDS:g} s.")
        try:
            with clock.on_stop(self._child.kill), clock.after(LOAD_SECONDS, Stopped()):
                return self.ask(method, **arguments)
        except PatchbayError:
            if clock.reason:
                raise limit from None
            raise

    def _read_prints(self, log: Callable[[str], None]) -> None:
        with suppress(OSError, ValueError):
            while line := self._child.stderr.readline(65536).decode(errors="replace"):
                self._printed.append(line)
                log(line)


@contextmanager
def open_worker(
    launch: Launch | None = None, cancel: Cancel | None = None, log: Callable[[str], None] = lambda _: None
) -> Iterator[Channel]:
    launch, cancel = launch or Launch(worker_command(), Path(sys.prefix), dict(os.environ)), cancel or Cancel()
    with start_child(launch.argv, cwd=launch.cwd, env=launch.env, cancel=cancel) as child:
        yield Channel(child, cancel, log)


# Which backends a listed module registers. Only importing it can tell, so a worker does that, once.

_RETRY_SECONDS = 30  # A module may be mended, but one that hangs must not hold up every request.


@dataclass(frozen=True)
class Listing:
    names: tuple[str, ...] = ()
    problem: str | None = None
    made: float = field(default_factory=time.monotonic)


@cached_by_caller
def _known_listings() -> dict[str, Listing]:
    return {}


def listings(modules: Sequence[str]) -> Iterator[tuple[str, Listing]]:
    """Each module's listing. Known ones come first: a caller that stops early waits for no other."""
    waiting, found = [], _known_listings()
    for module in modules:
        known = found.get(module)
        if known and (known.names or time.monotonic() - known.made < _RETRY_SECONDS):
            yield module, known
        else:
            waiting.append(module)
    if waiting:
        with thread_pool(4) as pool:
            found.update(zip(waiting, pool.map(_list, waiting), strict=True))
        yield from ((module, found[module]) for module in waiting)


def _list(module: str) -> Listing:
    try:
        with open_worker() as worker:
            names = worker.ask_briefly("names", module=module)
    except PatchbayError as error:
        return Listing(problem=f"The plug-in module {module} cannot be loaded: {error}")
    return Listing(tuple(names), None if names else f"The plug-in module {module} has no @register_agent.")
