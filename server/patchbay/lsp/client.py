"""The editor at the other end: what it can do, and what we say to it."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import asdict
from pathlib import Path
from typing import Any, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from patchbay.errors import Problem
from patchbay.lsp.buffers.positions import Convention
from patchbay.lsp.protocol import Protocol
from patchbay.lsp.uris import real_path, spelled_path
from patchbay.text.printable import printable

_LF_ONLY_EDITORS = ("neovim", "eglot", "emacs", "helix")


class Client:
    def __init__(self, server: LanguageServer, params: types.InitializeParams) -> None:
        self._server = server
        capabilities = params.capabilities
        workspace = capabilities.workspace or types.WorkspaceClientCapabilities()
        window = capabilities.window or types.WindowClientCapabilities()
        name = params.client_info.name.lower() if params.client_info else ""
        experimental = capabilities.experimental if isinstance(capabilities.experimental, dict) else {}

        # It syncs every file and draws its own review.
        self.is_ours = experimental.get("patchbay") not in (None, False)
        self.rereads_pages = bool(experimental.get("patchbayPages"))  # It has what `patchbay setup` prints.
        self.edits = workspace.workspace_edit or types.WorkspaceEditClientCapabilities()
        self.applies_edits = bool(workspace.apply_edit)
        self.has_configuration = bool(workspace.configuration)
        self.has_progress = bool(window.work_done_progress)
        self.shows_documents = bool(window.show_document and window.show_document.support)
        self.is_eglot, self.is_neovim = name == "eglot", name == "neovim"
        # After a message that wraps, Neovim by itself waits for a key.
        self.stops_at_long_messages = self.is_neovim and not (self.is_ours or self.rereads_pages)
        # eglot reports no typing until its user pauses. Since it began to state its version, it counts none either.
        self.hides_typing = self.is_eglot and bool(params.client_info and params.client_info.version)
        self.hides_progress = name == "helix"  # Its spinner is only for a file's first server.
        encoding = server.workspace.position_encoding
        self.convention = Convention(
            getattr(encoding, "value", str(encoding)), name not in _LF_ONLY_EDITORS, holds_lines=self.is_neovim
        )

    def folders(self) -> dict[Path, str]:
        """The workspace folders' real paths, each with its URI."""
        workspace = self._server.workspace
        uris = [folder.uri for folder in list(workspace.folders.values())] or filter(None, [workspace.root_uri])
        return {path: uri for uri in uris if (path := real_path(uri))}

    def uri_of(self, path: Path) -> str:
        """For a closed file: below a workspace folder as the editor spells that, even through a link."""
        for folder, uri in self.folders().items():
            if folder in path.parents and (spelled := spelled_path(uri)):
                return (spelled / path.relative_to(folder)).as_uri()
        return path.as_uri()

    def request(self, method: str, params: Any) -> Future[Any]:
        """The reply is plain JSON; an error reply is a PatchbayError."""
        return self._server.protocol.send_request(method, params)

    def notify(self, method: str, params: Any) -> None:
        self._server.protocol.notify(method, params)

    def say(
        self, text: str, kind: types.MessageType = types.MessageType.Info, problems: Sequence[Problem] = ()
    ) -> None:
        """Our own client gets the problems too, to make buttons of their remedies."""
        more = {"problems": list(map(asdict, problems))} if self.is_ours and problems else {}
        params = {"type": kind.value, "message": _as_message(text), **more}
        cast(Protocol, self._server.protocol).notify_in_json(types.WINDOW_SHOW_MESSAGE, params)


def _as_message(text: str) -> str:
    """Part of the text is a model's, and VS Code would make a link of `[text](command:...)`."""
    return f"Patchbay: {printable(text)}".replace("](", "] (")
