"""Tasks at once in separate copies, merged into one."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.landing.combine import Conflict
from patchbay.records import FileChange
from patchbay.runs.prompt import fenced
from patchbay.runs.run import Run
from patchbay.teams.changes import difference, merge_into
from patchbay.teams.channels import Channels
from patchbay.teams.crew import Crew, JobAttempt
from patchbay.teams.file import Team
from patchbay.teams.mailbox import Mailbox, all_messages
from patchbay.teams.parts import succeeded
from patchbay.teams.remote import Remote
from patchbay.text.models.quoting import patch_for_models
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
        crew.whole.stage(f"{len(self._team.jobs)} agents are working")
        turns = [crew.start(job, self._work) for job in self._team.jobs]
        for turn in turns:
            turn.run.done.wait()
        crew.messages = all_messages(self._office)
        for turn in turns:
            record = turn.run.record
            if not succeeded(record):
                crew.left_out.append((turn, f"The team's {turn.job} failed: {record.error or 'It was cancelled.'}"))
        if crew.left_out:
            crew.whole.cancel.check()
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

        crew.whole.stage(f"{turn.job.agent} is resolving a conflict")
        before, theirs = copy.changes(), [copy.read(change.path) for change in clashing]
        again = crew.start(turn.job, mend, name=f"{turn.name}.merge")
        again.run.done.wait()
        # A file that is just one side's version has lost the other's, and only the user may decide that.
        sides = zip(clashing, theirs, strict=True)
        resolved = succeeded(again.run.record) and all(copy.read(c.path) not in (c.after, other) for c, other in sides)
        crew.conflicts.append({"agent": turn.name, "with": rivals, "files": list(paths), "resolved": resolved})
        if resolved:
            crew.whole.warn(f"{clash}. {turn.name} has merged them: read the result.")
        else:
            copy.apply(difference(copy.changes(), before))
            crew.left_out.append((turn, f"There is a conflict: {clash}, and {turn.name} could not keep both."))
        return resolved
