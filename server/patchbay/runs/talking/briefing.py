"""The prompts of one run in a conversation: short for an agent that remembers it, and whole for any other."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from patchbay.backends.interface import AttachedImage
from patchbay.records import Record
from patchbay.runs import prompt
from patchbay.runs.assignment import Assignment
from patchbay.runs.checking.check import check_line
from patchbay.runs.jobs.daily import material_for
from patchbay.runs.request import Request
from patchbay.runs.run import Run
from patchbay.runs.talking.attachments import Attachments
from patchbay.runs.talking.continuation import Continuation
from patchbay.text.printable import printable
from patchbay.workspace.copy import Copy

_HISTORY_TOLD, _REPLY_TOLD = 120_000, 24_000  # Characters.
_SLASH_COMMAND = re.compile(r"/[\w:.-]+(\s|$)")


@dataclass(frozen=True)
class Brief:
    """The words of one turn. `seen` is what an agent knows once it has taken them in."""

    prompt: str
    retold: str
    lasting: str
    task: str
    background: Mapping[str, str]
    images: Sequence[AttachedImage]
    slash_command: str | None
    seen: dict[str, str]


class Briefing:
    def __init__(self, run: Run, copy: Copy, earlier: Continuation) -> None:
        self._run, self._copy, self._earlier = run, copy, earlier
        # A wrong attachment, or a job with nothing to work on, fails before any agent starts.
        self._images, self._material = Attachments.of(run.request, copy).images, material_for(run, copy)

    @property
    def has_images(self) -> bool:
        return bool(self._images)

    def drop_images(self) -> None:
        self._images = []

    def brief(self, author: Assignment, seen: Mapping[str, str], words: str | None) -> Brief:
        """`words` follow up on an earlier turn of this run."""
        run, request = self._run, self._run.request
        lasting = dict(self._lasting(author))
        files, news = self._files(), self._earlier.news
        known = {subject: _digest(text) for subject, text in (lasting | files | news).items()}
        known |= dict.fromkeys(map(_subject_of, self._images), "")
        place = [*prompt.about_the_place(request)]
        if author.backend.asks_permission and (check := check_line(run.settings.verify)):
            place.append(f"You may run the project's check, exactly so:\n{prompt.fenced(check)}")

        def composed(seen: Mapping[str, str]) -> str:
            new = {subject for subject, digest in known.items() if seen.get(subject) != digest}
            context = [files[name] if name in new else f"The {name} is as you were last shown it." for name in files]
            context += [*place, *(lasting[subject] for subject in lasting if subject in new)]
            told = [*(news[subject] for subject in news if subject in new), *self._earlier.notes]
            return prompt.task_prompt(request, context, [words] if words else [], [] if words and seen else told)

        turns = [turn for turn in run.earlier_turns if not turn.rewound]
        if words:  # This run has had a turn too. Its own prompt is the task.
            turns.append(replace(run.record, dialogue=run.record.dialogue[1:], prompt=""))
        history = prompt.sections(("The conversation so far", told)) + "\n" if (told := _retold(turns)) else ""
        is_a_new_prompt = not (words or request.is_refinement)
        is_command = is_a_new_prompt and _SLASH_COMMAND.match(request.prompt)
        return Brief(
            prompt=composed(seen),
            retold=history + composed({}),
            lasting="\n\n".join(lasting.values()),
            task="\n".join(
                filter(None, [request.prompt, *map(printable, request.diagnostics), *request.feedback, words])
            ),
            background={"conversation so far": history.strip(), **lasting}
            | {f"news ({subject})": text for subject, text in news.items()}
            | dict(reversed(files.items())),
            images=[image for image in self._images if is_a_new_prompt or _subject_of(image) not in seen],
            slash_command=request.prompt if is_command else None,
            # A command reaches the agent without the rest of the prompt, and may clear its memory.
            seen={} if is_command else {**seen, **known},
        )

    def _files(self) -> dict[str, str]:
        request = self._run.request
        quoted = {str(request.path): text for text in prompt.quoted_file(request, self._copy)}
        attached = Attachments.of(request, self._copy).texts
        return {f"file {name}": text for name, text in (quoted | attached).items()} | self._material

    def _lasting(self, author: Assignment) -> Iterator[tuple[str, str]]:
        for path, text in author.instructions(self._copy).items():
            yield f"instructions in {path}", text
        if author.backend.needs_folder:
            self._copy.folder()  # Only then is it known what git there lacks.
        if note := self._copy.note_on_git:
            yield "note on git", f"The user is told this about the copy that you work in: {printable(note)}"
        turns = (self._run.record, *reversed(self._run.earlier_turns))
        if plan := next((turn.plan for turn in turns if turn.plan and not turn.rewound), None):
            yield "plan", f"The plan that the user approved:\n{prompt.fenced(plan)}"


def opening_words(request: Request) -> str:
    """What the user says with this request."""
    return request.prompt if request.refining_words is None else request.refining_words or "Try that again."


def _retold(turns: Sequence[Record]) -> str:
    """The latest turns, as many as there is room for, and always the first prompt."""
    told, room = list[str](), _HISTORY_TOLD
    for turn in reversed(turns):
        told.append(_told(turn))
        if (room := room - len(told[-1])) < 0:
            break
    if left_out := len(turns) - len(told):
        first = prompt.fenced(turns[0].prompt[:_REPLY_TOLD])
        told.append(f"The user began with:\n{first}\n\n({left_out} early turns are left out here.)")
    return "\n\n".join(filter(None, reversed(told)))


def _told(turn: Record) -> str:
    said = [(remark["speaker"], remark["text"]) for remark in turn.dialogue] or [("user", turn.prompt[:_REPLY_TOLD])]
    said.append(("agent", turn.output[-_REPLY_TOLD:]))
    parts = [f"The {speaker}:\n{prompt.fenced(printable(text).strip())}" for speaker, text in said if text.strip()]
    if turn.files_changed:
        parts.append(f"That turn's change was to {', '.join(turn.files_changed)[:1000]}.")
    if turn.outcome not in ("completed", "running"):
        parts.append("That turn broke off before its end.")
    return "\n\n".join(parts)


def _subject_of(image: AttachedImage) -> str:
    return f"image {image.name}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:24]
