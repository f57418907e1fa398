"""The calls that a model means by its text: calls written out, search/replace blocks, a diff or a rewrite."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from patchbay.backends.api.dialects import UNREADABLE, calls_in_text
from patchbay.backends.api.loop import SUBMIT
from patchbay.backends.api.messages import Reply, ToolCall
from patchbay.backends.api.progress import TurnInProgress
from patchbay.backends.api.rewriting import rewrite_calls
from patchbay.errors import PatchbayError
from patchbay.text.lines import to_lf
from patchbay.text.models.debris import FENCE
from patchbay.text.patches import FilePatch, parse_patch
from patchbay.tools.tool import Tool
from patchbay.tools.toolbox import WRITING

_SEARCH = re.compile(r"^[ \t]*<{4,9} ?SEARCH>?[ \t]*$\n?", re.MULTILINE)
_DIVIDER = re.compile(r"^[ \t]*={7}[ \t]*\n", re.MULTILINE)
_REPLACE = re.compile(r"^[ \t]*>{4,9} ?REPLACE[ \t]*$", re.MULTILINE)
_PATH = re.compile(
    r"(?<![\w./-])(?!e\.g\b|i\.e\b)(?:[\w./-]*\.[A-Za-z]\w*|[\w./-]*(?:Makefile|Dockerfile|README))(?![\w(]|\.\w)"
)
_LABEL = re.compile(r"(?i)^(?:#+ |// |```\w*[: ])?\**(?:(?:file(?:name)?|path):\**\s*)?")
_SWITCHED = (
    "The model answered with a rewrite, so it now gets a short prompt for one, and no tools. "
    "Set the backend's edit_format to choose for yourself."
)
_NAMES_NO_FILE = "Put the file's path alone on the line above <<<<<<< SEARCH."


class TextReader:
    """For one turn."""

    def __init__(self, progress: TurnInProgress) -> None:
        self._progress = progress
        self._has_called_editing_tools = False

    def fill_in(self, reply: Reply, tools: Sequence[Tool], *, asked_for_rewrite: bool) -> None:
        """Give a reply without calls those that its text means."""
        traits, text = self._progress.traits, to_lf(reply.text)
        if reply.calls:
            traits.is_format_open = False
        elif traits.edit_format != "tools" and reply.ending == "complete":
            # A block may hold text that looks like a call, and a call text that looks like a block.
            block = _SEARCH.search(text)
            if (calls := calls_in_text(text[: block.start()] if block else text, tools)) is not None:
                traits.is_format_open = False
                reply.calls = (block and calls_in_text(text, tools)) or calls or [_unreadable(UNREADABLE)]
            # An answer may well show a diff, and so may a model that has edited with tools and describes its work.
            elif SUBMIT in tools and not self._has_called_editing_tools:
                reply.calls = self._edits(text, asked_for_rewrite)
            reply.is_written = bool(reply.calls)
        self._has_called_editing_tools |= any(call.name in WRITING for call in reply.calls)

    def _edits(self, text: str, asked_for_rewrite: bool) -> list[ToolCall]:
        """They come with a `submit`."""
        progress, summary = self._progress, _summary(text)
        turn, traits, files = progress.turn, progress.traits, progress.workplace.files
        try:
            edits = list(_blocks(text, turn.path)) if _SEARCH.search(text) or _REPLACE.search(text) else _diff(text)
            if edits:
                traits.is_format_open = False
            elif edits := rewrite_calls(text, turn, files, progress.emit, is_asked_for=asked_for_rewrite):
                summary = ""  # Such a reply opens with words like "Here is the code".
                if traits.is_format_open and traits.edit_format != "rewrite":
                    traits.edit_format, traits.notice = "rewrite", _SWITCHED
        except PatchbayError as error:
            edits = [_unreadable(str(error))]
        return [*edits, ToolCall(SUBMIT.name, {"summary": summary})] if edits else []


def _summary(text: str) -> str:
    opening = text.strip().partition("\n")[0]
    is_summary = " " in opening and not opening.endswith(":") and opening[0].isalpha() and "--git" not in opening
    return opening if is_summary else ""


def _unreadable(why: str) -> ToolCall:
    """It fails like any edit, so that the model is told, and the run fails unless it is mended."""
    return ToolCall("replace_lines", {}, fault=why)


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
