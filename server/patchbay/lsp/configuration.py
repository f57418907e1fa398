"""The editor's layers of settings."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import fields
from pathlib import Path
from typing import Any

from lsprotocol import types

from patchbay.errors import PatchbayError
from patchbay.lsp.client import Client
from patchbay.settings.model import Settings
from patchbay.settings.resolve import Resolved, resolve_settings
from patchbay.settings.spelling import snake_case

_OUR_KEYS = {"patchbay", "coding_agent", *(part.name for part in fields(Settings))}
_PATIENCE = 5  # Seconds, for an editor that promised to answer.


class Configuration:
    def __init__(self, client: Client, initial: Any) -> None:
        self._client = client
        self._initial, self._pushed = initial, None
        self._pulled: tuple[list[Path], Future[Any]] | None = None
        self._latest: dict[Path | None, Settings] = {}
        self._faults = ""

    def push(self, settings: Any) -> None:
        """Some editors send every server's settings, or only a hint that ours have changed."""
        keys = {snake_case(str(key).partition(".")[0]) for key in settings} if isinstance(settings, Mapping) else set()
        self._pushed = settings if keys & _OUR_KEYS else None
        self._latest = {}
        self.pull()

    def pull(self) -> None:
        if self._client.has_configuration:
            folders = self._client.folders()
            scopes = [*folders.values(), None]
            items = [types.ConfigurationItem(scope_uri=scope, section="patchbay") for scope in scopes]
            reply = self._client.request(types.WORKSPACE_CONFIGURATION, types.ConfigurationParams(items=items))
            self._pulled = (list(folders), reply)

    def resolve(self, root: Path | None, wait: bool = True) -> Resolved:
        """The reading thread must not `wait`: it is the one that would read the reply."""
        layers = (self._initial, self._pushed, self._pulled_for(root, _PATIENCE if wait else 0))
        resolved = resolve_settings(root, [layer for layer in layers if layer])
        self._latest[root] = resolved.settings
        return resolved

    def for_menus(self, root: Path, busy: bool) -> Settings:
        """Never waits or fails. While runs are `busy`, each look at the disk means waiting for the interpreter."""
        if not (busy and root in self._latest):
            with contextlib.suppress(PatchbayError):  # A run reports it.
                self.resolve(root, wait=False)
        return self._latest.get(root) or Settings()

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
