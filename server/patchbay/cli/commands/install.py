"""`patchbay install` and `patchbay login`. They start without loading the service."""

import argparse
import sys
from dataclasses import asdict
from pathlib import Path

from patchbay.backends.programs.packages import PACKAGES, install
from patchbay.cli.output import add_json_option, print_json
from patchbay.errors import UsageError, unknown
from patchbay.settings.project import project_of
from patchbay.settings.resolve import resolve_settings


def install_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("backend", metavar="BACKEND", help=f"one of {', '.join(PACKAGES)}")
    parser.add_argument("--release", metavar="VERSION", help="another version than the tested one")
    parser.add_argument("--python", metavar="PATH", help="the Python for an agent that is written in it")
    add_json_option(parser)


def install_command(args: argparse.Namespace) -> int:
    """Install an agent program, in a version known to work and an environment of its own."""
    done = install(args.backend, lambda line: print(line, end="", file=sys.stderr), args.release, args.python)
    if args.json:
        print_json(asdict(done))
    else:
        print(f"{done.name} {done.version} is {'now' if done.changed else 'already'} installed: {done.program}")
        print("`patchbay doctor` shows whether it has credentials.")
    return 0


def login_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("server", metavar="SERVER", help="its name in `mcp_servers`")
    parser.add_argument("--revoke", action="store_true", help="log out")


def login_command(args: argparse.Namespace) -> int:
    """Log in to an MCP server in your browser, for the API backends."""
    from patchbay.backends.api.mcp.login import set_login  # The SDK takes a second to load.

    servers = resolve_settings(project_of(Path.cwd())).settings.mcp_servers
    urls = {name: server.url for name, server in servers.items() if server.url}
    if args.server not in urls:
        raise UsageError(unknown("MCP server with a `url`", args.server, urls))
    set_login(urls[args.server], is_wanted=not args.revoke)
    print(f"You are logged {'out of' if args.revoke else 'in to'} {args.server}.")
    return 0
