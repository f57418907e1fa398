"""What passes between the user and the agent of one run: questions, answers and steering."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Literal, NamedTuple

from patchbay.backends.interface import PermissionRequest, User
from patchbay.errors import PatchbayError, Problem, UsageError, unknown
from patchbay.process.cancel import Cancel
from patchbay.records import AnswerOption, Question, QuestionKind
from patchbay.runs.host import Message
from patchbay.runs.talking.attachments import Attachments
from patchbay.settings.trust import allow_for_check
from patchbay.text.printable import printable, with_controls_shown
from patchbay.tools.commands import Ruling

if TYPE_CHECKING:
    from patchbay.runs.run import Run

_GO_ON = "Go on as best you can without it"
_FOLLOWS = "(The attachment comes with the next message. End your turn if you need it.)"
_REMARK_KEPT = 16_000  # Characters. The record is sent on every change.
_PLAN_OPTIONS: list[AnswerOption] = [{"id": "approve", "label": "Carry it out"}, {"id": "reject", "label": "Not now"}]

AttachmentReader = Callable[[str, Sequence[str]], Attachments]


class Answer(NamedTuple):
    option: str | None = None
    text: str | None = None


class UserDialogue(User):
    """The agent's threads call what it has of `User`, and the front end's threads call the rest."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self.changed = run.changed  # It guards the fields.
        self._numbers = itertools.count(1)
        self._is_asking = False  # Questions are put one at a time.
        self._answer: Answer | None = None
        self._allowed_in_this_turn: set[str] = set()  # Only hosts: an installation makes many connections.
        self._steering: list[str] = []
        self._quoted: dict[str, str] = {}  # The attached text that goes with some words.
        self._read_attachments: AttachmentReader | None = None
        self._for_next_turn: list[str] = []  # Words whose attachments only that can take.
        self._files: dict[str, Sequence[str]] = {}  # Those that came with some words.
        self._on_steering: list[Callable[[], object]] = []
        self.is_over = False

    def permit(self, request: PermissionRequest, withdrawn: Cancel | None = None) -> Ruling:
        run, mode = self._run, self._run.settings.permissions
        if mode == "allow" or (mode == "ask" and self._is_always_allowed(request)):
            return Ruling("allow")
        if mode == "deny" or not run.request.is_attended:
            reason = "`permissions` is deny" if mode == "deny" else f"nobody could be asked, and {request.refusal}"
            run.warn(f"The agent was refused {request.scope[:300]}, because {reason}.")
            return Ruling("deny", f"{reason}. {_GO_ON}")
        scopes = {"allow_always": request.scope, "allow_prefix": request.wider_scope}
        labels = {
            "allow": "Allow in this turn" if request.hosts else "Allow once",
            **{name: f"Allow in this conversation {scope}" for name, scope in scopes.items() if scope},
            **({"allow_project": f"Allow in this project {request.scope}"} if request.hosts else {}),
            "deny": "Deny",
        }
        options: list[AnswerOption] = [
            {"id": name, "label": with_controls_shown(text)} for name, text in labels.items()
        ]
        with self._floor(withdrawn):
            if self._is_always_allowed(request):  # By the answer to the question before it.
                return Ruling("allow")
            answer = self._put("permission", with_controls_shown(request.text), options, withdrawn) or Answer()
            if answer.option == "allow_project":
                allow_for_check(run.request.root, {"allow.hosts": request.hosts})
            if answer.option in scopes:
                run.record.always_allowed.append(scopes[answer.option])
            elif request.hosts and answer.option not in (None, "deny"):
                self._allowed_in_this_turn.add(request.scope)
        if answer.option not in (None, "deny"):
            return Ruling("allow")
        if request.hosts and answer == Answer():
            run.warn(f"The agent went on without {request.scope}, before you had answered. See allow.hosts.")
        if answer.text:
            self.note("user", answer.text)
        return Ruling("deny", f"the user said no, and: {answer.text}" if answer.text else f"the user said no. {_GO_ON}")

    def ask(
        self, question: str, options: Sequence[str] = (), withdrawn: Cancel | None = None, several: bool = False
    ) -> str | None:
        self.note("agent", "\n".join([question, *(f"- {option}" for option in options)]))
        labels = {str(number): label for number, label in enumerate(options, 1)}
        shown: list[AnswerOption] = [{"id": name, "label": printable(label)} for name, label in labels.items()]
        with self._floor(withdrawn):
            answer = self._put("choice" if options else "text", printable(question), shown, withdrawn, several)
        if answer is None:
            return None
        words = "\n".join(filter(None, [labels.get(answer.option or ""), answer.text]))
        self.note("user", words)
        return words + self._quoted.get(answer.text or "", "")

    def review_plan(self, plan: str) -> Answer | None:
        """None if nobody can answer."""
        with self._floor(None):
            return self._put("plan", printable(plan), _PLAN_OPTIONS, None)

    @property
    def has_steering(self) -> bool:
        return bool(self._steering or self._for_next_turn)

    def take_steering(self) -> list[str]:
        with self.changed:
            taken, self._steering = self._steering, []
        for text in taken:
            self.note("user", text)
        return [text + self._quoted.get(text, "") for text in taken]

    def return_steering(self, messages: Sequence[str]) -> None:
        with self.changed:
            as_typed = {text + quoted: text for text, quoted in self._quoted.items()}
            self._steering[:0] = messages = [as_typed.get(text, text) for text in messages]
            said = self._run.record.dialogue
            for text in (text[:_REMARK_KEPT] for text in messages):
                del said[max(at for at, remark in enumerate(said) if remark == {"speaker": "user", "text": text})]

    @contextmanager
    def on_steering(self, callback: Callable[[], object]) -> Iterator[None]:
        with self.changed:
            self._on_steering.append(callback)
            is_waiting = bool(self._steering)
        try:
            if is_waiting:
                callback()
            yield
        finally:
            with self.changed:
                self._on_steering.remove(callback)

    def note(self, speaker: Literal["user", "agent"], text: str) -> None:
        run = self._run
        run.record.dialogue.append({"speaker": speaker, "text": text[:_REMARK_KEPT]})
        if speaker == "user" and len(run.record.dialogue) > 1:  # A client shows it between the agent's steps.
            run.flush()
            run.host.publish(run.record)

    def take(self, message: Message) -> bool:
        """False if it comes too late. Raises as `answer` does."""
        match message:
            case {"steering": str(text)}:
                return self.steer(text, message.get("attachments", ()))
            case {"question": question, "option": option, "text": text}:
                self.answer(Answer(option, text), question)
            case {"halt": "cancel"}:
                self._run.cancel.stop()
            case {"halt": "new prompt"}:
                self.make_way()
        return True

    def answer(self, answer: Answer, question: str | None = None) -> None:
        """Raises UsageError for an answer that does not fit, and PatchbayError for one that comes too late."""
        with self.changed:
            self._answer = checked_answer(self._run.record.id, self._run.record.question, answer, question)
            self._run.record.question = None
            self._run.host.listener.changed(self._run.record)  # Whoever answered must not see it open afterwards.
            self.changed.notify_all()

    @contextmanager
    def reading_attachments(self, reader: AttachmentReader) -> Iterator[None]:
        """For the time in which an agent is at work."""
        self._read_attachments = reader
        try:
            yield
        finally:
            self._read_attachments = None

    def steer(self, text: str, files: Sequence[str] = ()) -> bool:
        """False if the run has ended. Words answer a question that is open; they never allow or approve.

        Attached text goes with them. No agent takes an image during a turn, so one makes them the next turn.
        """
        attached = read(text, files) if (read := self._read_attachments) else None
        with self.changed:
            if self.is_over:
                return False
            self._files[text] = [*self._files.get(text, ()), *files]
            if is_for_later := bool(attached.images if attached else files):
                self._for_next_turn.append(text)
            elif attached and attached.texts:
                self._quoted[text] = "".join(f"\n\n{quoted}" for quoted in attached.texts.values())
            if question := self._run.record.question:
                words = text if not is_for_later else None if question.kind == "plan" else f"{text}\n{_FOLLOWS}"
                self.answer(Answer({"permission": "deny", "plan": "reject"}.get(question.kind), words))
                return True
            self._steering += [] if is_for_later else [text]
            callbacks = list(self._on_steering)
        for callback in callbacks:
            callback()
        return True

    def make_way(self) -> None:
        """A new prompt in the conversation withdraws an open question. What the run has done so far is kept."""
        with self.changed:
            if (question := self._run.record.question) is None:
                return
            if question.kind == "plan":
                self.answer(Answer("reject"))
                return
        self._run.warn(Problem("question_withdrawn", "You gave a new prompt, so its question was withdrawn."))
        self._run.cancel.stop()

    def close(self) -> tuple[str, tuple[str, ...]]:
        """Returns the steering that came too late, and its attachments."""
        with self.changed:
            self.is_over, self._run.record.question = True, None
            self.changed.notify_all()
            late, self._steering, self._for_next_turn = [*self._steering, *self._for_next_turn], [], []
        return "\n\n".join(late), tuple(file for text in late for file in self._files.get(text, ()))

    def _is_always_allowed(self, request: PermissionRequest) -> bool:
        turns = (*self._run.earlier_turns, self._run.record)
        allowed = self._allowed_in_this_turn.union(*(turn.always_allowed for turn in turns if not turn.rewound))
        return request.scope in allowed or request.wider_scope in allowed

    @contextmanager
    def _floor(self, withdrawn: Cancel | None) -> Iterator[None]:
        """Wait until no other question is open. The run's time stands still from here on."""
        run = self._run
        with ExitStack() as stack:
            stack.enter_context(run.timeout_paused())
            for cancel in filter(None, [run.cancel, withdrawn]):
                stack.enter_context(cancel.on_stop(self._wake))
            with self.changed:
                self.changed.wait_for(lambda: not self._is_asking)
                self._is_asking = True
            try:
                yield
            finally:
                with self.changed:
                    self._is_asking = False
                    self.changed.notify_all()

    def _put(
        self,
        kind: QuestionKind,
        text: str,
        options: list[AnswerOption],
        withdrawn: Cancel | None,
        several: bool = False,
    ) -> Answer | None:
        run, record = self._run, self._run.record

        def is_moot() -> bool:
            return self.is_over or any(cancel and cancel.reason for cancel in (run.cancel, withdrawn))

        run.cancel.check()
        run.flush()
        with self.changed:
            if is_moot() or not run.request.is_attended:
                return None
            name = f"{record.id}-{next(self._numbers)}"
            self._answer, record.question = None, Question(name, kind, text, options, several)
            run.log.line(f"== Asked: {text}")
            try:
                run.host.publish(record)
                self.changed.notify_all()
                self.changed.wait_for(lambda: self._answer is not None or is_moot())
            finally:
                record.question = None
            if not self.is_over:
                run.host.publish(record)
        run.cancel.check()
        return self._answer

    def _wake(self) -> None:
        with self.changed:
            self.changed.notify_all()


def checked_answer(run: str, open_question: Question | None, answer: Answer, question: str | None) -> Answer:
    option, text = answer.option, answer.text if answer.text and answer.text.strip() else None
    if option is None and text is None:
        raise UsageError("Give an `option`, or `text`.")
    if open_question is None or question not in (None, open_question.id):
        advice = "Answer the one that is open now." if open_question else "To say more, steer it or give a prompt."
        raise PatchbayError(f"That question of run {run} is no longer open, or there was none. {advice}")
    ids = {each["label"]: each["id"] for each in open_question.options}
    ids |= {name: name for name in ids.values()}
    if option is not None and option not in ids:
        raise UsageError(unknown("`option`", option, dict.fromkeys(ids.values())))
    return Answer(option and ids[option], text)
