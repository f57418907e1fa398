"""What an agent has done with git in a copy: the commands that it ran, and where HEAD went.

The commands come from git's own trace: see api-trace2 in its manual.
Nothing else tells `git restore` or `git clean` from an edit by hand. Neither leaves a reflog, and `clean` runs no hook.
"""

from __future__ import annotations

import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from patchbay.git.command import Git
from patchbay.workspace import disk

TRACE = "commands/trace"  # Within .git.

_EVENT = re.compile(r'^\{"event":"(?:start|def_repo|cmd_name|def_param|exit)".*\}', re.MULTILINE)
_REFUSED = (128, 129)
_WITH_A_VALUE = re.compile("-[a-z]*[ems]|--exclude|--message|--source")
_CHECKOUTS = ("checkout", "switch", "restore", "checkout-index")
_FOR_ANY_FILE = ("-f", "--force", "--discard-changes", "-p", "--patch", "--pathspec-from-file")
_OTHER_STASH_VERBS = ("list", "show", "drop", "clear", "store", "pop", "apply", "branch")


class GitUse(NamedTuple):
    """What an agent has done with git in this run."""

    git: Git  # Its refs and index are as the run began. It reads the agent's objects too.
    commands: Sequence[GitCommand]
    reflog: Reflog


def trace_variables(folder: Path) -> dict[str, str]:
    """The variables that make git write its trace, for a program that sees the copy at that path."""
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
        """The pathspecs, from the root. One with magic, such as `:!docs`, may mean any file."""
        absolute = (self.root if spec.startswith(":") else Path(self.root, self.prefix, spec) for spec in pathspecs)
        relative = (posixpath.relpath(Path(path).as_posix(), Path(self.root).as_posix()) for path in absolute)
        return ["" if path == "." else path for path in relative]


def commands_in(trace: str, roots: Collection[Path]) -> list[GitCommand]:
    """The commands that ran in one of `roots` and were not refused, oldest first, without `stash`'s inner steps."""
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


# --- Where HEAD has gone in a copy: to commits that the agent made, or to other history.

_ENTRY = re.compile(r"^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) [^\t\n]*\t?(.*)", re.MULTILINE)
_OWN_COMMIT = re.compile(r"(commit|revert|cherry-pick|am)\b")
_REBASE_STEP = re.compile(r"[^:]* \((start|finish|abort)\): ")
_RESET = "reset: moving to "
_SQUASHED = "Squashed commit of the following:"


class Move(NamedTuple):
    """From one commit's files to another's. With a `base`, what leads from there to `new` is merged into `old`."""

    old: str
    new: str
    base: str = ""
    is_soft: bool = False  # Only HEAD has moved. A file follows if it is checked out later.


class Reflog:
    """`moves` lead to other history, oldest first. `targets` are the names that the agent gave for it."""

    def __init__(self, text: str, commands: Sequence[GitCommand], git: Git, users_merge: str) -> None:
        """`users_merge` is the MERGE_HEAD that the copy began with."""
        self._git, self._users_merge = git, users_merge
        self.moves: list[Move] = []
        self.targets: set[str] = set()
        self.is_rebasing = False
        self.head = git.text("rev-parse", "-q", "--verify", "HEAD", ok=(0, 1))
        self._start = self.head
        self._line = [self.head]  # Where the last move has led, and the agent's commits since.
        self._own: dict[str, str] = {}  # The agent's commits, each with the one that it amends if that is not its own.
        resets = [command for command in commands if command.name == "reset"]
        hard = {word for reset in resets if reset.has("--hard", "--merge", "--keep") for word in reset.words}
        self._soft_targets = {word for reset in resets for word in reset.words} - hard
        for _, commit, action in _ENTRY.findall(text):
            if commit.strip("0"):  # Renaming a branch goes by way of no commit.
                self._follow(commit, action)

    def add_merge(self, other: str) -> None:
        """Note a merge that has no commit yet."""
        if other and other != self._users_merge:
            self._merge(self.head, other)

    def add_squash(self, other: str) -> None:
        self._merge(self._start, other)

    def add_pick(self, commit: str) -> None:
        """Note the commit at which a rebase has stopped."""
        if commit and self.is_rebasing and (parents := self._parents(commit)):
            self.moves.append(Move(self.head, commit, parents[0]))

    def message(self) -> str | None:
        """The messages of the agent's own commits. Amending another's commit counts if that changes its message."""
        texts = (text for commit, amended in self._own.items() if (text := self._text(commit)) != self._text(amended))
        return "\n\n".join(dict.fromkeys(text for text in texts if text and not text.startswith(_SQUASHED))) or None

    def _follow(self, commit: str, action: str) -> None:
        if step := _REBASE_STEP.match(action):
            self.is_rebasing = step[1] == "start"
        is_own = _OWN_COMMIT.match(action) and not self.is_rebasing
        merged = self._parents(commit)[1:] if is_own and action.startswith("commit (merge)") else []
        if merged and merged[0] != self._users_merge:
            for other in merged:
                self._merge(self.head, other)
            self._line = [commit]
        elif is_own:
            self._own[commit] = self._own.pop(self.head, self.head) if action.startswith("commit (amend)") else ""
            self._line.append(commit)
        elif action.startswith(_RESET) and commit in self._line:  # It takes back its own commits.
            while self._line[-1] != commit:
                self._own.pop(self._line.pop(), None)
        elif commit != self.head:
            self._move_to(commit, action)
        self.head = commit

    def _move_to(self, commit: str, action: str) -> None:
        """Moves in a row are one, so a rebase has one, and going there and back has none."""
        target = action.rpartition(" ")[2]
        is_soft = not action or (action.startswith(_RESET) and target in self._soft_targets)
        goes_on = self.moves and self.moves[-1][1:] == (self.head, "", is_soft)
        old = self.moves.pop().old if goes_on else self.head
        if old != commit:
            self.moves.append(Move(old, commit, is_soft=is_soft))
        for left in self._line if is_soft else ():
            self._own.pop(left, None)
        self._line = [commit]
        self.targets.add(target)

    def _merge(self, old: str, other: str) -> None:
        base = self._git.text("merge-base", old, other, ok=(0, 1)) or self._git.text("hash-object", "-ttree", "--stdin")
        self.moves.append(Move(old, other, base))

    def _parents(self, commit: str) -> list[str]:
        return self._git.text("rev-parse", f"{commit}^@").split()

    def _text(self, commit: str) -> str:
        shown = self._git.run("log", "-1", "--format=%B", commit, "--", ok=(0, 128)) if commit else b""
        return shown.decode(errors="replace").strip()
