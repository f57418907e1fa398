"""Take a landing back from the files on disk, keeping later edits."""

import argparse
from contextlib import closing

from patchbay.cli.output import add_json_option
from patchbay.cli.progress import service_with
from patchbay.cli.runs import add_hunk_option, add_id_argument, named_run, report_decision


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    either = parser.add_mutually_exclusive_group()
    add_hunk_option(either)
    either.add_argument("--redo", action="store_true", help="land again what was last undone")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(service_with()) as service:
        record = named_run(service, "redo" if args.redo else "undo", args.id)
        done = service.redo(record) if args.redo else service.undo(record, args.hunk)
        return report_decision(service, record, done, args.json)
