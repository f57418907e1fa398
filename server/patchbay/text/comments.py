"""Comments that are prompts: `AI: do this`, `do this AI!` and the question `why? AI?`."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

_OPENER = re.compile(r"\{/\*|<!--|/\*+|(?:^|(?<=[\s;,)\]}]))(?://+!?|#+|--+|%+|\(\*|\{-|\{#)|(?<!\S);+|^\s*[\"'*](?= )")
_CLOSER = re.compile(r"\s*(?:\*+/\}?|-->|\*\)|-\}|#\})")
_BLOCK_OPENERS = ("{/*", "<!--", "/*", "(*", "{-", "{#")
_STRINGS = re.compile(r"\"(?:\\.|[^\"\\])*\"|'(?:\\.|[^'\\])*'|`[^`]*`")
_MARKED = re.compile(r"AI(?P<lead>[:?!])\s*(?P<after>.*)|(?P<before>.*?)\s*(?<!\w)AI(?P<tail>[!?])")
_LAST_MARK = re.compile(r"\s*\bAI[!?]$")
_LONGEST_LINE = 4000
_MOST_LINES = 40  # Of one comment.


@dataclass(frozen=True)
class PromptComment:
    prompt: str
    asks: bool
    rest: str  # The marked line without the comment; empty if the comment was all of it.
    opener: str = ""
    is_unclosed: bool = False  # It is a block that goes on below.
    leads: bool = True  # The mark stands before the words.
    more: range = range(0)  # Its other lines.


def find_prompt(line: str) -> PromptComment | None:
    if "AI" not in line or len(line) > _LONGEST_LINE:
        return None
    body = line.rstrip("\r\n")
    strings = [found.span() for found in _STRINGS.finditer(body)]
    openers = [o for o in _OPENER.finditer(body) if not any(start < o.start() < end for start, end in strings)]
    # After code, the last that a space follows: in `a // b  # see #4 AI!` only the second opens the comment.
    openers.sort(key=lambda o: (bool(body[: o.start()].strip()), bool(body[o.end() :][:1].strip()), -o.start()))
    for opener in openers:
        is_block = opener[0].startswith(_BLOCK_OPENERS)
        closer = _CLOSER.search(body, opener.end()) if is_block else None
        marked = _MARKED.fullmatch(body[opener.end() : closer.start() if closer else None].strip())
        if marked and (prompt := _LAST_MARK.sub("", marked["after"] or marked["before"] or "")):
            code = (body[: opener.start()] + (body[closer.end() :] if closer else "")).rstrip()
            asks = "?" in (marked["lead"], marked["tail"]) or marked[0].endswith("AI?")
            rest = code + line[len(body) :] if code else ""
            return PromptComment(prompt, asks, rest, opener[0].strip(), is_block and not closer, bool(marked["lead"]))
    return None


def prompt_around(lines: Sequence[str], number: int) -> PromptComment | None:
    """The prompt that is marked on that line, with the lines of the same comment that go on from the mark."""
    if (comment := find_prompt(lines[number])) is None:
        return None
    if comment.is_unclosed:
        words = _rest_of_block(lines[number + 1 : number + _MOST_LINES])
    elif comment.rest or comment.opener.startswith(_BLOCK_OPENERS):
        words = []
    else:
        start = lines[number][: lines[number].index(comment.opener)] + comment.opener + " "
        beside = lines[number + 1 : number + _MOST_LINES] if comment.leads else lines[:number][:-_MOST_LINES:-1]
        same = takewhile(lambda line: line.startswith(start) and _has_only_words(line[len(start) :]), beside)
        words = [line[len(start) :].strip() for line in same]
    if comment.is_unclosed or comment.leads:
        said, more = [comment.prompt, *words], range(number + 1, number + 1 + len(words))
    else:
        said, more = [*reversed(words), comment.prompt], range(number - len(words), number)
    return replace(comment, prompt="\n".join(filter(None, said)), more=more)


def without_prompt(
    lines: Sequence[str], prompt: str, near: int, start: Sequence[str], committed: Callable[[], Collection[str]] = list
) -> list[str]:
    """The lines without the comment that gave `prompt` near that line of `start`. Others that say the same stay.

    So does an older comment that the prompt was typed against. It is known by its `committed` lines.
    """
    found, earlier = _giving(prompt, lines), list(_giving(prompt, start))
    if not earlier or len(found) < len(earlier):  # It is gone already.
        return list(lines)
    number = list(found)[earlier.index(min(earlier, key=lambda n: abs(n - near)))]
    comment = found[number]
    older = {line.strip() for line in committed()} if comment.more and not comment.is_unclosed else set()
    older = set() if lines[number].strip() in older else older
    return _replaced(lines, {number: comment.rest} | {n: "" for n in comment.more if lines[n].strip() not in older})


def without_prompts(lines: Sequence[str], sparing: Collection[str]) -> list[str]:
    """The lines without any prompt comments, except for the lines in `sparing`."""
    rests: dict[int, str] = {}
    for number, line in enumerate(lines):
        if line not in sparing and (comment := prompt_around(lines, number)):
            rests |= {number: comment.rest} | {n: "" for n in comment.more if lines[n] not in sparing}
    return _replaced(lines, rests)


def _replaced(lines: Sequence[str], rests: Mapping[int, str]) -> list[str]:
    return list(filter(None, (rests.get(number, line) for number, line in enumerate(lines))))


def _giving(prompt: str, lines: Sequence[str]) -> dict[int, PromptComment]:
    """A client may have read the whole comment, or only its marked line."""
    marked = (n for n, line in enumerate(lines) if find_prompt(line))
    readings = ((n, comment) for n in marked for comment in (find_prompt(lines[n]), prompt_around(lines, n)))
    return {n: comment for n, comment in readings if comment and comment.prompt == prompt}


def _has_only_words(text: str) -> bool:
    return bool(text.strip()) and not _CLOSER.search(text) and not _MARKED.fullmatch(text.strip())


def _rest_of_block(below: Sequence[str]) -> list[str]:
    """One text for each line, up to the one that closes the block. Nothing if code follows on that line."""
    for count, line in enumerate(below, 1):
        if closer := _CLOSER.search(line):
            inside = [*below[: count - 1], line[: closer.start()]]
            return [] if line[closer.end() :].strip() else [text.strip().removeprefix("*").strip() for text in inside]
    return []
