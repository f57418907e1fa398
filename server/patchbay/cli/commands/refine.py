"""Have a backend go on with a run, on the present text and with your feedback."""

import argparse
from dataclasses import replace

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import add_id_argument, add_yes_option, carry_out, named_run, terminal_runner
from patchbay.cli.tasks import read_message
from patchbay.runs.refine import refinement
from patchbay.teams.again import work_to_refine


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("-m", "--message", default="", metavar="FEEDBACK", help="- reads standard input")
    add_yes_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    runner = terminal_runner()
    request = refinement(runner.host, named_run(runner.host, "refine", args.id), read_message(args.message))
    return carry_out(runner, replace(request, review=args.review), work_to_refine(runner, request), args.json)
