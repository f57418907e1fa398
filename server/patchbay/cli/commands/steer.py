"""Tell a running agent something. If its run has ended, that is the next turn."""

import argparse
from contextlib import closing

from patchbay.cli.following import follow
from patchbay.cli.output import add_json_option, errors, print_json
from patchbay.cli.progress import service_with
from patchbay.cli.runs import add_id_argument, is_attended, named_run
from patchbay.cli.tasks import required_message


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("-m", "--message", required=True, metavar="TEXT", help="- reads standard input")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    text = required_message(args.message)
    with closing(service_with()) as service:
        record = named_run(service, "steer", args.id)
        if next_turn := service.steer(record, text, is_attended=is_attended()):
            return follow(service, next_turn, args.json)
    if args.json:
        print_json(record.to_json())
    else:
        errors.print(f"Passed on to run {record.id}.")
    return 0
