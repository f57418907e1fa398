"""Ask a backend about a file or the project. Nothing is changed."""

import argparse
from contextlib import closing
from dataclasses import replace

from patchbay.cli.following import follow
from patchbay.cli.progress import service_with
from patchbay.cli.tasks import add_task_arguments, task_request


def arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--backend", help="instead of the `backend` setting")


def run(args: argparse.Namespace) -> int:
    with closing(service_with()) as service:
        request = replace(task_request(service, args, "ask"), backend=args.backend)
        return follow(service, service.start(request), args.json)
