"""An editor's side: it lends its buffers to a terminal's runs, takes their edits, and shows them like its own."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from multiprocessing.connection import Listener
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.landing.editor import Buffer, BufferEdit
from patchbay.process.background import after_delay, in_background
from patchbay.records import Record
from patchbay.runs.host import Host
from patchbay.runs.terminal.rescue import rescue
from patchbay.service.doors import wire
from patchbay.settings.folders import doors_folder

_LOOK_AGAIN = 2.0  # Seconds.


class Door:
    def __init__(self, host: Host, projects: Callable[[], Collection[Path]], on_end: Callable[[Record], None]) -> None:
        self._host, self._projects, self._on_end = host, projects, on_end
        self._key, self._listener = os.urandom(32), Listener(backlog=16)
        self._watched: set[str] = set()
        self._sign = doors_folder() / os.urandom(8).hex()
        wire.write_sign(self._sign, str(self._listener.address), self._key)
        in_background(self._listen)

    def close(self) -> None:
        self._sign.unlink(missing_ok=True)
        self._listener.close()

    def _listen(self) -> None:
        with suppress(OSError):
            while True:
                in_background(partial(self._serve, self._listener.accept()))

    def _serve(self, connection: Any) -> None:
        with connection, suppress(*wire.FAULTS):
            wire.admit(connection, self._key)
            message = wire.receive(connection)
            try:
                reply = {"result": self._answer(message) if Path(message["root"]) in self._projects() else None}
            except PatchbayError as error:
                reply = {"error": str(error)}
            wire.send(connection, reply)

    def _answer(self, message: dict[str, Any]) -> object:
        editor = self._host.editor
        match message:
            case {"ask": "buffers", "root": root}:
                return {
                    "buffers": {
                        str(path): asdict(one) for path, one in editor.buffers().items() if path.is_relative_to(root)
                    },
                    "may_hide_line_ends": editor.may_hide_line_ends,
                    "takes_edits": editor.takes_edits,
                    "operations": sorted(editor.operations),
                }
            case {"ask": "edit", "label": label, "edits": edits}:
                wanted = [BufferEdit(Path(one["path"]), Buffer(**one["buffer"]), one["text"]) for one in edits]
                return list(map(asdict, editor.edit(label, wanted)))
            case {"ask": "move", "label": label, "moves": moves}:
                editor.move(label, [(Path(old), new and Path(new)) for old, new in moves])
            case {"ask": "stage", "run": run, "text": text}:
                self._host.listener.stage(run, text)
            case {"ask": "show", "run": run, "has_ended": has_ended}:
                self._show(run, has_ended)
        return None

    def _show(self, run: str, has_ended: bool) -> None:
        if (record := self._host.store.get(run)) is None:
            return
        self._host.listener.changed(record)
        if has_ended:
            self._on_end(record)
        elif record.status == "running" and run not in self._watched:
            self._watched.add(run)
            self._watch(run)

    def _watch(self, run: str) -> None:
        """A terminal that is killed says nothing."""
        record = self._host.store.get(run)
        if record and record.status == "running":
            after_delay(_LOOK_AGAIN, partial(self._watch, run))
            return
        self._watched.discard(run)
        if record and record.status == "interrupted":
            rescue(self._host)
            self._show(run, has_ended=True)
