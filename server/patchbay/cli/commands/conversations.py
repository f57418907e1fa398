"""List this project's conversations, newest first."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from contextlib import closing

from patchbay.cli.context import root_here
from patchbay.cli.output import add_json_option, add_limit_option, checked_limit, console, print_json, print_table, when
from patchbay.runs.talking.turns import ConversationSummary
from patchbay.service.report import money
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    add_limit_option(parser)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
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
