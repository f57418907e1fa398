"""Take a landing back from the files on disk, keeping later edits."""

import argparse

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import add_id_argument, named_run, report
from patchbay.runs.deciding import review
from patchbay.runs.host import Host


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--redo", action="store_true", help="land again what was undone")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    host = Host()
    command, act = ("redo", review.redo) if args.redo else ("undo", review.undo)
    return report(act(host, named_run(host, command, args.id).id), args.json, brief=True)
