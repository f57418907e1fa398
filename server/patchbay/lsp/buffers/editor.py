"""An LSP client as the editor that landings talk to, with the habits of real ones allowed for."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.landing.editor import Buffer, BufferEdit, Editor, Receipt
from patchbay.lsp.buffers.documents import Documents
from patchbay.lsp.buffers.positions import Change, Text
from patchbay.lsp.client import Client
from patchbay.text.lines import to_lf, usual_line_end, with_line_end
from patchbay.text.notebooks.cells import Cell, cells_in, text_of_cells

# Seconds.
_REPLY = 600  # The editor may be asking its user.
_PROMPT_REPORT = 0.25  # Neovim holds changes back for 0.15 s.
_LATE_REPORT = 1.5  # eglot, until it has been idle for 0.5 s.
_TYPING = 10  # So when it calls an edit stale, its user may type on for a while before we hear what.
_BETWEEN_WORDS, _A_FEW_WORDS = 0.25, 3
_NEXT_PAUSE = 60  # Nobody types for longer without one.
_ALL_OR_NOTHING = (types.FailureHandlingKind.Transactional, types.FailureHandlingKind.TextOnlyTransactional)


@dataclass
class _Sent:
    edit: BufferEdit
    uri: str
    start: Text
    edits: list[types.TextEdit]
    reported: list[Sequence[Change]]


class LspEditor(Editor):
    def __init__(self, client: Client, documents: Documents) -> None:
        self._client, self._documents = client, documents
        self.syncs_everything = client.is_ours
        self.may_hide_line_ends = not client.edits.normalizes_line_endings
        self.operations = frozenset(
            kind.value for kind in types.ResourceOperationKind if kind in (client.edits.resource_operations or ())
        )
        self.takes_edits = client.applies_edits
        # Neovim takes versioned edits, but says only that it takes the file operations which come in the same list.
        self._takes_document_changes = bool(client.edits.document_changes or self.operations)

    def buffers(self) -> Mapping[Path, Buffer]:
        return self._documents.buffers()

    def edit(self, label: str, edits: Sequence[BufferEdit]) -> list[Receipt]:
        split = [SplitEdit(self._documents, edit) for edit in edits]
        receipts = iter(self._edit_documents(label, [part for edit in split for part in edit.parts]))
        return [edit.receipt([next(receipts) for _ in edit.parts]) for edit in split]

    def _edit_documents(self, label: str, edits: Sequence[BufferEdit]) -> list[Receipt]:
        # One edit is one step of undo. But an editor that stops halfway checks only the first file's version.
        batches = [edits] if self._client.edits.failure_handling in _ALL_OR_NOTHING else [[edit] for edit in edits]
        receipts: list[Receipt] = []
        for batch in filter(None, batches):
            stuck = any(receipt.taken is None for receipt in receipts)
            receipts += [Receipt()] * len(batch) if stuck else self._send(label, batch)
        if any(receipt.taken is None and not receipt.refusal for receipt in receipts):
            # Typing crossed it, and would cross the next try too.
            deadline = time.monotonic() + _A_FEW_WORDS
            while (left := min(self._documents.last_change + _BETWEEN_WORDS, deadline) - time.monotonic()) > 0:
                time.sleep(left)
        return receipts

    def move(self, label: str, moves: Sequence[tuple[Path, Path | None]]) -> None:
        operations = [
            types.RenameFile(old_uri=self._uri(old), new_uri=self._uri(new))
            if new
            else types.DeleteFile(uri=self._uri(old))
            for old, new in moves
        ]
        for _, new in moves:
            if new:  # Not every editor makes the folder.
                new.parent.mkdir(parents=True, exist_ok=True)
        if self._apply(label, operations) is None:
            self._catch_up()
            deadline = time.monotonic() + _LATE_REPORT
            while any(old.exists() for old, _ in moves) and time.monotonic() < deadline:
                time.sleep(0.01)

    def _send(self, label: str, batch: Sequence[BufferEdit]) -> list[Receipt]:
        if self._client.hides_typing:
            batch = [self._at_a_pause(label, edit) for edit in batch]
        with contextlib.ExitStack() as watches:
            sent = []
            for edit in batch:
                start = Text(edit.buffer.text, self._documents.convention)
                reported = watches.enter_context(self._documents.watch(edit.path))
                sent.append(_Sent(edit, self._uri(edit.path), start, start.edits_to(edit.text), reported))
            now = (self._documents.at(edit.path) for edit in batch)
            if [document and document.version for document in now] != [edit.buffer.version for edit in batch]:
                return [Receipt()] * len(batch)
            refusal = self._apply(label, [operation for item in sent for operation in _operations(item)])
            proofs = self._await_proofs(sent, refusal)
            # A refusal and a stale version look alike, until the typing that made it stale is reported.
            declined = None if any(item.reported for item in sent) else refusal
            return [Receipt(proof, None if proof else declined) for proof in proofs]

    def _at_a_pause(self, label: str, edit: BufferEdit) -> BufferEdit:
        """Put a space in and take it out again. The report of that comes once the user stops typing."""
        document = types.OptionalVersionedTextDocumentIdentifier(uri=self._uri(edit.path), version=None)
        start, after = (types.Position(line=0, character=column) for column in (0, 1))
        steps = [
            types.TextEdit(range=types.Range(start, end), new_text=new) for end, new in ((start, " "), (after, ""))
        ]
        with self._documents.watch(edit.path) as reported:
            if self._apply(label, [types.TextDocumentEdit(text_document=document, edits=[s]) for s in steps]) is None:
                with self._documents.changed:
                    self._documents.changed.wait_for(lambda: reported, _NEXT_PAUSE)
        now = self.buffers().get(edit.path)
        return replace(edit, buffer=now) if now and now.text == edit.buffer.text else edit

    def _await_proofs(self, sent: Sequence[_Sent], refusal: str | None) -> list[tuple[str, str] | None]:
        began, caught_up = time.monotonic(), False
        patience = _TYPING if refusal and "version" in refusal.lower() else _LATE_REPORT
        if self._client.hides_typing and not refusal:  # Sent again before its report, it would be made twice.
            patience = _NEXT_PAUSE
        while True:
            with self._documents.changed:
                seen = [list(item.reported) for item in sent]
            proofs = [self._proof(item, got) for item, got in zip(sent, seen, strict=True)]
            if all(proofs) or (refusal and any(seen)) or (caught_up and time.monotonic() - began > patience):
                return proofs
            with self._documents.changed:
                heard = self._documents.changed.wait_for(
                    lambda seen=seen: [item.reported for item in sent] != seen,  # type: ignore[misc]
                    _PROMPT_REPORT,
                )
            # Typing was reported and then nothing more: the edit was skipped.
            if caught_up and not heard and all(seen):
                return proofs
            if not caught_up and (not heard or time.monotonic() - began > patience):
                self._catch_up()
                began, caught_up = time.monotonic(), True

    def _proof(self, sent: _Sent, reported: Sequence[Sequence[Change]]) -> tuple[str, str] | None:
        # Neovim, which does not advertise versioned edits, takes a fresh buffer's version 0 for none.
        is_fresh = sent.edit.buffer.version == 0 and not self._client.edits.document_changes
        return find_edit(sent.start, sent.edits, reported, is_fresh or not self._takes_document_changes)

    def _apply(self, label: str, operations: Sequence[Any]) -> str | None:
        """The editor's reason, if it says that it did not apply them."""
        edit = types.WorkspaceEdit(document_changes=operations)
        if not self._takes_document_changes:  # It is then sent no file operations.
            edit = types.WorkspaceEdit(changes={one.text_document.uri: one.edits for one in operations})
        params = types.ApplyWorkspaceEditParams(label=label, edit=edit)
        try:
            reply = self._client.request(types.WORKSPACE_APPLY_EDIT, params).result(_REPLY) or {}
        except (PatchbayError, TimeoutError) as error:
            return str(error) or "it did not answer"
        return None if reply.get("applied") else str(reply.get("failureReason") or "it gave no reason")

    def _catch_up(self) -> None:
        """Editors take requests in order, so once this one is answered, the edit before it has been dealt with."""
        if self._client.has_configuration:
            params = types.ConfigurationParams(items=[types.ConfigurationItem(section="patchbay")])
            with contextlib.suppress(PatchbayError, TimeoutError):
                self._client.request(types.WORKSPACE_CONFIGURATION, params).result(_TYPING)

    def _uri(self, path: Path) -> str:
        document = self._documents.at(path)
        return document.uri if document else self._client.uri_of(path)


def _operations(sent: _Sent) -> list[types.CreateFile | types.TextDocumentEdit]:
    document = types.OptionalVersionedTextDocumentIdentifier(uri=sent.uri, version=sent.edit.buffer.version)
    change = types.TextDocumentEdit(text_document=document, edits=sent.edits)
    return [types.CreateFile(uri=sent.uri), change] if sent.edit.creates else [change]


# Finding an edit of ours in the changes that an editor reports. Its reply is a hint; this is the proof.

# Up to this many changes, the text is looked at after each. Past it, only after each notification.
_FEW = 200


def find_edit(
    start: Text, edits: Sequence[types.TextEdit], reported: Sequence[Sequence[Change]], unchecked: bool
) -> tuple[str, str] | None:
    """The text just before and after the edits, wherever the editor put them. None unless they arrived whole.

    `unchecked`: the editor is known to apply them whatever the buffer's version is by then.
    """
    changes = [change for notification in reported for change in notification]
    if not changes:
        return None
    if len(changes) <= len(edits):  # Most often nothing else happened.
        end = str(start.changed(changes))
        return (str(start), end) if _gist(end) == _gist(start.edited(edits)) else None
    # Typing that an edit wrote over leaves no trace in the final text, so look for where the edits themselves begin.
    for first in range(min(len(changes) - len(edits), _FEW) + 1):
        ours = changes[first : first + len(edits)]
        if unchecked or _echoes(ours, edits):
            before = start.changed(changes[:first])
            after = str(before.changed(ours))
            if _gist(after) == _gist(before.edited(edits)):
                typed = str(before).rstrip("\r\n") != str(start).rstrip("\r\n")
                return str(before if typed or not unchecked else start), after
    return _search(start, edits, reported if len(changes) > _FEW else [[change] for change in changes])


def _echoes(changes: Sequence[Change], edits: Sequence[types.TextEdit]) -> bool:
    """Editors make edits from the last to the first, which keeps their positions true."""
    pairs = zip(changes, reversed(edits), strict=True)
    return all(where == edit.range and to_lf(new) == to_lf(edit.new_text) for (where, new), edit in pairs)


def _search(start: Text, edits: Sequence[types.TextEdit], steps: Sequence[Sequence[Change]]) -> tuple[str, str] | None:
    """Find the edits where an editor has reported them in pieces of its own."""
    states = [start]
    for changes in steps[:_FEW]:
        states.append(states[-1].changed(changes))
    gists = [_gist(str(state)) for state in states]
    for index, state in enumerate(states[:-1]):
        expected = _gist(state.edited(edits))
        if expected != gists[index] and expected in gists[index + 1 :]:
            return str(state), str(states[gists.index(expected, index + 1)])
    return None


def _gist(text: str) -> str:
    """Editors choose the kind of line end themselves, and Neovim whether there is a last one."""
    return to_lf(text).removesuffix("\n")


# An edit to a notebook's text as edits to its cells' documents, and their receipts as one.


class SplitEdit:
    """`parts` are what the editor is sent. An edit to any other file is its own one part."""

    def __init__(self, documents: Documents, edit: BufferEdit) -> None:
        self._edit = edit
        self._by_cell = _by_cell(documents, edit) if edit.buffer.has_cells else {0: edit}
        self.parts = list(self._by_cell.values())

    def receipt(self, receipts: Sequence[Receipt]) -> Receipt:
        """Join the parts' receipts. If only some cells took their edits, the next try finds those done."""
        if not self._edit.buffer.has_cells:
            return receipts[0]
        taken = [receipt.taken for receipt in receipts if receipt.taken]
        if not taken or len(taken) < len(receipts):
            return Receipt(refusal=next((receipt.refusal for receipt in receipts if receipt.refusal), None))
        before, after = cells_in(self._edit.buffer.text), cells_in(self._edit.text)
        for index, texts in zip(self._by_cell, taken, strict=True):
            before[index], after[index] = (Cell.of(before[index].kind, text) for text in texts)
        return Receipt((text_of_cells(before), text_of_cells(after)))


def _by_cell(documents: Documents, edit: BufferEdit) -> dict[int, BufferEdit]:
    """Nothing if the notebook has changed since the edit was planned."""
    old, new = cells_in(edit.buffer.text), cells_in(edit.text)
    with documents.changed:
        notebook = documents.by_path().get(edit.path)
        if notebook is None or str(notebook.text) != edit.buffer.text or len(old) != len(new):
            return {}
        return {
            index: BufferEdit(
                cell.address, cell.buffer(), with_line_end(new[index].source, usual_line_end(str(cell.text)))
            )
            for index, cell in enumerate(notebook.parts)
            if old[index] != new[index]
        }
