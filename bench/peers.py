"""The same edit by real aider and Claude Code on their own: cold, as a new process, and warm, in a live one."""

import json
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from agents.cast import AGENTS, PROGRAMS, prepare_home
from rig import SIZES, TARGET, Rig, Rows, by_size, median, steps
from support.model import ModelServer

_PROMPT = "Add one to the value."
_QUIET = (
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER",
)  # fmt: skip
_ENV = dict.fromkeys(_QUIET, "1") | dict.fromkeys(
    ("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True"
)
_CLAUDE = ("-p", "--permission-mode", "acceptEdits", "--model", "claude-sonnet-4-6")
_CLAUDE_LIVE = ("--verbose", "--input-format", "stream-json", "--output-format", "stream-json")
_AIDER = (
    "--model", "openai/gpt-4o", "--weak-model", "openai/gpt-4o", "--edit-format", "diff", "--map-tokens", "0",
    "--yes-always", "--no-check-update", "--no-show-release-notes", "--no-analytics", "--no-show-model-warnings",
    "--no-pretty", "--no-fancy-input", "--no-stream", "--no-detect-urls", "--disable-playwright", "--no-gitignore",
    "--no-auto-lint", "--chat-history-file", os.devnull, "--input-history-file", os.devnull, TARGET,
)  # fmt: skip


def peers(rig: Rig) -> Rows:
    prepare_home(Path.home())
    for name, title in (("claude_code", "Claude Code, no commit"), ("aider", "aider, no repository map")):
        cold, warm = [], []
        for size in SIZES:
            with _scripted(rig, size, name) as (start, checked):
                cold.append(median(partial(checked, partial(_once, name, start)), 3))
                with start(name == "claude_code" and _CLAUDE_LIVE) as live:
                    turn = partial(checked, partial(_turn, name, live))
                    turn()
                    warm.append(median(turn, 9))
                    family = (psutil.Process(live.pid), *psutil.Process(live.pid).children(recursive=True))
                    memory = max(process.memory_info().rss for process in family) / 1e6
                    live.communicate()
        yield f"cold edit, {title}", by_size(cold)
        yield f"warm edit, {title}", f"{by_size(warm)}; {memory:.0f} MB"


@contextmanager
def _scripted(
    rig: Rig, size: int, name: str
) -> Iterator[tuple[Callable[..., subprocess.Popen[str]], Callable[..., None]]]:
    """Gives a way to start the program, and one to have it make the next edit and see that it did."""
    project, changes = rig.project(size), steps()
    head, file = project.git("rev-parse", "HEAD"), project.root / TARGET
    program, flags = ("claude", _CLAUDE) if name == "claude_code" else ("aider", _AIDER)
    path = next(found for found in (PROGRAMS / "patchbay/agents" / name).glob(f"*/**/*bin/{program}"))

    def start(more: tuple[str, ...]) -> subprocess.Popen[str]:
        env = os.environ | _ENV | model.env | {"OPENAI_API_BASE": f"{model.url}/v1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        return subprocess.Popen([path, *flags, *(more or ())], cwd=project.root, env=env, text=True, **pipes)

    def checked(work: Callable[[], None]) -> None:
        old, new = (f"    {text}" for text in next(changes))
        model.replies[:] = AGENTS[name].script(file, old, new)
        work()
        if new not in file.read_text():
            raise RuntimeError(f"{name} did not make the edit.")

    with ModelServer() as model:
        yield start, checked
    project.git("reset", "-q", "--hard", head)


def _once(name: str, start: Callable[..., subprocess.Popen[str]]) -> None:
    start(name == "aider" and ("--message", _PROMPT)).communicate(_PROMPT if name == "claude_code" else "")


def _turn(name: str, live: subprocess.Popen[str]) -> None:
    message = json.dumps({"type": "user", "message": {"role": "user", "content": _PROMPT}})
    print(message if name == "claude_code" else _PROMPT, file=live.stdin, flush=True)
    for line in live.stdout:
        if '"type":"result"' in line or line.startswith("Commit "):
            return
