"""`patchbay install` and `patchbay login`. They start without loading the service."""

from __future__ import annotations

import argparse
import subprocess
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, cast

from patchbay.backends.programs.packages import PACKAGES, install
from patchbay.cli.output import add_json_option, print_json
from patchbay.errors import UsageError, unknown
from patchbay.settings.folders import state_folder
from patchbay.settings.model import Settings
from patchbay.settings.project import project_of
from patchbay.settings.resolve import resolve_settings

if TYPE_CHECKING:
    from patchbay.backends.programs.program import Program

# The words before each program's own `login` and `logout`.
_LOGINS = {"claude_code": ["auth"], "codex": [], "opencode": ["auth"]}


def install_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backend", metavar="BACKEND", help=f"one of {', '.join(PACKAGES)}")
    parser.add_argument("--release", metavar="VERSION", help="another version than the tested one")
    parser.add_argument("--python", metavar="PATH", help="the Python for an agent that is written in it")
    add_json_option(parser)


def install_command(args: argparse.Namespace) -> int:
    """Install an agent program, in a version known to work and an environment of its own."""
    done = install(args.backend, _show_progress, args.release, args.python)
    if args.json:
        print_json(asdict(done))
    else:
        print(f"{done.name} {done.version} is {'now' if done.changed else 'already'} installed: {done.program}")
        print("`patchbay doctor` shows whether it has credentials.")
    return 0


def login_arguments(parser: argparse.ArgumentParser) -> None:
    about = f"{', '.join(_LOGINS)} or a server in `mcp_servers`; by default you are asked"
    parser.add_argument("name", nargs="?", metavar="NAME", help=about)
    parser.add_argument("--revoke", action="store_true", help="log out")


def login_command(args: argparse.Namespace) -> int:
    """Log in to an agent program, or to an MCP server for the API backends."""
    settings = resolve_settings(project_of(Path.cwd())).settings
    urls = {name: server.url for name, server in settings.mcp_servers.items() if server.url}
    if (name := args.name or _asked_for_agent()) in urls:
        from patchbay.backends.api.mcp.login import set_login  # The SDK takes a second to load.

        set_login(urls[name], is_wanted=not args.revoke)
        print(f"You are logged {'out of' if args.revoke else 'in to'} {name}.")
        return 0
    if name not in _LOGINS:
        raise UsageError(unknown("agent, or MCP server with a `url`,", name, [*_LOGINS, *urls]))
    return _run_own_login(name, settings, args.revoke)


def _asked_for_agent() -> str:
    if not sys.stdin.isatty():
        raise UsageError(f"Name what to log in to: {', '.join(_LOGINS)} or an MCP server.")
    print("Patchbay has no account of its own. It uses an agent's login, or a key such as ANTHROPIC_API_KEY.")
    return _asked(f"Which agent? [{', '.join(_LOGINS)}] ")


def _asked(question: str) -> str:
    try:
        return input(question).strip()
    except EOFError:
        raise KeyboardInterrupt from None


def _run_own_login(name: str, settings: Settings, revoke: bool) -> int:
    """Outside any sandbox, as it needs the browser, and outside the project, whose files could configure it."""
    from patchbay.backends.factory import backend_for_runs, choose_backend

    agent = cast("Program", backend_for_runs(choose_backend(settings, name)))
    is_missing = not (revoke or agent.option("cli_path") or agent.locate())
    if is_missing and sys.stdin.isatty() and _asked(f"{name} is not installed. Install it? [y/N] ").lower() == "y":
        install(name, _show_progress)
    argv = [agent.program(), *_LOGINS[name], "logout" if revoke else "login"]
    return subprocess.call(argv, cwd=state_folder(), env=agent.environment())


def _show_progress(line: str) -> None:
    print(line, end="", file=sys.stderr)
