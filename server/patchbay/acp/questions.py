"""An agent's question, put to the user of an ACP client."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

from acp import schema

from patchbay.acp.session import AcpSession
from patchbay.records import Question, Record
from patchbay.text.models.quoting import fenced

_KINDS: Mapping[str, Any] = {"allow_always": "allow_always", "deny": "reject_once", "reject": "reject_once"}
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
