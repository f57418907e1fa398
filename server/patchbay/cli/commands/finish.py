"""Commit the session's changes on the checked-out branch."""

import argparse
from dataclasses import asdict

from patchbay.cli.context import root_here
from patchbay.cli.output import add_json_option, console, print_error, print_json
from patchbay.landing.finish import FinishOptions
from patchbay.runs.host import Host
from patchbay.runs.session import finish_session


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--squash", action="store_true", help="one commit for all runs")
    parser.add_argument("-m", "--message", help="the commit message")
    parser.add_argument("--include-mine", action="store_true", help="first commit your lines that a change rests on")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    done = finish_session(Host(), root_here(), FinishOptions(args.squash, args.message, args.include_mine))
    if args.json:
        print_json(asdict(done))
        return int(bool(done.error))
    for commit in done.commits:
        console.print(f"Committed {commit[:10]}.")
    if done.error:
        print_error(done.error)
    elif not done.commits:
        console.print("There is nothing to commit.")
    return int(bool(done.error))
