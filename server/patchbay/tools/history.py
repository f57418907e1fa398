"""The one tool with which a model reads git. It needs no sandbox, as none of the model's words becomes an option."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from patchbay.errors import PatchbayError, Stopped, unknown
from patchbay.git.command import Git, git_program
from patchbay.process.cancel import Cancel
from patchbay.process.child import run_child
from patchbay.records import FileChange
from patchbay.text.patches import git_patch
from patchbay.text.printable import printable
from patchbay.tools.tool import OutputLimits, Tool, parameters
from patchbay.workspace import disk
from patchbay.workspace.base import Workspace
from patchbay.workspace.history.reading import GitReader

_SECONDS = 30
_COMMITS_LISTED = 40
_MOST_FILES = 300
_PLAIN_DIFF = ("--no-ext-diff", "--no-textconv", "--stat", "--patch")
_NARROW = "Name a path."


def git_tool(files: Workspace, limits: OutputLimits, cancel: Cancel) -> Tool | None:
    """The tool, or None outside a git repository."""
    if (reader := files.git_reader()) is None:
        return None
    call = _GitCommands(files, reader, limits, cancel).run
    if not reader.has_history:
        return Tool(
            "git", "Show uncommitted changes.", parameters(command=("string", "status or diff"), path="string?"), call
        )
    arguments = parameters(
        command=("string", "status, diff, log, show or blame"),
        revision=("string?", "A commit or range. Without one, diff shows what is uncommitted"),
        path="string?",
        lines=("string?", "For blame, such as 10,20"),
    )
    return Tool("git", "Read the git history.", arguments, call)


@dataclass(frozen=True)
class _GitCommands:
    files: Workspace
    reader: GitReader
    limits: OutputLimits
    cancel: Cancel

    def run(self, command: str, revision: str = "", path: str = "", lines: str = "") -> str:
        if command not in (known := ("status", "diff", "log", "show", "blame")):
            raise PatchbayError(unknown("command", command, known))
        if command == "show" and not path and (named := re.fullmatch(r"([^:{]+):(.+)", revision)):
            return self._from_history("file", named[1], self.files.resolve(named[2]), "")
        path = self.files.resolve(path)
        if command == "status":
            return self.limits.head(self._status(path), _NARROW)
        if command == "diff" and revision in ("", "HEAD"):
            return self.limits.head(self._uncommitted_diff(path), _NARROW) or "Nothing is uncommitted."
        return self._from_history(command, revision or "HEAD", path, lines)

    def _status(self, under: str) -> str:
        letters = {path: mark for path, mark in self.reader.status().items() if disk.is_below(path, under)}
        for change in self._changes([path for path in self._unsaved(under) if path not in letters]):
            letters[change.path] = " M" if change.before and change.after else "??" if change.after else " D"
        return printable("".join([f"## {self.reader.branch}\n", *(f"{letters[p]} {p}\n" for p in sorted(letters))]))

    def _uncommitted_diff(self, under: str) -> str:
        paths = sorted(
            {path for path in self.reader.status() if disk.is_below(path, under)}.union(self._unsaved(under))
        )
        if len(paths) > _MOST_FILES:
            raise PatchbayError(f"Over {_MOST_FILES} files have uncommitted changes. {_NARROW}")
        return printable(git_patch(self._changes(paths)))

    def _unsaved(self, under: str) -> list[str]:
        return [path for path in self.reader.unsaved() if disk.is_below(path, under)]

    def _changes(self, paths: Sequence[str]) -> Iterator[FileChange]:
        for path, before in self.reader.committed(paths):
            self.cancel.check()
            with suppress(PatchbayError):  # Too large, or behind a link.
                if (after := self.files.read(path)) != before:
                    yield FileChange(path, before, after)

    def _from_history(self, command: str, revision: str, path: str, lines: str) -> str:
        with self.reader.history() as git:
            commits, paths = _resolved(git, revision), ["--", path] if path else ["--"]
            if command == "log":
                listing = (f"-{_COMMITS_LISTED}", "--date=short", "--format=%h %ad %an:%d %s")
                output = self._output(git, ["log", *listing, commits, *paths], _NARROW)
                is_cut = output.count("\n") == _COMMITS_LISTED
                return output + "[For older commits, give the last one as the revision.]" * is_cut
            if command == "diff":
                between = commits if ".." in commits else f"{commits}..HEAD"
                return self._output(git, ["diff", *_PLAIN_DIFF, between, *paths], _NARROW)
            if command == "show":
                return self._output(git, ["show", "-m", "--first-parent", *_PLAIN_DIFF, commits, *paths], _NARROW)
            if command == "file":
                return self._output(git, ["cat-file", "blob", f"{commits}:{path}"], "")
            return self._blame(git, commits if revision != "HEAD" else None, path, lines)

    def _blame(self, git: Git, commit: str | None, path: str, lines: str) -> str:
        """Without a commit, of the file as it is now, so that the lines have the numbers that the model knows."""
        span = re.fullmatch(r"(\d{1,9})(?: *[,:-] *(\d{1,9}))?", lines.strip())
        if not path or (lines and not span):
            raise PatchbayError("blame needs a path, and takes lines such as 10,20.")
        options = ["blame", "--no-textconv", "--date=short", *([f"-L{span[1]},{span[2] or span[1]}"] if span else [])]
        now = None if commit else self.files.read(path)
        if now is None:
            return self._output(git, [*options, commit or "HEAD", "--", path], "Give lines.")
        # Without -w, a file whose line ends git converts would be uncommitted from top to bottom.
        options += ["-w"] if b"\r\n" in now.data else []
        return self._output(git, [*options, "--contents=-", "--", path], "Give lines.", now.data)

    def _output(self, git: Git, arguments: Sequence[str], advice: str, stdin: bytes = b"") -> str:
        """Git is stopped once it has printed as much as a model gets."""
        printed, enough, size = list[str](), Cancel(), 0

        def take(line: str) -> None:
            nonlocal size
            printed.append(line)
            size += len(line)
            if len(printed) > self.limits.lines or size > self.limits.bytes:
                enough.stop()

        env = {name: value for name, value in {**os.environ, **git.env}.items() if value is not None}
        argv = [git_program() or "git", "-c", "core.quotePath=false", *arguments]
        with suppress(Stopped), self.cancel.on_stop(enough.stop):
            ended = run_child(
                argv, cwd=git.folder, env=env, stdin=stdin, timeout=_SECONDS, cancel=enough, on_stdout=take
            )
            if ended.timed_out:
                raise PatchbayError(f"git took over {_SECONDS} seconds. Ask for less.")
            if ended.status:
                raise PatchbayError(f"git failed: {printable(ended.stderr).strip()[:500]}")
        self.cancel.check()
        text = "".join(self.limits.fitting(printed))
        cut = f"[Output truncated. {advice}".rstrip() + "]" if len(text) < size else ""
        return printable(text) + cut or "Nothing was found."


def _resolved(git: Git, revision: str) -> str:
    """The commit or range with ids for its names, so that git can take no part of it for an option or a file."""
    first, dots, last = re.split(r"(\.\.\.?|$)", revision.strip(), maxsplit=1)
    ids = []
    for name in (first or "HEAD", last or "HEAD")[: 2 if dots else 1]:
        is_name = re.fullmatch(r"[^\s\0:-][^\s\0:]{0,300}", name)
        ids.append(is_name and git.text("rev-parse", "-q", "--verify", f"{name}^{{commit}}", ok=(0, 1, 128)))
        if not (ids[-1] and ids[-1].isalnum()):
            raise PatchbayError(f"{name[:100]!r} names no commit. Give a branch, a tag, an id or a range of them.")
    return dots.join(map(str, ids))
