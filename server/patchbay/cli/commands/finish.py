"""Commit the session's changes on the checked-out branch."""

import argparse
from contextlib import closing
from pathlib import Path
from typing import Any

from patchbay.cli.context import root_here
from patchbay.cli.output import add_json_option, console, print_diff, print_error, print_json
from patchbay.landing.finish import FinishOptions
from patchbay.service.report import finish_summary, preview_of
from patchbay.service.service import Service


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--preview", action="store_true", help="show the commits, and make none")
    parser.add_argument("--squash", action="store_true", help="one commit for all runs")
    parser.add_argument("-m", "--message", help="the commit message")
    parser.add_argument("--include-mine", action="store_true", help="also commit your lines that a change needs")
    several: dict[str, Any] = {"action": "append", "default": []}
    parser.add_argument("--reword", nargs=2, metavar=("ID", "MESSAGE"), help="one run's commit message", **several)
    parser.add_argument("--leave-out", metavar="ID", help="leave that run's lines uncommitted, as your own", **several)
    parser.add_argument("--add", metavar="FILE", help="commit the part of that file that a run waits for", **several)
    parser.add_argument("--omit", metavar="FILE", help="commit the run without that part", **several)
    parser.add_argument("--amend", action="store_true", help="add the runs to the last commit")
    parser.add_argument("--fixup", metavar="COMMIT", help="make one fixup! commit for that commit")
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    with closing(Service()) as service:
        return finish(service, root_here(), args)


def finish(service: Service, root: Path, args: argparse.Namespace) -> int:
    options = FinishOptions(
        args.squash,
        args.message,
        args.include_mine,
        preview=args.preview,
        messages=dict(args.reword),
        leave_out=args.leave_out,
        add=args.add,
        omit=args.omit,
        amend=args.amend,
        fixup=args.fixup,
    )
    done = service.finish(root, options)
    if args.json:
        print_json(done.to_json())
    elif args.preview:
        print_diff(preview_of(done))
    else:
        for line in (
            *(f"Committed {commit[:10]}." for commit in done.commits),
            *finish_summary(done)[bool(done.commits) :],
        ):
            console.print(line)
        if done.error:
            print_error(done.error)
    return int(bool(done.error))
