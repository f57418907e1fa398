"""The commands. Each runs on a thread of its own, converts its argument, calls the core and converts the answer."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from patchbay.backends.factory import describe_backends
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.landing.combine import text_of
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
from patchbay.runs.deciding import review
from patchbay.runs.deciding.journal import recover
from patchbay.runs.deciding.session import FinishReport, finish_session
from patchbay.runs.lookup import default_run, find_run, recent
from patchbay.runs.refine import refinement
from patchbay.runs.request import Comment, Request
from patchbay.runs.runner import Work
from patchbay.runs.solve import solve
from patchbay.service.status import status
from patchbay.settings.trust import set_trusted
from patchbay.teams import race
from patchbay.teams.again import work_to_refine

Json = Any
_QUICK_FINISH = 1.0  # Seconds. It needs nothing of the editor, so a frozen one may as well have the result.


class Commands:
    """One call of a command. `buffers` are the editor's at the moment of the call."""

    def __init__(self, connection: Connection, buffers: Mapping[Path, Buffer]) -> None:
        self._connection, self._buffers = connection, buffers
        self._host, self._runner, self._announcer = connection.host, connection.runner, connection.announcer
        self.abandoned = Cancel()  # The editor has cancelled its request.

    def edit(self, task: arguments.TaskArgument, kind: RunKind = "edit") -> Json:
        return self._start(build_request(self._connection, task, kind, self._buffers), solve, task)

    def ask(self, task: arguments.TaskArgument) -> Json:
        return self.edit(task, "ask")

    def race(self, task: arguments.RaceArgument) -> Json:
        work = race.race(self._runner, task.backends)
        return self._start(build_request(self._connection, task, "edit", self._buffers), work, task)

    def team(self, team: arguments.TeamArgument) -> Json:
        from patchbay.teams.team import team_run

        file = real_path(team.file) or self._project(team) / team.file
        # A team file may be kept apart from the projects that it is used on.
        projects = self._connection.projects()
        is_apart = projects and not any(project in file.parents for project in projects)
        root = self._project(team) if team.uri or is_apart else self._connection.project(file)
        request, work = team_run(self._runner, root, file, team.inputs, team.review, trust_file=False)
        return self._start(request, work, team)

    def refine(self, refine: arguments.RefineArgument) -> Json:
        earlier, comment = self._find("refine", refine), None
        if refine.comment is not None and refine.feedback and Path(earlier.project) in path_of(refine.uri).parents:
            path = path_of(refine.uri).relative_to(earlier.project).as_posix()
            comment = Comment(path, refine.comment, refine.feedback)
        try:
            request = refinement(self._host, earlier, refine.feedback, comment)
        except PatchbayError as error:
            return self._refuse(earlier, str(error))
        work = work_to_refine(self._runner, request)
        return self._start(replace(request, review=refine.review or request.review), work, refine)

    def show(self, show: arguments.ShowArgument) -> Json:
        record = self._find("show", show)
        if not self._connection.client.is_ours:
            self._announcer.show(record, show.what)
        return record.to_json()

    def accept(self, accept: arguments.AcceptArgument) -> Json:
        record = self._find("accept with force" if accept.force else "accept", accept)
        hunks = _chosen_hunks(record, accept)
        if race.is_candidate(self._host, record):
            record = race.choose(self._host, record.id, accept.force)
            if record.error:
                return self._announcer.outcome(record).to_json()
        return self._act(
            record, accept, partial(review.accept, hunks=hunks, force=accept.force, keep_both=accept.keep_both)
        )

    def reject(self, reject: arguments.HunksArgument) -> Json:
        record = self._find("reject", reject)
        return self._act(record, reject, partial(review.reject, hunks=_chosen_hunks(record, reject)))

    def undo(self, run: arguments.RunArgument) -> Json:
        return self._act(self._find("undo", run), run, review.undo)

    def redo(self, run: arguments.RunArgument) -> Json:
        return self._act(self._find("redo", run), run, review.redo)

    def choose(self, run: arguments.RunArgument) -> Json:
        if run.id is None:
            raise UsageError("`id` is missing. Give that of one of a race's `candidates`.")
        return self._announcer.outcome(race.choose(self._host, run.id)).to_json()

    def cancel(self, which: arguments.RunArgument) -> Json:
        record = self._find("cancel", which)
        if (run := self._runner.live(record.id)) is None:
            record = find_run(self._host, record.id)
            where = "running in another editor or terminal. Cancel it there" if record.status == "running" else "over"
            return self._refuse(record, f"Run {record.id} is {where}.")
        run.cancel.stop()
        run.done.wait(None if which.wait else 0)
        return run.record.to_json()

    def runs(self, runs: arguments.RunsArgument) -> Json:
        roots = self._roots(runs)
        if runs.id is None:
            return [record.to_json() for record in recent(self._host, roots, runs.limit)]
        if runs.wait and (run := self._runner.live(runs.id)):
            run.done.wait()
        return [find_run(self._host, runs.id, roots).to_json()]

    def finish(self, finish: arguments.FinishArgument) -> Json:
        root = self._project(finish)
        options = FinishOptions(**{name: value for name, value in vars(finish).items() if name not in ("uri", "wait")})
        finishing = in_background(
            lambda: self._announcer.finished(finish_session(self._host, root, options), options, root)
        )
        with contextlib.suppress(TimeoutError):
            return finishing.result(None if finish.wait or finish.preview else _QUICK_FINISH).to_json()
        return FinishReport().to_json()

    def list_backends(self, where: arguments.Argument) -> Json:
        return describe_backends(self._host.settings(self._project(where)).settings)

    def trust(self, trust: arguments.TrustArgument) -> Json:
        root = self._project(trust)
        set_trusted(root, not trust.revoke)
        self._connection.client.say(f"{root} is {'no longer' if trust.revoke else 'now'} trusted.")
        return {"trusted": not trust.revoke}

    def status(self, where: arguments.Argument) -> Json:
        return status(self._host, self._project(where))

    def doctor(self, where: arguments.Argument) -> Json:
        from patchbay.service.doctor import diagnose

        root = self._project(where)
        return {"text": diagnose(root, self._host.settings(root)).to_markdown()}

    def contents(self, wanted: arguments.ContentsArgument) -> Json:
        changes = self._host.store.proposal(find_run(self._host, wanted.id).id)[0]
        change = next((change for change in changes if wanted.path in (change.path, change.source)), None)
        if change is None:
            raise UsageError(unknown("`path`", wanted.path, (change.path for change in changes)))
        sides = {"before": change.before, "after": change.after}
        shown = {name: (state, text_of(state)) for name, state in sides.items()}
        return {
            name: decoded.text if decoded else state and f"({len(state.data)} bytes that are not text)\n"
            for name, (state, decoded) in shown.items()
        }

    def _start(self, request: Request, work: Work, argument: arguments.Argument) -> Json:
        run = self._runner.start(request, work, self._buffers, on_end=self._announcer.run_ended)
        if argument.wait:
            with self.abandoned.on_stop(run.cancel.stop):
                run.done.wait()
        return run.record.to_json()

    def _act(self, record: Record, argument: arguments.Argument, act: Callable[[Any, str], Record]) -> Json:
        done = in_background(lambda: self._announcer.outcome(act(self._host, record.id)))
        return (done.result() if argument.wait else record).to_json()

    def _refuse(self, record: Record, reason: str) -> Json:
        return self._announcer.outcome(record.refusing(reason)).to_json()

    def _find(self, command: str, run: arguments.RunArgument) -> Record:
        roots = self._roots(run)
        if run.id is None:
            file = path_of(run.uri) if run.uri else None
            if file and (shown := run_of_diff(file)):
                return find_run(self._host, shown, roots)
            return default_run(self._host, command, roots, anywhere=file is None, file=file)
        return find_run(self._host, run.id, roots)

    def _roots(self, where: arguments.Argument) -> list[Path]:
        roots = [self._project(where)] if where.uri else self._connection.projects()
        for root in roots:
            recover(self._host, root)
        return roots

    def _project(self, where: arguments.Argument) -> Path:
        """Without a `uri`: that of this editor's newest run, else of its first folder."""
        if where.uri:
            return self._connection.project(path_of(where.uri))
        newest = next(self._host.store.newest((), own=True), None)
        return Path(newest.project) if newest else next(iter(self._connection.projects()), Path.cwd())


def _chosen_hunks(record: Record, choice: arguments.HunksArgument) -> Sequence[int] | None:
    review.check_hunks(record, choice.hunks)
    if choice.path is None:
        return choice.hunks
    if choice.path not in record.files_changed:
        raise UsageError(unknown("`path`", choice.path, record.files_changed))
    in_file = [h.id for h in record.hunks if choice.path in (h.path, h.old_text if h.kind == "rename" else None)]
    return [hunk for hunk in in_file if choice.hunks is None or hunk in choice.hunks]


COMMANDS: dict[str, tuple[type, Callable[[Commands, Any], Json]]] = {
    "patchbay.edit": (arguments.TaskArgument, Commands.edit),
    "patchbay.ask": (arguments.TaskArgument, Commands.ask),
    "patchbay.race": (arguments.RaceArgument, Commands.race),
    "patchbay.team": (arguments.TeamArgument, Commands.team),
    "patchbay.refine": (arguments.RefineArgument, Commands.refine),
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


def execute(connection: Connection, name: str, given: Sequence[Any] | None) -> Future[Json]:
    """Called on the reading thread, so that the command sees the text as it was when the user gave it."""
    if name not in COMMANDS:
        raise UsageError(unknown("command", name, COMMANDS))
    kind, handler = COMMANDS[name]
    argument: object = arguments.parse(kind, given)
    commands = Commands(connection, connection.documents.buffers())
    if connection.client.is_ours:  # Its settings also change with what the user trusts, of which it says nothing.
        connection.configuration.pull()
    reply = in_background(lambda: handler(commands, argument))
    reply.add_done_callback(lambda _: reply.cancelled() and in_background(commands.abandoned.stop))
    return reply
