"""aider. It commits in its copy, and exits 0 whatever happened."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from patchbay.backends.interface import LiveAgent, Workplace
from patchbay.backends.models import most_reply_tokens
from patchbay.backends.programs.call import Call
from patchbay.backends.programs.dialogue import Dialogue, Wire
from patchbay.backends.programs.live import LiveProgram
from patchbay.backends.programs.metered import MeteredProgram, python_of
from patchbay.backends.programs.output import json_object, read_text, tail
from patchbay.backends.programs.program import as_task
from patchbay.backends.programs.providers import KEYS, provider_of
from patchbay.backends.programs.turn_signals import GUESTS
from patchbay.process.child import Finished, TextTail
from patchbay.process.platform import FORKS_SAFELY
from patchbay.workspace.environment import with_only

# Streaming is off because with it aider only estimates its tokens.
_UNATTENDED = (
    "--yes-always", "--no-check-update", "--no-show-release-notes", "--no-analytics", "--no-show-model-warnings",
    "--no-pretty", "--no-fancy-input", "--no-stream", "--no-detect-urls", "--disable-playwright", "--no-gitignore",
    "--no-dirty-commits", "--no-auto-lint", "--no-auto-test", "--no-suggest-shell-commands",
)  # fmt: skip
_MAPPED_FILES = 2000  # Its map of a repository is made afresh in each copy, which takes minutes in a large one.
_OWN_FILES = (".aider.conf.yml", ".env", ".aider/oauth-keys.env")
_MODEL_SETTINGS = ".aider.model.settings.yml"
_OWN_TABLE = re.compile(r"(?im)^[^#\n]*model[-_]settings[-_]file")
_GAVE_UP = re.compile(r"(?m)^(Only \d+ reflections allowed|Model \S+ has hit a token limit).*")


class Aider(MeteredProgram, LiveProgram):
    name = "aider"
    description = "aider: pair programming by search and replace, with its own commits"
    capabilities = frozenset({"native_git", "planning_mode", "cost_tracking"})
    held_back = (".aider.*", ".env")
    own_leftovers = (".aider.tags.cache.v*",)
    asks_permission = False
    signals = "end"
    continuing_words = ("--restore-chat-history",)
    options: ClassVar[Mapping[str, Any]] = {
        **MeteredProgram.options,
        "edit_format": str,
        "weak_model": str,
        "map_tokens": int,
        "auto_commits": bool,
    }

    def needs_model(self) -> bool:
        return False

    def has_own_settings(self) -> bool:
        own = "\n".join(read_text(self.home() / name) for name in _OWN_FILES)
        named = re.search(r"(?im)^[^#\n]*(api[-_]key|model)\s*[:=]", own) or self.environment().get("AIDER_MODEL")
        return bool(named) or super().has_own_settings()

    def open(self, workplace: Workplace) -> LiveAgent:
        self.stays_alive = FORKS_SAFELY and workplace.is_copy and python_of(self.program()) is not None
        return super().open(workplace)

    def command(self, call: Call) -> list[str]:
        start = self.metered(call)
        call.env["BROWSER"] = f"{Path(sys.executable).as_posix()} -c pass %s"  # It would open help pages.
        if self.stays_alive:
            return [start[0], self.guest(call, "warm_aider.py", "warm_aider.py")]
        return [*start, *self.arguments(call)]

    def terminal_command(self, call: Call, signal: list[str]) -> list[str]:
        self.set_variables(call)
        python = python_of(self.program())
        start = [python, str(GUESTS / "aider_turns.py"), json.dumps(signal)] if python else [self.program()]
        options = self.flags(edit_format="--edit-format", weak_model="--weak-model")
        return [*start, "--no-gitignore", *self._model_arguments(call), *options]

    def declare(self, call: Call) -> None:
        needs, home = call.needs, self.home()
        needs.files |= {home / name: read_text(home / name).encode() for name in _OWN_FILES if (home / name).is_file()}
        super().declare(call)
        if shared := needs.files.get(home / ".env"):  # Other programs keep their secrets there too.
            variables = dict(re.findall(r"(?m)^[ \t]*(?:export +)?(\w+)[ \t]*=(.*)", shared.decode()))
            lines = (f"{name}={value}\n" for name, value in with_only(variables, needs.credentials).items())
            needs.files[home / ".env"] = "".join(lines).encode()
        needs.state.append(home / ".aider")
        needs.kept.append(home / ".aider/caches")

    def dialogue(self, wire: Wire) -> Dialogue:
        return _WarmAider(self, wire)

    def arguments(self, call: Call) -> list[str]:
        argv = [*_UNATTENDED, "--message-file", call.file("prompt.md", as_task(call.prompt))]
        for record in ("chat-history-file", "input-history-file", "llm-history-file", "analytics-log"):
            (call.scratch / record).unlink(missing_ok=True)  # It would add to the last turn's.
            argv += [f"--{record}", str(call.scratch / record)]
        if config := self.own_file(call, "agent_config"):
            argv += ["--config", config]
        argv += self._model_arguments(call)
        if not (call.files.folder() / ".git").exists():
            argv.append("--no-git")  # Else it would make a repository.
        commits = self.config.use_git and self.option("auto_commits", True)
        argv.append("--auto-commits" if commits else "--no-auto-commits")
        argv += ["--chat-mode", "ask"] if call.turn.read_only else self.flags(edit_format="--edit-format")
        if self.option("map_tokens") is None and len(call.files.paths()) > _MAPPED_FILES:
            argv.append("--map-tokens=0")
        if call.turn.path and (call.files.folder() / call.turn.path).is_file():
            argv.append(f"--file={call.folder / call.turn.path}")
        return [
            *argv,
            *self.flags(weak_model="--weak-model", map_tokens="--map-tokens"),
            *self.option("extra_args", ()),
        ]

    def _model_arguments(self, call: Call) -> list[str]:
        """What the user has told aider itself, of the model or of its settings, comes before ours."""
        folders = (self.home(), call.files.folder())
        files = [folder / name for folder in folders for name in _OWN_FILES]
        if config := self.option("agent_config"):
            files.append(call.files.folder() / Path(config).expanduser())
        variables = [f"{name}={value}" for name, value in call.env.items() if name.startswith("AIDER_MODEL")]
        own = "\n".join([*map(read_text, files), *variables, *self.option("extra_args", ())])
        named = None if call.model else named_model(own)
        model = named or call.model or default_model(own, call.env)
        if not model:
            return []
        if any(model in read_text(folder / _MODEL_SETTINGS) for folder in folders) or _OWN_TABLE.search(own):
            return [] if named else ["--model", model]
        model = named or with_provider(model)
        argv = [] if named else ["--model", model]
        if settings := settings_of(model):
            argv += ["--model-settings-file", call.file("model-settings.yml", json.dumps([settings]))]
        return argv

    def conclude(self, call: Call, ended: Finished) -> None:
        events = [(json_object(line) or {}).get("event") for line in call.read("analytics-log").split("\n")]
        sends = [event for event in events if event in ("message_send_starting", "message_send")]
        # The last reply may be a commit's message. Those are not in this history.
        reply = call.read("llm-history-file").rpartition("\nLLM RESPONSE ")[2]
        call.output = "\n".join(re.findall(r"(?m)^ASSISTANT ?(.*)$", reply)).strip()
        call.finished = True
        if gave_up := _GAVE_UP.search(ended.stdout):
            self.fail(call, f"aider gave up: {gave_up[0].strip()} The log has its attempts.")
        elif sends[-1:] != ["message_send"] or not call.output:
            self.fail(call, f"aider got no reply from its model: {tail(ended.stderr) or tail(ended.stdout)}")
        if commits := re.findall(r"(?m)^Commit [0-9a-f]{7,} (.+)$", ended.stdout):
            call.commit_message = "\n\n".join(dict.fromkeys(map(str.strip, commits)))


class _WarmAider(Dialogue):
    """Only aider's libraries stay loaded. It remembers nothing, so each turn retells the conversation."""

    def __init__(self, aider: Aider, wire: Wire) -> None:
        super().__init__(aider, wire)
        self._aider, self._printed = aider, TextTail()

    def open(self, call: Call) -> None:
        """It reads its first turn when it has loaded them."""

    def take_turn(self, call: Call) -> None:
        self._printed = TextTail()
        self.wire.send(json.dumps([self._aider.program(), *self._aider.arguments(call)]))
        self.listen_until(call, lambda: "status" in call.state)
        status, printed = call.state["status"], str(self._printed)
        self.program.conclude(call, Finished(status, printed, ""))
        if status and call.error is None:
            call.error = f"aider exited with status {status}: {tail(printed)}"
        call.resume_points.add(None)

    def on_message(self, call: Call, message: dict[str, Any]) -> None:
        if message.get(call.scratch.name) == "end":
            call.state["status"] = message["status"]
        self.program.on_event(call, message)

    def on_line(self, line: str) -> None:
        self._printed.add(line)

    def interrupt(self, call: Call) -> None:
        self.wire.kill()


# --- Models for aider, whose own defaults have been retired and whose table ends before today's models.

_DEFAULTS = {
    "openrouter": "openrouter/anthropic/claude-sonnet-5.5",
    "anthropic": "anthropic/claude-sonnet-5-5",
    "deepseek": "deepseek/deepseek-v4-pro",
    "openai": "openai/gpt-6.2-sol",
    "gemini": "gemini/gemini-4-hydrogen",
}
_NEWER = re.compile(r"gpt-(5\.[3-9]|[6-9])|gemini-(3\.\d|[4-9])|deepseek-(v[4-9]|flash)")
_MODEL = re.compile(r"""(?m)(?:^(?:export )?(?:model|AIDER_MODEL)\s*[:=]|^--model[=\n])\s*["']?([^\s"']+)""")


def named_model(settings: str) -> str | None:
    """The last that is named in the text of aider's own files, variables and arguments."""
    return next(reversed(_MODEL.findall(settings)), None)


def default_model(settings: str, env: Mapping[str, str]) -> str:
    """For the key that aider would choose. Empty if it has none that we know."""
    for provider, keys in KEYS.items():
        stored = rf"(?im)^[^#\n]*\b{provider}([-_]api[-_]key\s*[:=]|=)[ \t\"']*[^\s\"']"
        if any(map(env.get, keys)) or re.search(stored, settings):
            return _DEFAULTS[provider]
    return ""


def with_provider(model: str) -> str:
    """Its litellm tells the provider only of a name that it knows."""
    return f"{provider_of(model)}/{model}" if "/" not in model and provider_of(model) and settings_of(model) else model


def settings_of(model: str) -> dict[str, Any] | None:
    """Without them it asks for whole files in 4,096 tokens, with a temperature that such models refuse."""
    most = most_reply_tokens(model)
    if not (most or _NEWER.search(model)):
        return None
    return {
        "name": model,
        "edit_format": "diff-fenced" if "gemini" in model else "diff",
        "use_repo_map": True,
        "use_temperature": False,
        "extra_params": {"max_tokens": most} if most else None,
    }
