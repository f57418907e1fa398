"""Edits as rewrites, which is what small models manage: the short prompt for one, and the calls that one means."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from rapidfuzz.distance import Indel, Postfix, Prefix

from patchbay.backends.api import instructions
from patchbay.backends.api.messages import ToolCall
from patchbay.backends.interface import Emit, Turn, Warned
from patchbay.errors import PatchbayError
from patchbay.records import Selection
from patchbay.text.lines import split_lines, to_lf
from patchbay.text.models.quoting import shortened
from patchbay.text.models.replies import offered_code, without_demonstration
from patchbay.text.models.rewrites import is_hollow, merge_rewrite
from patchbay.workspace.base import Workspace, text_in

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


def rewrite_calls(reply: str, turn: Turn, files: Workspace, emit: Emit, *, is_asked_for: bool) -> list[ToolCall]:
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
