"""The turns of one `codex app-server` process."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from uuid import uuid4

from patchbay import __version__
from patchbay.backends.interface import OfferedCommands
from patchbay.backends.programs import codex_events, codex_requests
from patchbay.backends.programs.call import Call, Session
from patchbay.backends.programs.json_rpc import Answering, JsonRpcDialogue, RpcRefusal
from patchbay.backends.programs.output import expecting_its_protocol, json_object
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.prompts import data_url, keep_refused_images_out, named_command
from patchbay.backends.programs.wire import Wire
from patchbay.errors import PatchbayError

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
        settings["config"] |= codex_requests.mcp_settings(call.mcp_servers, settings["config"])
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
            call.keep_session(self._thread, mark=turn.id)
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
            edits_need_no_answer = codex_requests.asks_about_everything(call.workplace.tools)
        has_sandbox = self._opened["sandbox"]["type"] != "dangerFullAccess"
        return codex_requests.answering(call, method, params, item, edits_need_no_answer, has_sandbox)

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
                    codex_events.count_request(call, last)
                self._totals[thread] = total
            case _, {"turnId": str(number)} if is_its_own and number != turn.id:
                pass  # A late word about an earlier turn.
            case _:
                self._follow_item(call, method, params.get("item", {}))
                if is_its_own:
                    codex_events.read(call, method, params)

    def _follow_item(self, call: Call, method: str, item: dict[str, Any]) -> None:
        turn = self._turn
        if method == "item/started":
            turn.open_items[item["id"]] = item
            turn.unread_steering.pop(item.get("clientId", ""), None)
            codex_events.show_step(call, item)
        elif method == "item/completed":
            turn.open_items.pop(item["id"], None)
            turn.has_prompt |= item["type"] == "userMessage"
            if item["type"] == "userMessage" and not call.turn.images:
                call.keep_session(self._thread, mark=turn.id)

    def _log_in(self, call: Call, key: str) -> None:
        """Unlike `codex exec`, the server reads no key from its environment."""
        if self.request(call, "config/read", {})["config"].get("cli_auth_credentials_store") != "ephemeral":
            raise PatchbayError(
                "Codex is set up to store any key that it is given, in place of your login. "
                "Run `codex login` and set backends.codex.auth_mode to oauth, or set backends.codex.base_url."
            )
        self.request(call, "account/login/start", {"type": "apiKey", "apiKey": key})

    def _go_back(self, call: Call, session: Session, settings: Mapping[str, Any]) -> dict[str, Any] | None:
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
        content = [{"type": "image", "url": data_url(image)} for image in call.turn.images]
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
