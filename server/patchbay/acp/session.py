"""One session: its conversation, its options, and what it sends to the client."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from acp import Client, schema

from patchbay.acp.files import ClientFiles
from patchbay.acp.progress import LOOK_AGAIN, AcpProgress, RunOutputs
from patchbay.acp.words import plain
from patchbay.errors import UsageError, unknown
from patchbay.records import Record, RunKind
from patchbay.runs.run import Run
from patchbay.service.service import Service

DEFAULT = "default"
_Result = TypeVar("_Result")
_KINDS: Mapping[RunKind, str] = {"edit": "Edit", "ask": "Ask"}


@dataclass
class AcpSession:
    id: str
    root: Path
    client: Client
    service: Service
    files: ClientFiles
    outputs: RunOutputs
    takes_forms: bool
    backends: Sequence[str]  # Those that are ready.
    models: Mapping[str, Sequence[str]]  # That each backend has had in this project.
    kind: RunKind = "edit"
    backend: str | None = None
    model: str | None = None
    named_files: set[Path] = field(default_factory=set)
    said_once: set[str] = field(default_factory=set)
    shown: dict[str, int] = field(default_factory=dict)  # The revision of each run that was put up for review.
    started: deque[Run] = field(default_factory=deque)  # The runs to follow next.
    is_cancelled: asyncio.Event = field(default_factory=asyncio.Event)

    def options(self) -> list[Any]:
        backend = self.backend or self.service.host.settings(self.root).settings.backend.partition(":")[0]
        backends = dict.fromkeys([backend, *self.backends])
        models = dict.fromkeys([DEFAULT, *filter(None, [self.model]), *self.models.get(backend, ())])
        return [
            _select("mode", self.kind, {str(kind): name for kind, name in _KINDS.items()}, "mode"),
            _select("backend", backend, {name: name for name in backends}, None),
            _select("model", self.model or DEFAULT, {name: name for name in models}, "model"),
        ]

    def choose(self, option: str, value: str) -> None:
        if option == "mode":
            if (kind := next((kind for kind in _KINDS if kind == value), None)) is None:
                raise UsageError(unknown("mode", value, _KINDS))
            self.kind = kind
        elif option == "backend":
            self.backend, self.model = value, None
        elif option == "model":
            self.model = None if value in ("", DEFAULT) else value
        else:
            raise UsageError(unknown("option", option, ("mode", "backend", "model")))

    async def turns(self) -> list[Record]:
        return [turn for turn in await asyncio.to_thread(self.service.turns, self.id) if not turn.rewound]

    def follow_files_of(self, *records: Record) -> None:
        changed = {self.root / path for record in records for path in record.files_changed}
        self.files.follow(self.id, self.named_files | changed)

    async def watching(self, work: Callable[[], _Result]) -> _Result:
        """For work that may run the check: its progress is shown, and a cancel stops it."""
        self.outputs.drop_unfollowed()
        progress, working = AcpProgress(self), asyncio.ensure_future(asyncio.to_thread(work))
        while True:
            is_done, _ = await asyncio.wait([working], timeout=LOOK_AGAIN)
            for run in self.outputs.unfollowed():
                await progress.pass_on(run)
                if self.is_cancelled.is_set():
                    self.service.host.checks.cancel(run)
            if is_done:
                await progress.end_stage()
                return working.result()

    async def send(self, update: Any) -> None:
        await self.client.session_update(session_id=self.id, update=update)

    async def say(self, text: str) -> None:
        if text:
            await self.send(schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)))

    async def tell(self, *sentences: str | None) -> None:
        """Patchbay's own words, each in a paragraph."""
        await self.say_apart(*(plain(sentence) for sentence in sentences if sentence))

    async def say_apart(self, *paragraphs: str | None) -> None:
        """What is Markdown already, such as an agent's words."""
        await self.say("".join(f"\n\n{paragraph}" for paragraph in paragraphs if paragraph))

    async def show_call(self, call: str, title: str, kind: str, content: list[Any]) -> schema.ToolCallUpdate:
        """Something to decide, which clients know only as a tool call that waits."""
        parts: dict[str, Any] = {"tool_call_id": call, "title": plain(title), "kind": kind, "content": content}
        await self.send(schema.ToolCallStart(status="pending", **parts))
        return schema.ToolCallUpdate(**parts)

    async def close_call(self, call: schema.ToolCallUpdate, is_accepted: bool) -> None:
        await self.send(
            schema.ToolCallProgress(tool_call_id=call.tool_call_id, status="completed" if is_accepted else "failed")
        )

    async def pick(self, call: schema.ToolCallUpdate, options: Sequence[schema.PermissionOption]) -> str | None:
        """The id of the user's choice. None if they made none."""
        reply = await self.client.request_permission(session_id=self.id, tool_call=call, options=list(options))
        chosen = getattr(reply.outcome, "option_id", None)
        return next((option.option_id for option in options if option.option_id == chosen), None)


def _select(name: str, current: str, choices: Mapping[str, str], category: str | None) -> Any:
    options = [schema.SessionConfigSelectOption(value=value, name=label) for value, label in choices.items()]
    return schema.SessionConfigOptionSelect(
        type="select", id=name, name=name.capitalize(), current_value=current, options=options, category=category
    )
