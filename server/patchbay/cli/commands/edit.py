"""Have a backend change a file, and review the diff."""

import argparse
from dataclasses import replace

from patchbay.cli.runs import add_yes_option, carry_out, terminal_runner
from patchbay.cli.tasks import add_task_arguments, task_request
from patchbay.runs.solve import solve
from patchbay.teams.race import race


def arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--backend", action="append", help="instead of the `backend` setting; several make a race")
    add_yes_option(parser)


def run(args: argparse.Namespace) -> int:
    runner, backends = terminal_runner(), args.backend or []
    request = replace(task_request(args, "edit"), review=args.review)
    if len(backends) > 1:
        return carry_out(runner, request, race(runner, backends), args.json)
    return carry_out(runner, replace(request, backend=next(iter(backends), None)), solve, args.json)
