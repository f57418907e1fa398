"""The commands that give an agent words: a task, a follow-up, steering or an answer."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError
from patchbay.landing.editor import BufferEdit
from patchbay.lsp import arguments
from patchbay.lsp.commands.call import CommandCall
from patchbay.lsp.requests import build_request, path_of
from patchbay.lsp.showing.pages import proposed_line
from patchbay.lsp.uris import real_path
from patchbay.process.background import in_background
from patchbay.records import Record, RunKind
from patchbay.runs.request import Comment, LineComment, without_comment
from patchbay.runs.run import Run
from patchbay.runs.talking.turns import ConversationSummary
from patchbay.text.lines import split_lines


def edit(call: CommandCall, task: arguments.TurnArgument, kind: RunKind = "edit") -> Record:
    if page := call.page(task):  # A prompt that is given on a page goes on with that page's conversation.
        conversation = call.service.find("show", page.run, ()).conversation
        named_itself = task.conversation not in (None, "last")
        task = replace(task, uri=None, range=None, conversation=task.conversation if named_itself else conversation)
    earlier = call.service.turn_in_conversation(task.conversation, call.roots(task)) if task.conversation else None
    root = Path(earlier.project) if earlier and not task.uri else call.project(task)
    request = build_request(call.connection, task, kind, root, call.buffers)
    call.connection.enter(root)
    request = replace(request, conversation=earlier.conversation if earlier else None)
    if not task.once:
        return call.follow(call.service.start(request, call.buffers), task)
    started = call.service.start_once(request, call.buffers)
    return call.follow(started, task) if isinstance(started, Run) else call.announcer.outcome(started)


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
    run = call.service.steer(record, given.text, is_attended=not given.wait)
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
    if given.wait and (run := call.service.live_run(record.id)):
        return run.wait_until_idle().record
    return call.find("show", replace(given, id=record.id)) if given.wait else record


def conversations(call: CommandCall, which: arguments.ConversationsArgument) -> list[ConversationSummary]:
    return call.service.conversations(call.roots(which), which.limit)


def _delivered(call: CommandCall, said: arguments.SpokenArgument, text: str | None) -> None:
    """Take out the comment that held the words. No proposal will, as the run's copy is older than the comment."""

    def take_out() -> None:
        if text and said.comment is not None and (buffer := call.service.host.editor.buffers().get(path_of(said.uri))):
            lines, root = split_lines(buffer.text), call.project(said)
            comment = Comment(os.path.relpath(path_of(said.uri), root), said.comment, text)
            if (rest := without_comment(root, comment, lines, lines)) != lines:
                edit = BufferEdit(path_of(said.uri), buffer, "".join(rest))
                call.service.host.editor.edit("Remove the comment", [edit])

    removal = in_background(take_out)
    if said.wait:
        removal.result()
