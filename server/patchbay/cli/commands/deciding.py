"""The commands that decide on a proposal: check, accept, reject, reopen, amend, undo and rewind."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchbay.cli.following import follow
from patchbay.cli.output import add_json_option, errors, print_json
from patchbay.cli.progress import service_with, spinner_of
from patchbay.cli.runs import (
    add_hunk_option,
    add_id_argument,
    add_revision_option,
    amend_in_editor,
    is_attended,
    named_run,
    path_in,
    print_result,
    report,
    report_decision,
    revision_meant,
    root_here,
)
from patchbay.errors import UsageError
from patchbay.settings.trust import allow_for_check, choose_check

if TYPE_CHECKING:
    pass


def check_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--use", metavar="COMMAND", help="make this the project's check, unless a setting names one")
    about = "let the check have that from now on: verify.network, or verify.files=, verify.env= or include= with a name"
    parser.add_argument("--allow", action="append", default=[], metavar="SETTING[=NAME]", help=about)
    add_json_option(parser)


def check_command(args: argparse.Namespace) -> int:
    """Run the check on the present text with a proposal's pending hunks."""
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


def accept_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_hunk_option(parser)
    add_revision_option(parser)
    parser.add_argument("--force", action="store_true", help="even after a switch of branch, or if the run broke off")
    parser.add_argument("--keep-both", action="store_true", help="where you inserted other lines, keep those too")
    add_json_option(parser)


def accept_command(args: argparse.Namespace) -> int:
    """Land a proposal in your files or, where one has unsaved text, in its editor."""
    with closing(service_with()) as service:
        record = named_run(service, "accept with force" if args.force else "accept", args.id)
        accepted = service.accept(record, args.hunk, args.force, args.keep_both, revision_meant(record, args))
        return report_decision(service, record, accepted, args.json)


def reject_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_hunk_option(parser)
    add_revision_option(parser)
    add_json_option(parser)


def reject_command(args: argparse.Namespace) -> int:
    """Turn a proposal down."""
    with closing(service_with()) as service:
        record = named_run(service, "reject", args.id)
        rejected = service.reject(record, args.hunk, revision_meant(record, args))
        return report_decision(service, record, rejected, args.json)


def reopen_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    either = parser.add_mutually_exclusive_group()
    add_hunk_option(either)
    about = "propose after all what the agent's git did in its copy, such as a rebase"
    either.add_argument("--set-aside", action="store_true", help=about)
    add_json_option(parser)


def reopen_command(args: argparse.Namespace) -> int:
    """Make rejected hunks pending again."""
    with closing(service_with()) as service:
        if args.set_aside:
            record = named_run(service, "take set-aside changes from", args.id)
            return follow(service, service.propose_set_aside(record), args.json)
        return report(service.reopen(named_run(service, "reopen", args.id), args.hunk), args.json, brief=True)


def amend_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("file", metavar="FILE", help="a file of the proposal")
    about = "a file that holds the whole new text, or - for standard input; without it, $EDITOR opens"
    parser.add_argument("--from", dest="source", metavar="SOURCE", help=about)
    add_revision_option(parser)
    add_json_option(parser)


def amend_command(args: argparse.Namespace) -> int:
    """Change a file of a proposal yourself, before it lands."""
    if args.source is None and not is_attended():
        raise UsageError("There is no terminal for an editor. Give the new text with --from.")
    with closing(service_with()) as service:
        record = named_run(service, "amend", args.id)
        path = path_in(record, args.file)
        if args.source is not None:
            record = service.amend(record, path, _text_from(args.source), revision_meant(record, args))
        elif amended := amend_in_editor(service, record, path):
            record = amended
        else:
            errors.print("You changed nothing.")
        if record.error:
            return report_decision(service, record, record, args.json)
        if not args.json:
            print_result(service, record)
        return report(record, args.json)


def _text_from(source: str) -> str:
    try:
        return (sys.stdin.buffer.read() if source == "-" else Path(source).read_bytes()).decode()
    except UnicodeDecodeError:
        raise UsageError(f"The text from {source} is not UTF-8. Convert it first.") from None


def undo_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    either = parser.add_mutually_exclusive_group()
    add_hunk_option(either)
    either.add_argument("--redo", action="store_true", help="land again what was last undone")
    add_json_option(parser)


def undo_command(args: argparse.Namespace) -> int:
    """Take a landing back from the files on disk, keeping later edits."""
    with closing(service_with()) as service:
        record = named_run(service, "redo" if args.redo else "undo", args.id)
        done = service.redo(record) if args.redo else service.undo(record, args.hunk)
        return report_decision(service, record, done, args.json)


def rewind_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="the last run to keep, as `patchbay log` lists it")
    add_json_option(parser)


def rewind_command(args: argparse.Namespace) -> int:
    """Go back to a run: take back the code and the words of the later runs of its conversation."""
    with closing(service_with()) as service:
        record = service.rewind(named_run(service, "show", args.id))
    if args.json or record.error:
        return report(record, args.json, brief=True)
    errors.print(f"Conversation {record.conversation} now ends with run {record.id}.")
    return 0
