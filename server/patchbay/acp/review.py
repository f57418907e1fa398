"""Deciding on a proposal: diffs to approve, all at once or hunk by hunk, remedies as buttons, and slash commands."""

from __future__ import annotations

import asyncio
import re
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from acp import schema

from patchbay.acp.session import OUTPUT_SHOWN, AcpSession, code_block, new_id
from patchbay.errors import Remedy, UsageError, unknown
from patchbay.landing.finishing.report import FinishCheck, FinishOptions
from patchbay.process.background import in_background
from patchbay.records import BROKEN_OFF, Hunk, Record
from patchbay.service.report import (
    doubt_about,
    findings,
    finish_summary,
    headline,
    ranks_of,
    remedies_of,
    telling_output,
)
from patchbay.service.slash_options import hunks_in, options_to_accept, options_to_try
from patchbay.text.models.quoting import fenced

_ACCEPT = schema.PermissionOption(option_id="accept", name="Accept", kind="allow_once")
_EACH = schema.PermissionOption(option_id="each", name="Hunk by Hunk", kind="allow_once")
_REJECT = schema.PermissionOption(option_id="reject", name="Reject", kind="reject_once")
_LATER = schema.PermissionOption(option_id="later", name="Later", kind="reject_once")
Choice = str | Remedy | None


async def report(session: AcpSession, record: Record) -> None:
    """Tell the run's verdict, and any warning that has not been told."""
    await session.tell(" ".join(findings(record)))
    if output := telling_output(record):
        await session.say_apart(fenced(output[-OUTPUT_SHOWN:]))
    await session.tell(*_new_warnings(session, record), record.error)
    if record.status in BROKEN_OFF and record.hunks:
        await session.tell("To take its unfinished work, send `/accept`.")


def remedies_for(record: Record) -> list[Remedy]:
    found = [remedy for problem in record.problems for remedy in remedies_of(record, problem)]
    if record.verification and record.verification.stale and record.undecided_ids():
        found.append(Remedy("Check Again", "patchbay.check", {"id": record.id}))
    return found


async def review(session: AcpSession, record: Record) -> None:
    await act_on(session, record, await choice_about(session, record))


async def choice_about(session: AcpSession, record: Record) -> Choice:
    """Cancelling this withdraws the buttons."""
    session.follow_files_of(record)
    session.shown[record.id] = record.revision
    diffs = await asyncio.to_thread(_diffs, session, record)
    options = [_ACCEPT, *[_EACH] * (len(record.hunk_ids("pending")) > 1), _REJECT, _LATER]
    remedies = [remedy for remedy in remedies_for(record) if remedy.command not in ("patchbay.show", "patchbay.accept")]
    ignored = f" Git ignores {', '.join(record.ignored[:20])}." if record.ignored else ""
    return await _choose(session, f"{headline(record)}{ignored}", "edit", diffs, options, remedies)


async def act_on(session: AcpSession, shown: Record, choice: Choice) -> None:
    if isinstance(choice, Remedy):
        return await carry_out(session, choice)
    if choice == "each":
        record = await _hunk_by_hunk(session, shown)
    elif choice in ("accept", "reject"):
        session.follow_files_of(shown)
        decide = session.service.accept if choice == "accept" else session.service.reject
        record = await asyncio.to_thread(partial(decide, shown, revision=shown.revision))
    else:
        record = replace(shown, failure=None)
    return await outcome(session, record)


async def outcome(session: AcpSession, record: Record) -> None:
    where = f" It is commit {record.commit[:10]} on {record.ref}." if record.commit else ""
    waits = " It waits for `/review`, or for your next prompt." if record.undecided_ids() else ""
    waits += " It is being tried in your files, until `/try --off`." * record.tried
    said = record.error or f"{headline(record)}{waits or (where if record.hunk_ids('applied') else '')}"
    await session.tell(said, None if record.error else doubt_about(record), *_new_warnings(session, record))
    if record.failure and record.failure.code == "revision_replaced":
        if record.id not in session.outputs.followed:  # Whoever follows it shows each new version.
            await review(session, replace(record, failure=None))
    elif record.failure:
        await offer(session, remedies_of(record, record.failure))


async def check(session: AcpSession, record: Record, use: str | None = None, allow: Any = None) -> None:
    checked = await session.watching(lambda: session.service.check(record, use, allow))
    session.said_once.difference_update(caution.message for caution in checked.cautions if caution.remedies)
    await report(session, checked)
    if checked.undecided_ids() and not (checked.error or session.is_cancelled.is_set()):
        await review(session, checked)
    else:
        await offer(session, remedies_for(checked))


async def finish(session: AcpSession, force: bool = False, check: str | None = None, **options: Any) -> None:
    session.follow_files_of(*await session.turns())
    when: FinishCheck = "never" if force or check == "after" else "first" if check else "ask"
    done = await session.watching(lambda: session.service.finish(session.root, FinishOptions(**options), when))
    await session.tell(" ".join(finish_summary(done)), done.error)
    if check == "after" and (committed := [run.id for run in done.runs if run.commit]):
        in_background(lambda: session.service.check_commit(session.root, committed[-1]))
    await offer(session, [remedy for problem in done.problems for remedy in problem.remedies])


async def offer(session: AcpSession, remedies: Sequence[Remedy]) -> None:
    """The buttons come again after one that only shows something."""
    while remedies and not session.is_cancelled.is_set():
        if not isinstance(chosen := await _choose(session, "What next?", "other", [], [_LATER], remedies), Remedy):
            return
        await carry_out(session, chosen)
        remedies = [other for other in remedies if other != chosen] if chosen.argument.get("what") == "log" else []


async def carry_out(session: AcpSession, remedy: Remedy) -> None:
    service, given = session.service, {name: value for name, value in remedy.argument.items() if name != "uri"}
    if remedy.command == "patchbay.finishSession":
        return await finish(session, **given)
    record = await asyncio.to_thread(service.find, "show", given.pop("id"), [session.root])
    session.follow_files_of(record)
    match remedy.command.removeprefix("patchbay."), given:
        case "check", _:
            await check(session, record, **given)
        case "accept", _:
            await outcome(session, await session.watching(partial(service.accept, record, **given)))
        case "try", {"off": True, "force": force}:
            await outcome(session, await asyncio.to_thread(service.lift, record, force))
        case "show", {"what": "log"}:
            log = await asyncio.to_thread(Path(record.log or "").read_text, encoding="utf-8", errors="replace")
            await session.say_apart(fenced(log[-10 * OUTPUT_SHOWN :]))
        case "show", _ if record.undecided_ids() and record.status not in BROKEN_OFF:
            await review(session, record)
        case "show", _:
            await session.say_apart(fenced(record.patch))
        case "reopen", {"set_aside": True}:
            session.started.append(await asyncio.to_thread(service.propose_set_aside, record))
        case "reopen", _:
            await outcome(session, await asyncio.to_thread(partial(service.reopen, record, **given)))
        case "refine", _:
            refine = partial(service.refine, record, None, "preview", is_attended=True, **given)
            session.started.append(await asyncio.to_thread(refine))
        case "steer", _:
            session.started.extend(filter(None, [await asyncio.to_thread(service.steer, record, given["text"], True)]))
    return None


async def _choose(
    session: AcpSession,
    title: str,
    kind: str,
    content: list[Any],
    options: Sequence[schema.PermissionOption],
    remedies: Sequence[Remedy],
) -> Choice:
    offered = {f"remedy {rank}": one for rank, one in enumerate(remedies) if one not in remedies[:rank]}
    # A client that approves everything by itself takes the first that allows. It must never let a secret in.
    buttons = [
        schema.PermissionOption(option_id=key, name=one.title, kind="reject_once") for key, one in offered.items()
    ]
    call, chosen = await session.show_call(new_id(), title, kind, content), None
    try:
        chosen = await session.pick(call, [*options, *buttons])
    finally:
        await session.close_call(call, is_accepted=chosen not in (None, "reject", "later"))
    return offered.get(chosen or "", chosen)


def _new_warnings(session: AcpSession, record: Record) -> list[str]:
    warnings = [warning for warning in record.warnings if warning not in session.said_once]
    session.said_once.update(warnings)
    return [f"Warning: {warning}" for warning in warnings]


async def _hunk_by_hunk(session: AcpSession, record: Record) -> Record:
    """The accepted hunks land together, as one step of undo."""
    chosen: dict[str, list[int]] = {"accept": [], "reject": []}
    ranks, revision = ranks_of(record), record.revision
    for hunk in (hunk for hunk in record.hunks if hunk.state == "pending"):
        if hunk.id in record.with_edits_of_renamed(chosen["reject"]):
            continue
        title = f"Hunk {ranks[hunk.id]}: {hunk.path}, line {hunk.line}"
        title += " (ignored by git)" if hunk.path in record.ignored else ""
        call = await session.show_call(new_id(), title, "edit", [_hunk_diff(session, hunk)])
        choice = await session.pick(call, [_ACCEPT, _REJECT, _LATER])
        await session.close_call(call, is_accepted=choice == "accept")
        if choice not in chosen:
            break
        chosen[choice].append(hunk.id)
    for choice, decide in (("reject", session.service.reject), ("accept", session.service.accept)):
        if chosen[choice]:
            record = await asyncio.to_thread(partial(decide, record, chosen[choice], revision=revision))
    return record


def _diffs(session: AcpSession, record: Record) -> list[Any]:
    """Whole files, unless some of their hunks have been decided."""
    undecided = [hunk for hunk in record.hunks if hunk.state in ("pending", "conflict")]
    if len(undecided) < len(record.hunks):
        return [_hunk_diff(session, hunk) for hunk in undecided]
    diffs = [_hunk_diff(session, hunk) for hunk in undecided if hunk.kind in ("rename", "mode")]
    texts = session.service.texts(record)
    for path in dict.fromkeys(hunk.path for hunk in undecided if hunk.kind not in ("rename", "mode")):
        before, after = texts[path]
        diffs.append(_diff(session, path, before, after or ""))
    return diffs


def _hunk_diff(session: AcpSession, hunk: Hunk) -> Any:
    if hunk.kind in ("rename", "mode"):
        return code_block(f"{hunk.kind} {hunk.path}: {hunk.old_text} to {hunk.new_text}")
    return _diff(session, hunk.path, None if hunk.kind == "create" else hunk.old_text, hunk.new_text)


def _diff(session: AcpSession, path: str, old: str | None, new: str) -> Any:
    return schema.FileEditToolCallContent(type="diff", path=str(session.root / path), old_text=old, new_text=new)


# Patchbay's own slash commands. Any other goes to the agent. Each docstring is shown to the user.


async def _review(session: AcpSession, _: str) -> None:
    """Show the undecided hunks again"""
    await review(session, await _proposal(session))


async def _accept(session: AcpSession, words: str) -> None:
    """Land the undecided hunks, or those whose numbers follow. With --branch NAME, commit them there instead"""
    (ranks, options), record = options_to_accept(words), await _proposal(session)
    options["force"] |= record.status in BROKEN_OFF
    accept = partial(session.service.accept, record, _ids_of(record, ranks), revision=session.shown.get(record.id))
    await outcome(session, await session.watching(lambda: accept(**options)))


async def _reject(session: AcpSession, numbers: str) -> None:
    """Drop the undecided hunks, or those whose numbers follow"""
    hunks = _ids_of(record := await _proposal(session), hunks_in("reject", numbers))
    await outcome(session, await to_thread(session.service.reject, record, hunks, session.shown.get(record.id)))


async def _try(session: AcpSession, words: str) -> None:
    """Lay the proposal over your files without deciding it. It takes --follow for later turns, and --off to lift it"""
    if (given := options_to_try(words)).off:
        record = await _newest(session, lambda turn: turn.tried, "Nothing of this conversation is being tried.")
        await outcome(session, await to_thread(session.service.lift, record))
    else:
        await outcome(session, await to_thread(session.service.try_out, await _proposal(session), given.follow))


async def _check(session: AcpSession, command: str) -> None:
    """Run the check on what would land. A command after it becomes the project's check"""
    record = await _newest(session, lambda turn: turn.hunks and not turn.superseded, "There is no change to check.")
    await check(session, record, command or None)


async def _undo(session: AcpSession, numbers: str) -> None:
    """Take back the last change that landed, or the hunks whose numbers follow"""
    record = await _newest(session, lambda turn: turn.hunk_ids("applied"), "Nothing of this conversation has landed.")
    hunks = _ids_of(record, hunks_in("undo", numbers))
    await outcome(session, await to_thread(session.service.undo, record, hunks))


async def _redo(session: AcpSession, _: str) -> None:
    """Land again what was undone"""
    record = await _newest(session, lambda turn: turn.undone, "Nothing of this conversation has been undone.")
    await outcome(session, await to_thread(session.service.redo, record))


async def _finish(session: AcpSession, words: str) -> None:
    """Commit what you accepted. It takes --amend, --fixup COMMIT and --force; other words are one commit's message"""
    options: dict[str, Any] = {}
    while found := re.match(r"--(?:(amend|force)|fixup[ =]+(\S+))(?:\s+|$)", words):
        options[found[1] or "fixup"], words = found[2] or True, words[found.end() :]
    if words.startswith("--"):
        raise UsageError(unknown("option", words.split()[0], ("--amend", "--fixup COMMIT", "--force")))
    await finish(session, squash=bool(words), message=words or None, **options)


async def _wait(session: AcpSession, _: str) -> None:
    """Follow the turn that went on while the editor was closed"""


async def _model(session: AcpSession, name: str) -> None:
    """Use the model that is named after it"""
    session.choose("model", name)
    await session.send(schema.ConfigOptionUpdate(config_options=await to_thread(session.options)))
    await session.tell(f"The next prompt goes to {session.model or 'the model of your settings'}.")


COMMANDS: dict[str, Callable[[AcpSession, str], Awaitable[None]]] = {
    command.__name__.lstrip("_"): command
    for command in (_review, _accept, _reject, _try, _check, _undo, _redo, _finish, _wait, _model)
}


async def offer_commands(session: AcpSession, agents_own: Sequence[str] = ()) -> None:
    described = {name: command.__doc__ or "" for name, command in COMMANDS.items()}
    described |= {name: "A command of the agent" for name in agents_own if name not in described}
    takes_words = schema.AvailableCommandInput.model_validate({"hint": "optional"})
    commands = [
        schema.AvailableCommand(name=name, description=text, input=takes_words) for name, text in described.items()
    ]
    await session.send(schema.AvailableCommandsUpdate(available_commands=commands))


def _ids_of(record: Record, ranks: Sequence[int] | None) -> list[int] | None:
    """The user sees a hunk's rank, and an amendment leaves gaps between the ids."""
    by_rank = {rank: hunk.id for rank, hunk in enumerate(record.hunks, 1)}
    if wrong := [rank for rank in ranks or () if rank not in by_rank]:
        raise UsageError(unknown("hunk", wrong[0], map(str, by_rank)))
    return [by_rank[rank] for rank in ranks] if ranks else None


async def _proposal(session: AcpSession) -> Record:
    return await _newest(session, Record.undecided_ids, "There is no proposal. Say what you want changed.")


async def _newest(session: AcpSession, fits: Callable[[Record], object], otherwise: str) -> Record:
    if (record := next(filter(fits, reversed(await session.turns())), None)) is None:
        raise UsageError(otherwise)
    session.follow_files_of(record)
    return record
