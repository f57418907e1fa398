"""List this project's runs, by conversation."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing

from patchbay.cli.context import root_here
from patchbay.cli.output import add_json_option, add_limit_option, checked_limit, console, print_json, print_table, when
from patchbay.records import Record
from patchbay.runs.deciding.commit_message import subject_from
from patchbay.service.report import money, opening_words
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--conversation", metavar="ID", help="only the runs of that one; `last` is the newest")
    add_limit_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    limit, roots = checked_limit(args), [root_here()]
    with closing(Service()) as service:
        if args.conversation:
            records = service.turns(service.conversation_named(args.conversation, roots)["id"])[::-1][:limit]
        else:
            records = service.recent(roots, limit)
    if args.json:
        print_json([record.to_json() for record in records])
    elif records:
        print_table(("run", "started", "status", "backend", "cost", "commit", "prompt"), _rows(records))
    else:
        console.print("No runs in this project yet. Start one with `patchbay edit`, or from your editor.")
    return 0


def _rows(newest_first: Sequence[Record]) -> Iterator[tuple[str, ...]]:
    """The newest conversation comes first, and its turns read from top to bottom."""
    conversations: dict[str, list[Record]] = {}
    for record in newest_first:
        conversations.setdefault(record.conversation or record.id, []).insert(0, record)
    for first, *later in conversations.values():
        yield _row(first, "")
        yield from (_row(record, "↳ ") for record in later)


def _row(record: Record, mark: str) -> tuple[str, ...]:
    cost, commit = "" if record.cost is None else money(record.cost), record.branch_commit or record.commit or ""
    what = f"(part of {record.parent})" if record.parent else mark + subject_from(opening_words(record))
    status = "rewound" if record.rewound else record.status
    return record.id, when(record.started), status, record.backend, cost, commit[:7], what
