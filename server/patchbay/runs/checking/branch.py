"""Finishing checks the tree that the branch would get: HEAD with the planned commits, and none of the user's edits."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path

from patchbay.errors import Cancelled, PatchbayError, Problem, Remedy, UsageError
from patchbay.git.repository import Repository
from patchbay.landing.finishing.branch_files import committed_versions, files_after
from patchbay.landing.finishing.report import FinishCheck, FinishOptions, FinishReport
from patchbay.records import FileState, Record
from patchbay.runs.checking.queue import QUICK_CHECK, OutOfDate, Subject, Urgency
from patchbay.runs.checking.verdict import progress_of
from patchbay.runs.deciding.base import branch_of
from patchbay.runs.deciding.session import Rehearsal, RehearsalOutdated, finish_session, rehearse
from patchbay.runs.host import Host
from patchbay.runs.lookup import find_run
from patchbay.store.tables import TreeVerdict

_Files = Mapping[str, FileState | None]
_TRIES = 4
_LINES_TOLD, _LINE_LENGTH = 12, 200


def finish_checked(host: Host, root: Path, options: FinishOptions, check: FinishCheck) -> FinishReport:
    """The project is not locked during the check, so what was checked is compared with what is then committed."""
    try:
        if check == "never" or options.preview or not host.settings(root).settings.verify.command:
            return finish_session(host, root, options)
        held: dict[str, Problem] = {}
        for _ in range(_TRIES):
            with suppress(RehearsalOutdated, OutOfDate):
                rehearsal = rehearse(host, root, options, held)
                if not (waiting := _objections(host, root, rehearsal, options, check)):
                    return finish_session(host, root, options, held, rehearsal)
                held |= waiting
        raise PatchbayError("The files or the branch kept changing during the check. Finish again once they are quiet.")
    except UsageError:
        raise
    except Cancelled:
        return FinishReport(problems=[Problem("failed", "The check was cancelled, so nothing was committed.")])
    except PatchbayError as error:
        return FinishReport(problems=[error.problem])


def tell_if_commit_fails(host: Host, run: Record) -> bool:
    """Check a run that was committed unchecked. Returns whether HEAD fails, which is then the run's warning."""
    with suppress(PatchbayError):
        if not host.settings(Path(run.project)).settings.verify.command or run.accepted_failing or branch_of(run):
            return False
        verdict = _verdict(host, run, {}, run.installed, "Checking the commit")
        if verdict.state == "failed":
            message = f"The check fails on your branch, now that run {run.id} is committed.{end_of(verdict)}"
            run.warn(Problem("check_fails", message, (_show_log(run),)))
            host.listener.notice(host.publish(run).id, message)
            return True
    return False


def _objections(
    host: Host, root: Path, rehearsal: Rehearsal, options: FinishOptions, check: FinishCheck
) -> dict[str, Problem]:
    """The reason for each run that has to wait. Raises PatchbayError to ask whether to wait for a slow check."""
    runs = [find_run(host, run) for commit in rehearsal.commits for run in commit.runs]
    if not runs or any(run.accepted_failing for run in runs):
        return {}
    # An ignored file that is omitted may lie in a folder that the check gets as a build product.
    files, last = {**dict.fromkeys(path for run in runs for path in run.ignored), **_files_after(rehearsal)}, runs[-1]
    installed = next((run.installed for run in reversed(runs) if run.installed), None)
    seconds = host.store.verdicts.last_seconds(root)
    is_slow = check == "ask" and seconds > QUICK_CHECK
    if is_slow and not host.store.verdicts.get(_subject(host, root, files, installed).key):
        message = f"The commits are not checked yet, and the check last took {seconds:.0f} s. Wait for it?"
        wait = _again("Wait for the Check", root, options, check="first")
        raise PatchbayError(message, "slow_check", [wait, _again("Commit Now, Tell Me", root, options, check="after")])
    if (output := failure_on(host, last, None, files, installed)) is None:
        return {}
    said = "The check passes on your branch, and would fail with these commits. Your uncommitted edits do not count."
    remedies = (_show_log(last), _again("Commit Anyway", root, options, force=True))
    with_the_others = Problem("check_fails", f"It waits with run {last.id}, as the check fails with them.", remedies)
    problem = Problem("check_fails", f"{said} Mend that, or commit anyway.{output}", remedies)
    return {run.id: with_the_others for run in runs} | {last.id: problem}


def failure_on(host: Host, run: Record, commit: str | None, files: _Files, installed: str | None = None) -> str | None:
    """The end of the check's output, if it passes on that commit, by default HEAD, and fails with those files."""
    if not host.settings(Path(run.project)).settings.verify.command:
        return None
    verdict = _verdict(host, run, files, installed or run.installed, "Checking what the branch would get", commit)
    if verdict.state == "not_checked":
        host.listener.notice(run.id, f"The commit of run {run.id} is not checked.{end_of(verdict)}")
    if verdict.state != "failed":
        return None
    if _verdict(host, run, {}, None, "The check failed: trying the branch as it is", commit).state != "passed":
        host.listener.notice(run.id, f"The check fails with run {run.id}, but did not pass before it either.")
        return None
    return end_of(verdict) or " "


def _verdict(
    host: Host, run: Record, files: _Files, installed: str | None, doing: str, commit: str | None = None
) -> TreeVerdict:
    """The verdict on that commit, by default HEAD, with those files laid over it."""
    root = Path(run.project)
    with host.checks.wanted_for(run.id, host.leaving) as cancel, progress_of(host, run) as progress:
        progress.doing = doing
        try:
            return host.checks.verdict(
                host.store, lambda: _subject(host, root, files, installed, commit), Urgency.ASKED, cancel, progress
            )[1]
        except (Cancelled, OutOfDate):
            raise
        except PatchbayError as error:
            return TreeVerdict("not_checked", str(error))


def _subject(host: Host, root: Path, files: _Files, installed: str | None, commit: str | None = None) -> Subject:
    saved = host.checks.saved_files(root, host.settings(root).settings)
    return replace(saved.with_files({**committed_versions(Repository(root), commit), **files}), installed=installed)


def _files_after(rehearsal: Rehearsal) -> _Files:
    return {path: state for commit in rehearsal.commits for path, state in files_after(commit.changes).items()}


def _again(title: str, root: Path, options: FinishOptions, **more: object) -> Remedy:
    given = {name: value for name, value in asdict(options).items() if value and name != "hooks"}
    given = {name: list(value) if isinstance(value, tuple) else value for name, value in given.items()}
    return Remedy(title, "patchbay.finishSession", {"uri": root.as_uri(), **given, **more})


def _show_log(run: Record) -> Remedy:
    return Remedy("Show the Check's Output", "patchbay.show", {"id": run.id, "what": "log"})


def end_of(verdict: TreeVerdict) -> str:
    return "".join(f"\n{line[:_LINE_LENGTH]}" for line in verdict.output.strip().splitlines()[-_LINES_TOLD:])
