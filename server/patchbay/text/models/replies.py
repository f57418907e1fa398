"""What a model's reply offers: code blocks that are not mere examples, and a closing JSON object."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, NamedTuple

from patchbay.text.models.debris import FENCE, is_prose, without_reasoning

_EXAMPLE = re.compile(
    r"(?i)\b(?:example|for instance|e\.g\.|usage|(?:call|use|run|test) (?:it|this|them)|how to (?:call|use|run)"
    r"|outputs?|prints|could|alternative(?:ly)?|if you (?:want|prefer)|would (?:be|look)|to (?:call|use|run|test))\b"
    r"|^\W*(?:before|original|old|current)(?: code| version)?\W*$"
)
_OFFERED = re.compile(r"(?i)\b(?:updated|changed|modified|fixed|corrected|rewritten|revised|refactored|new version)\b")
_DECLINED = re.compile(
    r"(?i)\b(?:(?:right|fine|correct) as (?:it )?is|already (?:right|correct|does|handles|works)"
    r"|nothing to (?:change|fix)|no (?:changes?|edits?) (?:is |are )?(?:needed|necessary|required)"
    r"|(?:did|have|will) ?n[o']t (?:changed?|edit))"
)
_LABEL = re.compile(r"(?i)[#*`\s]*(?:(?:file(?:name)?|path):[*`\s]*)?([\w./-]*\w\.[a-z]\w*)[*`:\s]*")
_DEMONSTRATION = re.compile(r"(?i)(?:#|//) ?(?:example(?: usage| use)?s?|usage(?: example)?|test(?:ing)? the \w+):?\s*")
_TRANSCRIPTS = ("console", "output", "shell-session", "pycon", "diff")


class CodeBlock(NamedTuple):
    code: str
    path: str | None  # If the line above it, or its fence, names a file.


def offered_code(reply: str, path: str | None) -> list[CodeBlock]:
    """The blocks that are meant as the change. `reply` has LF line ends, and the request is about `path`."""
    lines = reply.split("\n")
    if (nests := path is not None and is_prose(path)) and _lacks_first_fence(reply):
        lines.insert(0, "```")
    spans = list(_spans(lines, nests))
    blocks, prose_start = list[CodeBlock](), 0
    for start, end in spans:
        above = [line for line in lines[prose_start:start] if line.strip()]
        if _DECLINED.search(" ".join(above)):
            return blocks
        prose_start, info = end + 1, lines[start].strip(" `~")
        lead = re.split(r"(?<=[.!?]) (?=[A-Z])", above[-1])[-1] if above else ""
        label = _LABEL.fullmatch(re.sub(r"^\w+[: ]", "", info)) or _LABEL.fullmatch(lead)
        is_in_a_sentence = re.match(r"\s*[a-z]+ ", "\n".join(lines[prose_start:])) and lead[-1:].isalpha()
        is_example = not label and _EXAMPLE.search(lead) and not _OFFERED.search(lead)
        if info in _TRANSCRIPTS or is_example or is_in_a_sentence:
            continue
        margin = " " * (len(lines[start]) - len(lines[start].lstrip(" ")))
        code = [line.removeprefix(margin) for line in lines[start + 1 : end]]
        blocks.append(CodeBlock("\n".join(code).strip("\n") + "\n", label[1] if label else None))
    return [] if len(spans) == 1 and _DECLINED.search(" ".join(lines[prose_start:])) else blocks


def without_demonstration(code: str, text: str) -> str:
    """Models like to end with calls that show the code at work. `text` is the file, which may have such a part."""
    lines = code.split("\n")
    starts = (
        number for number, line in enumerate(lines) if number and _DEMONSTRATION.fullmatch(line) and line not in text
    )
    return "\n".join(lines[: next(starts, None)]).rstrip("\n") + "\n"


def _lacks_first_fence(reply: str) -> bool:
    """A model that is asked for a document may start right at its heading, and still close a fence after it."""
    fences = [line for line in reply.split("\n") if FENCE.fullmatch(line)]
    return reply.startswith("# ") and reply.rstrip().endswith("\n```") and len(fences) % 2 == 1


def _spans(lines: Sequence[str], nests: bool) -> Iterator[tuple[int, int]]:
    """The lines of each pair of fences. Models do not lengthen the fence around Markdown that has fences of its own."""
    fences = [(number, fence) for number, line in enumerate(lines) if (fence := FENCE.fullmatch(line))]
    if nests and fences and fences[0][1][2].lower() in ("", "markdown", "md", "mdx", "text") and len(fences) % 2 == 0:
        yield fences[0][0], fences[-1][0]
        return
    opening = None
    for number, fence in fences:
        if opening is None:
            opening = number, fence[1], fence.start(1)
        elif fence[1].startswith(opening[1]) and not fence[2] and fence.start(1) < opening[2] + 4:
            yield opening[0], number
            opening = None
    if opening and any(lines[opening[0] + 1 :]):
        yield opening[0], len(lines)


# --- The JSON object with which an agent closes its reply, in a form that can be stored and sent on.

_OBJECT_START = re.compile(r'\{\s*["}]')
_SEARCHED = 1_000_000  # Characters, from the end.
_TRIES = 500
_DEEPEST = 32  # Some editors refuse a message that is nested 128 deep.
_REPORT_KEY = "code_changes_summary"


def closing_json(reply: str) -> dict[str, Any] | None:
    """The object that ends the reply, fenced or bare. Failing that, a report or one in a `json` fence before words."""
    text = without_reasoning(reply)[-_SEARCHED:].rstrip()
    decoder = json.JSONDecoder(strict=False)  # Models put raw line ends inside strings.
    starts = [found.start() for found in _OBJECT_START.finditer(text)]
    # Inner objects, which may be many, are tried only after those that open a line.
    starts.sort(key=lambda start: (start > 0 and text[start - 1] != "\n", -start))
    earlier = None
    for start in islice(starts, _TRIES):
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            continue
        before, rest = text[max(start - 40, 0) : start].rstrip(), text[end:].strip()
        if before.endswith('":'):  # A part of another object, which may have been cut off.
            continue
        if not rest.strip("`~ \n"):
            return dict(sendable_json(value))
        is_fenced = before.lower().endswith("```json") and rest.startswith("```") and rest.count("```") == 1
        if earlier is None and (is_fenced or _REPORT_KEY in value):
            earlier = dict(sendable_json(value))
    return earlier


def sendable_json(value: Any, depth: int = 0) -> Any:
    """Null in place of what is nested too deeply, and of numbers that JSON or an editor has no way to hold."""
    if isinstance(value, dict | list | tuple) and depth == _DEEPEST:
        return None
    if isinstance(value, dict):
        return {str(key): sendable_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [sendable_json(item, depth + 1) for item in value]
    if isinstance(value, int | float):
        return value if abs(value) <= sys.float_info.max else None
    return value if value is None else str(value)
