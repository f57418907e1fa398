"""A terminal's side: the editors that are open on its project, as one editor. They may come and go at any time."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from patchbay.errors import PatchbayError
from patchbay.landing.editor import Buffer, BufferEdit, Editor, Receipt
from patchbay.records import OutputKind, Record
from patchbay.runs.host import Listener
from patchbay.service.doors import wire
from patchbay.settings.folders import doors_folder


class OpenEditors(Editor, Listener):
    """`beside` is the terminal's own listener."""

    def __init__(self, root: Path, beside: Listener) -> None:
        self._root, self._beside = root, beside
        self._holders: dict[Path, Path] = {}  # For each open file, the sign of its editor's door.

    def buffers(self) -> Mapping[Path, Buffer]:
        """Of a file that several have open, one with unsaved work counts."""
        editors = {sign: said for sign, said in self._ask_all("buffers").items() if said["buffers"]}
        held = [(Path(path), Buffer(**one), sign) for sign in editors for path, one in editors[sign]["buffers"].items()]
        held.sort(key=lambda found: found[1].edited)
        self._holders = {path: sign for path, _, sign in held}
        self.may_hide_line_ends = any(said["may_hide_line_ends"] for said in editors.values())
        self.takes_edits = all(said["takes_edits"] for said in editors.values())
        offered = [said["operations"] for said in editors.values()]
        self.operations = frozenset(kind for kind in ("rename", "delete") if all(kind in each for each in offered))
        return {path: buffer for path, buffer, _ in held}

    def edit(self, label: str, edits: Sequence[BufferEdit]) -> list[Receipt]:
        receipts, holders = {}, self._holders
        for sign in {holders[edit.path] for edit in edits if edit.path in holders}:
            own = [edit for edit in edits if holders.get(edit.path) == sign]
            for edit, said in zip(
                own, self._ask(sign, "edit", label=label, edits=list(map(asdict, own))) or (), strict=False
            ):
                receipts[edit.path] = Receipt(said["taken"] and tuple(said["taken"]), said["refusal"])
        return [receipts.get(edit.path, Receipt(refusal="it has closed")) for edit in edits]

    def move(self, label: str, moves: Sequence[tuple[Path, Path | None]]) -> None:
        for old, new in moves:
            if sign := self._holders.get(old):
                self._ask(sign, "move", label=label, moves=[(old, new)])

    def changed(self, record: Record) -> None:
        self._ask_all("show", run=record.id, has_ended=False)

    def run_ended(self, record: Record) -> None:
        self._ask_all("show", run=record.id, has_ended=bool(record.hunks or record.error))

    def stage(self, run: str, text: str) -> None:
        self._beside.stage(run, text)
        self._ask_all("stage", run=run, text=text)

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        if kind == "check":
            self._beside.output(run, kind, text)

    def notice(self, run: str, text: str) -> None:
        self._beside.notice(run, text)

    def _ask_all(self, what: str, **details: object) -> dict[Path, Any]:
        replies = {sign: self._ask(sign, what, **details) for sign in sorted(doors_folder().glob("[!.]*"))}
        return {sign: reply for sign, reply in replies.items() if reply is not None}

    def _ask(self, sign: Path, what: str, **details: object) -> Any:
        """None if that editor is gone, or has another project."""
        reply = {}
        with suppress(*wire.FAULTS):
            try:
                with wire.knocking(sign) as connection:
                    wire.send(connection, {"ask": what, "root": self._root, **details})
                    reply = wire.receive(connection)
            except (ConnectionRefusedError, FileNotFoundError):  # Its server was killed.
                sign.unlink(missing_ok=True)
        if "error" in reply:
            raise PatchbayError(reply["error"])
        return reply.get("result")
