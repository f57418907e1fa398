"""The only way into the core. A front end turns its user's words into these calls, and their results into its own."""

from __future__ import annotations

import secrets
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchbay.backends.factory import BackendListing, describe_backends
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.landing.editor import Buffer
from patchbay.landing.finishing.finish import FinishOptions
from patchbay.process.background import in_background, wait_before_exit
from patchbay.process.cancel import Cancel
from patchbay.records import Record
from patchbay.runs.checking.branch import FinishCheck, finish_checked, tell_if_commit_fails
from patchbay.runs.checking.queue import Urgency
from patchbay.runs.checking.verdict import PresentText, check_proposal, renew_verdicts, start_checking
from patchbay.runs.checking.watch import VerdictWatch
from patchbay.runs.deciding import review
from patchbay.runs.deciding.journal import recover
from patchbay.runs.deciding.proposals import OPEN
from patchbay.runs.deciding.review import rewind
from patchbay.runs.deciding.session import FinishReport, file_saved
from patchbay.runs.host import Host
from patchbay.runs.lookup import default_run, find_run
from patchbay.runs.request import Comment, LineComment, Request
from patchbay.runs.run import Run, Work
from patchbay.runs.runner import Runner
from patchbay.runs.solve import proposing_set_aside, solve
from patchbay.runs.talking import mailbox
from patchbay.runs.talking.dialogue import Answer, checked_answer
from patchbay.runs.talking.turns import (
    ConversationSummary,
    refinement,
    summaries,
    summary_of,
    turn_in_conversation,
    turns_of,
)
from patchbay.runs.terminal.rescue import rescue
from patchbay.service.readiness import (
    TRIAL_PROMPT,
    LiveTrial,
    ProjectStatus,
    prepare_spare,
    status_of,
    trial_of,
    try_the_backend,
)
from patchbay.service.sides import FileSides, sides_of
from patchbay.settings.model import Review
from patchbay.settings.trust import allow_for_check, choose_check, set_trusted
from patchbay.teams import race

if TYPE_CHECKING:
    from patchbay.runs.terminal.conversation import TerminalConversation

Buffers = Mapping[Path, Buffer]
_LOOK_AGAIN = 0.1  # Seconds.
_FOR_LANDINGS_AT_EXIT = 10  # Seconds. The journal settles one that takes longer at the next start.


class Service:
    """Starting a run returns at once, and any other call returns when it is done.

    `buffers` are the editor's at the moment when the user asked; by default they are those of now.
    """

    def __init__(self, host: Host | None = None, on_run_end: Callable[[Record], None] | None = None) -> None:
        self.host, self._on_run_end = host or Host(), on_run_end
        self._runner = Runner(self.host)
        self._starting_once, self._started_once = threading.Lock(), dict[object, str]()
        self._named: set[str] = set()
        self._watches: dict[Path, VerdictWatch] = {}

    def start(self, request: Request, buffers: Buffers | None = None) -> Run:
        if request.conversation and request.conversation not in self._named:
            turn = self.turn_in_conversation(request.conversation, [request.root])
            if Path(turn.project) != request.root:
                raise UsageError(
                    f"Conversation {turn.conversation} belongs to {turn.project}. "
                    "Go on with it there, or start a new one here."
                )
            request = replace(request, conversation=turn.conversation)
        return self._start(request, solve, buffers)

    def name_conversation(self) -> str:
        """The id of a new conversation, for a front end that needs it before the first prompt."""
        self._named.add(name := secrets.token_hex(4))
        return name

    def in_terminal(self, request: Request, words: Sequence[str]) -> TerminalConversation:
        """With a `backend`, the words are arguments for that agent's own interface. Without, they are a command."""
        from patchbay.runs.terminal.conversation import TerminalConversation

        return TerminalConversation(self._runner, request, words, self._on_run_end)

    def start_once(self, request: Request, buffers: Buffers | None = None) -> Run | Record:
        """Start a run for a button that may be pressed twice. The first run serves while it is running or open."""
        with self._starting_once:
            key = (request.root, request.path, request.prompt, request.comments)
            if (twin := self._started_once.get(key)) and (run := self.live_run(twin)):
                return run
            if twin and (record := self.host.store.get(twin)) and record.status in OPEN:
                return record
            run = self.start(request, buffers)
            self._started_once[key] = run.record.id
            return run

    def start_race(self, request: Request, backends: Sequence[str], buffers: Buffers | None = None) -> Run:
        return self._start(request, race.race(self._runner, backends), buffers)

    def start_team(
        self,
        root: Path,
        file: Path,
        inputs: Mapping[str, Any],
        review: Review | None,
        trust_file: bool,
        buffers: Buffers | None = None,
    ) -> Run:
        from patchbay.teams.team import team_run

        return self._start(*team_run(self._runner, root, file, inputs, review, trust_file), buffers)

    def team_inputs(self, file: Path) -> dict[str, str | None]:
        from patchbay.teams.file import inputs_of

        return inputs_of(file)

    def refine(
        self,
        earlier: Record,
        feedback: str | None,
        review: Review | None = None,
        comment: Comment | None = None,
        buffers: Buffers | None = None,
        review_as_before: bool = True,
        *,
        backend: str | None = None,
        line_comments: Sequence[LineComment] = (),
        force: bool = False,
        is_attended: bool = False,
    ) -> Run:
        """Without `review`, it is reviewed as the earlier run was, or else as the settings say.

        With `force`, the agent may change lines that the user has typed since.
        """
        request = refinement(self.host, earlier, feedback, comment, line_comments, backend)
        review = review or (request.review if review_as_before else None)
        request = replace(request, review=review, overwrites_typing=force, is_attended=is_attended)
        return self._start(request, self._work_to_refine(request), buffers)

    def steer(self, record: Record, text: str, is_attended: bool = False) -> Run | None:
        """The run that has the words: that one, or else the next turn. None if it is in another process."""
        if not text.strip():
            raise UsageError("`text` is empty. Say what the agent should know.")
        return self._runner.steer(record, text, is_attended, self._on_run_end)

    def answer(
        self, record: Record, option: str | None = None, text: str | None = None, question: str | None = None
    ) -> Record:
        """`question` is the id of the one that the user saw, so that a late answer does not reach the next."""
        try:
            if run := self.live_run(record.id):
                run.dialogue.answer(Answer(option, text), question)
                return run.record
            checked_answer(record.id, record.question, Answer(option, text), question)
            asked = record.question.id if record.question else None
            if not mailbox.send(self.host.store, record.id, question=asked, option=option, text=text):
                raise PatchbayError(f"Run {record.id} is in another process, which did not take the answer. Try again.")
        except UsageError:
            raise
        except PatchbayError as error:
            return record.refusing(error.problem)
        return replace(record, question=None)

    def conversations(self, roots: Collection[Path], limit: int) -> list[ConversationSummary]:
        self._recover(roots)
        return list(islice(summaries(self.host.store, roots), limit))

    def conversation_named(self, name: str, roots: Collection[Path]) -> ConversationSummary:
        """`name` is an id, or "last" for the newest in those projects."""
        return summary_of(turns_of(self.host.store, self.turn_in_conversation(name, roots).conversation))

    def turn_in_conversation(self, name: str, roots: Collection[Path]) -> Record:
        """Quicker than `conversation_named`, where its id and its project are enough."""
        self._recover(roots)
        return turn_in_conversation(self.host.store, name, roots)

    def turns(self, conversation: str, with_rewound: bool = False) -> list[Record]:
        """Oldest first."""
        turns = self._as_of_now(*turns_of(self.host.store, conversation))
        return [turn for turn in turns if with_rewound or not turn.rewound]

    def rewind(self, record: Record) -> Record:
        return rewind(self.host, record.id)

    def prepare(self, root: Path) -> None:
        """Start a spare agent in the background, for a front end that stays open."""
        self.watch(root)
        prepare_spare(self.host, root)

    def watch(self, root: Path) -> None:
        """Tell the listener of stale verdicts from now on, and renew them after a pull."""
        if self._watches.setdefault(root, watch := VerdictWatch(self.host, root)) is watch:
            in_background(watch.follow)

    @property
    def is_busy(self) -> bool:
        return self._runner.is_busy

    def live_run(self, run: str) -> Run | None:
        """That run, if it is under way in this process."""
        return self._runner.live(run)

    def cancel(self, record: Record, wait: bool = False) -> Record | None:
        """None if neither the run nor a check of it is under way in this process."""
        if (run := self.live_run(record.id)) is None:
            return self.verdict_of(record) if self.host.checks.cancel(record.id) else None
        run.cancel.stop()
        run.done.wait(None if wait else 0)
        return run.record

    def find(self, command: str, run: str | None, roots: Collection[Path], file: Path | None = None) -> Record:
        """The run that is named, or else the newest that the command fits."""
        self._recover(roots)
        if run is not None:
            return self._as_of_now(find_run(self.host, run, roots))[0]
        try:
            return self._as_of_now(default_run(self.host, command, roots, anywhere=file is None, file=file))[0]
        except UsageError:
            landed = islice(self.host.store.newest(roots, ["applied"]), 1 if command.startswith("accept") else 0)
            if lost := next((record for record in landed if review.lost_hunks(self.host, record)), None):
                return lost
            raise

    def recent(self, roots: Collection[Path], limit: int) -> list[Record]:
        self._recover(roots)
        return self._as_of_now(*islice(self.host.store.newest(roots), limit))

    def sides(self, run: str, path: str) -> FileSides:
        return sides_of(self.host, find_run(self.host, run), path)

    def chosen_hunks(self, record: Record, hunks: Sequence[int] | None, path: str | None) -> Sequence[int] | None:
        """The ids among `hunks` that are in that file. None stands for all."""
        review.check_hunks(record, hunks)
        if path is None:
            return hunks
        if path not in record.files_changed:
            raise UsageError(unknown("`path`", path, record.files_changed))
        in_file = [h.id for h in record.hunks if path in (h.path, h.old_text if h.kind == "rename" else None)]
        return [hunk for hunk in in_file if hunks is None or hunk in hunks]

    def accept(
        self,
        record: Record,
        hunks: Collection[int] | None = None,
        force: bool = False,
        keep_both: bool = False,
        revision: int | None = None,
    ) -> Record:
        """`revision` is the one that the user saw. To accept a race's candidate is to choose it first."""
        if race.is_candidate(self.host, record):
            record, revision = race.choose(self.host, record.id, force), None
            if record.error:
                return record
        return review.accept(self.host, record.id, hunks, force, keep_both, revision)

    def reject(self, record: Record, hunks: Collection[int] | None = None, revision: int | None = None) -> Record:
        return review.reject(self.host, record.id, hunks, revision)

    def reopen(self, record: Record, hunks: Collection[int] | None = None) -> Record:
        return review.reopen(self.host, record.id, hunks)

    def propose_set_aside(self, record: Record) -> Run:
        """A new run, whose proposal is all that changed in that one's copy."""
        return self._start(*proposing_set_aside(record), None)

    def amend(self, record: Record, path: str, text: str, revision: int | None = None) -> Record:
        return review.amend(self.host, record.id, path, text, revision)

    def check(self, record: Record, use: str | None = None, allow: Mapping[str, Any] | None = None) -> Record:
        """From now on, `use` is the project's check unless a setting names one, and it gets what `allow` names."""
        root, record = Path(record.project), find_run(self.host, record.id)
        if use is not None:
            choose_check(root, use)
        if allow:
            allow_for_check(root, allow)
        try:
            if not self.host.settings(root).settings.verify.command:
                raise PatchbayError("There is no check to run. Set verify.command.")
            if not record.hunk_ids("pending", "conflict", "applied") or record.superseded:
                raise PatchbayError(f"Run {record.id} is {record.status}, so it has no change to check.")
            PresentText(self.host, root).once_landed(record)  # A conflict leaves the last verdict as it is.
        except PatchbayError as error:
            return record.refusing(error.problem)
        record.failure = record.failure if record.outcome != "completed" else None
        start_checking(self.host, record)
        check_proposal(self.host, record, Urgency.ASKED, Cancel())
        return record

    def verdict_of(self, record: Record) -> Record:
        """The record once its check, in whichever process that runs, has come to an end."""
        while (record := find_run(self.host, record.id)).verification and record.verification.state == "running":
            self.host.checks.closing.sleep(_LOOK_AGAIN)
        return self._as_of_now(record)[0]

    def undo(self, record: Record, hunks: Collection[int] | None = None) -> Record:
        return review.undo(self.host, record.id, hunks)

    def redo(self, record: Record) -> Record:
        return review.redo(self.host, record.id)

    def choose(self, candidate: str) -> Record:
        return race.choose(self.host, candidate)

    def finish(self, root: Path, options: FinishOptions, check: FinishCheck = "first") -> FinishReport:
        return finish_checked(self.host, root, options, check)

    def check_commit(self, run: str) -> bool:
        """Check a run that was committed unchecked. Returns whether the branch fails; the listener is then told."""
        return tell_if_commit_fails(self.host, find_run(self.host, run))

    def file_saved(self, root: Path, path: str) -> list[Record]:
        """Returns the runs that `current` mode then failed to commit."""
        return file_saved(self.host, root, path)

    def backends(self, root: Path) -> list[BackendListing]:
        return describe_backends(self.host.settings(root).settings)

    def try_backend(self, root: Path) -> LiveTrial:
        """It spends a little, and tells the listener first who pays."""
        return trial_of(self._runner.start(Request(root, TRIAL_PROMPT, "ask"), try_the_backend).result())

    def status(self, root: Path) -> ProjectStatus:
        return status_of(self.host, root)

    def trust(self, root: Path, revoke: bool) -> str:
        """Returns what to tell the user."""
        set_trusted(root, not revoke)
        return f"{root} is {'no longer' if revoke else 'now'} trusted."

    def close(self) -> None:
        """Cancel the runs, and let the landings and commits that are under way come to their end."""
        self._runner.stop_all()
        self.host.checks.close()
        self.host.conversations.close()
        wait_before_exit(_FOR_LANDINGS_AT_EXIT)

    def _as_of_now(self, *records: Record) -> list[Record]:
        renew_verdicts(self.host, records)
        return list(records)

    def _start(self, request: Request, work: Work, buffers: Buffers | None) -> Run:
        return self._runner.start(request, work, buffers, on_end=self._on_run_end)

    def _work_to_refine(self, request: Request) -> Work:
        """One backend goes on from a result. Without a result, the race or the team starts again."""
        if request.plan is None:
            return solve
        if request.kind != "team":
            return race.race(self._runner, request.plan["backends"])
        from patchbay.teams.team import team_work

        # The file is read anew, so it needs the project's trust even if it was once named on the command line.
        return team_work(self._runner, Path(request.plan["file"]), request.plan["inputs"], trust_file=False)

    def _recover(self, roots: Collection[Path]) -> None:
        rescue(self.host)
        for root in roots:
            recover(self.host, root)
