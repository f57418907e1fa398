"""A bare LSP client that adds next to nothing to what it measures."""

import itertools
import json
import os
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import psutil

from rig import PROMPT, engine_and_agents, wait_until_quiet
from support.project import PATCHBAY, engines_in

_CAPABILITIES = {
    "workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": True}},
    "window": {"workDoneProgress": True},
}


class Wire:
    """Keywords are settings. It holds one open file."""

    def __init__(
        self, root: Path, env: Mapping[str, str] = {}, server: Sequence[str] = (PATCHBAY, "serve"), **settings: Any
    ) -> None:
        self.root, self._ids, self._version = root, itertools.count(), 1
        self.first_shown: float | None = None  # When a hunk first came as a diagnostic.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(server, cwd=root, env={**os.environ, **env}, **pipes)
        options = {"review": "apply", **settings}
        start = {"processId": None, "rootUri": root.as_uri(), "initializationOptions": options}
        self.request("initialize", start | {"capabilities": _CAPABILITIES})
        self.send(method="initialized", params={})

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()
        subprocess.run([PATCHBAY, "stop"], cwd=self.root, stdout=subprocess.DEVNULL)

    def engine(self) -> psutil.Process:
        (process,) = engines_in(Path.home())
        return process

    def megabytes(self) -> float:
        return psutil.Process(self._process.pid).memory_info().rss / 1e6

    def family(self) -> list[psutil.Process]:
        """The server, the engine, and then all that the engine has started."""
        return [psutil.Process(self._process.pid), *engine_and_agents()]

    def wait_until_quiet(self, seconds: float = 3) -> None:
        wait_until_quiet(self.family, seconds)

    def open(self, name: str, text: str | None = None) -> None:
        self.uri = (self.root / name).as_uri()
        text = (self.root / name).read_text() if text is None else text
        item = {"uri": self.uri, "languageId": "python", "version": self._version, "text": text}
        self.send(method="textDocument/didOpen", params={"textDocument": item})

    def change(self, changes: list[dict[str, Any]]) -> None:
        self._version += 1
        document = {"uri": self.uri, "version": self._version}
        self.send(method="textDocument/didChange", params={"textDocument": document, "contentChanges": changes})

    def command(self, name: str, **argument: Any) -> Any:
        return self.request("workspace/executeCommand", {"command": f"patchbay.{name}", "arguments": [argument]})

    def edit(self, **more: Any) -> None:
        """From the command to the landed, committed edit."""
        record = self.command("edit", uri=self.uri, range=line(1), prompt=PROMPT, wait=True, **more)
        if not record["commit"]:
            raise RuntimeError(f"The edit did not land: {record}")
        self.last_commit = record["commit"]

    def actions(self, number: int, trigger: int = 1) -> Any:
        context = {"diagnostics": [], "triggerKind": trigger}
        params = {"textDocument": {"uri": self.uri}, "range": line(number, 0), "context": context}
        return self.request("textDocument/codeAction", params)

    def request(self, method: str, params: Any) -> Any:
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        while True:
            message = self._read()
            if "method" not in message:
                return message["result"]
            if "id" in message:
                self._answer(message)
            elif message["params"].get("diagnostics"):
                self.first_shown = self.first_shown or time.time()

    def send(self, **message: Any) -> None:
        body = json.dumps({"jsonrpc": "2.0", **message}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def _answer(self, request: dict[str, Any]) -> None:
        if request["method"] != "workspace/applyEdit":
            self.send(id=request["id"], result=None)
            return
        self.send(id=request["id"], result={"applied": True})
        (document,) = request["params"]["edit"]["documentChanges"]
        self.change([{"range": edit["range"], "text": edit["newText"]} for edit in reversed(document["edits"])])

    def _read(self) -> dict[str, Any]:
        length = int(self._process.stdout.readline().split(b":")[1])
        while self._process.stdout.readline().strip():
            pass
        return json.loads(self._process.stdout.read(length))


def line(number: int, lines: int = 1) -> dict[str, Any]:
    return {"start": {"line": number, "character": 0}, "end": {"line": number + lines, "character": 0}}
