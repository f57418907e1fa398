"""The base of the Python agents that reach their model through litellm, and whose requests a guest script reports."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.auth import PROVIDER_VARIABLES
from patchbay.backends.interface import Readiness
from patchbay.backends.models import most_reply_tokens
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.needs import need_services, need_variables, need_what_is_named
from patchbay.backends.programs.output import json_object, read_text
from patchbay.backends.programs.program import Program
from patchbay.backends.programs.providers import KEYS, key_readiness, paying_provider, provider_of
from patchbay.errors import PatchbayError
from patchbay.records import Usage
from patchbay.settings.check import Count

# Without the first two, litellm downloads tables at every start.
_QUIET = {
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True",
    "LITELLM_MODE": "PRODUCTION",  # Else it loads any .env that it finds.
    "PYTHONUNBUFFERED": "1",
    "PYTHONUTF8": "1",
}

_NAMED_MODEL = re.compile(r"""(?i)model(?:[-_]name)?["']?[ \t]*[:= ][ \t]*["']?([\w./-]+)""")
_NAMED_ADDRESS = re.compile(r"""([\w-]+)["']?[ \t]*[:=][ \t]*["']?(https?://[^\s"']+)""")


class MeteredProgram(Program):
    options: ClassVar[Mapping[str, Any]] = {
        **Program.options,
        "agent_config": str,
        "max_turns": Count,
        "temperature": float,
        "max_tokens": Count,
        "model_options": Mapping[str, Any],
    }

    def has_own_settings(self) -> bool:
        """Whether a model or key may come from somewhere that we do not read."""
        return bool(self.option("agent_config") or self.option("extra_args") or self.option("model_options"))

    def needs_model(self) -> bool:
        return not self.has_own_settings()

    def credentials(self) -> Readiness:
        if not self.config.model and self.needs_model():
            return Readiness(False, f"{self.name} needs a model. Set backends.{self.name}.model, as provider/model.")
        options, stored = self.config.agent_specific, self.has_own_settings()
        return key_readiness(self.name, self.config.model, options, self.environment(), stored)

    def declare(self, call: Call) -> None:
        """`needs.files` are its own settings, as far as a subclass has put them there."""
        texts = [data.decode(errors="replace") for data in call.needs.files.values()]
        if config := self.option("agent_config"):
            texts.append(read_text(call.files.root / Path(config).expanduser()))
        texts += [f"{name}={value}" for name, value in call.env.items() if name.startswith(("AIDER_", "MSWEA_"))]
        own = "\n".join([*texts, " ".join(self.option("extra_args", ()))])
        models = [call.model, self.option("weak_model", ""), *_NAMED_MODEL.findall(own)]
        need_services(call, list(filter(None, map(provider_of, models))) or KEYS)
        need_variables(
            call, ["AIDER_*", "MSWEA_*", "LITELLM_*", "LLM_*", "OPENAI_API_KEY" * bool(self.option("base_url"))]
        )
        need_what_is_named(call, [{key: address} for key, address in _NAMED_ADDRESS.findall(own)])
        call.needs.hosts.append("openaipublic.blob.core.windows.net")  # It counts tokens with tables from there.

    def model_options(self) -> dict[str, Any]:
        named = {key: self.option(key) for key in ("temperature", "max_tokens") if self.option(key) is not None}
        return named | dict(self.option("model_options", {}))

    def set_variables(self, call: Call) -> None:
        call.env = _QUIET | call.env
        if url := self.option("base_url"):
            call.env |= dict.fromkeys(_address_variables(paying_provider(call.model, call.env)), url)
            call.env.setdefault("OPENAI_API_KEY", "none")  # A local server needs no key, but the client wants one.

    def guest(self, call: Call, script: str, name: str) -> str:
        """Prepare the call for a guest script, and give the script's path."""
        self.set_variables(call)
        return call.file(name, files(f"{__package__}.guest").joinpath(script).read_text(encoding="utf-8"))

    def order(self, call: Call) -> dict[str, Any]:
        # The mark tells a guest's lines from whatever else the program prints.
        return {"mark": call.scratch.name, "max_turns": self.option("max_turns")}

    def metered(self, call: Call, arguments: Mapping[str, str] | None = None) -> list[str]:
        """The start of the command line. Each key of `arguments` on it becomes its value inside the process."""
        self.guest(call, "meter.py", "sitecustomize.py")
        order = self.order(call) | {"model_options": self.model_options(), "arguments": arguments or {}}
        order["max_tokens"] = {call.model: most_reply_tokens(call.model)}
        call.file("order.json", json.dumps(order))
        call.env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(call.scratch), call.env.get("PYTHONPATH")]))
        program = self.program()
        python = python_of(program)
        return [python, program] if python else [program]  # pipx's own #! line has Python ignore PYTHONPATH.

    def on_event(self, call: Call, event: dict[str, Any]) -> None:
        kind = event.get(call.scratch.name)
        if kind == "reply":
            call.state.pop("failure", None)
            call.error_code = "failed"  # It has got over that.
            if event.get("model"):
                call.answering_model = call.answering_model or event["model"]
            if event.get("usage"):
                call.spend_more(event["model"], Usage(*event["usage"]), event.get("cost"))
        if kind in ("reply", "act", "answer"):
            if text := (event.get("text") or "").strip():
                call.output = text
                call.say(f"{text}\n")
            for name, arguments in event.get("tools", ()):
                call.use(name, json_object(arguments))
        elif kind == "failure":
            call.state["failure"] = call.explain(self.name, call.model, event["message"], event.get("status"))
            if event.get("status") == 401 and not call.steps:
                raise PatchbayError(call.state["failure"], "bad_credentials")  # Some would try it for minutes.
            call.act(call.state["failure"])
        elif kind == "limit":
            call.error = f"{self.name} reached its limit of turns. Raise backends.{self.name}.max_turns."

    def count_unmetered(self, call: Call, totals: Mapping[str, Any] | None) -> None:
        """Take the program's own totals, if its requests went past the meter."""
        if totals and call.usage is None and totals.get("instance_cost"):
            call.steps = totals.get("api_calls")
            call.spend(totals["instance_cost"], None)

    def fail(self, call: Call, outcome: str) -> None:
        """The program did not finish. If its last request failed, that is the cause."""
        call.error = call.error or call.state.get("failure") or outcome


def _address_variables(provider: str) -> tuple[str, ...]:
    """Of that provider alone: a program may call others too, whose keys are not for this address."""
    if provider.startswith("ollama"):
        return ("OLLAMA_API_BASE",)
    return PROVIDER_VARIABLES.get(provider, PROVIDER_VARIABLES["openai"]).addresses


def python_of(program: str) -> str | None:
    """The interpreter that a script's #! line names."""
    with Path(program).open("rb") as file:
        found = re.match(rb"#!\s*(/\S*/python[\d.]*)\s", file.read(1024))
    return os.fsdecode(found[1]) if found else None
