"""Take a landing back from the files on disk, keeping later edits."""

import argparse
from contextlib import closing

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import add_id_argument, named_run, report
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--redo", action="store_true", help="land again what was undone")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
        command, act = ("redo", service.redo) if args.redo else ("undo", service.undo)
        return report(act(named_run(service, command, args.id)), args.json, brief=True)
