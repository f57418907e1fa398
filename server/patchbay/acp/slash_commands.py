"""Patchbay's own slash commands. Any other goes to the agent."""

from __future__ import annotations

import re
from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from acp import schema

from patchbay.acp.review import check, finish, outcome, review
from patchbay.acp.session import AcpSession
from patchbay.errors import UsageError, unknown
from patchbay.records import Record
from patchbay.runs.deciding.proposals import BROKEN_OFF


async def _review(session: AcpSession, _: str) -> None:
    """Show the undecided hunks again"""
    await review(session, await _proposal(session))


async def _accept(session: AcpSession, _: str) -> None:
    """Land the undecided hunks"""
    record = await _proposal(session)
    force, revision = record.status in BROKEN_OFF, session.shown.get(record.id)
    await outcome(session, await to_thread(session.service.accept, record, force=force, revision=revision))


async def _reject(session: AcpSession, _: str) -> None:
    """Drop the undecided hunks"""
    record = await _proposal(session)
    await outcome(session, await to_thread(session.service.reject, record, revision=session.shown.get(record.id)))


async def _check(session: AcpSession, command: str) -> None:
    """Run the check on what would land. A command after it becomes the project's check"""
    record = await _newest(session, lambda turn: turn.hunks and not turn.superseded, "There is no change to check.")
    await check(session, record, command or None)


async def _undo(session: AcpSession, numbers: str) -> None:
    """Take back the last change that landed, or the hunks whose numbers follow"""
    record = await _newest(session, lambda turn: turn.hunk_ids("applied"), "Nothing of this conversation has landed.")
    by_rank = {str(rank): hunk.id for rank, hunk in enumerate(record.hunks, 1)}
    if wrong := [number for number in numbers.split() if number not in by_rank]:
        raise UsageError(unknown("hunk", wrong[0], by_rank))
    hunks = [by_rank[number] for number in numbers.split()] or None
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


async def _model(session: AcpSession, name: str) -> None:
    """Use the model that is named after it"""
    session.choose("model", name)
    await session.send(schema.ConfigOptionUpdate(config_options=await to_thread(session.options)))
    await session.tell(f"The next prompt goes to {session.model or 'the model of your settings'}.")


COMMANDS: dict[str, Callable[[AcpSession, str], Awaitable[None]]] = {
    command.__name__.lstrip("_"): command
    for command in (_review, _accept, _reject, _check, _undo, _redo, _finish, _model)
}


async def offer_commands(session: AcpSession, agents_own: Sequence[str] = ()) -> None:
    described = {name: command.__doc__ or "" for name, command in COMMANDS.items()}
    described |= {name: "A command of the agent" for name in agents_own if name not in described}
    takes_words = schema.AvailableCommandInput.model_validate({"hint": "optional"})
    commands = [
        schema.AvailableCommand(name=name, description=text, input=takes_words) for name, text in described.items()
    ]
    await session.send(schema.AvailableCommandsUpdate(available_commands=commands))


async def _proposal(session: AcpSession) -> Record:
    return await _newest(session, Record.undecided_ids, "There is no proposal. Say what you want changed.")


async def _newest(session: AcpSession, fits: Callable[[Record], object], otherwise: str) -> Record:
    if (record := next(filter(fits, reversed(await session.turns())), None)) is None:
        raise UsageError(otherwise)
    session.follow_files_of(record)
    return record
