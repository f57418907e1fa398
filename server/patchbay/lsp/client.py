"""The editor at the other end: what it can do, and what we say to it."""

from __future__ import annotations

from concurrent.futures import Future
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from patchbay.lsp.positions import Convention
from patchbay.lsp.uris import real_path, spelled_path

_LF_ONLY_EDITORS = ("neovim", "eglot", "emacs", "helix")


class Client:
    def __init__(self, server: LanguageServer, params: types.InitializeParams) -> None:
        self._server = server
        capabilities = params.capabilities
        workspace = capabilities.workspace or types.WorkspaceClientCapabilities()
        window = capabilities.window or types.WindowClientCapabilities()
        name = params.client_info.name.lower() if params.client_info else ""
        experimental = capabilities.experimental

        # It syncs every file and draws its own review.
        self.is_ours = isinstance(experimental, dict) and experimental.get("patchbay") not in (None, False)
        self.edits = workspace.workspace_edit or types.WorkspaceEditClientCapabilities()
        self.has_configuration = bool(workspace.configuration)
        self.has_progress = bool(window.work_done_progress)
        self.shows_documents = bool(window.show_document and window.show_document.support)
        self.is_eglot, self.is_neovim = name == "eglot", name == "neovim"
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

    def say(self, text: str, kind: types.MessageType = types.MessageType.Info) -> None:
        self.notify(types.WINDOW_SHOW_MESSAGE, types.ShowMessageParams(type=kind, message=as_message(text)))


def as_message(text: str) -> str:
    """VS Code makes a link of `[text](command:...)` in a message, and part of this text is a model's."""
    return f"Patchbay: {text}".replace("](", "] (")
