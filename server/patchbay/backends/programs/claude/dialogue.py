"""The turns of one Claude Code process, in its stream-json protocol."""

from __future__ import annotations

import base64
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any
from uuid import uuid4

from patchbay.backends.interface import AttachedImage, ListedTodo, OfferedCommands
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.claude.events import OVER_BUDGET, TOTAL_BEFORE, ClaudeTodoList, count_total, read_event
from patchbay.backends.programs.claude.permissions import (
    COMMAND_TOOLS,
    EDIT_TOOLS,
    SUBAGENT_TOOLS,
    answer,
    refuse,
    veto,
)
from patchbay.backends.programs.dialogue import Dialogue, Wire
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel

DEFAULT_MODE = "acceptEdits"
# Claude Code looks for `@path` and `/command` in a message's last block alone, so that block is always one of these.
_END_OF_MESSAGE = "(End of the message.)"
_END_OF_QUESTION = (
    "(This turn changes no file. Answer directly. Only if a plan or a change is asked for, call EnterPlanMode, and "
    "hand the plan over with ExitPlanMode.)"
)


def is_bare(program: Program, call: Call) -> bool:
    """Its minimal mode calls no hooks, and has no tools for questions or plans."""
    by_option = program.option("bare") or "--bare" in program.option("extra_args", ())
    return bool(by_option or call.env.get("CLAUDE_CODE_SIMPLE"))


class ClaudeDialogue(Dialogue):
    def __init__(self, program: Program, wire: Wire) -> None:
        super().__init__(program, wire)
        self._control = ClaudeControl(self, self._steer)
        self._todo = ClaudeTodoList()
        self._greeting = ""
        self._commands: list[str] | None = None
        self._mode = program.option("permission_mode", DEFAULT_MODE)
        self._has_planned = False
        self._total = 0.0  # Its running cost.
        self._session: str | None = None
        # Of the present turn, by the ids of messages and tool calls:
        self._prompt = self._mark = ""
        self._unread: dict[str, str | None] = {}  # What it has not taken in. Steering has its text here.
        self._tool_calls: dict[str, tuple[str, dict[str, Any]]] = {}

    def open(self, call: Call) -> None:
        # It reads its input in order, so the prompt need not wait for the reply.
        self._greeting = self._control.request("initialize", self._on_greeting, hooks=HOOKS)
        if call.resumed:  # It goes on from whatever total it last saved, which after a kill or a rewind is not ours.
            self._total = call.resumed.cost
            self._control.wait_for(call, self._control.request("get_usage", self._note_total, skip_behaviors=True))

    def take_turn(self, call: Call) -> None:
        if call.finished:  # It could not resume.
            self.wire.kill()
            return
        call.state[TOTAL_BEFORE] = self._total
        self._unread, self._tool_calls = {}, {}
        if self._commands is not None:
            call.emit(OfferedCommands(self._commands))
        self._switch_mode(call)
        try:
            self._converse(call)
        finally:
            if late := [text for text in self._unread.values() if text is not None]:
                self.wire.kill()  # Else it would begin a turn of its own with them.
                call.turn.user.return_steering(late)
        self._has_planned |= call.plan is not None
        if call.error and call.images and not call.has_begun:
            call.has_begun = True  # Starting afresh would send them again.
            call.error += " The attached images were left out of the conversation."
        elif self._prompt not in self._unread or call.output:
            self._remember(call)

    def interrupt(self, call: Call) -> None:
        self._control.request("interrupt", cancel_queued=True)

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        if message.get("type") == "result" and self._prompt not in (
            message.get("user_message_uuids") or [self._prompt]
        ):
            return
        is_its_own = not message.get("parent_tool_use_id")  # And not a subagent's.
        self._control.on_message(call, message)
        read_event(call, message)
        match message:
            case {"type": "system", "subtype": "init", "session_id": str(session)}:
                self._session = session
                if not call.images:  # The service may yet refuse them, and would then refuse each later turn.
                    self._remember(call)
            case {"type": "system", "subtype": "status", "permissionMode": str(mode)}:
                self._mode = mode
            case {"type": "system", "subtype": "commands_changed"}:
                self._offer_commands(call, message)
            case {"type": "command_lifecycle", "command_uuid": str(sent), "state": "started"}:
                self._unread.pop(sent, None)
            case {"type": "command_lifecycle", "command_uuid": self._prompt, "state": "cancelled"}:
                call.finished |= self._prompt in self._unread  # Stopped so early, it gives no result.
            case {"type": "stream_event", "event": {"type": "message_delta", "delta": {"stop_reason": "tool_use"}}}:
                self._mind_budget(call)
            case {"type": "system", "subtype": "task_progress"}:
                self._mind_budget(call, is_counted=False)
            case {"type": "assistant" | "user", "uuid": str(mark), "message": {"content": content}} if is_its_own:
                self._mark = mark
                self._follow_tools(call, content if isinstance(content, list) else (), message.get("tool_use_result"))
            case {"type": "result"}:
                self._session = message.get("session_id") or self._session
                self._total = message.get("total_cost_usd", self._total)

    def _converse(self, call: Call) -> None:
        turn = call.turn
        if turn.slash_command:
            self._control.wait_for(call, self._greeting)
        if not (turn.slash_command and turn.slash_command.split()[0][1:] in (self._commands or ())):
            can_plan = turn.read_only and not is_bare(self.program, call)
            ending = _END_OF_QUESTION if can_plan else _END_OF_MESSAGE
            return self._exchange(call, _blocks(call.images, call.prompt, ending))
        if call.prompt.strip() != turn.slash_command.strip():  # It holds the history, or what the user has done since.
            self._exchange(call, _blocks((), call.prompt, _END_OF_MESSAGE), shouldQuery=False)
            call.finished, call.steps, call.usage = False, None, None
        return self._exchange(call, _blocks(call.images, turn.slash_command))

    def _exchange(self, call: Call, content: list[dict[str, Any]], **fields: object) -> None:
        call.turn.cancel.check()
        self._prompt = self._mark = self._say(content, None, **fields)
        self.listen_until(call, lambda: call.finished)

    def _say(self, content: list[dict[str, Any]], steering: str | None, **fields: object) -> str:
        sent = str(uuid4())
        self._unread[sent] = steering
        message = {"role": "user", "content": content}
        self.send({"type": "user", "message": message, "parent_tool_use_id": None, "uuid": sent, **fields})
        return sent

    def _steer(self, call: Call) -> None:
        """Sent at any other time, a message might miss the turn's last request, and run as a turn that nobody sees."""
        if not (call.turn.cancel.reason or call.error):
            for text in call.turn.user.take_steering():
                self._say(_blocks((), text, _END_OF_MESSAGE), text)

    def _switch_mode(self, call: Call) -> None:
        mode = self.program.option("permission_mode", DEFAULT_MODE)
        if call.turn.read_only:
            # Plan mode would make a planning task of any question. Without hooks, nothing else keeps it from editing.
            mode = "plan" if is_bare(self.program, call) else "default"
        elif mode == "plan" and self._has_planned:
            mode = DEFAULT_MODE
        if mode != self._mode:
            self._mode = mode
            self._control.request("set_permission_mode", mode="default" if mode == "manual" else mode)

    def _mind_budget(self, call: Call, is_counted: bool = True) -> None:
        """Its own limit is for the life of the process, and ours are for the turn."""
        limits = [each for each in (call.turn.budget_usd, self.program.option("max_budget_usd")) if each is not None]
        if not limits or call.error:
            return
        if call.cost is not None and call.cost >= min(limits):
            call.error = OVER_BUDGET
            self.interrupt(call)
        elif call.cost is None or not is_counted:

            def count(present: Call, reply: dict[str, Any]) -> None:
                if present is call and not call.finished:
                    count_total(call, reply.get("session", {}).get("total_cost_usd"))
                    if call.cost is not None:
                        self._mind_budget(call)

            self._control.request("get_usage", count, skip_behaviors=True)

    def _follow_tools(self, call: Call, blocks: Sequence[dict[str, Any]], result: object) -> None:
        for block in blocks:
            match block:
                case {"type": "tool_use", "id": str(number), "name": str(tool), "input": dict(arguments)}:
                    self._tool_calls[number] = tool, arguments
                    if tool in COMMAND_TOOLS and call.workplace.tools.shell is False:  # It has no such tool.
                        refuse(call, tool, "tools.shell is false")
                case {"type": "tool_result", "tool_use_id": str(number)} if number in self._tool_calls:
                    if self._todo.follow(*self._tool_calls.pop(number), result):
                        call.emit(ListedTodo(self._todo.items))
                    if not self._tool_calls:
                        self._remember(call)

    def _remember(self, call: Call) -> None:
        call.keep_resume_point(self._session, self._total, mark=self._mark)

    def _note_total(self, _: Call, reply: dict[str, Any]) -> None:
        self._total = reply.get("session", {}).get("total_cost_usd", self._total)

    def _on_greeting(self, call: Call, reply: dict[str, Any]) -> None:
        if not reply:  # Without our hooks, the policy would not bind it.
            raise PatchbayError("This Claude Code refused Patchbay's hooks. Run `patchbay install claude_code`.")
        self._offer_commands(call, reply)

    def _offer_commands(self, call: Call, listing: dict[str, Any]) -> None:
        names = (name for each in listing.get("commands", ()) for name in (each["name"], *each.get("aliases", ())))
        self._commands = [name for name in dict.fromkeys(names) if not name.startswith("_")]
        call.emit(OfferedCommands(self._commands))


def _blocks(images: Sequence[AttachedImage], *texts: str) -> list[dict[str, Any]]:
    sources = (
        {"type": "base64", "media_type": image.media_type, "data": base64.b64encode(image.data).decode()}
        for image in images
    )
    pictures = [{"type": "image", "source": source} for source in sources]
    return [*pictures, *({"type": "text", "text": text} for text in texts if text.strip())]


# --- Claude Code's control protocol: the requests that pass in both directions beside its events.

_BEFORE_TOOL, _AFTER_TOOLS = "before_tool", "after_tools"
_VETOED_TOOLS = "|".join((*COMMAND_TOOLS, *EDIT_TOOLS, *SUBAGENT_TOOLS, "EnterPlanMode"))
HOOKS = {
    "PreToolUse": [{"matcher": _VETOED_TOOLS, "hookCallbackIds": [_BEFORE_TOOL]}],
    "PostToolBatch": [{"hookCallbackIds": [_AFTER_TOOLS]}],
}
_PLAN_IS_WITH_THE_USER = "The plan has been shown to the user. Their next message says what to do."


class ClaudeControl:
    """`before_model_request` is called while Claude Code waits between a step's tools and its next request."""

    def __init__(self, dialogue: Dialogue, before_model_request: Callable[[Call], object]) -> None:
        self._dialogue, self._before_model_request = dialogue, before_model_request
        self._awaited: dict[str, Callable[[Call, dict[str, Any]], object]] = {}

    def request(
        self, subtype: str, on_reply: Callable[[Call, dict[str, Any]], object] | None = None, **fields: object
    ) -> str:
        """The reply to a request that failed is empty."""
        number = str(uuid4())
        self._awaited[number] = on_reply or (lambda *_: None)
        self._dialogue.send(
            {"type": "control_request", "request_id": number, "request": {"subtype": subtype, **fields}}
        )
        return number

    def wait_for(self, call: Call, number: str) -> None:
        self._dialogue.listen_until(call, lambda: number not in self._awaited or call.finished)

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        match message:
            case {"type": "control_response", "response": {"request_id": str(number)} as reply}:
                if reply.get("error"):
                    call.note(f"Claude Code refused a request: {reply['error']}")
                if on_reply := self._awaited.pop(number, None):
                    on_reply(call, reply.get("response") or {})
            case {"type": "control_request", "request_id": str(number), "request": dict(request)}:
                self._on_request(call, number, request)
            case {"type": "control_cancel_request", "request_id": str(number)}:
                self._dialogue.withdraw(number)
            case {"type": "result", "permission_denials": list(denials)}:
                _warn_of_its_own_denials(call, denials)

    def _on_request(self, call: Call, number: str, request: dict[str, Any]) -> None:
        match request:
            case {"subtype": "can_use_tool", "tool_name": "ExitPlanMode", "input": dict(arguments)}:
                call.plan = str(arguments.get("plan") or "")
                self._reply(number, {"behavior": "deny", "message": _PLAN_IS_WITH_THE_USER})
            case {"subtype": "can_use_tool", "tool_name": str(), "input": dict()}:
                _ruled_on(call).add(request.get("tool_use_id"))
                self._dialogue.answer_later(number, partial(self._permit, call, number, request))
            case {"subtype": "hook_callback", "input": {"tool_name": str(), "tool_input": dict()} as about}:
                self._reply(number, _before_tool(call, about))
            case {"subtype": "hook_callback", "input": {"tool_calls": list()} as about}:
                self._reply(number, self._after_tools(call, about))
            case {"subtype": "elicitation"}:
                call.warn(f"The MCP server {request.get('mcp_server_name')} asked for input, which was declined.")
                self._reply(number, {"action": "decline"})
            case _:  # Unanswered, it would wait for ever.
                failure = {"subtype": "error", "request_id": number, "error": "Patchbay does not know this request."}
                self._dialogue.send({"type": "control_response", "response": failure})

    def _permit(self, call: Call, number: str, request: dict[str, Any], withdrawn: Cancel) -> None:
        self._reply(number, answer(call, request, withdrawn))

    def _after_tools(self, call: Call, about: Mapping[str, Any]) -> dict[str, Any]:
        if about.get("agent_id"):  # A subagent's step.
            return {}
        for each in about["tool_calls"]:
            match each:  # It turns down a plan that is not in its plan file, which is of no matter to the user.
                case {"tool_name": "ExitPlanMode", "tool_input": {"plan": str(plan)}} if call.turn.read_only:
                    call.plan = call.plan or plan
        if call.plan is not None:
            return {"continue": False, "stopReason": _PLAN_IS_WITH_THE_USER}
        self._before_model_request(call)
        # It finds a folder's own instructions by itself only where it may read the project's settings.
        paths = [] if call.workplace.trusted else filter(None, map(partial(_path_read, call), about["tool_calls"]))
        if told := "\n\n".join(filter(None, map(call.turn.instructions_near, paths))):
            return {"hookSpecificOutput": {"hookEventName": "PostToolBatch", "additionalContext": told}}
        return {}

    def _reply(self, number: str, response: Mapping[str, Any]) -> None:
        success = {"subtype": "success", "request_id": number, "response": response}
        self._dialogue.send({"type": "control_response", "response": success})


def _before_tool(call: Call, about: Mapping[str, Any]) -> dict[str, Any]:
    tool = about["tool_name"]
    reason = veto(call, tool, about["tool_input"], about.get("permission_mode", ""))
    if reason is None:
        return {}
    _ruled_on(call).add(about.get("tool_use_id"))
    words = refuse(call, tool, reason)
    verdict = {"hookEventName": "PreToolUse", "permissionDecision": "deny", "permissionDecisionReason": words}
    return {"hookSpecificOutput": verdict}


def _path_read(call: Call, tool_call: object) -> str | None:
    match tool_call:
        case {"tool_name": "Read", "tool_input": {"file_path": str(path)}}:
            return str(call.start / path)
    return None


def _warn_of_its_own_denials(call: Call, denials: list[dict[str, Any]]) -> None:
    tools = {str(each.get("tool_name")) for each in denials if each.get("tool_use_id") not in _ruled_on(call)}
    if (tools := tools - {"ExitPlanMode"}) and not call.turn.cancel.reason:
        call.warn(f"Claude Code was refused {', '.join(sorted(tools))}: see backends.claude_code.allowed_tools.")


def _ruled_on(call: Call) -> set[object]:
    tool_calls: set[object] = call.state.setdefault("ruled_on", set())
    return tool_calls
