"""What the commands share about a run: naming one, printing its result, and the exit status that goes with it."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchbay.cli.output import (
    console,
    errors,
    print_diff,
    print_error,
    print_json,
    print_styled,
    print_warning,
)
from patchbay.cli.progress import spinner_of
from patchbay.cli.text_editor import edit_and_send
from patchbay.errors import PatchbayError, Problem, Remedy, UsageError
from patchbay.process.platform.names import true_path
from patchbay.process.platform.programs import join_command
from patchbay.records import BROKEN_OFF, Record, is_approved
from patchbay.service.report import doubt_about, findings, headline, remedies_of, telling_output
from patchbay.settings.project import project_of
from patchbay.text.printable import brief as in_brief
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from patchbay.service.service import Service

_UNDER_WAY = {"answer": (("answer",), "wait for an answer"), "cancel": (("answer", None), "are at work")}


def is_attended() -> bool:
    """Whether somebody is there to see a question and to answer it."""
    return sys.stdin.isatty() and sys.stderr.isatty()


def print_result(service: Service, record: Record) -> None:
    words = with_controls_shown(record.output).rstrip()
    if record.patch:
        if words:  # Not into a pipe, which gets the diff alone, in git's own form.
            errors.print(f"{words}\n")
        print_diff(service.drawn(record) if console.is_terminal else record.patch)
    elif words and not record.error:
        console.print(words)


def print_summary(record: Record, brief: bool = False) -> None:
    check = record.verification
    if not brief:
        if output := telling_output(record):
            errors.print(with_controls_shown(output[-2000:]), style="dim")
        print_warnings(record, record.warnings)
    where = f"Commit {record.commit[:10]} on {record.ref}." if record.commit else ""
    where = f"Commit {record.branch_commit[:10]} on {record.onto or 'your branch'}." if record.branch_commit else where
    if record.status != "failed":
        verdicts = [doubt_about(record)] if brief else findings(record)
        errors.print(with_controls_shown(" ".join(filter(None, [headline(record), *verdicts, where]))))
        if check and check.state == "running" and not brief:
            print_remedies([Remedy("Watch It", "patchbay.show", {"id": record.id, "follow": True})])
        elif check and check.stale and record.undecided_ids():
            print_remedies([Remedy("Check Again", "patchbay.check", {"id": record.id})])
    if record.failure:
        print_problem(record.failure, record)


def exit_status(record: Record) -> int:
    """A check that is still running has not failed."""
    is_checking = record.verification is not None and record.verification.state == "running"
    is_doubted = record.status == "proposed" and not (is_checking or is_approved(record))
    return int(bool(record.error or record.status == "cancelled" or is_doubted))


def report(record: Record, as_json: bool, brief: bool = False) -> int:
    """Print the record, and return the exit status that it calls for."""
    if as_json:
        print_json(record.to_json())
    else:
        print_summary(record, brief)
    return exit_status(record)


def report_decision(service: Service, before: Record, after: Record, as_json: bool) -> int:
    """A decision on a revision that has been replaced did nothing, and the new one is shown."""
    if after.failure and after.failure.code == "revision_replaced":
        note_shown(after)
        if not as_json:
            print_result(service, after)
    if not as_json:
        print_warnings(after, (warning for warning in after.warnings if warning not in before.warnings))
    status = report(after, as_json, brief=True)
    return int(after.branch_commit != before.branch_commit and commit_fails(service, after)) or status


def commit_fails(service: Service, record: Record) -> bool:
    """Whether the check fails on a commit that came before its check, as one does in `current` mode."""
    if not record.branch_commit:
        return False
    with spinner_of(service).status:
        return service.check_commit(Path(record.project), record.id)


def add_id_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("id", nargs="?", help="a run, as `patchbay log` lists it; by default the newest that fits")


def add_hunk_option(parser: argparse._ActionsContainer) -> None:
    parser.add_argument("--hunk", type=int, action="append", help="only this one, as `show` lists it; may be repeated")


def add_revision_option(parser: argparse.ArgumentParser) -> None:
    about = "do nothing if a repair has replaced that one; by default the one that `show` printed last"
    parser.add_argument("--revision", type=int, metavar="N", help=about)


def revision_meant(record: Record, args: argparse.Namespace) -> int | None:
    return shown_revision(record) if args.revision is None else int(args.revision)


def add_yes_option(parser: argparse.ArgumentParser) -> None:
    about = "land the change without asking, unless a check fails"
    parser.add_argument("-y", "--yes", dest="review", action="store_const", const="apply", help=about)


def as_of_now(service: Service, record: Record) -> Record:
    return service.find("show", record.id, [Path(record.project)])


def named_run(service: Service, command: str, run: str | None) -> Record:
    record = service.find(command, run or None, [root := root_here()])
    return record if Path(record.project) == root else as_of_now(service, record)  # As its own engine sees it.


def run_to_decide(service: Service, command: str, run: str | None) -> Record:
    """A decision is never about a guess: without an id, only one conversation may have a proposal open."""
    proposals = [] if run else service.open_proposals(root_here())
    _refuse_to_guess({one.conversation: (one.id, one.prompt) for one in proposals}, "have open proposals")
    return named_run(service, command, run)


def run_under_way(service: Service, command: str, run: str | None) -> Record:
    """Nor is a permission given, or paid work stopped, by a guess."""
    needs, what = _UNDER_WAY[command]
    entries = [] if run else service.inbox(root_here())
    _refuse_to_guess(
        {one["conversation"]: (one["run"], one["title"]) for one in entries if one["needs"] in needs}, what
    )
    return named_run(service, command, run)


def _refuse_to_guess(fitting: Mapping[str, tuple[str, str]], what: str) -> None:
    """`fitting` has a run and its words for each conversation."""
    if len(fitting) > 1:
        listed = "".join(f"\n  {run}  {in_brief(words, 60)}" for run, words in fitting.values())
        raise UsageError(f"Several conversations {what}. Name the run:{listed}")


def root_here() -> Path:
    return project_of(Path.cwd())


# The revision of each run that `patchbay show` printed last. A decision without --revision is about that one.

_SHOWN_FILE = "shown"  # In the run's folder.


def note_shown(record: Record) -> None:
    with suppress(OSError):
        if record.hunks and record.log:
            Path(record.log).with_name(_SHOWN_FILE).write_text(str(record.revision), encoding="ascii")


def shown_revision(record: Record) -> int | None:
    with suppress(OSError, ValueError):
        return int(Path(record.log or "").with_name(_SHOWN_FILE).read_bytes())
    return None


# Working on a proposal from a terminal.


def unless_refused(before: Record, after: Record) -> Record:
    """Returns `after`, or raises the error of the decision that led to it. A run that broke off has one all along."""
    if after.error and (after.error != before.error or after.status not in BROKEN_OFF):
        raise PatchbayError(after.error, after.problems[0].code, remedies_of(after, after.problems[0]))
    return after


def path_in(record: Record, given: str) -> str:
    """A file may be named from the present folder, or as the diff names it."""
    file = true_path(given)
    from_here = file.relative_to(record.project).as_posix() if file.is_relative_to(record.project) else None
    return from_here if from_here is not None and from_here in record.files_changed else given


def amend_in_editor(service: Service, record: Record, path: str, line: int = 1) -> Record | None:
    """Let the user amend a proposed file in $EDITOR. None if they changed nothing."""
    if (proposed := service.sides(record, path).after) is None:
        raise UsageError(
            f"The proposal deletes {path}, so there is no text to edit. Reject that hunk to keep the file."
        )

    def send(text: str) -> Record:
        return unless_refused(record, service.amend(record, path, text, record.revision))

    return edit_and_send(proposed, Path(path).name, send, line)


# A problem's remedies as commands of the program, which work when they are pasted.

_COMMANDS = {"finishSession": "finish"}
_OPTIONS = {"hunks": "hunk", "text": "message", "feedback": "message"}


def command_for(remedy: Remedy) -> list[str]:
    name = remedy.command.removeprefix("patchbay.")
    return [_COMMANDS.get(name, name), *(word for item in remedy.argument.items() for word in _words(*item))]


def print_remedies(remedies: Iterable[Remedy]) -> None:
    for remedy in remedies:
        line = with_controls_shown(join_command(["patchbay", *command_for(remedy)]))
        print_styled(f"  {with_controls_shown(remedy.title)}:  ", (line, "cyan"))


def print_problem(problem: Problem, record: Record | None = None) -> None:
    print_error(problem.message)
    print_remedies(remedies_of(record, problem) if record else problem.remedies)


def print_warnings(record: Record, warnings: Iterable[str]) -> None:
    for warning in warnings:
        print_warning(warning)
        for caution in (caution for caution in record.cautions if caution.message == warning):
            print_remedies(remedies_of(record, caution))


def _words(name: str, value: Any) -> Iterator[str]:
    option = f"--{_OPTIONS.get(name, name).replace('_', '-')}"
    match name, value:
        case "id", _:
            yield value
        case "what", "log":
            yield "--log"
        case ("what" | "uri" | "hooks", _) | (_, None | False):
            pass
        case "messages", _:
            for run, message in value.items():  # The space keeps a leading dash from being read as an option.
                yield from ("--reword", run, f" {message}" if message.startswith("-") else message)
        case "allow", dict():
            for key, allowed in value.items():
                yield from _words(name, [key] if allowed is True else [f"{key}={each}" for each in allowed])
        case _, True:
            yield option
        case _:
            for each in map(str, value if isinstance(value, list | tuple) else [value]):
                yield from [f"{option}={each}"] if each.startswith("-") else [option, each]
