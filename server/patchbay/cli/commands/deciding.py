"""The commands that decide on a proposal: check, try, accept, reject, reopen, amend, undo and rewind."""

from __future__ import annotations

import argparse
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchbay.cli.following import follow
from patchbay.cli.output import add_json_option, errors, print_json
from patchbay.cli.progress import service_with, showing, spinner_of
from patchbay.cli.runs import (
    add_hunk_option,
    add_id_argument,
    add_revision_option,
    amend_in_editor,
    exit_status,
    is_attended,
    named_run,
    path_in,
    print_problem,
    print_result,
    print_warnings,
    report,
    report_decision,
    revision_meant,
    root_here,
    run_to_decide,
    shown_revision,
)
from patchbay.errors import PatchbayError, UsageError
from patchbay.process.platform.programs import find_program
from patchbay.records import Record
from patchbay.service.report import summary_of_several
from patchbay.settings.trust import allow_for_check, choose_check
from patchbay.text.printable import brief, with_controls_shown

if TYPE_CHECKING:
    from patchbay.service.service import Service


def _add_several_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "ids", nargs="*", metavar="id", help="a run; several are checked together, and earlier ones win"
    )
    parser.add_argument("--all", action="store_true", help="every open proposal, oldest first")


def _together(args: argparse.Namespace, accepts: bool, *for_one_run: str) -> int:
    if given := [name for name in for_one_run if getattr(args, name)] + ["all"] * (args.all and bool(args.ids)):
        raise UsageError(f"--{given[0].replace('_', '-')} does not go with several runs or with ids. Leave it out.")
    with closing(service_with()) as service:
        named = [named_run(service, "check", run) for run in args.ids]
        if not (before := named or service.open_proposals(root_here())):
            raise UsageError("No proposal is open. `patchbay status` shows what there is.")
        with spinner_of(service).status:
            shown = {record.id: shown_revision(record) for record in before}
            after = service.together(before, accepts, args.branch if accepts else None, shown)
    if args.json:
        print_json([record.to_json() for record in after])
    known = {warning for record in before for warning in record.warnings}
    for record in after if not args.json else ():
        outcome = "stays open" if record.error else "landed" if accepts else "passed"
        errors.print(with_controls_shown(f"{record.id}  {brief(record.prompt, 60)}: {outcome}"), style="bold")
        print_warnings(record, (warning for warning in record.warnings if warning not in known))
        if record.failure:
            print_problem(record.failure, record)
    errors.print(summary_of_several(after, accepts))
    return int(any(record.error or (record.onto and exit_status(record)) for record in after))


def check_arguments(parser: argparse.ArgumentParser) -> None:
    _add_several_arguments(parser)
    parser.add_argument("--use", metavar="COMMAND", help="make this the project's check, unless a setting names one")
    about = "let the check have that from now on: verify.network, or verify.files=, verify.env= or include= with a name"
    parser.add_argument("--allow", action="append", default=[], metavar="SETTING[=NAME]", help=about)
    add_json_option(parser)


def check_command(args: argparse.Namespace) -> int:
    """Run the check on the present text with a proposal's pending hunks, or those of several."""
    if args.all or args.ids[1:]:
        return _together(args, False, "use", "allow")
    allowed, run = _allowed(args.allow), next(iter(args.ids), None)
    with closing(service_with()) as service:
        try:
            record = named_run(service, "check", run)
        except UsageError:
            if run or (args.use is None and not allowed):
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


def try_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "patchbay try [-h] [--follow | --off [--force]] [--json] [id] [-- COMMAND ...]"
    add_id_argument(parser)
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--follow", action="store_true", help="also each later turn, before you have read it")
    either.add_argument("--off", action="store_true", help="lift it off again, keeping what you have typed")
    parser.add_argument("--force", action="store_true", help="with --off: tried lines that you have rewritten stay")
    add_json_option(parser)


def try_command(args: argparse.Namespace) -> int:
    """Lay a proposal over your files without deciding it, for good or for the time of one command."""
    if args.passed_on if args.off else args.force:
        raise UsageError("--off goes with no command, and --force only with --off. Leave it out.")
    with closing(service_with()) as service:
        if args.off:
            return _report_trial(service.lift(named_run(service, "lift", args.id), args.force), args.json)
        with showing(service, "Laying it over your files"):
            record = service.try_out(run_to_decide(service, "try", args.id), args.follow)
        if record.error or not args.passed_on:
            return _report_trial(record, args.json)
        return _run_while_tried(service, record, args.passed_on)


def _report_trial(record: Record, as_json: bool) -> int:
    if as_json:
        print_json(record.to_json())
    elif record.failure:
        print_problem(record.failure, record)
    else:
        print_warnings(record, (one.message for one in record.cautions if one.code in ("unsaved", "install_needed")))
        off = f"Run {record.id} is in your files. Accept it, reject it, or lift it: patchbay try --off {record.id}"
        errors.print(off if record.tried else f"Run {record.id} is lifted.")
    return int(bool(record.error))


def _run_while_tried(service: Service, record: Record, command: Sequence[str]) -> int:
    """The command is the user's own, so it runs here, unconfined, with this terminal and these variables."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        print_warnings(record, (one.message for one in record.cautions if one.code == "install_needed"))
        if any(caution.code == "unsaved" for caution in record.cautions):
            raise PatchbayError("An editor has unsaved text in its files, so the command would not see it. Save first.")
        status = subprocess.call([find_program(command[0]) or command[0], *command[1:]])
    finally:
        turns = service.turns(Path(record.project), record.conversation)  # It may have been decided, or followed.
        has_failed = any(_report_trial(service.lift(turn), as_json=False) for turn in turns if turn.tried)
    return (128 - status if status < 0 else status) or int(has_failed)


def accept_arguments(parser: argparse.ArgumentParser) -> None:
    _add_several_arguments(parser)
    parser.add_argument("--branch", help="commit it there instead, leaving your files alone; a new one starts at HEAD")
    add_hunk_option(parser)
    add_revision_option(parser)
    parser.add_argument("--force", action="store_true", help="even after a switch of branch, or if the run broke off")
    either = parser.add_mutually_exclusive_group()
    either.add_argument("--keep-both", action="store_true", help="where you inserted other lines, keep those too")
    either.add_argument("--overwrite", action="store_true", help="where you changed the same lines, its own win")
    add_json_option(parser)


def accept_command(args: argparse.Namespace) -> int:
    """Land a proposal in your files, or on a branch. Of several, land those that pass together."""
    if args.all or args.ids[1:]:
        return _together(args, True, "hunk", "revision", "force", "keep_both", "overwrite")
    with closing(service_with()) as service:
        record = run_to_decide(service, "accept anyway" if args.force else "accept", next(iter(args.ids), None))
        options = {name: getattr(args, name) for name in ("force", "keep_both", "overwrite", "branch")}
        with showing(service, "Landing"):
            accepted = service.accept(record, args.hunk, revision=revision_meant(record, args), **options)
        return report_decision(service, record, accepted, args.json)


def reject_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_hunk_option(parser)
    add_revision_option(parser)
    add_json_option(parser)


def reject_command(args: argparse.Namespace) -> int:
    """Turn a proposal down."""
    with closing(service_with()) as service:
        record = run_to_decide(service, "reject", args.id)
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
        record = run_to_decide(service, "amend", args.id)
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
        with showing(service, "Landing it again" if args.redo else "Taking it back"):
            done = service.redo(record) if args.redo else service.undo(record, args.hunk)
        return report_decision(service, record, done, args.json)


def rewind_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", help="the last run to keep, as `patchbay log` lists it")
    add_json_option(parser)


def rewind_command(args: argparse.Namespace) -> int:
    """Go back to a run: take back the code and the words of the later runs of its conversation."""
    with closing(service_with()) as service, showing(service, "Rewinding"):
        record = service.rewind(named_run(service, "show", args.id))
    if args.json or record.error:
        return report(record, args.json, brief=True)
    errors.print(f"Conversation {record.conversation} now ends with run {record.id}.")
    return 0
