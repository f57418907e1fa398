"""Accepting a proposal onto a branch of its own: one checked commit, and nothing in the user's files."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from patchbay.errors import Cancelled, NotNow, PatchbayError, Problem, Remedy, UsageError
from patchbay.git.commits import with_trailers
from patchbay.git.other_branch import branch_moved, check_branch_name, check_not_checked_out, commit_on, push_command
from patchbay.git.repository import Repository, in_gits_spelling
from patchbay.landing.combine import Conflict, change_onto
from patchbay.landing.finishing.branch_files import BranchFiles, files_after, versions_in
from patchbay.landing.finishing.commit_plan import without_own_edits
from patchbay.process.platform.programs import join_command
from patchbay.records import BROKEN_OFF, FileChange, Record
from patchbay.runs.checking.branch import failure_on
from patchbay.runs.checking.queue import OutOfDate
from patchbay.runs.checking.verdict import renew_verdicts
from patchbay.runs.deciding import review, trying
from patchbay.runs.deciding.base import branch_of
from patchbay.runs.deciding.clashes import about_other_changes, runs_in_the_way
from patchbay.runs.deciding.commit_message import message_of, run_of_commit, trailers_of
from patchbay.runs.deciding.proposals import load_proposal, needs_force, rebase_unfinished_work
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.store.tables import Landing
from patchbay.workspace.ignored.kinds import is_dependencies


def accept(
    host: Host,
    run: str,
    hunks: Collection[int] | None = None,
    force: bool = False,
    on_conflict: review.OnConflict = "refuse",
    revision: int | None = None,
    branch: str | None = None,
) -> Record:
    """On `branch`, else on the branch that the run works on, else in the user's files."""
    record = find_run(host, run)
    if (branch := branch_of(record) if branch is None else branch) is None:
        return review.accept(host, run, hunks, force, on_conflict, revision)
    try:
        repository = repository_for(Path(record.project), branch)
        if force and record.status in BROKEN_OFF:
            record = review.change_run(host, run, partial(review.take_up, host))
        review.check_revision(record, revision)
        return _Committing(host, repository, record, branch, review.open_hunks(record, hunks, "accept"), force).commit()
    except UsageError:
        raise
    except NotNow as error:
        return record.refusing(error.problem)
    except (Cancelled, OutOfDate):
        return find_run(host, run).refusing("The check was stopped, so nothing was committed.")
    except PatchbayError as error:
        record.failure = error.problem
        return host.publish(record)


def repository_for(root: Path, branch: str) -> Repository:
    """Raises UsageError unless there can be such a branch."""
    if (repository := Repository.at(root)) is None or repository.head() is None:
        raise UsageError(f"A branch needs a git repository with a commit, and {root} is none. Leave `branch` out.")
    check_branch_name(repository, branch)
    return repository


class _Committing:
    """The project is not held during the check, so the run and the branch are looked at again afterwards."""

    def __init__(
        self, host: Host, repository: Repository, record: Record, branch: str, hunks: set[int], force: bool
    ) -> None:
        self._host, self._repository, self._record, self._branch = host, repository, record, branch
        self._hunks, self._force = hunks, force
        self._again = {"id": record.id, "branch": branch}
        self._again_with_force = Remedy("Commit Anyway", "patchbay.accept", {**self._again, "force": True})
        if hunks != record.undecided_ids():
            self._again_with_force.argument["hunks"] = sorted(hunks)

    def commit(self) -> Record:
        host, record = self._host, self._record
        self._check_it_may_go()
        self._check_branch_has_not_moved(tip := self._repository.tip(self._branch))
        parent = tip or self._repository.head() or ""
        wanted = load_proposal(host.store, record.id).select(self._hunks, record.hunk_ids("applied"))
        wanted = in_gits_spelling(self._repository, wanted)
        files = BranchFiles(self._repository, versions_in(wanted), is_rehearsal=False)
        changes = self._on_the_branch(wanted if branch_of(record) else self._on_head(wanted), files, parent)
        if not self._force and (output := failure_on(host, record, parent, files_after(changes))):
            record.setback = f"The project's check passes on branch {self._branch}, and fails with your change:{output}"
            message = f"The check passes without this commit, and fails with it. Your own edits do not count.{output}"
            raise PatchbayError(message, "check_fails", [self._back_to_the_agent, self._again_with_force])
        return review.change_run(host, record.id, partial(self._make, changes, files, tip, parent))

    @property
    def _back_to_the_agent(self) -> Remedy:
        return Remedy("Send It Back to Its Agent", "patchbay.refine", self._again)

    def _check_it_may_go(self) -> None:
        host, record, branch = self._host, self._record, self._branch
        if record.status in BROKEN_OFF:
            raise NotNow(needs_force(record).message, "needs_force", [self._again_with_force])
        if branch == self._repository.branch():
            raise NotNow(f"You are on {branch}. Accept the run without `branch`, then finish.", "other_branch")
        if record.hunk_ids("applied") and record.onto != branch:
            where = f"is on branch {record.onto}" if record.onto else "has landed in your files"
            raise NotNow(f"Part of run {record.id} {where}, so the rest belongs there too.", "other_branch")
        if record.onto not in (None, branch) and branch_of(record) and self._repository.tip(record.onto or ""):
            raise NotNow(f"Run {record.id} rests on branch {record.onto}. Accept it there.", "other_branch")
        if record.onto != branch and set(host.store.turns(record.conversation, ["running"])) - {record.id}:
            raise NotNow(f"A later turn is at work on run {record.id}'s change. Wait for it, or cancel it.")
        check_not_checked_out(self._repository, branch)
        trying.check_can_be_lifted(host, record)

    def _check_branch_has_not_moved(self, tip: str | None) -> None:
        """Since the run began on it, other than by another accepted run. The user is told once."""
        record, host = self._record, self._host
        has_moved = record.onto == self._branch and tip not in (None, record.onto_tip)
        if has_moved and not run_of_commit(host.store, [self._repository.root], tip or ""):
            record.onto_tip = tip
            again = Remedy("Commit on Top of It", "patchbay.accept", self._again)
            raise PatchbayError(str(branch_moved(self._branch)), "branch_moved", [again])

    def _on_head(self, changes: Sequence[FileChange]) -> list[FileChange]:
        own, resting = without_own_edits(self._repository, changes)
        if resting:
            advice = "Commit those first, or accept it in your files."
            raise PatchbayError(
                f"The change rests on uncommitted lines in {', '.join(resting)}. {advice}", "needs_your_lines"
            )
        return own

    def _on_the_branch(self, changes: Sequence[FileChange], files: BranchFiles, parent: str) -> list[FileChange]:
        there, merged, conflicts = files.at(parent, files_after(changes)), [], []
        for change in changes:
            try:
                merged.append(change_onto(change, there.get))
            except Conflict:
                conflicts.append(change)
        if conflicts:
            runs = runs_in_the_way(self._host, self._record, conflicts)
            self._record.setback = "\n\n".join(about_other_changes(self._host, runs)) or None
            by = f", by run {', '.join(runs)}" if runs else ""
            message = f"Branch {self._branch} has other lines in {', '.join(one.path for one in conflicts)}{by}."
            advice = "Have its agent do the task again there, or choose a new branch."
            raise PatchbayError(f"{message} {advice}", "conflict", [self._back_to_the_agent])
        new = [change.path for change in merged if change.after and change.path not in there]
        if not self._force and new and (ignored := ", ".join(sorted(self._repository.ignored(new)))):
            message = f"Git ignores {ignored}, which the commit would add. Reject that hunk, or accept anyway."
            raise PatchbayError(message, "add_or_omit", [self._again_with_force])
        return merged

    def _make(
        self, changes: Sequence[FileChange], files: BranchFiles, tip: str | None, parent: str, now: Record
    ) -> None:
        host, repository, branch = self._host, self._repository, self._branch
        if now.revision != self._record.revision or not self._hunks <= now.undecided_ids():
            raise NotNow(f"Run {now.id} changed during the check, so nothing was committed. Review it again.")
        if repository.tip(branch) != tip:
            raise branch_moved(branch)
        check_not_checked_out(repository, branch)
        entries, git = files.stored(files_after(changes)), host.settings(repository.root).settings.git
        if git.mode == "off":
            raise NotNow("git.mode is off, so Patchbay makes no commits. Set it to session to have them.")
        message = with_trailers(message_of(now, "accept"), trailers_of(now, git.trailers))
        there = repository.committed(parent, entries)
        if tip is None or any(there.get(path) != entry for path, entry in entries.items()):  # Else a crash came after.
            tip = commit_on(repository, branch, parent, entries, message, self._dependencies if git.hooks else None)
        now.onto = now.branch = branch
        now.onto_tip = now.branch_commit = tip
        renew_verdicts(host, [now])  # While it is still undecided, it takes the verdict on that commit.
        self._write_down(now, changes)
        with suppress(PatchbayError):  # It stays tried, and the status says so.
            trying.lift(host, now)
        rebase_unfinished_work(host, now)
        push = join_command(push_command(repository, branch))
        now.warn(Problem("not_pushed", f"It is committed on {branch}, and not pushed. To do that: {push}"))

    def _write_down(self, record: Record, changes: Sequence[FileChange]) -> None:
        store, paths = self._host.store, sorted(files_after(changes))
        landing = Landing(record.id, "accept", sorted(self._hunks), paths, self._branch, self._host.editors_name)
        landing.state, landing.branch_commit = "finished", record.branch_commit
        record.decide(self._hunks, "applied")
        with store.database.transaction():
            store.landings.add(self._repository.root, landing, changes)
            store.save(record)

    def _dependencies(self) -> list[str]:
        listed = self._repository.git.fields("ls-files", "-z", "-o", "-i", "--directory", "--exclude-standard")
        folders = (path.removesuffix("/") for path in listed if path.endswith("/"))
        return [folder for folder in folders if is_dependencies(self._repository.root, folder)]
