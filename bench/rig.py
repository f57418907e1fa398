"""Generated repositories, and the arithmetic that the benchmarks share."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from support.project import Project, engines_in

SIZES = (500, 5_000, 50_000)
TARGET = "src/p0/m0/target.py"
NEIGHBOUR = "src/p0/m0/neighbour.py"  # For an agent that works alone, turn about with Patchbay.
PROMPT = "Add one to the value."
TYPING = 10  # Seconds between opening a file and the first prompt.
Rows = Iterator[tuple[str, str]]


class Rig:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._projects: dict[int, Project] = {}

    def project(self, size: int) -> Project:
        """Fifty files a folder, three folders deep, with the two-line TARGET and NEIGHBOUR as they were committed."""
        if size not in self._projects:
            project = self._projects[size] = Project(self.folder / f"files-{size}")
            project.git("config", "gc.auto", "0")
            files = {
                f"src/p{n // 1500}/m{n // 50 % 30}/f{n}.py": f"def f{n}():\n    return {n}\n" * 20 for n in range(size)
            }
            project.commit(files | dict.fromkeys((TARGET, NEIGHBOUR), "def value():\n    return 0\n"))
            project.git("repack", "-adq")
            time.sleep(2)  # Git reads a file again for as long as it is as new as the index.
            project.git("update-index", "--really-refresh")
        self._projects[size].git("checkout", "-q", "HEAD", "--", TARGET, NEIGHBOUR)
        return self._projects[size]


def steps() -> Iterator[tuple[str, str]]:
    """The successive edits of TARGET."""
    return ((f"return {n}", f"return {n + 1}") for n in itertools.count())


def timed(work: Callable[[], object]) -> float:
    """In milliseconds."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def median(work: Callable[[], object], times: int) -> float:
    return statistics.median(timed(work) for _ in range(times))


def by_size(values: Iterable[float]) -> str:
    return " / ".join(f"{value:,.0f}" for value in values) + " ms"


def engine_and_agents() -> list[psutil.Process]:
    return [one for engine in engines_in(Path.home()) for one in (engine, *engine.children(recursive=True))]


def wait_until_quiet(family: Callable[[], Iterable[psutil.Process]], seconds: float) -> None:
    """As a user who reads and types would: until the processes have used under a tenth of a core for that long."""

    def used() -> float:
        total = 0.0
        for process in family():
            with suppress(psutil.NoSuchProcess):
                total += sum(process.cpu_times()[:4])
        return total

    before = used()
    while True:
        time.sleep(seconds)
        if abs((now := used()) - before) < seconds / 10:
            return
        before = now
