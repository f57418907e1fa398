"""Completing `@path`, slash commands and the names of backends."""

from __future__ import annotations

import heapq
import re
from collections.abc import Iterator
from contextlib import suppress

from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document

from patchbay.backends.registry import list_agents
from patchbay.cli.chat.session import ChatSession
from patchbay.cli.chat.slash_commands import COMMANDS
from patchbay.errors import PatchbayError
from patchbay.workspace.exclusions import Exclusions
from patchbay.workspace.listing import project_files

_COMPLETABLE = re.compile(r"\A/(?P<command>[\w:-]*)\Z|\A/backend +(?P<backend>\S*)\Z|(?<!\S)@(?P<path>\S*)\Z")
_MOST_PATHS = 50


def can_complete(text_before_cursor: str) -> bool:
    return bool(_COMPLETABLE.search(text_before_cursor))


class ChatCompleter(Completer):
    """It lists the project's files once, so each prompt has a completer of its own."""

    def __init__(self, session: ChatSession) -> None:
        self._session = session
        self._paths: list[str] | None = None

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        if (found := _COMPLETABLE.search(document.text_before_cursor)) is None:
            return
        if (typed := found["path"]) is not None:
            offered = {f'"{path}"' if " " in path else path: "" for path in self._paths_with(typed.lower())}
        elif (typed := found["backend"]) is not None:
            offered = {name: "" for name in list_agents() if name.startswith(typed)}
        else:
            typed = found["command"]
            offered = {name: about for name, about in self._commands().items() if name.lstrip("/").startswith(typed)}
        for text, about in offered.items():
            if text.isprintable():
                yield Completion(text, -len(typed), display_meta=about)

    def _commands(self) -> dict[str, str]:
        theirs = (f"/{name}" if name in COMMANDS else name for name in self._session.agents_commands)
        return {name: command.about for name, command in COMMANDS.items()} | dict.fromkeys(theirs, "the agent's own")

    def _paths_with(self, part: str) -> list[str]:
        """Those whose path or name starts so come first."""
        if self._paths is None:
            root, self._paths = self._session.root, []
            with suppress(PatchbayError, OSError):  # The next turn reports it.
                excluded = self._session.service.host.settings(root).settings.exclude
                self._paths = list(project_files(Exclusions(root, excluded)))

        def rank(path: str) -> tuple[bool, int, str]:
            starts = path.lower().startswith(part) or path.lower().rpartition("/")[2].startswith(part)
            return not starts, len(path), path

        return heapq.nsmallest(_MOST_PATHS, (path for path in self._paths if part in path.lower()), key=rank)
