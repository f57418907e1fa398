"""`patchbay run`: an agent's own terminal interface, and the review after it."""

import argparse
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress

from patchbay.cli.output import errors
from patchbay.cli.progress import Spinner
from patchbay.cli.runs import add_yes_option, is_attended, print_result, print_summary, root_here
from patchbay.process.background import in_background
from patchbay.records import OutputKind, Record
from patchbay.runs.host import Host
from patchbay.runs.request import Request
from patchbay.service.doors.open_editors import OpenEditors
from patchbay.service.service import Service
from patchbay.text.printable import with_controls_shown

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
    add_yes_option(parser)


def run_command(args: argparse.Namespace) -> int:
    """Start an agent's own terminal interface, or any command, in a copy. What it changes becomes a proposal.

    After `--` come more arguments for BACKEND's program or, without a BACKEND, the whole command.
    """
    root, spinner = root_here(), _Stages()
    editors = OpenEditors(root, spinner)
    with closing(Service(Host(editors, editors), on_run_end=editors.run_ended)) as service:
        program = service.in_terminal(Request(root, "", backend=args.backend, review=args.review), args.passed_on)
        with closing(program):
            with spinner.status:
                program.prepare()
            with _handling(_ENDING, lambda: in_background(program.stop)):
                with _handling(_FOR_THE_PROGRAM, lambda: None):
                    status = program.attend()
                spinner.is_after_program = True
                program.conclude(status)
        with suppress(OSError):  # The terminal may be gone.
            for record in [record for record in program.records if record.hunks or record.error][-1:]:
                _review(service, service.find("show", record.id, [root]))
    return status if status >= 0 else 128 - status


@contextmanager
def _handling(names: tuple[str, ...], handler: Callable[[], object]) -> Iterator[None]:
    with ExitStack() as restoring:
        for number in (number for number in signal.Signals if number.name in names):
            restoring.callback(signal.signal, number, signal.signal(number, lambda *_: handler()))
        yield


def _review(service: Service, record: Record) -> None:
    if record.status == "proposed":
        print_result(service.host, record)
    print_summary(record)
    if record.status == "proposed":
        _ask_to_land(service, record)
    with suppress(KeyboardInterrupt):
        if record.verification and record.verification.state == "running":  # It would end with this process.
            errors.print("Waiting for the check. Ctrl+C leaves without it.", style="dim")
            print_summary(service.verdict_of(record))
        if service.find("show", record.id, []).branch_commit:
            service.check_commit(record.id)


def _ask_to_land(service: Service, record: Record) -> None:
    answer = ""
    with suppress(EOFError, KeyboardInterrupt):
        answer = errors.input("Apply this change? [y, n, or Enter for later] ", markup=False) if is_attended() else ""
    if (letter := answer.strip().lower()[:1]) in ("y", "n"):
        decide = service.accept if letter == "y" else service.reject
        print_summary(decide(record, revision=record.revision), brief=True)
    else:
        errors.print(f"It waits in your editor, or for: patchbay accept {record.id}")
