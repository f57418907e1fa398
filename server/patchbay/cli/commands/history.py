"""The commands that look back: show, log and conversations."""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from patchbay.cli.following import print_open_question
from patchbay.cli.output import (
    add_json_option,
    add_limit_option,
    checked_limit,
    console,
    errors,
    print_json,
    print_table,
    when,
)
from patchbay.cli.progress import service_with
from patchbay.cli.runs import add_id_argument, named_run, note_shown, print_result, print_summary, report, root_here
from patchbay.errors import PatchbayError
from patchbay.records import ConversationSummary, Record
from patchbay.service.report import money, opening_words
from patchbay.text.printable import with_controls_shown
from patchbay.text.subjects import subject_from

if TYPE_CHECKING:
    from patchbay.service.service import Service

_SECONDS_BETWEEN_LOOKS = 0.2


def show_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--log", action="store_true", help="show its log")
    parser.add_argument("--follow", action="store_true", help="show its log as it grows, until its check has ended")
    add_json_option(parser)


def show_command(args: argparse.Namespace) -> int:
    """Show a run's diff, answer, open question or log."""
    with closing(service_with()) as service:
        record = named_run(service, "show", args.id)
        service.mark_read(record)
        if not (args.log or args.follow):
            note_shown(record)
        if args.json:
            print_json(record.to_json())
        elif args.follow:
            return report(_follow_log(service, record), as_json=False)
        elif args.log:
            with _open_log(record) as log:
                console.print(with_controls_shown(log.read()), end="")
        else:
            print_result(service, record)
            print_summary(record)
            if record.question:
                print_open_question(record, record.question)
            if len(record.hunks) > 1 and (record.undecided_ids() or record.hunk_ids("applied")):
                for hunk in record.hunks:
                    state = f"{hunk.state}{', ignored by git' * (hunk.path in record.ignored)}"
                    errors.print(with_controls_shown(f"  hunk {hunk.id}  {hunk.path}:{hunk.line}  {state}"))
        return 0


def _open_log(record: Record) -> TextIO:
    if not (log := Path(record.log or "")).is_file():
        raise PatchbayError(f"The log of run {record.id} has been removed.")
    return log.open(encoding="utf-8", errors="replace")


def _follow_log(service: Service, record: Record) -> Record:
    with _open_log(record) as log:
        while True:
            console.print(with_controls_shown(log.read()), end="")
            if record.status != "running" and not (record.verification and record.verification.state == "running"):
                return record
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            record = named_run(service, "show", record.id)


def log_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--conversation", metavar="ID", help="only the runs of that one; `last` is the newest")
    add_limit_option(parser)
    add_json_option(parser)


def log_command(args: argparse.Namespace) -> int:
    """List this project's runs, by conversation."""
    limit, roots = checked_limit(args), [root_here()]
    with closing(service_with()) as service:
        if args.conversation:
            conversation = service.conversation_named(args.conversation, roots)
            records = service.turns(Path(conversation["project"]), conversation["id"], with_rewound=True)[::-1][:limit]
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


def conversations_arguments(parser: argparse.ArgumentParser) -> None:
    add_limit_option(parser)
    add_json_option(parser)


def conversations_command(args: argparse.Namespace) -> int:
    """List this project's conversations, newest first."""
    with closing(service_with()) as service:
        found = service.conversations([root_here()], checked_limit(args))
    if args.json:
        print_json(found)
    else:
        print_conversations(found)
    return 0


def print_conversations(found: Sequence[ConversationSummary]) -> None:
    if not found:
        console.print("No conversations in this project yet. Start one with `patchbay chat`, or from your editor.")
        return
    rows = [
        (each["id"], when(each["updated"]), each["backend"], len(each["runs"]), money(each["cost"]), each["title"])
        for each in found
    ]
    print_table(("conversation", "updated", "backend", "turns", "cost", "title"), rows)
