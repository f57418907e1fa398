"""The commands for work that goes on in the background: status and stop. This module must stay quick to import."""

from __future__ import annotations

import argparse
import json
from contextlib import closing
from pathlib import Path

from patchbay.engine.client import Engines
from patchbay.engine.control import stop_engines
from patchbay.service.replies import InboxEntry
from patchbay.service.report import what_it_needs
from patchbay.settings.project import project_of
from patchbay.text.printable import with_controls_shown

_NEXT_STEPS = {"answer": "wait {}", "review": "show {}", "finish": "finish", None: "wait {}"}


def status_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="of every project")
    parser.add_argument("--json", action="store_true", help="print JSON")


def status_command(args: argparse.Namespace) -> int:
    """Show the inbox: what each conversation needs of you, most urgent first."""
    with closing(Engines()) as engines:
        entries = engines.service.inbox(root := project_of(Path.cwd()), args.all)
        process = engines.process_of(root)
    if args.json:
        print(json.dumps({"engine": process and {"pid": process}, "inbox": entries}, indent=2))
    elif entries:
        _print_inbox(entries, args.all)
    else:
        print("Nothing is running, and nothing needs you.")
    return 0


def _print_inbox(entries: list[InboxEntry], with_project: bool) -> None:
    """Padded by hand, as loading the library for tables would take a third of the command's time."""
    rows = [["run", "state", "backend", *["project"] * with_project, "next", "title"]]
    for one in entries:
        step = f"patchbay {_NEXT_STEPS[one['needs']].format(one['run'])}"
        project = [Path(one["project"]).name] * with_project
        rows.append([one["run"], what_it_needs(one), one["backend"], *project, step, one["title"]])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(with_controls_shown("  ".join(map(str.ljust, row, widths)).rstrip()))


def stop_arguments(parser: argparse.ArgumentParser) -> None:
    pass


def stop_command(_: argparse.Namespace) -> int:
    """Cancel this project's runs, and end its engine. What they have done so far is kept."""
    print("The engine has stopped." if stop_engines(project_of(Path.cwd())) else "No engine is running here.")
    return 0
