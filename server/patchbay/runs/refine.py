"""The requests that go on from an earlier run: to refine its result, or to say more."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.landing.combine import reviewed_lines
from patchbay.records import Record
from patchbay.runs.deciding.proposals import proposal_to_show
from patchbay.runs.host import Host
from patchbay.runs.prompt import fenced
from patchbay.runs.request import Comment, LineComment, Request
from patchbay.runs.talking.turns import backend_that_held, standing_run, stored_request

_LINE_QUOTED = 500  # Characters.


def refinement(
    host: Host,
    earlier: Record,
    feedback: str | None,
    comment: Comment | None = None,
    line_comments: Sequence[LineComment] = (),
    backend: str | None = None,
) -> Request:
    if earlier.status == "running" and not earlier.hunks:  # With hunks, only its check is, and that holds up nothing.
        raise PatchbayError(f"Run {earlier.id} is still running. Wait for it, steer it, or cancel it.")
    standing = standing_run(host.store, earlier)
    earlier = standing if line_comments and earlier.kind == "ask" else earlier
    request = stored_request(host.store, earlier)
    said = [*filter(None, [feedback]), *_in_words(host, standing, line_comments)]
    gone = "".join(hunk.old_text for hunk in standing.hunks if hunk.state == "applied")
    # A service may have refused one of them, and would again.
    has_failed = earlier.failure is not None and earlier.outcome == "failed" and earlier.failure.code == "failed"
    return replace(
        request,
        refines=standing.id,
        conversation=earlier.conversation,
        backend=backend or backend_that_held(host.store, earlier, request),
        model=None if backend else request.model,
        plan=None if backend and request.kind != "team" else request.plan,
        attachments=() if has_failed else request.attachments,
        feedback=(*request.feedback, *said),
        refining_words="\n\n".join(said),
        comments=(*(c for c in request.comments if c.prompt not in gone), *filter(None, [comment])),
    )


def next_turn(host: Host, earlier: Record, words: str, is_attended: bool) -> Request:
    """For steering that cannot reach its run."""
    return Request(
        Path(earlier.project),
        words,
        "ask" if earlier.kind == "ask" else "edit",
        review=stored_request(host.store, earlier).review,
        conversation=earlier.conversation,
        is_attended=is_attended,
    )


def _in_words(host: Host, record: Record, comments: Sequence[LineComment]) -> Iterator[str]:
    """Each quotes its line, whose number may be another in the copy."""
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
