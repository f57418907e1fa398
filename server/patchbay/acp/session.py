"""One ACP session, which is a conversation: its options, and all that it sends to the client."""

from __future__ import annotations

import asyncio
import secrets
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from acp import Client, schema

from patchbay.acp.files import ClientFiles
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.records import OutputKind, Record, RunKind
from patchbay.runs.listener import Listener, StartedRun
from patchbay.settings.model import Settings
from patchbay.settings.resolve import resolve_settings
from patchbay.text.models.quoting import fenced
from patchbay.text.printable import escaped_outside_code

if TYPE_CHECKING:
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
    folder: str = ""  # The one that the client has open, from the root.
    kind: RunKind = "edit"
    backend: str | None = None
    model: str | None = None
    named_files: set[Path] = field(default_factory=set)
    said_once: set[str] = field(default_factory=set)
    shown: dict[str, int] = field(default_factory=dict)  # The revision of each run that was put up for review.
    started: deque[StartedRun] = field(default_factory=deque)  # The runs to follow next.
    is_cancelled: asyncio.Event = field(default_factory=asyncio.Event)

    def settings(self) -> Settings:
        try:
            return resolve_settings(self.root).settings
        except PatchbayError:  # The turn reports it.
            return Settings()

    def options(self) -> list[Any]:
        backend = self.backend or self.settings().backend.partition(":")[0]
        backends = dict.fromkeys([backend, *self.backends])
        models = dict.fromkeys([DEFAULT, *filter(None, [self.model]), *self.models.get(backend, ())])
        return [
            _select("mode", self.kind, {str(kind): name for kind, name in _KINDS.items()}, "mode"),
            _select("backend", backend, {name: name for name in backends}, None),
            _select("model", self.model or DEFAULT, {name: name for name in models}, "model"),
        ]

    def modes(self) -> schema.SessionModeState:
        """For a client that knows no options."""
        modes = [schema.SessionMode(id=kind, name=name) for kind, name in _KINDS.items()]
        return schema.SessionModeState(current_mode_id=self.kind, available_modes=modes)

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
        return await asyncio.to_thread(self.service.turns, self.root, self.id)

    def follow_files_of(self, *records: Record) -> None:
        changed = {self.root / path for record in records for path in record.files_changed}
        self.files.follow(self.id, self.named_files | changed)

    async def watching(self, work: Callable[[], _Result]) -> _Result:
        """Do work that may run the check. Its progress is shown, and a cancel stops it."""
        self.outputs.drop_unfollowed()
        progress, working = AcpProgress(self), asyncio.ensure_future(asyncio.to_thread(work))
        while True:
            is_done, _ = await asyncio.wait([working], timeout=LOOK_AGAIN)
            for run in self.outputs.unfollowed():
                await progress.pass_on(run)
                if self.is_cancelled.is_set():
                    await asyncio.to_thread(self.service.cancel_check, self.root, run)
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


# Passing on what runs and checks say and do. A stage is a tool call that lasts, and holds the check's last lines.

LOOK_AGAIN = 0.02  # Seconds.
OUTPUT_SHOWN = 2000  # Characters of a check.
_Kind = OutputKind | Literal["stage"]


class RunOutputs(Listener):
    """Keeps what runs say on their own threads for the event loop. A notice may come between two prompts."""

    def __init__(self, on_notice: Callable[[str, str], None]) -> None:
        self.by_run: defaultdict[str, deque[tuple[_Kind, str]]] = defaultdict(deque)
        self.followed: set[str] = set()
        self._on_notice = on_notice

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        self.by_run[run].append((kind, text[-OUTPUT_SHOWN:] if kind == "check" else text))

    def stage(self, run: str, text: str) -> None:
        if not text.endswith("is working"):
            self.by_run[run].append(("stage", text))

    def notice(self, run: str, text: str) -> None:
        self._on_notice(run, text)

    def unfollowed(self) -> list[str]:
        return [run for run in list(self.by_run) if run not in self.followed]

    def drop_unfollowed(self) -> None:
        for run in self.unfollowed():
            del self.by_run[run]


class AcpProgress:
    def __init__(self, session: AcpSession) -> None:
        self._session = session
        self.said = ""
        self._stage: str | None = None  # The id of its tool call.
        self._output = ""

    async def pass_on(self, run: str) -> None:
        session, waiting = self._session, self._session.outputs.by_run[run]
        while waiting:
            kind, text = waiting.popleft()
            if kind == "check":
                self._output = f"{self._output}{text}"[-OUTPUT_SHOWN:]
                if self._stage and not (waiting and waiting[0][0] == "check"):
                    content = [code_block(self._output)]
                    await session.send(schema.ToolCallProgress(tool_call_id=self._stage, content=[*content]))
                continue
            await self.end_stage()
            if kind == "text":
                self.said += text
                await session.say(text)
            else:
                call, title = new_id(), plain(text.strip().partition("\n")[0][:200])
                self._stage = call if kind == "stage" else None
                status: schema.ToolCallStatus = "in_progress" if self._stage else "completed"
                await session.send(schema.ToolCallStart(tool_call_id=call, title=title, status=status))

    async def end_stage(self) -> None:
        call, self._stage, self._output = self._stage, None, ""
        if call:
            await self._session.send(schema.ToolCallProgress(tool_call_id=call, status="completed"))


def plain(text: str) -> str:
    """Outside `code`, none of this text is Markdown."""
    return escaped_outside_code(text, r"[\\`<\[*]|\b_|_\b|(?<=_)_|_(?=_)|(?<=-)-")


def code_block(text: str) -> schema.ContentToolCallContent:
    return schema.ContentToolCallContent(type="content", content=schema.TextContentBlock(text=fenced(text)))


def new_id() -> str:
    return secrets.token_hex(8)
