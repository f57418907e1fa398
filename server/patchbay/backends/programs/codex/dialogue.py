"""The turns of one `codex app-server` process."""

from __future__ import annotations

import json
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from patchbay import __version__
from patchbay.backends.interface import NOBODY_TO_ANSWER, ListedTodo, OfferedCommands, UsedTool, failed_step
from patchbay.backends.programs.call import Call, ResumePoint
from patchbay.backends.programs.dialogue import Answering, JsonRpcDialogue, RpcRefusal, Wire
from patchbay.backends.programs.gate import Gate, shell_line
from patchbay.backends.programs.messages import (
    ask_to_choose,
    data_url,
    elicit,
    keep_refused_images_out,
    named_command,
    todo_item,
)
from patchbay.backends.programs.output import expecting_its_protocol, json_object
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError, ProblemCode
from patchbay.process.cancel import Cancel
from patchbay.records import Usage
from patchbay.settings.model import McpServer, ToolSettings
from patchbay.tools.commands import Ruling

KEY_FOR_LOGIN = "key_for_login"  # In `call.state`.
THREAD_SETTINGS = "thread.json"  # In `call.written`, so that a change starts a new process.
_UNHEARD = ("item/commandExecution/outputDelta", "item/reasoning/textDelta", "turn/diff/updated")


@dataclass
class _CodexTurn:
    id: str | None = None
    has_prompt: bool = False
    is_interrupted: bool = False
    unread_steering: dict[str, str] = field(default_factory=dict)  # By the id that we gave it.
    open_items: dict[str, dict[str, Any]] = field(default_factory=dict)
    busy_subagents: set[str] = field(default_factory=set)


class CodexDialogue(JsonRpcDialogue):
    def __init__(self, program: Program, wire: Wire) -> None:
        super().__init__(program, wire)
        self._thread = ""
        self._opened: dict[str, Any] = {}  # The thread's model and sandbox, as Codex has worked them out.
        self._skills: dict[str, str] | None = None  # Their paths by name, unless they have changed.
        self._totals: dict[str, object] = {}  # Of tokens, by thread.
        self._turn = _CodexTurn()

    @expecting_its_protocol("Codex")
    def open(self, call: Call) -> None:
        able = {"experimentalApi": True, "optOutNotificationMethods": _UNHEARD}  # Plan mode is experimental.
        us = {"name": "patchbay", "version": __version__}
        self.request(call, "initialize", {"clientInfo": us, "capabilities": able})
        self.notify("initialized", {})
        if key := call.state.get(KEY_FOR_LOGIN):
            self._log_in(call, key)
        settings = json_object(call.written[THREAD_SETTINGS]) or {}
        settings["config"] |= mcp_settings(call.mcp_servers, settings["config"])
        opened = self._go_back(call, call.resumed, settings) if call.resumed else None
        if opened is None:
            # With `cwd`, Codex would mark that folder as trusted in the user's config.toml.
            call.resumed, opened = None, self.request(call, "thread/start", settings)
        self._thread, self._opened = opened["thread"]["id"], opened
        self._list_skills(call)

    @expecting_its_protocol("Codex")
    def take_turn(self, call: Call) -> None:
        turn = self._turn = _CodexTurn()
        call.answering_model = self._opened["model"]
        try:
            self.request(call, "turn/start", self._turn_settings(call))
            with self.steered(call, partial(self._steer, call)):
                self.listen_until(call, lambda: call.finished)
        finally:
            call.turn.user.return_steering(list(turn.unread_steering.values()))
        if not keep_refused_images_out(call) and turn.has_prompt:
            call.keep_resume_point(self._thread, mark=turn.id)
        if self.program.option("json_schema"):
            call.structured = json_object(call.output)
        # Nothing may go on changing the copy, nor bring returned steering to the model a second time.
        if turn.busy_subagents or turn.unread_steering:
            self.wire.kill()
        elif any(item["type"] == "commandExecution" for item in turn.open_items.values()):
            self.request(call, "thread/backgroundTerminals/clean", {"threadId": self._thread})

    def interrupt(self, call: Call) -> None:
        self._turn.is_interrupted = True
        call.has_used_tools = True  # It may have: Codex tells of a command only once that has run for a while.
        if self._turn.id:
            self.request_later("turn/interrupt", {"threadId": self._thread, "turnId": self._turn.id})

    def on_request(self, call: Call, method: str, params: dict[str, Any]) -> Answering | None:
        item = self._turn.open_items.get(params.get("itemId", ""), {})
        if self._opened["sandbox"]["type"] == "readOnly":
            # Where Codex has no sandbox, as on Windows, it takes this mode by itself and asks about each edit.
            edits_need_no_answer = self.program.option("sandbox_mode") != "read-only"
        else:
            edits_need_no_answer = asks_about_everything(call.workplace.tools)
        has_sandbox = self._opened["sandbox"]["type"] != "dangerFullAccess"
        return answering(call, method, params, item, edits_need_no_answer, has_sandbox)

    def on_notification(self, call: Call, method: str, params: dict[str, Any]) -> None:
        turn, thread = self._turn, params.get("threadId", self._thread)
        is_its_own = thread == self._thread  # And not a subagent's.
        match method, params:
            case "turn/started", _ if is_its_own:
                self._begin(call, params["turn"]["id"])
            case "turn/started", _:
                turn.busy_subagents.add(thread)
            case "turn/completed", _ if not is_its_own:
                turn.busy_subagents.discard(thread)
            case "serverRequest/resolved", _:
                self.withdraw(params["requestId"])
            case "skills/changed", _:
                self._skills = None
            case "thread/tokenUsage/updated", {"tokenUsage": {"total": total, "last": last}}:
                # It repeats its counts when it takes up a thread, and with each news of its rate limits.
                if total != self._totals.get(thread) and turn.id and (params["turnId"] == turn.id or not is_its_own):
                    count_request(call, last)
                self._totals[thread] = total
            case _, {"turnId": str(number)} if is_its_own and number != turn.id:
                pass  # A late word about an earlier turn.
            case _:
                self._follow_item(call, method, params.get("item", {}))
                if is_its_own:
                    read_event(call, method, params)

    def _follow_item(self, call: Call, method: str, item: dict[str, Any]) -> None:
        turn = self._turn
        if method == "item/started":
            turn.open_items[item["id"]] = item
            turn.unread_steering.pop(item.get("clientId", ""), None)
            show_step(call, item)
        elif method == "item/completed":
            turn.open_items.pop(item["id"], None)
            turn.has_prompt |= item["type"] == "userMessage"
            if item["type"] == "userMessage" and not call.images:
                call.keep_resume_point(self._thread, mark=turn.id)

    def _log_in(self, call: Call, key: str) -> None:
        """Unlike `codex exec`, the server reads no key from its environment."""
        if self.request(call, "config/read", {})["config"].get("cli_auth_credentials_store") != "ephemeral":
            raise PatchbayError(
                "Codex is set up to store any key that it is given, in place of your login. "
                "Run `patchbay login codex` and set backends.codex.auth_mode to oauth, or set backends.codex.base_url."
            )
        self.request(call, "account/login/start", {"type": "apiKey", "apiKey": key})

    def _go_back(self, call: Call, session: ResumePoint, settings: Mapping[str, Any]) -> dict[str, Any] | None:
        """A fork leaves out any turn that came after the mark. But a turn that was killed can only be resumed."""
        thread = {**settings, "threadId": session.id, "excludeTurns": True}
        try:
            return self.request(call, "thread/fork", thread | {"lastTurnId": session.mark})
        except RpcRefusal as refusal:
            return self.request(call, "thread/resume", thread) if "in-progress" in refusal.reason else None

    def _list_skills(self, call: Call) -> dict[str, str]:
        if self._skills is None:
            found = (skill for folder in self.request(call, "skills/list", {})["data"] for skill in folder["skills"])
            self._skills = {skill["name"]: skill["path"] for skill in found if skill["enabled"]}
        return self._skills

    def _turn_settings(self, call: Call) -> dict[str, Any]:
        skills, is_read_only = self._list_skills(call), call.turn.read_only
        call.emit(OfferedCommands(list(skills)))
        content = [{"type": "image", "url": data_url(image)} for image in call.images]
        content.append({"type": "text", "text": call.prompt})
        if skill := named_command(call, skills):
            content.append({"type": "skill", "name": skill, "path": skills[skill]})
        thinking = {"model": self._opened["model"], "reasoning_effort": self._opened.get("reasoningEffort")}
        settings = {
            "threadId": self._thread,
            "input": content,
            "outputSchema": self.program.option("json_schema"),
            # Only in plan mode may it ask the user a question.
            "collaborationMode": {"mode": "plan" if is_read_only else "default", "settings": thinking},
        }
        if is_read_only and not call.workplace.is_copy:  # Such a process takes no other turn.
            settings["sandboxPolicy"] = {"type": "readOnly"}
        return settings

    def _begin(self, call: Call, number: str) -> None:
        self._turn.id = number
        if self._turn.is_interrupted:
            self.interrupt(call)
        self._steer(call)

    def _steer(self, call: Call) -> None:
        turn = self._turn
        if turn.id and not (turn.is_interrupted or call.finished):
            for text in call.turn.user.take_steering():
                turn.unread_steering[number := str(uuid4())] = text
                about = {"threadId": self._thread, "expectedTurnId": turn.id, "clientUserMessageId": number}
                self.request_later("turn/steer", about | {"input": [{"type": "text", "text": text}]})


# --- What Codex asks of the user, and the settings that make it ask.


def asks_about_everything(tools: ToolSettings) -> bool:
    """Otherwise Codex asks only when a command or an edit has to leave its sandbox."""
    return tools.shell is False or tools.allowed_commands is not None


def mcp_settings(servers: Mapping[str, McpServer], config: Mapping[str, Any]) -> dict[str, Any]:
    """Codex lays these over the servers of its own config.toml."""
    ours = {name: _server(server) | {"default_tools_approval_mode": "prompt"} for name, server in servers.items()}
    return {"mcp_servers": config.get("mcp_servers", {}) | ours} if ours else {}


def answering(
    call: Call,
    method: str,
    params: Mapping[str, Any],
    item: Mapping[str, Any],
    edits_need_no_answer: bool,
    has_sandbox: bool,
) -> Answering | None:
    """No answer is one of those that Codex would remember, as it keeps some of them in the user's files."""

    def answer(withdrawn: Cancel) -> dict[str, Any]:
        gate = Gate("Codex", call, withdrawn, leaves_own_sandbox=has_sandbox)
        match method, params:
            case "item/commandExecution/requestApproval", _:
                return _decision(_for_command(gate, params))
            case "item/fileChange/requestApproval", _:
                changes = item["changes"]
                paths = [path for each in changes for path in (each["path"], each["kind"].get("move_path")) if path]
                return _decision(gate.for_change(paths, edits_need_no_answer))
            case "item/permissions/requestApproval", {"permissions": wanted}:
                ruling = gate.for_action(f"widen its sandbox for this turn by {json.dumps(wanted, ensure_ascii=False)}")
                return {"permissions": wanted if ruling.kind == "allow" else {}, "scope": "turn"}
            case "item/tool/requestUserInput", {"questions": questions}:
                return {"answers": {each["id"]: {"answers": [_ask(call, each, withdrawn)]} for each in questions}}
            case _, {"_meta": {"codex_approval_kind": "mcp_tool_call"} as about}:
                ruling = gate.for_mcp_tool(params["serverName"], about["tool_name"], about.get("tool_params"))
                return {"action": "accept", "content": {}} if ruling.kind == "allow" else {"action": "decline"}
        asked = f"The MCP server {params['serverName']} asks: {params['message']}"
        return elicit(call, {**params, "message": asked}, withdrawn)

    is_known = method.endswith(("/requestApproval", "/requestUserInput", "/elicitation/request"))
    return answer if is_known else None


def _for_command(gate: Gate, params: Mapping[str, Any]) -> Ruling:
    """Whatever is approved may run outside Codex's sandbox, and the request does not say whether it will."""
    if network := params.get("networkApprovalContext"):
        return gate.for_action(f"connect to {network['host']}")
    line = command_line(params["command"]) if params.get("command") else None
    if params.get("kind", "command") != "command":  # It would type into a program that is running.
        return gate.for_command(None, line or params["kind"])
    if line and gate.outside([folder := params.get("cwd") or ""]):
        line = f"cd {shlex.quote(folder)} && {line}"
    if line and "requires approval by policy" in (params.get("reason") or ""):
        return gate.for_own_rule(line)
    return gate.for_command(line, "a command", is_its_way_to_read=asks_about_everything(gate.call.workplace.tools))


def _decision(ruling: Ruling) -> dict[str, Any]:
    return {"decision": "accept" if ruling.kind == "allow" else "decline"}


def _ask(call: Call, question: Mapping[str, Any], withdrawn: Cancel) -> str:
    if question.get("isSecret"):  # Answers are stored with the conversation.
        return "The user cannot be asked for a secret here."
    return ask_to_choose(call, question["question"], question.get("options") or (), withdrawn) or NOBODY_TO_ANSWER


def _server(server: McpServer) -> dict[str, Any]:
    if server.url:
        return {"url": server.url, "http_headers": dict(server.headers)}
    return {"command": server.command, "args": server.args, "env": dict(server.env)}


# --- Reading what Codex's app server says of a turn.

_OUTAGES = (
    "serverOverloaded", "internalServerError", "flexUnavailable", "policyCapacityUnavailable",
    "httpConnectionFailed", "responseStreamConnectionFailed", "responseStreamDisconnected",
)  # fmt: skip


def read_event(call: Call, method: str, params: dict[str, Any]) -> None:
    match method, params:
        case "item/agentMessage/delta" | "item/plan/delta", {"itemId": str(item), "delta": str(text)}:
            call.state["streamed"] = item
            call.say(text)
        case "item/completed", {"item": {"type": "agentMessage", "id": str(item), "text": str(text)}}:
            call.output = text
            call.say("\n" if call.state.pop("streamed", None) else f"{text}\n")
        case "item/completed", {"item": {"type": "plan", "text": str(text)}}:
            call.plan = text.strip()
        case "item/completed", {"item": {"type": "commandExecution", "exitCode": int(status)} as ran} if status:
            call.emit(failed_step(ran.get("aggregatedOutput")))
        case "turn/plan/updated", {"plan": list(steps)}:
            call.emit(ListedTodo([todo_item(each["step"], each["status"]) for each in steps]))
        case "mcpServer/startupStatus/updated", {"status": "failed", "name": str(server)}:
            call.warn(f"Codex could not start the MCP server {server}: {str(params.get('error'))[:500]}")
        case "error", {"willRetry": True, "error": dict(error)}:
            reason = error.get("additionalDetails") or error["message"]
            give_up_on_bad_key(call, reason)
            call.emit(UsedTool(f"Retrying: {reason[:200]}"))
        case "turn/completed", {"turn": dict(turn)}:
            call.finished = True
            if turn["status"] != "completed":
                _fail(call, turn.get("error") or {"message": f"its turn was {turn['status']}"})


def show_step(call: Call, item: Mapping[str, Any]) -> None:
    match item:
        case {"type": "commandExecution", "command": str(command)}:
            call.act("run", command_line(command))
        case {"type": "fileChange", "changes": list(changes)}:
            for change in changes:
                call.act(change["kind"]["type"], change["path"])
        case {"type": "mcpToolCall"}:
            call.use(f"{item['server']} {item['tool']}", item.get("arguments"))
        case {"type": "webSearch"}:
            call.act("search", item.get("query"))
        case {"type": "contextCompaction"}:
            call.act("Shortened the conversation")


def command_line(command: str) -> str:
    try:
        return shell_line(shlex.split(command))
    except ValueError:
        return command


def count_request(call: Call, counts: Mapping[str, int]) -> None:
    usage = Usage(*(counts.get(f"{kind}Tokens", 0) for kind in ("input", "output", "cachedInput", "cacheWriteInput")))
    if usage == Usage():  # After shortening the conversation, it only says how long that is now.
        return
    if call.auth == "oauth":  # A subscription has no price for a token.
        call.steps = (call.steps or 0) + 1
        call.spend(None, (call.usage or Usage()) + usage)
    else:
        call.spend_more(call.answering_model or call.model, usage)


def give_up_on_bad_key(call: Call, message: str) -> None:
    """Codex would try it five more times. A login may yet be refreshed."""
    if _status(message) == 401 and call.auth != "oauth":
        raise PatchbayError(explain(call, message), "bad_credentials")


def explain(call: Call, message: str) -> str:
    message = re.sub(r"^Reconnecting\S* \d+/\d+ \((.*)\)$", r"\1", message)
    return call.explain("Codex", "" if call.auth == "oauth" else "openai/", message, _status(message))


def _fail(call: Call, error: Mapping[str, Any]) -> None:
    call.error = explain(call, error["message"])
    cause = error.get("codexErrorInfo") or ""
    if _status(error["message"]) is None:
        call.error_code = _code_of(cause if isinstance(cause, str) else next(iter(cause)))


def _code_of(cause: str) -> ProblemCode:
    if cause.endswith("LimitExceeded"):
        return "usage_limit"
    return "bad_credentials" if cause == "unauthorized" else "outage" if cause in _OUTAGES else "failed"


def _status(message: str) -> int | None:
    found = re.search(r"status:? (\d{3})\b", message)
    return int(found[1]) if found else None
