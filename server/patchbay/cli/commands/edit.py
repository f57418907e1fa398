"""Have a backend change a file or the project, and review the diff."""

import argparse
from contextlib import closing
from dataclasses import replace

from patchbay.cli.following import follow
from patchbay.cli.progress import service_with
from patchbay.cli.runs import add_yes_option
from patchbay.cli.tasks import add_task_arguments, task_request


def arguments(parser: argparse.ArgumentParser) -> None:
    add_task_arguments(parser)
    parser.add_argument("--backend", action="append", help="instead of the `backend` setting; several make a race")
    add_yes_option(parser)


def run(args: argparse.Namespace) -> int:
    backends = args.backend or []
    with closing(service_with()) as service:
        request = replace(task_request(service, args, "edit"), review=args.review)
        if len(backends) > 1:
            return follow(service, service.start_race(request, backends), args.json)
        return follow(service, service.start(replace(request, backend=next(iter(backends), None))), args.json)
