"""The protocol's methods, each turned into calls of the service."""

from __future__ import annotations

import asyncio
import base64
import functools
import io
import re
import secrets
import sys
import tempfile
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from contextlib import redirect_stdout
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast
from urllib.parse import unquote, urlsplit

import acp
from acp import schema

from patchbay import __version__
from patchbay.acp.files import ClientFiles
from patchbay.acp.review import COMMANDS, offer_commands
from patchbay.acp.session import AcpSession, RunOutputs, new_id, plain
from patchbay.acp.turns import FollowedRun
from patchbay.engine.client import Engines
from patchbay.errors import PatchbayError, UsageError, unknown
from patchbay.process.platform import path_of_uri
from patchbay.process.platform.names import true_path
from patchbay.process.serving import take_standard_streams
from patchbay.runs.request import Request, folder_in, words_for
from patchbay.service.report import headline
from patchbay.settings.project import project_of
from patchbay.store.store import Store
from patchbay.text.models.quoting import fenced

_Parameters = ParamSpec("_Parameters")
_Reply = TypeVar("_Reply")
_AUTH_REQUIRED, _INVALID_PARAMS, _INTERNAL_ERROR = -32000, -32602, -32603
_BY_LOGIN = schema.TerminalAuthMethod(
    type="terminal", id="login", name="Log in to Claude Code, Codex or OpenCode", args=["--login"]
)
_AS_SET_UP = schema.AuthMethodAgent(
    id="as_set_up",
    name="Use the logins and keys that I have",
    description="An agent that you are logged in to, or a key such as ANTHROPIC_API_KEY in this editor's environment.",
)
_MOST_LISTED = 100


def _explaining(method: Callable[_Parameters, Awaitable[_Reply]]) -> Callable[_Parameters, Awaitable[_Reply]]:
    """The library would hide an error's words behind "Internal error"."""

    @functools.wraps(method)
    async def explained(*args: _Parameters.args, **kwargs: _Parameters.kwargs) -> _Reply:
        try:
            return await method(*args, **kwargs)
        except PatchbayError as error:
            code = _INVALID_PARAMS if isinstance(error, UsageError) else _INTERNAL_ERROR
            raise acp.RequestError(code, str(error)) from None

    return explained


class AcpAgent:
    def on_connect(self, client: acp.Client) -> None:
        self._client, self._files, self._outputs = client, ClientFiles(client), RunOutputs(self._notice)
        self._loop = asyncio.get_running_loop()
        self._store = Store()
        self._files.name = self._store.locks.owner()
        self.service = Engines(self._outputs, self._files, self._layers, stays_open=True).service
        self._takes_forms, self._images = False, tempfile.TemporaryDirectory(prefix="patchbay-")
        self._can_log_in = False
        self._sessions: dict[str, AcpSession] = {}
        self._under_way: dict[str, FollowedRun] = {}  # By session.
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._mcp_servers: dict[Path, dict[str, Any]] = {}
        self._chores: set[asyncio.Task[None]] = set()

    async def initialize(self, client_capabilities: schema.ClientCapabilities | None = None, **_: Any) -> Any:
        offered = client_capabilities or schema.ClientCapabilities()
        self._files.use(offered.fs)
        self._takes_forms = bool(offered.elicitation and offered.elicitation.form)
        self._can_log_in = bool(offered.auth and offered.auth.terminal)
        capabilities = {
            "loadSession": True,
            "promptCapabilities": {"image": True, "embeddedContext": True},
            "mcpCapabilities": {"http": True},
            "sessionCapabilities": {"list": {}},
        }
        return schema.InitializeResponse(
            protocol_version=1,
            agent_capabilities=schema.AgentCapabilities.model_validate(capabilities),
            agent_info=schema.Implementation(name="patchbay", title="Patchbay", version=__version__),
            auth_methods=[_BY_LOGIN, _AS_SET_UP] if self._can_log_in else [_AS_SET_UP],
        )

    @_explaining
    async def authenticate(self, method_id: str, **_: Any) -> Any:
        """Patchbay has no account, so this only proves that some backend could pay."""
        if method_id not in (methods := (_AS_SET_UP.id, _BY_LOGIN.id)):
            raise UsageError(unknown("authentication method", method_id, methods))
        await self._require_account(project_of(Path.cwd()))
        return schema.AuthenticateResponse()

    async def _require_account(self, root: Path) -> None:
        status = await asyncio.to_thread(self.service.status, root)
        if status.backend == "auto" and not status.available:  # Any other fault is for the first turn to explain.
            raise acp.RequestError(_AUTH_REQUIRED, f"Authentication required. {status.reason}")

    @_explaining
    async def new_session(self, cwd: str, mcp_servers: Sequence[Any] | None = None, **_: Any) -> Any:
        if self._can_log_in:
            await self._require_account(_project(cwd))
        session = await self._open(secrets.token_hex(4), _project(cwd), cwd, mcp_servers)
        options = await asyncio.to_thread(session.options)
        self._after_the_reply(session)
        return schema.NewSessionResponse(session_id=session.id, config_options=options, modes=session.modes())

    @_explaining
    async def load_session(self, cwd: str, session_id: str, mcp_servers: Sequence[Any] | None = None, **_: Any) -> Any:
        root, backend = _project(cwd), None
        try:
            found = await asyncio.to_thread(self.service.conversation_named, session_id, [root])
            root, backend = Path(found["project"]), found["backend"]
        except UsageError:  # One that has had no turn is in no store.
            if not re.fullmatch("[0-9a-f]{8}", session_id):
                raise
        session = await self._open(session_id, root, cwd, mcp_servers)
        session.backend = backend if backend in session.backends else None
        for turn in await session.turns():
            if turn.status == "running" and (run := await asyncio.to_thread(self.service.follow, turn)):
                session.started.append(run)
            for remark in turn.dialogue or [{"speaker": "user", "text": turn.prompt}]:
                chunk = schema.UserMessageChunk if remark["speaker"] == "user" else schema.AgentMessageChunk
                await session.send(chunk(content=schema.TextContentBlock(text=remark["text"])))
            await session.say_apart(turn.output)
            await session.tell(turn.error or (headline(turn) if turn.hunks else None))
        if session.started:
            self._under_way[session.id] = FollowedRun(session, session.started.popleft())
            await session.tell("That turn is still under way. Send `/wait` to follow it, or words to steer it.")
        self._after_the_reply(session)
        return schema.LoadSessionResponse(
            config_options=await asyncio.to_thread(session.options), modes=session.modes()
        )

    @_explaining
    async def list_sessions(self, cwd: str | None = None, **_: Any) -> Any:
        roots = [_project(cwd)] if cwd else [_project(str(Path.cwd())), *(one.root for one in self._sessions.values())]
        sessions = [
            schema.SessionInfo(
                session_id=found["id"],
                cwd=cwd or found["project"],
                title=found["title"],
                updated_at=datetime.fromtimestamp(found["updated"], UTC).isoformat(),
            )
            for found in await asyncio.to_thread(self.service.conversations, [*dict.fromkeys(roots)], _MOST_LISTED)
        ]
        return schema.ListSessionsResponse(sessions=sessions)

    @_explaining
    async def set_config_option(self, config_id: str, session_id: str, value: str | bool, **_: Any) -> Any:
        (session := self._session(session_id)).choose(config_id, str(value))
        return schema.SetSessionConfigOptionResponse(config_options=await asyncio.to_thread(session.options))

    @_explaining
    async def set_session_mode(self, mode_id: str, session_id: str, **_: Any) -> Any:
        self._session(session_id).choose("mode", mode_id)
        return schema.SetSessionModeResponse()

    @_explaining
    async def prompt(self, session_id: str, prompt: Sequence[Any], **_: Any) -> Any:
        session = self._session(session_id)
        words, files = _read_prompt(prompt, Path(self._images.name))
        if not (words := words_for(words, files)):
            raise UsageError("The prompt has no words. Say what you want.")
        name, *rest = words.split(maxsplit=1)
        command = COMMANDS.get(name[1:]) if name.startswith("/") else None
        is_steering = not command and await self._steers(session, words, files)
        async with self._turns[session.id]:
            session.is_cancelled.clear()
            if command:
                await command(session, "".join(rest))
            elif not is_steering:
                await self._start(session, words, files)
            if session.started or command in (None, COMMANDS["wait"]):
                await self._follow(session)
            return schema.PromptResponse(stop_reason="cancelled" if session.is_cancelled.is_set() else "end_turn")

    async def cancel(self, session_id: str, **_: Any) -> None:
        if session := self._sessions.get(session_id):
            session.is_cancelled.set()
        if followed := self._under_way.get(session_id):
            await asyncio.to_thread(self.service.cancel, followed.run.record)

    async def _steers(self, session: AcpSession, words: str, files: Sequence[str]) -> bool:
        """Words for a run that is under way answer its question, or else reach it before its next step."""
        followed = self._under_way.get(session.id)
        return followed is not None and await asyncio.to_thread(self.service.pass_on, followed.run.record, words, files)

    async def _start(self, session: AcpSession, words: str, files: Sequence[str]) -> None:
        named = (Path(re.sub(r"#L[\d:L-]+$", "", file)) for file in files)
        session.named_files.update(file for file in named if file.is_relative_to(session.root))
        session.follow_files_of(*await session.turns())
        request = Request(
            session.root,
            words,
            session.kind,
            backend=session.backend,
            model=session.model,
            review="preview",  # The client has to be asked for the files before anything lands.
            attachments=tuple(files),
            folder=session.folder,
            is_attended=True,
            conversation=session.id,
            names_conversation=True,
        )
        run = await asyncio.to_thread(self.service.start, request)
        self._under_way[session.id] = FollowedRun(session, run)
        if session.is_cancelled.is_set():
            await self.cancel(session.id)

    async def _follow(self, session: AcpSession) -> None:
        while session.id in self._under_way or session.started:
            if session.id not in self._under_way:
                self._under_way[session.id] = FollowedRun(session, session.started.popleft())
            if not await (followed := self._under_way[session.id]).follow():
                return
            del self._under_way[session.id]
            if follow_up := followed.run.follow_up:
                self._under_way[session.id] = FollowedRun(session, follow_up)
            await followed.conclude()

    def _notice(self, run: str, text: str) -> None:
        """Tell it in the run's own session, or else in those of its project. It is called from any thread."""
        record, sessions = self._store.get(run), list(self._sessions.values())
        near = [one for one in sessions if record is None or one.root == Path(record.project)]
        for session in [one for one in near if record and one.id == record.conversation] or near:
            session.said_once.add(text)
            asyncio.run_coroutine_threadsafe(session.say(f"\n\n{plain(text)}\n\n"), self._loop)

    async def _open(self, name: str, root: Path, cwd: str, mcp_servers: Sequence[Any] | None) -> AcpSession:
        self._mcp_servers[root] = {server.name: _mcp_settings(server) for server in mcp_servers or ()}
        ready = [each["name"] for each in await asyncio.to_thread(self.service.backends, root) if each["available"]]
        models = defaultdict[str, list[str]](list)
        for record in await asyncio.to_thread(self.service.recent, [root], _MOST_LISTED):
            models[record.backend] += filter(None, [record.model])
        parts = self._client, self.service, self._files, self._outputs
        session = AcpSession(name, root, *parts, self._takes_forms, ready, models)
        self._sessions[name], session.folder = session, folder_in(root, true_path(cwd))
        self._files.open_folders.add(true_path(cwd))
        session.follow_files_of()
        return session

    def _after_the_reply(self, session: AcpSession) -> None:
        """A client drops updates for a session that it does not know yet."""

        async def chores() -> None:
            await asyncio.sleep(0.1)
            await offer_commands(session)
            await asyncio.to_thread(self.service.prepare, session.root, session.folder)

        self._chores.add(task := asyncio.create_task(chores()))
        task.add_done_callback(self._chores.discard)

    def _session(self, name: str) -> AcpSession:
        if name not in self._sessions:
            raise UsageError(unknown("session", name, self._sessions))
        return self._sessions[name]

    def _layers(self, root: Path) -> list[Any]:
        return [{"mcp_servers": self._mcp_servers.get(root, {})}]


def serve() -> int:
    """Serve one client on standard input and output, until it leaves."""
    asyncio.run(_serve())
    return 0


async def _serve() -> None:
    requests, replies = map(io.TextIOWrapper, take_standard_streams())
    sys.stdin = requests
    with redirect_stdout(replies):
        reader, writer = await acp.stdio_streams()
    agent = AcpAgent()
    try:
        await acp.run_agent(cast(acp.Agent, agent), writer, reader)
    finally:
        await asyncio.to_thread(agent.service.close)


def _project(cwd: str) -> Path:
    if not (Path(cwd).is_absolute() and Path(cwd).is_dir()):
        raise UsageError(f"`cwd` must be the full path of a folder, and {cwd!r} is not.")
    return project_of(true_path(cwd))


def _mcp_settings(server: Any) -> dict[str, Any]:
    if isinstance(server, schema.McpServerStdio):
        return {"command": server.command, "args": server.args, "env": {each.name: each.value for each in server.env}}
    if not isinstance(server, schema.HttpMcpServer):
        raise UsageError(f"The MCP server {server.name} has neither a command nor an HTTP address. Leave it out.")
    return {"url": server.url, "headers": {each.name: each.value for each in server.headers}}


def _read_prompt(blocks: Sequence[Any], folder: Path) -> tuple[str, list[str]]:
    """Images are put in `folder`. A file's own text is read from the copy instead, so that exclusions hold."""
    words, files = "", []
    for block in blocks:
        match block:
            case schema.TextContentBlock(text=text):
                words += text
            case schema.ImageContentBlock(data=data):
                files.append(str(image := folder / f"image-{new_id()}"))
                image.write_bytes(base64.b64decode(data))
            case (
                schema.ResourceContentBlock(uri=uri)
                | schema.EmbeddedResourceContentBlock(
                    resource=schema.TextResourceContents(uri=uri) | schema.BlobResourceContents(uri=uri)
                )
            ) if file := _file_of(uri):
                lines = urlsplit(uri).fragment  # Zed puts those of a selection there.
                files.append(f"{file}#{lines}" if re.fullmatch(r"L[1-9]\d*([:-]L?[1-9]\d*)?", lines) else str(file))
                words += " ".join(filter(None, [file.name, lines]))
            case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents(text=text)):
                words += f"\n{fenced(text)}\n"
            case schema.ResourceContentBlock(uri=uri):
                words += uri
            case _:
                raise UsageError("Patchbay takes text, files and images. Leave the rest out of the prompt.")
    return words.strip(), list(dict.fromkeys(files))


def _file_of(uri: str) -> Path | None:
    parts = urlsplit(uri)
    path = path_of_uri(parts.netloc, unquote(parts.path)) if parts.scheme == "file" else None
    return path and true_path(path)
