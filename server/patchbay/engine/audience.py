"""Who hears what. A client that joins in mid-run gets what was said so far, and if none is there, the user is told."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from functools import partial

from patchbay.engine.wire import Greeting, Peer, pack
from patchbay.process.background import in_background
from patchbay.records import OutputKind, Record
from patchbay.runs.listener import Listener
from patchbay.runs.run import Run
from patchbay.service.notices import tell_the_user
from patchbay.service.readiness import prepare_spare


@dataclass(eq=False)
class Member:
    peer: Peer
    greeting: Greeting
    followed: set[str] = field(default_factory=set)  # The conversations of others that it shows.


@dataclass
class _UnderWay:
    run: Run
    starter: Member
    conversation: str  # For a part of a race or a team, that of the whole.
    context: Context = field(default_factory=copy_context)  # Its caller's, whose desktop gets the notices.
    said: list[bytes] = field(default_factory=list)
    stage: bytes | None = None
    noticed: str | None = None  # The question that the user has been told of.


class Audience:
    def __init__(self, live_run: Callable[[str], Run | None]) -> None:
        self._live_run, self._lock = live_run, threading.Lock()
        self._members: list[Member] = []
        self._runs: dict[str, _UnderWay] = {}

    def join(self, member: Member) -> None:
        with self._lock:
            self._members.append(member)
            for going in self._runs.values() if member.greeting.shows_all else ():
                self._replay(member, going)

    def follow(self, member: Member, run: str) -> None:
        with self._lock:
            if (whole := self._runs.get(run)) and not self._hears(member, whole.starter, whole):
                member.followed.add(whole.conversation)
                for going in (one for one in self._runs.values() if one.conversation == whole.conversation):
                    self._replay(member, going)

    def leave(self, member: Member) -> None:
        with self._lock:
            self._members.remove(member)
            for going in self._runs.values():
                self._mind_question(going)

    def changed(self, origin: Member, record: Record) -> None:
        with self._lock:
            if record.id not in self._runs and (run := self._live_run(record.id)):
                whole = self._runs.get(record.parent or "")
                self._runs[record.id] = _UnderWay(run, origin, whole.conversation if whole else record.conversation)
            self._send(origin, record.id, "changed", record)
            if going := self._runs.get(record.id):
                self._mind_question(going)

    def output(self, origin: Member, run: str, kind: OutputKind, text: str) -> None:
        with self._lock:
            message = self._send(origin, run, "output", run, kind, text)
            if going := self._runs.get(run):
                going.said.append(message)

    def stage(self, origin: Member, run: str, text: str) -> None:
        with self._lock:
            message = self._send(origin, run, "stage", run, text)
            if going := self._runs.get(run):
                going.stage = message

    def notice(self, origin: Member, run: str, text: str) -> None:
        """It is for the client that it concerns. Only if that has left do the editors get it."""
        with self._lock:
            going, is_there = self._runs.get(run), origin in self._members
            for member in self._members:
                is_following = going is not None and going.conversation in member.followed
                if member is origin or is_following or (member.greeting.shows_all and not is_there):
                    member.peer.send(pack("event", "notice", run, text))

    def ended(self, origin: Member, record: Record, follow_up: str | None) -> None:
        with self._lock:
            going = self._runs.get(record.id)
            if going and not (record.parent or follow_up or record.outcome == "cancelled"):
                is_watched = self._is_watched(going) or (
                    going.run.record.in_terminal and going.starter in self._members
                )
                going.run.host.store.set_unread(record.id, not is_watched)
                if not (is_watched or self._has_editor()):
                    self._tell_the_user(going)
            self._send(origin, record.id, "ended", record, follow_up)
            self._runs.pop(record.id, None)
        if going and record.outcome == "completed" and not (record.parent or record.in_terminal):
            request = going.run.request
            if origin.greeting.stays_open or not request.backend:  # The spare is of the configured backend.
                going.context.run(in_background, partial(prepare_spare, going.run.host, request.root, request.folder))

    def _send(self, origin: Member, run: str, *event: object) -> bytes:
        message, going = pack("event", *event), self._runs.get(run)
        for member in self._members:
            if self._hears(member, origin, going) if run else member is origin:
                member.peer.send(message)
        return message

    def _hears(self, member: Member, origin: Member, going: _UnderWay | None) -> bool:
        is_its_own = going is not None and (member is going.starter or going.conversation in member.followed)
        return member is origin or member.greeting.shows_all or is_its_own

    def _replay(self, member: Member, going: _UnderWay) -> None:
        for message in filter(None, [pack("event", "changed", going.run.record), *going.said, going.stage]):
            member.peer.send(message)

    def _is_watched(self, going: _UnderWay) -> bool:
        """Whether a client waits for that very run."""
        client = going.run.record.client
        return any(one.greeting.name == client or going.conversation in one.followed for one in self._members)

    def _has_editor(self) -> bool:
        return any(member.greeting.shows_all for member in self._members)

    def _mind_question(self, going: _UnderWay) -> None:
        question = going.run.record.question
        if question and question.id != going.noticed and not (self._is_watched(going) or self._has_editor()):
            going.noticed = question.id
            self._tell_the_user(going)

    def _tell_the_user(self, going: _UnderWay) -> None:
        run = going.run
        tell = partial(tell_the_user, run.host, run.settings, run.request.root, going.conversation)
        going.context.run(in_background, tell, finish_before_exit=True)


class Broadcast(Listener):
    """The listener of one client's service."""

    def __init__(self, audience: Audience, origin: Member) -> None:
        for event in ("changed", "output", "stage", "notice", "ended"):
            setattr(self, event, partial(getattr(audience, event), origin))
