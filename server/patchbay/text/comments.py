"""Comments that are prompts: `AI: do this`, `do this AI!` and the question `why? AI?`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

_OPENER = re.compile(r"\{/\*|<!--|/\*+|(?:^|(?<=[\s;,)\]}]))(?://+!?|#+|--+|%+|\(\*|\{-|\{#)|(?<!\S);+|^\s*[\"'*](?= )")
_CLOSER = re.compile(r"\s*(?:\*+/\}?|-->|\*\)|-\}|#\})")
_BLOCK_OPENERS = ("{/*", "<!--", "/*", "(*", "{-", "{#")
_STRINGS = re.compile(r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'|`[^`]*`")
_MARKED = re.compile(r"AI(?P<lead>[:?!])\s*(?P<after>.*)|(?P<before>.*?)\s*(?<!\w)AI(?P<tail>[!?])")
_LONGEST_LINE = 4000


@dataclass(frozen=True)
class PromptComment:
    prompt: str
    asks: bool
    rest: str  # The line without the comment; empty if the comment was all of it.


def find_prompt(line: str) -> PromptComment | None:
    if "AI" not in line or len(line) > _LONGEST_LINE:
        return None
    body = line.rstrip("\r\n")
    strings = [found.span() for found in _STRINGS.finditer(body)]
    openers = [o for o in _OPENER.finditer(body) if not any(start < o.start() < end for start, end in strings)]
    # After code, the last that a space follows: in `a // b  # see #4 AI!` only the second opens the comment.
    openers.sort(key=lambda o: (bool(body[: o.start()].strip()), bool(body[o.end() :][:1].strip()), -o.start()))
    for opener in openers:
        closer = _CLOSER.search(body, opener.end()) if opener[0].startswith(_BLOCK_OPENERS) else None
        marked = _MARKED.fullmatch(body[opener.end() : closer.start() if closer else None].strip())
        if marked and (prompt := re.sub(r"\s*\bAI[!?]$", "", marked["after"] or marked["before"] or "")):
            code = (body[: opener.start()] + (body[closer.end() :] if closer else "")).rstrip()
            asks = "?" in (marked["lead"], marked["tail"]) or marked[0].endswith("AI?")
            return PromptComment(prompt, asks, code + line[len(body) :] if code else "")
    return None


def without_prompt(lines: Sequence[str], prompt: str, near: int, start: Sequence[str]) -> list[str]:
    """The lines without the comment that gave `prompt` near that line of `start`. Others that say the same stay."""
    found, earlier = _giving(prompt, lines), list(_giving(prompt, start))
    if not earlier or len(found) < len(earlier):  # It is gone already.
        return list(lines)
    number = list(found)[earlier.index(min(earlier, key=lambda n: abs(n - near)))]
    return [*lines[:number], *filter(None, [found[number].rest]), *lines[number + 1 :]]


def _giving(prompt: str, lines: Sequence[str]) -> dict[int, PromptComment]:
    return {n: comment for n, line in enumerate(lines) if (comment := find_prompt(line)) and comment.prompt == prompt}
