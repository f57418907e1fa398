"""The files and images that come with the user's words: those that were attached, and those named as `@path`.

Each run keeps its own as they were sent, so an agent that joins the conversation later gets them too.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from patchbay import limits
from patchbay.backends.interface import AttachedImage, image_in
from patchbay.errors import PatchbayError
from patchbay.records import LINK, FileChange, FileState, Record
from patchbay.runs.talking.turns import may_be_refused
from patchbay.store.database import DAMAGE, pack_changes, unpack_changes
from patchbay.store.store import Store
from patchbay.text.encoding import decode
from patchbay.text.lines import split_lines
from patchbay.text.models.quoting import fenced, notes_on, shortened
from patchbay.text.notebooks.notebook import as_cells
from patchbay.workspace import disk
from patchbay.workspace.copy import Copy
from patchbay.workspace.exclusions import SECRETS, excluded_error
from patchbay.workspace.patterns import Patterns, Rules

_KEPT_FILE = "attachments"  # In the run's folder.
# Not the middle of an address or of code. Many scripts put no space around a name.
_MENTION = re.compile(r"""(?<![A-Za-z0-9_.+@/\\=`%-])@(?=(?:["“「]([^"”」\n]{1,1000})["”」]|([^\s"]{1,1000})))""")
_LINES = re.compile(r"(?::|#L?)([1-9]\d{0,8})(?:[-:]L?([1-9]\d{0,8}))?")
_AFTER_A_NAME = re.compile(r"'s|[.,;:!?)\]'`]+(?![!-?A-~])|[^\x00-\x7f]|$")
_NAMES_LISTED = 200  # Of a folder.
_PLACES_TRIED = 64  # For the end of one name.


@dataclass
class Attachments:
    texts: dict[str, str] = field(default_factory=dict)  # As the prompt quotes them, by name.
    images: list[AttachedImage] = field(default_factory=list)

    @classmethod
    def of(cls, words: str, attached: Iterable[str], copy: Copy, folder: str, earlier: Attachments) -> Attachments:
        """The project's files are read from the copy, so that unsaved text counts. `@path` starts in `folder`.

        A name may end in `#L10-20`. A file that is gone is no error if it is among the `earlier` ones.
        """
        files = list(dict.fromkeys([*map(_with_lines, attached), *_mentioned(words, copy, folder)]))
        if len(files) > limits.ATTACHMENTS:
            raise PatchbayError(f"A prompt can have {limits.ATTACHMENTS} attachments. Name their folder in it instead.")
        attachments, known = cls(), earlier.names
        for file, lines in files:
            if _name_of(file, copy) not in known or file.exists():
                attachments._add(file, lines, copy)
        return attachments

    @classmethod
    def kept(cls, store: Store, turns: Sequence[Record], copy: Copy) -> Attachments:
        """Those of earlier turns, the newest first while there is room. Of each name, the newest version."""
        kept, room = cls(), limits.ATTACHED_TEXT_BYTES
        for turn in reversed(turns):
            for name, data in _read_kept(store.file_of(turn.id, _KEPT_FILE)):
                if name in kept.names or _is_excluded_by_now(name, copy):
                    continue
                if image := image_in(name, data):
                    kept.images[:0] = [image] * (len(kept.images) < limits.ATTACHMENTS and not may_be_refused(turn))
                elif len(data) <= room:
                    kept.texts[name], room = data.decode(), room - len(data)
        return kept

    @property
    def names(self) -> set[str]:
        return {*self.texts, *(image.name for image in self.images)}

    def without(self, names: Collection[str]) -> Attachments:
        texts = {name: text for name, text in self.texts.items() if name not in names}
        return Attachments(texts, [image for image in self.images if image.name not in names])

    def keep(self, store: Store, run: str) -> None:
        """Beside any that the run has already."""
        if self.names:
            files = dict(_read_kept(store.file_of(run, _KEPT_FILE))) | {one.name: one.data for one in self.images}
            files |= {name: text.encode(errors="replace") for name, text in self.texts.items()}
            packed = pack_changes([FileChange(name, None, FileState(data)) for name, data in files.items()])
            disk.write_state(store.folder_of(run), _KEPT_FILE, FileState(packed))

    def _add(self, file: Path, lines: range | None, copy: Copy) -> None:
        name, is_inside = _name_of(file, copy), file.resolve().is_relative_to(copy.root)
        if is_inside and file.is_dir():
            paths = copy.paths(name)
            more = [f"and {len(paths) - _NAMES_LISTED} more"] * (len(paths) > _NAMES_LISTED)
            self.texts[name] = f"Attached folder: {name}/\n" + fenced("\n".join([*paths[:_NAMES_LISTED], *more]))
            return
        if (state := _read_inside(name, copy) if is_inside else _read_outside(file)) is None:
            raise PatchbayError(f"The attachment {name} is not a file. Correct its name, or leave it out.")
        if image := image_in(name, state.data):
            _check_size(name, state.data, limits.IMAGE_BYTES, "Scale it down.")
            self.images.append(image)
            return
        decoded = copy.decode(name, state.data) if is_inside else as_cells(name, decode(state.data), state.data)
        if decoded is None:
            raise PatchbayError(
                f"The attachment {name} is neither text nor a PNG, JPEG, GIF or WebP image. Convert it first."
            )
        part = split_lines(decoded.text)[lines.start : lines.stop] if lines else []
        if lines and part:
            name = f"{name}#L{lines.start + 1}-{lines.start + len(part)}"
        text = shortened("".join(part) or decoded.text)
        advice = "Name some of its lines, as in @file:10-20, or name it without the @ sign."
        _check_size(name, text.encode(errors="replace"), limits.ATTACHED_TEXT_BYTES, advice)
        self.texts[name] = f"Attached file: {name}\n{fenced(text)}{notes_on(decoded, text)}"


def _name_of(file: Path, copy: Copy) -> str:
    return real.relative_to(copy.root).as_posix() if (real := file.resolve()).is_relative_to(copy.root) else str(file)


def _lines_in(found: re.Match[str] | None) -> range | None:
    return range(int(found[1]) - 1, int(found[2] or found[1])) if found else None


def _with_lines(attached: str) -> tuple[Path, range | None]:
    name, mark, rest = attached.rpartition("#")
    lines = _lines_in(_LINES.fullmatch(mark + rest)) if not Path(attached).exists() else None
    return Path(name if lines else attached), lines


def _mentioned(words: str, copy: Copy, folder: str) -> Iterator[tuple[Path, range | None]]:
    """The files named as `@path`. They must exist: `@property` and `@types/node` are mostly just words."""
    for quoted, bare in dict.fromkeys(_MENTION.findall(words)):
        ends = [end for end in range(len(bare) + 1) if _AFTER_A_NAME.match(bare, end) or _LINES.match(bare, end)]
        names = [quoted] if quoted else [bare[:end] for end in reversed(ends[:_PLACES_TRIED])]
        places = ((name, copy.root / start / name) for name in names for start in dict.fromkeys([folder, ""]))
        for name, file in places:
            if name.strip("./") and _is_in_project(file, copy):
                yield file, _lines_in(_LINES.match(bare, len(name)))
                break


def _is_in_project(file: Path, copy: Copy) -> bool:
    try:
        return file.resolve().is_relative_to(copy.root) and (file.exists() or copy.read(str(file)) is not None)
    except (PatchbayError, OSError, ValueError):  # No file could have that name.
        return False


def _read_inside(name: str, copy: Copy) -> FileState | None:
    """A file that only git ignores, such as a log, is in no copy. It is given because the user has named it."""
    if copy.exclusions.forbids(name):
        raise excluded_error(name)
    with suppress(PatchbayError):
        return copy.read(copy.resolve(name))
    return state if (state := disk.read_state(copy.root, name)) and state.mode != LINK else None


def _read_outside(file: Path) -> FileState | None:
    real = file.resolve()
    secrets = Rules(Path(real.anchor), [Patterns(SECRETS)])
    if secrets.hides(real.relative_to(real.anchor).as_posix()):
        raise PatchbayError(f"{file} is named like a file of secrets, so it is kept from agents. Leave it out.")
    return disk.read_state(real.parent, real.name)


def _read_kept(file: Path) -> list[tuple[str, bytes]]:
    with suppress(OSError, *DAMAGE):
        return [(one.path, one.after.data) for one in unpack_changes(file.read_bytes()) if one.after]
    return []


def _is_excluded_by_now(name: str, copy: Copy) -> bool:
    return not Path(name).is_absolute() and copy.exclusions.forbids(re.sub(r"#L\d+-\d+$", "", name))


def _check_size(name: str, data: bytes, most: int, advice: str) -> None:
    if len(data) > most:
        raise PatchbayError(f"The attachment {name} is over the limit of {most // limits.MIB} MiB. {advice}")
