"""From a path as a model spells it to the plain path of a file in the project."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path, PurePath
from unicodedata import normalize

from patchbay.errors import PatchbayError
from patchbay.process.platform.names import is_reserved, stored_name, true_path
from patchbay.workspace import disk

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
    target = disk.link_target(root, link) or ""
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
