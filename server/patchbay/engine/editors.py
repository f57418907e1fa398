"""The editors that are open on a project, as the one editor that a client's runs and landings see."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from patchbay.engine.wire import Disconnected, Peer
from patchbay.landing.editor import Buffer, BufferEdit, Editor, Receipt

TRAITS = ("name", "syncs_everything", "has_bounds", "may_hide_line_ends", "takes_edits", "operations")
_FOR_BUFFERS = 3  # Seconds. After that, an editor counts as frozen.
_FOR_ANOTHERS_EDIT = 10  # Seconds. Should it make the edit later, the journal finds that.
_NOT_ANSWERING = "An editor on this project does not answer, so what was last typed there is not seen."


def buffers_since(editor: Editor, known: Mapping[Path, int]) -> dict[Path, tuple[int, Buffer | None]]:
    """The editor's side: each buffer with a number that stands for it, and without its text if that is `known`."""
    marked = ((path, hash(buffer), buffer) for path, buffer in editor.buffers().items())
    return {path: (mark, None if known.get(path) == mark else buffer) for path, mark, buffer in marked}


class RemoteEditor(Editor):
    def __init__(self, peer: Peer, traits: Mapping[str, Any]) -> None:
        vars(self).update(traits)
        self._peer = peer
        self._known: Mapping[Path, tuple[int, Buffer]] = {}
        self._overdue: Future[Any] | None = None

    @property
    def is_frozen(self) -> bool:
        return self._overdue is not None and not self._overdue.done()

    def reaches(self, path: Path) -> bool:
        with suppress(Disconnected, TimeoutError):
            return not self.has_bounds or bool(self._peer.request("reaches", path).result(_FOR_BUFFERS))
        return True

    def buffers(self) -> Mapping[Path, Buffer]:
        """Of a frozen editor, as they last were."""
        known = self._known
        try:
            if not self.is_frozen:
                reply = self._peer.request("buffers", {path: mark for path, (mark, _) in known.items()})
                found = reply.result(_FOR_BUFFERS).items()
                self._known = known = {path: (mark, new or known[path][1]) for path, (mark, new) in found}
        except TimeoutError:
            self._overdue = reply
        except Disconnected:
            self.has_left = True
        return {} if self.has_left else {path: buffer for path, (_, buffer) in known.items()}

    def edit(self, label: str, edits: Sequence[BufferEdit], seconds: float | None = None) -> list[Receipt]:
        try:
            if self.is_frozen:
                raise TimeoutError
            return list(self._peer.request("edit", label, edits).result(seconds))
        except (Disconnected, TimeoutError) as error:
            return [
                Receipt(refusal="it has closed" if isinstance(error, Disconnected) else "it does not answer")
            ] * len(edits)

    def move(self, label: str, moves: Sequence[tuple[Path, Path | None]], seconds: float | None = None) -> None:
        with suppress(Disconnected, TimeoutError):
            self._peer.request("move", label, moves).result(seconds)


class OpenEditors(Editor):
    """A file that the client's `own` editor has open is that one's. The others lend their unsaved text."""

    def __init__(
        self, own: RemoteEditor | None, others: Callable[[], Sequence[RemoteEditor]], warn: Callable[[str], None]
    ) -> None:
        self._own, self._others, self._warn = own, others, warn
        self._lenders: dict[str | None, RemoteEditor] = {}  # Also those that have left: a run may have their text.
        self._is_warned = False
        self.name = own.name if own else None

    def holder_of(self, buffer: Buffer | None) -> Editor:
        return self._lenders[buffer.lender] if buffer and buffer.lender else self._own or Editor()

    def buffers(self) -> Mapping[Path, Buffer]:
        return self.with_others(self._own.buffers() if self._own else {})

    def with_others(self, own: Mapping[Path, Buffer]) -> Mapping[Path, Buffer]:
        others, lent = self._others(), list[tuple[Path, Buffer]]()
        for other in others:
            self._lenders[other.name] = other
            lent += ((path, replace(buffer, lender=other.name)) for path, buffer in other.buffers().items())
        is_frozen = any(other.is_frozen for other in others)
        if is_frozen and not self._is_warned:
            self._warn(_NOT_ANSWERING)
        self._is_warned = is_frozen
        return dict(sorted(lent, key=lambda item: (item[1].edited, item[1].since))) | dict(own)

    def edit(self, label: str, edits: Sequence[BufferEdit]) -> list[Receipt]:
        receipts: dict[Path, Receipt] = {}
        for lender in dict.fromkeys(edit.buffer.lender for edit in edits):
            its = [
                replace(one, buffer=replace(one.buffer, lender=None)) for one in edits if one.buffer.lender == lender
            ]
            if lender:
                got = self._lenders[lender].edit(label, its, _FOR_ANOTHERS_EDIT)
            else:
                got = self.holder_of(None).edit(label, its)
            receipts.update(zip((edit.path for edit in its), got, strict=True))
        return [receipts[edit.path] for edit in edits]

    def move(self, label: str, moves: Sequence[tuple[Path, Path | None]]) -> None:
        lenders = {path: buffer.lender for path, buffer in self.buffers().items()}
        for lender in dict.fromkeys(lenders.get(old) for old, _ in moves):
            its = [move for move in moves if lenders.get(move[0]) == lender]
            if lender:
                self._lenders[lender].move(label, its, _FOR_ANOTHERS_EDIT)
            else:
                self.holder_of(None).move(label, its)
