"""A front end's way to the service: each call goes to the engine of the first project that its arguments name.

Only a run or an editor is worth starting an engine for. Any other call is served in this process if there is none, and
so is every call where no engine can start.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast
from weakref import WeakValueDictionary

from patchbay.engine.address import GREETING_SECONDS, Address
from patchbay.engine.control import CannotStart, start_engine, tell_other_engines
from patchbay.engine.editors import TRAITS, buffers_since
from patchbay.engine.wire import Callback, Disconnected, Greeting, Peer, Started
from patchbay.errors import PatchbayError
from patchbay.landing.editor import Editor
from patchbay.process.background import in_background, wait_before_exit
from patchbay.process.caller import Caller
from patchbay.records import Record
from patchbay.runs.listener import Listener, StartedRun

if TYPE_CHECKING:
    from patchbay.service.service import Service

_STARTING = ("start", "start_once", "start_race", "start_team", "refine", "steer", "propose_set_aside", "open_terminal")
_PREPARING = ("prepare", "warm_up")
# They decide nothing, so they can be made again if the engine dies before its reply.
_REPEATABLE = (
    "find", "recent", "conversations", "conversation_named", "turn_in_conversation", "turns", "sides", "texts", "drawn",
    "status", "inbox", "backends", "follow", "verdict_of", "mark_read", "file_saved", "open_proposals",
    "hunks_in_conflict",
)  # fmt: skip
_LOOK_AGAIN = 0.2  # Seconds.
_FOR_LEAVING = 5  # Seconds.
_ENDED_KEPT = 16  # The reply that names a run may come after its end.
_ALONE = "So this process works by itself: its runs end with it, and it sees no other editor."
_OTHER_VERSION = (
    "An engine of another version of Patchbay is at work on this project. You can answer and cancel its runs here, "
    "but the unsaved text of its editors is not seen. Restart them with this version."
)


@dataclass
class Engines:
    """`layers` gives the front end's own settings for a project. `editor` must have a name."""

    listener: Listener = field(default_factory=Listener)
    editor: Editor | None = None
    layers: Callable[[Path], Sequence[Any]] = lambda _: ()
    shows_all: bool = False
    stays_open: bool = False
    has_terminal: bool = False

    def __post_init__(self) -> None:
        self.name, self.since, self.service = os.urandom(6).hex(), time.time(), cast("Service", _Calls(self))
        self._links: dict[Path, _Link] = {}
        self._alone: Service | None = None
        self._lock, self.closed = threading.Lock(), threading.Event()
        if self.editor:
            in_background(self._join_new_engines)

    def attend(self, root: Path) -> None:
        """The editor is open on that project: it joins an engine whenever there is one, and starts none for that."""
        in_background(self._link(root).join_if_there)

    def start_for(self, root: Path) -> None:
        """Ahead of the first call."""
        self._link(root).join("warm_up")

    def process_of(self, root: Path) -> int | None:
        link = self._link(root)
        return sign.pid if link.join_if_there() and (sign := link.address.sign()) else None

    def send_settings(self) -> None:
        for root, link in list(self._links.items()):
            if peer := link.peer:
                with suppress(Disconnected):
                    peer.request("serve", {root: self.layers(root)}, None, (), {})

    def call(self, name: str, *arguments: Any, **options: Any) -> Any:
        if name in _REPEATABLE:
            with suppress(Disconnected):
                return self._call(name, arguments, options)
        return self._call(name, arguments, options)

    def _call(self, name: str, arguments: Sequence[Any], options: Mapping[str, Any]) -> Any:
        if not (roots := list(_roots_in(arguments))):
            return getattr(self._own_service(), name)(*arguments, **options)
        link = self._link(roots[0])
        if not (self._alone and self._alone.is_busy) and (peer := link.join(name)):
            return link.call(peer, {root: self.layers(root) for root in roots}, name, arguments, options)
        if link.was_stopped and name in _PREPARING:
            return None
        service = self._own_service()
        if self.stays_open and name in (*_STARTING, *_PREPARING):
            service.watch(roots[0])
        return getattr(service, name)(*arguments, **options)

    def close(self) -> None:
        """Its runs go on, unless the settings say otherwise."""
        if self._alone:
            self._alone.close()
        wait_before_exit(_FOR_LEAVING)
        self.closed.set()
        for link in list(self._links.values()):
            link.close()

    def greeting(self) -> Greeting:
        traits = {name: getattr(self.editor, name) for name in TRAITS} if self.editor else None
        return Greeting(self.name, self.since, Caller(), traits, self.shows_all, self.stays_open, self.has_terminal)

    def _link(self, root: Path) -> _Link:
        with self._lock:
            return self._links.get(root) or self._links.setdefault(root, _Link(self, Address.of(root)))

    def _own_service(self) -> Service:
        from patchbay.runs.host import Host
        from patchbay.service.service import Service
        from patchbay.settings.resolve import resolve_settings

        with self._lock:
            self._alone = self._alone or Service(
                Host(
                    self.editor or Editor(),
                    self.listener,
                    lambda root: resolve_settings(root, self.layers(root)),
                    client=self.name,
                    since=self.since,
                    tell_elsewhere=lambda run, words: tell_other_engines(Path(run.project), run.id, words),
                )
            )
            return self._alone

    def _join_new_engines(self) -> None:
        while not self.closed.wait(_LOOK_AGAIN):
            for link in list(self._links.values()):
                with suppress(PatchbayError):  # The next command tells of it.
                    link.join_if_there()


class _Calls:
    def __init__(self, engines: Engines) -> None:
        self._engines, self.listener, self.close = engines, engines.listener, engines.close

    def __getattr__(self, name: str) -> Callable[..., Any]:
        return partial(self._engines.call, name)


def _roots_in(values: Iterable[Any]) -> Iterable[Path]:
    for value in values:
        match value:
            case Path():
                return [value]
            case Record(project=project):
                return [Path(project)]
            case [Record(project=project), *_]:
                return [Path(project)]
            case [Path(), *_]:
                return list(value)
            case object(root=Path() as root):  # A request.
                return [root]
    return ()


class MirroredRun(StartedRun):
    """A run of the engine's."""


class _Link:
    """The connection to one project's engine, and the mirrors of the runs that it tells of."""

    def __init__(self, engines: Engines, address: Address) -> None:
        self._engines, self.address, self._editor = engines, address, engines.editor
        self.peer: Peer | None = None
        self.was_stopped = False
        self._joining, self._cannot_start = threading.RLock(), False
        self._functions: dict[str, Callable[..., Any]] = {"carry_out": lambda work: work()}
        self._under_way: dict[str, StartedRun] = {}
        self._mirrors = WeakValueDictionary[str, StartedRun]()
        self._ended: deque[StartedRun] = deque(maxlen=_ENDED_KEPT)
        if editor := self._editor:
            self._functions |= {"buffers": partial(buffers_since, editor), "reaches": editor.reaches}
            self._functions |= {"edit": editor.edit, "move": editor.move}
            address.note_editor(editor.name or "", is_open=True)

    def join(self, call: str) -> Peer | None:
        """None if the call is to be served in this process."""
        with self._joining:
            if (peer := self.join_if_there()) or self._cannot_start or not self.address.root.is_dir():
                return peer
            if not self._is_worth_starting(call):
                return None
            try:
                return self._start()
            except CannotStart as error:
                self._cannot_start = True
                self._engines.listener.notice("", f"Patchbay's engine cannot start. {error} {_ALONE}")
                return None

    def join_if_there(self) -> Peer | None:
        with self._joining:
            if self.peer is None and not self._engines.closed.is_set() and (connection := self.address.connect()):
                peer, root = Peer(connection, self._answer, self._hear).start(), self.address.root
                with suppress(Disconnected):  # It was just leaving.
                    peer.call("greet", self._engines.greeting(), {root: self._engines.layers(root)})
                    self.peer, self.was_stopped = peer, False
                    peer.closed.add_done_callback(lambda _: self._lose())
                    self._tell_of_other_versions()
                if self.peer is None:
                    peer.close()
            return self.peer

    def call(
        self, peer: Peer, layers: object, name: str, arguments: Sequence[Any], options: Mapping[str, Any]
    ) -> object:
        functions = {f"{name} {place}": one for place, one in enumerate(arguments) if callable(one)}
        self._functions |= functions
        sent = [Callback(f"{name} {place}") if callable(one) else one for place, one in enumerate(arguments)]
        if not isinstance(result := peer.call("serve", layers, name, sent, options), Started):
            return result
        if (run := self._mirrors.get(result.record.id)) is None:  # It had ended already.
            (run := MirroredRun(result.record)).end()
        return run

    def close(self) -> None:
        if self._editor:
            self.address.note_editor(self._editor.name or "", is_open=False)
        if peer := self.peer:
            with suppress(Disconnected, TimeoutError):
                peer.request("leave").result(_FOR_LEAVING)
            peer.close()

    def _is_worth_starting(self, call: str) -> bool:
        """Only an engine sees the unsaved text of other editors. After `patchbay stop`, only a run brings one back."""
        if call in _STARTING or self.was_stopped or call == "inbox":
            return call in _STARTING
        return bool(call in _PREPARING or self._editor or self.address.open_editors())

    def _start(self) -> Peer:
        """The engine that has the address may be on its way out, and one that starts may fail."""
        deadline, pause = time.monotonic() + GREETING_SECONDS, 0.05
        while time.monotonic() < deadline and not self._engines.closed.is_set():
            start_engine(self.address)
            if peer := self.join_if_there():
                return peer
            time.sleep(pause := 2 * pause)
        raise CannotStart(f"It took no connection. Its log is {self.address.log}.")

    def _tell_of_other_versions(self) -> None:
        others = (one for one in Address.all_of(self.address.root) if one != self.address and one.is_of_this_machine)
        if any(other.is_taken() for other in others):
            self._engines.listener.notice("", _OTHER_VERSION)

    def _answer(self, name: str, *arguments: Any) -> object:
        return self._functions[name](*arguments)

    def _hear(self, event: str, *arguments: Any) -> None:
        if event == "stopped":
            self.was_stopped = True
            return
        record = arguments[0]
        if event == "changed" and record.status == "running" and record.id not in self._mirrors:
            self._mirrors[record.id] = self._under_way[record.id] = MirroredRun(record)
        if run := self._under_way.get(record.id) if event in ("changed", "ended") else None:
            with run.changed:
                run.record = record
                run.changed.notify_all()
        try:
            getattr(self._engines.listener, event)(*arguments)
        finally:
            if run and event == "ended":
                run.follow_up = self._mirrors.get(arguments[1] or "")
                self._ended.append(self._under_way.pop(record.id))
                run.end()

    def _lose(self) -> None:
        self.peer = None
        if not self._engines.closed.is_set():
            for run in list(self._under_way.values()):
                in_background(partial(self._learn_fate, run))

    def _learn_fate(self, run: StartedRun) -> None:
        """The engine was killed or stopped, or it has dropped this client for being frozen."""
        record, service = run.record, self._engines.service
        try:
            while (record := service.find("show", record.id, [self.address.root])).status == "running":
                if service.follow(record):
                    return
                time.sleep(_LOOK_AGAIN)
        except PatchbayError as error:
            record = record.refusing(error.problem)
        if record.id in self._under_way:
            self._hear("changed", record)
            self._hear("ended", record, None)
