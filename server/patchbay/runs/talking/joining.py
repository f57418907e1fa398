"""A run takes its place at the end of its conversation, once the turns before it are over."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from patchbay.errors import PatchbayError
from patchbay.records import Record
from patchbay.runs.run import Run
from patchbay.runs.talking import mailbox
from patchbay.runs.talking.turns import backend_that_held, standing_run, stored_request

_LOOK_AGAIN = 0.05  # Seconds.


def join_conversation(run: Run, live_run: Callable[[str], Run | None]) -> None:
    """Sets the run's earlier turns, the run that it goes on from, and the backend that it inherits."""
    store, request = run.host.store, run.request
    if run.whole:  # It is a turn beside its whole.
        run.earlier_turns = run.whole.earlier_turns
    if run.whole or request.conversation is None:
        return
    ids = store.turns(request.conversation)
    ids = ids[: ids.index(run.record.id)] if run.record.id in ids else ids
    has_waited = _wait_for(run, set(ids), live_run)
    run.earlier_turns = [record for turn in ids if (record := store.get(turn))]
    if not (kept := [turn for turn in run.earlier_turns if not turn.rewound]):
        return
    if not request.is_refinement or has_waited:
        request = replace(request, refines=standing_run(store, kept[-1]).id)
    if not (request.is_refinement or request.backend) and run.turn_before:
        with suppress(PatchbayError):  # A damaged turn must not end its conversation.
            before = stored_request(store, run.turn_before)
            backend = backend_that_held(run.turn_before, before)
            request = replace(request, backend=backend, model=request.model or before.model)
    run.request, run.record.refines = request, request.refines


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
