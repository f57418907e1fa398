"""The commands. Each runs on a thread of its own, converts its argument and calls the service."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypedDict

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.landing.editor import BufferEdit
from patchbay.landing.finishing.report import FinishCheck, FinishOptions, FinishReport
from patchbay.lsp import arguments
from patchbay.lsp.call import CommandCall, attachments_of, build_request, in_notebook, path_of
from patchbay.lsp.connection import Connection
from patchbay.lsp.showing.pages import proposed_line
from patchbay.lsp.uris import real_path
from patchbay.process.background import in_background
from patchbay.records import BackendListing, ConversationSummary, Record, RunKind
from patchbay.runs.listener import StartedRun
from patchbay.runs.request import Comment, LineComment
from patchbay.service.replies import InboxEntry, ProjectStatus, by_urgency
from patchbay.settings.folders import project_key
from patchbay.text.comments import prompt_around
from patchbay.text.lines import split_lines


def execute(connection: Connection, name: str, given: Sequence[Any] | None) -> Future[object]:
    """Called on the reading thread, so that the command sees the text as it was when the user gave it."""
    if name not in COMMANDS:
        raise UsageError(unknown("command", name, COMMANDS))
    kind, handler = COMMANDS[name]
    argument = in_notebook(connection.documents, arguments.parse(kind, given))
    call = CommandCall(connection, connection.documents.buffers())
    if connection.client.is_ours:  # Its settings also change with what the user trusts, of which it says nothing.
        connection.configuration.pull()
    reply = in_background(lambda: _as_json(handler(call, argument)))
    reply.add_done_callback(lambda _: reply.cancelled() and in_background(call.abandoned.stop))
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


# Giving an agent words: a task, a follow-up, steering or an answer.


def edit(call: CommandCall, task: arguments.TurnArgument, kind: RunKind = "edit") -> Record:
    if page := call.page(task):  # A prompt that is given on a page goes on with that page's conversation.
        conversation = call.connection.record(page.run).conversation
        named_itself = task.conversation not in (None, "last")
        task = replace(task, uri=None, range=None, conversation=task.conversation if named_itself else conversation)
    earlier = call.service.turn_in_conversation(task.conversation, call.roots(task)) if task.conversation else None
    root = Path(earlier.project) if earlier and not task.uri else call.project(task)
    if task.once and task.comment is not None and (buffer := call.buffers.get(path_of(task.uri))):
        lines = split_lines(buffer.text)  # A lens may be older than the last keystrokes in its comment.
        if task.comment < len(lines) and (comment := prompt_around(lines, task.comment)):
            task = replace(task, prompt=comment.prompt)
    request = build_request(call.connection, task, kind, root, call.buffers)
    call.connection.enter(root)
    request = replace(request, conversation=earlier.conversation if earlier else None)
    if not task.once:
        return call.follow(call.service.start(request, call.buffers), task)
    started = call.service.start_once(request, call.buffers)
    return call.follow(started, task) if isinstance(started, StartedRun) else call.announcer.outcome(started)


def ask(call: CommandCall, task: arguments.TurnArgument) -> Record:
    return edit(call, task, "ask")


def race(call: CommandCall, task: arguments.RaceArgument) -> Record:
    request = build_request(call.connection, task, "edit", call.project(task), call.buffers)
    return call.follow(call.service.start_race(request, task.backends, call.buffers), task)


def team(call: CommandCall, given: arguments.TeamArgument) -> Record:
    file = real_path(given.file) or call.project(given) / given.file
    # A team file may be kept apart from the projects that it is used on.
    projects = call.connection.projects()
    is_apart = projects and not any(project in file.parents for project in projects)
    root = call.project(given) if given.uri or is_apart else call.connection.project(file)
    run = call.service.start_team(root, file, given.inputs, given.review, trust_file=False, buffers=call.buffers)
    return call.follow(run, given)


def refine(call: CommandCall, given: arguments.RefineArgument) -> Record:
    earlier, comment = call.find("refine", given), None
    if (line := given.comment) is not None and (words := given.feedback):
        file = path_of(given.uri)
        if page := call.page(given):
            text = call.buffers[file].text if file in call.buffers else file.read_text("utf-8", "replace")
            if (place := proposed_line(earlier, page, split_lines(text), line)) is None:
                raise UsageError("That is no line of the proposal. Comment on a line of its diff, or refine all of it.")
            given = replace(given, feedback=None, comments=(*given.comments, LineComment(*place, words)))
        elif Path(earlier.project) in file.parents:
            comment = Comment(file.relative_to(earlier.project).as_posix(), line, words)
    try:
        run = call.service.refine(
            earlier,
            given.feedback,
            given.review,
            comment,
            call.buffers,
            backend=given.backend,
            branch=given.branch,
            line_comments=given.comments,
            force=given.force,
            is_attended=not given.wait,
        )
    except UsageError:
        raise
    except PatchbayError as error:
        return call.announcer.outcome(earlier.refusing(error.problem))
    return call.follow(run, given)


def steer(call: CommandCall, given: arguments.SteerArgument) -> Record:
    record = call.find("steer", given)
    run = call.service.steer(record, given.text, not given.wait, attachments_of(given.attach, call.buffers))
    _delivered(call, given, given.text)
    if run is None:
        return record
    if run.record.id == record.id:
        call.announcer.steered(record)
    return (run.wait_until_idle() if given.wait else run).record


def answer(call: CommandCall, given: arguments.AnswerArgument) -> Record:
    record = call.connection.questions.answer(call.find("answer", given), given.question, given.option, given.text)
    if record.error:
        return call.announcer.outcome(record)
    _delivered(call, given, given.text)
    if given.wait and (run := call.service.follow(record)):
        return run.wait_until_idle().record
    return call.find("show", replace(given, id=record.id)) if given.wait else record


def conversations(call: CommandCall, which: arguments.ConversationsArgument) -> list[ConversationSummary]:
    return call.service.conversations(call.roots(which), which.limit)


def drafts(call: CommandCall, given: arguments.DraftsArgument) -> dict[str, str]:
    """It is called for each few keystrokes, and needs no engine."""
    owner = call.connection.record(given.conversation).conversation if given.conversation else None
    owner, store = owner or project_key(call.project(given)), call.connection.store
    store.drafts.keep(owner, given.keep)
    return store.drafts.of(owner)


def inbox(call: CommandCall, where: arguments.Argument) -> list[InboxEntry]:
    roots = call.roots(where) if where.uri else call.connection.projects()
    for root in roots:
        call.connection.loading(root)
    return by_urgency(entry for root in roots for entry in call.service.inbox(root))


def _delivered(call: CommandCall, said: arguments.SpokenArgument, text: str | None) -> None:
    """Take out the comment that held the words. No proposal will, as the run's copy is older than the comment."""

    def take_out() -> None:
        from patchbay.runs.prompt_comments import without_comment  # It loads git and copies.

        if text and said.comment is not None and (buffer := call.connection.editor.buffers().get(path_of(said.uri))):
            lines, root = split_lines(buffer.text), call.project(said)
            comment = Comment(os.path.relpath(path_of(said.uri), root), said.comment, text)
            if (rest := without_comment(root, comment, lines, lines)) != lines:
                edit = BufferEdit(path_of(said.uri), buffer, "".join(rest))
                call.connection.editor.edit("Remove the comment", [edit])

    removal = in_background(take_out)
    if said.wait:
        removal.result()


# Showing runs, and deciding what becomes of them.


def show(call: CommandCall, given: arguments.ShowArgument) -> Record:
    record = call.find({"question": "answer", "proposed": "amend"}.get(given.what or "", "show"), given)
    call.service.mark_read(record)
    if not call.page(given):
        call.connection.enter(Path(record.project))
    if given.what == "proposed":
        at_hand = (
            path for path in record.files_changed if given.uri and Path(record.project, path) == path_of(given.uri)
        )
        call.connection.pages.show_proposed(record, given.path or next(at_hand, None))
    elif given.what == "question":
        # Our own client draws all that is only to be read.
        if not call.connection.client.is_ours or (record.question and record.question.kind == "plan"):
            call.connection.pages.show(record, "question", take_focus=False)
    elif not call.connection.client.is_ours:
        call.connection.pages.show(record, given.what)
    return record


def accept(call: CommandCall, given: arguments.AcceptArgument) -> Record | list[Record]:
    if given.ids is not None or given.all:
        return _together(call, given, accepts=True, branch=given.branch)
    record = call.find("accept anyway" if given.force else "accept", given)
    hunks = call.service.chosen_hunks(record, given.hunks, given.path)
    if given.keep_both and given.overwrite:
        raise UsageError("`keep_both` does not go with `overwrite`. Leave one of them out.")
    act = partial(
        call.service.accept, hunks=hunks, force=given.force, keep_both=given.keep_both, overwrite=given.overwrite
    )
    return call.decide(record, given, partial(act, revision=call.revision(record, given), branch=given.branch))


def _together(
    call: CommandCall, given: arguments.SeveralArgument, accepts: bool, branch: str | None = None
) -> list[Record]:
    several = ("uri", "wait", "branch", "all" if given.all else "ids")
    if others := [name for name, value in vars(given).items() if value and name not in several]:
        raise UsageError(f"`{others[0]}` does not go with `{several[-1]}`. Leave one of them out.")
    named = [call.find("check", replace(given, id=run)) for run in given.ids or ()]
    if not (records := call.service.open_proposals(call.project(given)) if given.all else named):
        raise UsageError("No proposal is open." if given.all else "`ids` is empty. Name at least one run.")

    shown = {record.id: call.revision_in_sight(record, given) for record in records}

    def settle() -> list[Record]:
        return call.announcer.together(call.service.together(records, accepts, branch, shown), accepts)

    done = in_background(settle, finish_before_exit=True)
    return done.result() if given.wait else records


def try_out(call: CommandCall, given: arguments.TryArgument) -> Record:
    if given.follow if given.off else given.force:
        raise UsageError("`follow` does not go with `off`, and `force` goes only with it. Leave it out.")
    act = (
        partial(call.service.lift, force=given.force)
        if given.off
        else partial(call.service.try_out, follow=given.follow)
    )
    edited = {path for path, buffer in call.buffers.items() if buffer.edited}
    announce = partial(call.announcer.tried, edited=edited)
    return call.decide(call.find("lift" if given.off else "try", given), given, act, announce)


def reject(call: CommandCall, given: arguments.RejectArgument) -> Record:
    record = call.find("reject", given)
    hunks = call.service.chosen_hunks(record, given.hunks, given.path)
    if given.only_new and len(hunks or ()) != 1:
        raise UsageError("`only_new` is about one hunk. Name it in `hunks`.")
    act = partial(call.service.reject, hunks=hunks, only_new=given.only_new)
    return call.decide(record, given, partial(act, revision=call.revision(record, given)))


def reopen(call: CommandCall, given: arguments.ReopenArgument) -> Record:
    if given.set_aside:
        return call.follow(call.service.propose_set_aside(call.find("take set-aside changes from", given)), given)
    record = call.find("reopen", given)
    hunks = call.service.chosen_hunks(record, given.hunks, given.path)
    return call.decide(record, given, partial(call.service.reopen, hunks=hunks))


def amend(call: CommandCall, given: arguments.AmendArgument) -> Record:
    record = call.find("amend", given)
    record = call.service.amend(record, given.path, given.text, call.revision(record, given))
    return call.announcer.amended(record, given.path)


def check(call: CommandCall, run: arguments.CheckArgument) -> Record | list[Record]:
    if run.ids is not None or run.all:
        return _together(call, run, accepts=False)
    record = call.find("check", run)
    call.announcer.checking()
    return call.decide(record, run, partial(call.service.check, use=run.use, allow=run.allow), call.announcer.checked)


def undo(call: CommandCall, given: arguments.HunksArgument) -> Record:
    record = call.find("undo", given)
    hunks = call.service.chosen_hunks(record, given.hunks, given.path)
    return call.decide(record, given, partial(call.service.undo, hunks=hunks))


def redo(call: CommandCall, run: arguments.RunArgument) -> Record:
    return call.decide(call.find("redo", run), run, call.service.redo)


def rewind(call: CommandCall, run: arguments.RunArgument) -> Record:
    if run.id is None:
        raise UsageError("`id` is missing. Give that of the last run that the conversation is to keep.")
    return call.decide(call.find("show", run), run, call.service.rewind, call.announcer.rewound)


def choose(call: CommandCall, run: arguments.RunArgument) -> Record:
    if run.id is None:
        raise UsageError("`id` is missing. Give that of one of a race's `candidates`.")
    return call.announcer.chosen(call.service.choose(call.connection.record(run.id)))


def cancel(call: CommandCall, which: arguments.RunArgument) -> Record:
    record = call.service.cancel(call.find("cancel", which), which.wait)
    return call.announcer.outcome(record) if record.error else record


def runs(call: CommandCall, given: arguments.RunsArgument) -> list[Record]:
    if given.id is None:
        return call.service.recent(call.roots(given), given.limit)
    record = call.find("show", given)
    if given.wait:
        if run := call.service.follow(record):  # It may read `proposed`, and be about to land by itself.
            run.done.wait()
        record = call.find("show", given)
    return [record]


# The project as a whole.

_QUICK_FINISH = 1.0  # Seconds. It needs nothing of the editor, so a frozen one may as well have the result.


class TrustReply(TypedDict):
    trusted: bool


class DoctorReply(TypedDict):
    text: str


def finish(call: CommandCall, given: arguments.FinishArgument) -> FinishReport:
    root = call.project(given)
    ours = ("uri", "wait", "force", "check")
    options = FinishOptions(**{name: value for name, value in vars(given).items() if name not in ours})
    can_ask = given.check is None and (call.connection.client.is_ours or not given.wait)
    check: FinishCheck = "never" if given.force or given.check == "after" else "ask" if can_ask else "first"

    def finish_and_tell() -> FinishReport:
        with call.connection.display.progress.finishing() if not given.preview else contextlib.nullcontext():
            done = call.service.finish(root, options, check)
        call.announcer.finished(done, options, root)
        if given.check == "after" and (committed := [run.id for run in done.runs if run.commit]):
            in_background(lambda: call.service.check_commit(root, committed[-1]))
        return done

    finishing = in_background(finish_and_tell, finish_before_exit=True)
    with contextlib.suppress(TimeoutError):
        return finishing.result(None if given.wait or given.preview else _QUICK_FINISH)
    return FinishReport()


def list_backends(call: CommandCall, where: arguments.Argument) -> list[BackendListing]:
    return call.service.backends(call.project(where))


def trust(call: CommandCall, given: arguments.TrustArgument) -> TrustReply:
    call.connection.client.say(call.service.trust(call.project(given), given.revoke))
    return {"trusted": not given.revoke}


def status(call: CommandCall, where: arguments.Argument) -> ProjectStatus:
    return call.service.status(call.project(where))


def doctor(call: CommandCall, where: arguments.DoctorArgument) -> DoctorReply:
    from patchbay.service.doctor import diagnose

    root = call.project(where)
    report = diagnose(root, call.connection.configuration.resolve(root), in_editor=True)
    report.live = call.service.try_backend(root) if where.live else None
    return {"text": report.to_markdown()}


# The extension's types are generated from what these functions return.
COMMANDS: dict[str, tuple[type, Callable[[CommandCall, Any], object]]] = {
    "patchbay.edit": (arguments.TurnArgument, edit),
    "patchbay.ask": (arguments.TurnArgument, ask),
    "patchbay.race": (arguments.RaceArgument, race),
    "patchbay.team": (arguments.TeamArgument, team),
    "patchbay.refine": (arguments.RefineArgument, refine),
    "patchbay.steer": (arguments.SteerArgument, steer),
    "patchbay.answer": (arguments.AnswerArgument, answer),
    "patchbay.conversations": (arguments.ConversationsArgument, conversations),
    "patchbay.inbox": (arguments.Argument, inbox),
    "patchbay.drafts": (arguments.DraftsArgument, drafts),
    "patchbay.rewind": (arguments.RunArgument, rewind),
    "patchbay.amend": (arguments.AmendArgument, amend),
    "patchbay.check": (arguments.CheckArgument, check),
    "patchbay.show": (arguments.ShowArgument, show),
    "patchbay.accept": (arguments.AcceptArgument, accept),
    "patchbay.try": (arguments.TryArgument, try_out),
    "patchbay.reject": (arguments.RejectArgument, reject),
    "patchbay.reopen": (arguments.ReopenArgument, reopen),
    "patchbay.choose": (arguments.RunArgument, choose),
    "patchbay.cancel": (arguments.RunArgument, cancel),
    "patchbay.undo": (arguments.HunksArgument, undo),
    "patchbay.redo": (arguments.RunArgument, redo),
    "patchbay.runs": (arguments.RunsArgument, runs),
    "patchbay.finishSession": (arguments.FinishArgument, finish),
    "patchbay.listBackends": (arguments.Argument, list_backends),
    "patchbay.trust": (arguments.TrustArgument, trust),
    "patchbay.status": (arguments.Argument, status),
    "patchbay.doctor": (arguments.DoctorArgument, doctor),
}
