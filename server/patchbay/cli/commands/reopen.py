"""Make rejected hunks pending again."""

import argparse
from contextlib import closing

from patchbay.cli.output import add_json_option
from patchbay.cli.runs import add_hunk_option, add_id_argument, named_run, report
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_hunk_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
        return report(service.reopen(named_run(service, "reopen", args.id), args.hunk), args.json, brief=True)
