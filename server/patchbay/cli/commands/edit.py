"""Have a backend change a file, and review the diff."""

import argparse
from dataclasses import replace

from patchbay.cli.runs import carry_out, terminal_runner
from patchbay.cli.tasks import add_task_arguments, task_request
from patchbay.runs.solve import solve
from patchbay.teams.race import race


def arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--backend", action="append", help="instead of the `backend` setting; several make a race")
    parser.add_argument("-y", "--yes", action="store_true", help="land the change without asking, unless a check fails")


def run(args: argparse.Namespace) -> int:
    runner, backends = terminal_runner(), args.backend or []
    request = replace(task_request(args, "edit"), review="apply" if args.yes else None)
    if len(backends) > 1:
        return carry_out(runner, request, race(runner, backends), args.json)
    return carry_out(runner, replace(request, backend=next(iter(backends), None)), solve, args.json)
