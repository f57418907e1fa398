"""Show what is ready, who would pay, and the next step. It spends nothing."""

import argparse
from pathlib import Path

from patchbay.cli.context import settings_here
from patchbay.cli.output import add_json_option, console, print_json
from patchbay.git.repository import find_root
from patchbay.service.doctor import diagnose
from patchbay.text.printable import with_controls_shown


def arguments(parser: argparse.ArgumentParser) -> None:
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    report = diagnose(find_root(Path.cwd()) or Path.cwd(), settings_here())
    if args.json:
        print_json(report.to_json())
    elif console.is_terminal:
        from rich.markdown import Markdown

        console.print(Markdown(with_controls_shown(report.to_markdown())))
    else:
        print(with_controls_shown(report.to_markdown()), end="")
    return 0
