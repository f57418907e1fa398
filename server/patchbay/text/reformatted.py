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
    formatted = {place: landed for place in touched if differs_in_layout_only(place.text(landed), place.text(present))}
    moved = {place: landed for place in touched if place not in formatted and _was_only_moved(place, landed, present)}
    # Where the syntax is known it has the last word: in Python, another indentation can be another program.
    meanings = {meaning(path, text) for text in (now, history.mixture(formatted, present))} if formatted else set()
    return history.mixture(moved if len(meanings - {None}) > 1 else formatted | moved, present)


def _was_only_moved(place: Place, landed: int, present: int) -> bool:
    """As an import is that was sorted in among the others: the lines are the change's own, and are all still there."""

    def keys(version: int) -> list[str]:
        return [key for line in place.text(version) if (key := line_key(line))]

    return len(place.stretches) > 1 and not keys(landed - 1) and sorted(keys(landed)) == sorted(keys(present))
