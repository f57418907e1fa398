"""Carrying a plan out while the user keeps typing."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict, merge_change, merge_text
from patchbay.landing.disk import remove_empty_folders, staged
from patchbay.landing.editor import BufferEdit, Editor, Receipt
from patchbay.landing.plan import Step, plan
from patchbay.process.platform.names import respell
from patchbay.records import FileChange
from patchbay.text.lines import to_lf
from patchbay.workspace.disk import explained

_TRIES = 4


def deliver(root: Path, editor: Editor, steps: Sequence[Step], label: str) -> list[FileChange]:
    """Return what landed. After an error part of it may have: `find_landed` tells."""
    with ExitStack() as way_back:
        with staged(root, [step.write for step in steps if step.write]):
            landed, taken = _edit_buffers(root, editor, [step for step in steps if step.edit], label)
            for file, texts in taken.items():
                way_back.callback(_take_back, editor, file, texts, label)
        way_back.pop_all()
    for path in (step.change.path for step in steps if step.respells):
        with explained("rename", path):
            respell(root, path)
    if moves := [step.move for step in steps if step.move]:
        editor.move(label, moves)
        for old, _ in moves:
            path = old.relative_to(root).as_posix()
            if old.exists():
                raise PatchbayError(f"The editor did not rename or delete {path}. Close that file, then try again.")
            remove_empty_folders(root, path)
    return [landed.get(step.wanted.path, step.change) for step in steps]


def _edit_buffers(
    root: Path, editor: Editor, steps: Sequence[Step], label: str
) -> tuple[dict[str, FileChange], dict[Path, tuple[str, str]]]:
    """Send until every buffer has its edit, merging again with whatever was typed meanwhile.

    Returns the changes as they landed, and each edited buffer's text before and after.
    """
    first = {step.wanted.path: step.change for step in steps}
    landed, taken = dict[str, FileChange](), dict[Path, tuple[str, str]]()
    for _ in range(_TRIES):
        sent = [(step, step.edit) for step in steps if step.edit]
        receipts = editor.edit(label, [edit for _, edit in sent]) if sent else []
        missed, refusals = [], []
        for (step, edit), receipt in zip(sent, receipts, strict=True):
            if receipt.taken and _is_well_placed(edit, receipt):
                taken[edit.path] = receipt.taken
                landed[step.wanted.path] = _own_part(first[step.wanted.path], step, receipt)
                continue
            if receipt.taken:
                _take_back(editor, edit.path, receipt.taken, label)
            if receipt.refusal:
                refusals.append(f"{step.change.source} ({receipt.refusal})")
            missed.append(step.wanted)
        if refusals:
            raise PatchbayError(
                f"The editor declined the edit to {', '.join(refusals)}. Try again when it can take it."
            )
        steps = plan(root, editor, missed)
        landed |= {step.wanted.path: _own_part(first[step.wanted.path], step) for step in steps if not step.edit}
        if not any(step.edit for step in steps):
            return landed, taken
    paths = ", ".join(step.change.source for step in steps if step.edit)
    raise PatchbayError(
        f"The editor never confirmed the edit to {paths}. Stop typing there for a moment and try again."
    )


def _is_well_placed(edit: BufferEdit, receipt: Receipt) -> bool:
    """An editor that does not check versions applies our positions to text that has moved."""
    if receipt.taken is None:
        return False
    before, after = receipt.taken
    if before == edit.buffer.text:
        return True
    merged = merge_text(edit.buffer.text, before, edit.text)
    return merged is not None and to_lf(merged) == to_lf(after)


def _take_back(editor: Editor, path: Path, taken: tuple[str, str], label: str) -> None:
    before, after = taken
    for _ in range(_TRIES):
        buffer = editor.buffers().get(path)
        text = merge_text(after, buffer.text, before) if buffer else None
        if buffer is None or text is None:
            break
        edit = BufferEdit(path, buffer, text)
        if text == buffer.text or _is_well_placed(edit, editor.edit(label, [edit])[0]):
            return
    raise PatchbayError(f"The editor put the edit to {path.name} in the wrong place. Use its own undo, then try again.")


def _own_part(first: FileChange, step: Step, receipt: Receipt | None = None) -> FileChange:
    """The change as it landed in the end, with the typing that crossed it on both of its sides."""
    after = step.change.after
    if after and step.view and step.edit and receipt and receipt.taken:
        was, text = receipt.taken
        if was != step.edit.buffer.text or to_lf(text) == to_lf(step.edit.text):  # Line ends are the editor's choice.
            after = replace(after, data=step.view.to_bytes(text))
    try:
        return replace(first, before=merge_change(first.reversed(), after), after=after)
    except Conflict:
        return first
