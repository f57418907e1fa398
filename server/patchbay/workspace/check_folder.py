"""The folder in which the project's check runs: exactly one tree, and nothing that an agent or another check left.

    the project on disk -> its ignored files -> the replacements -> `verify.files` -> the check
    by difference          dependencies, products  buffers, proposal  such as .env

Only what a build brings up to date stays from one check to the next.
"""

from __future__ import annotations

import atexit
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Self

from patchbay.errors import PatchbayError
from patchbay.process.background import after_delay
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.process.platform.files import make_link, mark_as_deleted
from patchbay.records import FileState
from patchbay.settings.model import Settings
from patchbay.workspace import disk
from patchbay.workspace.base import Launch
from patchbay.workspace.check_inputs import private_files, secrets_in
from patchbay.workspace.copy import Copy
from patchbay.workspace.copy_files import WarmFolder
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.held import LEVELS, HeldFolder
from patchbay.workspace.ignored.ignored_files import outlast
from patchbay.workspace.ignored.installed import kept_folders
from patchbay.workspace.launcher import Launcher
from patchbay.workspace.pool import copies_folder, unhidden_folder
from patchbay.workspace.sandbox import choose_sandbox
from patchbay.workspace.sandbox.hidden import is_socket
from patchbay.workspace.stamps import FEW_FILES

_IDLE_SECONDS = 1800

_lock = threading.RLock()
# A large project's folder stays with this process, so that change notices spare the next check a scan.
_resting: dict[Path, tuple[HeldFolder, Callable[[], None]]] = {}
_last_build: dict[Path, int] = {}


class CheckFolder:
    """A context manager. In `replacements`, None deletes a file. `installed` is a name from `keep_installed`."""

    def __init__(
        self,
        root: Path,
        settings: Settings,
        replacements: Mapping[str, FileState | None] = {},
        installed: str | None = None,
        cancel: Cancel | None = None,
        progress: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.root, self._settings = Path(root).resolve(), settings
        self._replacements, self._installed = replacements, installed
        self._cancel, self._progress = cancel or Cancel(), progress
        self._sandbox = choose_sandbox(settings)
        self.sandbox = self._sandbox.name if self._sandbox else None
        self.exclusions = Exclusions(self.root, settings.exclude, settings.include)
        self._variables = {name: os.environ[name] for name in settings.verify.env if name in os.environ}
        self._private = private_files(self.root, settings.verify.files)
        self._is_mounted = self._sandbox is not None and self._sandbox.covers_project
        self.secrets = secrets_in(self._variables, self._private.values())  # Longest first.

    def prepare(self) -> None:
        """Bring the folder up to date ahead of a check."""
        with ExitStack() as stack:
            self._hold(stack)

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._held = held = self._hold(stack)
            with disk.explained("prepare the check in", str(held.slot.path)):
                self._fill(held, stack)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, error: type[BaseException] | None, *_: object) -> None:
        with self._stack, suppress(OSError, PatchbayError):  # The products then count as built from nobody knows what.
            self._held.ignored_files.end_check(self._files.differences(), self.exclusions)
            _last_build[self.root] = self._earlier.sift(is_whole=error is None and self._cancel.reason is None)

    @property
    def path(self) -> Path:
        return self._held.mirror.tree.root

    def launch(self, argv: Sequence[str]) -> Launch:
        private = [state.data.decode(errors="replace") for state in self._private.values()]
        return self._launcher.confined(argv, self._settings.verify.network, self._variables, private)

    def read(self, path: str) -> FileState | None:
        return self._files.read(path)

    def lacks(self, path: str) -> bool:
        """Whether the project has that path on disk, and the check has not."""
        return self._held.ignored_files.lacks(path) and path not in (*self._replacements, *self._private)

    def excluded_files(self) -> list[str]:
        """The project's excluded files that the check lacks, outside ignored folders."""
        return sorted(filter(self.lacks, self._held.ignored_files.excluded))

    def lacks_outside(self, path: str) -> bool:
        """Whether an absolute path, or one that starts with `..`, exists for the user and not for the check."""
        if not os.path.exists(real := self.root / path) or is_socket(str(real)):
            return False
        if not self._sandbox:
            return not os.path.exists(self.path / path)
        launch = self.launch(["test", "-e", path])
        return run_child(launch.argv, cwd=launch.cwd, env=launch.env, cancel=self._cancel).status == 1

    @property
    def refused_links(self) -> list[str]:
        return self._held.ignored_files.refused_links

    def unbuilt(self) -> list[str]:
        """Right after the check: the changed sources of native code that it has not compiled."""
        return self._launcher.unbuilt()

    def _hold(self, stack: ExitStack) -> HeldFolder:
        held = _take(self.root, (None if self._is_mounted else unhidden_folder()) or copies_folder())
        stack.callback(_rest, self.root, held)
        with disk.explained("prepare the check in", str(held.slot.path)):
            outlast(_last_build.get(self.root, 0))
            held.mirror.use_notices()
            held.update(self.exclusions, {}, (), self._report, self._settings.history)
        return held

    def _fill(self, held: HeldFolder, stack: ExitStack) -> None:
        installed = kept_folders(self._installed, self.root) if self._installed else {}
        self._files = WarmFolder(held.mirror, self.exclusions, held.ignored_files.paths, lambda _path, _reason: None)
        parts = (self._settings, self._sandbox, self.exclusions, held, self._files)
        self._launcher = launcher = Launcher(*parts, "check", self._report)
        launcher.terms = replace(launcher.terms, is_check=True, installed=installed)
        commands = ascii((self._settings.verify.setup, self._settings.verify.command))
        self._earlier = held.ignored_files.begin_check(launcher.terms, commands, self._replacements)
        launcher.furnish("patchbay")
        held.ignored_files.take_downloads(self._installed)
        link_neighbours(self.root, self.path, is_wanted=not self._is_mounted)
        stack.enter_context(launcher.checking())
        orphans = self._earlier.orphans()
        files = {**dict.fromkeys(orphans), **self._private, **self._replacements}
        stack.callback(self._take_out, [path for path in files if path not in held.mirror.tree.files.known])
        for path, state in sorted(files.items(), key=lambda item: item[1] is not None):
            self._lay(path, state)
        self._earlier.begin(bool(orphans))

    def _lay(self, path: str, state: FileState | None) -> None:
        ignored_files, folder = self._held.ignored_files, self.path
        if mounted := next((up for up in disk.parents_of(path) if up in ignored_files.layers("patchbay")), None):
            folder, path = self._launcher.throwaway_layer(mounted), path[len(mounted) + 1 :]
            if state is None:
                (folder / path).parent.mkdir(parents=True, exist_ok=True)
                return mark_as_deleted(folder / path)
        for above in reversed(list(disk.parents_of(path))):  # A link there could lead to the user's own files.
            if state and not disk.is_folder(disk.status_of(folder / above)):
                disk.remove(folder / above)
        if state or disk.is_reachable(folder, path):
            disk.remove(folder / path)
            disk.write_state(folder, path, state)
            with suppress(OSError):  # Python would import a package's empty folder.
                for above in () if state else disk.parents_of(path):
                    (folder / above).rmdir()
        return None

    def _take_out(self, paths: Sequence[str]) -> None:
        """Remove the files that were added for this check. In ignored folders they would stay, like build products."""
        held = self._held
        with suppress(OSError):
            for path in paths:
                for ignored in held.ignored_files.paths & {path, *disk.parents_of(path)}:
                    held.ignored_files.spoil(ignored)
                if disk.is_reachable(self.path, path):
                    disk.remove(self.path / path)
            for folder in (held.shared, held.slot.run / "work"):
                disk.remove(folder)

    def _report(self, text: str) -> None:
        self._cancel.check()
        self._progress(text)


def keep_installed(copy: Copy) -> str | None:
    """Keep what was installed in a copy that is still open. Returns a lasting name for it, or None for nothing."""
    if (held := copy._held) is None:
        return None
    differences = copy._real_files.files.recent_differences if copy._real_files else None
    with disk.explained("keep the dependencies of", str(held.slot.path)):
        return held.ignored_files.keep_installed(differences, copy.exclusions, held.has_downloads)


@atexit.register
def release_check_folders(root: Path | None = None) -> None:
    """Give the resting folders back to the pool. One that is not given back loses its build products."""
    with _lock:
        for project in [project for project in _resting if root in (None, project)]:
            held, call_off = _resting.pop(project)
            call_off()
            held.release()


def _take(root: Path, home: Path) -> HeldFolder:
    with _lock:
        if root in _resting and (slot := _resting[root][0].slot).is_intact() and slot.path.parent == home:
            held, call_off = _resting.pop(root)
            call_off()
            held.wake()
            return held
        release_check_folders(root)
    return HeldFolder(root, for_checks_in=home)


def _rest(root: Path, held: HeldFolder) -> None:
    with _lock:
        if root in _resting or held.mirror.file_count <= FEW_FILES:
            held.release()
        else:
            _resting[root] = held, after_delay(_IDLE_SECONDS, lambda: release_check_folders(root))
            held.rest(_lock)


# --- Where a check's folder has a path of its own, links let `../lib` lead where it does from the project.

_MOST_ENTRIES = 2000


def link_neighbours(root: Path, folder: Path, is_wanted: bool) -> None:
    """Link the project's neighbours beside the folder, and remove whatever an earlier check left there."""
    for real, twin, _ in zip((root, *root.parents), (folder, *folder.parents), range(LEVELS), strict=False):
        names = set[str]()
        with suppress(OSError):
            names = set(os.listdir(real.parent) if is_wanted else ()) - {real.name, twin.name, ".git"}
        if len(names) > _MOST_ENTRIES:
            names.clear()
        with os.scandir(twin.parent) as entries:
            present = {entry.name: entry.is_symlink() for entry in entries if entry.name != twin.name}
        kept = {name for name, is_link in present.items() if is_link and name in names}
        for name in present.keys() - kept:
            disk.remove(twin.parent / name)
        for name in names - kept:
            with suppress(OSError):  # Some disks have no links.
                link, target = f"{twin.parent}/{name}", str(real.parent / name)
                make_link(link, target, target) if os.path.isdir(target) else os.symlink(target, link)
