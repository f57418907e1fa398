"""The client's side of one Agent Client Protocol conversation."""

from __future__ import annotations

import asyncio
import json
import os
import shlex
from collections import deque
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import acp
from acp import schema
from acp.client.connection import ClientSideConnection
from pydantic import ValidationError

from patchbay import __version__, limits
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.output import json_object, tail
from patchbay.backends.programs.program import as_task
from patchbay.errors import PatchbayError
from patchbay.process.child import Child
from patchbay.process.tail import TextTail
from patchbay.tools.policy import CommandPolicy

_CHANGES = ("edit", "delete", "move")
# A tool of any other kind, or of none, could run anything.
_RUN_NO_COMMAND = (*_CHANGES, "read", "search", "think", "fetch", "switch_mode")


class Pipes:
    """The library's Transport, over a supervised child."""

    def __init__(self, child: Child, call: Call) -> None:
        self._child, self._call = child, call

    async def send(self, message: dict[str, Any]) -> None:
        await asyncio.to_thread(self._write, json.dumps(message).encode() + b"\n")

    async def receive(self) -> dict[str, Any] | None:
        while line := (await asyncio.to_thread(self._child.stdout.readline, limits.LINE_BYTES)).decode(
            errors="replace"
        ):
            self._call.note(line)
            if (message := json_object(line)) and "jsonrpc" in message:
                return message
        return None

    async def close(self) -> None:
        self._child.kill()

    def _write(self, data: bytes) -> None:
        self._child.stdin.write(data)
        self._child.stdin.flush()


class AcpClient:
    """We offer no files and no terminal: the agent works in its copy, as every other does."""

    def __init__(self, call: Call, child: Child, options: Mapping[str, Any], policy: CommandPolicy) -> None:
        self._call, self._child, self._options, self._policy = call, child, options, policy
        self._announced: schema.ToolCallStart | None = None
        self._errors: deque[str] = deque(maxlen=12)
        self._listening = False  # A session that is loaded first replays its history.
        self._answer = TextTail()
        self._total: float | None = None

    def run(self) -> None:
        # On a thread of its own, because a Python caller may have an event loop on this one.
        with ThreadPoolExecutor(max_workers=2) as pool:
            reader = pool.submit(self._read_errors)
            try:
                pool.submit(asyncio.run, self._talk()).result()
            except acp.RequestError as error:
                details = f" {json.dumps(error.data)[:1000]}" if error.data else ""
                raise PatchbayError(f"The ACP agent failed ({error.code}): {error}{details}") from None
            except (OSError, ValidationError) as error:
                self._child.kill()
                reader.result()
                cause = tail("".join(self._errors)) or error
                raise PatchbayError(f"The ACP agent stopped answering. Check backends.acp.command. {cause}") from None
            finally:
                self._child.kill()

    async def _talk(self) -> None:
        agent = acp.connect_to_agent(cast("acp.Client", self), Pipes(self._child, self._call))
        try:
            session = await self._open(agent)
            self._listening = True
            reply = await agent.prompt(session, [schema.TextContentBlock(type="text", text=as_task(self._call.prompt))])
        finally:
            self._call.output = str(self._answer)
            await agent.close()
        # The reply's `usage` is left out: agents disagree on whether it covers the turn or its last request.
        self._call.keep_session(session, self._total)
        if reply.stop_reason != "end_turn":
            self._call.error = f"The ACP agent stopped early ({reply.stop_reason})."

    async def _open(self, agent: ClientSideConnection) -> str:
        call, folder = self._call, str(self._call.folder)
        us = schema.Implementation(name="patchbay", version=__version__)
        able = (await agent.initialize(acp.PROTOCOL_VERSION, client_info=us)).agent_capabilities
        if method := self._options.get("auth_method"):
            await agent.authenticate(method)
        opened: schema.LoadSessionResponse | schema.NewSessionResponse | None = None
        if call.resumed and able and able.load_session:
            with suppress(acp.RequestError):
                opened, session = await agent.load_session(folder, call.resumed.id), call.resumed.id
        if opened is None:
            call.resumed = None
            opened = await agent.new_session(folder)
            session = opened.session_id
        if call.model:
            choice = next((each for each in opened.config_options or () if each.category == "model"), None)
            if choice is None:
                raise PatchbayError("This ACP agent offers no choice of model. Name the model in its command instead.")
            await agent.set_config_option(choice.id, session, call.model)
        if mode := self._options.get("mode"):
            await agent.set_session_mode(session, mode)
        return session

    async def session_update(self, session_id: str, update: Any, **_: Any) -> None:
        call = self._call
        match update if self._listening else None:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text)):
                self._answer.add(text)
                call.say(text)
            case schema.ToolCallStart(title=title):
                self._announced = update
                self._answer = TextTail()  # The answer is what follows the last step.
                call.act(title)
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")) if amount:
                self._total = amount
                call.spend(call.own_share(amount), None)

    async def request_permission(
        self, options: list[schema.PermissionOption], tool_call: schema.ToolCallUpdate, **_: Any
    ) -> schema.RequestPermissionResponse:
        refusal = self._refusal(tool_call)
        if refusal:
            self._call.warn(f"The ACP agent was refused {tool_call.title or tool_call.kind}: {refusal}.")
        # Never "always": that would be stored in the agent's own settings.
        chosen = next((each for each in options if each.kind == ("reject_once" if refusal else "allow_once")), None)
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        outcome = schema.AllowedOutcome(outcome="selected", option_id=chosen.option_id)
        return schema.RequestPermissionResponse(outcome=outcome)

    def _refusal(self, tool: schema.ToolCallUpdate) -> str | None:
        folder = self._call.folder
        paths = [place.path for place in tool.locations or ()]
        paths += [part.path for part in tool.content or () if isinstance(part, schema.FileEditToolCallContent)]
        if not all(Path(os.path.realpath(folder / path)).is_relative_to(folder.resolve()) for path in paths):
            return "it is outside the project"
        # A request need not repeat what the tool call's start has said.
        start = self._announced if self._announced and self._announced.tool_call_id == tool.tool_call_id else tool
        kind = tool.kind or start.kind
        if self._call.turn.read_only and kind in _CHANGES:
            return "a question changes nothing"
        if kind in _RUN_NO_COMMAND:
            return None
        ruling = self._policy.for_command(_command_in(tool.raw_input or start.raw_input))
        return None if ruling.kind == "allow" else ruling.reason

    def _read_errors(self) -> None:
        while line := self._child.stderr.readline(65536).decode(errors="replace"):
            self._errors.append(line)
            self._call.note(line)


def _command_in(arguments: object) -> str | None:
    """A title is for people and may be cut short, so only the tool's own arguments count."""
    match arguments:
        case {"command": str(line)}:
            return line
        case {"command": [str(), "-c" | "-lc", str(line)] as words} if Path(words[0]).name in ("sh", "bash", "zsh"):
            return line
        case {"command": list(words)}:
            return shlex.join(map(str, words))
    return None
