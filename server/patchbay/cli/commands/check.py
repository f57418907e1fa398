"""Run the check on the present text with a proposal's pending hunks."""

import argparse
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from patchbay.cli.context import root_here
from patchbay.cli.output import add_json_option, errors, print_json
from patchbay.cli.progress import service_with, spinner_of
from patchbay.cli.runs import add_id_argument, named_run, report
from patchbay.errors import UsageError
from patchbay.settings.chosen_check import allow_for_check, choose_check


def arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--use", metavar="COMMAND", help="make this the project's check, unless a setting names one")
    about = "let the check have that from now on: verify.network, or verify.files=, verify.env= or include= with a name"
    parser.add_argument("--allow", action="append", default=[], metavar="SETTING[=NAME]", help=about)
    add_json_option(parser)


def run(args: argparse.Namespace) -> int:
    allowed = _allowed(args.allow)
    with closing(service_with()) as service:
        try:
            record = named_run(service, "check", args.id)
        except UsageError:
            if args.id or (args.use is None and not allowed):
                raise
            return _keep_for_later(args, allowed)
        with spinner_of(service).status:
            record = service.check(record, args.use, allowed)
            record = record if record.error else service.verdict_of(record)
    check = record.verification
    return report(record, args.json) or int(not (check and check.passed and not check.stale))


def _allowed(given: Sequence[str]) -> dict[str, Any]:
    allowed: dict[str, Any] = {}
    for setting, _, value in (each.partition("=") for each in given):
        if setting == "verify.network":
            allowed[setting] = {"": True, "true": True, "false": False}.get(value, value)
        elif value:
            allowed.setdefault(setting, []).append(value)
        else:
            raise UsageError(f"--allow {setting} names nothing. Write it as in --allow verify.files=.env")
    return allowed


def _keep_for_later(args: argparse.Namespace, allowed: Mapping[str, Any]) -> int:
    if allowed:
        allow_for_check(root_here(), allowed)
    if args.use is not None:
        choose_check(root_here(), args.use)
    if args.json:
        print_json(None)
    errors.print("That is kept for this project. There is no change to check yet.")
    return 0
