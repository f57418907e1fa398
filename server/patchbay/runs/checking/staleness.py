"""What would land now, and whether a run's verdict is still about that."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from patchbay.errors import PatchbayError, Problem
from patchbay.landing.combine import Conflict, merge_change
from patchbay.landing.present import Present
from patchbay.records import CheckVerdict, FileChange, FileState, Record
from patchbay.runs.checking.queue import Subject
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.host import Host
from patchbay.store.tables import TreeVerdict

FAILED_BEFORE = Problem("check_failed_before", "The check already failed before this change.")
_NAMES_KEPT = 1000  # The record is sent on every change.


class PresentText:
    """The project as the user has it at this moment, unsaved text included."""

    def __init__(self, host: Host, root: Path) -> None:
        self._host, self._present = host, Present(root, host.editor)
        saved = host.checks.saved_files(root, host.settings(root).settings)
        unsaved = (path for path in self._present.unsaved(None, lambda _: None) if not saved.exclusions.excludes(path))
        self.subject = saved.with_files({path: self._file(path) for path in unsaved})

    def once_landed(self, record: Record) -> Subject:
        """With the run's undecided hunks. Raises Conflict."""
        undecided = record.hunk_ids("pending", "conflict")
        changes = load_proposal(self._host.store, record.id).select(undecided, record.hunk_ids("applied"))
        return replace(self._with(changes, [*record.ignored, *record.vouched]), installed=record.installed)

    def without(self, record: Record, but: Iterable[str] = ()) -> Subject:
        """As if nothing of the run had landed, `but` all of it in those files. Raises Conflict."""
        proposal, applied, kept = load_proposal(self._host.store, record.id), record.hunk_ids("applied"), set(but)
        undecided = proposal.select(record.hunk_ids("pending", "conflict"), applied)
        changes = [change.reversed() for change in proposal.select(applied) if change.path not in kept]
        changes += [change for change in undecided if change.path in kept]
        return self._with(changes, [*kept.intersection(record.ignored), *record.vouched])

    def _with(self, changes: Sequence[FileChange], ignored: Iterable[str]) -> Subject:
        """An `ignored` file of the change is no part of the saved files, even once it has landed."""
        files = {path: self._file(path) for path in ignored} | dict.fromkeys(change.source for change in changes)
        for change in changes:
            files[change.path] = merge_change(change, self._file(change.source))
            if change.renamed_from and self._file(change.path) not in (None, files[change.path]):
                raise Conflict(change.path)
        return self.subject.with_files(files)

    def _file(self, path: str) -> FileState | None:
        return self._present.file(path).newest


def renew_verdicts(host: Host, records: Iterable[Record]) -> list[Record]:
    """Have each verdict say what holds now. Returns the records whose verdict has changed by that."""
    present, changed = cache(lambda root: PresentText(host, Path(root))), []
    for record in records:
        verdict = record.verification
        if verdict is None or verdict.state not in ("passed", "failed") or (record.parent and record.superseded):
            continue
        try:
            record.verification = _renewed(host, record, verdict, present(record.project))
        except (PatchbayError, OSError) as error:  # A conflict, or what would land cannot be found out.
            paths = list(error.paths) if isinstance(error, Conflict) else []
            record.verification = replace(verdict, stale=True, changed_since=paths)
        changed += [record] if record.verification != verdict else []
    return changed


def with_result(verdict: CheckVerdict, subject: Subject, result: TreeVerdict) -> CheckVerdict:
    """The run's verdict, once that is known of its tree."""
    basis = subject.basis._replace(time=result.time, moment=verdict.basis.moment)
    return CheckVerdict(
        result.state, verdict.attempts, result.output, revision=verdict.revision, flaky=result.flaky, basis=basis
    )


def failed_without(host: Host, record: Record, present: PresentText) -> bool | None:
    """Whether the check fails without the run's change, if that is known."""
    with suppress(PatchbayError):
        if known := host.store.verdicts.get(present.without(record).key):
            return known.state == "failed"
    return None


def _renewed(host: Host, record: Record, verdict: CheckVerdict, present: PresentText) -> CheckVerdict:
    if record.superseded:
        return replace(verdict, stale=True)
    subject = present.once_landed(record)
    then, now = verdict.basis, subject.basis
    # An editor may have a check that the terminal knows nothing of.
    has_other_check = subject.settings.verify.command and then.settings != now.settings
    holds = (then.tree, then.surroundings) == (now.tree, now.surroundings) and not has_other_check
    known = host.store.verdicts.get(subject.key) if holds or record.undecided_ids() else None
    if known and (not holds or (known.time > then.time and known.state != verdict.state)):
        record.drop_warnings("withheld", "check_cannot_run", "check_failed_before", "check_fails")
        failed_before = failed_without(host, record, present)
        record.warn(
            *([FAILED_BEFORE] if failed_before and known.state == "failed" else []), *known.obstacles_for(record.id)
        )
        return replace(with_result(verdict, subject, known), revision=record.revision, failed_before=failed_before)
    changed = [] if then.tree == now.tree else host.checks.trees(subject.root).changed_since(then.tree, subject.tree)
    return replace(verdict, stale=not holds, changed_since=changed[:_NAMES_KEPT])
