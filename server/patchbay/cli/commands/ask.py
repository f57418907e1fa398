"""Ask a backend about a file. Nothing is changed."""

import argparse
from dataclasses import replace

from patchbay.cli.runs import carry_out, terminal_runner
from patchbay.cli.tasks import add_task_arguments, task_request
from patchbay.runs.solve import solve


def arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--backend", help="instead of the `backend` setting")


def run(args: argparse.Namespace) -> int:
    return carry_out(terminal_runner(), replace(task_request(args, "ask"), backend=args.backend), solve, args.json)
