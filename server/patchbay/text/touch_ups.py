"""Telling a touch-up of the agent's lines from text that is the user's own."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from patchbay.text.diff import distance, likeness
from patchbay.text.layout import Lines, line_key, tokens, words

_SPELLING = 0.8  # The likeness of a text to itself with a word corrected.
_KEYWORDS = frozenset({
    "and", "as", "class", "const", "def", "else", "end", "err", "export", "false", "fn", "for", "from", "func",
    "function", "if", "import", "in", "let", "new", "nil", "none", "not", "null", "or", "pub", "return", "self", "this",
    "true", "use", "var",
})  # fmt: skip


def is_touch_up(before: Lines, landed: Lines, now: Lines) -> bool:
    """False if the user has written in a place of which nothing is the agent's any more, but for chance likenesses.

    before      landed           now
    x = 1       x = 2            x = 3           a touch-up
    x = 1       x = limit(y)     x = 3           the user's: it is more like what was there before
                validate(x)      print(x)        the user's
    """
    landed_lines, present_lines = (set(map(line_key, lines)) - {"", *map(line_key, before)} for lines in (landed, now))
    if present_lines <= landed_lines or 2 * len(landed_lines & present_lines) > len(landed_lines):
        return True
    if sorted(words(now)) in (sorted(words(landed)), sorted(words(before))):
        return True
    old, agents, users = map(tokens, (before, landed, now))
    changed = distance(agents, users)
    if changed <= distance(old, users) and likeness(" ".join(agents), " ".join(users)) >= _SPELLING:
        return True
    if distance(words(landed), words(now)) > 2 and not _shares_names(before, landed, now):
        return False
    added, there = (_phrases(found) - _phrases(old) for found in (agents, users))
    if (kept := (added & there).total()) and 2 * kept >= min(added.total(), there.total()):
        return True
    # A few tokens share no phrase once one of them is corrected.
    has_same_shape = agents[:1] == users[:1] and (changed <= 2 or 2 * changed < len(agents) + len(users))
    return changed <= distance(old, users) and has_same_shape


def adds_secret(old: Lines, new: Lines, final: Lines, has_secret: Callable[[str], bool]) -> bool:
    """Whether the edit from `old` to `new` wrote a secret that is still there in `final`."""
    typed = set(words(new)) - set(words(old))
    lines = [line for line in final if not typed.isdisjoint(words([line]))]
    # A secret may be known only by the lines around it.
    return bool(lines) and (has_secret("".join(lines)) or (has_secret("".join(new)) and not has_secret("".join(old))))


def _shares_names(before: Lines, landed: Lines, now: Lines) -> bool:
    """Keywords and signs are alike in any two pieces of code."""
    agents, users = (set(words(lines)) - set(words(before)) - _KEYWORDS for lines in (landed, now))
    return not agents or 0 < 3 * len(agents & users) >= min(len(agents), len(users))


def _phrases(found: list[str]) -> Counter[tuple[str, ...]]:
    """Each three tokens in a row. Single ones would be found in any code."""
    padded = ["", *found, ""]
    return Counter(zip(padded, padded[1:], padded[2:], strict=False))
