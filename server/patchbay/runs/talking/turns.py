"""The stored turns of a conversation, and the requests that go on from them.

They are the truth: a live agent only remembers them better.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.landing.combine import reviewed_lines
from patchbay.records import ConversationSummary, Record
from patchbay.runs.deciding.base import branch_of
from patchbay.runs.deciding.proposals import proposal_to_show
from patchbay.runs.host import Host
from patchbay.runs.meter import total_cost
from patchbay.runs.request import Comment, LineComment, Request
from patchbay.store.store import Store
from patchbay.text.models.quoting import fenced
from patchbay.text.subjects import subject_from


def turns_of(store: Store, conversation: str) -> list[Record]:
    """Oldest first, with those that were rewound."""
    return [record for run in store.turns(conversation) if (record := store.get(run))]


def has_reached_an_agent(turn: Record) -> bool:
    return bool(turn.dialogue or turn.output or turn.hunks)


def may_be_refused(turn: Record) -> bool:
    """Whether a service may have objected to one of its attachments, and so would again."""
    return turn.outcome == "failed" and turn.failure is not None and turn.failure.code == "failed"


def stored_request(store: Store, record: Record) -> Request:
    return replace(Request.from_json(store.request(record.id)), root=Path(record.project))


def backend_that_held(store: Store, record: Record, request: Request) -> str | None:
    """A conversation belongs to the backend that remembers it, whatever `auto` or the settings say by now."""
    memory = store.memories.get(record.conversation)
    return request.backend or (record.backend if memory and memory.backend == record.backend else None)


def effective_run(store: Store, record: Record, despite_superseding: bool = False) -> Record:
    """That run or, if it came to no change, the one that it went on from."""
    while record.kind != "team" and record.refines and not (record.hunks or record.candidates):
        earlier = store.get(record.refines)
        if record.status == "running" or earlier is None or (earlier.superseded and not despite_superseding):
            break
        record = earlier
    return record


def summaries(store: Store, roots: Collection[Path]) -> Iterator[ConversationSummary]:
    """The conversations of those projects, newest first."""
    return (summary_of(turns_of(store, turn.conversation)) for turn in _one_turn_of_each(store, roots))


def turn_in_conversation(store: Store, name: str, roots: Collection[Path]) -> Record:
    """Any turn of that conversation. It tells its id and its project, in a time that does not grow with its length."""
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


def summary_of(turns: Sequence[Record]) -> ConversationSummary:
    kept = [turn for turn in turns if not turn.rewound] or turns
    return {
        "id": turns[0].conversation,
        "title": subject_from(turns[0].prompt),
        "backend": kept[-1].backend,
        "runs": [turn.id for turn in kept],
        "cost": total_cost(turn.cost for turn in turns),
        "updated": turns[-1].started + (turns[-1].seconds or 0),
        "project": turns[0].project,
    }


# Going on from an earlier run: to refine its result, or to say more.

_LINE_QUOTED = 500  # Characters.


def refinement(
    host: Host,
    earlier: Record,
    feedback: str | None,
    comment: Comment | None = None,
    line_comments: Sequence[LineComment] = (),
    backend: str | None = None,
    branch: str | None = None,
) -> Request:
    """With `branch`, the pending change moves onto that branch's files."""
    if earlier.status == "running" and not earlier.hunks:  # With hunks, only its check is, and that holds up nothing.
        raise PatchbayError(f"Run {earlier.id} is still running. Wait for it, steer it, or cancel it.")
    effective = effective_run(host.store, earlier)
    if branch not in (None, effective.branch) and effective.hunk_ids("applied"):
        advice = f"Refine it there, or start a new task on {branch}."
        raise UsageError(f"Run {effective.id} has landed, whole or in part, on {effective.branch}. {advice}")
    earlier = effective if line_comments and earlier.kind == "ask" else earlier
    request = stored_request(host.store, earlier)
    said = [*filter(None, [feedback]), *_in_words(host, effective, line_comments)]
    gone = "".join(hunk.old_text for hunk in effective.hunks if hunk.state == "applied")
    return replace(
        request,
        refines=effective.id,
        conversation=earlier.conversation,
        branch=branch_of(effective) if branch is None else branch,
        backend=backend or backend_that_held(host.store, earlier, request),
        model=None if backend else request.model,
        plan=None if backend and request.kind != "team" else request.plan,
        attachments=() if may_be_refused(earlier) else request.attachments,
        feedback=(*request.feedback, *said),
        refining_words="\n\n".join(said),
        comments=(*(c for c in request.comments if c.prompt not in gone), *filter(None, [comment])),
    )


def next_turn(host: Host, earlier: Record, words: str, files: Sequence[str], is_attended: bool) -> Request:
    """The request that carries steering which came too late for its run."""
    return Request(
        Path(earlier.project),
        words,
        "ask" if earlier.kind == "ask" else "edit",
        review=stored_request(host.store, earlier).review,
        conversation=earlier.conversation,
        attachments=tuple(files),
        is_attended=is_attended,
    )


def _in_words(host: Host, record: Record, comments: Sequence[LineComment]) -> Iterator[str]:
    """The line comments, for the agent. Each quotes its line, whose number may be another in the copy."""
    if comments and not record.hunks:
        raise UsageError(f"Run {record.id} has no change to comment on. Give `feedback` instead.")
    proposed = {change.path: change.after for change in proposal_to_show(host, record).changes} if comments else {}
    for comment in comments:
        if comment.path not in proposed:
            raise UsageError(unknown("`path` in `comments`:", comment.path, proposed))
        lines = reviewed_lines(comment.path, proposed[comment.path]) or [""]
        if not 1 <= comment.line <= len(lines):
            raise UsageError(f"`comments` names line {comment.line}, and the proposed {comment.path} has {len(lines)}.")
        quoted = fenced(lines[comment.line - 1][:_LINE_QUOTED])
        yield f"{comment.text}\nThat is about line {comment.line} of {comment.path}, as you proposed it:\n{quoted}"
