"""`patchbay chat` from start to end: at a terminal, or reading its prompts from a pipe."""

from __future__ import annotations

import argparse
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from patchbay import __version__
from patchbay.backends.factory import check_backend_name
from patchbay.cli.chat.slash_commands import COMMANDS, SlashCommands
from patchbay.cli.chat.state import Chat
from patchbay.cli.chat.transcript import print_note, print_prompt
from patchbay.cli.commands.tasks import add_conversation_option
from patchbay.cli.output import console, print_error, print_warning
from patchbay.cli.runs import is_attended, print_problem, root_here
from patchbay.errors import PatchbayError
from patchbay.process.background import in_background


def chat_arguments(parser: argparse.ArgumentParser) -> None:
    add_conversation_option(parser)
    parser.add_argument("--backend", help="instead of the `backend` setting")
    parser.add_argument("--model", help="instead of the `model` setting")


def chat_command(args: argparse.Namespace) -> int:
    """Talk with an agent: ask, steer it, answer it, and review its changes."""
    if args.backend:
        check_backend_name(args.backend)
    has_terminal = is_attended() and sys.stdout.isatty() and not console.is_dumb_terminal
    chat = Chat(root_here(), args.backend, args.model, has_terminal)
    with closing(chat.service):
        if args.conversation:
            chat.resume(args.conversation)
        if not has_terminal:
            with _stopping_at_a_signal(chat):
                _chat_by_lines(chat)
            return int(chat.has_failed)
        if not args.conversation:
            _greet(chat)
        if not (args.conversation or args.backend):  # Only the configured backend is started ahead.
            in_background(lambda: chat.service.warm_up(chat.root, chat.folder))
            in_background(lambda: chat.service.prepare(chat.root, chat.folder))
        with _stopping_at_a_signal(chat):
            _chat_at_terminal(chat)
    return 0


@contextmanager
def _stopping_at_a_signal(chat: Chat) -> Iterator[None]:
    """Ctrl+C and SIGTERM cancel the turn. Any other way out leaves it to go on."""
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        chat.stop()
        raise
    finally:
        signal.signal(signal.SIGTERM, before)


def _chat_at_terminal(chat: Chat) -> None:
    from patchbay.cli.chat.keyboard import Keyboard

    keyboard = Keyboard(chat, {name: command.about for name, command in COMMANDS.items()})
    commands = SlashCommands(chat, keyboard)
    with suppress(EOFError):
        while True:
            with suppress(KeyboardInterrupt):
                line = keyboard.read() or "/review"
                chat.words.end_line()
                print_prompt(line)
                with _carrying_on(chat):
                    commands.carry_out(line)
    if chat.runs and chat.settings().settings.background:
        print_note(f"The turn goes on. To follow it: patchbay wait {chat.runs[0].record.id}")
    elif chat.runs:
        print_note("Stopping the turn. What it has done so far is kept.")
    if chat.conversation:
        print_note(f"To go on: patchbay chat --conversation {chat.conversation}")


def _chat_by_lines(chat: Chat) -> None:
    commands = SlashCommands(chat, None)
    with suppress(EOFError):
        for data in sys.stdin.buffer:
            if line := data.decode(errors="replace").strip():
                print_prompt(line)
                with _carrying_on(chat):
                    commands.carry_out(line)
            while chat.runs or chat.has_news:
                if chat.runs:
                    chat.runs[0].done.wait(0.1)
                with _carrying_on(chat):
                    chat.print_news()
    if chat.proposal:
        print_note(f"A proposal has not landed. To land it: patchbay accept {chat.proposal.id}")


def _greet(chat: Chat) -> None:
    status = chat.service.status(chat.root)
    backend = chat.backend or " ".join(filter(None, [status.backend, chat.model or status.model]))
    print_note(
        f"patchbay {__version__} · {backend} · {chat.root / chat.folder}\n/help lists the commands, and Ctrl+D leaves."
    )
    if status.reason and not (status.available or chat.backend):
        print_warning(status.reason)


@contextmanager
def _carrying_on(chat: Chat) -> Iterator[None]:
    try:
        yield
    except (EOFError, BrokenPipeError):
        raise
    except KeyboardInterrupt:
        if not chat.is_attended:
            raise
        print_note("Interrupted.")
    except Exception as error:
        chat.has_failed = True
        if isinstance(error, PatchbayError):
            print_problem(error.problem)
        elif isinstance(error, OSError):
            print_error(str(error))
        else:
            logging.getLogger(__name__).exception("This is a bug: please report it.")
