"""Many tasks, each with a fresh agent, on this machine or on a cluster."""

from __future__ import annotations

import hashlib
import pickle
import secrets
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import as_completed
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from patchbay.errors import PatchbayError, UsageError
from patchbay.process.background import thread_pool
from patchbay.process.cancel import Cancel
from patchbay.runs.meter import check_daily_budget
from patchbay.settings.folders import private_folder, state_folder
from patchbay.settings.model import Settings
from patchbay.store.store import Store
from patchbay.suites.agents import Factory, factory_for, new_agent
from patchbay.suites.attempt import Outcome, Records, RunResult, attempt, failure
from patchbay.suites.env import usual_settings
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
        with thread_pool(workers or (cluster.threads if cluster else 1)) as pool:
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


# Attempts on a Dask cluster. A task travels with its files, so the workers need share no folder with us.

_CONNECT_SECONDS = 15
_WATCH = 0.05
_suites: defaultdict[str, Cancel] = defaultdict(Cancel)  # On a worker: those that it has worked for.


class Cluster:
    """Dask gives the task of a worker that dies to another."""

    def __init__(self, address: str, settings: Settings, store: Store, cancel: Cancel) -> None:
        try:
            from distributed import Client
        except ImportError:
            raise PatchbayError("A cluster needs Dask. In a clone of Patchbay, run: pip install '.[cluster]'") from None
        self._settings, self._store, self._cancel, self._suite = settings, store, cancel, secrets.token_hex(8)
        connect: Any = Client
        try:
            self._client = connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise PatchbayError(f"Cannot reach a Dask scheduler at {address}: {error}. Check the address.") from None
        try:
            self._client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            self._client.close()
            raise PatchbayError(f"The cluster has no worker. Start one: dask worker {address}") from None
        self.threads: int = sum(self._client.nthreads().values())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Dask cannot stop a task that has started, and its agent would go on spending.
        if self._cancel.reason:
            with suppress(Exception):
                self._client.run(_stop, self._suite, on_error="ignore")
        self._client.close()

    def attempt(self, task: Task, factory: Factory) -> Outcome:
        import cloudpickle  # type: ignore[import-untyped]

        check_daily_budget(self._store.costs, self._settings)
        # Unpickled by our own code, so that an agent that a worker cannot import is only this task's error.
        job = cloudpickle.dumps((task.with_files(), factory, self._settings))
        future = self._client.submit(_attempt_on_worker, self._suite, job, pure=False)
        while not future.done():  # Not result() with a timeout, which can run out while Dask fetches the result.
            self._cancel.sleep(_WATCH)
        outcome: Outcome = future.result()
        if outcome.result.run:
            self._store.costs.set(outcome.result.run, outcome.backend, outcome.result.cost)
        return outcome


def _attempt_on_worker(suite: str, job: bytes) -> Outcome:
    task, factory, settings = pickle.loads(job)
    # Apart from this machine's own runs: the cost is counted where the suite was started, and only there.
    store = Store(private_folder(state_folder() / "cluster"))
    return attempt(task, new_agent(factory), settings, store, _suites[suite])


def _stop(suite: str) -> None:
    _suites[suite].stop()
