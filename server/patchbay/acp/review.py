"""A proposal as diffs that the user approves: all at once, or hunk by hunk."""

from __future__ import annotations

import asyncio
from typing import Any

from acp import schema

from patchbay.acp.session import AcpSession, new_id
from patchbay.records import Hunk, Record
from patchbay.runs.checking.judge import is_approved
from patchbay.runs.deciding.proposals import BROKEN_OFF, OPEN
from patchbay.runs.prompt import fenced
from patchbay.service.report import findings, headline, ranks_of
from patchbay.service.sides import texts_by_path

_ACCEPT = schema.PermissionOption(option_id="accept", name="Accept", kind="allow_once")
_EACH = schema.PermissionOption(option_id="each", name="Hunk by Hunk", kind="allow_once")
_REJECT = schema.PermissionOption(option_id="reject", name="Reject", kind="reject_once")
_LATER = schema.PermissionOption(option_id="later", name="Later", kind="reject_once")
_OUTPUT_SHOWN = 2000  # Characters of a failed check.


async def report(session: AcpSession, record: Record) -> None:
    """Its verdict, and those of its warnings that are new."""
    check = record.verification
    await session.tell(" ".join(findings(record)))
    if check and not check.passed:
        await session.say_apart(fenced(check.output[-_OUTPUT_SHOWN:]))
    await session.tell(*_new_warnings(session, record), record.error)
    if record.status in BROKEN_OFF and record.hunks:
        await session.tell("To take its unfinished work, send `/accept`.")


async def review(session: AcpSession, record: Record, may_land_unseen: bool = False) -> None:
    session.follow_files_of(record)
    service, diffs = session.service, await asyncio.to_thread(_diffs, session, record)
    options = [_ACCEPT, *[_EACH] * (len(record.hunk_ids("pending")) > 1), _REJECT, _LATER]
    call = await session.show_call(new_id(), headline(record), "edit", diffs)
    chosen = "accept" if may_land_unseen and is_approved(record) else await session.pick(call, options)
    if chosen == "each":
        record = await _hunk_by_hunk(session, record)
    elif chosen in ("accept", "reject"):
        record = await asyncio.to_thread(service.accept if chosen == "accept" else service.reject, record)
    await session.close_call(call, is_accepted=bool(record.hunk_ids("applied")))
    await outcome(session, record)


async def outcome(session: AcpSession, record: Record) -> None:
    where = f" It is commit {record.commit[:10]} on {record.ref}." if record.commit else ""
    waits = " It waits for `/review`, or for your next prompt." if record.status in OPEN else ""
    said = record.error or f"{headline(record)}{where if record.status == 'applied' else waits}"
    await session.tell(said, *_new_warnings(session, record))


def _new_warnings(session: AcpSession, record: Record) -> list[str]:
    warnings = [warning for warning in record.warnings if warning not in session.said_once]
    session.said_once.update(warnings)
    return [f"Warning: {warning}" for warning in warnings]


async def _hunk_by_hunk(session: AcpSession, record: Record) -> Record:
    """The accepted ones land together, as one step of undo."""
    chosen: dict[str, list[int]] = {"accept": [], "reject": []}
    ranks = ranks_of(record)
    for hunk in (hunk for hunk in record.hunks if hunk.state == "pending"):
        title = f"Hunk {ranks[hunk.id]}: {hunk.path}, line {hunk.line}"
        call = await session.show_call(new_id(), title, "edit", [_hunk_diff(session, hunk)])
        choice = await session.pick(call, [_ACCEPT, _REJECT, _LATER])
        await session.close_call(call, is_accepted=choice == "accept")
        if choice not in chosen:
            break
        chosen[choice].append(hunk.id)
    for choice, decide in (("reject", session.service.reject), ("accept", session.service.accept)):
        if chosen[choice]:
            record = await asyncio.to_thread(decide, record, chosen[choice])
    return record


def _diffs(session: AcpSession, record: Record) -> list[Any]:
    """Whole files, unless some of their hunks have been decided."""
    undecided = [hunk for hunk in record.hunks if hunk.state in ("pending", "conflict")]
    if len(undecided) < len(record.hunks):
        return [_hunk_diff(session, hunk) for hunk in undecided]
    diffs = [_hunk_diff(session, hunk) for hunk in undecided if hunk.kind in ("rename", "mode")]
    texts = texts_by_path(session.service.host, record)
    for path in dict.fromkeys(hunk.path for hunk in undecided if hunk.kind not in ("rename", "mode")):
        before, after = texts[path]
        diffs.append(_diff(session, path, before, after or ""))
    return diffs


def _hunk_diff(session: AcpSession, hunk: Hunk) -> Any:
    if hunk.kind in ("rename", "mode"):
        words = f"{hunk.kind} {hunk.path}: {hunk.old_text} to {hunk.new_text}"
        return schema.ContentToolCallContent(type="content", content=schema.TextContentBlock(text=fenced(words)))
    return _diff(session, hunk.path, None if hunk.kind == "create" else hunk.old_text, hunk.new_text)


def _diff(session: AcpSession, path: str, old: str | None, new: str) -> Any:
    return schema.FileEditToolCallContent(type="diff", path=str(session.root / path), old_text=old, new_text=new)
