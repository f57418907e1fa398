"""`patchbay finish`, which the chat's /finish also calls."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from patchbay.cli.output import add_json_option, console, errors, print_diff, print_json
from patchbay.cli.progress import service_with, showing, spinner_of
from patchbay.cli.runs import is_attended, print_problem, root_here
from patchbay.landing.finishing.report import FinishCheck, FinishOptions, FinishReport
from patchbay.process.background import in_background
from patchbay.service.report import finish_summary, preview_of

if TYPE_CHECKING:
    from patchbay.service.service import Service


def finish_arguments(parser: argparse.ArgumentParser) -> None:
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
    parser.add_argument("--force", action="store_true", help="commit without the check")
    about = "wait for the check, or commit now and be told; by default a terminal is asked if it is slow"
    parser.add_argument("--check", choices=("first", "after"), help=about)
    add_json_option(parser)


def finish_command(args: argparse.Namespace) -> int:
    """Commit the session's changes on the checked-out branch."""
    with closing(service_with()) as service:
        return finish(service, root_here(), args)


def finish(service: Service, root: Path, args: argparse.Namespace, stays_open: bool = False) -> int:
    """A front end that `stays_open` need not wait for a check that comes after the commit."""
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

    def finished(check: FinishCheck) -> FinishReport:
        with showing(service, "Finishing"):
            return service.finish(root, options, check)

    when: Literal["first", "ask", "after"] = args.check or ("ask" if is_attended() and not args.json else "first")
    done = finished("never" if args.force or when == "after" else when)
    if [problem.code for problem in done.problems] == ["slow_check"]:
        when = _first_or_after(done.problems[0].message)
        done = finished("never" if when == "after" else when)
    _print(done, args)
    if when == "after" and not args.force and (committed := [run.id for run in done.runs if run.commit]):
        if stays_open:
            in_background(lambda: service.check_commit(root, committed[-1]))
        else:
            with spinner_of(service).status:
                return int(service.check_commit(root, committed[-1]) or bool(done.error))
    return int(bool(done.error))


def _first_or_after(question: str) -> Literal["first", "after"]:
    while True:
        try:
            answer = errors.input(f"{question} [Y: wait, n: commit now and be told] ", markup=False).strip().lower()
        except EOFError:
            raise KeyboardInterrupt from None
        if answer in ("", "y", "yes", "n", "no"):
            return "after" if answer.startswith("n") else "first"


def _print(done: FinishReport, args: argparse.Namespace) -> None:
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
        for problem in done.problems:
            print_problem(problem)
