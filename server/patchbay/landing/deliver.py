"""Carrying a plan out while the user keeps typing: edits for the editor, and atomic writes to disk."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import takewhile
from operator import eq
from pathlib import Path
from typing import NamedTuple

from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict, merge_change, merge_text
from patchbay.landing.editor import BufferEdit, Editor, Receipt
from patchbay.landing.plan import Step, plan
from patchbay.process.platform.files import check_replaceable, copy_owner, patiently
from patchbay.process.platform.names import respell
from patchbay.records import EXECUTABLE, LINK, FileChange, FileState
from patchbay.text.lines import to_lf
from patchbay.workspace.disk import explained, identity_of, mode_of, read_file, status_of

_TRIES = 4
_MEND_IT = " Mend that, then try again."


def deliver(root: Path, editor: Editor, steps: Sequence[Step], label: str) -> list[FileChange]:
    """Return what landed. After an error part of it may have: `find_landed` tells."""
    with contextlib.ExitStack() as way_back:
        with _drafted(root, [step.write for step in steps if step.write]):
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


# --- Replacing the user's files atomically.


class _Replacement(NamedTuple):
    path: str
    draft: Path | None  # None deletes the file.
    before: FileState | None


@contextlib.contextmanager
def _drafted(root: Path, changes: Sequence[FileChange]) -> Iterator[None]:
    """Write every new version beside its file, and if the block succeeds, put all of them in place or none.

    A full disk, a file in use or a refusal by the editor thus changes nothing. `before` is the file as it was read.
    """
    drafts = {change.path: _draft_path(root, change.path) for change in changes if change.after}
    try:
        for change in changes:
            with explained("write", change.source, _MEND_IT):
                patiently(check_replaceable, root / change.source)
                if change.after:
                    _write_draft(drafts[change.path], change.after, status_of(root / change.source))
        yield
        for change in changes:
            if read_file(root, change.source) != change.before:
                raise PatchbayError(f"{change.source} changed on disk while the edit was landing. Try again.")
        # New content goes in before old content goes, except where it needs the old one's name.
        in_order = sorted(changes, key=lambda change: bool(change.after) or not _is_nested(change.path, drafts))
        _replace_all(root, [step for change in in_order for step in _replacements(root, change, drafts)])
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def remove_drafts(root: Path, paths: Iterable[str]) -> None:
    """Clear up after a landing that was killed."""
    for path in paths:
        _finish_overwriting(root / path, root / Path(path).with_name(_draft_name(path)))
        for folder in Path(path).parents:
            with contextlib.suppress(OSError):
                (root / folder / _draft_name(path)).unlink()


def remove_empty_folders(root: Path, path: str) -> None:
    with contextlib.suppress(OSError):
        for folder in Path(path).parents[:-1]:
            (root / folder).rmdir()


def _draft_name(path: str) -> str:
    return f".patchbay-{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}.tmp"


def _draft_path(root: Path, path: str) -> Path:
    folders = (root / folder for folder in Path(path).parents)
    return next(folder for folder in folders if folder.is_dir() and folder.resolve() == folder) / _draft_name(path)


def _is_nested(path: str, others: Iterable[str]) -> bool:
    return any(other.startswith(f"{path}/") or path.startswith(f"{other}/") for other in others)


def _write_draft(draft: Path, state: FileState, model: os.stat_result | None) -> None:
    draft.unlink(missing_ok=True)
    if state.mode == LINK:
        os.symlink(state.data, os.fsencode(draft))
        return
    old = model if model and stat.S_ISREG(model.st_mode) else None
    # An existing file may be private, so its draft is until it has the same permissions.
    with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if old else 0o666)) as file:
        file.write(state.data)
        file.flush()
        os.fsync(file.fileno())
    if old:
        with contextlib.suppress(OSError):
            copy_owner(old, draft)
    bits = stat.S_IMODE((old or draft.stat()).st_mode)
    if bool(bits & stat.S_IXUSR) != (state.mode == EXECUTABLE):
        bits = bits | (bits & 0o444) >> 2 if state.mode == EXECUTABLE else bits & ~0o111
    draft.chmod(bits)


def _replacements(root: Path, change: FileChange, drafts: Mapping[str, Path]) -> Iterator[_Replacement]:
    if change.after:
        before = read_file(root, change.path) if change.renamed_from else change.before
        yield _Replacement(change.path, drafts[change.path], before)
    if change.before and (change.renamed_from or not change.after):
        yield _Replacement(change.source, None, change.before)


def _replace_all(root: Path, replacements: Sequence[_Replacement]) -> None:
    with contextlib.ExitStack() as way_back:
        for path, draft, before in replacements:
            status = status_of(root / path)
            with explained("write", path, _MEND_IT):
                if before is None and mode_of(status):
                    raise PatchbayError(f"This disk takes {path} for another file of the change. Reject one of them.")
                keeps_names = _has_other_names(root, path, draft, replacements)
                _put(root, path, draft, keeps_names)
            way_back.callback(_put_back, root, path, before, status, keeps_names)
        way_back.pop_all()


def _put(root: Path, path: str, draft: Path | None, keeps_names: bool) -> None:
    if draft and keeps_names:
        _overwrite(root / path, draft)
    elif draft:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        patiently(os.replace, draft, root / path)
    else:
        patiently(os.unlink, root / path)
        remove_empty_folders(root, path)


def _put_back(root: Path, path: str, state: FileState | None, status: os.stat_result | None, keeps_names: bool) -> None:
    """If even this fails, the journal finds that part of the change, and records it as landed."""
    with contextlib.suppress(OSError):
        draft = _draft_path(root, path) if state else None
        if draft and state:
            _write_draft(draft, state, status)
        _put(root, path, draft, keeps_names)


# --- A file with hard links. Replacing it would leave its other names behind, so it is written in place, as editors do.
#
# Its old and its new content lie beside it meanwhile, from which a write that was cut off is completed.


def _has_other_names(root: Path, path: str, draft: Path | None, replacements: Sequence[_Replacement]) -> bool:
    """False too if the change itself gives one of those other content."""
    status = status_of(root / path)
    if not (draft and status and status.st_nlink > 1 and stat.S_ISREG(status.st_mode)) or draft.is_symlink():
        return False
    own = identity_of(root / path)
    return not any(
        other.draft and other.path != path and identity_of(root / other.path) == own for other in replacements
    )


def _overwrite(file: Path, draft: Path) -> None:
    old, new = draft.with_suffix(".old"), draft.with_suffix(".new")
    _write_draft(old, FileState(before := file.read_bytes()), status := file.stat())
    draft.replace(new)
    try:
        _write_in_place(file, new.read_bytes())
        if (mode := new.stat().st_mode) != status.st_mode:
            file.chmod(stat.S_IMODE(mode))
    except OSError:
        _write_in_place(file, before)
        _remove_versions(draft)
        raise
    _remove_versions(draft)


def _finish_overwriting(file: Path, draft: Path) -> None:
    """A file that the user has changed since is left as it is."""
    old, new = draft.with_suffix(".old"), draft.with_suffix(".new")
    with explained("write", str(file), _MEND_IT):
        if all(map(os.path.isfile, (new, old, file))):
            wanted, before, now = new.read_bytes(), old.read_bytes(), file.read_bytes()
            written = sum(takewhile(bool, map(eq, now, wanted)))
            if now != before and now[written:] == before[written:]:
                _write_in_place(file, wanted)
    _remove_versions(draft)


def _remove_versions(draft: Path) -> None:
    for suffix in (".new", ".old"):
        with contextlib.suppress(OSError):
            draft.with_suffix(suffix).unlink()


def _write_in_place(file: Path, data: bytes) -> None:
    with open(file, "r+b") as stream:
        stream.write(data)
        stream.truncate()
        os.fsync(stream.fileno())
