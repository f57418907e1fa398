"""Passing on what a run says and does, until its end or a question that has to wait for the next prompt."""

from __future__ import annotations

import asyncio
from collections import defaultdict, deque
from dataclasses import dataclass, field

from acp import schema

from patchbay.acp.questions import ask
from patchbay.acp.review import report, review
from patchbay.acp.session import AcpSession, new_id, plain
from patchbay.acp.slash_commands import offer_commands
from patchbay.records import OutputKind, TodoItem
from patchbay.runs.host import Listener
from patchbay.runs.run import Run
from patchbay.service.report import costs

_LOOK_AGAIN = 0.02  # Seconds.


class RunOutputs(Listener):
    """Keeps what runs say on their own threads for the event loop."""

    def __init__(self) -> None:
        self.by_run: defaultdict[str, deque[tuple[OutputKind, str]]] = defaultdict(deque)

    def output(self, run: str, kind: OutputKind, text: str) -> None:
        self.by_run[run].append((kind, text))

    def stage(self, run: str, text: str) -> None:
        if not text.endswith("is working"):
            self.by_run[run].append(("tool", text))

    def notice(self, run: str, text: str) -> None:
        self.by_run[run].append(("text", f"{plain(text)}\n\n"))


@dataclass
class FollowedRun:
    session: AcpSession
    run: Run
    outputs: RunOutputs
    _said: str = ""
    _todo: list[TodoItem] = field(default_factory=list)

    async def follow(self) -> bool:
        """Whether the run has ended."""
        asking: tuple[str, asyncio.Task[bool]] | None = None
        try:
            while True:
                # These first: all that was said before a question or the end is then sure to be passed on.
                is_done, question = self.run.done.is_set(), self.run.record.question
                await self._pass_on()
                if is_done:
                    return True
                if asking and asking[1].done() and not asking[1].result() and not self.run.cancel.reason:
                    return False
                if question and (asking is None or asking[0] != question.id):
                    asking = question.id, asyncio.create_task(ask(self.session, self.run.record, question))
                await asyncio.sleep(_LOOK_AGAIN)
        finally:
            if asking:
                asking[1].cancel()

    async def conclude(self) -> None:
        session, record = self.session, self.run.record
        self.outputs.by_run.pop(record.id, None)
        if record.outcome == "completed" and (words := self.run.redact(record.output).strip()) not in self._said:
            await session.say_apart(words)
        session.said_once.update(warning for warning in record.warnings if plain(warning) in self._said)
        if record.conversation_cost is not None:
            cost = schema.Cost(amount=record.conversation_cost, currency="USD")
            await session.send(schema.UsageUpdate(used=0, size=0, cost=cost))  # Few backends tell of their window.
        if record.slash_commands:
            await offer_commands(session, record.slash_commands)
        await report(session, record)
        if record.status == "proposed" and not (self.run.follow_up or session.is_cancelled.is_set()):
            await review(session, record, may_land_unseen=self.run.settings.review == "apply")
        elif spent := costs(record):
            await session.tell(f"Cost: {spent}.")

    async def _pass_on(self) -> None:
        waiting = self.outputs.by_run[self.run.record.id]
        while waiting:
            kind, text = waiting.popleft()
            if kind == "text":
                self._said += text
                await self.session.say(text)
            else:
                title = plain(text.strip().partition("\n")[0][:200])
                await self.session.send(schema.ToolCallStart(tool_call_id=new_id(), title=title, status="completed"))
        if (todo := self.run.record.todo) != self._todo:
            self._todo = todo
            entries = [
                schema.PlanEntry(content=item["text"], priority="medium", status=item["status"]) for item in todo
            ]
            await self.session.send(schema.AgentPlanUpdate(entries=entries))
