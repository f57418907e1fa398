"""The turns of one `opencode serve` process."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import quote

import httpx2

from patchbay.backends.interface import ListedTodo, OfferedCommands
from patchbay.backends.programs import opencode_events, opencode_permissions
from patchbay.backends.programs.call import Call, Session
from patchbay.backends.programs.dialogue import Dialogue
from patchbay.backends.programs.gate import Gate
from patchbay.backends.programs.opencode_files import configs_kept
from patchbay.backends.programs.opencode_server import OpenCodeServer
from patchbay.backends.programs.output import ODD_SHAPE, expecting_its_protocol, json_object
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.prompts import adds_to_command, data_url, keep_refused_images_out, named_command
from patchbay.backends.programs.questions import ask_to_choose
from patchbay.backends.programs.todo import todo_item
from patchbay.backends.programs.wire import Wire
from patchbay.backends.user import NOBODY_TO_ANSWER
from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.settings.model import McpServer

_LISTENING = re.compile(r"opencode server listening on (http://127\.0\.0\.1:\d+)")
_CAUSE_SECONDS = 2.0  # For the event that says why a request failed, which its reply does not.


@dataclass
class _OpenCodeTurn:
    """The ids of OpenCode's messages rise with time."""

    call: Call
    newest: str = ""  # The session's newest message.
    answering: str = ""  # The newest of the user's messages that a model has been sent.
    is_ending: bool = False
    failure: Mapping[str, Any] | None = None
    replies: dict[str, dict[str, Any]] = field(default_factory=dict)  # The models' messages by id, subagents' too.
    steering: list[tuple[str, Future[httpx2.Response]]] = field(default_factory=list)
    texts: set[str] = field(default_factory=set)  # The parts that are words for the user.
    arguments: dict[str, Mapping[str, Any]] = field(default_factory=dict)  # By tool call.
    early_requests: dict[str, dict[str, Any]] = field(default_factory=dict)  # For permission, ahead of the arguments.
    ruled_on: set[str] = field(default_factory=set)


class OpenCodeDialogue(Dialogue):
    def __init__(self, program: Program, wire: Wire) -> None:
        super().__init__(program, wire)
        self._url: str | None = None
        self._server: OpenCodeServer | None = None
        self._is_connected = False
        self._session = ""
        self._commands: list[str] = []
        self._own_rules: object = {}
        self._warnings: list[str] = []  # For the first turn, as nobody may be listening before it.
        self._turn: _OpenCodeTurn | None = None

    @expecting_its_protocol("OpenCode")
    def open(self, call: Call) -> None:
        with configs_kept(call.files.folder()):
            self.listen_until(call, lambda: self._url)
            self._server = OpenCodeServer(self.wire, str(self._url), call.env, self._on_event)
            self.listen_until(call, lambda: self._is_connected)
            self._own_rules = self._request(call, "GET", "/config").get("permission", {})
            self._commands = [each["name"] for each in self._request(call, "GET", "/command")]
            for name, server in call.workplace.mcp_servers.items():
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
        turn = self._turn = _OpenCodeTurn(call)
        if not self._session:  # Not sooner, or each spare agent would leave one in the user's list.
            self._session = self._request(call, "POST", "/session", {"title": opencode_events.title_for(call)})["id"]
        try:
            with self.steered(call, partial(self._steer, turn)):
                self._await_end(turn, self._send_prompt(turn))
            self._delete_late_steering(turn)
        finally:
            self._turn = None
            call.turn.user.return_steering([text for text, stored in turn.steering if _is_late(turn, stored)])
        if not keep_refused_images_out(call) and turn.newest:
            call.keep_session(self._session, mark=turn.newest)

    def interrupt(self, call: Call) -> None:
        if self._turn:
            self._turn.is_ending = True
            self._send("POST", f"/session/{self._session}/abort")

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        """It prints none."""

    def on_line(self, line: str) -> None:
        if self._url is None and (found := _LISTENING.match(line)):
            self._url = found[1]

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

    def _go_back(self, call: Call, session: Session) -> str | None:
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

    def _send_prompt(self, turn: _OpenCodeTurn) -> Future[httpx2.Response]:
        call, path = turn.call, f"/session/{self._session}"
        images = [
            {"type": "file", "mime": image.media_type, "filename": image.name, "url": data_url(image)}
            for image in call.turn.images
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

    def _await_end(self, turn: _OpenCodeTurn, sent: Future[httpx2.Response]) -> None:
        call, reply = turn.call, self._reply(turn.call, sent)
        turn.is_ending = True
        if reply.is_success:
            last = reply.json()["info"]
            # The events come over another connection, and may lag.
            self.listen_until(call, lambda: "completed" in turn.replies.get(last["id"], last | {"time": {}})["time"])
            failure = last.get("error")
        else:
            self.listen_for(call, lambda: turn.failure, _CAUSE_SECONDS)
            failure = turn.failure or json_object(reply.text) or {"name": reply.text}
        if failure:
            opencode_events.note_failure(call, failure)

    def _steer(self, turn: _OpenCodeTurn) -> None:
        """OpenCode looks for new messages before each request to its model, and before it ends a turn."""
        if turn.answering and not turn.is_ending and (texts := turn.call.turn.user.take_steering()):
            body = self._message(turn.call, "\n\n".join(texts), noReply=True)
            stored = self._send("POST", f"/session/{self._session}/message", body)
            turn.steering += [(text, stored) for text in texts]

    def _delete_late_steering(self, turn: _OpenCodeTurn) -> None:
        for stored in dict.fromkeys(stored for _, stored in turn.steering):
            if self._reply(turn.call, stored).is_success and _is_late(turn, stored):
                self._request(turn.call, "DELETE", f"/session/{self._session}/message/{_id_of(stored)}")

    def _on_event(self, event: dict[str, Any]) -> None:
        self._is_connected = True
        if turn := self._turn:
            if event.get("type") != "message.part.delta":
                turn.call.note(json.dumps(event))
            try:
                self._follow(turn, event["type"], event["properties"])
            except ODD_SHAPE as error:  # Another version's event need not cost the turn.
                turn.call.note(f"That event was not understood: {error!r}")

    def _follow(self, turn: _OpenCodeTurn, kind: str, about: dict[str, Any]) -> None:
        call, is_its_own = turn.call, about.get("sessionID") == self._session  # And not a subagent's.
        match kind, about:
            case "message.updated", {"info": {"role": "assistant"} as info}:
                is_new, turn.replies[info["id"]] = info["id"] not in turn.replies, info
                if is_new and is_its_own:
                    self._on_model_request(turn, info)
            case "message.part.updated", {"part": part} if part["messageID"] in turn.replies:
                self._on_part(turn, part, is_its_own)
            case "message.part.delta", {"partID": part, "delta": str(text)} if part in turn.texts:
                call.say(text)
            case "todo.updated", {"todos": todos} if is_its_own:
                call.emit(ListedTodo([todo_item(each["content"], each["status"]) for each in todos]))
            case "session.status", {"status": {"type": "retry"} as status}:
                opencode_events.note_retry(call, status)
            case "session.error", {"error": error} if is_its_own:
                turn.failure = turn.failure or error
            case "permission.asked", {"tool": {"callID": tool_call}} if tool_call not in turn.arguments:
                turn.early_requests[tool_call] = about
            case "permission.asked", _:
                self.answer_later(about["id"], partial(self._permit, turn, about))
            case "question.asked", _:
                self.answer_later(about["id"], partial(self._ask, call, about))
            case "permission.replied" | "question.replied" | "question.rejected", _:
                self.withdraw(about["requestID"])

    def _on_model_request(self, turn: _OpenCodeTurn, reply: Mapping[str, Any]) -> None:
        call = turn.call
        turn.newest, turn.answering = reply["id"], reply["parentID"]
        if reply.get("summary"):
            call.act("Shortened the conversation")
        else:
            call.answering_model = _model_of(reply)
        if call.has_begun or not call.turn.images:
            call.keep_session(self._session, mark=turn.newest)
        self._steer(turn)

    def _on_part(self, turn: _OpenCodeTurn, part: dict[str, Any], is_its_own: bool) -> None:
        call, reply = turn.call, turn.replies[part["messageID"]]
        match part:
            case {"type": "text", "id": number, "text": str(text)} if is_its_own and not reply.get("summary"):
                turn.texts.add(number)
                if text and "end" in part.get("time", ()):
                    call.output = text
                    call.say("\n")
            case {"type": "tool", "callID": tool_call, "state": state} if state["status"] != "pending":
                if tool_call not in turn.arguments:
                    turn.arguments[tool_call] = state["input"]
                    call.use(part["tool"], state["input"])
                if request := turn.early_requests.pop(tool_call, None):
                    self.answer_later(request["id"], partial(self._permit, turn, request))
                if tool_call not in turn.ruled_on:
                    opencode_events.warn_of_its_refusal(call, part)
            case {"type": "step-finish"}:
                opencode_events.count_step(call, _model_of(reply), part)
                if is_its_own:
                    opencode_events.note_early_stop(call, part)

    def _permit(self, turn: _OpenCodeTurn, request: Mapping[str, Any], withdrawn: Cancel) -> None:
        """Never `always`, which covers more than the user was shown. A refusal without words would end the turn."""
        turn.ruled_on.add(tool_call := request.get("tool", {}).get("callID", ""))
        gate = Gate("OpenCode", turn.call, withdrawn)
        ruling = opencode_permissions.ruling(gate, request, turn.arguments.get(tool_call, {}), self._own_rules)
        answer = {"reply": "once"} if ruling.kind == "allow" else {"reply": "reject", "message": ruling.reason}
        self._send("POST", f"/permission/{request['id']}/reply", answer)

    def _ask(self, call: Call, request: Mapping[str, Any], withdrawn: Cancel) -> None:
        answers = [
            [
                ask_to_choose(call, each["question"], each["options"], withdrawn, bool(each.get("multiple")))
                or NOBODY_TO_ANSWER
            ]
            for each in request["questions"]
        ]
        self._send("POST", f"/question/{request['id']}/reply", {"answers": answers})


def _is_late(turn: _OpenCodeTurn, stored: Future[httpx2.Response]) -> bool:
    return not (stored.done() and stored.result().is_success) or _id_of(stored) > turn.answering


def _id_of(stored: Future[httpx2.Response]) -> str:
    return str(stored.result().json()["info"]["id"])


def _model_of(reply: Mapping[str, Any]) -> str:
    return f"{reply['providerID']}/{reply['modelID']}"


def _mcp_config(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"type": "remote", "url": server.url, "headers": dict(server.headers)}
    return {"type": "local", "command": [server.command, *server.args], "environment": dict(server.env)}
