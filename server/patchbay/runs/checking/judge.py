"""A run's change is proposed, judged by the check and then by the reviewer, and mended while that may help."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from patchbay.backends.interface import User
from patchbay.errors import Cancelled, PatchbayError, Problem, Remedy, Stopped
from patchbay.landing.combine import comparable_lines, text_of, with_lines
from patchbay.landing.intent import damage_in, restored
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.records import Feedback, FileChange, FileState
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.agents_try import verdict_on_its_text
from patchbay.runs.checking.check import CheckCommands
from patchbay.runs.checking.feedback import read_feedback, review_prompt
from patchbay.runs.checking.queue import Urgency
from patchbay.runs.checking.verdict import CheckFailure, check_proposal, start_checking
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.proposing import propose
from patchbay.runs.run import Run
from patchbay.settings.trust import choose_check, chosen_check
from patchbay.text.models.quoting import fenced, patch_for_models
from patchbay.text.notebooks.notebook import notebook_in
from patchbay.text.printable import printable
from patchbay.text.tracking.gate import formatted_within
from patchbay.workspace.check_folder import keep_installed
from patchbay.workspace.copy import Copy

# A repair turn. It takes the objection and the copy's changes, and gives the changes after the turn.
Mend = Callable[[str, Sequence[FileChange]], list[FileChange]]
_LOOK_AGAIN = 0.1  # Seconds.
_EARLIER_OUTPUT_TOLD = 4000  # Characters.


class Judge:
    """Made before the copy, so that a reviewer that is not ready fails the run before anything is spent."""

    def __init__(self, run: Run) -> None:
        self._run, self._verify = run, run.settings.verify
        reviewer = self._verify.reviewer if run.request.kind != "ask" else None
        self._reviewer = Assignment.of(run, reviewer).check_ready() if reviewer else None
        self._failure: CheckFailure | None = None  # Of the last attempt.
        self.held_back = self._reviewer.backend.held_back if self._reviewer else ()
        if self._verify.command and run.request.kind != "ask":
            in_background(lambda: run.host.checks.prepare(run.host.store, run.request.root, run.settings))

    def judged(self, copy: Copy, changes: list[FileChange], mend: Mend) -> list[FileChange]:
        """The changes after up to `verify.attempts`. A repair that breaks off, or a decision, ends the attempts."""
        run, attempts = self._run, self._verify.attempts
        is_last = False
        for attempt in range(1, attempts + 1):
            is_last |= attempt == attempts
            if not (run.record.hunks or run.inheritance.is_changed_by(changes)):
                break
            if as_landed := [new for new, old in zip(restored(changes), changes, strict=True) if new != old]:
                copy.apply(as_landed)  # The formatter and the agent are to see what would land.
                changes = copy.changes()
            changes = formatted(run, copy, changes)
            if not self.propose_and_check(copy, changes, attempt):
                break
            objection = self.objection(copy, changes, may_be_mended=not is_last)
            if objection is None or is_last or run.is_decided():
                break
            run.stage(f"{run.record.backend} is repairing it (attempt {attempt + 1} of {attempts})")
            try:
                with run.repairing():
                    earlier, changes = changes, mend(objection, changes)
            except PatchbayError as error:
                run.warn(f"The repair broke off, so this is the attempt before it. {error}")
                break
            # It was told that the check failed before, and has left that alone. Asking again would only cost.
            is_last = changes == earlier and self._failure is not None and self._failure.before is not None
        return changes

    def propose_and_check(
        self, copy: Copy | None, changes: Sequence[FileChange], attempt: int = 1, patience: float = math.inf
    ) -> bool:
        """Returns whether there is a proposal to judge further. After `patience` seconds the check goes on alone."""
        run, self._failure = self._run, None
        if not propose(run, changes, copy):
            return False
        if not self._verify.command:
            if run.parent is None:
                _offer_a_check(run)
            return True
        run.flush()
        start_checking(run.host, run.record, attempt)  # The diff is shown from here on.
        cancel, deadline = Cancel(), time.monotonic() + patience

        def check() -> CheckFailure | None:
            return check_proposal(run.host, run.record, Urgency.NEW_CHANGE, cancel)

        with run.timeout_paused(), run.cancel.on_stop(lambda: cancel.stop(run.cancel.reason)):
            with suppress(PatchbayError, OSError):  # The check then says what it misses.
                run.note_installed(keep_installed(copy) if copy else None)
            checking = in_background(check, finish_before_exit=True)
            while not wait([checking], _LOOK_AGAIN).done:
                if not run.lands_by_itself() and (time.monotonic() > deadline or run.holds_up_next_turn()):
                    return False
        self._failure = checking.result()
        return True

    def objection(self, copy: Copy, changes: Sequence[FileChange], may_be_mended: bool = False) -> str | None:
        """What another attempt should be told, or None if there is no call for one."""
        run = self._run
        if run.is_decided():
            return None
        if (verdict := run.record.verification) and not verdict.passed:
            failure = self._failure and may_be_mended and self._as_the_agent_has_it(self._failure, copy)
            return _about(failure) if failure else None
        if damage := damage_in(changes):
            return f"Your change is in the files, but it cannot be used. {damage}"
        return self._review(self._reviewer, copy, changes) if self._reviewer else None

    def _as_the_agent_has_it(self, failure: CheckFailure, copy: Copy) -> CheckFailure | None:
        """The user has typed on, and half a line can fail any check. The agent can mend only what fails in its copy."""
        run, host = self._run, self._run.host
        changes = load_proposal(host.store, run.record.id).changes
        try:
            subject, result = verdict_on_its_text(run, copy, changes, "Trying it on the text that the agent had")
        except Stopped:
            return None
        except PatchbayError:
            return failure
        if result.state == "failed":
            return replace(failure, output=result.output)
        checked = run.record.verification.basis.tree if run.record.verification else ""
        if result.state == "passed" and (paths := host.checks.trees(subject.root).changed_since(checked, subject.tree)):
            again = Remedy("Do It Again on the Present Text", "patchbay.refine", {"id": run.record.id})
            message = f"The check passes on the text that the agent had, and fails with your edits to {_some(paths)}."
            run.warn(Problem("check_fails", message, (again,)))
        return None

    def _review(self, reviewer: Assignment, copy: Copy, changes: Sequence[FileChange]) -> str | None:
        run, record = self._run, self._run.record
        run.host.publish(record)
        run.stage(f"Asking {reviewer.name} for a review")
        goal = "\n\n".join([run.request.prompt, *run.request.feedback])
        checked = record.verification.output if record.verification else None
        prompt = review_prompt(goal, patch_for_models(changes), record.structured, checked)
        turn = replace(reviewer.turn(copy, prompt), read_only=True, run_check=None, user=User())
        try:
            with copy.scratch_writes():
                feedback = read_feedback(reviewer.once(copy, turn).outcome)
        except PatchbayError as error:  # The change is paid for, and can still be reviewed by hand.
            feedback = Feedback(False, "unknown", None, run.told(error.problem).message)
        run.note_feedback(feedback := replace(feedback, feedback=printable(feedback.feedback)))
        if feedback.stop or feedback.validity == "unknown":
            return None
        return f"Your change is in the files, but a reviewer does not accept it yet:\n{feedback.feedback}"


def _about(failure: CheckFailure) -> str:
    words = f"Your change is in the files, but the project's check fails:\n{fenced(failure.output)}"
    if failure.before is None:
        return words
    how = "in the same way." if failure.before == failure.output else "like this:"
    quoted = "" if failure.before == failure.output else f"\n{fenced(failure.before[-_EARLIER_OUTPUT_TOLD:])}"
    advice = "Mend what your change or your task accounts for, and leave the other failures alone."
    return f"{words}\n\nIt already failed before your change, {how}{quoted}\n{advice}"


def _some(paths: Sequence[str]) -> str:
    return ", ".join(paths[:5]) + (" and others" if paths[5:] else "")


# Running the project's formatter on a change, and keeping only what it does to the lines of that change.

_OUTPUT_TOLD = 1000  # Characters.


def formatted(run: Run, copy: Copy, changes: list[FileChange]) -> list[FileChange]:
    """The copy's changes afterwards. A formatter that fails is a warning."""
    verify = run.settings.verify
    if not (verify.format and changes):
        return changes
    run.stage("Formatting the change")
    try:
        with copy.scratch_writes():
            ran = CheckCommands.in_copy(copy, verify, run.cancel).run(verify.format)
            results = [copy.read(change.path) for change in changes]
    except Cancelled:
        raise
    except PatchbayError as error:
        run.warn(f"verify.format broke off, so the change is not formatted. {error}")
        return changes
    # pre-commit, among others, exits with 1 whenever it has changed a file.
    if not ran.passed and results == [change.after for change in changes]:
        run.warn(f"verify.format failed, so the change is not formatted: {ran.output[-_OUTPUT_TOLD:].strip()}")
    for change, result in zip(changes, results, strict=True):
        if result != change.after and (state := _within_the_change(change, result)):
            copy.write(change.path, state)
    return copy.changes()


def _within_the_change(change: FileChange, result: FileState | None) -> FileState | None:
    """The formatter's edits that touch the change, each in full: a sorted import moves, a call keeps its bracket."""
    if change.after is None or not (text_of(change.after) and text_of(result)):
        return None
    if notebook_in(change.path, change.after):  # Parts of two layouts of its JSON do not fit together.
        return None
    lines = formatted_within(change.path, *map(comparable_lines, (change.before, change.after, result)))
    return with_lines(change.after, lines, change.path)


# Recognising a project's usual check, and offering it once.

# A file, what it must hold, and the check that this suggests. The project's own choice comes before a guess.
_CHECKS = (
    ("Makefile", r"(?m)^test\s*:(?!=)", "make test"),
    ("build/meson-info/intro-tests.json", '"name"', "meson test -C build"),
    ("build/CTestTestfile.cmake", "", "cmake --build build && ctest --test-dir build --output-on-failure"),
    ("package.json", r'"test"\s*:\s*"(?!echo )', "npm test"),
    ("Cargo.toml", "", "cargo test --offline"),
    ("go.mod", "", "go test ./..."),
    ("pom.xml", "", "mvn --offline test"),
    ("gradlew", "", "./gradlew --offline test"),
    ("mix.exs", "", "mix test"),
    *((name, "pytest", "pytest -q") for name in ("pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini")),
    *((name, "", "pytest -q") for name in ("conftest.py", "test_*.py", "tests/test_*.py")),
)
_RUNNERS = {"pnpm-*.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock*": "bun"}


def suggest_check(root: Path) -> str | None:
    """A command that would run the project's tests, judged by its files. Nothing is run."""
    for pattern, content, command in _CHECKS:
        for path in root.glob(pattern):
            try:
                if path.is_file() and re.search(content, path.read_text(encoding="utf-8", errors="replace")):
                    return _by_its_own_runner(root, command)
            except OSError:
                continue
    return None


def _by_its_own_runner(root: Path, command: str) -> str:
    if command != "npm test":
        return command
    named = re.search(
        r'"packageManager"\s*:\s*"(pnpm|yarn|bun)@', (root / "package.json").read_text("utf-8", "replace")
    )
    by_files = (runner for pattern, runner in _RUNNERS.items() if any(root.glob(pattern)))
    runner = named[1] if named else next(by_files, "npm")
    return "bun run test" if runner == "bun" else f"{runner} test"  # `bun test` would skip the script.


def _offer_a_check(run: Run) -> None:
    """Suggest a check on a run that has a change, if the project has none."""
    root = run.request.root
    if chosen_check(root) is not None or not (command := suggest_check(root)):
        return
    with suppress(PatchbayError):  # An offer that cannot be noted would be made on every run.
        choose_check(root, "")
        use = Remedy(f"Use {command} as the Check", "patchbay.check", {"id": run.record.id, "use": command})
        message = f"Nothing has tested this change. `patchbay check --use '{command}'` tests it, and every later one."
        run.warn(Problem("no_check", message, (use,)))
