"""Many tasks, each with a fresh agent."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from patchbay.errors import UsageError
from patchbay.process.cancel import Cancel
from patchbay.settings.model import Settings
from patchbay.store.store import Store
from patchbay.suites.agents import new_agent
from patchbay.suites.attempt import attempt, failure
from patchbay.suites.cluster import Cluster
from patchbay.suites.env import usual_settings
from patchbay.suites.results import Records, RunResult
from patchbay.suites.specs import Factory, factory_for
from patchbay.suites.tasks import Task


def run_suite(
    tasks: Iterable[Task],
    agent_factory: Factory | str,
    workers: int | None = None,
    record_dir: Path | str | None = None,
    *,
    scheduler: str | None = None,
    resume: bool = True,
    settings: Settings | None = None,
    on_result: Callable[[RunResult], object] | None = None,
) -> list[RunResult]:
    """A result for each task, in their order. Whatever goes wrong with a task is its `error`.

    `agent_factory` may be a name, as `--agent` takes it. `workers` is 1 or, with the address of a Dask `scheduler`,
    that cluster's threads. A task that `record_dir` already has this agent's result for is not run again.
    """
    listed, settings = _checked(tasks, agent_factory, workers), settings or usual_settings()
    factory = factory_for(agent_factory, settings, not scheduler) if isinstance(agent_factory, str) else agent_factory
    records, store, cancel = Records(record_dir) if record_dir else None, Store(), Cancel()
    with Cluster(scheduler, settings, store, cancel) if scheduler else nullcontext() as cluster:
        scorer = _Scorer(factory, settings, store, cancel, records, resume, cluster)
        with ThreadPoolExecutor(workers or (cluster.threads if cluster else 1)) as pool:
            try:
                futures = [pool.submit(scorer.result_of, task) for task in listed]
                for result in (future.result() for future in as_completed(futures)):
                    if on_result:
                        on_result(result)
            except BaseException:
                cancel.stop()
                raise
    return [future.result() for future in futures]


@dataclass(frozen=True)
class _Scorer:
    factory: Factory
    settings: Settings
    store: Store
    cancel: Cancel
    records: Records | None
    resume: bool
    cluster: Cluster | None

    def result_of(self, task: Task) -> RunResult:
        self.cancel.check()
        records, label, fingerprint = self.records, "", ""
        try:
            task, agent = task.with_files(), new_agent(self.factory)
            label = agent.label
            if records:
                both = ascii((task.fingerprint(), agent.identity(self.settings)))
                fingerprint = hashlib.sha256(both.encode()).hexdigest()
                if self.resume and (earlier := records.scored(task.id, fingerprint)):
                    return earlier
            if self.cluster:
                outcome = self.cluster.attempt(task, self.factory)
            else:
                outcome = attempt(task, agent, self.settings, self.store, self.cancel)
        except Exception as error:
            self.cancel.check()
            outcome = failure(task, label, error)
        if records:
            records.keep(outcome, fingerprint)
        return outcome.result


def _checked(tasks: Iterable[Task], factory: object, workers: int | None) -> list[Task]:
    listed = list(tasks) if isinstance(tasks, Iterable) else [tasks]
    if not all(isinstance(task, Task) for task in listed):
        raise UsageError("`tasks` must be a list of tasks. Get them with load_tasks(folder).")
    if not (isinstance(factory, str) or callable(factory)):
        raise UsageError("`agent_factory` must make a new agent for each task. Pass the class, or a lambda.")
    if workers is not None and workers < 1:
        raise UsageError("`workers` must be at least 1.")
    if twice := [name for name, number in Counter(task.id for task in listed).items() if number > 1]:
        raise UsageError(f"Two tasks have the id {twice[0]!r}. Rename the folder of one.")
    return listed
