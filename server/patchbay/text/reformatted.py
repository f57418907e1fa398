"""Taking a change back from a text that a formatter has been over."""

from __future__ import annotations

from patchbay.text.layout import Lines, differs_in_layout_only, line_key
from patchbay.text.places import History, Place
from patchbay.text.syntax import meaning


def as_landed(path: str, before: Lines, after: Lines, now: Lines) -> Lines:
    """`now`, with each place of the change that was only reformatted or moved put back as it landed."""
    history = History(before)
    landed, present = history.add_landing(after), history.add_users_version(now)
    touched = [place for place in history.places() if place.landings and not place.is_same_in(landed, present)]
    moved = [place for place in touched if _has_moved_lines(place, landed, present)]
    formatted = [p for p in touched if p not in moved and differs_in_layout_only(p.text(landed), p.text(present))]
    # Where the syntax is known it has the last word: in Python, another indentation can be another program.
    texts = (now, history.mixture(dict.fromkeys(formatted, landed), present)) if formatted else ()
    if len({meaning(path, text) for text in texts} - {None}) > 1:
        formatted = []
    sorted_in = [place for place in moved if _is_only_its_own_lines(place, landed, present)]
    return history.mixture(dict.fromkeys([*formatted, *sorted_in], landed), present)


def _has_moved_lines(place: Place, landed: int, present: int) -> bool:
    return any(bool(_keys(stretch.texts[landed])) != bool(_keys(stretch.texts[present])) for stretch in place.stretches)


def _is_only_its_own_lines(place: Place, landed: int, present: int) -> bool:
    """As with an import that was sorted in among the others. A move that took other code along is the user's edit."""
    return not _keys(place.text(landed - 1)) and _keys(place.text(landed)) == _keys(place.text(present))


def _keys(lines: Lines) -> list[str]:
    return sorted(filter(None, map(line_key, lines)))
