"""Reading the user's files, and replacing them atomically."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.process.platform.files import cause_of, check_replaceable, copy_owner, patiently, read_link
from patchbay.process.platform.names import is_reserved, stored_path
from patchbay.records import EXECUTABLE, LINK, FileChange, FileState
from patchbay.workspace.disk import files_below, is_folder, mode_of, status_of


def read_file(root: Path, path: str) -> FileState | None:
    """None where there is no file: nothing, or a folder."""
    target = root / path
    try:
        info = target.lstat()
        if (mode := mode_of(info)) is None:
            return None
        if mode == LINK:
            return FileState(os.fsencode(read_link(target)), LINK)
        if info.st_size > limits.FILE_BYTES:
            raise PatchbayError(
                f"{path} is over the limit of {limits.FILE_BYTES // limits.MIB} MiB a file. Work on a smaller one."
            )
        return FileState(target.read_bytes(), mode)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PatchbayError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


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


class _Replacement(NamedTuple):
    path: str
    draft: Path | None  # None deletes the file.
    before: FileState | None


@contextlib.contextmanager
def staged(root: Path, changes: Sequence[FileChange]) -> Iterator[None]:
    """Write every new version beside its file, and if the block succeeds, put all of them in place or none.

    A full disk, a file in use or a refusal by the editor thus changes nothing. `before` is the file as it was read.
    """
    drafts = {change.path: _draft_path(root, change.path) for change in changes if change.after}
    try:
        for change in changes:
            with _explained(change.source):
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
            with _explained(path):
                if before is None and mode_of(status):
                    raise PatchbayError(f"This disk takes {path} for another file of the change. Reject one of them.")
                _put(root, path, draft)
            way_back.callback(_put_back, root, path, before, status)
        way_back.pop_all()


def _put(root: Path, path: str, draft: Path | None) -> None:
    if draft:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        patiently(os.replace, draft, root / path)
    else:
        patiently(os.unlink, root / path)
        remove_empty_folders(root, path)


def _put_back(root: Path, path: str, state: FileState | None, status: os.stat_result | None) -> None:
    """If even this fails, the journal finds that part of the change, and records it as landed."""
    with contextlib.suppress(OSError):
        draft = _draft_path(root, path) if state else None
        if draft and state:
            _write_draft(draft, state, status)
        _put(root, path, draft)


@contextlib.contextmanager
def _explained(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PatchbayError(f"Cannot write {path}: {cause_of(error)}. Mend that, then try again.") from None
