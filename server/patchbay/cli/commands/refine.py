"""Have a backend go on with a run, on the present text and with your feedback."""

import argparse

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import (
    add_id_argument,
    add_yes_option,
    follow,
    named_run,
    service_with,
)
from patchbay.cli.tasks import read_message


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("-m", "--message", default="", metavar="FEEDBACK", help="- reads standard input")
    add_yes_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    service = service_with()
    earlier = named_run(service, "refine", args.id)
    # An earlier --yes was for that run alone.
    run = service.refine(earlier, read_message(args.message), args.review, review_as_before=False)
    return follow(service, run, args.json)
