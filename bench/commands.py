"""The everyday commands through each front end. The backend is `claude`, and the check is `true`."""

import json
import os
import statistics
import subprocess
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from alone import Peer
from rig import PROMPT, SIZES, TARGET, Rig, Rows, by_size, timed
from support.model import SUBMIT, ModelServer, Reply, edit
from support.project import PATCHBAY, Project
from terminal import own_settings
from wire import Wire

_ROUNDS = 5
_SETTINGS = {"backend": "claude", "verify": {"command": "true"}}
# One working day in short. Each step is a command, with its argument for the server and its words for the program.
_STEPS: list[tuple[str, dict[str, Any], str]] = [
    ("ask", {"prompt": "Why?"}, f"ask {TARGET} -m Why?"),
    ("edit", {"prompt": PROMPT}, f"edit {TARGET} -m More"),
    ("refine", {"feedback": "More"}, "refine -m More"),
    *((name, {}, name) for name in ("show", "check", "try")),
    ("try", {"off": True}, "try --off"),
    *((name, {}, name) for name in ("reject", "reopen", "accept", "undo")),
    ("redo", {}, "undo --redo"),
    ("finishSession", {"preview": True}, "finish --preview"),
    ("finishSession", {}, "finish"),
    ("inbox", {}, "status"),
    ("runs", {}, "log"),
    ("listBackends", {}, "backends"),
    *((name, {}, name) for name in ("conversations", "doctor")),
]
_IN_ACP = {
    f"edit {TARGET} -m More": PROMPT, "refine -m More": "More", "show": "/review", "check": "/check",
    "accept": "/accept", "undo": "/undo", "undo --redo": "/redo", "finish": "/finish",
}  # fmt: skip
Day = Iterator[tuple[str, Callable[[], object]]]


def commands(rig: Rig, source: str = "") -> Rows:
    """`source` is a repository to clone. Without one, the project is generated."""
    project = _clone(rig, Path(source)) if source else rig.project(SIZES[0])
    head, times = project.git("rev-parse", "HEAD"), defaultdict(lambda: defaultdict(list))

    def reply(request: Any) -> Reply:
        """Each edit adds a new line, so it fits whatever came before, and no verdict is known yet."""
        change = edit(TARGET, "def value():", f"def value():\n    _ = {len(model.requests)}")
        return Reply(text="So.") if "Why?" in request.body else Reply([change, SUBMIT])

    with ModelServer(reply) as model, own_settings(project.root, _SETTINGS, rig.folder, model.env) as env:
        for front_end in (_by_program, _by_server, _by_acp):
            for step, work in front_end(project.root, env):
                times[step][front_end].append(timed(work))
            project.git("reset", "-q", "--hard", head)
    files = len(project.git("ls-files").splitlines())
    yield f"in {Path(source).name or 'a generated project'}, with {files:,} files", "program / LSP / ACP"
    for step, by_front_end in times.items():
        yield f"`{step}`", by_size(map(statistics.median, by_front_end.values()))


def _clone(rig: Rig, source: Path) -> Project:
    subprocess.run(["git", "clone", "-q", source, folder := rig.folder / f"clone-{source.name}"], check=True)
    (project := Project(folder)).commit({TARGET: "def value():\n    return 0\n"})
    return project


def _by_program(root: Path, env: dict[str, str]) -> Day:
    options: dict[str, Any] = {"cwd": root, "env": env, "input": "", "capture_output": True, "check": True}
    for _, _, words in _STEPS * _ROUNDS:
        yield words, lambda words=words: subprocess.run([PATCHBAY, *words.split()], **options)


def _by_server(root: Path, env: dict[str, str]) -> Day:
    def send(name: str, argument: dict[str, Any]) -> None:
        if isinstance(reply := wire.command(name, uri=wire.uri, wait=True, **argument), dict) and reply.get("error"):
            raise RuntimeError(f"{name} failed: {reply['error']}")

    with Wire(root, env, review="preview") as wire:  # With no file open, what lands is saved.
        wire.uri = (root / TARGET).as_uri()
        for name, argument, words in _STEPS * _ROUNDS:
            yield words, lambda name=name, argument=argument: send(name, argument)


def _by_acp(root: Path, env: dict[str, str]) -> Day:
    def prompt(text: str) -> None:
        peer.send(
            jsonrpc="2.0", id=0, method="session/prompt", params=session | {"prompt": [{"type": "text", "text": text}]}
        )
        while "method" in (message := peer.until(lambda message: "id" in message)):  # The review is left for later.
            peer.send(jsonrpc="2.0", id=message["id"], result={"outcome": {"outcome": "cancelled"}})
        if "error" in message:
            raise RuntimeError(json.dumps(message))

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([PATCHBAY, "acp"], cwd=root, env=env, text=True, **pipes) as process:
        (peer := Peer(process)).request("initialize", protocolVersion=1)
        session = {"sessionId": peer.request("session/new", cwd=os.fspath(root), mcpServers=[])["sessionId"]}
        for words, text in [*_IN_ACP.items()] * _ROUNDS:
            yield words, lambda text=text: prompt(text)
        process.communicate()
