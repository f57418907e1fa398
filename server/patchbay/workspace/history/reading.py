"""Reading the user's history and uncommitted changes for a model, without a folder or a sandbox."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from patchbay.errors import PatchbayError
from patchbay.git.command import Git
from patchbay.git.own_repository import isolated_git
from patchbay.git.repository import Repository, git_status
from patchbay.records import FileState
from patchbay.workspace.exclusions import EXCLUDE_FILE, Exclusions, candidates
from patchbay.workspace.history.archive import STAND_IN, Archive, HistoryUnavailable, rules_digest, withheld_now
from patchbay.workspace.history.snapshot import Snapshot, take_snapshot, users_git


class GitReader:
    """One run's view of git. `unsaved` gives the paths at which the run's files may differ from the user's disk."""

    def __init__(
        self,
        exclusions: Exclusions,
        setting: str,
        unsaved: Callable[[], Collection[str]],
        report: Callable[[str], None],
    ) -> None:
        self.exclusions, self._setting, self.unsaved, self._report = exclusions, setting, unsaved, report
        self._users = Repository(exclusions.root, users_git(exclusions.root))

    @property
    def has_history(self) -> bool:
        return self._setting != "off"

    @property
    def branch(self) -> str:
        return self._users.branch()

    @contextmanager
    def history(self) -> Iterator[Git]:
        """git in the archive, which has no excluded file to show and none of the user's settings to obey."""
        if not self.has_history:
            raise PatchbayError("The user's `history` setting is off.")
        if not self._snapshot.tips:
            raise PatchbayError("There is no commit yet.")
        try:
            with self._archive.up_to_date(self._setting == "on", self._report):
                folder = self._archive.repository
                yield isolated_git(folder, folder / "hooks")  # Any empty folder will do as its work tree.
        except HistoryUnavailable as reason:
            raise PatchbayError(f"The history is not available: {reason}.") from reason

    def status(self) -> dict[str, str]:
        """Git's two letters for each file that the user has changed on disk."""
        listed = git_status(self._users.git, "-uall", "--ignore-submodules")
        return {
            path: letters for path, letters in listed if not (path.endswith("/") or self._is_kept_out(path, letters))
        }

    def committed(self, paths: Sequence[str]) -> Iterator[tuple[str, FileState | None]]:
        """Each file as it would be checked out from HEAD."""
        entries = self._users.committed(self._users.head(), paths) if paths else {}
        withheld = withheld_now(self._snapshot, self.exclusions) if entries else {}
        for path in paths:
            if (entry := entries.get(path)) and entry.oid in withheld:
                yield path, FileState(STAND_IN.encode(), entry.mode)
            else:
                yield path, self._users.checked_out(entry, path) if entry else None

    def _is_kept_out(self, path: str, letters: str) -> bool:
        return self.exclusions.forbids(path) or (letters == "??" and self.exclusions.ignores(path))

    @cached_property
    def _snapshot(self) -> Snapshot:
        return take_snapshot(self.exclusions.root)

    @cached_property
    def _archive(self) -> Archive:
        rule_files = [path for path in candidates(self.exclusions) if path.endswith(EXCLUDE_FILE)]
        return Archive(self._snapshot, self.exclusions, rules_digest(self.exclusions, rule_files))
