"""Turn a proposal down."""

import argparse

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import add_hunk_option, add_id_argument, named_run, report
from patchbay.runs.deciding import review
from patchbay.runs.host import Host


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_hunk_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    host = Host()
    return report(review.reject(host, named_run(host, "reject", args.id).id, args.hunk), args.json, brief=True)
