"""What each conversation needs of the user, most urgent first."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from patchbay.errors import PatchbayError
from patchbay.records import BROKEN_OFF, OPEN, Record
from patchbay.runs.deciding.session import unfinished
from patchbay.runs.host import Host
from patchbay.service.replies import URGENCY, InboxEntry, Need
from patchbay.text.subjects import subject_from, subject_of_follow_up

_NEEDS = {"answer": "needs an answer", "review": "ready for review", "finish": "ready to commit", None: "working"}
_BY_STATUS = {
    "answered": "has answered", "no_change": "changed nothing", "conflict": "has a conflict", "failed": "has failed",
    "cancelled": "was cancelled", "interrupted": "was interrupted",
}  # fmt: skip
_BY_VERDICT = {"failed": "check failed", "not_checked": "not checked"}
_BY_REFUSAL = {"fails_together": "fails with the others", "check_fails": "fails on its branch"}


def inbox(host: Host, roots: Collection[Path]) -> list[InboxEntry]:
    """Among equals, the one that has waited longest comes first."""
    store, found = host.store, dict[str, tuple[Need | None, Record, Record]]()
    for need, record in sorted(_needs(host, roots), key=lambda pair: (URGENCY.index(pair[0]), -pair[1].started)):
        whole = (store.get(record.parent) if record.parent else None) or record
        found.setdefault(whole.conversation, (need, record, whole))
    trials = (store.get(trial.run) for root in roots for trial in store.landings.in_state(root, "tried"))
    tried = {record.conversation: record for record in trials if record}
    found |= {name: ("review", record, record) for name, record in tried.items() if name not in found}
    for record in store.newest(roots, ["running"]):  # What an earlier turn left is being worked on again.
        if record.parent is None and found.get(record.conversation, ("",))[0] != "answer":
            found[record.conversation] = None, record, record
    listed = sorted(found.values(), key=lambda one: (URGENCY.index(one[0]), one[1].started))
    titles = _titles(host, [whole for _, _, whole in listed])
    return [
        InboxEntry(
            conversation=whole.conversation,
            run=record.id,
            title=title,
            needs=need,
            state=_in_words(need, record),
            status=record.status,
            backend=record.backend,
            project=record.project,
            tried=whole.conversation in tried,
            onto=record.onto,
            clashes=[clash["run"] for clash in record.clashes],
        )
        for (need, record, whole), title in zip(listed, titles, strict=True)
    ]


def _needs(host: Host, roots: Collection[Path]) -> Iterator[tuple[Need, Record]]:
    store = host.store
    yield from (("answer", record) for record in store.newest(roots, ["running"]) if record.question)
    changes = map(store.get, store.ids(roots, (*OPEN, *BROKEN_OFF), with_change=True))
    yield from (("review", one) for one in changes if one and one.parent is None and one.undecided_ids())
    # An answer or a failure that nobody has seen, unless the conversation has gone on since.
    unread = store.unread().intersection(store.ids(roots, ("answered", "no_change", *BROKEN_OFF)))
    for record in filter(None, map(store.get, unread)):
        if not (record.hunks or record.parent) and store.turns(record.conversation)[-1] == record.id:
            yield "review", record
    for root in roots:
        with suppress(PatchbayError):  # Finishing says what is wrong.
            runs = unfinished(host, root) if store.landings.latest(root, ["session"]) else ()
            yield from (("finish", record) for record in map(store.get, runs) if record)


def _in_words(need: Need | None, record: Record) -> str:
    """It never says "passed": whether a pass still holds takes a look at the project's files."""
    if need == "finish" and record.failure:
        return "was not committed"
    if need != "review":
        return _NEEDS[need]
    verdict = _BY_VERDICT.get(record.verification.state) if record.verification else None
    refusal = _BY_REFUSAL.get(record.failure.code) if record.failure else None
    return _BY_STATUS.get(record.status) or verdict or refusal or _NEEDS[need]


def _titles(host: Host, records: list[Record]) -> list[str]:
    """A conversation goes by its first words. Where two begin alike, their files tell them apart, or else their ids."""
    firsts = [host.store.get(host.store.turns(record.conversation)[0]) or record for record in records]
    titles = [
        subject_of_follow_up(first.prompt, record.message or record.output) or subject_from(first.prompt)
        for first, record in zip(firsts, records, strict=True)
    ]
    files = [
        first.path or next(iter(record.files_changed), None) for first, record in zip(firsts, records, strict=True)
    ]
    for details in (files, [record.conversation for record in records]):
        times, pairs = Counter(titles), list(zip(titles, details, strict=True))
        titles = [
            f"{title} ({detail})" if detail and times[title] > pairs.count((title, detail)) else title
            for title, detail in pairs
        ]
    return titles
