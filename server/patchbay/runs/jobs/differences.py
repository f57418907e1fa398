"""The user's own changes as a diff that a model may see."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from patchbay.errors import PatchbayError
from patchbay.git.repository import Repository
from patchbay.landing.intent import intended
from patchbay.records import FileChange, FileState
from patchbay.runs.prompt import fenced
from patchbay.runs.run import Run
from patchbay.text.models.quoting import patch_for_models
from patchbay.workspace.copy import Copy

_ROOM, _ROOM_FOR_A_FILE = 160_000, 40_000  # Characters.
_MOST_FILES = 300


def repository_of(run: Run) -> Repository:
    if (repository := Repository.at(run.request.root)) is None:
        raise PatchbayError(f"{run.request.root} is not a git repository, and this action needs one. Run `git init`.")
    return repository


def diff_from_head(run: Run, copy: Copy, paths: Iterable[str], read: Callable[[str], FileState | None]) -> str:
    """Empty if those files are as in HEAD. Excluded files are not even named, and nothing else is cut in silence."""
    repository = repository_of(run)
    wanted = sorted(path for path in set(paths) if not copy.exclusions.forbids(path))
    wanted, left_out = wanted[:_MOST_FILES], wanted[_MOST_FILES:]
    committed, changes = repository.committed(repository.head(), wanted) if wanted else {}, []
    for path in wanted:
        try:
            before = repository.checked_out(committed[path], path) if path in committed else None
            changes.append(FileChange(path, before, read(path)))
        except PatchbayError:  # Too large, or a submodule.
            left_out.append(path)
    patches, room = [], _ROOM
    # The small ones first, so that a lock file does not take the room of the code.
    for patch, path in sorted(_patches(changes), key=lambda pair: len(pair[0])):
        if len(patch) > min(room, _ROOM_FOR_A_FILE):
            left_out.append(path)
            patch = patch[: min(room, _ROOM_FOR_A_FILE)].rpartition("\n")[0] + "\n"
        patches.append((path, patch))
        room = max(0, room - len(patch))
    names = ", ".join(sorted(left_out))[:2000]
    if left_out:
        run.warn(f"The diff is too large to be given whole. These files were cut or left out: {names}.")
    whole = "".join(patch for _, patch in sorted(patches) if patch.strip())
    return "\n".join(filter(None, [whole and fenced(whole, "diff"), names and f"Cut or left out above: {names}."]))


def _patches(changes: list[FileChange]) -> Iterable[tuple[str, str]]:
    different = [change for change in changes if change.before != change.after]
    different = intended(different, lambda _: None)  # It finds renames, and passes over line ends.
    return ((patch_for_models([change]), change.path) for change in different)
