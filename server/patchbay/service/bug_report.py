"""What a bug report needs. It is built only from facts that are known to be harmless, and never by masking the rest.

So it holds no prompt, answer, code, path, command, address or message: any of those could be private.
"""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from importlib import metadata
from itertools import islice
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from patchbay import __version__
from patchbay.backends.registry import BUILT_IN, canonical
from patchbay.errors import PatchbayError
from patchbay.git.command import Git
from patchbay.process.platform import describe_system
from patchbay.records import Record
from patchbay.service.doctor import diagnose
from patchbay.settings.folders import engines_folder
from patchbay.settings.model import Settings, setting_types
from patchbay.settings.resolve import Resolved, resolve_settings
from patchbay.store.store import Store

_LIBRARIES = ("pygls", "GitPython", "anthropic", "openai", "google-genai", "mcp", "agent-client-protocol")
_RUNS, _CRASHES = 10, 5
_TRACEBACK = re.compile(r"^Traceback \(most recent call last\):\n((?: .*\n)+)([\w.]+)", re.MULTILINE)
_FRAME = re.compile(r'^  File ".*[/\\]patchbay[/\\]([\w/\\]+\.py)", line (\d+),', re.MULTILINE)
_PACKAGE = Path(__file__).parents[1]


def bug_report(root: Path) -> dict[str, Any]:
    """Whatever is broken, such as the settings or the store, is a fact of the report."""
    report: dict[str, Any] = {
        "patchbay": __version__,
        "python": sys.version.split()[0],
        "system": describe_system(),
        "git": None,
        "libraries": {name: metadata.version(name) for name in _LIBRARIES},
    }
    with suppress(PatchbayError):
        report["git"] = Git(root).text("version")
    try:
        resolved = resolve_settings(root)
        report["settings"] = dict(_changed(resolved.settings))
    except PatchbayError:
        resolved, report["settings"] = Resolved(Settings(), False, []), "cannot be read"
    found, logs = diagnose(root, resolved), sorted(engines_folder(root).glob("*.log"))
    report |= {"trusted": found.trusted, "in_git": found.git, "sandbox": found.sandbox, "ready": found.ready}
    report |= {"backend": _kind_of(found.backend or "auto"), "pays_with": found.auth}
    report["backends_ready"] = [_kind_of(each["name"]) for each in found.backends if each["available"]]
    try:
        runs = list(islice(Store().newest([root]), _RUNS))
        report["runs"] = list(map(_facts_of, runs))
        logs += [Path(run.log) for run in runs if run.log]
    except PatchbayError as error:
        report["runs"] = f"cannot be read ({error.problem.code})"
    report["crashes"] = list(dict.fromkeys(crash for log in logs for crash in _crashes_in(log)))[:_CRASHES]
    return report


def as_markdown(report: dict[str, Any]) -> str:
    steps = "## What I did, what I expected, and what happened\n\n\n"
    return f"{steps}## My set-up\n\n```json\n{json.dumps(report, indent=2)}\n```\n"


def _changed(settings: Settings) -> Iterator[tuple[str, object]]:
    for key, annotation in setting_types().items():
        value, default = (reduce(getattr, key.split("."), each) for each in (settings, Settings()))
        if value != default:
            is_a_choice = get_origin(annotation) is Literal and value in get_args(annotation)
            yield key, value if is_a_choice or isinstance(value, bool | int | float) else "set"


def _kind_of(backend: str) -> str:
    name = canonical(backend.partition(":")[0])
    return name if name in (*BUILT_IN, "auto", "team") else "a plug-in"


def _facts_of(run: Record) -> dict[str, object]:
    return {
        "kind": run.kind,
        "status": run.status,
        "backend": _kind_of(run.backend),
        "seconds": run.seconds,
        "files": len(run.files_changed),
        "hunks": len(run.hunks),
        "check": run.verification and run.verification.state,
        "problems": [problem.code for problem in run.problems],
    }


def _crashes_in(log: Path) -> Iterator[str]:
    """Each exception's type, with its way through Patchbay's own files. A check's output has tracebacks too."""
    with suppress(OSError):
        for frames, kind in _TRACEBACK.findall(log.read_text(encoding="utf-8", errors="replace")):
            if ours := [f"{file}:{line}" for file, line in _FRAME.findall(frames) if (_PACKAGE / file).is_file()]:
                yield f"{kind.rpartition('.')[2]} in {' < '.join(reversed(ours))}"
