"""The turns of one `opencode serve` process."""

from __future__ import annotations

import json
import re
from concurrent.futures import Future
from typing import Any
from urllib.parse import quote

import httpx2

from patchbay.backends.interface import OfferedCommands
from patchbay.backends.programs.call import Call, ResumePoint
from patchbay.backends.programs.dialogue import Dialogue, Wire
from patchbay.backends.programs.messages import adds_to_command, data_url, keep_refused_images_out, named_command
from patchbay.backends.programs.opencode.config import configs_kept
from patchbay.backends.programs.opencode.turn import OpenCodeServer, OpenCodeTurn, note_failure, title_for
from patchbay.backends.programs.output import ODD_SHAPE, expecting_its_protocol, json_object
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError
from patchbay.settings.model import McpServer

_LISTENING = re.compile(r"opencode server listening on http://127\.0\.0\.1:(\d+)")
_LOGGED = 4000
# These load its providers and its services for the folder, for which the first prompt would wait a second.
_WARMING = ("/config/providers", "/file?path=.")
_CAUSE_SECONDS = 2.0  # For the event that says why a request failed, which its reply does not.


class OpenCodeDialogue(Dialogue):
    def __init__(self, program: Program, wire: Wire) -> None:
        super().__init__(program, wire)
        self._port = 0
        self._server: OpenCodeServer | None = None
        self._is_connected = False
        self._session = ""
        self._commands: list[str] = []
        self._own_rules: object = {}
        self._warnings: list[str] = []  # For the first turn, as nobody may be listening before it.
        self._turn: OpenCodeTurn | None = None
        self._steering: list[tuple[str, Future[httpx2.Response]]] = []  # Each text, and the reply to storing it.
        self._is_ending = False

    @expecting_its_protocol("OpenCode")
    def open(self, call: Call) -> None:
        with configs_kept(call.files.folder()):
            self.listen_until(call, lambda: self._port)
            self._server = OpenCodeServer(
                self.wire, f"http://127.0.0.1:{self.wire.gateway.forward(self._port)}", call.env, self._on_event
            )
            self.listen_until(call, lambda: self._is_connected)
            self._own_rules = self._request(call, "GET", "/config").get("permission", {})
            self._commands = [each["name"] for each in self._request(call, "GET", "/command")]
            for path in _WARMING:
                self._reply(call, self._send("GET", path))
            for name, server in call.mcp_servers.items():
                state = self._request(call, "POST", "/mcp", {"name": name, "config": _mcp_config(server)})[name]
                if state["status"] != "connected":
                    cause = state.get("error") or state["status"]
                    self._warnings.append(f"OpenCode could not start the MCP server {name}: {cause}")
            if session := call.resumed and self._go_back(call, call.resumed):
                self._session = session
            else:
                call.resumed = None

    @expecting_its_protocol("OpenCode")
    def take_turn(self, call: Call) -> None:
        call.emit(OfferedCommands(self._commands))
        while self._warnings:
            call.warn(self._warnings.pop(0))
        if not self._session:  # Not sooner, or each spare agent would leave one in the user's list.
            self._session = self._request(call, "POST", "/session", {"title": title_for(call)})["id"]
        assert self._server
        turn = self._turn = OpenCodeTurn(call, self._session, self, self._server, self._own_rules, self._steer)
        self._steering, self._is_ending = [], False
        try:
            with self.steered(call, self._steer):
                self._await_end(turn, self._send_prompt(turn))
            self._delete_late_steering(turn)
        finally:
            self._turn = None
            call.turn.user.return_steering([text for text, stored in self._steering if _is_late(turn, stored)])
        if not keep_refused_images_out(call) and turn.newest:
            call.keep_resume_point(self._session, mark=turn.newest)

    def interrupt(self, call: Call) -> None:
        if self._turn:
            self._is_ending = True
            self._send("POST", f"/session/{self._session}/abort")

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        """It prints none."""

    def on_line(self, line: str) -> None:
        if not self._port and (found := _LISTENING.match(line)):
            self._port = int(found[1])

    def close(self, grace_seconds: float) -> None:
        """It has saved all as it went, and does not notice the end of its input."""
        super().close(0)
        if self._server:
            self._server.close()

    def _send(self, method: str, path: str, body: object = None) -> Future[httpx2.Response]:
        assert self._server
        return self._server.send(method, path, body)

    def _reply(self, call: Call, sent: Future[httpx2.Response]) -> httpx2.Response:
        self.listen_until(call, sent.done)
        return sent.result()

    def _request(self, call: Call, method: str, path: str, body: object = None) -> Any:
        reply = self._reply(call, self._send(method, path, body))
        if not reply.is_success:
            raise PatchbayError(f"OpenCode failed ({reply.status_code}): {reply.text[:1500]}")
        return reply.json()

    def _go_back(self, call: Call, session: ResumePoint) -> str | None:
        """A fork leaves out whatever came after the mark."""
        path = f"/session/{quote(session.id, safe='')}"
        listing = self._reply(call, self._send("GET", f"{path}/message"))
        if not listing.is_success:
            return None
        later = [each["info"]["id"] for each in listing.json() if session.mark and each["info"]["id"] > session.mark]
        return self._request(call, "POST", f"{path}/fork", {"messageID": later[0]})["id"] if later else session.id

    def _message(self, call: Call, text: str, **fields: object) -> dict[str, Any]:
        provider, _, model = call.model.partition("/")
        chosen = {"providerID": provider, "modelID": model} if call.model else None
        return self._choices(call, chosen) | {"parts": [{"type": "text", "text": text}]} | fields

    def _choices(self, call: Call, model: object) -> dict[str, Any]:
        agent = "plan" if call.turn.read_only else self.program.option("agent")
        chosen = {"model": model, "agent": agent, "variant": self.program.option("variant")}
        return {name: value for name, value in chosen.items() if value}

    def _send_prompt(self, turn: OpenCodeTurn) -> Future[httpx2.Response]:
        call, path = turn.call, f"/session/{self._session}"
        images = [
            {"type": "file", "mime": image.media_type, "filename": image.name, "url": data_url(image)}
            for image in call.images
        ]
        if command := named_command(call, self._commands):
            if adds_to_command(call):
                self._request(call, "POST", f"{path}/message", self._message(call, call.prompt, noReply=True))
            arguments = str(call.turn.slash_command).strip().removeprefix(f"/{command}").strip()
            body = self._choices(call, call.model) | {"command": command, "arguments": arguments, "parts": images}
        else:
            body = self._message(call, call.prompt)
            body["parts"] += images
        call.turn.cancel.check()
        return self._send("POST", f"{path}/{'command' if command else 'message'}", body)

    def _await_end(self, turn: OpenCodeTurn, sent: Future[httpx2.Response]) -> None:
        call, reply = turn.call, self._reply(turn.call, sent)
        self._is_ending = True
        if reply.is_success:
            last = reply.json()["info"]
            # The events come over another connection, and may lag.
            self.listen_until(call, lambda: last["id"] in turn.replies and turn.is_idle)
            failure = last.get("error")
        else:
            self.listen_for(call, lambda: turn.failure, _CAUSE_SECONDS)
            failure = turn.failure or json_object(reply.text) or {"name": reply.text}
        if failure:
            note_failure(call, failure)

    def _steer(self) -> None:
        """OpenCode looks for new messages before each request to its model, and before it ends a turn."""
        turn = self._turn
        if turn and turn.answering and not self._is_ending and (texts := turn.call.turn.user.take_steering()):
            body = self._message(turn.call, "\n\n".join(texts), noReply=True)
            stored = self._send("POST", f"/session/{self._session}/message", body)
            self._steering += [(text, stored) for text in texts]

    def _delete_late_steering(self, turn: OpenCodeTurn) -> None:
        for stored in dict.fromkeys(stored for _, stored in self._steering):
            if self._reply(turn.call, stored).is_success and _is_late(turn, stored):
                self._request(turn.call, "DELETE", f"/session/{self._session}/message/{_id_of(stored)}")

    def _on_event(self, event: dict[str, Any]) -> None:
        self._is_connected = True
        if turn := self._turn:
            if event["type"] not in ("message.part.delta", "message.updated"):
                turn.call.note(json.dumps(event)[:_LOGGED])  # A command's whole output comes again as it grows.
            try:
                turn.follow(event["type"], event["properties"])
            except ODD_SHAPE as error:  # Another version's event need not cost the turn.
                turn.call.note(f"That event was not understood: {error!r}")


def _is_late(turn: OpenCodeTurn, stored: Future[httpx2.Response]) -> bool:
    return not (stored.done() and stored.result().is_success) or _id_of(stored) > turn.answering


def _id_of(stored: Future[httpx2.Response]) -> str:
    return str(stored.result().json()["info"]["id"])


def _mcp_config(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "remote", "url": server.url, "headers": dict(server.headers)}
    return {"type": "local", "command": [server.command, *server.args], "environment": dict(server.env)}
