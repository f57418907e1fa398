"""Make rejected hunks pending again."""

import argparse
from contextlib import closing

from patchbay.cli.following import follow
from patchbay.cli.output import add_json_option
from patchbay.cli.progress import service_with
from patchbay.cli.runs import add_hunk_option, add_id_argument, named_run, report


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    either = parser.add_mutually_exclusive_group()
    add_hunk_option(either)
    about = "propose after all what the agent's git did in its copy, such as a rebase"
    either.add_argument("--set-aside", action="store_true", help=about)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(service_with()) as service:
        if args.set_aside:
            record = named_run(service, "take set-aside changes from", args.id)
            return follow(service, service.propose_set_aside(record), args.json)
        return report(service.reopen(named_run(service, "reopen", args.id), args.hunk), args.json, brief=True)
