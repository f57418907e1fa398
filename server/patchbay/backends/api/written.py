"""The calls that a model means by its text: calls written out, search/replace blocks, a diff or a rewrite."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from rapidfuzz.distance import Indel, Postfix, Prefix

from patchbay.backends.api import instructions
from patchbay.backends.api.dialects import UNREADABLE, calls_in_text
from patchbay.backends.api.loop import SUBMIT
from patchbay.backends.api.messages import Reply, ToolCall
from patchbay.backends.api.model import TurnInProgress
from patchbay.backends.interface import Emit, Turn, Warned
from patchbay.errors import PatchbayError
from patchbay.records import Selection
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.models.debris import FENCE
from patchbay.text.models.quoting import shortened
from patchbay.text.models.replies import offered_code, without_demonstration
from patchbay.text.models.rewrites import is_hollow, merge_rewrite
from patchbay.text.patches import FilePatch, parse_patch
from patchbay.tools.tool import Tool
from patchbay.tools.toolbox import WRITING
from patchbay.workspace.base import Workspace, text_in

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
    """Reads the replies of one turn."""

    def __init__(self, progress: TurnInProgress) -> None:
        self._progress = progress
        self._has_called_editing_tools = False

    def fill_in(self, reply: Reply, tools: Sequence[Tool], *, asked_for_rewrite: bool) -> None:
        """If the reply has no tool calls, give it the calls that its text means."""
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
            elif not (self._progress.turn.read_only or self._has_called_editing_tools):
                reply.calls = self._edits(text, asked_for_rewrite)
            reply.is_written = bool(reply.calls)
        self._has_called_editing_tools |= any(call.name in WRITING for call in reply.calls)

    def _edits(self, text: str, asked_for_rewrite: bool) -> list[ToolCall]:
        """The edits that the text means, followed by a `submit`."""
        progress, summary = self._progress, _summary(text)
        turn, traits, files = progress.turn, progress.traits, progress.workplace.files
        try:
            edits = list(_blocks(text, turn.path)) if _SEARCH.search(text) or _REPLACE.search(text) else _diff(text)
            if edits:
                traits.is_format_open = False
            elif edits := _rewrite_calls(text, turn, files, progress.emit, is_asked_for=asked_for_rewrite):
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
    """A call that fails like any edit, so that the model is told, and the run fails unless it is mended."""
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


# Edits as rewrites, which is what small models manage: the short prompt for one, and the calls that one means.

_WHOLE_FILE = 6000  # Characters. A longer file takes a small model minutes to repeat.
_NO_CHANGE = "That is the code as it was. Make the change, and send the changed code."
_NO_PLACE = "That code fits nowhere in {path}. Send the code that you were shown, with the change made in it."


@dataclass
class _Target:
    """A file as models see it, and what is selected in it."""

    path: str
    text: str
    selected: range = range(0)  # Whole lines, from zero.
    margins: tuple[str, str] = ("", "")  # What those lines hold before and after the selection.

    @classmethod
    def of(cls, files: Workspace, path: str, selection: Selection | None) -> _Target:
        decoded = text_in(files, path, files.read(path))
        text = shortened(decoded.text) if decoded else ""
        wanted = shortened(selection.text).strip("\n") if selection and selection.path == path else ""
        if not selection or not wanted.strip():
            return cls(path, text)
        lines = split_lines(text)
        start = text.find(wanted, len("".join(lines[: selection.start[0]])) + selection.start[1])
        if start < 0 and (start := text.rfind(wanted)) < 0:
            return cls(path, text)
        before, after = text[:start].rpartition("\n")[2], text[start + len(wanted) :].partition("\n")[0]
        first = text.count("\n", 0, start)
        return cls(path, text, range(first, first + wanted.count("\n") + 1), (before, after))

    @property
    def selected_text(self) -> str:
        return "".join(split_lines(self.text)[self.selected.start : self.selected.stop])

    def in_whole_lines(self, code: str) -> str:
        """A rewrite of part of a line gets the rest of that line."""
        (before, after), lines = self.margins, self.selected_text.removesuffix("\n")
        exact = lines[len(before) : len(lines) - len(after)]
        is_part = Indel.normalized_similarity(code.strip(), exact) > Indel.normalized_similarity(
            code.strip(), lines.strip()
        )
        return f"{before}{code.strip()}{after}\n" if is_part and (before + after).strip() else code


def rewrite_prompt(turn: Turn, files: Workspace) -> str:
    """It stands alone, and ends with the task: a small model heeds most what it read last."""
    target = _Target.of(files, str(turn.path), turn.selection)
    if target.selected:
        wish = instructions.REWRITE_SELECTION
    else:
        wish = instructions.REWRITE_FILE if len(target.text) <= _WHOLE_FILE else instructions.REWRITE_PART
    return instructions.rewrite_request(turn.background.values(), target.selected_text, turn.task, wish)


def _rewrite_calls(reply: str, turn: Turn, files: Workspace, emit: Emit, *, is_asked_for: bool) -> list[ToolCall]:
    """Raises PatchbayError with what the model must do otherwise. Code that was not asked for may be just talk."""
    targets: dict[str, _Target] = {}
    results: dict[str, str] = {}
    complaint = ""
    for code, named in offered_code(to_lf(reply), turn.path):
        if (path := _path_of(named, turn.path, files)) is None:
            continue
        target = targets.setdefault(path, _Target.of(files, path, turn.selection))
        if results.get(path, target.text) != target.text:  # The selection's lines have moved.
            target = _Target(path, results[path])
        if (result := _rewritten(target, code, turn.task, emit, is_asked_for)) is None:
            complaint = complaint or _NO_PLACE.format(path=path)
        elif result == target.text:
            complaint = _NO_CHANGE
        else:
            results[path] = result
    if complaint and is_asked_for and not results:
        raise PatchbayError(complaint)
    return [_call(targets[path], result) for path, result in results.items()]


def _path_of(named: str | None, usual: str | None, files: Workspace) -> str | None:
    if named is None or (usual and f"/{usual}".endswith(f"/{named}")):
        return usual
    with suppress(PatchbayError):
        return files.resolve(named)
    return None


def _rewritten(target: _Target, code: str, task: str, emit: Emit, is_asked_for: bool) -> str | None:
    if not target.text.strip():
        return code
    code = target.in_whole_lines(without_demonstration(code, target.text))
    if merged := merge_rewrite(target.text, code, target.selected, task, target.path):
        if merged.kept and merged.text != target.text:
            first = merged.kept[0].strip()[:80]
            emit(Warned(f"The model left out lines of {target.path}, from `{first}` on. They were kept."))
        return merged.text
    lines, selected = split_lines(target.text), target.selected
    # Code for a comment that describes it resembles nothing, and takes nothing away.
    if is_asked_for and selected and all(is_hollow(line.rstrip()) for line in split_lines(target.selected_text)):
        return "".join([*lines[: selected.start], code, *lines[selected.stop :]])
    return None


def _call(target: _Target, result: str) -> ToolCall:
    """One edit from the first changed line to the last, with a line on each side so that it is never empty."""
    old, new = split_lines(target.text), split_lines(result)
    if not target.text.strip():
        return ToolCall("replace_lines", {"file_path": target.path, "old_text": "", "new_text": result})
    head = Prefix.similarity(old, new)
    tail = Postfix.similarity(old[head:], new[head:])
    head, tail = max(head - 1, 0), max(tail - 1, 0)
    texts = {"old_text": "".join(old[head : len(old) - tail]), "new_text": "".join(new[head : len(new) - tail])}
    return ToolCall("replace_lines", {"file_path": target.path, **texts, "line": head + 1})
