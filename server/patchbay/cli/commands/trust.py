"""Let this project's own settings, team files and agent configuration take effect."""

import argparse
from contextlib import closing
from pathlib import Path

from patchbay.cli.output import add_json_option, console, print_json
from patchbay.errors import UsageError
from patchbay.process.platform.names import true_path
from patchbay.runs.host import project_of
from patchbay.service.service import Service
from patchbay.text.printable import with_controls_shown


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="in the project (default: here)")
    parser.add_argument("--revoke", action="store_true", help="take the trust back")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if not args.folder.exists():
        raise UsageError(f"There is no folder {args.folder}.")
    with closing(Service()) as service:
        said = service.trust(project_of(true_path(args.folder)), args.revoke)
    if args.json:
        print_json({"trusted": not args.revoke})
    else:
        console.print(with_controls_shown(said))
    return 0
