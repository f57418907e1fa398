"""The editor at the other end: what it can do, what we say to it, and its layers of settings."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any, cast

from lsprotocol import types
from pygls.lsp.server import LanguageServer

from patchbay.errors import PatchbayError, Problem
from patchbay.lsp.buffers.positions import Convention
from patchbay.lsp.protocol import Protocol
from patchbay.lsp.uris import real_path, spelled_path
from patchbay.settings.check import snake_case
from patchbay.settings.model import Settings
from patchbay.settings.resolve import Resolved, resolve_settings
from patchbay.text.printable import printable

_LF_ONLY_EDITORS = ("neovim", "eglot", "emacs", "helix")
_OUR_KEYS = {"patchbay", "coding_agent", *(part.name for part in fields(Settings))}
_PATIENCE = 5  # Seconds, for an editor that promised to answer.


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
        """The URI of a closed file, below a workspace folder as the editor spells that, even through a link."""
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


class Configuration:
    def __init__(self, client: Client, initial: Any) -> None:
        self._client = client
        self._initial, self._pushed = initial, None
        self._pulled: tuple[list[Path], Future[Any]] | None = None
        self._faults = ""

    def push(self, settings: Any) -> None:
        """Some editors send every server's settings, or only a hint that ours have changed."""
        keys = {snake_case(str(key).partition(".")[0]) for key in settings} if isinstance(settings, Mapping) else set()
        self._pushed = settings if keys & _OUR_KEYS else None
        self.pull()

    def pull(self) -> None:
        if self._client.has_configuration:
            folders = self._client.folders()
            scopes = [*folders.values(), None]
            items = [types.ConfigurationItem(scope_uri=scope, section="patchbay") for scope in scopes]
            reply = self._client.request(types.WORKSPACE_CONFIGURATION, types.ConfigurationParams(items=items))
            self._pulled = (list(folders), reply)

    def layers(self, root: Path | None, wait: bool = True) -> list[Any]:
        """The reading thread must not `wait`: it is the one that would read the reply."""
        layers = (self._initial, self._pushed, self._pulled_for(root, _PATIENCE if wait else 0))
        return [layer for layer in layers if layer]

    def resolve(self, root: Path | None, wait: bool = True) -> Resolved:
        return resolve_settings(root, self.layers(root, wait))

    def leniently(self, root: Path, wait: bool) -> Settings:
        try:
            return self.resolve(root, wait).settings
        except PatchbayError:  # A run reports it.
            return Settings()

    def report_faults(self) -> None:
        """Say at once what is wrong with settings that have just been changed, but not twice."""
        try:
            faults = " ".join(self.resolve(None).warnings)
        except PatchbayError as error:
            faults = str(error)
        if faults and faults != self._faults:
            self._client.say(faults, types.MessageType.Warning)
        self._faults = faults

    def _pulled_for(self, root: Path | None, seconds: float) -> Any:
        if self._pulled is None:
            return None
        folders, reply = self._pulled
        # The innermost folder that holds the project, else one inside it, else the editor's own.
        holding = [folder for folder in folders if root and root.is_relative_to(folder)]
        inside = next((folder for folder in folders if root in folder.parents), None)
        folder = max(holding, key=lambda path: len(path.parts), default=inside)
        with contextlib.suppress(TimeoutError, PatchbayError, LookupError, TypeError):
            return reply.result(seconds)[folders.index(folder) if folder else len(folders)]
        return None
