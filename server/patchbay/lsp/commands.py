"""The commands. Each runs on a thread of its own, converts its argument and calls the service."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from patchbay.backends.factory import BackendListing
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.landing.editor import Buffer
from patchbay.landing.finish import FinishOptions
from patchbay.lsp import arguments
from patchbay.lsp.connection import Connection
from patchbay.lsp.requests import build_request, path_of
from patchbay.lsp.showing.pages import run_of_diff
from patchbay.lsp.uris import real_path
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.records import Record, RunKind
from patchbay.runs.deciding.session import FinishReport
from patchbay.runs.request import Comment
from patchbay.runs.run import Run
from patchbay.runs.talking.turns import ConversationSummary
from patchbay.service.status import ProjectStatus

_QUICK_FINISH = 1.0  # Seconds. It needs nothing of the editor, so a frozen one may as well have the result.


class TrustReply(TypedDict):
    trusted: bool


class DoctorReply(TypedDict):
    text: str


class Commands:
    """One call of a command. `buffers` are the editor's at the moment of the call.

    The extension's types are generated from what these methods return.
    """

    def __init__(self, connection: Connection, buffers: Mapping[Path, Buffer]) -> None:
        self._connection, self._buffers = connection, buffers
        self._service, self._announcer = connection.service, connection.announcer
        self.abandoned = Cancel()  # The editor has cancelled its request.

    def edit(self, task: arguments.TurnArgument, kind: RunKind = "edit") -> Record:
        named = task.conversation and self._service.conversation_named(task.conversation, self._roots(task))
        root = Path(named["project"]) if named and not task.uri else self._project(task)
        request = build_request(self._connection, task, kind, root, self._buffers)
        request = replace(request, conversation=named["id"] if named else None)
        return self._follow(self._service.start(request, self._buffers), task)

    def ask(self, task: arguments.TurnArgument) -> Record:
        return self.edit(task, "ask")

    def race(self, task: arguments.RaceArgument) -> Record:
        request = build_request(self._connection, task, "edit", self._project(task), self._buffers)
        return self._follow(self._service.start_race(request, task.backends, self._buffers), task)

    def team(self, team: arguments.TeamArgument) -> Record:
        file = real_path(team.file) or self._project(team) / team.file
        # A team file may be kept apart from the projects that it is used on.
        projects = self._connection.projects()
        is_apart = projects and not any(project in file.parents for project in projects)
        root = self._project(team) if team.uri or is_apart else self._connection.project(file)
        run = self._service.start_team(root, file, team.inputs, team.review, trust_file=False, buffers=self._buffers)
        return self._follow(run, team)

    def refine(self, refine: arguments.RefineArgument) -> Record:
        earlier, comment = self._find("refine", refine), None
        if refine.comment is not None and refine.feedback and Path(earlier.project) in path_of(refine.uri).parents:
            path = path_of(refine.uri).relative_to(earlier.project).as_posix()
            comment = Comment(path, refine.comment, refine.feedback)
        try:
            run = self._service.refine(
                earlier,
                refine.feedback,
                refine.review,
                comment,
                self._buffers,
                backend=refine.backend,
                line_comments=refine.comments,
                force=refine.force,
                is_attended=not refine.wait,
            )
        except UsageError:
            raise
        except PatchbayError as error:
            return self._announcer.outcome(earlier.refusing(error.problem))
        return self._follow(run, refine)

    def steer(self, steer: arguments.SteerArgument) -> Record:
        record = self._find("steer", steer)
        if (run := self._service.steer(record, steer.text, is_attended=not steer.wait)) is None:
            return record
        return (run.wait_until_idle() if steer.wait else run).record

    def answer(self, answer: arguments.AnswerArgument) -> Record:
        record = self._service.answer(self._find("answer", answer), answer.option, answer.text, answer.question)
        if record.error:
            return self._announcer.outcome(record)
        if answer.wait and (run := self._service.live_run(record.id)):
            return run.wait_until_idle().record
        return self._find("show", replace(answer, id=record.id)) if answer.wait else record

    def conversations(self, which: arguments.ConversationsArgument) -> list[ConversationSummary]:
        return self._service.conversations(self._roots(which), which.limit)

    def rewind(self, run: arguments.RunArgument) -> Record:
        if run.id is None:
            raise UsageError("`id` is missing. Give that of the last run that the conversation is to keep.")
        return self._decide(self._find("show", run), run, self._service.rewind)

    def amend(self, amend: arguments.AmendArgument) -> Record:
        record = self._service.amend(self._find("amend", amend), amend.path, amend.text)
        return self._announcer.outcome(record) if record.error else record

    def check(self, run: arguments.RunArgument) -> Record:
        return self._decide(self._find("check", run), run, self._service.check)

    def show(self, show: arguments.ShowArgument) -> Record:
        record = self._find("show", show)
        if not self._connection.client.is_ours:
            self._announcer.show(record, show.what)
        return record

    def accept(self, accept: arguments.AcceptArgument) -> Record:
        record = self._find("accept with force" if accept.force else "accept", accept)
        hunks = self._service.chosen_hunks(record, accept.hunks, accept.path)
        decide = partial(self._service.accept, hunks=hunks, force=accept.force, keep_both=accept.keep_both)
        return self._decide(record, accept, decide)

    def reject(self, reject: arguments.HunksArgument) -> Record:
        record = self._find("reject", reject)
        hunks = self._service.chosen_hunks(record, reject.hunks, reject.path)
        return self._decide(record, reject, partial(self._service.reject, hunks=hunks))

    def undo(self, run: arguments.RunArgument) -> Record:
        return self._decide(self._find("undo", run), run, self._service.undo)

    def redo(self, run: arguments.RunArgument) -> Record:
        return self._decide(self._find("redo", run), run, self._service.redo)

    def choose(self, run: arguments.RunArgument) -> Record:
        if run.id is None:
            raise UsageError("`id` is missing. Give that of one of a race's `candidates`.")
        return self._announcer.outcome(self._service.choose(run.id))

    def cancel(self, which: arguments.RunArgument) -> Record:
        record = self._find("cancel", which)
        if cancelled := self._service.cancel(record, which.wait):
            return cancelled
        record = self._find("cancel", replace(which, id=record.id))  # It may have ended just now.
        where = "running in another editor or terminal. Cancel it there" if record.status == "running" else "over"
        return self._announcer.outcome(record.refusing(f"Run {record.id} is {where}."))

    def runs(self, runs: arguments.RunsArgument) -> list[Record]:
        if runs.id is None:
            return self._service.recent(self._roots(runs), runs.limit)
        if runs.wait and (run := self._service.live_run(runs.id)):
            run.done.wait()
        return [self._find("show", runs)]

    def finish(self, finish: arguments.FinishArgument) -> FinishReport:
        root = self._project(finish)
        options = FinishOptions(**{name: value for name, value in vars(finish).items() if name not in ("uri", "wait")})
        finishing = in_background(
            lambda: self._announcer.finished(self._service.finish(root, options), options, root),
            finish_before_exit=True,
        )
        with contextlib.suppress(TimeoutError):
            return finishing.result(None if finish.wait or finish.preview else _QUICK_FINISH)
        return FinishReport()

    def list_backends(self, where: arguments.Argument) -> list[BackendListing]:
        return self._service.backends(self._project(where))

    def trust(self, trust: arguments.TrustArgument) -> TrustReply:
        self._connection.client.say(self._service.trust(self._project(trust), trust.revoke))
        return {"trusted": not trust.revoke}

    def status(self, where: arguments.Argument) -> ProjectStatus:
        return self._service.status(self._project(where))

    def doctor(self, where: arguments.Argument) -> DoctorReply:
        from patchbay.service.doctor import diagnose

        root = self._project(where)
        return {"text": diagnose(root, self._service.host.settings(root)).to_markdown()}

    def _follow(self, run: Run, argument: arguments.Argument) -> Record:
        if argument.wait:
            with self.abandoned.on_stop(run.cancel.stop):
                run.done.wait()
        return run.record

    def _decide(self, record: Record, argument: arguments.Argument, decide: Callable[[Record], Record]) -> Record:
        done = in_background(lambda: self._announcer.outcome(decide(record)), finish_before_exit=True)
        return done.result() if argument.wait else record

    def _find(self, command: str, run: arguments.RunArgument) -> Record:
        file = path_of(run.uri) if run.uri else None
        named = run_of_diff(file) if file and run.id is None else run.id
        return self._service.find(command, named, self._roots(run), file)

    def _roots(self, where: arguments.Argument) -> list[Path]:
        return [self._project(where)] if where.uri else self._connection.projects()

    def _project(self, where: arguments.Argument) -> Path:
        """Without a `uri`: that of this editor's newest run, else of its first folder."""
        if where.uri:
            return self._connection.project(path_of(where.uri))
        newest = next(self._service.host.store.newest((), own=True), None)
        return Path(newest.project) if newest else next(iter(self._connection.projects()), Path.cwd())


COMMANDS: dict[str, tuple[type, Callable[[Commands, Any], object]]] = {
    "patchbay.edit": (arguments.TurnArgument, Commands.edit),
    "patchbay.ask": (arguments.TurnArgument, Commands.ask),
    "patchbay.race": (arguments.RaceArgument, Commands.race),
    "patchbay.team": (arguments.TeamArgument, Commands.team),
    "patchbay.refine": (arguments.RefineArgument, Commands.refine),
    "patchbay.steer": (arguments.SteerArgument, Commands.steer),
    "patchbay.answer": (arguments.AnswerArgument, Commands.answer),
    "patchbay.conversations": (arguments.ConversationsArgument, Commands.conversations),
    "patchbay.rewind": (arguments.RunArgument, Commands.rewind),
    "patchbay.amend": (arguments.AmendArgument, Commands.amend),
    "patchbay.check": (arguments.RunArgument, Commands.check),
    "patchbay.show": (arguments.ShowArgument, Commands.show),
    "patchbay.accept": (arguments.AcceptArgument, Commands.accept),
    "patchbay.reject": (arguments.HunksArgument, Commands.reject),
    "patchbay.choose": (arguments.RunArgument, Commands.choose),
    "patchbay.cancel": (arguments.RunArgument, Commands.cancel),
    "patchbay.undo": (arguments.RunArgument, Commands.undo),
    "patchbay.redo": (arguments.RunArgument, Commands.redo),
    "patchbay.runs": (arguments.RunsArgument, Commands.runs),
    "patchbay.finishSession": (arguments.FinishArgument, Commands.finish),
    "patchbay.listBackends": (arguments.Argument, Commands.list_backends),
    "patchbay.trust": (arguments.TrustArgument, Commands.trust),
    "patchbay.status": (arguments.Argument, Commands.status),
    "patchbay.doctor": (arguments.Argument, Commands.doctor),
}


def execute(connection: Connection, name: str, given: Sequence[Any] | None) -> Future[object]:
    """Called on the reading thread, so that the command sees the text as it was when the user gave it."""
    if name not in COMMANDS:
        raise UsageError(unknown("command", name, COMMANDS))
    kind, handler = COMMANDS[name]
    argument: object = arguments.parse(kind, given)
    commands = Commands(connection, connection.documents.buffers())
    if connection.client.is_ours:  # Its settings also change with what the user trusts, of which it says nothing.
        connection.configuration.pull()
    reply = in_background(lambda: _as_json(handler(commands, argument)))
    reply.add_done_callback(lambda _: reply.cancelled() and in_background(commands.abandoned.stop))
    return reply


def _as_json(reply: object) -> object:
    match reply:
        case list():
            return list(map(_as_json, reply))
        case Record() | FinishReport():
            return reply.to_json()
        case ProjectStatus():
            return vars(reply)
    return reply
