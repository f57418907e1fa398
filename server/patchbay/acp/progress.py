"""Passing on what runs and checks say and do. A stage is a tool call that lasts, and holds the check's last lines."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from acp import schema

from patchbay.acp.words import code_block, new_id, plain
from patchbay.records import OutputKind
from patchbay.runs.host import Listener

if TYPE_CHECKING:
    from patchbay.acp.session import AcpSession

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
