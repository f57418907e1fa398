"""What a team leaves in its run's folder, and finding that again."""

from __future__ import annotations

import json
import shutil
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from patchbay.runs.log import redacted
from patchbay.settings.folders import state_folder
from patchbay.teams.crew import Crew, JobAttempt
from patchbay.teams.file import Team
from patchbay.text.patches import git_patch

_RESULT = "result.json"
_FROM_THE_RECORD = ("id", "task", "backend", "model", "cost", "steps", "seconds", "files_changed", "error")


def patch_file(crew: Crew, turn: JobAttempt) -> Path:
    return crew.whole.folder / f"{crew.whole.redact(turn.name)}.patch"


def keep_results(crew: Crew, team: Team) -> None:
    """Each agent's patch and log, beside a result.json."""
    whole, record = crew.whole, crew.whole.record
    results = {
        row["name"]: {"status": row["outcome"], **{key: row[key] for key in _FROM_THE_RECORD}}
        for row in record.candidates
    }
    summary = {
        "run_name": team.name,
        "setting": team.mode,
        "id": record.id,
        "project": record.project,
        "started": record.started,
        "cost": whole.meter.cost,
        "verification": record.verification and asdict(record.verification),
        "results": results,
        "left_out": [turn.name for turn, _ in crew.left_out],
        "conflicts": crew.conflicts,
        "messages": crew.messages,
    }
    try:
        for turn in crew.turns:
            patch = patch_file(crew, turn)
            patch.write_bytes(whole.redact(git_patch(turn.changes)).encode(errors="replace"))
            shutil.copy(turn.run.log.path, patch.with_suffix(".log"))
        (whole.folder / _RESULT).write_text(json.dumps(redacted(summary, whole.redact), indent=2), encoding="ascii")
    except OSError as error:  # The proposal is worth more than its papers.
        whole.warn(f"The agents' patches and logs could not be kept in {whole.folder}: {error.strerror}.")


def discover_runs(run_name: str | None = None, folder: Path | str | None = None) -> list[dict[str, Any]]:
    """The teams that have run on this machine or, in `folder`, the tasks that a suite recorded. Oldest first.

    Each is its result.json with `log_dir`, the folder that also holds the patches and logs.
    """
    runs = []
    for file in (Path(folder) if folder else state_folder() / "runs").rglob(_RESULT):
        with suppress(OSError, ValueError):
            result = json.loads(file.read_bytes())
            if isinstance(result, dict) and "setting" in result and run_name in (None, result.get("run_name")):
                runs.append(result | {"log_dir": str(file.parent)})
    return sorted(runs, key=lambda run: run.get("started", 0))
