"""Be a language server on standard input and output."""

import argparse
import os
import sys

from patchbay.process.memory import loading


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted, as some editors always pass it")
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)


def run(_: argparse.Namespace) -> int:
    with loading():
        from patchbay.lsp.server import serve
    status = serve()
    sys.stderr.flush()
    # Runs have been stopped and recorded. A library's idle thread must not keep the editor waiting.
    os._exit(status)
