"""What a project's `.gitattributes` and `.editorconfig` say of a file's encoding."""

from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.command import Git
from patchbay.text.encoding import Encoding


def configured_encoding(root: Path, path: str) -> Encoding | None:
    """None unless they name a legacy encoding. Git and the parser are only asked if a file might."""
    file, name = root / path, ""
    attributes = [root / ".git/info/attributes", *(folder / ".gitattributes" for folder in file.parents)]
    if any(b"encoding=" in _read(each) for each in attributes):
        name = _by_attributes(root, path)
    if not name and any(b"charset" in _read(folder / ".editorconfig") for folder in file.parents):
        name = _by_editorconfig(file)
    encoding = Encoding.named(name) if name else None
    return None if encoding is None or encoding.is_unicode else encoding


def _by_attributes(root: Path, path: str) -> str:
    with suppress(PatchbayError):  # It is no repository.
        values = Git(root).fields("check-attr", "-z", "working-tree-encoding", "encoding", "--", path)[2::3]
        return next((value for value in values if value not in ("unspecified", "unset", "set")), "")
    return ""


def _by_editorconfig(file: Path) -> str:
    import editorconfig

    with suppress(editorconfig.EditorConfigError, OSError, ValueError):  # Editors pass over a broken one too.
        return str(editorconfig.get_properties(str(file)).get("charset", ""))
    return ""


def _read(file: Path) -> bytes:
    with suppress(OSError):
        return file.read_bytes() if file.is_file() else b""
    return b""
