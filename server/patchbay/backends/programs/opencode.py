"""OpenCode, through `opencode run`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.interface import Readiness
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.output import json_object, read_text
from patchbay.backends.programs.program import Program, as_task
from patchbay.backends.programs.providers import key_readiness, provider_of
from patchbay.errors import PatchbayError
from patchbay.records import Usage

_CONFIG_FILES = ("opencode.json", "opencode.jsonc", ".opencode/opencode.json", ".opencode/opencode.jsonc")
_SCHEMA_LINE = re.compile(rb'\n  "\$schema": "https://opencode\.ai/config\.json",')


class OpenCode(Program):
    name = "opencode"
    description = "OpenCode, with any of its providers"
    capabilities = frozenset({"planning_mode", "cost_tracking"})
    # No switch stops it from running a project's plug-ins.
    held_back = (".opencode/", "opencode.json", "opencode.jsonc", ".env")
    own_litter = tuple(f".opencode/{name}" for name in (".gitignore", "node_modules", "package*.json", "bun.lock"))
    options: ClassVar[Mapping[str, Any]] = {
        **Program.options,
        "agent": str,
        "variant": str,
        "config": Mapping[str, Any],
    }

    def credentials(self) -> Readiness:
        env, home = self.environment(), self.home()
        logins = Path(env.get("XDG_DATA_HOME") or home / ".local/share", "opencode/auth.json")
        configs = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode").glob("*.json*")
        stored = (
            json_object(read_text(logins))
            or self.option("config")
            or any(env.get(f"OPENCODE_{name}") for name in ("CONFIG", "CONFIG_CONTENT", "AUTH_CONTENT", "API_KEY"))
            or any('"provider"' in read_text(path) for path in configs)
        )
        return key_readiness(self.name, self.config.model, self.config.agent_specific, env, bool(stored))

    def command(self, call: Call) -> list[str]:
        call.stdin = as_task(call.prompt)
        call.env.setdefault("OPENCODE_DISABLE_AUTOUPDATE", "1")
        if not call.workplace.trusted:
            call.env["OPENCODE_DISABLE_PROJECT_CONFIG"] = "1"
        if self.option("config") or self.option("base_url"):
            call.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(self._config(call))
        # With a title of ours it does not pay a model to make one.
        argv = [self.program(), "run", "--format", "json", "--title", f"Patchbay {call.turn.run_id}".strip()]
        argv += ["--agent", "plan"] if call.turn.read_only else self.flags(agent="--agent")
        if call.model:
            argv += ["--model", call.model]
        if call.resumed:
            argv += ["--session", call.resumed.id]
        return [*argv, *self.flags(variant="--variant"), *self.option("extra_args", ())]

    def converse(self, call: Call) -> None:
        with configs_kept(call.files.folder()):
            super().converse(call)

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        part = event.get("part") or {}
        match event.get("type"):
            case "text":
                call.output, call.finished = str(part.get("text", "")), True
                call.say(f"{call.output}\n")
            case "tool_use":
                state = part.get("state", {})
                call.use(part.get("tool"), state.get("input"))
                if "permission" in str(state.get("error", "")):
                    call.warn(f"OpenCode was refused {part.get('tool')}: see its `permission` settings.")
            case "step_finish":
                call.finished = True
                call.spend_more(call.model, _usage(part.get("tokens", {})), part.get("cost"))
                call.keep_session(event.get("sessionID"))
                stopped = part.get("reason") in ("length", "content-filter", "error")
                call.error = f"OpenCode's model stopped early ({part['reason']})." if stopped else call.error
            case "error":
                error = event.get("error") or {}
                data = error.get("data") or {}
                message = str(data.get("message") or error.get("name"))
                call.error = call.explain("OpenCode", call.model, message, data.get("statusCode"))

    def _config(self, call: Call) -> dict[str, Any]:
        config = (json_object(call.env.get("OPENCODE_CONFIG_CONTENT", "")) or {}) | dict(self.option("config", {}))
        if url := self.option("base_url"):
            if "/" not in call.model:
                raise PatchbayError("backends.opencode.base_url needs a model of the form provider/model.")
            providers = config.get("provider", {})
            own = providers.get(provider := provider_of(call.model), {})
            config["provider"] = providers | {provider: own | {"options": own.get("options", {}) | {"baseURL": url}}}
        return config


@contextmanager
def configs_kept(folder: Path) -> Iterator[None]:
    """Take out the `$schema` line that OpenCode adds to a project's configuration."""
    plain = [path for name in _CONFIG_FILES if (path := folder / name).is_file() and "$schema" not in read_text(path)]
    try:
        yield
    finally:
        for path in plain:
            if path.is_file() and _SCHEMA_LINE.search(data := path.read_bytes()):
                path.write_bytes(_SCHEMA_LINE.sub(b"", data, count=1))


def _usage(tokens: dict[str, Any]) -> Usage:
    read, written = (tokens.get("cache", {}).get(kind, 0) for kind in ("read", "write"))
    output = tokens.get("output", 0) + tokens.get("reasoning", 0)
    return Usage(tokens.get("input", 0) + read + written, output, read, written)
