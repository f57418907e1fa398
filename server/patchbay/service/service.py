"""The only way into the core. A front end turns its user's words into these calls, and their results into its own."""

from __future__ import annotations

import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from patchbay.backends.factory import describe_backends
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.landing.editor import Buffer
from patchbay.landing.finishing.report import FinishCheck, FinishOptions, FinishReport
from patchbay.process.background import in_background, wait_before_exit
from patchbay.process.serving import loading
from patchbay.records import OPEN, BackendListing, ConversationSummary, Record, Review
from patchbay.runs.checking.branch import finish_checked, tell_if_commit_fails
from patchbay.runs.checking.queue import Urgency
from patchbay.runs.checking.together import check_together
from patchbay.runs.checking.verdict import PresentText, check_proposal, renew_verdicts, start_checking
from patchbay.runs.checking.watch import VerdictWatch
from patchbay.runs.deciding import onto_branch, review
from patchbay.runs.deciding.base import branch_of
from patchbay.runs.deciding.clashes import open_proposals, renew_clashes
from patchbay.runs.deciding.journal import recover
from patchbay.runs.deciding.proposals import proposal_to_show
from patchbay.runs.deciding.rewinding import rewind
from patchbay.runs.deciding.session import file_saved
from patchbay.runs.host import Host
from patchbay.runs.listener import StartedRun
from patchbay.runs.lookup import default_run, find_run
from patchbay.runs.request import Comment, LineComment, Request, words_for
from patchbay.runs.rescue import rescue
from patchbay.runs.run import Work
from patchbay.runs.runner import LiveRuns, Runner
from patchbay.runs.solve import proposing_set_aside, solve
from patchbay.runs.talking.dialogue import Answer, checked_answer
from patchbay.runs.talking.turns import next_turn, refinement, summaries, summary_of, turn_in_conversation, turns_of
from patchbay.service.inbox import inbox
from patchbay.service.readiness import TRIAL_PROMPT, prepare_spare, status_of, trial_of, try_the_backend, warm_up
from patchbay.service.replies import FileSides, InboxEntry, LiveTrial, ProjectStatus, TerminalStart
from patchbay.service.sides import sides_of, texts_by_path, with_earlier_round
from patchbay.settings.trust import allow_for_check, choose_check, set_trusted
from patchbay.teams import race

if TYPE_CHECKING:
    from patchbay.runs.terminal.conversation import TerminalConversation

Buffers = Mapping[Path, Buffer]
_LOOK_AGAIN = 0.1  # Seconds.
_FOR_LANDINGS_AT_EXIT = 10  # Seconds. The journal settles one that takes longer at the next start.


class Service:
    """Starting a run returns at once, and any other call returns when it is done.

    `buffers` are the editor's at the moment when the user asked; by default they are those of now. The engine has one
    service for each client. Arguments and results cross its socket, and the first argument that names a project decides
    which engine gets the call.
    """

    def __init__(self, host: Host | None = None, runs: LiveRuns | None = None) -> None:
        self.host = host or Host()
        self._runner, self.listener = Runner(self.host, runs), self.host.listener
        self._starting_once, self._started_once = threading.Lock(), dict[object, str]()
        self._watches: dict[Path, VerdictWatch] = {}
        self._terminal: TerminalConversation | None = None

    def start(self, request: Request, buffers: Buffers | None = None) -> StartedRun:
        return self._start(self._in_its_conversation(request), solve, buffers)

    def _in_its_conversation(self, request: Request) -> Request:
        if request.conversation and not request.names_conversation:
            turn = self.turn_in_conversation(request.conversation, [request.root])
            if Path(turn.project) != request.root:
                raise UsageError(
                    f"Conversation {turn.conversation} belongs to {turn.project}. "
                    "Go on with it there, or start a new one here."
                )
            request = replace(request, conversation=turn.conversation)
        return request

    def open_terminal(self, request: Request, words: Sequence[str]) -> TerminalStart:
        """With a `backend`, the words are arguments for that agent's own interface. Without, they are a command."""
        from patchbay.runs.terminal.conversation import TerminalConversation

        self._recover([request.root])
        self._terminal = TerminalConversation(self._runner, self._in_its_conversation(request), words)
        launch = self._terminal.prepare()
        return TerminalStart(list(launch.argv), str(launch.cwd), dict(launch.env), launch.wrappers)

    def attend_terminal(self, root: Path, freeze: Callable[[bool], object]) -> None:
        """Call it once the program has started. It returns when the terminal is closed."""
        if terminal := self._terminal:
            terminal.attend(freeze)

    def close_terminal(self, root: Path | None = None, status: int | None = None) -> list[Record]:
        """Returns its turns. `status` is the program's, if that has ended."""
        if (terminal := self._terminal) is None:
            return []
        try:
            terminal.close(status)
        finally:
            self._terminal = None
        return terminal.records

    @property
    def has_terminal(self) -> bool:
        return self._terminal is not None

    def start_once(self, request: Request, buffers: Buffers | None = None) -> StartedRun | Record:
        """Start a run for a button that may be pressed twice. The first run serves while it is running or open."""
        with self._starting_once:
            key = (request.root, request.conversation, request.path, request.prompt, request.comments)
            if (twin := self._started_once.get(key)) and (run := self._runner.live(twin)):
                return run
            if twin and (record := self.host.store.get(twin)) and record.status in OPEN:
                return record
            started = self.start(request, buffers)
            self._started_once[key] = started.record.id
            return started

    def start_race(self, request: Request, backends: Sequence[str], buffers: Buffers | None = None) -> StartedRun:
        return self._start(request, race.race(self._runner, backends), buffers)

    def start_team(
        self,
        root: Path,
        file: Path,
        inputs: Mapping[str, Any],
        review: Review | None,
        trust_file: bool,
        buffers: Buffers | None = None,
    ) -> StartedRun:
        from patchbay.teams.team import team_run

        return self._start(*team_run(self._runner, root, file, inputs, review, trust_file), buffers)

    def team_inputs(self, root: Path, file: Path) -> dict[str, str | None]:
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
        branch: str | None = None,
        line_comments: Sequence[LineComment] = (),
        force: bool = False,
        is_attended: bool = False,
        is_detached: bool = False,
    ) -> StartedRun:
        """Without `review`, it is reviewed as the earlier run was, or else as the settings say.

        With `force`, the agent may change lines that the user has typed since.
        """
        request = refinement(self.host, earlier, feedback, comment, line_comments, backend, branch)
        review = review or (request.review if review_as_before else None)
        request = replace(request, review=review, overwrites_typing=force, is_attended=is_attended)
        return self._start(replace(request, is_detached=is_detached), self._work_to_refine(request), buffers)

    def steer(
        self, record: Record, text: str, is_attended: bool = False, files: Sequence[str] = ()
    ) -> StartedRun | None:
        """The run that has the words: that one, or else the next turn. None if it is not under way here."""
        if not (text := words_for(text, files)).strip():
            raise UsageError("`text` is empty. Say what the agent should know.")
        run = self._runner.live(record.id)
        if self.pass_on(record, text, files):
            return run
        return self._start(next_turn(self.host, record, text, files, is_attended), solve, None)

    def pass_on(self, record: Record, text: str, files: Sequence[str] = ()) -> bool:
        """Whether the run has taken the words, as steering or as its answer."""
        return self._runner.tell(record, {"steering": text, "attachments": files})

    def answer(
        self, record: Record, option: str | None = None, text: str | None = None, question: str | None = None
    ) -> Record:
        """`question` is the id of the one that the user saw, so that a late answer does not reach the next."""
        run = self._runner.live(record.id)
        try:
            if run is None:
                checked_answer(record.id, record.question, Answer(option, text), question)
            if not self._runner.tell(record, {"question": question, "option": option, "text": text}):
                raise PatchbayError(_out_of_reach(record))
        except UsageError:
            raise
        except PatchbayError as error:
            return record.refusing(error.problem)
        return run.record if run else replace(record, question=None)

    def follow(self, record: Record) -> StartedRun | None:
        """That run, if it is under way here. The listener gets what it has said so far, and all that follows."""
        return self._runner.live(record.id)

    def inbox(self, root: Path, everywhere: bool = False) -> list[InboxEntry]:
        self._recover([root])
        return inbox(self.host, [root, *(self.host.store.projects() - {root} if everywhere else ())])

    def mark_read(self, record: Record) -> None:
        self.host.store.set_unread(record.id, False)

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

    def turns(self, root: Path, conversation: str, with_rewound: bool = False) -> list[Record]:
        """Oldest first."""
        turns = self._as_of_now(*turns_of(self.host.store, conversation))
        return [turn for turn in turns if with_rewound or not turn.rewound]

    def rewind(self, record: Record) -> Record:
        return rewind(self.host, record.id)

    def prepare(self, root: Path, folder: str | None = None) -> None:
        """Start a spare agent in the background, for a front end that stays open."""
        prepare_spare(self.host, root, folder)

    def warm_up(self, root: Path, folder: str | None = None) -> None:
        with loading():
            warm_up(self.host, root, folder)

    def watch(self, root: Path) -> None:
        """Tell the listener of stale verdicts from now on, and renew them after a pull."""
        if self._watches.setdefault(root, watch := VerdictWatch(self.host, root)) is watch:
            in_background(watch.follow)

    @property
    def is_busy(self) -> bool:
        return bool(self._runner.runs.by_id) or self.has_terminal

    def cancel(self, record: Record, wait: bool = False) -> Record:
        """Stop the run, or else its check."""
        if run := self._runner.live(record.id):
            run.cancel.stop()
            run.done.wait(None if wait else 0)
            return run.record
        if self.host.checks.cancel(record.id):
            return self.verdict_of(record)
        if not self._runner.tell(record := find_run(self.host, record.id), {"halt": "cancel"}):
            return record.refusing(_out_of_reach(record) if record.status == "running" else f"Run {record.id} is over.")
        while wait and (record := find_run(self.host, record.id)).status == "running":
            self.host.leaving.sleep(_LOOK_AGAIN)
        return record

    def cancel_check(self, root: Path, run: str) -> None:
        self.host.checks.cancel(run)

    def find(self, command: str, run: str | None, roots: Collection[Path], file: Path | None = None) -> Record:
        """The run that is named, or else the newest that the command fits."""
        self._recover(roots)
        if run is not None:
            return self._as_of_now(find_run(self.host, run, roots), is_shown=command == "show")[0]
        try:
            record = default_run(self.host, command, roots, anywhere=file is None, file=file)
            return self._as_of_now(record, is_shown=command == "show")[0]
        except UsageError:
            landed = islice(self.host.store.newest(roots, ["applied"]), 1 if command.startswith("accept") else 0)
            if lost := next((record for record in landed if review.lost_hunks(self.host, record)), None):
                return lost
            raise

    def recent(self, roots: Collection[Path], limit: int) -> list[Record]:
        self._recover(roots)
        return self._as_of_now(*islice(self.host.store.newest(roots), limit))

    def sides(self, record: Record, path: str, as_base64: bool = False) -> FileSides:
        return sides_of(self.host, record, path, as_base64)

    def texts(self, record: Record) -> dict[str, tuple[str | None, str | None]]:
        return texts_by_path(self.host, record)

    def drawn(self, record: Record) -> str:
        """Its change as a diff for reading, with the hunks' numbers."""
        return proposal_to_show(self.host, record).drawn()

    def hunks_in_conflict(self, record: Record, path: str) -> list[int]:
        return review.hunks_in_conflict(self.host, record, path)

    def chosen_hunks(self, record: Record, hunks: Sequence[int] | None, path: str | None) -> Sequence[int] | None:
        """The ids among `hunks` that are in that file. None stands for all."""
        review.check_hunks(record, hunks)
        if path is None:
            return hunks
        if path not in record.files_changed:
            raise UsageError(unknown("`path`", path, record.files_changed))
        path = next((hunk.path for hunk in record.hunks if hunk.kind == "rename" and hunk.old_text == path), path)
        in_file = [hunk.id for hunk in record.hunks if hunk.path == path]
        return [hunk for hunk in in_file if hunks is None or hunk in hunks]

    def accept(
        self,
        record: Record,
        hunks: Collection[int] | None = None,
        *,
        force: bool = False,
        keep_both: bool = False,
        overwrite: bool = False,
        revision: int | None = None,
        branch: str | None = None,
    ) -> Record:
        """`revision` is the one that the user saw. To accept a race's candidate is to choose it first.

        The keywords are those of the command, so that a remedy's argument can be passed on as it is.
        """
        on_conflict: review.OnConflict = "keep_both" if keep_both else "overwrite" if overwrite else "refuse"
        if race.is_candidate(self.host, record):
            record, revision = race.choose(self.host, record.id, force), None
            if record.error:
                return record
        return onto_branch.accept(self.host, record.id, hunks, force, on_conflict, revision, branch)

    def open_proposals(self, root: Path) -> list[Record]:
        """Oldest first."""
        self._recover([root])
        return open_proposals(self.host, root)

    def together(
        self, records: Sequence[Record], accepts: bool, branch: str | None = None, shown: Mapping[str, int | None] = {}
    ) -> list[Record]:
        """Check those with the same base as one change, in their order. On a branch, each lands by a checked commit.

        `shown` has, by run, the revision that the user saw.
        """
        if len({record.project for record in records}) > 1:
            raise UsageError("Those runs belong to several projects. Name the runs of one.")
        by_id, by_base, replies = {one.id: one for one in records}, dict[str | None, list[str]](), dict[str, Record]()
        for run, record in by_id.items():
            by_base.setdefault(branch_of(record) if branch is None else branch, []).append(run)
        for base, runs in by_base.items():
            if accepts and base is not None:
                replies |= {run: self.accept(by_id[run], revision=shown.get(run), branch=branch) for run in runs}
            else:
                checked = check_together(self.host, {run: shown.get(run) if accepts else None for run in runs}, accepts)
                replies |= {record.id: record for record in checked}
        return [replies[run] for run in by_id]

    def try_out(self, record: Record, follow: bool = False) -> Record:
        return review.try_out(self.host, record.id, follow)

    def lift(self, record: Record, force: bool = False) -> Record:
        return review.lift(self.host, record.id, force)

    def reject(
        self, record: Record, hunks: Collection[int] | None = None, revision: int | None = None, only_new: bool = False
    ) -> Record:
        """With `only_new`, the one hunk goes back to what the turn before had proposed there."""
        hunk = next((hunk for hunk in record.hunks if only_new and hunk.id in (hunks or ())), None)
        if hunk and (text := with_earlier_round(self.host, record, hunk)) is not None:
            return self.amend(record, hunk.path, text, revision)
        return review.reject(self.host, record.id, hunks, revision)

    def reopen(self, record: Record, hunks: Collection[int] | None = None) -> Record:
        return review.reopen(self.host, record.id, hunks)

    def propose_set_aside(self, record: Record) -> StartedRun:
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
            PresentText.of(self.host, record).once_landed(record)  # A conflict leaves the last verdict as it is.
        except PatchbayError as error:
            return record.refusing(error.problem)
        record.failure = record.failure if record.outcome != "completed" else None
        start_checking(self.host, record)
        check_proposal(self.host, record, Urgency.ASKED, self.host.leaving)
        return record

    def verdict_of(self, record: Record) -> Record:
        """The record once its check, in whichever process that runs, has come to an end."""
        while (record := find_run(self.host, record.id)).verification and record.verification.state == "running":
            self.host.leaving.sleep(_LOOK_AGAIN)
        return self._as_of_now(record)[0]

    def undo(self, record: Record, hunks: Collection[int] | None = None) -> Record:
        return review.undo(self.host, record.id, hunks)

    def redo(self, record: Record) -> Record:
        return review.redo(self.host, record.id)

    def choose(self, candidate: Record) -> Record:
        return race.choose(self.host, candidate.id)

    def finish(self, root: Path, options: FinishOptions, check: FinishCheck = "first") -> FinishReport:
        return finish_checked(self.host, root, options, check)

    def check_commit(self, root: Path, run: str) -> bool:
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

    def leave(self) -> None:
        """The client has gone. What it waited for is dropped, and its runs go on unless its settings say otherwise."""
        self._runner.leave()
        self.close_terminal()

    def close(self) -> None:
        """Cancel the runs, and let the landings and commits that are under way come to their end."""
        self.close_terminal()
        self._runner.runs.stop_all()
        self.host.leaving.stop()
        self.host.checks.close()
        self.host.conversations.close()
        wait_before_exit(_FOR_LANDINGS_AT_EXIT)

    def _as_of_now(self, *records: Record, is_shown: bool = True) -> list[Record]:
        if interrupted := [record for record in records if record.status == "interrupted"]:
            rescue(self.host)  # Its engine may have died since the last look.
            for record in interrupted:
                self.host.store.catch_up(record)
        renew_verdicts(self.host, records)
        renew_clashes(self.host, records if is_shown else ())
        return list(records)

    def _start(self, request: Request, work: Work, buffers: Buffers | None) -> StartedRun:
        return self._runner.start(request, work, buffers)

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


def _out_of_reach(record: Record) -> str:
    return f"Run {record.id} belongs to a Python script or to another machine, so it cannot be reached from here."
