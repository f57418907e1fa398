"""A run takes its place at the end of its conversation, once the turns before it are over."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.records import Record
from patchbay.runs.deciding.journal import exclusive, is_on_branch
from patchbay.runs.run import Run
from patchbay.runs.talking import mailbox
from patchbay.runs.talking.turns import backend_that_held, standing_run, stored_request
from patchbay.store.locks import Busy

_LOOK_AGAIN = 0.05  # Seconds.
_WAIT_FOR_A_LANDING = 5


def join_conversation(run: Run, live_run: Callable[[str], Run | None]) -> None:
    """Give the run its earlier turns and the present text, the run that it goes on from, and that one's backend."""
    host, store, request = run.host, run.host.store, run.request
    if run.whole or request.conversation is None:
        return
    ids = store.turns(request.conversation)
    ids = ids[: ids.index(run.record.id)] if run.record.id in ids else ids
    has_waited = _wait_for(run, set(ids), live_run)
    with ExitStack() as stack:
        # So that the turns and the text agree on a landing that is under way, as after Accept and a quick prompt.
        with suppress(Busy):
            stack.enter_context(exclusive(host, request.root, _WAIT_FOR_A_LANDING))
        turns = [record for turn in ids if (record := store.get(turn))]
        run.go_on_from(turns, host.editor.buffers(), store.landings.latest(request.root))
    if not (kept := [turn for turn in turns if not turn.rewound]):
        return
    if not request.is_refinement or has_waited:
        last = next(filter(is_on_this_branch, reversed(kept)), kept[-1])
        request = replace(request, refines=standing_run(store, last).id)
    if not (request.is_refinement or request.backend) and run.turn_before:
        with suppress(PatchbayError):  # A damaged turn must not end its conversation.
            before = stored_request(store, run.turn_before)
            backend = backend_that_held(store, run.turn_before, before)
            request = replace(request, backend=backend, model=request.model or before.model)
    run.request, run.record.refines = request, request.refines


def is_on_this_branch(turn: Record) -> bool:
    """A proposal is not carried over to another branch: it stays open on its own."""
    repository = Repository.at(Path(turn.project))
    return not (repository and turn.branch) or is_on_branch(repository, turn.branch, turn.started)


def _wait_for(run: Run, earlier: set[str], live_run: Callable[[str], Run | None]) -> bool:
    """The store knows the order of arrival, also of the turns that other editors have started."""
    store = run.host.store

    def under_way() -> list[Record]:
        """One of our own may have its result stored, and still be landing it."""
        own = [live.record for live in map(live_run, earlier) if live]
        stored = map(store.get, earlier.intersection(store.turns(run.record.conversation, ["running"])))
        return own or [record for record in stored if record and record.outcome == "running"]

    if not (waited_for := under_way()):
        return False
    run.stage("Waiting for the turn before it")
    for record in (record for record in waited_for if record.question):
        if live := live_run(record.id):
            live.dialogue.make_way()
        else:
            mailbox.send(store, record.id, new_prompt=run.record.id)
    while under_way():
        run.cancel.sleep(_LOOK_AGAIN)
    return True
