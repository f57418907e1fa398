"""Keeping the verdicts of open proposals true while the project moves on, for a client that stays."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from patchbay.errors import PatchbayError, Stopped
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.records import OPEN, CheckVerdict, Record
from patchbay.runs.checking.branch import tell_if_commit_fails
from patchbay.runs.checking.queue import QUICK_CHECK, Urgency
from patchbay.runs.checking.verdict import check_proposal, moment_of, renew_verdicts, start_checking
from patchbay.runs.deciding.journal import belongs_here
from patchbay.runs.host import Host
from patchbay.settings.model import Settings
from patchbay.settings.project import git_folders
from patchbay.workspace.repository import stamps_of
from patchbay.workspace.sandbox import choose_sandbox

_LOOK_AGAIN = 0.5  # Seconds. The files are quiet once two looks find the same.
_RESTS_FOR_A_LOOK = 20  # Where a look takes long, as it does without change notices.


class VerdictWatch:
    def __init__(self, host: Host, root: Path) -> None:
        self._host, self._root = host, root
        self._open: list[str] = []
        self._has_verdicts = self._is_quiet = False
        self._last_seen: object = None
        self._last_finished: int | None = None

    def follow(self) -> None:
        """Keep looking until the client leaves."""
        with suppress(Stopped):
            while True:
                began, was_quiet = time.thread_time(), self._is_quiet
                with suppress(PatchbayError, OSError):  # Whoever looks at a record next is told what is wrong.
                    self._follow_commits()
                    self._follow_proposals()
                rest = max(_LOOK_AGAIN, _RESTS_FOR_A_LOOK * (time.thread_time() - began) if was_quiet else 0)
                self._host.leaving.sleep(rest)

    def _follow_commits(self) -> None:
        """In `current` mode the commit is made first, and checked here."""
        host, latest = self._host, self._host.store.landings.latest(self._root, ["finished"])
        is_new, self._last_finished = self._last_finished not in (None, latest), latest
        if is_new and host.settings(self._root).settings.git.mode == "current":
            landing = host.store.landings.get(latest)
            # Not the record's commit, which is stored a moment later.
            if landing and landing.branch_commit and (record := host.store.get(landing.run)):
                in_background(partial(tell_if_commit_fails, host, record))

    def _follow_proposals(self) -> None:
        host, root = self._host, self._root
        if (runs := host.store.ids([root], OPEN)) != self._open:
            self._open, self._has_verdicts, self._is_quiet = runs, bool(self._proposals()), False
        if not self._has_verdicts:
            return
        settings = host.settings(root).settings
        heads = (git / name for git in git_folders(root) for name in ("HEAD", "logs/HEAD", "index", "reftable"))
        files = host.checks.saved_files(root, settings).basis, host.editor.buffers()
        seen = files, stamps_of(heads), host.store.landings.latest(root)
        if seen == self._last_seen and self._is_quiet:
            return
        self._is_quiet, self._last_seen, records = seen == self._last_seen, seen, self._proposals()
        for record in renew_verdicts(host, records):
            host.publish(record)
        if self._is_quiet:
            self._check_again(records, settings)

    def _proposals(self) -> list[Record]:
        return [record for record in self._host.store.newest([self._root], OPEN) if record.verification]

    def _check_again(self, records: list[Record], settings: Settings) -> None:
        host, moment = self._host, moment_of(self._host, self._root)
        for record in records:
            if (verdict := record.verification) is None or verdict.basis.moment == moment:
                continue
            if not belongs_here(record):
                continue
            if verdict.state == "running":
                self._is_quiet = False  # It may be stale on arrival.
            elif not verdict.stale:  # What makes it stale before the next pull or landing is typing.
                record.verification = replace(verdict, basis=verdict.basis._replace(moment=moment))
                host.store.save(record)
            elif self._may_check_unasked(settings):
                start_checking(host, record)
                in_background(partial(self._check, record, verdict), finish_before_exit=True)

    def _check(self, record: Record, stale: CheckVerdict) -> None:
        check_proposal(self._host, record, Urgency.UNASKED, Cancel())
        if self._host.checks.closing.reason and record.verification and record.verification.state == "not_checked":
            record.verification = stale  # So that the next editor takes it up again.
            self._host.store.save(record)

    def _may_check_unasked(self, settings: Settings) -> bool:
        """By default only a check that can harm nothing, and that does not keep the machine busy."""
        verify = settings.verify
        if verify.recheck is not None or not verify.command:
            return bool(verify.recheck and verify.command)
        sandbox = choose_sandbox(settings)
        is_confined = sandbox is not None and "patchbay" in sandbox.confines
        return is_confined and not verify.network and self._host.store.verdicts.last_seconds(self._root) < QUICK_CHECK
