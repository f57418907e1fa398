"""The same edit by real aider on its own, in a live process. `turns` has the other agent programs."""

import os
import subprocess
from functools import partial
from pathlib import Path
from statistics import median

from alone import program_path
from rig import PROMPT, SIZES, TARGET, Rig, Rows, by_size
from support.model import ModelServer
from turns import Script

_ENV = dict.fromkeys(("LITELLM_LOCAL_MODEL_COST_MAP", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"), "True")
_AIDER = (
    "--model", "openai/gpt-4o", "--weak-model", "openai/gpt-4o", "--edit-format", "diff", "--map-tokens", "0",
    "--yes-always", "--no-check-update", "--no-show-release-notes", "--no-analytics", "--no-show-model-warnings",
    "--no-pretty", "--no-fancy-input", "--no-stream", "--no-detect-urls", "--disable-playwright", "--no-gitignore",
    "--no-auto-lint", "--chat-history-file", os.devnull, "--input-history-file", os.devnull, TARGET,
)  # fmt: skip


def aider(rig: Rig) -> Rows:
    times = []
    for size in SIZES:
        project = rig.project(size)
        head, file = project.git("rev-parse", "HEAD"), project.root / TARGET
        with ModelServer() as model, _start(project.root, model) as live:
            script = Script("aider", model, file)
            _, *warm = (script.timed(partial(_turn, live), file.read_text) for _ in range(6))
            times.append(median(warm))
            live.communicate()
        project.git("reset", "-q", "--hard", head)
    yield "warm edit, aider alone, no repository map", by_size(times)


def _start(root: Path, model: ModelServer) -> subprocess.Popen[str]:
    env = os.environ | _ENV | model.env | {"OPENAI_API_BASE": f"{model.url}/v1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([program_path("aider", "aider"), *_AIDER], cwd=root, env=env, text=True, **pipes)


def _turn(live: subprocess.Popen[str]) -> None:
    print(PROMPT, file=live.stdin, flush=True)
    next(line for line in live.stdout if line.startswith("Commit "))
