"""Patchbay's own slash commands. Any other goes to the agent."""

from __future__ import annotations

from asyncio import to_thread
from collections.abc import Awaitable, Callable, Sequence

from acp import schema

from patchbay.acp.review import outcome, report, review
from patchbay.acp.session import AcpSession
from patchbay.errors import UsageError
from patchbay.landing.finish import FinishOptions
from patchbay.records import Record
from patchbay.runs.deciding.proposals import BROKEN_OFF
from patchbay.service.report import finish_summary


async def _review(session: AcpSession, _: str) -> None:
    """Show the undecided hunks again"""
    await review(session, await _proposal(session))


async def _accept(session: AcpSession, _: str) -> None:
    """Land the undecided hunks"""
    record = await _proposal(session)
    await outcome(session, await to_thread(session.service.accept, record, force=record.status in BROKEN_OFF))


async def _reject(session: AcpSession, _: str) -> None:
    """Drop the undecided hunks"""
    await outcome(session, await to_thread(session.service.reject, await _proposal(session)))


async def _check(session: AcpSession, command: str) -> None:
    """Run the check on what would land. A command after it becomes the project's check"""
    await report(session, await to_thread(session.service.check, await _proposal(session), command or None))


async def _undo(session: AcpSession, _: str) -> None:
    """Take back the last change that landed"""
    record = await _newest(session, lambda turn: turn.hunk_ids("applied"), "Nothing of this conversation has landed.")
    await outcome(session, await to_thread(session.service.undo, record))


async def _redo(session: AcpSession, _: str) -> None:
    """Land again what was undone"""
    record = await _newest(session, lambda turn: turn.undone, "Nothing of this conversation has been undone.")
    await outcome(session, await to_thread(session.service.redo, record))


async def _finish(session: AcpSession, message: str) -> None:
    """Commit what you accepted on your branch. Words after it make one commit with that message"""
    session.follow_files_of(*await session.turns())
    options = FinishOptions(squash=bool(message), message=message or None)
    done = await to_thread(session.service.finish, session.root, options)
    await session.tell(" ".join(finish_summary(done)), done.error)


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
