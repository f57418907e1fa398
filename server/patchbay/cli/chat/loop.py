"""The chat from start to end: at a terminal, or reading its prompts from a pipe."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from patchbay import __version__
from patchbay.cli.chat.session import ChatSession
from patchbay.cli.chat.slash_commands import SlashCommands
from patchbay.cli.chat.transcript import print_note, print_prompt
from patchbay.cli.output import print_error, print_warning
from patchbay.cli.remedies import print_problem
from patchbay.errors import PatchbayError


def chat_at_terminal(session: ChatSession) -> None:
    from patchbay.cli.chat.keyboard import Keyboard

    keyboard = Keyboard(session)
    commands = SlashCommands(session, keyboard)
    with suppress(EOFError):
        while True:
            with suppress(KeyboardInterrupt):
                line = keyboard.read() or "/review"
                session.words.end_line()
                print_prompt(line)
                with _carrying_on(session):
                    commands.carry_out(line)
    if session.runs:
        print_note("Stopping the turn. What it has done so far is kept.")
    if session.conversation:
        print_note(f"To go on: patchbay chat --conversation {session.conversation}")


def chat_by_lines(session: ChatSession) -> None:
    commands = SlashCommands(session, None)
    with suppress(EOFError):
        for data in sys.stdin.buffer:
            if line := data.decode(errors="replace").strip():
                print_prompt(line)
                with _carrying_on(session):
                    commands.carry_out(line)
            while session.runs or session.has_news:
                if session.runs:
                    session.runs[0].done.wait(0.1)
                with _carrying_on(session):
                    session.print_news()
    if session.proposal:
        print_note(f"A proposal has not landed. To land it: patchbay accept {session.proposal.id}")


def greet(session: ChatSession) -> None:
    status = session.service.status(session.root)
    backend = session.backend or " ".join(filter(None, [status.backend, session.model or status.model]))
    print_note(f"patchbay {__version__} · {backend} · {session.root}\n/help lists the commands, and Ctrl+D leaves.")
    if status.reason and not (status.available or session.backend):
        print_warning(status.reason)


@contextmanager
def _carrying_on(session: ChatSession) -> Iterator[None]:
    try:
        yield
    except (EOFError, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        if not session.is_attended:
            raise
        print_note("Interrupted.")
    except Exception as error:
        session.has_failed = True
        if isinstance(error, PatchbayError):
            print_problem(error.problem)
        elif isinstance(error, OSError):
            print_error(str(error))
        else:
            logging.getLogger(__name__).exception("This is a bug: please report it.")
