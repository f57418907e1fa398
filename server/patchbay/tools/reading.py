"""The tools that only read files: read_file, grep, find and ls."""

from __future__ import annotations

import json
import marshal
import os
import sys
import threading
import time
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatchcase
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.limits import MIB
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.records import LINK, FileState
from patchbay.text.encoding import Decoded
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.models.quoting import notes_on, shortened_lines
from patchbay.tools.tool import OutputLimits
from patchbay.workspace.base import Workspace

# --- Reading a file as text, a page at a time.


def read_file(files: Workspace, limits: OutputLimits, file_path: str, offset: int = 0, limit: int | None = None) -> str:
    """Numbered lines, after skipping `offset` of them."""
    if offset < 0 or (limit is not None and limit < 1):
        raise PatchbayError("offset must be 0 or more, and limit 1 or more.")
    path = files.resolve(file_path)
    decoded = text_of(files, path, existing_file(files, path))
    whole = split_lines(to_lf(decoded.text))
    lines, total = shortened_lines(decoded.text) if limits.shortens_data else dict(enumerate(whole)), len(whole)
    if not lines:
        return f"{path} is empty.{notes_on(decoded, '')}"
    if offset >= total:
        raise PatchbayError(f"{path} has only {total} lines: offset {offset} is past its end.")
    numbers = list(lines)
    left = numbers[bisect_right(numbers, offset) - 1 :]
    numbered = [f"{number + 1} | {lines[number]}" for number in left[: min(limit or limits.lines, limits.lines)]]
    page = limits.fitting(numbered) or [limits.head(numbered[0], "This line is too long to show.") + "\n"]
    shown = "".join(page) + notes_on(decoded, "".join(page), is_first=not offset)
    if len(page) == len(left):
        return shown
    end = left[len(page)]
    return f"{shown}[Output truncated: lines {left[0] + 1}-{end} of {total}. Go on with offset={end}.]"


def existing_file(files: Workspace, path: str) -> FileState:
    state = files.read(path) if path else None
    if state is not None:
        return state
    if not path or files.paths(path):
        raise PatchbayError(f"{path or '.'} is a folder. Name a file in it.")
    raise PatchbayError(f"File not found: {path}. Paths start at the project's root; write_file creates a file.")


def text_of(files: Workspace, path: str, state: FileState) -> Decoded:
    decoded = files.decode(path, state.data)
    if decoded is None:
        raise PatchbayError(f"{path} is a binary file of {len(state.data)} bytes, which these tools cannot handle.")
    return decoded


# --- grep, find and ls, over the files that are neither ignored nor excluded.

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
        """The folders that hold no file, and so are in no listing of files."""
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
        """Paths with their texts, in batches. There is at least one, so that a faulty pattern is always reported."""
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
