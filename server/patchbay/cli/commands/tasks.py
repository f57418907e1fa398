"""The commands that give an agent work or words: edit, ask, refine, steer, answer, team, wait and cancel."""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from patchbay.cli.following import follow
from patchbay.cli.output import add_json_option, errors, print_json
from patchbay.cli.progress import Spinner, service_with
from patchbay.cli.runs import (
    add_id_argument,
    add_yes_option,
    as_of_now,
    is_attended,
    named_run,
    path_in,
    report,
    root_here,
    run_under_way,
)
from patchbay.engine.client import MirroredRun
from patchbay.errors import UsageError
from patchbay.process.platform.names import true_path
from patchbay.records import Record, RunKind, Selection
from patchbay.runs.listener import StartedRun
from patchbay.runs.request import LineComment, Request, words_for
from patchbay.service.report import count, money
from patchbay.settings.project import project_of
from patchbay.text.printable import with_controls_shown

if TYPE_CHECKING:
    from patchbay.service.service import Service

_LOOK_AGAIN = 0.2  # Seconds.


def edit_arguments(parser: argparse.ArgumentParser) -> None:
    _add_task_arguments(parser)
    parser.add_argument("--backend", action="append", help="instead of the `backend` setting; several make a race")
    add_yes_option(parser)


def edit_command(args: argparse.Namespace) -> int:
    """Have a backend change a file or the project, and review the diff."""
    backends = args.backend or []
    with closing(_service_for(args)) as service:
        request = replace(_task_request(service, args, "edit"), review=args.review)
        if len(backends) > 1:
            return _follow_or_detach(service, service.start_race(request, backends), args)
        return _follow_or_detach(service, service.start(replace(request, backend=next(iter(backends), None))), args)


def ask_arguments(parser: argparse.ArgumentParser) -> None:
    _add_task_arguments(parser)
    parser.add_argument("--backend", help="instead of the `backend` setting")


def ask_command(args: argparse.Namespace) -> int:
    """Ask a backend about a file or the project. Nothing is changed."""
    with closing(_service_for(args)) as service:
        request = replace(_task_request(service, args, "ask"), backend=args.backend)
        return _follow_or_detach(service, service.start(request), args)


def refine_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("-m", "--message", default="", metavar="FEEDBACK", help="- reads standard input")
    about = "a remark on a line of the proposed text; may be repeated"
    parser.add_argument("--comment", nargs=2, action="append", default=[], metavar=("FILE:LINE", "TEXT"), help=about)
    parser.add_argument("--backend", help="hand the conversation over to that one")
    parser.add_argument("--branch", help="take the change onto that branch's files; accepting commits there")
    parser.add_argument("--force", action="store_true", help="let it change lines that you have typed since")
    _add_detach_option(parser)
    add_yes_option(parser)
    add_json_option(parser)


def refine_command(args: argparse.Namespace) -> int:
    """Have a backend go on with a run, on the present text and with your feedback."""
    with closing(_service_for(args)) as service:
        earlier = named_run(service, "refine", args.id)
        run = service.refine(
            earlier,
            _read_message(args.message),
            args.review,
            review_as_before=False,  # An earlier --yes was for that run alone.
            backend=args.backend,
            branch=args.branch,
            line_comments=tuple(_line_comment(earlier, place, text) for place, text in args.comment),
            force=args.force,
            is_attended=args.detach or is_attended(),
            is_detached=args.detach,
        )
        return _follow_or_detach(service, run, args)


def _line_comment(earlier: Record, place: str, text: str) -> LineComment:
    if (found := re.fullmatch(r"(.+):([1-9][0-9]{0,8})", place, re.DOTALL)) is None:
        raise UsageError(f"--comment {place} names no line. Write --comment FILE:LINE TEXT, counting lines from one.")
    return LineComment(path_in(earlier, found[1]), int(found[2]), text)


def steer_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("-m", "--message", default="", metavar="TEXT", help="- reads standard input")
    _add_attach_option(parser)
    add_json_option(parser)


def steer_command(args: argparse.Namespace) -> int:
    """Tell a running agent something. If its run has ended, that is the next turn."""
    text = _required_message(args.message, args.attach)
    with closing(service_with()) as service:
        record = named_run(service, "steer", args.id)
        if (run := service.steer(record, text, is_attended(), _attached(args))) and run.record.id != record.id:
            return follow(service, run, args.json)
    if args.json:
        print_json(record.to_json())
    else:
        errors.print(f"Passed on to run {record.id}.")
    return 0


def answer_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    parser.add_argument("--option", help="the id of one of the question's options, such as allow")
    parser.add_argument("-m", "--message", metavar="TEXT", help="your own words; - reads standard input")
    add_json_option(parser)


def answer_command(args: argparse.Namespace) -> int:
    """Answer the question of a running agent. `patchbay show` prints the question and its options."""
    if args.option is None and args.message is None:
        raise UsageError("Give the answer with --option or -m. `patchbay show` prints the question and its options.")
    text = None if args.message is None else _required_message(args.message)
    with closing(service_with()) as service:
        record = run_under_way(service, "answer", args.id)
        return report(service.answer(record, args.option, text), args.json, brief=True)


def wait_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_json_option(parser)


def wait_command(args: argparse.Namespace) -> int:
    """Follow a run until it ends or asks. Ctrl+C leaves it running."""
    with closing(service_with()) as service:
        record = named_run(service, "wait for", args.id)
        while not (run := service.follow(record)) and (record := as_of_now(service, record)).status == "running":
            if record.question:
                return report(record, args.json)
            time.sleep(_LOOK_AGAIN)  # Another process has it.
        if run is None:
            (run := StartedRun(record)).end()
        service.mark_read(record)
        return follow(service, run, args.json, is_its_own=False)


def cancel_arguments(parser: argparse.ArgumentParser) -> None:
    add_id_argument(parser)
    add_json_option(parser)


def cancel_command(args: argparse.Namespace) -> int:
    """Cancel a run, or its check. What it has done so far is kept."""
    with closing(service_with()) as service:
        record = service.cancel(run_under_way(service, "cancel", args.id), wait=True)
    report(record, args.json)
    return int(bool(record.error))


class _Roll(Spinner):
    """Says how each task ended."""

    def __init__(self) -> None:
        super().__init__()
        self._said: set[str] = set()

    def changed(self, record: Record) -> None:
        super().changed(record)
        for row in record.candidates:
            if row["status"] != "running" and row["id"] not in self._said:
                self._said.add(row["id"])
                outcome = f"{row['outcome'].lower()}, {count(len(row['files_changed']), 'file')}"
                errors.print(with_controls_shown(f"{row['id']}  {row['name']}: {outcome}, cost {money(row['cost'])}"))


def team_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="YAML or TOML; naming it here trusts it")
    parser.add_argument("--input", action="append", default=[], metavar="NAME=VALUE", help="may be repeated")
    add_yes_option(parser)
    add_json_option(parser)


def team_command(args: argparse.Namespace) -> int:
    """Run a team file: its tasks in order or at once, each with its own backend, for one proposal."""
    file = Path(args.file).absolute()
    if not file.is_file():
        raise UsageError(f"There is no file {args.file}. Name a team file, in YAML or TOML.")
    if wrong := [given for given in args.input if "=" not in given]:
        raise UsageError(f"--input {wrong[0]} has no value. Write --input NAME=VALUE.")
    inputs = dict(given.split("=", 1) for given in args.input)
    with closing(service_with(_Roll())) as service:
        return follow(service, service.start_team(root_here(), file, inputs, args.review, trust_file=True), args.json)


# The arguments that these commands share.


def _add_task_arguments(parser: argparse.ArgumentParser) -> None:
    about = "a file, some of its lines, or the folder to work in; by default this one"
    parser.add_argument("file", nargs="?", default=".", metavar="FILE[:FIRST-LAST]", help=about)
    parser.add_argument("-m", "--message", default="", metavar="PROMPT", help="the prompt; - reads standard input")
    parser.add_argument("--action", metavar="NAME", help="a ready-made prompt, such as review, commit_message or tests")
    parser.add_argument("--model", help="instead of the `model` setting")
    add_conversation_option(parser)
    parser.add_argument("--branch", help="work on that branch's files instead of yours; accepting commits there")
    _add_attach_option(parser)
    _add_detach_option(parser)
    add_json_option(parser)


def _add_detach_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-d", "--detach", action="store_true", help="start it and return; see `patchbay status`")


def _service_for(args: argparse.Namespace) -> Service:
    """A detached run's first steps may come before the command has returned."""
    return service_with(Spinner(shows_tools=not args.detach))


def _follow_or_detach(service: Service, run: StartedRun, args: argparse.Namespace) -> int:
    if not (args.detach and isinstance(run, MirroredRun)):  # Without an engine, it would end with this process.
        return follow(service, run, args.json)
    if args.json or run.record.error:
        return report(run.record, args.json)
    errors.print(f"Run {run.record.id} has started. To follow it: patchbay wait {run.record.id}")
    return 0


def add_conversation_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--conversation", metavar="ID", help="go on with that one; `last` is the newest")


def _read_message(given: str) -> str:
    return sys.stdin.read() if given == "-" else given


def _required_message(given: str, attached: Sequence[str] = ()) -> str:
    if not (message := words_for(_read_message(given), attached)).strip():
        raise UsageError("The prompt is empty. Say what you want with -m.")
    return message


def _task_request(service: Service, args: argparse.Namespace, kind: RunKind) -> Request:
    prompt = _read_message(args.message) if args.action else _required_message(args.message, args.attach)
    numbered = None if Path(args.file).exists() else re.fullmatch(r"(.+):(\d+)(?:-(\d+))?", args.file, re.DOTALL)
    file = true_path(numbered[1] if numbered else args.file)
    if not file.exists():
        raise UsageError(f"There is no file {args.file}. Name one as FILE or FILE:FIRST-LAST, or a folder.")
    root = project_of(file, [Path.cwd()])
    path = None if file.is_dir() else file.relative_to(root).as_posix()
    selection = _lines(root, path, int(numbered[2]), int(numbered[3] or numbered[2])) if numbered and path else None
    request = Request(
        root,
        prompt,
        kind,
        path,
        selection,
        model=args.model,
        branch=args.branch,
        conversation=service.conversation_named(args.conversation, [root])["id"] if args.conversation else None,
        attachments=_attached(args),
        is_attended=args.detach or is_attended(),
        is_detached=args.detach,
    ).started_in(true_path(".") if path else file)
    return _with_action(request, args.action) if args.action else request


def _with_action(request: Request, action: str) -> Request:
    from patchbay.service.actions import with_action
    from patchbay.settings.resolve import resolve_settings

    return with_action(request, action, resolve_settings(request.root).settings)


def _add_attach_option(parser: argparse.ArgumentParser) -> None:
    about = "a file or image; may be repeated"
    parser.add_argument("--attach", action="append", default=[], metavar="FILE", help=about)


def _attached(args: argparse.Namespace) -> tuple[str, ...]:
    if missing := [name for name in args.attach if not Path(name).is_file()]:
        raise UsageError(f"There is no file {missing[0]} to attach. Check its name.")
    return tuple(map(os.path.abspath, args.attach))


def _lines(root: Path, path: str, first: int, last: int) -> Selection | None:
    from patchbay.landing.combine import lines_of
    from patchbay.text.notebooks.notebook import notebook_in
    from patchbay.text.selection import in_cells_of, select
    from patchbay.workspace.disk import read_file

    state = read_file(root, path)
    lines = lines_of(state) or []
    if not 1 <= first <= last or first > len(lines):
        raise UsageError(f"{path} has no lines {first}-{last}. Choose from 1-{len(lines)}.")
    selection = select(path, "".join(lines), len("".join(lines[: first - 1])), len("".join(lines[:last])))
    return in_cells_of(notebook, selection) if (notebook := notebook_in(path, state)) else selection
