"""`patchbay install`. It starts without loading the service."""

import argparse
import sys
from dataclasses import asdict

from patchbay.backends.programs.packages import PACKAGES, install
from patchbay.cli.output import add_json_option, print_json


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
