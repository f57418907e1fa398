"""The check on the text that an agent has, which lacks what the user has typed since its turn began."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from patchbay.errors import PatchbayError
from patchbay.landing.finishing.branch_files import files_after
from patchbay.landing.intent import intended
from patchbay.records import FileChange, FileState
from patchbay.runs.checking.queue import Subject, Urgency
from patchbay.runs.checking.verdict import PresentText, progress_of
from patchbay.runs.run import Run
from patchbay.store.tables import TreeVerdict
from patchbay.workspace.check_folder import keep_installed
from patchbay.workspace.copy import Copy


def try_the_check(run: Run, copy: Copy) -> tuple[bool, str]:
    """The agent's `run_tests` tool: whether the check passes, and its output. Its verdict is stored."""
    changes = intended(copy.changes(), lambda _: None, run.encoding_of)
    run.note_installed(keep_installed(copy))
    result = verdict_on_its_text(run, copy, changes, f"Running the check for {run.record.backend}")[1]
    return result.state == "passed", result.output


def verdict_on_its_text(run: Run, copy: Copy, changes: Sequence[FileChange], doing: str) -> tuple[Subject, TreeVerdict]:
    host = run.host

    def subject() -> Subject:
        now = PresentText.of(host, run.record).subject
        files: dict[str, FileState | None] = {}
        for path in {*now.replacements, *run.unsaved(), *run.record.vouched, *copy.project_changes()}:
            with suppress(PatchbayError):  # It is excluded.
                files[path] = copy.read(path)
        files |= files_after(changes)
        return replace(now.with_files(files), installed=run.record.installed)

    with (
        run.timeout_paused(),
        host.checks.wanted_for(run.record.id, run.cancel) as cancel,
        progress_of(host, run.record) as progress,
    ):
        progress.doing = doing
        return host.checks.verdict(host.store, subject, Urgency.NEW_CHANGE, cancel, progress)
