"""The git commands that ran in a copy, from git's own trace: see api-trace2 in its manual.

Nothing else tells `git restore` or `git clean` from an edit by hand. Neither leaves a reflog, and `clean` runs no hook.
"""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from patchbay.workspace import disk

TRACE = "commands/trace"  # Within .git.

_EVENT = re.compile(r'^\{"event":"(?:start|def_repo|cmd_name|def_param|exit)".*\}', re.MULTILINE)
_REFUSED = (128, 129)
_WITH_A_VALUE = re.compile("-[a-z]*[ems]|--exclude|--message|--source")
_CHECKOUTS = ("checkout", "switch", "restore", "checkout-index")
_FOR_ANY_FILE = ("-f", "--force", "--discard-changes", "-p", "--patch", "--pathspec-from-file")
_OTHER_STASH_VERBS = ("list", "show", "drop", "clear", "store", "pop", "apply", "branch")


def trace_variables(folder: Path) -> dict[str, str]:
    """For a program that sees the copy at that path."""
    return {
        "GIT_TRACE2_EVENT": str(folder / ".git" / TRACE),
        "GIT_TRACE2_EVENT_BRIEF": "1",
        "GIT_TRACE2_EVENT_NESTING": "1",
        "GIT_TRACE2_ENV_VARS": "GIT_PREFIX",
    }


@dataclass
class GitCommand:
    argv: list[str] = field(default_factory=list)
    callers: list[str] = field(default_factory=list)  # The git commands that started it.
    name: str = ""
    root: str = ""
    prefix: str = ""  # The folder that it ran in, from the root.
    status: int | None = None

    def __str__(self) -> str:
        return shlex.join(["git", *(["-C", self.prefix] if self.prefix else []), self.name, *self.arguments])

    @property
    def arguments(self) -> list[str]:
        return self.argv[self.argv.index(self.name) + 1 :] if self.name in self.argv else self.argv[1:]

    @property
    def words(self) -> list[str]:
        """The arguments that are no options: verbs, commits and paths."""
        pairs = zip(["", *self.arguments], self.arguments, strict=False)
        return [word for before, word in pairs if not (word.startswith("-") or _WITH_A_VALUE.fullmatch(before))]

    def has(self, *options: str) -> bool:
        given = [word.partition("=")[0] for word in self.arguments if word.startswith("-")]
        letters = [f"-{letter}" for word in given if not word.startswith("--") for letter in word[1:]]
        return not {*given, *letters}.isdisjoint(options)

    def pathspecs_to_wipe(self) -> list[str]:
        """Where it overwrites uncommitted work, from the root. "" is everywhere."""
        if self.name == "stash":
            paths = self.arguments[self.arguments.index("--") + 1 :] if self.has("--") else []
            return [] if self._stash_verb in _OTHER_STASH_VERBS else self._from_root(paths) or [""]
        if self.name == "clean":
            return [] if self.has("-n", "--dry-run") else self._from_root(self.words or ["."])
        if self.name not in _CHECKOUTS:
            return [""] if self.has("--hard", "--reset", "--abort") else []
        if self.name == "restore" and self.has("-S", "--staged") and not self.has("-W", "--worktree"):
            return []
        return [""] if self.has(*_FOR_ANY_FILE) and not self.has("--") else self._from_root(self.words)

    @property
    def brings_back_a_stash(self) -> bool:
        return self.name == "stash" and self._stash_verb in ("pop", "apply", "branch") and self.status == 0

    @property
    def _stash_verb(self) -> str:
        return next(iter(self.arguments), "")

    def _from_root(self, pathspecs: Iterable[str]) -> list[str]:
        """One with magic, such as `:!docs`, may mean any file."""
        whole = (self.root if spec.startswith(":") else Path(self.root, self.prefix, spec) for spec in pathspecs)
        relative = (posixpath.relpath(Path(path).as_posix(), Path(self.root).as_posix()) for path in whole)
        return ["" if path == "." else path for path in relative]


def commands_in(trace: str, roots: Collection[Path]) -> list[GitCommand]:
    """Those that ran in one of `roots` and were not refused, without the steps that `stash` takes. Oldest first."""
    found: dict[str, GitCommand] = {}
    for line in _EVENT.findall(trace):
        with suppress(ValueError, KeyError):  # A line that is still being written.
            event = json.loads(line)
            command = found.setdefault(event["sid"], GitCommand())
            match event["event"]:
                case "start":
                    command.argv = event["argv"]
                case "def_repo":
                    command.root = command.root or event["worktree"]
                case "cmd_name":  # What an alias starts counts as typed.
                    command.name = event["name"]
                    command.callers = [name for name in event["hierarchy"].split("/")[:-1] if name[:1] != "_"]
                case "def_param" if event["param"] == "GIT_PREFIX":
                    command.prefix = event["value"]
                case "exit":
                    command.status = event["code"]
    here = (command for command in found.values() if Path(command.root) in roots)
    return [command for command in here if command.status not in _REFUSED and "stash" not in command.callers]


def matches(path: str, pathspecs: Iterable[str]) -> bool:
    return any(disk.is_below(path, spec) or fnmatchcase(path, spec) for spec in pathspecs)
