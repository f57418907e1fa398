"""Ask a backend about a file. Nothing is changed."""

import argparse
from dataclasses import replace

from patchbay.cli.runs import follow, service_with
from patchbay.cli.tasks import add_task_arguments, task_request


def arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--backend", help="instead of the `backend` setting")


def run(args: argparse.Namespace) -> int:
    service, request = service_with(), replace(task_request(args, "ask"), backend=args.backend)
    return follow(service, service.start(request), args.json)
