"""`patchbay cost`. It needs only the store, so it starts without loading the service."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from dataclasses import asdict

from patchbay.cli.output import (
    add_json_option,
    console,
    print_json,
    print_table,
)
from patchbay.errors import UsageError
from patchbay.runs.meter import total_cost
from patchbay.service.report import money
from patchbay.store.store import Store
from patchbay.store.tables import DayCost


def cost_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--days", type=int, default=30, help="how far back (default: 30)")
    add_json_option(parser)


def cost_command(args: argparse.Namespace) -> int:
    """Show what runs have cost, by day and backend, in all projects."""
    if args.days < 1:
        raise UsageError("--days must be at least 1.")
    rows = Store().costs.by_day(args.days)
    if args.json:
        print_json([asdict(row) for row in rows])
    elif rows:
        table = [(row.day, row.backend, *_figures([row])) for row in rows]
        headers = ("day", "backend", "calls", "cost", "input from the cache", "calls of unknown cost")
        print_table(headers, [*table, ("total", "", *_figures(rows))])
    else:
        console.print("Nothing has been spent in that time.")
    return 0


def _figures(rows: Sequence[DayCost]) -> tuple[object, ...]:
    tokens, cached = sum(row.input_tokens for row in rows), sum(row.cached_tokens for row in rows)
    cost, unknown = money(total_cost(row.cost for row in rows)), sum(row.unknown for row in rows)
    return sum(row.calls for row in rows), cost, f"{cached / tokens:.0%}" if tokens else "", unknown or ""
