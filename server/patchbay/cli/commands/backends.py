"""List the backends, with what each one lacks."""

import argparse
from contextlib import closing

from patchbay.cli.context import root_here
from patchbay.cli.output import add_json_option, print_json, print_table
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
        backends = service.backends(root_here())
    if args.json:
        print_json(backends)
        return 0
    rows = [
        [each["name"], "yes" if each["available"] else "no", each["description"], each["reason"] or ""]
        for each in backends
    ]
    print_table(["backend", "ready", "what it is", "what it lacks"], rows)
    return 0
