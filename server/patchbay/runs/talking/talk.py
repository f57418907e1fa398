"""One backend's turns in a conversation. Each takes an input and gives a result, and writes no record.

A prompt is short for an agent that remembers the conversation, and retells it for any other.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from patchbay.backends.interface import AttachedImage, Turn
from patchbay.errors import PatchbayError
from patchbay.records import FileChange, Record
from patchbay.runs import prompt
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.check import check_line
from patchbay.runs.request import Request
from patchbay.runs.run import TurnResult
from patchbay.runs.talking.live import Conversation
from patchbay.runs.talking.turn_input import TurnInput
from patchbay.store.tables import Memory
from patchbay.text.models.quoting import fenced
from patchbay.text.printable import printable
from patchbay.workspace.copy import ABOUT_THE_COPY, Copy

_HISTORY_TOLD, _REPLY_TOLD = 120_000, 24_000  # Characters.
_SLASH_COMMAND = re.compile(r"/[\w:.-]+(\s|$)")


class Talk:
    def __init__(self, run: str, given: TurnInput, conversation: Conversation, copy: Copy, author: Assignment) -> None:
        self._run, self._copy, self.author = run, copy, author
        memory = given.memory if given.memory and given.memory.backend == author.name else None
        self._resume = memory.resume if memory else None
        self._seen = memory.seen if memory else {}
        self._agent = conversation.agent_for(author.backend, author.workplace(copy), given.follows, run)

    @property
    def memory(self) -> Memory | None:
        """What the next run can go on from, however this one ends."""
        resume = self.author.remembered
        return Memory(self._run, self.author.name, resume, self._seen) if resume else None

    def turn(
        self,
        given: TurnInput,
        follow_up: FollowUp | None,
        so_far: Sequence[FileChange],
        debug: bool,
        has_fallback: bool,
    ) -> TurnResult:
        """`so_far` is the copy's changes before the turn."""
        turn, seen = _briefed(given, follow_up, self.author, self._copy, self._seen if self._resume else {})
        turn = replace(turn, resume=self._resume, debug=debug, has_fallback=has_fallback)
        turn = replace(turn, instructions_near=partial(self._instructions_near, seen))
        result = self.author.work(self._agent, self._copy, turn, so_far)
        self._resume, self._seen = self.author.remembered, self._seen if result.error else seen
        return result

    def _instructions_near(self, seen: dict[str, str], path: str) -> str:
        found: dict[str, str] = {}
        with suppress(PatchbayError):
            found = _by_subject(self.author.instructions(self._copy, self._copy.resolve(path)))
        new = {subject: text for subject, text in found.items() if subject not in seen}
        seen.update((subject, _digest(text)) for subject, text in new.items())
        return "\n\n".join(new.values())


@dataclass(frozen=True)
class FollowUp:
    """Words for an agent that has already had a turn in this run, such as the objection that calls for a repair."""

    words: str
    so_far: Record


def _briefed(
    given: TurnInput, follow_up: FollowUp | None, author: Assignment, copy: Copy, seen: Mapping[str, str]
) -> tuple[Turn, dict[str, str]]:
    """The turn for an agent that has `seen` those subjects, and what it will have seen afterwards."""
    request, words, news = given.request, follow_up.words if follow_up else None, given.news
    if given.selection and not request.is_refinement:
        request = replace(request, selection=given.selection)
    lasting, files = dict(_lasting(given, author, copy)), _files(request, given, copy) | dict(given.material)
    known = {subject: _digest(text) for subject, text in {**lasting, **files, **news}.items()}
    # An agent that cannot take them has been handed the conversation, and the user has been told.
    images, earlier = (
        [*each.images] if author.backend.takes_images else [] for each in (given.attached, given.attached_earlier)
    )
    known |= dict.fromkeys(map(_subject_of, images), "")
    place = [*prompt.about_the_place(request)]
    if author.backend.asks_permission and (check := check_line(given.verify)):
        place.append(f"You may run the project's check, exactly so:\n{fenced(check)}")

    def composed(seen: Mapping[str, str]) -> str:
        new = {subject for subject, digest in known.items() if seen.get(subject) != digest}
        context = [files[name] if name in new else f"The {name} is as you were last shown it." for name in files]
        context += [*place, *(lasting[subject] for subject in lasting if subject in new)]
        told = [*(news[subject] for subject in news if subject in new), *given.inheritance.notes]
        return prompt.task_prompt(request, context, [words] if words else [], [] if words and seen else told)

    turns = list(given.earlier_turns)
    if follow_up:  # Its own prompt is the task.
        turns.append(replace(follow_up.so_far, dialogue=follow_up.so_far.dialogue[1:], prompt=""))
    told, quoted = _retold(turns), given.attached_earlier.texts
    parts = ("The conversation so far", told), ("Attached to it, as they were then", "\n\n".join(quoted.values()))
    history = f"{prompt.sections(*parts)}\n" if told or quoted else ""
    is_a_new_prompt = not (words or request.is_refinement)
    is_command = is_a_new_prompt and _SLASH_COMMAND.match(request.prompt)
    turn = replace(
        author.turn(copy, composed(seen)),
        selection=None if follow_up else given.selection,  # Its lines have moved by the second turn.
        retold=history + composed({}),
        lasting="\n\n".join(lasting.values()),
        task="\n".join(filter(None, [request.prompt, *map(printable, request.diagnostics), *request.feedback, words])),
        background={"conversation so far": told and prompt.sections(parts[0]).strip(), **lasting}
        | {f"earlier attachment {name}": text for name, text in quoted.items()}
        | {f"news ({subject})": text for subject, text in news.items()}
        | dict(reversed(files.items())),
        images=[image for image in images if is_a_new_prompt or _subject_of(image) not in seen],
        earlier_images=[*earlier, *(image for image in images if not is_a_new_prompt and _subject_of(image) in seen)],
        may_go_on=given.may_go_on,
        slash_command=request.prompt if is_command else None,
    )
    # A command reaches the agent without the rest of the prompt, and may clear its memory.
    return turn, {} if is_command else {**seen, **known}


def _files(request: Request, given: TurnInput, copy: Copy) -> dict[str, str]:
    quoted = {str(request.path): text for text in prompt.quoted_file(request, copy)}
    return {f"file {name}": text for name, text in (quoted | given.attached.texts).items()}


def _lasting(given: TurnInput, author: Assignment, copy: Copy) -> Iterator[tuple[str, str]]:
    yield from _by_subject(author.instructions(copy)).items()
    if folder := given.request.folder:
        yield "folder", prompt.about_the_folder(folder, author.backend.starts_in_users_folder)
    if author.backend.needs_folder:
        copy.folder()  # Only then is it known what git there lacks.
        yield "copy", ABOUT_THE_COPY
    if note := copy.note_on_git:
        yield "note on git", f"The user is told this about the copy that you work in: {printable(note)}"
    if given.plan:
        yield "plan", f"The plan that the user approved:\n{fenced(given.plan)}"


def _by_subject(instructions: Mapping[str, str]) -> dict[str, str]:
    return {f"instructions in {path}": text for path, text in instructions.items()}


def _retold(turns: Sequence[Record]) -> str:
    """The latest turns, as many as there is room for, and always the first prompt."""
    told, room = list[str](), _HISTORY_TOLD
    for turn in reversed(turns):
        told.append(_told(turn))
        if (room := room - len(told[-1])) < 0:
            break
    if left_out := len(turns) - len(told):
        first = fenced(turns[0].prompt[:_REPLY_TOLD])
        told.append(f"The user began with:\n{first}\n\n({left_out} early turns are left out here.)")
    return "\n\n".join(filter(None, reversed(told)))


def _told(turn: Record) -> str:
    said = [(remark["speaker"], remark["text"]) for remark in turn.dialogue] or [("user", turn.prompt[:_REPLY_TOLD])]
    said.append(("agent", turn.output[-_REPLY_TOLD:]))
    parts = [f"The {speaker}:\n{fenced(printable(text).strip())}" for speaker, text in said if text.strip()]
    if turn.files_changed:
        parts.append(f"That turn's change was to {', '.join(turn.files_changed)[:1000]}.")
    if turn.outcome not in ("completed", "running"):
        parts.append("That turn broke off before its end.")
    return "\n\n".join(parts)


def _subject_of(image: AttachedImage) -> str:
    return f"image {image.name}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
