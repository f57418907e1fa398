"""Run the check on the present text with a proposal's pending hunks."""

import argparse
from contextlib import closing

from patchbay.cli.output import add_json_option, errors
from patchbay.cli.runs import add_id_argument, named_run, report
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--use", metavar="COMMAND", help="make this the project's check, unless a setting names one")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service, errors.status("Running the check"):
        record = service.check(named_run(service, "check", args.id), args.use)
    return report(record, args.json) or int(not (record.verification and record.verification.passed))
