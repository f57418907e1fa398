"""An ACP client as the editor that changes land in. It lists no open files, so it is asked for those that matter."""

from __future__ import annotations

import asyncio
from collections.abc import Collection, Coroutine, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from acp import Client, RequestError
from acp.schema import FileSystemCapabilities

from patchbay.errors import PatchbayError
from patchbay.landing.combine import text_of
from patchbay.landing.editor import Buffer, BufferEdit, Editor, Receipt
from patchbay.text.lines import to_lf
from patchbay.workspace.disk import read_file

_Reply = TypeVar("_Reply")
_FAULTS = (RequestError, ConnectionError, TimeoutError, CancelledError, ValueError)
_REPLY_SECONDS = 60


class ClientFiles(Editor):
    """Its methods wait for the event loop, so they must never be called on it."""

    may_hide_line_ends = has_bounds = True
    operations = frozenset({"create"})

    def __init__(self, client: Client) -> None:
        self._client, self._loop = client, asyncio.get_running_loop()
        self._can_read = False
        self.open_folders: set[Path] = set()
        self._of_interest: dict[str, Collection[Path]] = {}  # By session.

    def use(self, offered: FileSystemCapabilities | None) -> None:
        self._can_read = bool(offered and offered.read_text_file)
        self.takes_edits = self.syncs_everything = bool(offered and offered.read_text_file and offered.write_text_file)

    def follow(self, session: str, paths: Collection[Path]) -> None:
        self._of_interest = {
            **{name: own for name, own in self._of_interest.items() if name != session},
            session: paths,
        }

    def reaches(self, path: Path) -> bool:
        return any(map(path.is_relative_to, tuple(self.open_folders)))

    def buffers(self) -> Mapping[Path, Buffer]:
        """The client's texts that differ from their files on disk."""
        found = {}
        for path in {path for paths in self._of_interest.values() for path in paths} if self._can_read else ():
            with suppress(PatchbayError):
                saved = text_of(read_file(path.parent, path.name))
                if saved and (text := self._read(path)) is not None and to_lf(text) != to_lf(saved.text):
                    found[path] = Buffer(text, version=0, edited=True)
        return found

    def edit(self, label: str, edits: Sequence[BufferEdit]) -> list[Receipt]:
        return list(map(self._write, edits))

    def _write(self, edit: BufferEdit) -> Receipt:
        """The protocol has no versions, so the text is read again at the last moment."""
        if not edit.creates and to_lf(self._read(edit.path) or "") != to_lf(edit.buffer.text):
            return Receipt()
        try:
            session = self._session_of(edit.path)
            self._wait(self._client.write_text_file(session_id=session, path=str(edit.path), content=edit.text))
        except _FAULTS as error:
            return Receipt(refusal=str(error) or "it did not answer")
        return Receipt((edit.buffer.text, edit.text))

    def _read(self, path: Path) -> str | None:
        with suppress(*_FAULTS):
            return self._wait(self._client.read_text_file(session_id=self._session_of(path), path=str(path))).content
        return None

    def _session_of(self, path: Path) -> str:
        sessions = self._of_interest
        return next((name for name in reversed(sessions) if path in sessions[name]), next(reversed(sessions)))

    def _wait(self, request: Coroutine[Any, Any, _Reply]) -> _Reply:
        if self._loop.is_closed():
            request.close()
            raise ConnectionError("the editor has left")
        return asyncio.run_coroutine_threadsafe(request, self._loop).result(_REPLY_SECONDS)
