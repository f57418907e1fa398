"""Where HEAD has gone in a copy: to commits that the agent made, or to other history."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from patchbay.git.command import Git
from patchbay.workspace.history.trace import GitCommand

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
        """One that has no commit yet."""
        if other and other != self._users_merge:
            self._merge(self.head, other)

    def add_squash(self, other: str) -> None:
        self._merge(self._start, other)

    def add_pick(self, commit: str) -> None:
        """The one at which a rebase has stopped."""
        if commit and self.is_rebasing and (parents := self._parents(commit)):
            self.moves.append(Move(self.head, commit, parents[0]))

    def message(self) -> str | None:
        """Of the agent's own commits, with their bodies. Amending another's commit counts if it words it anew."""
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
