"""The entry point. It loads only the module of the command that was called, so that the server starts quickly."""

from __future__ import annotations

import argparse
import inspect
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from patchbay import __version__
from patchbay.errors import PatchbayError, Problem, UsageError, unknown
from patchbay.process.platform import make_pipes_exact
from patchbay.process.serving import loading

_GROUPS = {
    "give work to an agent": ("chat", "edit", "ask", "run", "refine", "steer", "answer", "team", "suite"),
    "see what needs you": ("status", "wait", "cancel", "stop"),
    "review and commit": ("show", "check", "try", "accept", "reject", "reopen", "amend", "undo", "rewind", "finish"),
    "look back": ("log", "conversations", "cost"),
    "set up": ("demo", "doctor", "backends", "install", "login", "trust", "setup", "serve", "acp"),
}
COMMANDS = tuple(name for names in _GROUPS.values() for name in names)
# The modules of `commands/` that hold several. Any other command has one of its own name.
_SHARED_MODULES = {
    "tasks": ("edit", "ask", "refine", "steer", "answer", "team", "wait", "cancel"),
    "inbox": ("status", "stop"),
    "deciding": ("check", "try", "accept", "reject", "reopen", "amend", "undo", "rewind"),
    "history": ("show", "log", "conversations"),
    "readiness": ("demo", "doctor", "backends", "trust"),
    "install": ("install", "login"),
    "servers": ("serve", "acp"),
}
# An ACP editor may put `--login` in the place of `acp`, and not after it.
_SHORTCUTS = {"--list-agents": "backends", "--login": "login"}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    make_pipes_exact()
    words = list(sys.argv[1:] if argv is None else argv)
    words[:1] = [_SHORTCUTS.get(word, word) for word in words[:1]]
    try:
        if words and not words[0].startswith("-") and words[0] not in COMMANDS:
            raise UsageError(unknown("command", words[0], COMMANDS))
        names = [] if words == ["--version"] else words[:1] if words and words[0] in COMMANDS else COMMANDS
        with loading():
            parser = build_parser(names)
        # argparse cannot tell `run BACKEND -- ARGUMENT` from `run -- COMMAND`.
        end = words.index("--") if words[:1] in (["run"], ["try"]) and "--" in words else len(words)
        args = parser.parse_args(words[:end])
        args.passed_on = words[end + 1 :]
        if args.command is None:
            parser.print_help()
            return 2
        status: int = args.run(args)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # As in `patchbay log | head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (PatchbayError, OSError) as error:
        from patchbay.cli.runs import print_problem

        print_problem(error.problem if isinstance(error, PatchbayError) else Problem("failed", str(error)))
        return 2 if isinstance(error, UsageError) else 1
    return status


def build_parser(names: Sequence[str] = COMMANDS, for_completion: bool = False) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="patchbay", description="Any coding agent behind any editor.")
    parser.add_argument("--version", action="version", version=f"patchbay {__version__}")
    parser.add_argument("--list-agents", action="store_true", help="the same as `patchbay backends`")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", help="one of these, each with its own --help")
    lines = {}
    for name in names:
        topic = next((topic for topic, held in _SHARED_MODULES.items() if name in held), name)
        module = import_module(f"patchbay.cli.commands.{topic}")
        run = getattr(module, f"{name}_command")
        summary = (about := inspect.getdoc(run) or "").partition("\n")[0]
        # With a `help`, argparse would list the commands once more, without their groups.
        listed: dict[str, Any] = {"help": summary} if for_completion else {}
        command = commands.add_parser(name, description=about, **listed)
        getattr(module, f"{name}_arguments")(command)
        command.set_defaults(run=run)
        lines[name] = f"    {name:15}{summary}"
    groups = ([f"{title}:", *(lines.get(name, "") for name in group)] for title, group in _GROUPS.items())
    parser.epilog, parser.formatter_class = "\n\n".join(map("\n".join, groups)), argparse.RawDescriptionHelpFormatter
    return parser
