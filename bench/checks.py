"""What the user waits for around the project's check."""

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from rig import PROMPT, SIZES, TARGET, Rig, Rows, by_size, steps
from support.model import SUBMIT, ModelServer, Reply, edit
from wire import Wire, line

_CHECK_SECONDS = 10
_MARK = "the check has begun"
_VERIFY = {"command": f"printf '%s %s\\n' 'the check' 'has begun'; sleep {_CHECK_SECONDS}"}
_EDITS = 3


def checked_edit(rig: Rig) -> Rows:
    changes, replied = steps(), []

    def reply(_: object) -> Reply:
        replied.append(time.time())
        return Reply(calls=[edit(TARGET, *next(changes)), SUBMIT])

    with ModelServer(reply) as model:
        program = f"shell:echo '# more' >> {TARGET}; date +%s.%N"
        agents = {"`claude`": ("claude", lambda _: replied[-1]), "a program": (program, lambda r: float(r["output"]))}
        for name, (backend, agents_end) in agents.items():
            rows = []
            for size in SIZES:
                changes, project = steps(), rig.project(size)
                start = project.git("rev-parse", "HEAD").strip()
                with Wire(project.root, model.env, backend=backend, review="preview", verify=_VERIFY) as wire:
                    wire.open(TARGET)
                    _edit_and_finish(wire, agents_end)  # It makes the check's folder.
                    measured = [_edit_and_finish(wire, agents_end) for _ in range(_EDITS)]
                project.git("reset", "-q", "--hard", start)
                rows.append(map(statistics.median, zip(*measured, strict=True)))
            shown, added, finished, runs = zip(*rows, strict=True)
            yield f"from the agent's end to the diff, {name}", by_size(shown)
            yield f"from the agent's end to the verdict, less the check's {_CHECK_SECONDS} s, {name}", by_size(added)
            yield f"finishing after that, {name}", by_size(finished)
            yield f"checks from the prompt to the commit, {name}", " / ".join(f"{count:g}" for count in runs)


def _edit_and_finish(wire: Wire, agents_end: Callable[[Any], float]) -> tuple[float, float, float, int]:
    wire.wait_until_quiet(1)
    wire.first_shown = None
    record = wire.command("edit", uri=wire.uri, range=line(1), prompt=PROMPT, wait=True)
    end, checked = agents_end(record), time.time()
    if not (record["verification"]["passed"] and wire.first_shown):
        raise RuntimeError(f"The edit was not shown and checked: {record}")
    shown = wire.first_shown - end
    landed = wire.command("accept", id=record["id"], wait=True)
    saved = wire.request("patchbay/contents", {"id": landed["id"], "path": TARGET})["after"]
    (wire.root / TARGET).write_text(saved)
    wire.send(method="textDocument/didSave", params={"textDocument": {"uri": wire.uri}})
    wire.wait_until_quiet(1)
    began = time.time()
    if not (report := wire.command("finishSession", uri=wire.uri, wait=True))["commits"]:
        raise RuntimeError(f"Nothing was committed: {report}")
    seconds = shown, checked - end - _CHECK_SECONDS, time.time() - began
    return (*(each * 1000 for each in seconds), Path(record["log"]).read_text().count(_MARK))
