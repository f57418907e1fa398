"""The files and images that come with a prompt: those that were attached, and those that it names as `@path`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from patchbay import limits
from patchbay.backends.interface import AttachedImage
from patchbay.errors import PatchbayError
from patchbay.records import FileState
from patchbay.runs.prompt import fenced
from patchbay.runs.request import Request
from patchbay.text.encoding import Decoded, decode
from patchbay.text.models.quoting import notes_on, shortened
from patchbay.text.notebooks.notebook import as_cells
from patchbay.workspace import disk
from patchbay.workspace.copy import Copy
from patchbay.workspace.exclusions import SECRETS
from patchbay.workspace.patterns import Patterns, Rules

_MENTION = re.compile(r"""(?<![^\s(\[,])@(?:"([^"\n]{1,1000})"|([^\s"]{1,1000}))""")
_AFTER_A_NAME = re.compile(r"""(?:[:#]L?\d+(?:-\d+)?)?(?:'s)?[.,;:!?)\]'`]*$""")
_IMAGE_STARTS = {
    "image/png": rb"\x89PNG\r\n\x1a\n", "image/jpeg": rb"\xff\xd8\xff", "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}  # fmt: skip
_NAMES_LISTED = 200  # Of a folder.


@dataclass
class Attachments:
    texts: dict[str, str] = field(default_factory=dict)  # As the prompt quotes them, by name.
    images: list[AttachedImage] = field(default_factory=list)

    @classmethod
    def of(cls, request: Request, copy: Copy) -> Attachments:
        """The project's files are read from the copy, so that unsaved text counts and exclusions hold."""
        words = "\n".join([request.prompt, *request.feedback])
        files = list(dict.fromkeys([*map(Path, request.attachments), *_mentioned(words, copy)]))
        if len(files) > limits.ATTACHMENTS:
            raise PatchbayError(f"A prompt can have {limits.ATTACHMENTS} attachments. Name their folder in it instead.")
        attachments = cls()
        for file in files:
            attachments._add(file, copy)
        return attachments

    def _add(self, file: Path, copy: Copy) -> None:
        is_inside = file.resolve().is_relative_to(copy.root)
        name = copy.resolve(str(file.resolve())) if is_inside else str(file)
        if is_inside and file.is_dir():
            paths = copy.paths(name)
            more = [f"and {len(paths) - _NAMES_LISTED} more"] * (len(paths) > _NAMES_LISTED)
            self.texts[name] = f"Attached folder: {name}/\n" + fenced("\n".join([*paths[:_NAMES_LISTED], *more]))
            return
        if (state := copy.read(name) if is_inside else _read_outside(file)) is None:
            raise PatchbayError(f"The attachment {name} is not a file. Correct its name, or leave it out.")
        if kind := next((kind for kind, start in _IMAGE_STARTS.items() if re.match(start, state.data)), None):
            _check_size(name, state.data, limits.IMAGE_BYTES, "Scale it down.")
            self.images.append(AttachedImage(name, kind, state.data))
            return
        if (decoded := copy.decode(name, state.data) if is_inside else _text_outside(name, state)) is None:
            raise PatchbayError(
                f"The attachment {name} is neither text nor a PNG, JPEG, GIF or WebP image. Convert it first."
            )
        text = shortened(decoded.text)
        _check_size(name, text.encode(), limits.ATTACHED_TEXT_BYTES, "Attach a part, or name it without the @ sign.")
        self.texts[name] = f"Attached file: {name}\n{fenced(text)}{notes_on(decoded, text)}"


def _mentioned(words: str, copy: Copy) -> Iterator[Path]:
    """Only what exists in the project: `@property` and `@types/node` are mostly just words."""
    for quoted, bare in dict.fromkeys(_MENTION.findall(words)):
        names = [quoted] if quoted else [bare, _AFTER_A_NAME.sub("", bare)]
        if name := next((name for name in names if name.strip("./") and _is_in_project(name, copy)), None):
            yield copy.root / name


def _is_in_project(name: str, copy: Copy) -> bool:
    file = copy.root / name
    try:
        return file.resolve().is_relative_to(copy.root) and (file.exists() or copy.read(name) is not None)
    except (PatchbayError, OSError, ValueError):  # No file could have that name.
        return False


def _read_outside(file: Path) -> FileState | None:
    real = file.resolve()
    secrets = Rules(Path(real.anchor), [Patterns(SECRETS)])
    if secrets.hides(real.relative_to(real.anchor).as_posix()):
        raise PatchbayError(f"{file} is named like a file of secrets, so it is kept from agents. Leave it out.")
    return disk.read_state(real.parent, real.name)


def _text_outside(name: str, state: FileState) -> Decoded | None:
    return as_cells(name, decode(state.data), state.data)


def _check_size(name: str, data: bytes, most: int, advice: str) -> None:
    if len(data) > most:
        raise PatchbayError(f"The attachment {name} is over the limit of {most // limits.MIB} MiB. {advice}")
