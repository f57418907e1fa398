"""Finishing a session: each run's change, as it now is in the saved files, becomes a commit on the branch."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from patchbay.errors import PatchbayError, Problem, Remedy, UsageError
from patchbay.git.commits import message_to_amend, subject_to_fix_up, with_trailers
from patchbay.git.repository import Repository
from patchbay.landing.evidence import Presence, Traces
from patchbay.landing.finishing.commit_plan import CommitPlan, CommitPlanner, SecretFinder, Surprise, UncommittedFiles
from patchbay.landing.finishing.lineage import LandedChange
from patchbay.landing.finishing.report import FinishOptions, FinishOutcome
from patchbay.landing.present import Present
from patchbay.records import FileChange
from patchbay.text.tracking.shares import Batch, Doubt

_DOUBTS: Mapping[Doubt, str] = {
    "rests_on_yours": "The change rests on your uncommitted lines in {}.",
    "crossed": "You have rewritten or removed part of the change together with the code around it, in {}.",
    "torn": "Without your other edits, {} would be broken.",
    "moved": "You have moved lines of the change from {}.",
}
_SURPRISES: Mapping[Surprise, str] = {
    "only_yours": "Only your own text stands where the change was, in {}.",
    "secret": "You have added what looks like a key or a password to the change, in {}.",
    "ignored": "Git ignores {}, which the commit would add.",
}


@dataclass(eq=False)
class SessionRun:
    """A run's unfinished landings. One that comes with a `problem` is held back; finishing sets the rest."""

    id: str
    message: str
    trailers: Sequence[str]
    changes: Sequence[LandedChange]
    is_applied: bool = True  # Some of its hunks are still applied.
    amendments: Sequence[FileChange] = ()
    problem: Problem | None = None
    outcome: FinishOutcome = "waiting"
    commit: str | None = None

    @property
    def paths(self) -> set[str]:
        return {path for landed in self.changes for path in (landed.change.source, landed.change.path)}

    def message_for(self, changes: Sequence[FileChange]) -> str:
        """After an undo of some hunks, the commit holds either the others or, if they were committed, the undo."""
        last = [landed for landed in self.changes if landed.order == self.changes[-1].order and landed.undoes]
        if self.is_applied and last and Traces(changes).take((landed.change for landed in last), Presence.MOST):
            return f"Take back part of: {self.message}"
        return self.message


@dataclass(frozen=True)
class BranchCommit:
    """A commit with no runs holds the user's lines that the next commit rests on. In a preview it has no `id`."""

    runs: list[str]
    message: str
    changes: Sequence[FileChange]
    id: str | None


def finish(
    repository: Repository, runs: Sequence[SessionRun], options: FinishOptions, present: Present
) -> list[BranchCommit]:
    """Commit the runs, oldest first."""
    options = _checked(repository, options)
    if all(run.problem for run in runs):
        return []
    if operation := repository.operation_under_way():
        under_way = Problem("failed", f"A {operation} is in progress. Complete or abort it, then finish the session.")
        for run in runs:
            run.problem = run.problem or under_way
        return []
    uncommitted = UncommittedFiles(repository, present)
    # To squash, the runs are first rehearsed one by one: that tells which of them can go ahead.
    one_by_one = _Finishing(repository, runs, options, uncommitted, is_rehearsal=options.preview or options.squash)
    for index, run in enumerate(runs):
        if run.problem is None:
            one_by_one.settle([run], later=runs[index + 1 :])
    if not options.squash or not (ready := [run for run in runs if run.outcome == "committed"]):
        return one_by_one.commits
    together = _Finishing(repository, runs, options, uncommitted, is_rehearsal=options.preview)
    together.settle(ready, later=())
    return together.commits


def _checked(repository: Repository, options: FinishOptions) -> FinishOptions:
    """With `amend` and `fixup` there is one commit, whose message comes from the commit that they name."""
    if both := sorted({*options.add} & {*options.omit}):
        raise UsageError(f"{both[0]} is in both `add` and `omit`. Choose one.")
    if options.amend and options.fixup is not None:
        raise UsageError("`amend` and `fixup` cannot be used together. Choose one.")
    if not options.is_folded:
        return options
    given = "\n\n".join(options.messages.values()) or options.message
    if options.fixup is None:
        earlier = message_to_amend(repository)
        return replace(options, squash=True, message=given or earlier, messages={})
    message = f"fixup! {subject_to_fix_up(repository, options.fixup)}\n\n{given or ''}"
    return replace(options, squash=True, message=message, messages={})


class _Finishing:
    def __init__(
        self,
        repository: Repository,
        runs: Sequence[SessionRun],
        options: FinishOptions,
        uncommitted: UncommittedFiles,
        is_rehearsal: bool,
    ) -> None:
        self.commits: list[BranchCommit] = []
        self._runs, self._options, self._is_rehearsal, self._unsaved = runs, options, is_rehearsal, uncommitted.unsaved
        changes = [landed for run in runs for landed in run.changes]
        secrets = SecretFinder(os.environ, (change for run in runs for change in run.amendments))
        self._planner = CommitPlanner(repository, changes, uncommitted, secrets, is_rehearsal)

    def settle(self, runs: Sequence[SessionRun], later: Sequence[SessionRun]) -> None:
        """Give the runs their outcome, by one commit if anything is left of them."""
        later_ids = {run.id for run in later}
        waiting = [run for run in self._runs if run.problem and run.id not in later_ids]
        batch = Batch({run.id for run in runs}, {run.id for run in waiting}, later_ids, self._options.omit)
        paths, problem, made = {path for run in runs for path in run.paths}, None, len(self.commits)
        outcome: FinishOutcome = "waiting"
        try:
            saved = self._planner.saved(paths)
            try:
                outcome = self._commit(runs, batch, waiting)
            except PatchbayError:
                if self._planner.saved(paths) == saved:
                    raise
                # A hook reformatted the files and then failed, to have them added again.
                outcome = self._commit(runs, batch, waiting)
        except PatchbayError as error:
            problem = error.problem
        for run in runs:
            run.outcome, run.problem = outcome, problem
            run.commit = self.commits[-1].id if outcome == "committed" and len(self.commits) > made else None

    def _commit(self, runs: Sequence[SessionRun], batch: Batch, waiting: Sequence[SessionRun]) -> FinishOutcome:
        plan = self._planner.plan(batch)
        if plan.is_empty:
            was_committed = any(share.text.was_committed for share in plan.shares.values())
            return "already_committed" if was_committed else "discarded"
        self._check(plan, waiting)
        given = self._options.messages.get(runs[0].id) if len(runs) == 1 else None
        given = given or self._options.message
        if not self._options.is_folded and (underneath := plan.underneath):
            # The user's message may be the only one that their commit-msg hook lets through.
            self._make([], with_trailers(given or f"Update {', '.join(c.path for c in underneath)}", []), underneath)
        trailers = [trailer for run in runs for trailer in run.trailers]
        changes = plan.combined if self._options.is_folded else plan.changes
        message = with_trailers(given or self._message(runs, changes), trailers)
        is_made = self._make([run.id for run in runs], message, changes)
        plan.mark_committed()
        return "committed" if is_made else "already_committed"

    def _check(self, plan: CommitPlan, waiting: Sequence[SessionRun]) -> None:
        for share in plan.shares.values():
            # A waiting run's lines may not be committed as the user's, nor its file be moved away from under it.
            needs_whole_file = share.own and (share.own.renamed_from or not share.own.after)
            needs_whole_file = needs_whole_file or (share.underneath and not share.underneath.before)
            names = {share.own.source, share.own.path} if share.own and needs_whole_file else set()
            if follows := share.text.follows or next((run.id for run in waiting if names and names & run.paths), None):
                message = f"It follows run {follows} in {share.path}. Finish that one first."
                raise PatchbayError(message, "follows_another_run")
        if unsaved := sorted({arrival.path for _, arrival in plan.moves} & self._unsaved.keys()):
            raise PatchbayError(
                f"Lines of the change are now in {', '.join(unsaved)}. Save, then finish again.", "unsaved"
            )
        decided = {*self._options.add, *self._options.omit}
        if surprises := {path: plan.surprises[path] for path in sorted(plan.surprises.keys() - decided)}:
            raise _add_or_omit(surprises)
        if (doubts := plan.doubts()) and not self._options.include_mine:
            said = " ".join(_DOUBTS[doubt].format(", ".join(paths)) for doubt, paths in doubts.items())
            raise PatchbayError(f"{said} Commit your part first, or include your lines.", "needs_your_lines")

    def _make(self, runs: list[str], message: str, changes: Sequence[FileChange]) -> bool:
        commit = self._planner.branch.commit(changes, message, self._options.hooks, self._options.amend)
        if is_made := bool(commit or self._is_rehearsal):
            self.commits.append(BranchCommit(runs, message, changes, commit))
        return is_made

    def _message(self, runs: Sequence[SessionRun], changes: Sequence[FileChange]) -> str:
        messages = [self._options.messages.get(run.id) or run.message_for(changes) for run in runs]
        subjects = [message.partition("\n")[0] for message in messages]
        listed = [f"{subjects[0]}, and {len(runs) - 1} more", "", *(f"- {subject}" for subject in subjects)]
        return messages[0] if len(runs) == 1 else "\n".join(listed)


def _add_or_omit(surprises: Mapping[str, Surprise]) -> PatchbayError:
    """The error quotes nothing from the files. Secrets come first and alone, so no button adds one with other work."""
    surprises = {path: kind for path, kind in surprises.items() if kind == "secret"} or surprises
    paths = {kind: [path for path in surprises if surprises[path] == kind] for kind in _SURPRISES}
    said = " ".join(words.format(", ".join(paths[kind])) for kind, words in _SURPRISES.items() if paths[kind])
    remedies = (
        Remedy("Commit It Too", "patchbay.finishSession", {"add": list(surprises)}),
        Remedy("Commit Without It", "patchbay.finishSession", {"omit": list(surprises)}),
    )
    advice = "Commit that part too, or commit the run without it."
    return PatchbayError(f"{said} {advice}", "add_or_omit", remedies)
