"""A run on a terminal: its progress, its questions, its result, and whether to land it."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace

from rich.status import Status
from rich.text import Text

from patchbay.cli.context import root_here
from patchbay.cli.output import console, errors, print_diff, print_error, print_json, print_warning
from patchbay.cli.questions import answer_with, print_question
from patchbay.errors import PatchbayError
from patchbay.records import OutputKind, Question, Record
from patchbay.runs.checking.judge import is_approved
from patchbay.runs.deciding.proposals import load_proposal
from patchbay.runs.host import Host, Listener
from patchbay.runs.run import Run
from patchbay.service.report import findings, headline
from patchbay.service.service import Service
from patchbay.text.printable import with_controls_shown

_SECONDS_BETWEEN_LOOKS = 0.05


class Spinner(Listener):
    """Shown only on a terminal."""

    def __init__(self) -> None:
        self.status = Status("Starting", console=errors)
        self.asking: dict[str, Record] = {}  # The runs that wait for an answer. In a race there may be several.
        self.noticed: set[str] = set()

    def changed(self, record: Record) -> None:
        if record.question:
            self.asking[record.id] = record
        else:
            self.asking.pop(record.id, None)

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        if kind == "tool" and errors.is_terminal:
            errors.print(f"  {with_controls_shown(text).strip()[:200]}", style="dim")

    def notice(self, run: str, text: str) -> None:
        if text not in self.noticed:
            self.noticed.add(text)
            print_warning(text)

    def stage(self, run: str, text: str) -> None:
        self.status.update(Text(with_controls_shown(text)))


def service_with(spinner: Spinner | None = None) -> Service:
    return Service(Host(listener=spinner or Spinner()))


def is_attended() -> bool:
    """Whether somebody is there to see a question and to answer it."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def follow(service: Service, run: Run, as_json: bool) -> int:
    """Wait for it, show what came of it and, on a terminal, ask whether a proposal should land. Ctrl+C cancels."""
    spinner = service.host.listener
    assert isinstance(spinner, Spinner)
    _attend(service, run, spinner)
    if run.follow_up:  # Steering from elsewhere came too late for this turn. The next one lives in this process.
        if not as_json:
            print_result(service.host, run.record)
        return follow(service, run.follow_up, as_json)
    if as_json:
        return report(run.record, as_json)
    record = replace(run.record, warnings=[text for text in run.record.warnings if text not in spinner.noticed])
    print_result(service.host, record)
    if record.status != "proposed" or record.error:
        return report(record, as_json)
    print_summary(record)
    if not is_attended():
        errors.print(f"Nothing has landed. To land it: patchbay accept {record.id}")
        return 0
    decide = service.accept if _confirmed() else service.reject
    return report(decide(record), as_json, brief=True)


def _attend(service: Service, run: Run, spinner: Spinner) -> None:
    """Until the run has ended."""
    try:
        while not run.done.is_set():
            with spinner.status:
                while not (spinner.asking or run.done.wait(_SECONDS_BETWEEN_LOOKS)):
                    pass
            for name in list(spinner.asking):
                if (record := spinner.asking.pop(name, None)) and (question := record.question):
                    _ask(service, record, question)
    except (KeyboardInterrupt, EOFError):
        run.cancel.stop()
        run.done.wait()


def _ask(service: Service, record: Record, question: Question) -> None:
    print_question(question)
    while record.question == question:
        try:
            return answer_with(service, record, question, errors.input("? ", markup=False).strip())
        except PatchbayError as error:
            print_error(str(error))
    return None


def _confirmed() -> bool:
    try:
        return errors.input("Apply this change? [y/N] ", markup=False).strip().lower() in ("y", "yes")
    except EOFError:
        return False


def print_result(host: Host, record: Record) -> None:
    words = with_controls_shown(record.output).rstrip()
    if record.patch:
        if words:  # Not into a pipe, which gets the diff alone, in git's own form.
            errors.print(f"{words}\n")
        print_diff(load_proposal(host.store, record.id).drawn() if console.is_terminal else record.patch)
    elif words and not record.error:
        console.print(words)


def print_summary(record: Record, brief: bool = False) -> None:
    if not brief:
        for warning in record.warnings:
            print_warning(warning)
        if record.verification and not record.verification.passed:
            errors.print(with_controls_shown(record.verification.output[-2000:]).rstrip(), style="dim")
    where = f"Commit {record.commit[:10]} on {record.ref}." if record.commit else ""
    where = f"Commit {record.branch_commit[:10]} on your branch." if record.branch_commit else where
    if record.status != "failed":
        errors.print(
            with_controls_shown(" ".join([headline(record), *(() if brief else findings(record)), where]).rstrip())
        )
    if record.error:
        print_error(record.error)


def report(record: Record, as_json: bool, brief: bool = False) -> int:
    """Print the record, and return the exit status that it calls for."""
    if as_json:
        print_json(record.to_json())
    else:
        print_summary(record, brief)
    unverified = record.status == "proposed" and not is_approved(record)
    return int(bool(record.error or record.status == "cancelled" or unverified))


def add_id_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", help="a run, as `patchbay log` lists it; by default the newest that fits")


def add_hunk_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--hunk", type=int, action="append", help="only this one, as `show` lists it; may be repeated")


def add_yes_option(parser: argparse.ArgumentParser) -> None:
    about = "land the change without asking, unless a check fails"
    parser.add_argument("-y", "--yes", dest="review", action="store_const", const="apply", help=about)


def named_run(service: Service, command: str, run: str | None) -> Record:
    return service.find(command, run or None, [root_here()])
