"""The two forms in which a copy holds its files: an overlay in memory, and a real folder."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.git.command import GitError
from patchbay.process.platform.names import stored_path
from patchbay.records import LINK, REGULAR, FileChange, FileState
from patchbay.workspace import disk
from patchbay.workspace.exclusions import Exclusions, excluded_error, project_files
from patchbay.workspace.ignored.kinds import Leftovers
from patchbay.workspace.mirror import Mirror
from patchbay.workspace.patterns import Rules
from patchbay.workspace.tree import Differences

# --- A copy that exists only in memory: each file is pinned when it is first read, and writes are kept beside it.


class Overlay:
    """Paths are plain and allowed: `Copy` has seen to that."""

    def __init__(self, exclusions: Exclusions) -> None:
        self._exclusions = exclusions
        self.root = exclusions.root
        self.pinned: dict[str, FileState | None] = {}
        self.written: dict[str, FileState | None] = {}

    def pin_buffer(self, path: str, data: bytes) -> None:
        self.pinned[path] = FileState(data, disk.mode_of(disk.status_of(self.root / path)) or REGULAR)

    def read(self, path: str) -> FileState | None:
        if path not in self.pinned:
            self.pinned[path] = disk.read_state(self.root, path) if disk.is_reachable(self.root, path) else None
        return self.written.get(path, self.pinned[path])

    def peek(self, path: str) -> FileState | None:
        return self.read(path) if path in self.pinned else disk.read_state(self.root, path)

    def write(self, path: str, state: FileState | None) -> None:
        if self.read(path) is None and state is not None:
            if blocker := next(filter(self._is_file, disk.parents_of(path)), None):
                raise PatchbayError(f"Cannot write {path}: {blocker} is a file.")
            if self.is_folder(path) and self.paths(path):
                raise PatchbayError(f"Cannot write {path}: it is a folder.")
        self.written[path] = state

    def link_target(self, path: str) -> str | None:
        if path not in self.pinned and disk.link_target(self.root, path) is None:
            return None
        state = self.read(path)
        return os.fsdecode(state.data) if state and state.mode == LINK else None

    def is_folder(self, path: str) -> bool:
        below = (name for name, state in self.written.items() if state and name.startswith(f"{path}/"))
        return disk.is_folder(disk.status_of(self.root / path)) or any(below)

    def paths(self, under: str) -> set[str]:
        known = {path: state for path, state in (self.pinned | self.written).items() if disk.is_below(path, under)}
        files = project_files(self._exclusions, under) | known.keys()
        return files - {path for path, state in known.items() if state is None}

    def changes(self) -> Iterator[FileChange]:
        return (FileChange(path, self.pinned[path], state) for path, state in list(self.written.items()))

    def _is_file(self, path: str) -> bool:
        if path in self.pinned:
            return self.read(path) is not None
        return disk.is_reachable(self.root, path) and disk.mode_of(disk.status_of(self.root / path)) is not None


# --- A copy that has become a real folder: its files, and how they differ from the start.


class WarmFolder:
    """Paths are plain and allowed: `Copy` has seen to that. `left_out` is told of each change that is dropped."""

    def __init__(
        self, mirror: Mirror, exclusions: Exclusions, provided: Collection[str], left_out: Callable[[str, str], None]
    ) -> None:
        self._mirror, self._exclusions, self._left_out = mirror, exclusions, left_out
        self._tree = mirror.tree
        self.root = mirror.tree.root
        self._provided = provided  # The project's ignored files, which are no part of a change.
        self.is_for_an_agent = False  # Source that it writes under an ignored name is then part of its change.
        self._written: set[str] = set()  # By `write`, and so on purpose.
        self._by_products: set[str] = set()  # Ignored entries that `scratch_writes` has left.
        self.unproposed: set[str] = set()  # Ignored entries that are neither source nor a tool's output.
        self.last_differences: Differences | None = None
        self.before_next_write: Callable[[], None] | None = None

    def read(self, path: str) -> FileState | None:
        if not self._is_file(path):
            return None
        disk.unlock(self.root / path, disk.status_of(self.root / path))
        return disk.read_state(self.root, path)

    def peek(self, path: str) -> FileState | None:
        return disk.read_state(self.root, path)

    def write(self, path: str, state: FileState | None) -> None:
        if state and (prepare := self.before_next_write):
            self.before_next_write = None
            prepare()
        self._written.add(path)
        disk.write_state(self.root, path, state)

    def link_target(self, path: str) -> str | None:
        if path in self._provided:
            raise excluded_error(path)
        return disk.link_target(self.root, path)

    def is_folder(self, path: str) -> bool:
        return disk.is_folder(disk.status_of(self.root / path))

    def paths(self, under: str) -> set[str]:
        touched, new, _ = self.differences()
        files = (self._tree.files.known.keys() - touched) | new | set(filter(self._is_file, touched))
        return {path for path in files if disk.is_below(path, under)}

    def changes(self) -> Iterator[FileChange]:
        """The changes since the start, including those of files that were touched but are the same."""
        touched, new, _ = self.differences()
        if not (all(map(self._is_file, touched)) or self._mirror.start.is_intact()):
            raise self._vanished()
        for path, before in self._originals(touched):
            if max(len(before.data), self._size(path)) <= limits.FILE_BYTES:
                yield FileChange(path, before, self.read(path))
            elif not self._holds(path, before):
                self._too_large(path)
        for path in self.unproposed:
            self._left_out(path, "git ignores it, and it is no source")
        for path in new:
            if above := next((name for name in (path, *disk.parents_of(path)) if name in self._mirror.left_out), None):
                self._left_out(path, f"the project's own {above} is {self._mirror.left_out[above]}")
            elif self._exclusions.excludes(path) and disk.status_of(self._exclusions.root / path):
                self._left_out(path, "you have an ignored file of that name")
            elif self._size(path) > limits.FILE_BYTES:
                self._too_large(path)
            else:
                yield FileChange(path, None, self.read(path))

    def unchanged(self, paths: Collection[str]) -> dict[str, FileState | None]:
        """The states of paths that `changes` did not name, without those that can never be part of a change."""
        may_change = (path for path in paths if not (path in self._mirror.left_out or self._exclusions.forbids(path)))
        originals = dict(
            self._originals(small := {path for path in may_change if self._size(path) <= limits.FILE_BYTES})
        )
        return {path: originals.get(path) for path in small if path in originals or not self._is_file(path)}

    @contextmanager
    def scratch_writes(self) -> Iterator[None]:
        """Afterwards every file that is not ignored is as it was before."""
        touched, new, ignored = self.differences()
        spared = {path for path in touched | new if self._size(path) > limits.FILE_BYTES}
        kept = {path: self.read(path) for path in (touched | new) - spared}
        try:
            yield
        finally:
            if self.is_for_an_agent:
                self._by_products |= self.differences().ignored - ignored
            # Taking a .gitignore away may bring more to light.
            for _ in range(8):
                if not any(path.endswith(".gitignore") for path in self._restore(kept, spared)):
                    break

    def _restore(self, kept: dict[str, FileState | None], spared: set[str]) -> list[str]:
        """Put back `kept`, and the start elsewhere. Returns the files that differed."""
        touched, new, _ = self.differences()
        wanted = dict.fromkeys(new - spared) | dict(self._originals(touched - spared - kept.keys())) | kept
        wrong = [path for path, state in wanted.items() if not self._holds(path, state)]
        for path in sorted(wrong, key=lambda path: wanted[path] is not None):
            for parent in reversed(list(disk.parents_of(path))):
                if not self.is_folder(parent):
                    disk.remove(self.root / parent)
            disk.remove(self.root / path)
            self.write(path, wanted[path])
        return wrong

    def differences(self) -> Differences:
        if not disk.is_folder(disk.status_of(self.root)):
            raise self._vanished()
        with disk.explained("read the copy in", str(self.root)):
            survey = self._tree.survey()
            ignored = set[str]()
            new = set(self._files_in(survey.strays, Rules(self.root, file=".gitignore"), ignored))
            if self.is_for_an_agent:
                new |= self._take_sources_from(ignored)
        self.last_differences = Differences(survey.touched, new, ignored)
        return self.last_differences

    def recent_differences(self) -> Differences:
        """The last `differences`, unless a program has been started since they were taken."""
        return self.last_differences or self.differences()

    def _take_sources_from(self, ignored: set[str]) -> set[str]:
        leftovers = Leftovers(self.root, self._tree.files.known, self._exclusions)
        judged = {entry: leftovers.judge(entry) for entry in ignored.difference(self._provided, self._by_products)}
        sources = {path for leftover in judged.values() for path in leftover.proposed}
        written = (path for path in self._written if not ignored.isdisjoint((path, *disk.parents_of(path))))
        sources.update(filter(self._is_file, written))
        ignored -= {place for path in sources for place in (path, *disk.parents_of(path))}
        self.unproposed = {entry for entry in ignored & judged.keys() if judged[entry].is_worth_naming}
        return sources

    def _vanished(self) -> PatchbayError:
        self._mirror.invalidate()
        return PatchbayError(
            f"The copy in {self.root} was removed during the run, wholly or in part, so its changes cannot be trusted. "
            "Your own files are untouched. Run again, and keep clean-up programs away from that folder meanwhile."
        )

    def _files_in(self, paths: Iterable[str], own_rules: Rules, ignored: set[str]) -> Iterator[str]:
        for path in paths:
            status = disk.status_of(self.root / path)
            is_folder = disk.is_folder(status)
            if path in self._provided:
                ignored.add(path)
            elif self._exclusions.forbids(path, is_folder):
                if not (is_folder or path.endswith(".git")):
                    self._left_out(path, "excluded")
            elif self._exclusions.ignores(path, is_folder) or own_rules.hides(path, is_folder):
                ignored.add(path)
            elif is_folder:
                disk.unlock(self.root / path, status)
                inner = [f"{path}/{entry.name}" for entry in disk.entries_in(self.root / path)]
                yield from self._files_in(inner, own_rules, ignored)
            elif disk.mode_of(status):
                yield path

    def _originals(self, paths: set[str]) -> Iterator[tuple[str, FileState]]:
        try:
            yield from self._mirror.start.read(sorted(paths))
        except (OSError, GitError) as error:
            self._mirror.invalidate()
            raise PatchbayError(
                f"The copy's record in {self._mirror.store} was damaged ({error}). Run again."
            ) from error

    def _is_file(self, path: str) -> bool:
        if self._tree.respelled and stored_path(self.root, path) != path:
            return False
        return disk.is_reachable(self.root, path) and disk.mode_of(disk.status_of(self.root / path)) is not None

    def _size(self, path: str) -> int:
        return status.st_size if self._is_file(path) and (status := disk.status_of(self.root / path)) else 0

    def _holds(self, path: str, state: FileState | None) -> bool:
        if state is None or not self._is_file(path):
            return state is None and not self._is_file(path)
        disk.unlock(self.root / path, disk.status_of(self.root / path))
        return self._size(path) == len(state.data) and disk.read_state(self.root, path, any_size=True) == state

    def _too_large(self, path: str) -> None:
        self._left_out(path, f"larger than {limits.FILE_BYTES // limits.MIB} MiB")
