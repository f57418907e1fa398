"""One file of a proposal, as the texts that a review compares."""

from __future__ import annotations

from base64 import b64encode
from contextlib import suppress
from pathlib import Path

from patchbay.errors import UsageError, unknown
from patchbay.landing.combine import Conflict, merge_change, text_of
from patchbay.landing.present import Present
from patchbay.records import FileChange, FileState, Hunk, Record
from patchbay.runs.deciding.proposals import load_proposal, proposal_to_show
from patchbay.runs.host import Host
from patchbay.service.replies import FileSides
from patchbay.text.lines import split_lines
from patchbay.text.merge import apply_pieces, pieces
from patchbay.text.notebooks.notebook import in_cells


def sides_of(host: Host, record: Record, path: str, as_base64: bool = False) -> FileSides:
    changes = load_proposal(host.store, record.id, record.revision or None).without(record.handed_on).changes
    if not (found := [change for change in changes if path in (change.path, change.source)]):
        raise UsageError(unknown("`path`", path, (change.path for change in changes)))
    change = Present(Path(record.project), host.editor, {}).legible(found)[0]
    shown = in_cells(change)
    earlier = in_cells(FileChange(change.path, _taken_over(host, record, change), change.after)).before
    return FileSides(*map(_as_base64 if as_base64 else _as_text, (shown.before, shown.after, earlier)))


def texts_by_path(host: Host, record: Record) -> dict[str, tuple[str | None, str | None]]:
    """`before` and `after` of every file, from one reading of the proposal."""
    shown = map(in_cells, proposal_to_show(host, record).changes)
    return {change.path: (_as_text(change.before), _as_text(change.after)) for change in shown}


def _taken_over(host: Host, record: Record, change: FileChange) -> FileState | None:
    earlier = host.store.get(record.refines) if record.refines else None
    if earlier and (undecided := {h.id for h in earlier.hunks if h.state == "pending" and h.path == change.path}):
        with suppress(Conflict):
            (inherited,) = proposal_to_show(host, earlier).select(undecided, earlier.hunk_ids("applied"))
            return merge_change(inherited, change.before)
    return change.before


def _as_text(state: FileState | None) -> str | None:
    if state is None:
        return None
    decoded = text_of(state)
    return decoded.text if decoded else f"({len(state.data)} bytes that are not text)\n"


def _as_base64(state: FileState | None) -> str | None:
    return b64encode(state.data).decode() if state else None


def with_earlier_round(host: Host, record: Record, hunk: Hunk) -> str | None:
    """The proposed file, with that hunk as the turn before had it. None if that had nothing there, or the same."""
    sides = sides_of(host, record, hunk.path)
    if sides.after is None or sides.earlier is None or sides.earlier == sides.before:
        return None
    after, part = split_lines(sides.after), proposal_to_show(host, record).numbered[hunk.id]
    start, end = (part.b1, part.b2) if hunk.kind == "text" else (0, len(after))
    back = [piece for piece in pieces(after, split_lines(sides.earlier)) if piece.start <= end and start <= piece.end]
    lines = apply_pieces(after, back)
    is_original = lines == [*after[:start], *split_lines(hunk.old_text), *after[end:]]
    return None if is_original or not back else "".join(lines)
