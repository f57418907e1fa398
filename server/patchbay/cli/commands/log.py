"""List this project's runs, newest first."""

import argparse
from datetime import datetime

from patchbay.cli.context import root_here
from patchbay.cli.output import add_json_option, console, print_json, print_table
from patchbay.errors import UsageError
from patchbay.records import Record
from patchbay.runs.deciding.commit_message import subject_from
from patchbay.service.report import money
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-n", "--limit", type=int, default=20, help="how many (default: 20)")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    if args.limit < 1:
        raise UsageError("--limit must be at least 1.")
    records = Service().recent([root_here()], args.limit)
    if args.json:
        print_json([record.to_json() for record in records])
    elif records:
        print_table(("run", "started", "status", "backend", "cost", "commit", "prompt"), map(_row, records))
    else:
        console.print("No runs in this project yet. Start one with `patchbay edit`, or from your editor.")
    return 0


def _row(record: Record) -> tuple[str, ...]:
    started = datetime.fromtimestamp(record.started).strftime("%m-%d %H:%M")
    cost, commit = "" if record.cost is None else money(record.cost), record.branch_commit or record.commit or ""
    what = f"(part of {record.parent})" if record.parent else subject_from(record.prompt)
    return record.id, started, record.status, record.backend, cost, commit[:7], what
