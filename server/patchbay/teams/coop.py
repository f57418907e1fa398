"""Tasks at once in separate copies, merged into one."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from patchbay.backends.interface import Teamwork
from patchbay.errors import PatchbayError, unknown
from patchbay.git.command import Git
from patchbay.git.commits import TreeEditor
from patchbay.git.repository import Repository, TreeEntry
from patchbay.landing.combine import Conflict
from patchbay.process.cancel import Cancel
from patchbay.records import FileChange
from patchbay.runs.run import Run
from patchbay.teams.crew import Crew, JobAttempt, difference, merge_into
from patchbay.teams.file import Team
from patchbay.teams.mailbox import Mailbox, all_messages
from patchbay.teams.parts import succeeded
from patchbay.text.models.quoting import fenced, patch_for_models
from patchbay.tools.tool import Tool, parameters
from patchbay.workspace.copy import Copy

_TASK_SHOWN, _PATCH_SHOWN = 2000, 200_000  # Characters.


def in_cooperation(crew: Crew, team: Team, copy: Copy) -> list[JobAttempt]:
    """The turns whose work is in `copy`. What is not is in `crew.left_out`."""
    copy.folder()  # Fixes the start, so that what the user saves meanwhile is no part of the merge.
    # Not in our own folders, which the sandboxes of some agent programs would keep them from writing to.
    with tempfile.TemporaryDirectory(prefix="patchbay-team-", ignore_cleanup_errors=True) as folder:
        return _Cooperation(crew, team, copy, Path(folder).resolve()).carry_out()


class _Cooperation:
    def __init__(self, crew: Crew, team: Team, copy: Copy, folder: Path) -> None:
        self._crew, self._team, self._copy, self._office = crew, team, copy, folder / "mail"
        self._boxes = Mailbox.open_all(self._office, [job.name for job in team.jobs]) if team.messaging else {}
        self._remote = Remote(folder / "remote.git", copy) if team.git else None
        self._histories: dict[str, list[str]] = {}

    def carry_out(self) -> list[JobAttempt]:
        crew, merged = self._crew, list[JobAttempt]()
        crew.parent.stage(f"{len(self._team.jobs)} agents are working")
        turns = [crew.start(job, self._work) for job in self._team.jobs]
        for turn in turns:
            turn.run.done.wait()
        crew.messages = all_messages(self._office)
        for turn in turns:
            record = turn.run.record
            if not succeeded(record):
                crew.left_out.append((turn, f"The team's {turn.job} failed: {record.error or 'It was cancelled.'}"))
        if crew.left_out:
            crew.parent.cancel.check()
        if len(crew.left_out) == len(turns):
            raise PatchbayError("\n".join(reason for _, reason in crew.left_out))
        for turn in (turn for turn in turns if succeeded(turn.run.record)):
            changes = self._unshared(turn, merged)
            try:
                merge_into(self._copy, changes)
            except Conflict as conflict:
                if not self._hand_back(turn, changes, conflict.paths, merged):
                    continue
            merged.append(turn)
        return merged

    def _work(self, turn: JobAttempt, run: Run) -> None:
        box, is_program = self._boxes.get(turn.name), turn.job.name in self._crew.programs
        try:
            with run.copy(self._crew.held_back) as copy:
                channels = Channels(turn.name, is_program, [self._introduction(turn)])
                if box:
                    channels.add_messaging(box, run.cancel)
                if self._remote:
                    channels.add_remote(self._remote, copy)
                turn.perform(run, copy, channels.notes, replace(channels.teamwork, tools=tuple(channels.tools)))
                if self._remote:
                    self._histories[turn.name] = self._remote.history(turn.name, copy if is_program else None)
        finally:
            if box:
                box.close()

    def _introduction(self, turn: JobAttempt) -> str:
        others = [
            f"This task is your teammate {job.name}'s, not yours:\n{fenced(job.description.fill()[:_TASK_SHOWN])}"
            for job in self._team.jobs
            if job is not turn.job
        ]
        how = "Each of the team works at the same time in a copy of their own, and all changes are merged at the end."
        return "\n\n".join([f"Your teammates know you as {turn.name}. {how}", *others])

    def _unshared(self, turn: JobAttempt, merged: Sequence[JobAttempt]) -> list[FileChange]:
        """What an agent pulled from one whose work is merged already is not its own change."""
        if self._remote is None:
            return turn.changes
        others = (commit for other in merged for commit in self._histories[other.name])
        return self._remote.unshared(turn.changes, self._histories[turn.name], others, self._copy)

    def _hand_back(
        self, turn: JobAttempt, changes: Sequence[FileChange], paths: Sequence[str], merged: list[JobAttempt]
    ) -> bool:
        """Have the agent make the conflicting part again on top of the others' work. If it cannot, none of it stays."""
        crew, copy, files = self._crew, self._copy, ", ".join(paths)
        clashing = [change for change in changes if change.path in paths]
        rivals = [other.name for other in merged if any(change.path in paths for change in other.changes)]
        clash = f"{turn.name} and {', '.join(rivals) or 'the others'} made conflicting changes to {files}"
        note = (
            f"You did this task in a copy of your own, but {clash}. The files now hold the others' work, and all of "
            "yours except the patch below. Make that change again so that both are kept, and do nothing else.\n"
            f"{fenced(patch_for_models(clashing)[:_PATCH_SHOWN], 'diff')}"
        )

        def mend(again: JobAttempt, run: Run) -> None:
            merge_into(copy, [change for change in changes if change.path not in paths])
            again.perform(run, copy, [note])

        crew.parent.stage(f"{turn.job.agent} is resolving a conflict")
        before, theirs = copy.changes(), [copy.read(change.path) for change in clashing]
        again = crew.start(turn.job, mend, name=f"{turn.name}.merge")
        again.run.done.wait()
        # A file that is just one side's version has lost the other's, and only the user may decide that.
        sides = zip(clashing, theirs, strict=True)
        resolved = succeeded(again.run.record) and all(copy.read(c.path) not in (c.after, other) for c, other in sides)
        crew.conflicts.append({"agent": turn.name, "with": rivals, "files": list(paths), "resolved": resolved})
        if resolved:
            crew.parent.warn(f"{clash}. {turn.name} has merged them: read the result.")
        else:
            copy.apply(difference(copy.changes(), before))
            crew.left_out.append((turn, f"There is a conflict: {clash}, and {turn.name} could not keep both."))
        return resolved


# How agents that work at once reach each other: tools for a model, commands for a program.


@dataclass
class Channels:
    """The notes, tools and variables by which one agent reaches the others."""

    name: str
    is_program: bool
    notes: list[str] = field(default_factory=list)
    tools: list[Tool] = field(default_factory=list)
    teamwork: Teamwork = field(default_factory=Teamwork)

    def add_messaging(self, box: Mailbox, cancel: Cancel) -> None:
        if self.is_program:
            command = box.install_command()
            search_path = os.pathsep.join([str(command.parent), os.environ.get("PATH", os.defpath)])
            self.teamwork = replace(
                self.teamwork, env={"PATH": search_path}, message_command=str(command), folders=(box.office,)
            )
            path = shlex.quote(str(command))  # In full, as a login shell sets PATH anew.
            self.notes.append(
                f"To write to a teammate, run `{path} send NAME TEXT`; the NAME `all` reaches everyone. "
                f"To read what was sent to you, run `{path} read`; add `--wait SECONDS` to wait for a message."
            )
            return
        self.notes.append("Talk to your teammates with send_message and read_messages.")
        self.tools += [
            Tool(
                "send_message",
                "Send a message to a teammate.",
                parameters(to=("string", "A teammate's name, or all"), text="string"),
                box.send,
            ),
            Tool(
                "read_messages",
                "Read the messages that teammates have sent you since you last looked.",
                parameters(wait=("number?", "Seconds to wait for one")),
                partial(box.read, check=cancel.check),
            ),
        ]

    def add_remote(self, remote: Remote, copy: Copy) -> None:
        if self.is_program:
            remote.connect(self.name, copy)
            self.teamwork = replace(self.teamwork, shares_git=True, folders=(*self.teamwork.folders, remote.folder))
            self.notes.append(
                "The team shares the git remote `origin`. "
                f"To offer your work, commit and run `git push origin {self.name}`. "
                "To build on a teammate's, commit and run `git pull --no-edit origin NAME`."
            )
            return
        self.notes.append("Offer your work with push_changes, and build on a teammate's with pull_changes.")
        self.tools += [
            Tool(
                "push_changes",
                "Put your files, as they are now, on your branch of the team's git remote.",
                parameters(message=("string", "The commit's message")),
                partial(remote.push, self.name, copy),
            ),
            Tool(
                "pull_changes",
                "Merge what a teammate has pushed into your files.",
                parameters(branch=("string", "The teammate's name")),
                partial(remote.pull, self.name, copy),
            ),
        ]


# A scratch git remote that the agents of one team share. It knows nothing of the user's repository.

_OWN_CONFIG = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
_IDENTITY = ("-c", "user.name=Patchbay", "-c", "user.email=patchbay@localhost")


class Remote:
    """An agent program reaches it with git. A model reaches it with `push` and `pull`.

    Those two never run git in the model's copy: it could have named a program in that repository's configuration.
    """

    def __init__(self, folder: Path, start: Copy) -> None:
        folder.mkdir()
        self.folder, self._repository = folder, Repository(folder)
        self._git = self._repository.git = Git(folder, _OWN_CONFIG)
        self._git.run("init", "-q", "--bare", "--template=", "--object-format=sha1")
        self._git.run("symbolic-ref", "HEAD", "refs/heads/main")
        start.commit_the_start()
        self._git.run("fetch", "-q", str(start.folder()), "main:main")
        self._start = self._git.text("rev-parse", "main")
        self._heads: dict[str, list[str]] = {}  # For each model, the commits that its files rest on.

    def connect(self, name: str, copy: Copy) -> None:
        """Before a program starts: put its repository on branch `name`, from the start that all share."""
        copy.commit_the_start()
        git = Git(copy.folder(), _OWN_CONFIG)
        git.run("remote", "add", "origin", str(self.folder))
        git.run("fetch", "-q", "origin", "main")
        git.run("reset", "-q", self._start)
        git.run("checkout", "-q", "-b", name)
        git.run("config", "pull.rebase", "false")
        git.run("config", "push.default", "current")

    def push(self, name: str, copy: Copy, message: str) -> str:
        files = {c.path: self._repository.store(c.after) if c.after else None for c in copy.changes()}
        editor = TreeEditor(self._repository, self._start, files)
        editor.add_version(files)
        [tree] = editor.write()
        parents = [word for head in self._heads.get(name, [self._start]) for word in ("-p", head)]
        commit = self._git.text(*_IDENTITY, "commit-tree", *parents, tree, stdin=message.encode(errors="replace"))
        self._git.run("update-ref", f"refs/heads/{name}", commit)
        self._heads[name] = [commit]
        return f"Pushed to the branch {name}."

    def pull(self, name: str, copy: Copy, branch: str) -> str:
        listed = self._git.text("for-each-ref", "--format=%(refname:lstrip=2) %(objectname)", "refs/heads")
        tips = dict(line.split(" ") for line in listed.splitlines())
        if branch not in tips:
            raise PatchbayError(f"{unknown('branch', branch, tips)} A teammate's is there once they have pushed.")
        common = self._newest_common(
            self._git.text("rev-list", "--topo-order", tips[branch]).split(), self.history(name)
        )
        changes = difference(self._changes_at(common, copy), self._changes_at(tips[branch], copy))
        try:
            merge_into(copy, changes)
        except Conflict as conflict:
            raise PatchbayError(
                f"Nothing was pulled: you and {branch} changed the same lines of {', '.join(conflict.paths)}."
            ) from None
        self._heads[name] = [*dict.fromkeys([*self._heads.get(name, [self._start]), tips[branch]])]
        return f"Merged {branch}. Changed: {', '.join(change.path for change in changes) or 'nothing'}."

    def history(self, name: str, copy: Copy | None = None) -> list[str]:
        """The commits that an agent's files rest on, newest first. Give the `copy` of a program."""
        git = Git(copy.folder(), _OWN_CONFIG) if copy else self._git
        heads = ["HEAD"] if copy else self._heads.get(name, [self._start])
        return git.text("rev-list", "--topo-order", *heads, "--", ok=(0, 128)).split()

    def unshared(
        self, changes: Sequence[FileChange], history: Sequence[str], others: Iterable[str], copy: Copy
    ) -> list[FileChange]:
        """An agent's changes since the last commit that it has in common with the others."""
        return difference(self._changes_at(self._newest_common(history, others), copy), changes)

    def _newest_common(self, history: Sequence[str], others: Iterable[str]) -> str:
        known = set(others)
        return next((c for c in history if c in known and self._repository.objects([c])[0]), self._start)

    def _changes_at(self, commit: str, copy: Copy) -> list[FileChange]:
        """From the start to that commit, but for what `copy` may not hold."""
        fields = self._git.fields("diff-tree", "-r", "-z", "--no-renames", self._start, commit)
        sides: tuple[dict[str, TreeEntry], dict[str, TreeEntry]] = ({}, {})
        for facts, path in zip(fields[::2], fields[1::2], strict=True):
            old_mode, new_mode, old, new, _ = facts[1:].split()
            if not copy.exclusions.excludes(path):
                sides[0][path], sides[1][path] = TreeEntry(int(old_mode, 8), old), TreeEntry(int(new_mode, 8), new)
        before, after = map(self._repository.files, sides)
        return [FileChange(path, before.get(path), after.get(path)) for path in sides[0]]
