"""Several tasks in one checkout, beside a git worktree for each."""

import shutil
import statistics
import subprocess
import time
from pathlib import Path

from rig import Rig, Rows, timed
from support.project import Project
from wire import Wire

SOURCES, PACKAGES = 2_000, 1_000  # Each package has thirty files.


def tasks(rig: Rig) -> Rows:
    project = _web_app(rig.folder / "web-app")
    yield from _fifth_task(rig, project)
    with Wire(project.root, review="preview") as wire:

        def propose(number: int, file: int) -> str:
            backend = f"shell:sed -i '1s/.*/export const first = {number};/' src/m0/f{file}.js"
            return wire.command("edit", prompt=f"Task {number}.", backend=backend, wait=True)["id"]

        def accept_and_undo(run: str) -> float:
            time.sleep(0.5)  # A user reads it first.
            taken = timed(lambda: wire.command("accept", id=run, wait=True))
            wire.command("undo", id=run, wait=True)
            return taken

        alone = statistics.median(accept_and_undo(propose(number, 1)) for number in range(7))
        runs = [propose(number, 0) for number in range(16)]
        among = statistics.median(accept_and_undo(propose(number, 1)) for number in range(7))
        yield "accepting, alone and beside 16 proposals that all clash", f"{alone:.0f} and {among:.0f} ms"
        if len(wire.command("runs", id=runs[0])[0]["clashes"]) != 15:
            raise RuntimeError("The proposals do not clash.")
        times: dict[bool, list[float]] = {False: [], True: []}
        for run, off in ((run, off) for run in runs for off in times):
            times[off].append(timed(lambda run=run, off=off: wire.command("try", id=run, off=off, wait=True)))
            if project.read("src/m0/f0.js").startswith(b"export const first") == off:
                raise RuntimeError("The file did not change.")
        yield "trying, and lifting", " and ".join(f"{statistics.median(each):.0f}" for each in times.values()) + " ms"


def _fifth_task(rig: Rig, project: Project) -> Rows:
    """Until the agent runs, while four others do. Each needs a copy of its own."""
    with Wire(project.root, review="preview") as wire:
        for number in range(5):
            before, began = _megabytes(Path.home()), time.perf_counter()
            agent = "shell:test -d node_modules/p0 && echo started-$((1 + 1)) && sleep 600"
            log = Path(wire.command("edit", prompt=f"Task {number}.", backend=agent)["log"])
            while not (log.exists() and "started-2" in log.read_text()):
                time.sleep(0.01)
            seconds, megabytes = time.perf_counter() - began, _megabytes(Path.home()) - before

    def add_worktree() -> None:
        project.git("worktree", "add", "-q", str(rig.folder / "fifth"))
        subprocess.run(["cp", "-a", project.root / "node_modules", rig.folder / "fifth"], check=True)

    theirs = f"{timed(add_worktree) / 1000:.1f} s and {_megabytes(rig.folder / 'fifth'):.0f} MB"
    shutil.rmtree(rig.folder / "fifth")
    yield (
        "starting the fifth task",
        f"{seconds:.1f} s and {megabytes:.0f} MB (a worktree with `node_modules`: {theirs})",
    )


def _web_app(root: Path) -> Project:
    project = Project(root)
    sources = {f"src/m{n // 50}/f{n}.js": f"export const f{n} = () => {n};\n" * 40 for n in range(SOURCES)}
    project.commit(sources | {".gitignore": "node_modules/\n", "package.json": "{}\n"})
    project.write({f"node_modules/p{n // 30}/f{n}.js": f"exports.f = {n};\n" * 300 for n in range(30 * PACKAGES)})
    return project


def _megabytes(folder: Path) -> float:
    return int(subprocess.run(["du", "-sxk", folder], capture_output=True).stdout.split()[0]) * 1024 / 1e6
