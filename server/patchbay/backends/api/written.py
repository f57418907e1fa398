"""The calls that a model without tool calls means by its text: search/replace blocks, a diff, or a call as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from patchbay.backends.api.loop import SUBMIT
from patchbay.backends.api.messages import ToolCall, parsed
from patchbay.errors import PatchbayError
from patchbay.text.embedded import FENCE
from patchbay.text.lines import to_lf
from patchbay.text.patch_syntax import FilePatch, parse_patch
from patchbay.tools.tool import Tool

_SEARCH = re.compile(r"^[ \t]*<{4,9} ?SEARCH>?[ \t]*$\n?", re.MULTILINE)
_DIVIDER = re.compile(r"^[ \t]*={7}[ \t]*\n", re.MULTILINE)
_REPLACE = re.compile(r"^[ \t]*>{4,9} ?REPLACE[ \t]*$", re.MULTILINE)
_TAGGED_CALL = re.compile(r"^\s*<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL | re.MULTILINE)
_PATH = re.compile(
    r"(?<![\w./-])(?!e\.g\b|i\.e\b)(?:[\w./-]*\.[A-Za-z]\w*|[\w./-]*(?:Makefile|Dockerfile|README))(?![\w(]|\.\w)"
)
_LABEL = re.compile(r"(?i)^(?:#+ |// |```\w*[: ])?\**(?:(?:file(?:name)?|path):\**\s*)?")
_NAMES_NO_FILE = "Put the file's path alone on the line above <<<<<<< SEARCH."


def written_calls(reply: str, tools: Sequence[Tool], usual_path: str | None) -> list[ToolCall]:
    """Edits come with a `submit`. A block that names no file is meant for `usual_path`."""
    text = to_lf(reply)
    if calls := _json_calls(text, {tool.name for tool in tools}):
        return calls
    if SUBMIT not in tools:  # The answer to a question may well show a diff.
        return []
    try:
        edits = list(_blocks(text, usual_path)) if _SEARCH.search(text) or _REPLACE.search(text) else _diff(text)
    except PatchbayError as error:
        edits = [_unreadable(str(error))]
    opening = text.strip().partition("\n")[0]
    is_summary = " " in opening and not opening.endswith(":") and opening[0].isalpha() and "--git" not in opening
    return [*edits, ToolCall(SUBMIT.name, {"summary": opening if is_summary else ""})] if edits else []


def _unreadable(why: str) -> ToolCall:
    """It fails like any edit, so that the model is told, and the run fails unless it is mended."""
    return ToolCall("replace_lines", {}, fault=why)


def _json_calls(text: str, names: set[str]) -> list[ToolCall]:
    """A call that the server failed to recognise as one."""
    bare = re.sub(r"\A```(?:json)?|```\Z", "", text.strip())
    calls = []
    tagged = _TAGGED_CALL.findall(text)
    for value in map(parsed, tagged or [bare]):
        if isinstance(value, dict) and isinstance(name := value.get("name"), str) and name in names:
            calls.append(ToolCall(name, parsed(value.get("arguments", value.get("parameters", {})))))
        elif tagged:
            calls.append(_unreadable("A <tool_call> is not valid JSON, or names no tool."))
    return calls


def _blocks(text: str, path: str | None) -> Iterator[ToolCall]:
    above, *blocks = _SEARCH.split(text)
    if _REPLACE.search(above):
        raise PatchbayError("A block does not start with <<<<<<< SEARCH. No block was applied: send them all again.")
    for block in blocks:
        body, *after = _REPLACE.split(block)
        halves = _DIVIDER.split(body)
        if len(after) != 1 or len(halves) != 2:
            raise PatchbayError(
                "Each block needs exactly one ======= line, and ends with >>>>>>> REPLACE. "
                "No block was applied: send them all again."
            )
        path = _named_file(above) or path
        if path is None:
            raise PatchbayError(_NAMES_NO_FILE)
        yield ToolCall("replace_lines", {"file_path": path, "old_text": halves[0], "new_text": halves[1]})
        above = after[0]


def _named_file(above: str) -> str | None:
    """The nearest name above a block. A wrong guess only fails, whereas no guess would send it to another file."""
    for line in reversed(above.split("\n")):
        bare = _LABEL.sub("", line.strip()).strip("`*: ")
        is_word = re.fullmatch(r"[^\s`~]*[\w)]", bare) and not FENCE.fullmatch(line) and not line.endswith(":")
        if is_word or _PATH.fullmatch(bare) or re.fullmatch(r"(?![A-Z][a-z']+ )[^,:`]+\.\w+", bare):
            return bare
        named: set[str] = set(_PATH.findall(line))
        if len(named) > 1:
            raise PatchbayError(_NAMES_NO_FILE)
        if named:
            return named.pop()
    return None


def _diff(text: str) -> list[ToolCall]:
    parts = parse_patch(text)
    if not parts and re.search(r"^@@ -\d+.* @@", text, re.MULTILINE):
        raise PatchbayError("The diff names no file. Start it with `--- a/PATH` and `+++ b/PATH`.")
    return [call for part in parts for call in _file_calls(part)]


def _file_calls(part: FilePatch) -> Iterator[ToolCall]:
    path = {"file_path": part.path}
    if part.new_path is None:
        yield ToolCall("delete_file", path)
        return
    if part.is_copy or part.binary is not None:
        raise PatchbayError(f"The diff of {part.path} copies a file or is binary. Give its text instead.")
    if part.old_path not in (None, part.new_path):
        yield ToolCall("move_file", {"file_path": part.old_path, "new_path": part.new_path})
    shift = 0
    for hunk in part.hunks:
        line = hunk.line + shift if hunk.line and part.old_path else None
        texts = {"old_text": "".join(hunk.old), "new_text": "".join(hunk.new)}
        yield ToolCall("replace_lines", {**path, **texts, "line": line})
        shift += len(hunk.new) - len(hunk.old)
