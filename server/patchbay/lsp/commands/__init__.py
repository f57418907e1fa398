"""The commands. Each runs on a thread of its own, converts its argument and calls the service."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

from patchbay.errors import UsageError, unknown
from patchbay.lsp import arguments
from patchbay.lsp.commands import deciding, project, talking
from patchbay.lsp.commands.call import CommandCall
from patchbay.lsp.commands.cells import in_notebook
from patchbay.lsp.connection import Connection
from patchbay.process.background import in_background
from patchbay.records import Record
from patchbay.runs.deciding.session import FinishReport
from patchbay.service.readiness import ProjectStatus

# The extension's types are generated from what these functions return.
COMMANDS: dict[str, tuple[type, Callable[[CommandCall, Any], object]]] = {
    "patchbay.edit": (arguments.TurnArgument, talking.edit),
    "patchbay.ask": (arguments.TurnArgument, talking.ask),
    "patchbay.race": (arguments.RaceArgument, talking.race),
    "patchbay.team": (arguments.TeamArgument, talking.team),
    "patchbay.refine": (arguments.RefineArgument, talking.refine),
    "patchbay.steer": (arguments.SteerArgument, talking.steer),
    "patchbay.answer": (arguments.AnswerArgument, talking.answer),
    "patchbay.conversations": (arguments.ConversationsArgument, talking.conversations),
    "patchbay.rewind": (arguments.RunArgument, deciding.rewind),
    "patchbay.amend": (arguments.AmendArgument, deciding.amend),
    "patchbay.check": (arguments.CheckArgument, deciding.check),
    "patchbay.show": (arguments.ShowArgument, deciding.show),
    "patchbay.accept": (arguments.AcceptArgument, deciding.accept),
    "patchbay.reject": (arguments.RejectArgument, deciding.reject),
    "patchbay.reopen": (arguments.ReopenArgument, deciding.reopen),
    "patchbay.choose": (arguments.RunArgument, deciding.choose),
    "patchbay.cancel": (arguments.RunArgument, deciding.cancel),
    "patchbay.undo": (arguments.HunksArgument, deciding.undo),
    "patchbay.redo": (arguments.RunArgument, deciding.redo),
    "patchbay.runs": (arguments.RunsArgument, deciding.runs),
    "patchbay.finishSession": (arguments.FinishArgument, project.finish),
    "patchbay.listBackends": (arguments.Argument, project.list_backends),
    "patchbay.trust": (arguments.TrustArgument, project.trust),
    "patchbay.status": (arguments.Argument, project.status),
    "patchbay.doctor": (arguments.DoctorArgument, project.doctor),
}


def execute(connection: Connection, name: str, given: Sequence[Any] | None) -> Future[object]:
    """Called on the reading thread, so that the command sees the text as it was when the user gave it."""
    if name not in COMMANDS:
        raise UsageError(unknown("command", name, COMMANDS))
    kind, handler = COMMANDS[name]
    argument = in_notebook(connection.documents, arguments.parse(kind, given))
    call = CommandCall(connection, connection.documents.buffers())
    if connection.client.is_ours:  # Its settings also change with what the user trusts, of which it says nothing.
        connection.configuration.pull()
    reply = in_background(lambda: _as_json(handler(call, argument)))
    reply.add_done_callback(lambda _: reply.cancelled() and in_background(call.abandoned.stop))
    return reply


def _as_json(reply: object) -> object:
    match reply:
        case list():
            return list(map(_as_json, reply))
        case Record() | FinishReport():
            return reply.to_json()
        case ProjectStatus():
            return vars(reply)
    return reply
