"""What a copy needs to know of the user's repository and its configuration, which it only ever reads."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.git.command import Git, GitError
from patchbay.settings.project import git_folders
from patchbay.text.encoding import Encoding
from patchbay.workspace.stamps import is_fresh, stamp_of

SIGNING = ("commit.gpgsign", "tag.gpgsign", "tag.forcesignannotated")

# For each project and environment: its global ignore file, whether it signs, and the stamps of the files that said so.
_known: dict[object, tuple[Path, bool, dict[Path, int]]] = {}


def is_repository(folder: Path) -> bool:
    return os.path.lexists(folder / ".git")


def reader(root: Path) -> Git:
    """git in this very folder, never in a repository above it."""
    return Git(root, {"GIT_CEILING_DIRECTORIES": str(root.parent)})


def global_ignore_file(root: Path) -> Path:
    return _configured(root)[0]


def info_exclude_files(root: Path) -> list[Path]:
    """The repository's `info/exclude`, which its worktrees share. Empty outside a repository."""
    return [git / "info/exclude" for git in git_folders(root)[-1:]]


def signs_commits(root: Path) -> bool:
    return _configured(root)[1]


def _configured(root: Path) -> tuple[Path, bool]:
    """The global ignore file, and whether commits are signed.

    Every run needs these, so git is asked again only when one of its settings files has changed.
    """
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    overrides = {name: value for name, value in os.environ.items() if name.startswith("GIT_CONFIG")}
    key = (root, config, Path.home(), *overrides.items())
    known = _known.get(key)
    if known and stamps_of(known[2]) == known[2]:
        return known[:2]

    files = [Path.home() / ".gitconfig", config / "git/config", root / ".git/config"]
    files += map(Path, filter(os.path.isabs, overrides.values()))
    files += [git / name for git in git_folders(root) for name in ("config", "config.worktree", "HEAD")]
    settings = _settings(root)
    for file, name, value in settings:
        is_include = re.fullmatch(r"include(if\..*)?\.path", name)
        files += [file, file.parent / os.path.expanduser(value)] if is_include else [file]
    stamps, ignore_file = stamps_of(files), config / "git/ignore"
    if any(name == "core.excludesfile" for _, name, _ in settings):
        with suppress(GitError):
            ignore_file = root / reader(root).text("config", "--path", "--get", "core.excludesFile")
    _known[key] = ignore_file, any(name in SIGNING and value != "false" for _, name, value in settings), stamps
    return _known[key][:2]


def stamps_of(files: Iterable[Path]) -> dict[Path, int]:
    """Each file's stamp, through links. One that was only just written gets a stamp that it will never have again."""
    stamps = dict.fromkeys(files, 0)
    for file in stamps:
        with suppress(OSError):
            status = os.stat(file)
            stamps[file] = time.monotonic_ns() if is_fresh(status) else stamp_of(status)
    return stamps


def _settings(root: Path) -> list[tuple[Path, str, str]]:
    """Each of git's settings: the file that it comes from, its name and its value."""
    try:
        fields = reader(root).fields("config", "-z", "--list", "--show-origin")
    except GitError:
        return []
    pairs = zip(fields[::2], (setting.partition("\n") for setting in fields[1::2]), strict=True)
    return [(root / origin.removeprefix("file:"), name, value) for origin, (name, _, value) in pairs]


# --- What a project's `.gitattributes` and `.editorconfig` say of a file's encoding.


def configured_encoding(root: Path, path: str) -> Encoding | None:
    """The legacy encoding that is set for a file, if any. Git and the parser are only asked if one might be."""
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
