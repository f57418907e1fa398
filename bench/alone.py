"""Agent programs on their own, each kept alive through its own protocol, with nothing between us and it."""

import itertools
import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from agents.cast import AGENTS, PROGRAMS
from rig import PROMPT
from support.model import ModelServer


class Peer:
    """A program that speaks one JSON object a line."""

    def __init__(self, process: subprocess.Popen[str]) -> None:
        self.process, self._ids = process, itertools.count(1)

    def send(self, **message: Any) -> None:
        print(json.dumps(message), file=self.process.stdin, flush=True)

    def until(self, is_awaited: Callable[[dict[str, Any]], bool]) -> dict[str, Any]:
        return next(filter(is_awaited, map(json.loads, self.process.stdout)))

    def request(self, method: str, **params: Any) -> Any:
        self.send(jsonrpc="2.0", id=(number := next(self._ids)), method=method, params=params)
        return self.until(lambda message: message.get("id") == number and "method" not in message)["result"]


def program_path(agent: str, program: str) -> Path:
    return next((PROGRAMS / "patchbay/agents" / agent).glob(f"*/**/*bin/{program}"))


@contextmanager
def warm_agent(agent: str, root: Path, model: ModelServer) -> Iterator[Callable[[], object]]:
    """Gives the way to have it take a turn. It has the model and the variables that it has behind Patchbay."""
    options = AGENTS[agent].options(model)
    command, begin = _PROTOCOLS[agent]
    env = {**os.environ, "ANTHROPIC_BASE_URL": model.url, **options["env"]}
    if config := env.get("OPENCODE_CONFIG_CONTENT"):  # Its snapshots are slow, and Patchbay switches them off too.
        env["OPENCODE_CONFIG_CONTENT"] = json.dumps(json.loads(config) | {"snapshot": False})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    program, *arguments = command(options)
    with subprocess.Popen([program_path(agent, program), *arguments], cwd=root, env=env, text=True, **pipes) as process:
        yield begin(Peer(process), root, options)
        process.communicate()


def _claude_command(options: dict[str, Any]) -> list[str]:
    streams = ["--verbose", "--input-format", "stream-json", "--output-format", "stream-json"]
    return ["claude", "-p", "--permission-mode", "acceptEdits", "--model", options["model"], *streams]


def _claude(peer: Peer, *_: object) -> Callable[[], object]:
    def turn() -> None:
        peer.send(type="user", message={"role": "user", "content": PROMPT})
        peer.until(lambda message: message["type"] == "result")

    return turn


def _codex_command(options: dict[str, Any]) -> list[str]:
    provider = f'{{name = "scripted", base_url = "{options["base_url"]}", env_key = "OPENAI_API_KEY"}}'
    return ["codex", "app-server", "-c", "model_provider=scripted", "-c", f"model_providers.scripted={provider}"]


def _codex(peer: Peer, _: Path, options: dict[str, Any]) -> Callable[[], object]:
    peer.request("initialize", clientInfo={"name": "bench", "version": "1"})
    peer.send(method="initialized")
    started = peer.request("thread/start", model=options["model"], sandbox="workspace-write", approvalPolicy="never")

    def turn() -> None:
        peer.request("turn/start", threadId=started["thread"]["id"], input=[{"type": "text", "text": PROMPT}])
        peer.until(lambda message: message.get("method") == "turn/completed")

    return turn


def _opencode(peer: Peer, root: Path, options: dict[str, Any]) -> Callable[[], object]:
    peer.request("initialize", protocolVersion=1, clientCapabilities={})
    session = peer.request("session/new", cwd=str(root), mcpServers=[])["sessionId"]
    peer.request("session/set_config_option", sessionId=session, configId="model", value=options["model"])
    return lambda: peer.request("session/prompt", sessionId=session, prompt=[{"type": "text", "text": PROMPT}])


_PROTOCOLS = {
    "claude_code": (_claude_command, _claude),
    "codex": (_codex_command, _codex),
    "opencode": (lambda _: ["opencode", "acp"], _opencode),
}
