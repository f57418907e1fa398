"""The stored turns of a conversation. They are the truth: a live agent only remembers them better."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TypedDict

from patchbay.errors import UsageError
from patchbay.records import Record
from patchbay.runs.deciding.commit_message import subject_from
from patchbay.runs.request import Request
from patchbay.store.store import Store


class ConversationSummary(TypedDict):
    id: str
    title: str
    backend: str
    runs: list[str]  # Oldest first, without those that were rewound.
    cost: float | None
    updated: float
    project: str


def turns_of(store: Store, conversation: str) -> list[Record]:
    """Oldest first, with those that were rewound."""
    return [record for run in store.turns(conversation) if (record := store.get(run))]


def cost_of_turns(turns: Sequence[Record]) -> float | None:
    known = [turn.cost for turn in turns if turn.cost is not None]
    return sum(known) if known else None


def has_reached_an_agent(turn: Record) -> bool:
    return bool(turn.dialogue or turn.output or turn.hunks)


def stored_request(store: Store, record: Record) -> Request:
    return replace(Request.from_json(store.request(record.id)), root=Path(record.project))


def backend_that_held(store: Store, record: Record, request: Request) -> str | None:
    """A conversation belongs to the backend that remembers it, whatever `auto` or the settings say by now."""
    memory = store.memories.get(record.conversation)
    return request.backend or (record.backend if memory and memory.backend == record.backend else None)


def standing_run(store: Store, record: Record, despite_superseding: bool = False) -> Record:
    """A turn that came to no change stands for the run that it went on from."""
    while record.kind != "team" and record.refines and not (record.hunks or record.candidates):
        earlier = store.get(record.refines)
        if record.status == "running" or earlier is None or (earlier.superseded and not despite_superseding):
            break
        record = earlier
    return record


def summaries(store: Store, roots: Collection[Path]) -> Iterator[ConversationSummary]:
    """Newest first."""
    return (_summary(turns_of(store, turn.conversation)) for turn in _one_turn_of_each(store, roots))


def summary_named(store: Store, name: str, roots: Collection[Path]) -> ConversationSummary:
    return _summary(turns_of(store, turn_in_conversation(store, name, roots).conversation))


def turn_in_conversation(store: Store, name: str, roots: Collection[Path]) -> Record:
    """Any one of its turns. That tells its id and its project, in a time that does not grow with its length."""
    turns = _one_turn_of_each(store, roots) if name == "last" else filter(None, map(store.get, store.turns(name)))
    if turn := next(turns, None):
        return turn
    if name == "last":
        raise UsageError("This project has no conversation yet. Leave `conversation` out to start one.")
    if run := store.get(name):  # Any of its runs names it.
        return run
    latest = [turn.conversation for turn in islice(_one_turn_of_each(store, roots), 5)]
    known = f"The latest are {', '.join(latest)}." if latest else "Leave it out to start one."
    raise UsageError(f"Unknown `conversation` {name!r}. {known}")


def _one_turn_of_each(store: Store, roots: Collection[Path]) -> Iterator[Record]:
    """The parts of a race or a team count as conversations only once the user has talked to them."""
    for name in store.conversations(roots):
        yield from islice((turn for turn in map(store.get, store.turns(name)) if turn and turn.parent is None), 1)


def _summary(turns: Sequence[Record]) -> ConversationSummary:
    kept = [turn for turn in turns if not turn.rewound] or turns
    return {
        "id": turns[0].conversation,
        "title": subject_from(turns[0].prompt),
        "backend": kept[-1].backend,
        "runs": [turn.id for turn in kept],
        "cost": cost_of_turns(turns),
        "updated": turns[-1].started + (turns[-1].seconds or 0),
        "project": turns[0].project,
    }
