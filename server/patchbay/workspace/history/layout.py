"""The files of a repository that is Patchbay's own, written without starting git."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from patchbay.git.command import Git
from patchbay.process.platform import HAS_EXECUTABLE_BIT, HAS_RESERVED_FILE_NAMES

FOLDERS = ("objects", "objects/info", "objects/pack", "refs", "refs/heads", "info", "hooks")
MAIN = "refs/heads/main"
RAW_BYTES = "* -text -eol -crlf -filter -ident -working-tree-encoding\n"
# These outrank the user's global settings: none of their hooks, signing or credential helpers apply in a copy.
_SETTINGS = {
    "core.repositoryformatversion": "0",
    "core.bare": "false",
    "core.logallrefupdates": "true",
    "core.filemode": str(HAS_EXECUTABLE_BIT).lower(),
    "core.autocrlf": "false",
    "core.safecrlf": "false",
    "core.hookspath": ".git/hooks",
    "core.fsmonitor": "false",
    "core.splitindex": "false",
    "core.sparsecheckout": "false",
    "core.ignorestat": "false",
    "core.longpaths": "true",
    "core.protectntfs": str(HAS_RESERVED_FILE_NAMES).lower(),
    "index.version": "2",
    "user.name": "Patchbay",
    "user.email": "patchbay@localhost",
    "credential.helper": "",
    "commit.gpgsign": "false",
    "tag.gpgsign": "false",
    "gc.auto": "0",
    "maintenance.auto": "false",
}
_SHA256 = {"core.repositoryformatversion": "1", "extensions.objectformat": "sha256"}
_VARIABLES = {
    "GIT_CONFIG_GLOBAL": os.devnull,
    "GIT_CONFIG_NOSYSTEM": "1",
    "GIT_ATTR_NOSYSTEM": "1",
    "GIT_LITERAL_PATHSPECS": "1",
    # Otherwise glibc returns zlib's memory after every file, which triples the time of recording a project.
    "MALLOC_TRIM_THRESHOLD_": "4000000",
    "MALLOC_MMAP_THRESHOLD_": "4000000",
}


def initialize(folder: Path, is_sha256: bool = False, settings: Mapping[str, str] = {}) -> None:
    """What `git init` would do, without its templates."""
    for name in FOLDERS:
        (folder / name).mkdir(parents=True, exist_ok=True)
    config = "".join(_setting(*pair) for pair in {**_SETTINGS, **(_SHA256 if is_sha256 else {}), **settings}.items())
    for name, text in (("HEAD", f"ref: {MAIN}\n"), ("config", config), ("info/attributes", RAW_BYTES)):
        (folder / name).write_bytes(os.fsencode(text))


def isolated_git(git_dir: Path, work_tree: Path) -> Git:
    """It obeys no setting and no variable of the user's."""
    inherited = dict.fromkeys(name for name in os.environ if name.startswith("GIT_") and name != "GIT_EXEC_PATH")
    return Git(work_tree, {**inherited, **_VARIABLES, "GIT_DIR": str(git_dir), "GIT_WORK_TREE": str(work_tree)})


def write_lines(file: Path, lines: Sequence[str]) -> None:
    """In one step, as git may be reading it. Without any lines there is no file."""
    if not lines:
        file.unlink(missing_ok=True)
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f"{file.name}.lock")
    draft.write_bytes(joined(lines))
    draft.replace(file)


def write_stand_in(folder: Path, oid: str, text: str) -> None:
    """Put `text` in the place of a blob, under that blob's id.

    Commits keep their ids this way. Were the blob just missing, or named in `refs/replace`, git could not commit.
    """
    file, data = folder / "objects" / oid[:2] / oid[2:], text.encode()
    if not file.exists():
        file.parent.mkdir(exist_ok=True)
        draft = file.with_name("tmp_obj_draft")
        draft.write_bytes(zlib.compress(b"blob %d\0%s" % (len(data), data)))
        draft.replace(file)


def missing_in(git: Git, oids: Iterable[str]) -> set[str]:
    answers = git.text("cat-file", "--buffer", "--batch-check=%(objectname)", stdin=joined(oids)).split("\n")
    return {answer.split()[0] for answer in answers if answer.endswith(" missing")}


def joined(items: Iterable[str], end: str = "\n") -> bytes:
    return os.fsencode("".join(item + end for item in items))


def _setting(name: str, value: str) -> str:
    section, _, rest = name.partition(".")
    subsection, _, key = rest.rpartition(".")
    return f"[{section}{f' {_quoted(subsection)}' if subsection else ''}]\n{key} = {_quoted(value)}\n"


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
