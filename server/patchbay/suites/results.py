"""How a task went, and the folder that keeps it: for reading, for replay, and for resuming a suite."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from patchbay.records import FileState
from patchbay.suites.trajectory import Turn
from patchbay.workspace import disk


@dataclass(frozen=True)
class RunResult:
    """`output` is the test's. `run` is for `patchbay show`. `resumed` is whether it was scored by an earlier call."""

    task_id: str
    passed: bool = False
    score: int = 0
    steps: int = 0
    cost: float | None = None
    error: str | None = None
    agent: str = ""
    started: float = 0.0
    seconds: float = 0.0
    output: str = ""
    run: str | None = None
    resumed: bool = False

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Outcome:
    """A result with its papers, all redacted. `backend` is the name that its cost is listed under."""

    result: RunResult
    backend: str = ""
    trajectory: list[Turn] = field(default_factory=list)
    patch: str = ""
    log: str = ""


class Records:
    """A trajectory as TASK.json, and the rest in TASK/."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).expanduser().resolve()
        with disk.explained("make the folder", str(self.folder)):
            self.folder.mkdir(parents=True, exist_ok=True)

    def scored(self, task_id: str, fingerprint: str) -> RunResult | None:
        """The result of this very task and agent, unless it was an error: that may have been mended since."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            kept = json.loads((self.folder / task_id / "result.json").read_bytes())
            values = {part.name: kept["result"][part.name] for part in fields(RunResult)}
            if kept["fingerprint"] == fingerprint and values["error"] is None:
                return replace(RunResult(**values), resumed=True)
        return None

    def keep(self, outcome: Outcome, fingerprint: str) -> None:
        result = outcome.result
        summary = {
            "run_name": self.folder.name,
            "setting": "solo",
            "started": result.started,
            "fingerprint": fingerprint,
            "result": result.to_json() | {"status": "Error" if result.error else "Submitted"},
        }
        files = {
            ".json": json.dumps(outcome.trajectory, indent=1),
            "/solo.patch": outcome.patch,
            "/solo.log": outcome.log,
            "/result.json": json.dumps(summary, indent=2),  # Last: it says that the rest is there.
        }
        for ending, text in files.items():
            disk.write_state(self.folder, result.task_id + ending, FileState(text.encode(errors="replace")))
