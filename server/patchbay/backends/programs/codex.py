"""OpenAI's Codex, through `codex exec`."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Mapping
from dataclasses import astuple
from pathlib import Path
from typing import Any, ClassVar, Literal

from patchbay.backends.interface import Readiness
from patchbay.backends.pricing import cost_of
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.output import json_object, read_text
from patchbay.backends.programs.program import Program
from patchbay.errors import PatchbayError
from patchbay.records import Usage

_KEYS = ("CODEX_API_KEY", "OPENAI_API_KEY")


class Codex(Program):
    name = "codex"
    description = "OpenAI's Codex, paid by API key or ChatGPT login"
    capabilities = frozenset({"sandbox", "planning_mode", "cost_tracking"})
    held_back = (".codex/",)
    provider = "openai"
    options: ClassVar[Mapping[str, Any]] = {
        **Program.options,
        "sandbox_mode": Literal["read-only", "workspace-write", "danger-full-access"],
        "profile": str,
        "json_schema": Mapping[str, Any],
    }

    def credentials(self) -> Readiness:
        env, mode = self.environment(), self.option("auth_mode", "auto")
        if mode == "bedrock":
            return Readiness(False, "codex cannot use auth_mode 'bedrock'. Set backends.codex.auth_mode.")
        if mode != "oauth" and any(map(env.get, _KEYS)):
            both = mode == "auto" and (json_object(self._own_text("auth.json")) or {}).get("tokens")
            note = "Found credentials for api_key and oauth: api_key pays. Set auth_mode to choose."
            return Readiness(True, auth="api_key", note=note if both else None)
        if mode == "auto" and (self._has_own_provider() or self.option("base_url") or self.option("profile")):
            return Readiness(True)
        status = self.probe({name: value for name, value in env.items() if name not in _KEYS}, "login", "status")
        stored: Literal["api_key", "oauth"] = "api_key" if "API key" in status.stdout + status.stderr else "oauth"
        if status.status == 0 and mode in ("auto", stored):
            return Readiness(True, auth=stored)
        steps = {"api_key": "Set OPENAI_API_KEY.", "oauth": "Run `codex login`."}
        return Readiness(
            False, f"codex has no credentials. {steps.get(mode, 'Set OPENAI_API_KEY or run `codex login`.')}"
        )

    def command(self, call: Call) -> list[str]:
        call.stdin = call.prompt
        mode = "read-only" if call.turn.read_only else self.option("sandbox_mode", "workspace-write")
        argv = [self.program(), "exec", "--json", "--skip-git-repo-check", "--sandbox", mode, *self._provider(call)]
        if call.model:
            argv += ["--model", call.model]
        if schema := self.option("json_schema"):
            argv += ["--output-schema", call.file("schema.json", json.dumps(schema))]
        argv += [*self.flags(profile="--profile"), *self.option("extra_args", ())]
        return [*argv, *(["fork", call.resumed.id] if call.resumed else []), "-"]

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        match event:
            case {"type": "thread.started", "thread_id": str(thread)}:
                call.state["thread"] = thread
            case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
                call.act("run", command)
            case {"type": "item.completed", "item": {"type": "file_change", "changes": list(changes)}}:
                for change in changes:
                    call.act(change.get("kind"), change.get("path"))
            case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
                call.output = text
                call.say(f"{text}\n")
            case {"type": "turn.completed"}:
                self._complete(call, event.get("usage") or {})
            case {"type": "error", "message": str(message)}:
                if _status(message) == 401 and call.auth != "oauth":  # A login may yet be refreshed.
                    raise PatchbayError(self._explain(call, message), "bad_credentials")
                call.act(message)
            case {"type": "turn.failed", "error": {"message": str(message)}}:
                call.error = self._explain(call, message)

    def _own_text(self, name: str) -> str:
        return read_text(Path(self.environment().get("CODEX_HOME") or self.home() / ".codex", name))

    def _has_own_provider(self) -> bool:
        return bool(re.search(r"(?m)^\s*(model_provider|openai_base_url)\s*=", self._own_text("config.toml")))

    def _provider(self, call: Call) -> list[str]:
        if call.auth == "oauth":
            call.env = {name: value for name, value in call.env.items() if name not in _KEYS}
        url, key = self.option("base_url"), next(filter(None, map(call.env.get, _KEYS)), None)
        # The variable goes with the key beside it. A login is never sent there.
        if key and not url and (url := call.env.get("OPENAI_BASE_URL")):
            key = call.env.get("OPENAI_API_KEY") or key
        # It is the only one that `codex exec` reads, and would also replace the stored key of the user's own provider.
        if key and (url or not self._has_own_provider()):
            call.env["CODEX_API_KEY"] = key
        if not url:
            return []
        auth = ', env_key="CODEX_API_KEY"' if "CODEX_API_KEY" in call.env else ""
        auth = auth or (", requires_openai_auth=true" if call.auth else "")
        provider = f'model_providers.patchbay={{name="Patchbay", base_url={json.dumps(url)}{auth}}}'
        return ["-c", provider, "-c", 'model_provider="patchbay"']

    def _complete(self, call: Call, counts: dict[str, Any]) -> None:
        call.finished = True
        total = Usage(*(counts.get(f"{kind}_tokens", 0) for kind in ("input", "output", "cached_input")))
        earlier = call.resumed.usage if call.resumed else Usage()
        usage = Usage(*(max(now - before, 0) for now, before in zip(astuple(total), astuple(earlier), strict=True)))
        call.spend(self._cost(call, usage), usage)
        call.keep_session(call.state.get("thread"), usage=total)
        if self.option("json_schema"):
            call.structured = json_object(call.output)

    def _cost(self, call: Call, usage: Usage) -> float | None:
        """Codex gives only the sum of its requests, which cannot be priced if a large one costs more a token."""
        if call.auth == "oauth" or not call.model:
            return None
        small, whole = (cost_of(call.model, Usage(size), call.workplace.prices) for size in (1000, usage.input_tokens))
        if small is None or whole is None or not math.isclose(small * usage.input_tokens / 1000, whole):
            return None
        return cost_of(call.model, usage, call.workplace.prices)

    def _explain(self, call: Call, message: str) -> str:
        message = re.sub(r"^Reconnecting\S* \d+/\d+ \((.*)\)$", r"\1", message)
        return call.explain("Codex", "" if call.auth == "oauth" else "openai/", message, _status(message))


def _status(message: str) -> int | None:
    found = re.search(r"status:? (\d{3})\b", message)
    return int(found[1]) if found else None
