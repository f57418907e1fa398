"""Passing on what a run says and does, until its end or a question that has to wait for the next prompt."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from typing import Any

from acp import schema

from patchbay.acp.review import Choice, act_on, choice_about, offer, offer_commands, remedies_for, report, review
from patchbay.acp.session import LOOK_AGAIN, AcpProgress, AcpSession
from patchbay.process.secrets import Redactor
from patchbay.records import Question, Record, TodoItem, is_approved
from patchbay.runs.listener import StartedRun
from patchbay.service.report import costs
from patchbay.text.models.quoting import fenced


class FollowedRun:
    def __init__(self, session: AcpSession, run: StartedRun) -> None:
        self.session, self.run, self._progress = session, run, AcpProgress(session)
        self._todo: list[TodoItem] = []
        self._shown: Record | None = None  # As it was put up for review during its check.
        self._choosing: asyncio.Task[Choice] | None = None
        settings = session.settings()
        self._lands_unseen, self._redact = (
            settings.review == "apply",
            Redactor(os.environ, *settings.tables_of_secrets()),
        )
        session.outputs.followed.add(run.record.id)

    async def follow(self) -> bool:
        """Whether the run has ended."""
        asking: tuple[str, asyncio.Task[bool]] | None = None
        try:
            while True:
                # These first: all that was said before a question or the end is then sure to be passed on.
                is_done, question, is_new = self.run.done.is_set(), self.run.record.question, self._has_new_revision()
                await self._pass_on()
                if is_done:
                    return True
                if asking and asking[1].done() and not asking[1].result() and not self.session.is_cancelled.is_set():
                    return False
                if question and (asking is None or asking[0] != question.id):
                    asking = question.id, asyncio.create_task(ask(self.session, self.run.record, question))
                if self._choosing and self._choosing.done():
                    await self._act_on_choice()
                elif is_new:
                    await self._put_up_for_review()
                await asyncio.sleep(LOOK_AGAIN)
        finally:
            if asking:
                asking[1].cancel()

    async def conclude(self) -> None:
        session, record = self.session, self.run.record
        await self._progress.end_stage()
        session.outputs.by_run.pop(record.id, None)
        if self._choosing and self._choosing.done():
            await self._act_on_choice()
        session.outputs.followed.discard(record.id)
        if self._shown:
            record = await asyncio.to_thread(session.service.find, "show", record.id, [session.root])
        await self._say_the_rest()
        if record.conversation_cost is not None:
            cost = schema.Cost(amount=record.conversation_cost, currency="USD")
            await session.send(schema.UsageUpdate(used=0, size=0, cost=cost))  # Few backends tell of their window.
        if record.slash_commands:
            await offer_commands(session, record.slash_commands)
        await report(session, record)
        is_seen = self._shown is not None and self._shown.revision == record.revision
        is_left = self.run.follow_up or session.is_cancelled.is_set()
        if record.status == "proposed" and not is_left and (self._choosing or not is_seen):
            if is_seen and not remedies_for(record):
                return await self._act_on_choice()
            await self._withdraw()
            is_unasked = self._lands_unseen and is_approved(record)
            return await (act_on(session, record, "accept") if is_unasked else review(session, record))
        await self._withdraw()
        if spent := costs(record):
            await session.tell(f"Cost: {spent}.")
        return None if is_left else await offer(session, remedies_for(record))

    def _has_new_revision(self) -> bool:
        """Whether there is a revision to put up for review. With `review = "apply"`, the verdict comes first."""
        record = self.run.record
        is_checked = record.verification is not None and record.verification.revision == record.revision
        is_new = record.revision > (self._shown.revision if self._shown else 0)
        return is_checked and is_new and bool(record.undecided_ids()) and not self._lands_unseen

    async def _put_up_for_review(self) -> None:
        await self._withdraw()
        await self._say_the_rest()
        await self.session.tell("There is a new version of the change." if self._shown else None)
        self._shown = deepcopy(self.run.record)
        self._choosing = asyncio.create_task(choice_about(self.session, self._shown))

    async def _act_on_choice(self) -> None:
        choosing, self._choosing = self._choosing, None
        if choosing and self._shown:
            choice = await choosing
            now = await asyncio.to_thread(self.session.service.find, "show", self._shown.id, [self.session.root])
            await act_on(self.session, now if now.revision == self._shown.revision else self._shown, choice)

    async def _withdraw(self) -> None:
        choosing, self._choosing = self._choosing, None
        if choosing:
            choosing.cancel()
            with suppress(asyncio.CancelledError):
                await choosing

    async def _say_the_rest(self) -> None:
        """Send the agent's last words unless they were streamed, which not every backend does."""
        words = self._redact(self.run.record.output).strip()
        if self.run.record.outcome in ("running", "completed") and words not in self._progress.said:
            self._progress.said += words
            await self.session.say_apart(words)

    async def _pass_on(self) -> None:
        await self._progress.pass_on(self.run.record.id)
        if (todo := self.run.record.todo) != self._todo:
            self._todo = todo
            entries = [
                schema.PlanEntry(content=item["text"], priority="medium", status=item["status"]) for item in todo
            ]
            await self.session.send(schema.AgentPlanUpdate(entries=entries))


# An agent's question, put to the user.

_KINDS: Mapping[str, Any] = {
    **dict.fromkeys(("allow_always", "allow_prefix", "allow_project"), "allow_always"),
    **dict.fromkeys(("deny", "reject"), "reject_once"),
}
_IN_WORDS = "in words"


async def ask(session: AcpSession, record: Record, question: Question) -> bool:
    """Whether it was answered. If not, it stays open, and the user's next prompt is the answer."""
    option = await _option(session, question) if question.options else None
    text = await _words(session, question) if question.kind in ("choice", "text") and option is None else None
    if option is None and not text:
        if not session.is_cancelled.is_set():
            await session.say_apart(question.text if question.kind != "permission" else None)
            await session.tell("Answer in your next message.")
        return False
    await asyncio.to_thread(session.service.answer, record, option, text, question.id)
    return True


async def _option(session: AcpSession, question: Question) -> str | None:
    options = [
        schema.PermissionOption(option_id=each["id"], name=each["label"], kind=_KINDS.get(each["id"], "allow_once"))
        for each in question.options
    ]
    if question.kind != "permission":
        options.append(schema.PermissionOption(option_id=_IN_WORDS, name="Answer in Words", kind="reject_once"))
    title, _, rest = question.text.partition("\n")
    if question.kind == "plan":
        title, rest = "Approve the plan?", question.text
    text = schema.TextContentBlock(text=fenced(rest) if question.kind == "permission" else rest)
    content: list[Any] = [schema.ContentToolCallContent(type="content", content=text)] if rest else []
    call = await session.show_call(question.id, title, "other", content)
    chosen = await session.pick(call, options)
    await session.close_call(call, is_accepted=chosen is not None and _KINDS.get(chosen) != "reject_once")
    return None if chosen == _IN_WORDS else chosen


async def _words(session: AcpSession, question: Question) -> str | None:
    if not session.takes_forms or session.is_cancelled.is_set():
        return None
    form = schema.ElicitationSchema.model_validate({"type": "object", "properties": {"answer": {"type": "string"}}})
    mode = schema.ElicitationFormSessionMode(session_id=session.id, requested_schema=form)
    reply = await session.client.create_elicitation(message=question.text, mode=mode)
    return str((getattr(reply, "content", None) or {}).get("answer") or "").strip()
