"""Following one turn in the events of OpenCode's server, and answering what it asks."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from patchbay.backends.interface import NOBODY_TO_ANSWER, ListedTodo, failed_step
from patchbay.backends.programs import opencode_events, opencode_permissions
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.dialogue import Dialogue
from patchbay.backends.programs.gate import Gate
from patchbay.backends.programs.opencode_server import OpenCodeServer
from patchbay.backends.programs.questions import ask_to_choose
from patchbay.backends.programs.todo import todo_item
from patchbay.process.cancel import Cancel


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
                opencode_events.note_retry(call, status)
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
        if call.has_begun or not call.turn.images:
            call.keep_session(self.session, mark=self.newest)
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
                    opencode_events.warn_of_its_refusal(call, part)
                if state["status"] == "error" or state.get("metadata", {}).get("exit"):
                    call.emit(failed_step(state.get("error") or state.get("output")))
                if state["status"] != "running":  # Some local models give each call the same id.
                    del self._arguments[tool_call]
                    self._rulings.pop(tool_call, None)
            case {"type": "step-finish"}:
                opencode_events.count_step(call, _model_of(reply), part)
                if is_its_own:
                    opencode_events.note_early_stop(call, part)

    def _permit(self, request: Mapping[str, Any], withdrawn: Cancel) -> None:
        """Never `always`, which covers more than the user was shown. A refusal without words would end the turn."""
        tool_call = request.get("tool", {}).get("callID", "")
        arguments, was_allowed = self._arguments.get(tool_call, {}), self._rulings.get(tool_call) == "allow"
        gate = Gate("OpenCode", self.call, withdrawn)
        ruling = opencode_permissions.ruling(gate, request, arguments, self.own_rules, was_allowed)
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
