"""A landing, worked out in full before anything is touched: what each file becomes, and who writes it."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict, merge_change, text_of
from patchbay.landing.editor import Buffer, BufferEdit, Editor
from patchbay.landing.present import Present, PresentFile
from patchbay.limits import MIB
from patchbay.process.platform.names import is_one_file, is_reserved, stored_path
from patchbay.records import LINK, REGULAR, FileChange, FileState
from patchbay.text.encoding import BufferView
from patchbay.text.lines import has_mixed_ends, usual_line_end
from patchbay.text.notebooks.cells import is_notebook
from patchbay.text.notebooks.notebook import keeps_its_cells
from patchbay.workspace.disk import files_below, is_folder, mode_of, parents_of, status_of

# Editors stop reporting documents that are very large, and then no edit to one could be confirmed.
_LARGEST_TO_OPEN = 4 * MIB


@dataclass(frozen=True)
class Step:
    wanted: FileChange
    change: FileChange  # From the present file to the merged one.
    view: BufferView | None = None
    edit: BufferEdit | None = None  # The change to its text, which the editor makes.
    write: FileChange | None = None  # What we do on disk ourselves.
    move: tuple[Path, Path | None] | None = None  # A renaming or deletion that the editor makes.
    warning: str | None = None
    respells: bool = False  # Its new name is one that the disk takes for the old.


def plan(root: Path, editor: Editor, changes: Sequence[FileChange], directly: bool = False) -> list[Step]:
    """A step for each change. Raises Conflict, naming every file that has one. `directly` is for closed files."""
    present = Present(root, editor)
    deleted = {change.source for change in changes if change.after is None or change.renamed_from}
    respelled = {change.path for change in changes if is_one_file(root, change.source, change.path)}
    folders = tuple(f"{folder}/" for path in respelled for folder in parents_of(path)) if respelled else ()
    respelled |= {
        change.path for change in changes if change.path.startswith(folders) and not (root / change.path).exists()
    }
    steps, conflicts = [], []
    for change in changes:
        is_respelling = bool(change.renamed_from) and change.path in respelled and (root / change.path).exists()
        for path in {change.source, change.path}:
            check_place(root, path, deleted, {path} if is_respelling else respelled)
        try:
            steps.append(_respelling(present, change) if is_respelling else _step(present, editor, change, directly))
        except Conflict:
            conflicts.append(change.path)
    if conflicts:
        raise Conflict(*conflicts)
    return steps


def _respelling(present: Present, wanted: FileChange) -> Step:
    """Only the case or Unicode form of a name changes. That is done on disk, as an editor would see a clash."""
    files = [present.file(path) for path in (wanted.source, wanted.path)]
    if any(file.unsaved for file in files):
        raise PatchbayError(
            f"Only the spelling of {wanted.source} changes, which your editor cannot do. Save it first."
        )
    change = replace(wanted, before=files[0].saved, after=merge_change(wanted, files[0].saved))
    write = FileChange(stored_path(present.root, wanted.path), change.before, change.after)
    warning = f"{wanted.source} is now {wanted.path}. Open it again." if any(file.buffer for file in files) else None
    return Step(wanted, change, write=write, warning=warning, respells=True)


def _step(present: Present, editor: Editor, wanted: FileChange, directly: bool) -> Step:
    file, remaining, warning = present.file(wanted.source), wanted, None
    editor = editor.holder_of(file.buffer)
    if file.buffer and file.buffer.lender:
        warning = f"{wanted.source} has unsaved text in an editor, so the change went there. Save it there."
    if file.buffer and not editor.takes_edits:
        if file.unsaved:
            raise PatchbayError(f"This editor takes no edits from a server. Save {wanted.source}, then try again.")
        file, warning = PresentFile(file.saved, file.saved), f"{wanted.source} was changed on disk. Reload it."
    if wanted.renamed_from and (target := present.file(wanted.path)).state:
        if file.state and target.state != merge_change(wanted, file.state):
            raise Conflict(wanted.path)
        if file.state is None:  # It has its new name already.
            file, remaining = target, replace(wanted, renamed_from=None)
    change = replace(remaining, before=file.state, after=merge_change(remaining, file.state))
    if change.before == change.after and not change.renamed_from and (file.saved or not change.after):
        return Step(wanted, change)
    if file.buffer and not file.view and change.after:
        raise PatchbayError(
            f"The editor shows {change.source} with replacement characters, so saving it would damage it. "
            "Reopen it in its own encoding, or close it, then try again."
        )
    if file.buffer and file.buffer.has_cells and change.after and (change.renamed_from or not keeps_its_cells(change)):
        return _for_other_cells(editor, Step(wanted, change, write=change), file.unsaved or file.buffer.has_new_outputs)
    if file.buffer:
        return _for_open_file(present.root, editor, Step(wanted, change, file.view, warning=warning), file, file.buffer)
    step = Step(wanted, change, warning=warning)
    return replace(step, write=change) if directly else _for_closed_file(present.root, editor, step, file)


def _for_open_file(root: Path, editor: Editor, step: Step, file: PresentFile, buffer: Buffer) -> Step:
    change, after = step.change, step.change.after
    on_disk = replace(change, before=file.saved)
    if after is None or change.renamed_from:
        if not (file.saved and ("rename" if after else "delete") in editor.operations):
            warning = f"{change.source} is gone, but this editor still has it open. Close it without saving."
            return replace(step, write=on_disk, warning=warning)
        step = replace(step, move=(root / change.source, root / change.path if after else None))
    if after is None or file.view is None:
        return step
    if after.mode == LINK or text_of(after) is None:
        if file.unsaved:
            raise PatchbayError(f"{change.source} would no longer be text. Save or close it, then try again.")
        return replace(step, write=on_disk, move=None)
    text = file.view.to_text(after.data)
    if text != buffer.text:
        step = replace(step, edit=BufferEdit(root / change.source, buffer, text))
    if file.saved is None and (step.wanted.before is None or after.mode != REGULAR):
        return replace(step, write=on_disk)
    if file.saved and file.saved.mode != after.mode:
        return replace(step, write=FileChange(change.source, file.saved, FileState(file.saved.data, after.mode)))
    return step


def _for_other_cells(editor: Editor, step: Step, is_unsaved: bool) -> Step:
    """LSP can edit the text of an open notebook's cells, and nothing else. So its file is written."""
    path = step.change.source
    if is_unsaved:
        raise PatchbayError(
            f"The change to {path} goes beyond the text of its cells, so it has to be made in the file. "
            "Save the notebook, then try again."
        )
    warning = f"{path} was changed on disk. Reload it, unless your editor has."
    return step if editor.syncs_everything else replace(step, warning=warning)


def _for_closed_file(root: Path, editor: Editor, step: Step, file: PresentFile) -> Step:
    """The change goes through the editor where that is safe, so that its own undo covers the whole landing."""
    change = step.change
    directly = replace(step, write=change)
    states = [state for state in (change.before, change.after) if state]
    ordinary = change.source.isprintable() and change.path.isprintable() and all(map(_is_plain_text, states))
    if not (editor.syncs_everything and ordinary) or change.renamed_from or is_notebook(change.path):
        return directly
    if not editor.reaches(root / change.path):
        return directly
    if change.after is None:
        return replace(step, move=(root / change.path, None)) if "delete" in editor.operations else directly
    old = text_of(change.before or FileState(b""))
    if old is None or change.after.mode != (change.before.mode if change.before else REGULAR):
        return directly
    view = BufferView(change.path, old.encoding)
    text = view.to_text(change.after.data)
    # An editor gives an empty document its own kind of line end, and can only create where nothing is in the way.
    if not old.text and ("\r" in text or not text or "create" not in editor.operations or _is_taken(root, change)):
        return directly
    return replace(step, view=view, edit=BufferEdit(root / change.path, Buffer(old.text), text, file.saved is None))


def _is_taken(root: Path, change: FileChange) -> bool:
    path = root / change.path
    return path.is_dir() or any(parent.is_file() or parent.is_symlink() for parent in path.parents)


def _is_plain_text(state: FileState) -> bool:
    decoded = text_of(state) if len(state.data) <= _LARGEST_TO_OPEN else None
    return bool(
        decoded
        and decoded.encoding.name == "utf-8"
        and not has_mixed_ends(decoded.text)
        and usual_line_end(decoded.text) != "\r"
    )


def check_place(root: Path, path: str, deleted: set[str], respelled: Collection[str] = ()) -> None:
    """Refuse a path that leads out of the project, into git's own files, or where no file can be made."""
    parts, stored = path.split("/"), stored_path(root, path)
    if any(part in ("", ".", "..") or part.lower() == ".git" or is_reserved(part) for part in parts):
        raise PatchbayError(f"{path} is not one of the project's files, so it cannot be changed. Reject that hunk.")
    if stored != path and path not in respelled:
        raise PatchbayError(f"Cannot write {path}, which this disk takes for {stored}. Rename it, or reject that hunk.")
    for parent in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
        if parent not in deleted and mode_of(status_of(root / parent)):
            raise PatchbayError(f"Cannot write {path}, as {parent} is not a folder. Move it, or reject that hunk.")
    inside = files_below(root / path) if is_folder(status_of(root / path)) else ()
    if any(found.relative_to(root).as_posix() not in deleted for found in inside):
        raise PatchbayError(f"Cannot write {path}, as it is a folder. Move it, or reject that hunk.")
