"""Any agent that speaks the Agent Client Protocol, started by its command."""

from __future__ import annotations

import json
import re
import secrets
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, ClassVar
from uuid import uuid4

from patchbay import __version__
from patchbay.backends.causes import cause_of_words
from patchbay.backends.interface import CodingAgentConfig, ListedTodo, OfferedCommands
from patchbay.backends.programs.call import Call, ResumePoint
from patchbay.backends.programs.claude.program import ClaudeCode
from patchbay.backends.programs.codex.program import Codex
from patchbay.backends.programs.dialogue import Answering, Dialogue, JsonRpcDialogue, ProgramEnded, RpcRefusal, Wire
from patchbay.backends.programs.gate import Gate, shell_line
from patchbay.backends.programs.live import LiveProgram
from patchbay.backends.programs.messages import base64_of, elicit, keep_refused_images_out, named_command, todo_item
from patchbay.backends.programs.needs import entries_outside, need_services
from patchbay.backends.programs.opencode.config import config_in, configs_kept, mcp_tool_in
from patchbay.backends.programs.opencode.program import OpenCode
from patchbay.backends.programs.output import expecting_its_protocol
from patchbay.backends.programs.packages import PACKAGES, installed_program
from patchbay.backends.programs.program import Program, as_task
from patchbay.errors import PatchbayError, Stopped
from patchbay.process.cancel import Cancel
from patchbay.process.child import TextTail
from patchbay.process.platform.programs import find_program, split_command
from patchbay.settings.model import CommandLine
from patchbay.tools.commands import Ruling
from patchbay.workspace.base import Workspace

_ADAPTERS: Mapping[str, type[Program]] = {"opencode": OpenCode, "claude_code": ClaudeCode, "codex": Codex}
_KNOWN = {
    "opencode": "opencode", "opencode-ai": "opencode", "gemini": "gemini_cli", "gemini-cli": "gemini_cli",
    "claude-agent-acp": "claude_code", "claude-code-acp": "claude_code", "codex-acp": "codex",
}  # fmt: skip


class AcpBackend(LiveProgram):
    name = "acp"
    description = "Any Agent Client Protocol agent, such as `opencode acp` or `gemini --acp`"
    capabilities = frozenset({"streaming"})
    # The command could be any agent, so these are the files of those that are known.
    held_back = (*OpenCode.held_back, ".gemini/", ".qwen/", ".codex/", ".claude/settings*.json", ".mcp.json")
    own_leftovers = OpenCode.own_leftovers
    takes_images = True  # Unless the agent says otherwise once it runs.
    takes_mcp_servers = True
    options: ClassVar[Mapping[str, Any]] = {
        **{key: kind for key, kind in Program.options.items() if key != "base_url"},
        "command": CommandLine,
        "mode": str,
        "auth_method": str,
    }

    def __init__(self, config: CodingAgentConfig) -> None:
        super().__init__(config)
        self._password = secrets.token_urlsafe()  # `opencode acp` also listens on a port, which any user can reach.

    def locate(self) -> str | None:
        if not (words := self._words()):
            raise PatchbayError('acp has no command. Set backends.acp.command, for example to "opencode acp".')
        ours = (
            installed_program(name) for name, package in PACKAGES.items() if words[0] == package.program != "python"
        )
        if found := next(ours, None) or self.which(words[0]):
            return found
        raise PatchbayError(f"{words[0]} is not installed. {self.how_to_install()}")

    def how_to_install(self) -> str:
        return "Install it (`patchbay install` has opencode and gemini_cli), or set backends.acp.cli_path."

    def command(self, call: Call) -> list[str]:
        call.env.setdefault("OPENCODE_SERVER_PASSWORD", self._password)
        return [self.program(), *self._words()[1:], *self.option("extra_args", ())]

    def is_known(self) -> bool:
        return self._known_as() is not None

    def has_own_sandbox(self, files: Workspace) -> bool:
        known = _ADAPTERS.get(self._known_as() or "")
        return known is not None and known(self.config).has_own_sandbox(files)

    def declare(self, call: Call) -> None:
        call.needs.name = name = self._known_as() or ""
        if known := _ADAPTERS.get(name):
            known(self.config).declare(call)
            return
        folder = Path(call.env.get("GEMINI_CLI_HOME") or self.home(), ".gemini")
        settings = config_in(folder / "settings.json")
        settings["mcpServers"] = entries_outside(call, settings.get("mcpServers"))
        need_services(call, ["gemini", *(["vertex"] if call.env.get("GOOGLE_GENAI_USE_VERTEXAI") else [])])
        call.needs.hosts.append("www.googleapis.com")  # It looks up whose login it is.
        call.needs.state.append(folder)
        call.needs.files[folder / "settings.json"] = json.dumps(settings).encode()
        call.needs.logins.append(folder / "oauth_creds.json")
        call.needs.kept += [folder / "tmp", folder / "history"]

    def _known_as(self) -> str | None:
        """By its program or, after a starter such as `npx`, by its package."""
        names = (Path(word).name.partition("@")[0] for word in self._words()[:3])
        return next((_KNOWN[name] for name in names if name in _KNOWN), None)

    def dialogue(self, wire: Wire) -> Dialogue:
        return AcpDialogue(self, wire)

    def _words(self) -> list[str]:
        """A string is split as a shell would, but no shell runs."""
        command = self.option("command", ())
        try:
            return split_command(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise PatchbayError(f"backends.acp.command cannot be read: {error}.") from None


# --- The turns of one Agent Client Protocol agent. We offer it no files and no terminal: it works in its copy.

_PROTOCOL_VERSION = 1
_NEEDS_LOGIN = -32000
_ANY_FAULT = (-32603, 500)
# A session cannot go back to an earlier turn. These numbers show in its replay whether it has gone past ours.
_END_OF_MESSAGE = "(End of message {} from Patchbay.)"
_NUMBER = re.compile(r"\(End of message (\d+) from Patchbay\.\)")
_IN_DOUBT = " in doubt"
_COMMANDS_SECONDS = 2.0  # An agent lists them some time after it has opened a session, if at all.


@dataclass
class _AcpTurn:
    total_before: float
    answer: TextTail = field(default_factory=TextTail)
    tool_calls: dict[str, dict[str, Any]] = field(default_factory=dict)
    cancelled: Cancel = field(default_factory=Cancel)


class AcpDialogue(JsonRpcDialogue):
    def __init__(self, program: Program, wire: Wire) -> None:
        super().__init__(program, wire)
        self._name = self._session = ""
        self._able: dict[str, Any] = {}
        self._commands: list[str] | None = None
        self._messages = 0
        self._total = 0.0  # Its running cost.
        self._warnings: list[str] = []  # For the first turn, as nobody may be listening before it.
        self._turn: _AcpTurn | None = None

    @expecting_its_protocol("The ACP agent")
    def open(self, call: Call) -> None:
        try:
            with configs_kept(call.files.folder()):
                self._open(call)
        except ProgramEnded as error:
            raise PatchbayError(f"The ACP agent stopped answering. Check backends.acp.command. {error}") from None
        except RpcRefusal as refusal:
            raise PatchbayError(_explain(call, refusal), call.error_code) from None

    @expecting_its_protocol("The ACP agent")
    def take_turn(self, call: Call) -> None:
        while self._warnings:
            call.warn(self._warnings.pop(0))
        takes_images = (self._able.get("promptCapabilities") or {}).get("image")
        if call.turn.images and not takes_images:
            call.has_begun = True  # Starting afresh would not help.
            call.resume_points.add(call.resumed)
            call.error = "This ACP agent cannot take images. Leave the image out, or name another backend."
            return
        # An agent may drop a prompt that failed or was cancelled, so the turn after it retells the conversation.
        is_behind = call.resumed is None or (call.resumed.mark or "").endswith(_IN_DOUBT)
        prompt, shown = call.turn.told(remembers=not is_behind)
        is_command = self._is_command(call)
        text = call.turn.slash_command if is_command else self._numbered(prompt)
        images = [{"type": "image", "mimeType": each.media_type, "data": base64_of(each)} for each in shown]
        content = [{"type": "text", "text": text}, *(images if takes_images else ())]
        if not shown:
            self._remember(call, is_in_doubt=True)
        call.emit(OfferedCommands(self._commands or []))
        turn = self._turn = _AcpTurn(self._total)
        try:
            # The reply's `usage` is left out: agents disagree on whether it covers the turn or its last request.
            reason = self.request(call, "session/prompt", {"sessionId": self._session, "prompt": content})["stopReason"]
            if reason != "end_turn" and call.plan is None:
                call.error = f"The ACP agent stopped early ({reason})."
        except RpcRefusal as refusal:
            call.error = _explain(call, refusal)
        finally:
            self._turn, call.output = None, str(turn.answer)
        if not keep_refused_images_out(call):
            self._remember(call, is_in_doubt=bool(call.error) or (is_command and prompt != call.turn.prompt))

    def interrupt(self, call: Call) -> None:
        self.notify("session/cancel", {"sessionId": self._session})
        if self._turn:
            self._turn.cancelled.stop()

    def on_request(self, call: Call, method: str, params: dict[str, Any]) -> Answering | None:
        turn = self._turn or _AcpTurn(self._total)
        if method == "session/request_permission":
            asked = partial(answer, call, self._name, _follow(turn, params["toolCall"]), params)
            return partial(_unless_cancelled, turn, asked, {"outcome": {"outcome": "cancelled"}})
        if method == "elicitation/create":
            return partial(_unless_cancelled, turn, partial(elicit, call, params), {"action": "cancel"})
        return None

    def on_notification(self, call: Call, method: str, params: dict[str, Any]) -> None:
        if method == "$/cancel_request":
            self.withdraw(params["requestId"])
        match params["update"] if method == "session/update" else None, self._turn:
            case {"sessionUpdate": "available_commands_update", "availableCommands": commands}, _:
                self._commands = [each["name"] for each in commands]
                call.emit(OfferedCommands(self._commands))
            case {"sessionUpdate": "usage_update", "cost": {"currency": "USD", "amount": total}}, turn if total:
                self._total = total
                if turn and total != turn.total_before:
                    call.spend(total - turn.total_before if total > turn.total_before else total, None)
            case {"sessionUpdate": "user_message_chunk", "content": {"text": str(text)}}, None:
                self._messages = max([self._messages, *map(int, _NUMBER.findall(text))])
            case dict(update), _AcpTurn() as turn:  # Outside a turn, it is replaying the session.
                _show(call, turn, update)

    def _open(self, call: Call) -> None:
        us = {"name": "patchbay", "version": __version__}
        hello = {"protocolVersion": _PROTOCOL_VERSION, "clientCapabilities": {"elicitation": {"form": {}}}}
        greeting = self.request(call, "initialize", hello | {"clientInfo": us})
        self._name, self._able = (
            (greeting.get("agentInfo") or {}).get("name", ""),
            greeting.get("agentCapabilities") or {},
        )
        if method := self.program.option("auth_method"):
            self.request(call, "authenticate", {"methodId": method})
        place = {"cwd": str(call.folder), "mcpServers": self._mcp_servers(call)}
        opened = self._load(call, call.resumed, place) if call.resumed and self._able.get("loadSession") else None
        if opened is None:
            opened = self.request(call, "session/new", place)
            call.resumed, self._session, self._messages, self._total = None, opened["sessionId"], 0, 0.0
        session = {"sessionId": self._session}
        if call.model:
            self._choose_model(call, opened)
        if mode := self.program.option("mode"):
            self.request(call, "session/set_mode", session | {"modeId": mode})

    def _choose_model(self, call: Call, opened: Mapping[str, Any]) -> None:
        session = {"sessionId": self._session}
        if choice := next(
            (each for each in opened.get("configOptions") or () if each.get("category") == "model"), None
        ):
            self.request(call, "session/set_config_option", session | {"configId": choice["id"], "value": call.model})
        elif opened.get("models"):  # The protocol's earlier way, which Gemini CLI keeps to.
            self.request(call, "session/set_model", session | {"modelId": call.model})
        else:
            raise PatchbayError("This ACP agent offers no choice of model. Name the model in its command instead.")

    def _load(self, call: Call, session: ResumePoint, place: Mapping[str, Any]) -> dict[str, Any] | None:
        self._session, self._total = session.id, session.cost
        try:
            opened = self.request(call, "session/load", {**place, "sessionId": session.id})
        except RpcRefusal:
            return None
        if session.mark is None:
            return opened
        ours = int(session.mark.split()[0])
        replayed, self._messages = self._messages, ours
        return opened if replayed == ours or (replayed < ours and session.mark.endswith(_IN_DOUBT)) else None

    def _mcp_servers(self, call: Call) -> list[dict[str, Any]]:
        listed: list[dict[str, Any]] = []
        for name, server in call.mcp_servers.items():
            if server.command:  # The protocol wants a full path.
                command = find_program(server.command, call.env.get("PATH")) or server.command
                listed.append({"name": name, "command": command, "args": server.args, "env": _pairs(server.env)})
            elif (self._able.get("mcpCapabilities") or {}).get("http"):
                listed.append({"name": name, "type": "http", "url": server.url, "headers": _pairs(server.headers)})
            else:
                self._warnings.append(f"This ACP agent takes no MCP server at a URL, so it works without {name}.")
        return listed

    def _is_command(self, call: Call) -> bool:
        """An agent takes all that follows a command for its arguments, so the rest of the prompt is not sent."""
        if call.turn.slash_command and self._commands is None:
            self.listen_for(call, lambda: self._commands is not None, _COMMANDS_SECONDS)
        return bool(named_command(call, {name.partition(" ")[0] for name in self._commands or ()}))

    def _numbered(self, prompt: str) -> str:
        self._messages += 1
        return f"{as_task(prompt)}\n\n{_END_OF_MESSAGE.format(self._messages)}"

    def _remember(self, call: Call, is_in_doubt: bool) -> None:
        mark = f"{self._messages} {uuid4().hex}{_IN_DOUBT if is_in_doubt else ''}"
        call.keep_resume_point(self._session, self._total, mark=mark)


def _show(call: Call, turn: _AcpTurn, update: dict[str, Any]) -> None:
    match update:
        case {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": str(text)}}:
            turn.answer.add(text)
            call.say(text)
        case {"sessionUpdate": "tool_call"}:
            turn.answer = TextTail()  # The answer is what follows the last step.
            call.act(_follow(turn, update)["title"])
        case {"sessionUpdate": "tool_call_update"}:
            # OpenCode sends its to-do list only as the arguments of a tool.
            match _follow(turn, update):
                case {"status": "completed", "rawInput": {"todos": list(todos)}}:
                    call.emit(ListedTodo([todo_item(each["content"], each["status"]) for each in todos]))
        case {"sessionUpdate": "plan", "entries": list(entries)}:
            call.emit(ListedTodo([todo_item(each["content"], each["status"]) for each in entries]))


def _follow(turn: _AcpTurn, news: Mapping[str, Any]) -> dict[str, Any]:
    """All that is known of a tool call. A message need not repeat what an earlier one has said."""
    known = turn.tool_calls.pop(news["toolCallId"], {}) | {key: value for key, value in news.items() if value}
    if known.get("status") not in ("completed", "failed"):
        turn.tool_calls[news["toolCallId"]] = known
    return known


def _unless_cancelled(
    turn: _AcpTurn, answering: Answering, cancelled: Mapping[str, Any], withdrawn: Cancel
) -> Mapping[str, Any]:
    """The agent may wait for a reply to each open request before it ends a cancelled turn."""
    with suppress(Stopped), turn.cancelled.on_stop(withdrawn.stop):
        answer = answering(withdrawn)
        withdrawn.check()
        return answer
    return cancelled


def _explain(call: Call, refusal: RpcRefusal) -> str:
    """Gemini CLI gives its service's HTTP status as the error's code, and 500 for any fault of its own."""
    details = f" {json.dumps(refusal.data)[:1000]}" if refusal.data else ""
    text = call.explain("The ACP agent", "", f"{refusal.reason}{details}", refusal.number)
    if refusal.number == _NEEDS_LOGIN:
        call.error_code = "bad_credentials"
    elif refusal.number in _ANY_FAULT:  # The protocol has no code for a limit, and OpenCode leaves the status out.
        call.error_code = cause_of_words(refusal.reason)
    return text


def _pairs(table: Mapping[str, str]) -> list[dict[str, str]]:
    return [{"name": name, "value": value} for name, value in table.items()]


# --- Ruling on the tool calls that an Agent Client Protocol agent asks about.

_GEMINI = "gemini-cli"


def answer(
    call: Call, agent: str, tool: Mapping[str, Any], request: Mapping[str, Any], withdrawn: Cancel
) -> dict[str, Any]:
    """Never "always": that would be stored in the agent's own settings. `agent` is the name that it gave."""
    ruling = _ruling(Gate("The ACP agent", call, withdrawn), agent, tool)
    wanted = "allow_once" if ruling.kind == "allow" else "reject_once"
    chosen = next((each["optionId"] for each in request["options"] if each["kind"] == wanted), None)
    return {"outcome": {"outcome": "cancelled"} if chosen is None else {"outcome": "selected", "optionId": chosen}}


def _ruling(gate: Gate, agent: str, tool: Mapping[str, Any]) -> Ruling:
    kind, title, arguments = tool.get("kind"), tool.get("title", ""), tool.get("rawInput")
    content = tool.get("content", ())
    paths = list(dict.fromkeys(each["path"] for each in (*tool.get("locations", ()), *content) if "path" in each))
    if mcp_tool := _mcp_tool(gate.call, agent, tool):
        return gate.for_mcp_tool(*mcp_tool, arguments or title)
    if kind in ("edit", "delete", "move"):
        return gate.for_change(paths, is_free_in_project=True)
    if outside := gate.outside(paths):
        ruling = gate.for_outside(f"work outside the project, at {', '.join(outside)}")
        if ruling.kind != "allow":
            return ruling
    if kind == "switch_mode" and gate.call.turn.read_only:
        # An agent asks so to leave its plan mode. The run puts the plan to the user.
        gate.call.plan = "\n".join(each.get("content", {}).get("text", "") for each in content).strip() or None
        return Ruling("deny")
    is_todo_list = agent == _GEMINI and tool["toolCallId"].startswith("write_todos__")
    if kind in ("read", "search", "think", "switch_mode") or is_todo_list:
        return Ruling("allow")
    if kind == "fetch":
        return gate.for_action(f"fetch {json.dumps(arguments, ensure_ascii=False) if arguments else title}")
    # A tool of any other kind, or of none, could run anything.
    return gate.for_command(title if agent == _GEMINI and kind == "execute" else _command_in(arguments), title)


def _mcp_tool(call: Call, agent: str, tool: Mapping[str, Any]) -> tuple[str, str] | None:
    """The protocol does not say which calls are MCP's, so each agent has its own way."""
    match tool:
        case {"_meta": {"gemini-cli": {"mcp": {"server_name": str(server), "tool_name": str(name)}}}}:
            return server, name
        case {"kind": "other", "title": str(title)} if agent == "OpenCode":
            return mcp_tool_in(call, title)
    return None


def _command_in(arguments: object) -> str | None:
    """A title is for people and may be cut short. Only Gemini CLI's is known to be the whole command."""
    match arguments:
        case {"command": str(line)}:
            return line
        case {"command": list(words)}:
            return shell_line([str(word) for word in words])
    return None
