"""Be a language server on standard input and output."""

import argparse
import gc
import os
import sys


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--stdio", action="store_true", help="accepted, as some editors always pass it")
    parser.add_argument("--clientProcessId", help=argparse.SUPPRESS)


def run(_: argparse.Namespace) -> int:
    # Importing makes many objects and no garbage: looking for some would take a tenth of the start-up.
    gc.disable()
    from patchbay.lsp.server import serve

    gc.freeze()
    gc.enable()
    status = serve()
    sys.stderr.flush()
    # Runs have been stopped and recorded. A library's idle thread must not keep the editor waiting.
    os._exit(status)
