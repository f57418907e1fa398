"""Land a proposal in the files on disk."""

import argparse
from contextlib import closing

from patchbay.cli.output import add_json_option
from patchbay.cli.progress import service_with
from patchbay.cli.runs import (
    add_hunk_option,
    add_id_argument,
    add_revision_option,
    named_run,
    report_decision,
    revision_meant,
)


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_hunk_option(parser)
    add_revision_option(parser)
    parser.add_argument("--force", action="store_true", help="even after a switch of branch, or if the run broke off")
    parser.add_argument("--keep-both", action="store_true", help="where you inserted other lines, keep those too")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(service_with()) as service:
        record = named_run(service, "accept with force" if args.force else "accept", args.id)
        accepted = service.accept(record, args.hunk, args.force, args.keep_both, revision_meant(service, record, args))
        return report_decision(service, record, accepted, args.json)
