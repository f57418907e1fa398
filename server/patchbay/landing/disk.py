"""Reading the user's files, and replacing them atomically."""

from __future__ import annotations

import contextlib
import hashlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.process.platform import copy_owner
from patchbay.records import EXECUTABLE, LINK, REGULAR, FileChange, FileState


def read_file(root: Path, path: str) -> FileState | None:
    """None where there is no file: nothing, or a folder."""
    target = root / path
    try:
        info = target.lstat()
        if stat.S_ISLNK(info.st_mode):
            return FileState(os.readlink(os.fsencode(target)), LINK)
        if not stat.S_ISREG(info.st_mode):
            return None
        if info.st_size > limits.FILE_BYTES:
            raise PatchbayError(
                f"{path} is over the limit of {limits.FILE_BYTES // limits.MIB} MiB a file. Work on a smaller one."
            )
        return FileState(target.read_bytes(), EXECUTABLE if info.st_mode & stat.S_IXUSR else REGULAR)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise PatchbayError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None


def check_place(root: Path, path: str, deleted: set[str]) -> None:
    """Refuse a path that leads out of the project, into git's own files, or where no file can be made."""
    parts = path.split("/")
    if any(part in ("", ".", "..") or part.lower() == ".git" for part in parts):
        raise PatchbayError(f"{path} is not one of the project's files, so it cannot be changed. Reject that hunk.")
    for parent in ("/".join(parts[:depth]) for depth in range(1, len(parts))):
        if parent not in deleted and ((root / parent).is_symlink() or (root / parent).is_file()):
            raise PatchbayError(f"Cannot write {path}, as {parent} is not a folder. Move it, or reject that hunk.")
    if (root / path).is_dir() and not (root / path).is_symlink():
        inside = (found for found in (root / path).rglob("*") if found.is_symlink() or not found.is_dir())
        if any(found.relative_to(root).as_posix() not in deleted for found in inside):
            raise PatchbayError(f"Cannot write {path}, as it is a folder. Move it, or reject that hunk.")


@contextlib.contextmanager
def staged(root: Path, changes: Sequence[FileChange]) -> Iterator[None]:
    """Write every new version beside its file, and put them in place if the block succeeds.

    A full disk or a refusal by the editor thus changes nothing. `before` is the file as it was read.
    """
    drafts = {change.path: _draft_path(root, change.path) for change in changes if change.after}
    path = ""
    try:
        for change in changes:
            if change.after:
                path = change.path
                _write_draft(drafts[path], change.after, root / change.source)
        yield
        for change in changes:
            if read_file(root, change.source) != change.before:
                raise PatchbayError(f"{change.source} changed on disk while the edit was landing. Try again.")
        # New content goes in before old content goes, except where it needs the old one's name.
        blocking = [change for change in changes if not change.after and _is_nested(change.path, drafts)]
        for change in [*blocking, *(change for change in changes if change not in blocking)]:
            path = change.path
            _put_in_place(root, change, drafts.get(path))
    except OSError as error:
        raise PatchbayError(f"Cannot write {path}: {error.strerror}. Mend that, then try again.") from None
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


def _write_draft(draft: Path, state: FileState, model: Path) -> None:
    draft.unlink(missing_ok=True)
    if state.mode == LINK:
        os.symlink(state.data, os.fsencode(draft))
        return
    old = model.stat() if model.is_file() and not model.is_symlink() else None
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


def _put_in_place(root: Path, change: FileChange, draft: Path | None) -> None:
    if draft:
        (root / change.path).parent.mkdir(parents=True, exist_ok=True)
        draft.replace(root / change.path)
    if change.before and (change.renamed_from or not draft):
        (root / change.source).unlink()
        remove_empty_folders(root, change.source)
