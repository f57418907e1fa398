"""grep, find and ls, over the files that are neither ignored nor excluded."""

from __future__ import annotations

import json
import marshal
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.limits import MIB
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.records import LINK
from patchbay.text.lines import to_lf
from patchbay.tools.output import OutputLimits
from patchbay.workspace.base import Workspace

GREP_SECONDS = 5.0  # For the pattern to get through one batch.
_BATCH = 4 * MIB
_MOST_MATCHES = 500
_WORKER = [sys.executable, "-I", "-S", str(Path(__file__).with_name("grep_worker.py"))]
_NARROW = "Narrow the pattern or the path."
# Threads that each go through many files fight over the interpreter at every system call. Taking turns is quicker
# for all of them, and leaves room for the editor's requests.
_TURN = threading.Lock()


class Searcher:
    def __init__(self, files: Workspace, limits: OutputLimits, cancel: Cancel, timeout: float) -> None:
        self._files, self._limits, self._cancel, self._timeout = files, limits, cancel, timeout

    def grep(self, pattern: str, path: str = ".") -> str:
        if not pattern:
            raise PatchbayError("The pattern is empty.")
        found: list[str] = []
        deadline = time.monotonic() + self._timeout
        for batch in self._batches(self._below(path)[1]):
            found += self._matches(pattern, batch, _MOST_MATCHES + 1 - len(found))
            if len(found) > _MOST_MATCHES:
                found[-1] = f"[Output truncated: there are more than {_MOST_MATCHES} matches. {_NARROW}]"
                break
            if time.monotonic() > deadline:
                found.append(f"[The search timed out before it had seen every file. {_NARROW}]")
                break
        return self._listed(found, "No matches found.")

    def find(self, pattern: str, path: str = ".") -> str:
        """A pattern without a slash matches names at any depth."""
        prefix, paths = self._below(path)
        glob = pattern.removeprefix("./")
        parts = glob.split("/") if "/" in glob else ["**", glob]
        return self._listed([each for each in paths if _fits(each.removeprefix(prefix), parts)], "No files found.")

    def ls(self, path: str = ".") -> str:
        prefix, paths = self._below(path)
        names = {"".join(each.removeprefix(prefix).partition("/")[:2]) for each in paths}
        if paths != [self._files.resolve(path or ".")]:  # Else it names a file.
            names.update(self._empty_folders(prefix))
        return self._listed(sorted(names), "The folder is empty, or all in it is ignored.")

    def _empty_folders(self, prefix: str) -> Iterator[str]:
        """No listed file leads to them."""
        for entry in (self._files.root / prefix).glob("*/"):
            if entry.is_dir() and not entry.is_symlink() and not any(files for _, _, files in os.walk(entry)):
                with suppress(PatchbayError):
                    self._files.resolve(prefix + entry.name)
                    yield f"{entry.name}/"

    def _below(self, path: str) -> tuple[str, list[str]]:
        """The files that `path` stands for, and the folder that starts each of them."""
        under = self._files.resolve(path or ".")
        with self._turn():
            paths = self._files.paths(under)
        if under and paths in ([], [under]):
            if self._files.read(under) is not None:
                return under[: under.rfind("/") + 1], [under]
            if not (self._files.root / under).is_dir():
                raise PatchbayError(f"Path not found: {under}. Paths start at the project's root.")
        return under and f"{under.rstrip('/')}/", paths

    def _batches(self, paths: Sequence[str]) -> Iterator[list[tuple[str, str]]]:
        """At least one, so that a faulty pattern is always reported."""
        left = deque(paths)
        while True:
            batch, size = [], 0
            with self._turn():
                while left and size <= _BATCH:
                    self._cancel.check()
                    if text := self._text(path := left.popleft()):
                        batch.append((path, text))
                        size += len(text)
            yield batch
            if not left:
                return

    @contextmanager
    def _turn(self) -> Iterator[None]:
        while not _TURN.acquire(timeout=0.05):
            self._cancel.check()
        try:
            yield
        finally:
            _TURN.release()

    def _text(self, path: str) -> str:
        try:
            state = self._files.peek(path)
        except (PatchbayError, OSError):  # Too large, or unreadable: no reason to give up on the others.
            return ""
        decoded = self._files.decode(path, state.data) if state and state.mode != LINK else None
        return to_lf(decoded.text) if decoded else ""

    def _matches(self, pattern: str, batch: list[tuple[str, str]], most: int) -> list[str]:
        done = run_child(
            _WORKER,
            cwd=self._files.root,
            env={name: os.environ[name] for name in ("SYSTEMROOT", "LD_LIBRARY_PATH") if name in os.environ},
            stdin=marshal.dumps((pattern, batch, most)),
            timeout=min(GREP_SECONDS, self._timeout),
            cancel=self._cancel,
        )
        if done.timed_out:
            raise PatchbayError("The search timed out: the pattern is too slow. Avoid nested repeats such as (a+)+.")
        if done.status:
            raise PatchbayError(done.stderr.strip() or f"The search ended with status {done.status}.")
        return list(json.loads(done.stdout))

    def _listed(self, lines: Sequence[str], nothing: str) -> str:
        return self._limits.head("\n".join(lines), _NARROW) or nothing


def _fits(path: str, parts: Sequence[str]) -> bool:
    """Whether the parts of a glob match. `**` stands for any number of folders."""
    names = path.split("/")
    reached = {0}
    for part in parts:
        if part == "**":
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {count + 1 for count in reached if count < len(names) and fnmatchcase(names[count], part)}
        if not reached:
            return False
    return len(names) in reached
