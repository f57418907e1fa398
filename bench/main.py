"""Runs the benchmarks in a scratch home, and prints a Markdown table."""

import os
import platform
import sys
import tempfile
from functools import partial
from pathlib import Path

import bill
import checks
import commands
import edits
import engine
import peers
import proxy
import responsiveness
import scaling
import tasks
import terminal
import turns
from agents.cast import prepare_home
from rig import Rig
from support.project import clean_environment

PARTS = {
    "edit": edits.api_edit,
    **{agent: partial(turns.turns, agent) for agent in ("claude_code", "codex", "opencode")},
    "terminal": terminal.task,
    "first-task": terminal.first_task,
    "commands": commands.commands,
    "bill": bill.bill,
    "proxy": proxy.proxy,
    "conversations": turns.conversations,
    "aider": peers.aider,
    "program": edits.program_edit,
    "check": checks.checked_edit,
    "copy": edits.first_copy,
    "first": edits.first_edit,
    "start": responsiveness.start,
    "actions": responsiveness.actions_while_busy,
    "keystroke": responsiveness.keystroke,
    "engine": engine.engine,
    "tasks": tasks.tasks,
    "memory": edits.memory,
    "scaling": scaling.scaling,
}


def main(names: list[str]) -> None:
    if wrong := {name.partition("=")[0] for name in names} - set(PARTS):
        sys.exit(f"Unknown parts: {', '.join(wrong)}. Choose from {', '.join(PARTS)}.")
    with tempfile.TemporaryDirectory(prefix="patchbay-bench-") as folder:
        home = Path(folder, "home")
        home.mkdir()
        os.environ.update(clean_environment(home))
        prepare_home(home)
        rig = Rig(Path(folder))
        machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
        print(f"{machine}, load {os.getloadavg()[0]:.1f}\n")
        print("| what | measured |\n|---|---|")
        for name, *given in (each.split("=", 1) for each in names or PARTS):
            for what, measured in PARTS[name](rig, *given):
                print(f"| {what} | {measured} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
