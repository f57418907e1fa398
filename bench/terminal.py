"""The program in a terminal, start-up included, against what the user would type instead."""

import json
import os
import statistics
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import mkdtemp

from agents.cast import AGENTS
from alone import program_path
from rig import NEIGHBOUR, PROMPT, SIZES, TARGET, Rig, Rows, engine_and_agents, timed, wait_until_quiet
from support.model import ModelServer
from support.project import PATCHBAY
from turns import Script

_TASKS, _FIRST_TASKS = 9, 3
_EDIT = (PATCHBAY, "edit", TARGET, "--yes", "-m", PROMPT)


@contextmanager
def own_settings(
    root: Path, settings: Mapping[str, object], folder: Path, more: Mapping[str, str] = {}
) -> Iterator[dict[str, str]]:
    """Gives variables with which those settings are the user's own, and the cache is empty."""
    scratch = Path(mkdtemp(dir=folder))  # It stays: ext4 is slow to make files where many were just removed.
    (scratch / "patchbay").mkdir()
    (scratch / "patchbay/config.yaml").write_text(json.dumps(settings))
    env = {**os.environ, **more, "XDG_CONFIG_HOME": str(scratch), "XDG_CACHE_HOME": str(scratch / "cache")}
    try:
        yield env
    finally:
        _run(root, env, PATCHBAY, "stop")


def _run(root: Path, env: Mapping[str, str], *argv: object) -> None:
    done = subprocess.run(list(map(str, argv)), cwd=root, env=env, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode:
        raise RuntimeError(f"{argv} failed: {done.stderr.decode()}")


def task(rig: Rig) -> Rows:
    """Each task is a new conversation, and the user reads the last one's result first."""
    root, agent = rig.project(SIZES[1]).root, AGENTS["claude_code"]
    with ModelServer() as model, own_settings(root, agent.settings(model), rig.folder) as ours_env:
        options = agent.options(model)
        env = {**os.environ, "ANTHROPIC_BASE_URL": model.url, **options["env"]}
        bare = program_path("claude_code", "claude"), "--permission-mode", "acceptEdits", "--model", options["model"]
        sides = {
            TARGET: partial(_run, root, ours_env, *_EDIT),
            NEIGHBOUR: partial(_run, root, env, *bare, "-p", PROMPT),
        }
        scripts, times = {file: Script(agent.backend, model, root / file) for file in sides}, {}
        for _ in range(1 + _TASKS):
            for file, side in sides.items():
                times.setdefault(file, []).append(scripts[file].timed(side, (root / file).read_text))
                wait_until_quiet(engine_and_agents, 1)
    ours, theirs = (statistics.median(times[file][1:]) for file in sides)
    yield "`claude -p` at 5,000 files", f"{theirs:.0f} ms"
    yield "a task by `patchbay edit --yes` with Claude Code", f"{ours:.0f} ms ({ours / theirs:.2f} times)"
    yield "the first such task, with no engine and no copy", f"{times[TARGET][0] / 1000:.1f} s"


def first_task(rig: Rig) -> Rows:
    """The agent only appends a line, so this is the time of starting the engine and making the copy."""
    project, ours, theirs = rig.project(SIZES[-1]), [], []
    for number in range(_FIRST_TASKS):
        with own_settings(project.root, {"backend": f"shell:echo '# more' >> {TARGET}"}, rig.folder) as env:
            os.sync()
            ours.append(timed(partial(_run, project.root, env, *_EDIT)))
            wait_until_quiet(engine_and_agents, 1)
            os.sync()
            theirs.append(timed(partial(project.git, "worktree", "add", "--detach", f"{rig.folder}/tree-{number}")))
    taken, floor = statistics.median(ours) / 1000, statistics.median(theirs) / 1000
    yield "`git worktree add` at 50,000 files", f"{floor:.1f} s"
    yield "the very first task there, from the terminal", f"{taken:.1f} s ({taken / floor:.2f} times)"
