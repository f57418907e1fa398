"""Show what is ready, who would pay, and the next step. It spends nothing, unless it is asked to try the backend."""

import argparse
from contextlib import closing
from pathlib import Path

from patchbay.cli.context import settings_here
from patchbay.cli.output import add_json_option, console, print_json
from patchbay.cli.progress import service_with
from patchbay.git.repository import find_root
from patchbay.service.doctor import diagnose
from patchbay.text.printable import with_controls_shown


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--live", action="store_true", help="make one tiny real request, after saying who pays")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    root = find_root(Path.cwd()) or Path.cwd()
    report = diagnose(root, settings_here())
    if args.live:
        with closing(service_with()) as service:
            report.live = service.try_backend(root)
    if args.json:
        print_json(report.to_json())
    elif console.is_terminal:
        from rich.markdown import Markdown

        console.print(Markdown(with_controls_shown(report.to_markdown())))
    else:
        print(with_controls_shown(report.to_markdown()), end="")
    return int(report.live is not None and not report.live["passed"])
