"""Following one turn in the events of OpenCode's server, and answering what it asks."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx2

from patchbay.backends.interface import NOBODY_TO_ANSWER, ListedTodo, UsedTool, failed_step
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.dialogue import Dialogue, Wire
from patchbay.backends.programs.gate import Gate
from patchbay.backends.programs.messages import ask_to_choose, todo_item
from patchbay.backends.programs.opencode.config import ruling_on
from patchbay.backends.programs.output import json_object
from patchbay.errors import PatchbayError
from patchbay.process.background import in_background
from patchbay.process.cancel import Cancel
from patchbay.records import Usage


@dataclass
class OpenCodeTurn:
    """The ids of OpenCode's messages rise with time."""

    call: Call
    session: str
    dialogue: Dialogue
    server: OpenCodeServer
    own_rules: object  # The user's `permission` setting.
    on_model_request: Callable[[], object]

    newest: str = ""  # The session's newest message.
    answering: str = ""  # The newest of the user's messages that a model has been sent.
    is_idle: bool = False
    failure: Mapping[str, Any] | None = None
    replies: dict[str, dict[str, Any]] = field(default_factory=dict)  # The models' messages by id, subagents' too.
    _texts: set[str] = field(default_factory=set)  # The parts that are words for the user.
    # By tool call:
    _arguments: dict[str, Mapping[str, Any]] = field(default_factory=dict)
    _early_requests: dict[str, dict[str, Any]] = field(default_factory=dict)  # They came ahead of the arguments.
    _rulings: dict[str, str] = field(default_factory=dict)

    def follow(self, kind: str, about: dict[str, Any]) -> None:
        call, is_its_own = self.call, about.get("sessionID") == self.session  # And not a subagent's.
        match kind, about:
            case "message.updated", {"info": {"role": "assistant"} as reply} if reply["id"] not in self.replies:
                self.replies[reply["id"]] = reply
                if is_its_own:
                    self._begin_reply(reply)
            case "message.part.updated", {"part": part} if part["messageID"] in self.replies:
                self._follow_part(part, is_its_own)
            case "message.part.delta", {"partID": part, "delta": str(text)} if part in self._texts:
                call.say(text)
            case "todo.updated", {"todos": todos} if is_its_own:
                call.emit(ListedTodo([todo_item(each["content"], each["status"]) for each in todos]))
            case "session.status", {"status": {"type": "retry"} as status}:
                note_retry(call, status)
            case "session.idle", _ if is_its_own:
                self.is_idle = True
            case "session.error", {"error": error} if is_its_own:
                self.failure = self.failure or error
            case _:
                self._follow_request(kind, about)

    def _follow_request(self, kind: str, about: dict[str, Any]) -> None:
        match kind, about:
            case "permission.asked", {"tool": {"callID": tool_call}} if tool_call not in self._arguments:
                self._early_requests[tool_call] = about
            case "permission.asked", _:
                self.dialogue.answer_later(about["id"], partial(self._permit, about))
            case "question.asked", _:
                self.dialogue.answer_later(about["id"], partial(self._ask, about))
            case "permission.replied" | "question.replied" | "question.rejected", _:
                self.dialogue.withdraw(about["requestID"])

    def _begin_reply(self, reply: Mapping[str, Any]) -> None:
        call = self.call
        self.newest, self.answering, self.is_idle = reply["id"], reply["parentID"], False
        if reply.get("summary"):
            call.act("Shortened the conversation")
        else:
            call.answering_model = _model_of(reply)
        if call.has_begun or not call.images:
            call.keep_resume_point(self.session, mark=self.newest)
        self.on_model_request()

    def _follow_part(self, part: dict[str, Any], is_its_own: bool) -> None:
        call, reply = self.call, self.replies[part["messageID"]]
        match part:
            case {"type": "text", "id": number, "text": str(text)} if is_its_own and not reply.get("summary"):
                self._texts.add(number)
                if text and "end" in part.get("time", ()):
                    call.output = text
                    call.say("\n")
            case {"type": "tool", "callID": tool_call, "state": state} if state["status"] != "pending":
                if tool_call not in self._arguments:
                    call.use(part["tool"], state["input"])
                self._arguments[tool_call] = state["input"]
                if request := self._early_requests.pop(tool_call, None):
                    self._follow_request("permission.asked", request)
                if tool_call not in self._rulings:
                    warn_of_its_refusal(call, part)
                if state["status"] == "error" or state.get("metadata", {}).get("exit"):
                    call.emit(failed_step(state.get("error") or state.get("output")))
                if state["status"] != "running":  # Some local models give each call the same id.
                    del self._arguments[tool_call]
                    self._rulings.pop(tool_call, None)
            case {"type": "step-finish"}:
                count_step(call, _model_of(reply), part)
                if is_its_own:
                    note_early_stop(call, part)

    def _permit(self, request: Mapping[str, Any], withdrawn: Cancel) -> None:
        """Never `always`, which covers more than the user was shown. A refusal without words would end the turn."""
        tool_call = request.get("tool", {}).get("callID", "")
        arguments, was_allowed = self._arguments.get(tool_call, {}), self._rulings.get(tool_call) == "allow"
        gate = Gate("OpenCode", self.call, withdrawn)
        ruling = ruling_on(gate, request, arguments, self.own_rules, was_allowed)
        if tool_call:
            self._rulings[tool_call] = ruling.kind
        answer = {"reply": "once"} if ruling.kind == "allow" else {"reply": "reject", "message": ruling.reason}
        self.server.send("POST", f"/permission/{request['id']}/reply", answer)

    def _ask(self, request: Mapping[str, Any], withdrawn: Cancel) -> None:
        given = [
            ask_to_choose(self.call, each["question"], each["options"], withdrawn, bool(each.get("multiple")))
            for each in request["questions"]
        ]
        answers = [[each or NOBODY_TO_ANSWER] for each in given]
        self.server.send("POST", f"/question/{request['id']}/reply", {"answers": answers})


def _model_of(reply: Mapping[str, Any]) -> str:
    return f"{reply['providerID']}/{reply['modelID']}"


# --- Reading the parts of OpenCode's messages, which its server and `opencode run` report alike.

_RATE_LIMIT_SECONDS = 60  # A limit per minute has passed by then.


def title_for(call: Call) -> str:
    """With a title of ours it does not pay a model to make one."""
    return f"Patchbay {call.turn.run_id}".strip()


def count_step(call: Call, model: str, part: Mapping[str, Any]) -> None:
    tokens = part.get("tokens", {})
    read, written = (tokens.get("cache", {}).get(kind, 0) for kind in ("read", "write"))
    output = tokens.get("output", 0) + tokens.get("reasoning", 0)
    call.spend_more(model, Usage(tokens.get("input", 0) + read + written, output, read, written), part.get("cost"))


def note_early_stop(call: Call, part: Mapping[str, Any]) -> None:
    if part.get("reason") in ("length", "content-filter", "error"):
        call.error = f"OpenCode's model stopped early ({part['reason']})."


def note_failure(call: Call, error: Mapping[str, Any]) -> None:
    data = error.get("data") or {}
    message = str(data.get("message") or error.get("name"))
    call.error = call.explain("OpenCode", call.answering_model or call.model, message, data.get("statusCode"))
    if error.get("name") == "ProviderAuthError":
        call.error_code = "bad_credentials"
    elif data.get("isRetryable") and not data.get("statusCode"):  # The service was not reached.
        call.error_code = "outage"


def note_retry(call: Call, status: Mapping[str, Any]) -> None:
    """It would wait for hours, until a usage limit is lifted."""
    message = str(status.get("message"))[:500].removesuffix(".")
    if status.get("action") or status["next"] / 1000 - time.time() > _RATE_LIMIT_SECONDS:
        advice = "Wait, or use another backend."
        raise PatchbayError(f"OpenCode has reached a usage limit: {message}. {advice}", "usage_limit")
    call.emit(UsedTool(f"Retrying: {message}"))


def warn_of_its_refusal(call: Call, part: Mapping[str, Any]) -> None:
    match part:  # It is not offered a tool that is denied, but a model may call it all the same.
        case {"tool": "invalid", "state": {"status": "completed", "input": {"tool": "bash"}}}:
            reason = "tools.shell is false" if call.workplace.tools.shell is False else "its agent has no such tool"
            call.warn(f"OpenCode was refused bash: {reason}.")
    if "permission" in str(part.get("state", {}).get("error", "")):
        call.warn(f"OpenCode was refused {part.get('tool')}: see its `permission` settings.")


# --- The HTTP side of `opencode serve`. Its events and replies reach the turn's thread as errands of the wire.

# Others, such as its heartbeat, would pile up while it is idle.
_HEARD = re.compile(r"server\.connected|session\.(status|idle|error)|(message|todo|permission|question)\..*")


class OpenCodeServer:
    """If a connection breaks, the program is killed, which ends any wait for it."""

    def __init__(self, wire: Wire, url: str, env: Mapping[str, str], on_event: Callable[[dict[str, Any]], None]):
        self._wire = wire
        login = env.get("OPENCODE_SERVER_USERNAME") or "opencode", env["OPENCODE_SERVER_PASSWORD"]
        # No proxy may see the password. There is no TLS, and a kept connection could be closed just as it is used.
        self._client = httpx2.Client(
            base_url=url,
            auth=login,
            timeout=None,
            trust_env=False,
            verify=False,
            limits=httpx2.Limits(max_keepalive_connections=0),
        )
        in_background(partial(self._listen, on_event))

    def send(self, method: str, path: str, body: object = None) -> Future[httpx2.Response]:
        """Any thread may call it. The reply never comes if the connection breaks."""
        reply: Future[httpx2.Response] = Future()
        in_background(partial(self._exchange, reply, method, path, body))
        return reply

    def close(self) -> None:
        self._client.close()

    def _exchange(self, reply: Future[httpx2.Response], method: str, path: str, body: object) -> None:
        try:
            reply.set_result(self._client.request(method, path, json=body))
        except (httpx2.HTTPError, RuntimeError):  # The latter if it has been closed.
            self._wire.kill()
        self._wire.post(lambda: None)

    def _listen(self, on_event: Callable[[dict[str, Any]], None]) -> None:
        try:
            with self._client.sse("/event", max_event_size=None) as stream:
                for sent in stream:
                    if (event := json_object(sent.data)) and _HEARD.fullmatch(str(event.get("type"))):
                        self._wire.post(partial(on_event, event))
        except (httpx2.HTTPError, RuntimeError):
            pass
        finally:
            self._wire.kill()
