"""Answer the question of a running agent. `patchbay show` prints the question and its options."""

import argparse
from contextlib import closing

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import add_id_argument, named_run, report
from patchbay.cli.tasks import required_message
from patchbay.errors import UsageError
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--option", help="the id of one of the question's options, such as allow")
    parser.add_argument("-m", "--message", metavar="TEXT", help="your own words; - reads standard input")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.option is None and args.message is None:
        raise UsageError("Give the answer with --option or -m. `patchbay show` prints the question and its options.")
    text = None if args.message is None else required_message(args.message)
    with closing(Service()) as service:
        return report(service.answer(named_run(service, "answer", args.id), args.option, text), args.json, brief=True)
