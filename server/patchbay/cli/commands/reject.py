"""Turn a proposal down."""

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
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(service_with()) as service:
        record = named_run(service, "reject", args.id)
        rejected = service.reject(record, args.hunk, revision_meant(service, record, args))
        return report_decision(service, record, rejected, args.json)
