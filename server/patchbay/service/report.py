"""A record in words, for messages, terminals and the head of a diff."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from patchbay.errors import Problem, Remedy
from patchbay.landing.finishing.report import FinishReport
from patchbay.records import Record
from patchbay.service.replies import InboxEntry
from patchbay.text.printable import printable

_ROUNDING = 1e-9  # Dollars.
_TODO_MARKS = {"pending": " ", "in_progress": ">", "completed": "x"}


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def money(cost: float | None) -> str:
    return "unknown" if cost is None else f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:.2f}"


def costs(record: Record) -> str:
    """The turn's cost, and the conversation's where earlier turns have added to it. Empty if nothing was spent."""
    total = record.conversation_cost
    if total and total > (record.cost or 0) + _ROUNDING:
        return f"{money(record.cost)}; conversation {money(total)}"
    return money(record.cost) if record.cost else ""


def headline(record: Record) -> str:
    files = (
        ", ".join(record.files_changed) if len(record.files_changed) <= 3 else count(len(record.files_changed), "file")
    )
    more = "more " if record.hunk_ids("applied") else ""
    said = {
        "running": "waits for your answer" if record.question else "is working",
        "proposed": f"proposes {count(len(record.hunk_ids('pending')), f'{more}hunk')} in {files}",
        "applied": f"changed {files}",
        "no_change": "changed nothing",
        "answered": "answered",
        "failed": "failed",
    }
    status = "proposed" if record.status == "running" and record.undecided_ids() and not record.question else None
    cost = f" ({spent})" if (spent := costs(record)) else ""
    if record.status in said:
        return f"{record.backend} {said[status or record.status]}{cost}."
    return f"Run {record.id} of {record.backend} {'has a' if record.status == 'conflict' else 'is'} {record.status}."


def what_it_needs(entry: InboxEntry) -> str:
    notes = ["being tried"] * entry["tried"] + [f"clashes with {run}" for run in entry["clashes"][:2]]
    return ", ".join([entry["state"], *notes]) + (f" on {entry['onto']}" if entry["onto"] else "")


def ranks_of(record: Record) -> dict[int, str]:
    """Each hunk's position, such as "2 of 3", by its id. An amendment leaves gaps between the ids."""
    return {hunk.id: f"{rank} of {len(record.hunks)}" for rank, hunk in enumerate(record.hunks, 1)}


def findings(record: Record) -> Iterator[str]:
    """What a user should know before accepting, besides the warnings."""
    if (check := record.verification) and (record.status, check.state) != ("rejected", "not_checked"):
        yield check.in_words()
        if check.tests_fail_without and not check.stale:
            yield "Its new tests fail without the rest of the change."
    if record.tried:
        yield "It is being tried in your files."
    for clash in record.clashes:
        yield f"It clashes with run {clash['run']} in {', '.join(clash['paths'][:5])}."
    if record.ignored:
        yield f"Git ignores {', '.join(record.ignored[:20])}, so finishing will ask whether to add that."
    if (feedback := record.feedback) and feedback.validity != "unknown":
        score = "" if feedback.score is None else f" (score {feedback.score:g})"
        yield f"The reviewer {'accepts' if feedback.stop else 'does not accept'} it{score}. {feedback.feedback}".strip()


def telling_output(record: Record) -> str:
    """The output of a check that did not pass, where that says more than its verdict does."""
    check = record.verification
    output = check.output.rstrip() if check else ""
    return output if check and (check.state == "failed" or (check.state == "not_checked" and "\n" in output)) else ""


def doubt_about(record: Record) -> str | None:
    """The verdict on what has landed or still may, unless it is a pass that holds."""
    check = record.verification
    is_of_use = record.hunk_ids("applied") or record.undecided_ids()
    return check.in_words() if check and is_of_use and (check.stale or not check.passed) else None


def remedies_of(record: Record, problem: Problem) -> list[Remedy]:
    """The problem's remedies. Each names its run, so that it still does the same once there are newer ones."""
    return [
        one if one.command == "patchbay.finishSession" else replace(one, argument={"id": record.id, **one.argument})
        for one in problem.remedies
    ]


def todo_list(record: Record) -> str:
    return "\n".join(f"- [{_TODO_MARKS[item['status']]}] {' '.join(item['text'].split())}" for item in record.todo)


def todo_progress(record: Record) -> str | None:
    """The item that the agent is at."""
    done = sum(item["status"] == "completed" for item in record.todo)
    current = next((item for item in record.todo if item["status"] == "in_progress"), None)
    return f"{done + 1} of {len(record.todo)}: {current['text']}" if current else None


def opening_words(record: Record) -> str:
    """What the user began that turn with. A refinement's `prompt` is still that of the task."""
    return next((remark["text"] for remark in record.dialogue if remark["speaker"] == "user"), record.prompt)


def summary_of_several(records: Sequence[Record], accepts: bool) -> str:
    good = sum(not record.error for record in records)
    passed = "passed together" if len({record.onto for record in records}) == 1 else "passed, each with its branch"
    return f"{good} of {count(len(records), 'run')} {'landed' if accepts else passed}."


def finish_summary(done: FinishReport) -> list[str]:
    """Sentences that mention every run which left the session."""
    made = [f"Made {count(len(done.commits), 'commit')} on your branch."] if done.commits else []
    return [*made, *_left_without_commit(done)] or ([] if done.error else ["There is nothing to commit."])


def preview_of(done: FinishReport) -> str:
    """The planned commits as one diff, with their messages as comments."""
    notes = [f"Finishing would make {count(len(done.planned), 'commit')}.", *_left_without_commit(done), done.error]
    commits = (
        f"\n{as_comments([f'Commit {number} of {len(done.planned)}:', commit.message])}{commit.patch}"
        for number, commit in enumerate(done.planned, 1)
    )
    return "".join([as_comments(notes), *commits])


def as_comments(notes: Iterable[str | None]) -> str:
    return "".join(f"# {line}".rstrip() + "\n" for note in notes if note for line in printable(note).splitlines())


def _left_without_commit(done: FinishReport) -> Iterator[str]:
    words = {"discarded": "Taken back or left out", "already_committed": "Committed already"}
    for outcome, said in words.items():
        if runs := [run.id for run in done.runs if run.outcome == outcome]:
            yield f"{said}: run{'s' * (len(runs) > 1)} {', '.join(runs)}."
