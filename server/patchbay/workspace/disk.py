"""Reading, writing and removing files below a root, without ever following a link out of it."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from unicodedata import normalize

from patchbay import limits
from patchbay.errors import PatchbayError
from patchbay.process.platform import CAN_DELETE_READ_ONLY_FILES
from patchbay.process.platform.files import (
    cause_of,
    is_executable,
    is_link,
    is_real_folder,
    of_any_length,
    patiently,
    read_link,
)
from patchbay.process.platform.names import is_reserved, stored_name, true_path
from patchbay.records import EXECUTABLE, LINK, REGULAR, FileState

_VANISHED = (FileNotFoundError, NotADirectoryError)


def status_of(path: Path | str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except OSError:
        return None


def mode_of(status: os.stat_result | None) -> int | None:
    """Git's mode for a file or link; None for a folder, a pipe, a socket or nothing."""
    if status is not None and stat.S_ISREG(status.st_mode):
        return EXECUTABLE if is_executable(status) else REGULAR
    return LINK if status is not None and is_link(status) else None


def is_folder(status: os.stat_result | None) -> bool:
    return status is not None and stat.S_ISDIR(status.st_mode) and not is_link(status)


def identity_of(path: Path) -> tuple[int, int] | None:
    """What a path leads to. No other file gets these numbers while this one is open, mounted or a working folder."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_dev, status.st_ino


def parents_of(path: str) -> Iterator[str]:
    """The folders above a path, innermost first, without the root."""
    while path := path.rpartition("/")[0]:
        yield path


def join(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name


def is_below(path: str, folder: str) -> bool:
    return not folder or path == folder or path.startswith(f"{folder}/")


def is_reachable(root: Path, path: str) -> bool:
    """Whether all that is above the path is real folders."""
    return all(is_folder(status_of(root / parent)) for parent in parents_of(path))


def make_folder(root: Path, path: str) -> None:
    """With those above it, unless a file or a link is in the way."""
    for folder in [*parents_of(f"{path}/")][::-1]:
        with suppress(OSError):
            if is_reachable(root, folder):
                (root / folder).mkdir()


def entries_in(folder: Path | str) -> list[os.DirEntry[str]]:
    """A folder's entries, or none if it has just vanished: an agent may have left a program running."""
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except _VANISHED:
        return []


def files_below(folder: Path) -> Iterator[Path]:
    """Every entry at any depth that is not a folder. A link is not followed."""
    for entry in entries_in(folder):
        yield from files_below(Path(entry)) if is_real_folder(entry) else [Path(entry)]


def link_target(root: Path, path: str) -> str | None:
    try:
        return read_link(root / path)
    except OSError:
        return None


def read_state(root: Path, path: str, any_size: bool = False) -> FileState | None:
    file = os.path.join(root, path)  # Not a Path, which would double the time of a search.
    status = status_of(file)
    if status is None or (mode := mode_of(status)) is None:
        return None
    if not any_size:
        check_size(path, status.st_size)
    with explained("read", path):
        return _content(file, mode)


def read_file(root: Path, path: str) -> FileState | None:
    """Read a file for a landing. One in a folder that cannot be entered is an error, and does not count as missing."""
    try:
        status = os.lstat(root / path)
    except _VANISHED:
        return None
    except OSError as error:
        raise PatchbayError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from None
    if mode_of(status) and status.st_size > limits.FILE_BYTES:
        raise PatchbayError(
            f"{path} is over the limit of {limits.FILE_BYTES // limits.MIB} MiB a file. Work on a smaller one."
        )
    with explained("read", path, " Check its permissions."):
        return _content(os.path.join(root, path), mode_of(status))


def _content(file: str, mode: int | None) -> FileState | None:
    with suppress(*_VANISHED):
        if mode == LINK:
            return FileState(os.fsencode(read_link(file)), mode)
        if mode:
            with open(file, "rb", buffering=0) as stream:
                return FileState(stream.read(), mode)
    return None


def check_size(path: str, size: int) -> None:
    if size > limits.FILE_BYTES:
        raise PatchbayError(
            f"{path} is larger than {limits.FILE_BYTES // limits.MIB} MiB, the most that Patchbay reads or changes. "
            "Ignore it in .gitignore, or add it to `exclude`."
        )


def write_state(root: Path, path: str, state: FileState | None) -> None:
    """Replace the file in one step, keeping its permissions; or delete it."""
    target = root / path
    with explained("write", path):
        if state is None:
            if mode_of(status_of(target)):
                patiently(os.unlink, target)
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        old = status_of(target)
        if is_folder(old):
            _remove_empty(target)
        draft = target.with_name(f".patchbay-{os.urandom(6).hex()}")
        try:
            create(draft, state)
            if old and mode_of(old) == state.mode != LINK:
                draft.chmod(stat.S_IMODE(old.st_mode))
            patiently(os.replace, draft, target)
        finally:
            draft.unlink(missing_ok=True)


def create(file: Path, state: FileState) -> None:
    if state.mode == LINK:
        file.symlink_to(os.fsdecode(state.data))
        return
    with open(file, "xb", opener=lambda name, flags: os.open(name, flags, permissions_for(state.mode))) as stream:
        stream.write(state.data)


def permissions_for(mode: int) -> int:
    return 0o777 if mode == EXECUTABLE else 0o666


def remove(path: Path) -> None:
    """Remove whatever is there, whatever its permissions."""
    status = status_of(path := Path(of_any_length(str(path))))
    with suppress(FileNotFoundError):
        if is_folder(status):
            path.chmod(0o700)
            for entry in entries_in(path):
                if not CAN_DELETE_READ_ONLY_FILES or is_real_folder(entry):
                    remove(Path(entry))
                else:
                    Path(entry).unlink(missing_ok=True)
            patiently(os.rmdir, path)
        elif status is not None:
            if not (CAN_DELETE_READ_ONLY_FILES or is_link(status)):
                path.chmod(0o600)
            patiently(os.unlink, path)


def unlock(path: Path, status: os.stat_result | None) -> None:
    """Give back the permissions that it takes to read a file, or to work in a folder."""
    needed = stat.S_IRWXU if is_folder(status) else stat.S_IRUSR
    if status is not None and not is_link(status) and status.st_mode & needed != needed:
        with suppress(OSError):
            path.chmod(stat.S_IMODE(status.st_mode) | needed)


@contextmanager
def explained(verb: str, what: str, advice: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PatchbayError(f"Cannot {verb} {what}: {cause_of(error)}.{advice}") from error


def _remove_empty(folder: Path) -> None:
    """Make way for a file where only folders are left."""
    if any(files_below(folder)):
        raise IsADirectoryError("it is a folder")
    remove(folder)


# --- From a path as a model spells it to the plain path of a file in the project.

_MOST_LINKS = 40
_LONGEST_NAME = 255


class OutsideError(PatchbayError):
    def __init__(self, path: str) -> None:
        super().__init__(f"{path} is outside the project. Use a path from the project's root.")


def resolve_path(
    path: str, roots: Sequence[Path], link_target: Callable[[str], str | None], follow_last: bool = True
) -> str:
    """The path from the root, which each of `roots` names. `link_target` says where a plain path links to."""
    ahead, done, links = _parts(path, path, roots)[::-1], list[str](), 0
    while ahead:
        name = _as_stored(ahead.pop(), done, roots)
        if name == ".." and not done:  # It may come back in.
            ahead = _parts(os.path.normpath(roots[0].parent.joinpath(*ahead[::-1])), path, roots)[::-1]
        elif name == "..":
            done.pop()
        elif (ahead or follow_last) and (target := link_target("/".join([*done, name]))) is not None:
            if (links := links + 1) > _MOST_LINKS:
                raise PatchbayError(f"{path} is a loop of links. Use another path.")
            done = [] if os.path.isabs(target) else done
            ahead += _parts(target, path, roots)[::-1]
        else:
            done.append(name)
    return "/".join(done)


def leads_outside(root: Path, link: str) -> bool:
    """Whether a link, in a copy of the project somewhere else, would lead out of that copy."""
    target = link_target(root, link) or ""
    spelled = os.path.normpath(os.path.join(os.path.dirname(link), target))
    if os.path.isabs(target) or PurePath(spelled).parts[:1] == ("..",):
        return True
    return not Path(os.path.realpath(root / link)).is_relative_to(os.path.realpath(root))


def _as_stored(name: str, folder: Sequence[str], roots: Sequence[Path]) -> str:
    """The name that the folder has for it. Another Unicode form counts on any disk, as the two look exactly alike."""
    for above in (os.path.join(root, *folder) for root in dict.fromkeys(roots)):
        for spelling in dict.fromkeys((name, normalize("NFC", name), normalize("NFD", name))):
            if os.path.lexists(os.path.join(above, spelling)):
                return stored_name(above, spelling)
    return name


def _parts(spelling: str, path: str, roots: Sequence[Path]) -> list[str]:
    pure = PurePath(spelling)
    if not all(map(_is_name, pure.parts[bool(pure.anchor) :])):
        raise PatchbayError(f"{path[:300]!r} cannot be the name of a file. Use another path.")
    if not pure.anchor:
        return list(pure.parts)
    # The root may be reached through a link, as /tmp is on macOS.
    for spell in (Path, true_path):
        for above in (*reversed(pure.parents), pure):
            if Path(spell(above)) in roots:
                return list(pure.relative_to(above).parts)
    raise OutsideError(path)


def _is_name(name: str) -> bool:
    try:
        return "\0" not in name and not is_reserved(name) and len(os.fsencode(name)) <= _LONGEST_NAME
    except UnicodeError:
        return False
