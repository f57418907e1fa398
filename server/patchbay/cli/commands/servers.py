"""The commands that an editor starts: serve and acp. This module must stay quick to import."""

import argparse
import os
import sys

from patchbay.process.serving import loading


def serve_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted, as some editors always pass it")
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)


def serve_command(_: argparse.Namespace) -> int:
    """Be a language server on standard input and output."""
    with loading():
        from patchbay.lsp.server import serve
    status = serve()
    sys.stderr.flush()
    # Runs have been stopped and recorded. A library's idle thread must not keep the editor waiting.
    os._exit(status)


def acp_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--login", action="store_true", help="the same as `patchbay login`, for the editor to run")


def acp_command(args: argparse.Namespace) -> int:
    """Be an Agent Client Protocol agent on standard input and output. `patchbay setup zed` prints an editor's entry."""
    if args.login:
        from patchbay.cli.commands.install import login_command

        return login_command(argparse.Namespace(name=None, revoke=False))
    from patchbay.acp.agent import serve

    return serve()
