"""The commands that show runs and decide what becomes of them."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path

from patchbay.errors import UsageError
from patchbay.lsp import arguments
from patchbay.lsp.commands.call import CommandCall
from patchbay.lsp.requests import path_of
from patchbay.records import Record


def show(call: CommandCall, given: arguments.ShowArgument) -> Record:
    record = call.find({"question": "answer", "proposed": "amend"}.get(given.what or "", "show"), given)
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


def accept(call: CommandCall, given: arguments.AcceptArgument) -> Record:
    record = call.find("accept with force" if given.force else "accept", given)
    hunks = call.service.chosen_hunks(record, given.hunks, given.path)
    act = partial(call.service.accept, hunks=hunks, force=given.force, keep_both=given.keep_both)
    return call.decide(record, given, partial(act, revision=call.revision(record, given)))


def reject(call: CommandCall, given: arguments.RejectArgument) -> Record:
    record = call.find("reject", given)
    hunks = call.service.chosen_hunks(record, given.hunks, given.path)
    return call.decide(record, given, partial(call.service.reject, hunks=hunks, revision=call.revision(record, given)))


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


def check(call: CommandCall, run: arguments.CheckArgument) -> Record:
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
    return call.announcer.chosen(call.service.choose(run.id))


def cancel(call: CommandCall, which: arguments.RunArgument) -> Record:
    record = call.find("cancel", which)
    if cancelled := call.service.cancel(record, which.wait):
        return cancelled
    record = call.find("cancel", replace(which, id=record.id))  # It may have ended just now.
    where = "running in another editor or terminal. Cancel it there" if record.status == "running" else "over"
    return call.announcer.outcome(record.refusing(f"Run {record.id} is {where}."))


def runs(call: CommandCall, given: arguments.RunsArgument) -> list[Record]:
    if given.id is None:
        return call.service.recent(call.roots(given), given.limit)
    if given.wait and (run := call.service.live_run(given.id)):
        run.done.wait()
    return [call.find("show", given)]
