"""`patchbay run`: an agent's own terminal interface, and the review after it."""

from __future__ import annotations

import argparse
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from patchbay.cli.commands.tasks import add_conversation_option
from patchbay.cli.following import ask_whether_to_land, decide
from patchbay.cli.output import errors, print_warning
from patchbay.cli.progress import Spinner, service_with
from patchbay.cli.runs import add_yes_option, as_of_now, is_attended, print_result, print_summary, root_here
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.process.child import Child
from patchbay.process.platform.job_control import stopping_with_program
from patchbay.records import OutputKind, Record
from patchbay.runs.request import Request
from patchbay.service.replies import TerminalStart
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from patchbay.service.service import Service

_FOR_THE_PROGRAM = ("SIGINT", "SIGQUIT", "SIGBREAK")  # The terminal sends these to all of us.
_ENDING = ("SIGHUP", "SIGTERM")


class _Stages(Spinner):
    """After the program, it prints lines: a spinner would fail in a terminal that has been closed."""

    is_after_program = False

    def stage(self, run: str, text: str) -> None:
        super().stage(run, text)
        if self.is_after_program:
            with suppress(OSError):
                errors.print(with_controls_shown(text), style="dim")

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        if self.is_after_program:
            with suppress(OSError):
                errors.print(with_controls_shown(text).rstrip(), style="dim")


def run_arguments(parser: argparse.ArgumentParser) -> None:
    about = "claude_code, codex, opencode or aider; by default the `backend` setting"
    parser.add_argument("backend", nargs="?", help=about)
    add_conversation_option(parser)
    add_yes_option(parser)


def run_command(args: argparse.Namespace) -> int:
    """Start an agent's own terminal interface, or any command, in a copy. What it changes becomes a proposal.

    After `--` come more arguments for BACKEND's program or, without a BACKEND, the whole command.
    """
    root, spinner = root_here(), _Stages()
    with closing(service_with(spinner)) as service:
        request = Request(root, "", backend=args.backend, review=args.review, conversation=args.conversation)
        with spinner.status:
            start = service.open_terminal(request.started_in(Path.cwd()), args.passed_on)
        ending = Cancel()
        with _handling(_ENDING, lambda: in_background(ending.stop)):
            with _handling(_FOR_THE_PROGRAM, lambda: None):
                status = _attend(service, root, start, ending)
            spinner.is_after_program = True
            records = service.close_terminal(root, status)
        with suppress(OSError):  # The terminal may be gone.
            if not records and spinner.saved:  # The engine has ended the program.
                print_warning("Patchbay's engine has stopped. `patchbay status` shows what was kept.")
            for record in [record for record in records if record.hunks or record.error][-1:]:
                _review(service, as_of_now(service, record))
    return status if status >= 0 else 128 - status


def _attend(service: Service, root: Path, start: TerminalStart, ending: Cancel) -> int:
    """Give the program this terminal, and return its exit status. It does not outlive the engine."""
    with stopping_with_program() as follow:
        child = Child(start.argv, start.folder, start.env, merge_stderr=False, in_terminal=True)
        with ending.on_stop(child.kill):
            follow(partial(child.is_stopped, start.wrappers))
            attending = in_background(lambda: service.attend_terminal(root, child.freeze))
            attending.add_done_callback(lambda _: child.kill())
            return child.wait()


@contextmanager
def _handling(names: tuple[str, ...], handler: Callable[[], object]) -> Iterator[None]:
    with ExitStack() as restoring:
        for number in (number for number in signal.Signals if number.name in names):
            restoring.callback(signal.signal, number, signal.signal(number, lambda *_: handler()))
        yield


def _review(service: Service, record: Record) -> None:
    if record.status == "proposed":
        print_result(service, record)
    print_summary(record)
    if record.status == "proposed":
        _ask_to_land(service, record)
    with suppress(KeyboardInterrupt):
        if record.verification and record.verification.state == "running":
            errors.print("Waiting for the check. Ctrl+C leaves it running.", style="dim")
            print_summary(service.verdict_of(record))
        if as_of_now(service, record).branch_commit:
            service.check_commit(Path(record.project), record.id)


def _ask_to_land(service: Service, record: Record) -> None:
    answer = ""
    with suppress(KeyboardInterrupt):
        answer = ask_whether_to_land(or_later=True) if is_attended() else ""
    if answer:
        print_summary(decide(service, record, answer), brief=True)
    else:
        errors.print(f"It waits in your editor, or for: patchbay accept {record.id}")
        errors.print(f"To go on from it, add: --conversation {record.conversation}")
