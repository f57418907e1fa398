"""Go back to a run: take back the code and the words of the later runs of its conversation."""

import argparse
from contextlib import closing

from patchbay.cli.output import add_json_option, errors
from patchbay.cli.runs import named_run, report
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="the last run to keep, as `patchbay log` lists it")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
        record = service.rewind(named_run(service, "show", args.id))
    if args.json or record.error:
        return report(record, args.json, brief=True)
    errors.print(f"Conversation {record.conversation} now ends with run {record.id}.")
    return 0
