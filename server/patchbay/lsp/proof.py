"""Finding an edit of ours in the changes that an editor reports. Its reply is a hint; this is the proof."""

from __future__ import annotations

from collections.abc import Sequence

from lsprotocol import types

from patchbay.lsp.positions import Change, Text
from patchbay.text.lines import to_lf

# Up to this many changes, the text is looked at after each. Past it, only after each notification.
_FEW = 200


def find_edit(
    start: Text, edits: Sequence[types.TextEdit], reported: Sequence[Sequence[Change]]
) -> tuple[str, str] | None:
    """The text just before and after the edits, wherever the editor put them. None unless they arrived whole."""
    if not reported:
        return None
    # Most often nothing else happened.
    end = str(start.changed(change for changes in reported for change in changes))
    if _gist(end) == _gist(start.edited(edits)):
        return str(start), end
    steps = reported if sum(map(len, reported)) > _FEW else [[change] for changes in reported for change in changes]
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
