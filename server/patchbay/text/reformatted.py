"""Keeping what a formatter did to a change apart from what it did to the rest of the file."""

from __future__ import annotations

from collections.abc import Sequence

from patchbay.text.gate import CommitGate, TextStep
from patchbay.text.layout import Lines, differs_in_layout_only, line_key
from patchbay.text.places import History, Place
from patchbay.text.syntax import meaning


def formatted_within(path: str, before: Lines, after: Lines, formatted: Lines) -> Lines:
    """`after`, with the places of the change as in `formatted`, and as little else of that as they need."""
    history = History(before)
    landed, tidy = history.add_landing(after), history.add_users_version(formatted)
    return _relaid(path, history, [place for place in history.places() if place.landings], TextStep(landed, tidy))


def as_landed(path: str, before: Lines, after: Lines, now: Lines) -> Lines:
    """`now`, with each place of the change that was only reformatted or moved put back as it landed."""
    history = History(before)
    landed, present = history.add_landing(after), history.add_users_version(now)
    touched = [place for place in history.places() if place.landings and not place.is_same_in(landed, present)]
    moved = [place for place in touched if _has_moved_lines(place, landed, present)]
    formatted = [p for p in touched if p not in moved and differs_in_layout_only(p.text(landed), p.text(present))]
    sorted_in = [place for place in moved if _is_only_its_own_lines(place, landed, present)]
    # Where the syntax is known it has the last word: in Python, another indentation can be another program.
    texts = (now, _relaid(path, history, formatted, TextStep(present, landed))) if formatted else ()
    if len({meaning(path, text) for text in texts} - {None}) > 1:
        formatted = []
    return _relaid(path, history, [*formatted, *sorted_in], TextStep(present, landed))


def _relaid(path: str, history: History, places: Sequence[Place], step: TextStep) -> Lines:
    """The text of the step's first version with those places as in its second, as far as the gate allows."""
    if not places:
        return history.versions[step.landed]
    gate = CommitGate(path, history, dict.fromkeys(places, step), otherwise=step.landed, taken={}, saved=step.end)
    choice = gate.with_layout({place for place in history.places() if not place.landings})
    return history.mixture(choice or {}, step.landed)


def _has_moved_lines(place: Place, landed: int, present: int) -> bool:
    return any(bool(_keys(stretch.texts[landed])) != bool(_keys(stretch.texts[present])) for stretch in place.stretches)


def _is_only_its_own_lines(place: Place, landed: int, present: int) -> bool:
    """As with an import that was sorted in among the others. A move that took other code along is the user's edit."""
    return not _keys(place.text(landed - 1)) and _keys(place.text(landed)) == _keys(place.text(present))


def _keys(lines: Lines) -> list[str]:
    return sorted(filter(None, map(line_key, lines)))
