"""The engine: it gives each client a service of its own on the same runs, agents and checks, and ends when idle."""

from __future__ import annotations

import itertools
import os
import signal
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from patchbay.engine.address import FAULTS, Address, Entrance
from patchbay.engine.audience import Audience, Broadcast, Member
from patchbay.engine.control import tell_other_engines
from patchbay.engine.editors import OpenEditors, RemoteEditor
from patchbay.engine.wire import Callback, Disconnected, Greeting, Peer, Started, pack
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.background import has_work_to_finish, in_background
from patchbay.process.caller import working_for
from patchbay.runs.host import Host, Message
from patchbay.runs.listener import StartedRun
from patchbay.runs.runner import LiveRuns
from patchbay.service.service import Service
from patchbay.settings.resolve import Resolved, resolve_settings

_LOOK_AGAIN = 0.5  # Seconds.
_IDLE_SECONDS = 30  # With no client, no work and no agent kept warm.
_LOOKS_FOR_AN_UPGRADE = 10
_FOR_EDITORS = 2  # Seconds.
_Layers = Mapping[Path, Sequence[Any]]


class Engine:
    def __init__(self, address: Address, entrance: Entrance) -> None:
        self.root, self._address, self._entrance = address.root, address, entrance
        self.shared = Host(tell_elsewhere=lambda run, words: tell_other_engines(Path(run.project), run.id, words))
        self.runs = LiveRuns()
        self.audience = Audience(self.runs.by_id.get)
        self.stopping, self.has_editors = threading.Event(), threading.Event()
        self._clients: list[_Client] = []
        self._last_used, self._lock = time.monotonic(), threading.Lock()

    def serve(self) -> None:
        signal.signal(signal.SIGTERM, lambda *_: in_background(self.stopping.set))  # As when the user logs out.
        in_background(self._listen)
        try:
            self._await_editors()
            reason = self._until_the_end()
        finally:
            self.stopping.set()
            self._address.give_up()
        for client in (clients := list(self._clients)):
            client.peer.send(pack("event", "stopped"))
            with suppress(PatchbayError, OSError):
                client.service.close_terminal()
        self.runs.stop_all(reason)
        Service(self.shared, self.runs).close()
        for client in clients:
            client.peer.flush()

    def editors(self) -> list[RemoteEditor]:
        return [client.editor for client in list(self._clients) if client.editor]

    def admit(self, client: _Client) -> None:
        with self._lock:
            if self.stopping.is_set():
                raise Disconnected
            self._clients.append(client)

    def dismiss(self, client: _Client) -> None:
        with self._lock:
            self._clients.remove(client)
            self._last_used = time.monotonic()

    def tell(self, run: str, message: Message) -> bool:
        return bool((live := self.runs.by_id.get(run)) and live.dialogue.take(message))

    def _await_editors(self) -> None:
        expected, deadline = self._address.open_editors(), time.monotonic() + _FOR_EDITORS
        while expected - {editor.name for editor in self.editors()} and time.monotonic() < deadline:
            time.sleep(0.005)
        self.has_editors.set()

    def _until_the_end(self) -> Stopped | None:
        """Returns why the runs are to fail, unless they are simply cancelled."""
        is_outdated = False
        for looks in itertools.count(1):
            if self.stopping.wait(_LOOK_AGAIN):
                break
            if not os.path.lexists(self.root):
                return Stopped(f"The folder {self.root} was moved or deleted during the run.")
            if not os.path.lexists(self._address.log):
                return Stopped(f"Patchbay's folder {self._address.folder} was deleted during the run.")
            if looks % _LOOKS_FOR_AN_UPGRADE == 0:
                is_outdated = self._address.is_outdated()
            with self._lock:
                is_busy = self.runs.by_id or self.shared.checks.is_busy or has_work_to_finish()
                is_busy = is_busy or any(client.is_busy for client in self._clients)
                if is_busy or self._clients or self.shared.conversations.has_agents:
                    self._last_used = time.monotonic()
                if not is_busy and (is_outdated or time.monotonic() - self._last_used > _IDLE_SECONDS):
                    self.stopping.set()
        return None

    def _listen(self) -> None:
        while True:
            try:
                in_background(partial(self._greet, self._entrance.listener.accept()))
            except OSError:  # Out of descriptors, say.
                time.sleep(_LOOK_AGAIN)

    def _greet(self, connection: Any) -> None:
        with suppress(*FAULTS):
            self._entrance.admit(connection)
            _Client(self, connection)


class _Client:
    """One connection. Until its greeting, it may be of any version, and only `stop` the engine or `tell` a run."""

    def __init__(self, engine: Engine, connection: Any) -> None:
        self._engine, self.peer = engine, Peer(connection, self._answer)
        self.editor: RemoteEditor | None = None
        self._layers: dict[Path, Sequence[Any]] = {}
        self._calls: list[str] = []
        self._leaving = threading.Lock()
        self.peer.start()

    @property
    def is_busy(self) -> bool:
        return bool(self._calls) or self.service.has_terminal

    def _answer(self, name: str, *arguments: Any) -> object:
        engine = self._engine
        answers: Mapping[str, Any] = {"stop": engine.stopping.set, "tell": engine.tell}
        return {"greet": self._greet, "serve": self._serve, "leave": self._leave, **answers}[name](*arguments)

    def _greet(self, greeting: Greeting, layers: _Layers) -> None:
        engine, shared = self._engine, self._engine.shared
        self._layers.update(layers)
        self._member = Member(self.peer, greeting)
        self._caller = replace(greeting.caller, at_terminal=self._at_terminal if greeting.has_terminal else None)
        self.editor = RemoteEditor(self.peer, greeting.editor) if greeting.editor else None
        listener = Broadcast(engine.audience, self._member)
        self._editors = OpenEditors(
            self.editor,
            lambda: [other for other in engine.editors() if other is not self.editor],
            partial(listener.notice, ""),
        )
        parts = self._editors, listener, self._settings, shared.store.for_another_client()
        host = Host(
            *parts,
            shared.conversations,
            shared.checks,
            greeting.name,
            greeting.since,
            tell_elsewhere=shared.tell_elsewhere,
        )
        self.service = Service(host, engine.runs)
        engine.admit(self)
        engine.audience.join(self._member)
        self.peer.closed.add_done_callback(lambda _: in_background(self._leave))
        if greeting.stays_open:
            with working_for(self._caller):
                self.service.watch(engine.root)

    def _serve(self, layers: _Layers, name: str | None, arguments: Sequence[Any], options: Mapping[str, Any]) -> object:
        """Without a `name`, the client's settings have changed."""
        self._layers.update(layers)
        if name is None:
            return None
        self._calls.append(name)
        try:
            self._engine.has_editors.wait()
            arguments = [partial(self.peer.call, one.name) if isinstance(one, Callback) else one for one in arguments]
            with working_for(self._caller):
                result = getattr(self.service, name)(*arguments, **options)
        finally:
            self._calls.remove(name)
        if isinstance(result, StartedRun):
            self._engine.audience.follow(self._member, result.record.id)
            return Started(result.record)
        return result

    def _leave(self) -> None:
        if not self._leaving.acquire(blocking=False):
            return
        if self.editor:
            self.editor.has_left = self._editors.has_left = True
        self._engine.audience.leave(self._member)
        try:
            with working_for(self._caller):
                self.service.leave()
        finally:
            self._engine.dismiss(self)

    def _settings(self, root: Path) -> Resolved:
        return resolve_settings(root, self._layers.get(root, self._layers[self._engine.root]))

    def _at_terminal(self, work: Any) -> Any:
        return work() if self._leaving.locked() else self.peer.call("carry_out", work)
