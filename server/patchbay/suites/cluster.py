"""Attempts on a Dask cluster. A task travels with its files, so the workers need share no folder with us."""

from __future__ import annotations

import pickle
import secrets
from collections import defaultdict
from contextlib import suppress
from typing import Any, Self

from patchbay.errors import PatchbayError
from patchbay.process.cancel import Cancel
from patchbay.runs.meter import check_daily_budget
from patchbay.settings.folders import private_folder, state_folder
from patchbay.settings.model import Settings
from patchbay.store.store import Store
from patchbay.suites.agents import new_agent
from patchbay.suites.attempt import attempt
from patchbay.suites.results import Outcome
from patchbay.suites.specs import Factory
from patchbay.suites.tasks import Task

_CONNECT_SECONDS = 15
_WATCH = 0.2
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
        while True:
            self._cancel.check()
            try:
                outcome: Outcome = future.result(_WATCH)
                break
            except TimeoutError:
                if future.status == "error":
                    raise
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
