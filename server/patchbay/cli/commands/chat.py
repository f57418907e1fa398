"""Talk with an agent: ask, steer it, answer it, and review its changes."""

import argparse
import sys
from contextlib import closing

from patchbay.backends.factory import check_backend_name
from patchbay.cli.chat.loop import chat_at_terminal, chat_by_lines, greet
from patchbay.cli.chat.session import ChatSession
from patchbay.cli.context import root_here
from patchbay.cli.output import console
from patchbay.cli.runs import is_attended
from patchbay.cli.tasks import add_conversation_option
from patchbay.process.background import in_background
from patchbay.service.readiness import warm_up


def arguments(parser: argparse.ArgumentParser) -> None:
    add_conversation_option(parser)
    parser.add_argument("--backend", help="instead of the `backend` setting")
    parser.add_argument("--model", help="instead of the `model` setting")


def run(args: argparse.Namespace) -> int:
    if args.backend:
        check_backend_name(args.backend)
    has_terminal = is_attended() and sys.stdout.isatty() and not console.is_dumb_terminal
    session = ChatSession(root_here(), args.backend, args.model, has_terminal)
    with closing(session.service):
        if args.conversation:
            session.resume(args.conversation)
        if not has_terminal:
            chat_by_lines(session)
            return int(session.has_failed)
        if not args.conversation:
            greet(session)
        if not (args.conversation or args.backend):  # Only the configured backend is started ahead.
            in_background(lambda: warm_up(session.service.host, session.root))
            session.service.prepare(session.root)
        session.service.watch(session.root)
        chat_at_terminal(session)
    return 0
