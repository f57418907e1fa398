"""Finding an edit of ours in the changes that an editor reports. Its reply is a hint; this is the proof."""

from __future__ import annotations

from collections.abc import Sequence

from lsprotocol import types

from patchbay.lsp.buffers.positions import Change, Text
from patchbay.text.lines import to_lf

# Up to this many changes, the text is looked at after each. Past it, only after each notification.
_FEW = 200


def find_edit(
    start: Text, edits: Sequence[types.TextEdit], reported: Sequence[Sequence[Change]], unchecked: bool
) -> tuple[str, str] | None:
    """The text just before and after the edits, wherever the editor put them. None unless they arrived whole.

    `unchecked`: the editor is known to apply them whatever the buffer's version is by then.
    """
    changes = [change for notification in reported for change in notification]
    if not changes:
        return None
    if len(changes) <= len(edits):  # Most often nothing else happened.
        end = str(start.changed(changes))
        return (str(start), end) if _gist(end) == _gist(start.edited(edits)) else None
    # Typing that an edit wrote over leaves no trace in the final text, so look for where the edits themselves begin.
    for first in range(min(len(changes) - len(edits), _FEW) + 1):
        ours = changes[first : first + len(edits)]
        if unchecked or _echoes(ours, edits):
            before = start.changed(changes[:first])
            after = str(before.changed(ours))
            if _gist(after) == _gist(before.edited(edits)):
                typed = str(before).rstrip("\r\n") != str(start).rstrip("\r\n")
                return str(before if typed or not unchecked else start), after
    return _search(start, edits, reported if len(changes) > _FEW else [[change] for change in changes])


def _echoes(changes: Sequence[Change], edits: Sequence[types.TextEdit]) -> bool:
    """Editors make edits from the last to the first, which keeps their positions true."""
    pairs = zip(changes, reversed(edits), strict=True)
    return all(where == edit.range and to_lf(new) == to_lf(edit.new_text) for (where, new), edit in pairs)


def _search(start: Text, edits: Sequence[types.TextEdit], steps: Sequence[Sequence[Change]]) -> tuple[str, str] | None:
    """For an editor that reports an edit in pieces of its own."""
    states = [start]
    for changes in steps[:_FEW]:
        states.append(states[-1].changed(changes))
    gists = [_gist(str(state)) for state in states]
    for index, state in enumerate(states[:-1]):
        expected = _gist(state.edited(edits))
        if expected != gists[index] and expected in gists[index + 1 :]:
            return str(state), str(states[gists.index(expected, index + 1)])
    return None


def _gist(text: str) -> str:
    """Editors choose the kind of line end themselves, and Neovim whether there is a last one."""
    return to_lf(text).removesuffix("\n")
