"""A run on a terminal, from its start to the user's decision. That may come while the check still runs."""

from __future__ import annotations

import signal
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from patchbay.cli.output import console, errors, print_error, print_styled
from patchbay.cli.progress import spinner_of
from patchbay.cli.runs import (
    as_of_now,
    commit_fails,
    exit_status,
    is_attended,
    print_result,
    print_summary,
    report,
    report_decision,
)
from patchbay.cli.text_editor import edit_and_send
from patchbay.errors import PatchbayError, UsageError
from patchbay.records import Question, Record
from patchbay.runs.listener import StartedRun
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from patchbay.service.service import Service

_SECONDS_BETWEEN_LOOKS = 0.02
_DECISIONS = {"y": "y", "yes": "y", "n": "n", "no": "n"}


def follow(service: Service, run: StartedRun, as_json: bool, is_its_own: bool = True) -> int:
    """Show what comes of it and, on a terminal, ask whether a proposal should land.

    Ctrl+C and SIGTERM cancel a run that this command has started. Any other goes on, and waits for its answers.
    """
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return _Following(service, run, as_json, is_its_own).to_the_end()
    finally:
        signal.signal(signal.SIGTERM, before)


class _Following:
    def __init__(self, service: Service, run: StartedRun, as_json: bool, is_its_own: bool) -> None:
        self._service, self._run, self._as_json, self._spinner = service, run, as_json, spinner_of(service)
        self._is_its_own, self._can_ask = is_its_own, is_attended() and (is_its_own or not as_json)
        # A pipe gets one diff, which is the last.
        self._shows_early = console.is_terminal and not (as_json or console.is_dumb_terminal)
        self._shown: Record | None = None
        self._is_decided = False

    def to_the_end(self) -> int:
        service, run = self._service, self._run
        try:
            while not run.done.is_set():
                self._attend()
        except KeyboardInterrupt:
            if not self._is_its_own:
                raise
            service.cancel(run.record)
            run.done.wait()
        except EOFError:  # Nobody is here to answer.
            return self._leave_it_waiting()
        record = as_of_now(service, run.record) if self._is_decided else run.record
        if not self._as_json:
            self._show(record)
        if run.follow_up:  # Steering from elsewhere came too late for this turn.
            return follow(service, run.follow_up, self._as_json, self._is_its_own)
        if not self._as_json:
            record = replace(record, warnings=[text for text in record.warnings if text not in self._spinner.noticed])
        if self._as_json or record.status != "proposed" or record.error:
            status = report(record, self._as_json)
            has_failed = record.status == "applied" and record.verification and record.verification.state == "failed"
            return int(bool(has_failed) or commit_fails(service, record)) or status
        print_summary(record)
        # To look in on a run is not to turn it down.
        if self._can_ask and (answer := ask_whether_to_land(or_later=not self._is_its_own)):
            return report_decision(service, record, decide(service, record, answer), as_json=False)
        errors.print(f"Nothing has landed. To land it: patchbay accept {record.id}")
        return exit_status(record)

    def _leave_it_waiting(self) -> int:
        record = next(iter(self._spinner.asking.values()), self._run.record)
        if record.question and not (self._as_json or self._can_ask):
            print_open_question(record, record.question)
        return report(record, self._as_json)

    def _attend(self) -> None:
        """Wait for the next thing to show or to ask, and do that."""
        spinner = self._spinner
        if (shown := self._shown) and self._can_decide() and not self._has_news():
            if answer := self._read_decision():
                decided = decide(self._service, shown, answer)
                self._is_decided = not (decided.failure and decided.failure.code == "revision_replaced")
                if decided.error or not self._run.done.is_set():
                    print_summary(decided, brief=True)
        else:
            with spinner.status:
                while not self._has_news():
                    self._run.done.wait(_SECONDS_BETWEEN_LOOKS)
        if record := self._new_revision():
            self._show(record)
        if spinner.asking and not self._can_ask:
            raise EOFError
        for name in list(spinner.asking):
            if (record := spinner.asking.pop(name, None)) and (question := record.question):
                self._ask(record, question)

    def _can_decide(self) -> bool:
        return self._can_ask and self._run.record.review != "apply" and not self._is_decided

    def _has_news(self) -> bool:
        return bool(self._run.done.is_set() or self._spinner.asking or self._new_revision())

    def _new_revision(self) -> Record | None:
        record = self._spinner.saved.get(self._run.record.id)
        is_new = record and record.revision > (self._shown.revision if self._shown else 0)
        return record if self._shows_early and record and is_new and record.undecided_ids() else None

    def _show(self, record: Record) -> None:
        if self._shown is None or self._shown.revision != record.revision:
            if self._shown:
                errors.print("\nThere is a new version of the change:", style="bold yellow")
            print_result(self._service, record)
        self._shown = record

    def _read_decision(self) -> str:
        """Empty if there is news first. Whoever has begun to type is answering about what they saw, so news waits."""
        from prompt_toolkit import PromptSession
        from prompt_toolkit.application import Application
        from prompt_toolkit.output import create_output

        spinner = self._spinner

        def lines() -> list[tuple[str, str]]:
            above = "\n".join([*spinner.check_lines, f"{spinner.doing}. You can decide now, or wait.\n"])
            return [("ansibrightblack", above), ("", "Apply this change? [y/n] ")]

        def make_way(app: Application[str]) -> None:
            if self._has_news() and not (app.current_buffer.text or app.is_done):
                app.exit(result="")

        output = create_output(errors.file)  # type: ignore[arg-type]
        prompt = PromptSession[str](lambda: list(lines()), refresh_interval=0.1, erase_when_done=True, output=output)
        prompt.app.before_render += make_way
        spinner.is_asking_for_decision = True
        try:
            answer = prompt.prompt().strip().lower()
        finally:
            spinner.is_asking_for_decision = False
        return _DECISIONS.get(answer, "")

    def _ask(self, record: Record, question: Question) -> None:
        print_question(question)
        while self._spinner.saved[record.id].question == question:  # It may be answered elsewhere.
            try:
                return answer_with(self._service, record, question, errors.input("? ", markup=False).strip())
            except PatchbayError as error:
                print_error(str(error))
        return None


def ask_whether_to_land(or_later: bool) -> str:
    """Gives "y" or "n". Ctrl+D leaves it open, and with `or_later` so does any other word."""
    with suppress(EOFError):
        keys = "y, n, or Enter for later" if or_later else "y/N"
        answer = errors.input(f"Apply this change? [{keys}] ", markup=False)
        return _DECISIONS.get(answer.strip().lower(), "" if or_later else "n")
    return ""


def decide(service: Service, shown: Record, answer: str) -> Record:
    return (service.accept if answer == "y" else service.reject)(shown, revision=shown.revision)


# An agent's question: how it is shown, and what a typed line means as its answer.

_TITLES = {"permission": "Permission", "choice": "Question", "text": "Question", "plan": "Approve the plan?"}
_KEYS = {
    "allow": "y",
    "allow_always": "a",
    "allow_prefix": "p",
    "allow_project": "p",
    "deny": "n",
    "approve": "y",
    "reject": "n",
}
_REFUSALS = {"permission": "deny", "plan": "reject"}  # They go with words, which must never count as consent.
_EDIT_PLAN = "e"
_SPELLED_OUT = {"yes": "y", "always": "a", "no": "n", "edit": _EDIT_PLAN}
_OWN_WORDS = {
    "permission": "Or refuse, and say what to do instead.",
    "choice": "Or answer in your own words.",
    "plan": "Or say what should be different.",
}


def print_question(question: Question, with_text: bool = True) -> None:
    errors.print(f"\n{_TITLES[question.kind]}", style="bold yellow")
    if with_text:
        # A line break of ours would change the look of a command.
        errors.print(with_controls_shown(question.text).rstrip(), soft_wrap=question.kind == "permission")
    labels = {key: option["label"] for key, option in zip(_keys_of(question), question.options, strict=True)}
    if question.kind == "plan":
        labels[_EDIT_PLAN] = "Edit it, then carry it out"
    for key, label in labels.items():
        print_styled((f"  {key}  ", "bold cyan"), with_controls_shown(label))
    if hint := _OWN_WORDS.get(question.kind):
        errors.print(f"  {hint}", style="dim")


def print_open_question(record: Record, question: Question) -> None:
    """With the commands that answer it."""
    errors.print(with_controls_shown(question.text))
    for option in question.options:
        errors.print(with_controls_shown(f"  patchbay answer {record.id} --option {option['id']}  {option['label']}"))
    errors.print(f"  patchbay answer {record.id} -m TEXT")


def _keys_of(question: Question) -> list[str]:
    """What to type for each option."""
    if question.kind in ("permission", "plan"):
        return [_KEYS[option["id"]] for option in question.options]
    return [str(number) for number in range(1, len(question.options) + 1)]


def answer_with(service: Service, record: Record, question: Question, typed: str) -> None:
    """Raises if that is no answer, or if it came too late."""

    def send(option: str | None, text: str | None = None) -> Record:
        if (answered := service.answer(record, option, text, question=question.id)).error:
            raise PatchbayError(answered.error)
        return answered

    key, keys = _SPELLED_OUT.get(typed.lower(), typed.lower()), _keys_of(question)
    if key in keys:
        send(question.options[keys.index(key)]["id"])
    elif question.kind == "plan" and key == _EDIT_PLAN:
        if edit_and_send(question.text, "plan.md", lambda plan: send(None, plan)) is None:
            raise UsageError("The plan is unchanged, and still waits for your answer.")
    elif not typed or (len(typed) == 1 and question.kind in _REFUSALS):
        raise UsageError(f"Answer with {', '.join(keys)} or in words." if keys else "Type your answer.")
    else:
        send(_REFUSALS.get(question.kind), typed)
